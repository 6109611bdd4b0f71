"""Ways to run an answer so that its gradients are compared too. Use them as an exercise's `run`."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from mxnet import autograd, gluon, nd
from mxnet.ndarray import NDArray

from d2lib.exercises.exercise import Function, WrongAnswer, normal
from d2lib.runtime.engine.gluon_internals import named_parameters

SHAPES = "the parameters and their shapes"


def with_gradients(function: Function, *arguments: Any, of: Sequence[int] = (0,)) -> dict[str, Any]:
    """The output of `function(*arguments)`, and its gradients for the arguments at `of`."""
    for position in of:
        arguments[position].attach_grad()
    with autograd.record(train_mode=False):  # without dropout, which no two answers draw alike
        output = function(*arguments)
        # A plain sum would hide much: that of a softmax, for one, has no gradient at all.
        sums = [(array * _uneven(array, i)).sum() for i, array in enumerate(_arrays_in(output))]
        if not sums:
            raise WrongAnswer(f"Return MXNet arrays, which have gradients, not {output!r:.80}.")
        total = nd.add_n(*(part.astype("float32") for part in sums))
    total.backward(train_mode=False)
    gradients = {f"the gradient for argument {i + 1}": arguments[i].grad for i in of}
    return {"the output": output} | gradients


def _arrays_in(value: Any) -> list[NDArray]:
    if isinstance(value, list | tuple):
        return [array for item in value for array in _arrays_in(item)]
    return [value] if isinstance(value, NDArray) else []


def _uneven(array: NDArray, start: int) -> NDArray:
    weights = np.cos(start + np.arange(array.size)).reshape(array.shape)
    return nd.array(weights, array.context, array.dtype)


def build_block(make: Function, sizes: dict[str, Any], *inputs: Any) -> gluon.Block:
    """`make(*sizes.values())`, with weights that depend only on their attribute names and shapes.

    The block is called once on `inputs`, if there are any, to settle shapes that it left open.
    """
    block = make(*sizes.values())
    if not isinstance(block, gluon.Block):
        raise WrongAnswer("Your class must inherit from nn.Block.")
    block.initialize(force_reinit=True)
    if inputs:
        block(*inputs)
    for name, param in named_parameters(block).items():
        if not all(param.shape):
            raise WrongAnswer(f"The layer of `{name}` is never called.")
        if param.grad_req != "null":  # a constant keeps its value
            rng = np.random.default_rng(zlib.crc32(name.encode()))
            param.set_data(normal(rng, *param.shape, scale=0.5))
    return block


def run_block(
    make: Function, sizes: dict[str, Any], *inputs: Any, of: Sequence[int] = (0,)
) -> dict[str, Any]:
    """Build a Gluon block and call it: its parameters' shapes, its output, and all gradients."""
    block = build_block(make, sizes, *inputs)
    params = {n: p for n, p in sorted(named_parameters(block).items()) if p.grad_req != "null"}
    shapes = {name: param.shape for name, param in params.items()}
    results = {SHAPES: shapes} | with_gradients(block, *inputs, of=of)
    return results | {f"the gradient for {name}": param.grad() for name, param in params.items()}
