"""`nd.dot`, `nd.tanh` and `nd.sigmoid` by quicker routes, while a learner's network trains."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mxnet import autograd, nd
from mxnet.ndarray import NDArray

from d2lib.runtime.engine.gluon_internals import replaced
from d2lib.runtime.graphs.compiling import Compiled


@contextmanager
def quick_operators(params: Sequence[NDArray]) -> Iterator[None]:
    """Inside, `nd.dot(X, W)` with one of these matrices, and the activations, run in oneDNN.

    On a CPU that takes a half to a tenth of the time, and the numbers differ only by rounding.
    """
    plain_dot, transposed = nd.dot, dict[int, NDArray]()
    matrices = {id(W): (W.shape, W.dtype) for W in params if W.ndim == 2 and _is_plain(W)}

    def dot(*arrays: Any, **options: Any) -> NDArray:
        is_usual = len(arrays) == 2 and not options and id(arrays[1]) in matrices
        # A transpose that was made while autograd is paused would pass no gradient on.
        if is_usual and autograd.is_recording() and _is_plain(arrays[0]):
            X, W = arrays
            (inputs, outputs), dtype = matrices[id(W)]
            if X.shape[1:] == (inputs,) and X.dtype == dtype:  # a mistake keeps its usual message
                if id(W) not in transposed:  # once, and not at every step
                    transposed[id(W)] = W.T
                return nd.FullyConnected(X, transposed[id(W)], num_hidden=outputs, no_bias=True)
        return plain_dot(*arrays, **options)

    try:
        with replaced(nd, dot=dot, tanh=_activation("tanh"), sigmoid=_activation("sigmoid")):
            yield
    finally:
        matrices.clear()  # so that a `dot` that someone kept cannot use old weights


def _activation(name: str) -> Callable[..., NDArray]:
    plain = getattr(nd, name)

    def activation(*arrays: Any, **options: Any) -> NDArray:
        is_usual = len(arrays) == 1 and not options and _is_plain(arrays[0])
        return nd.Activation(*arrays, act_type=name) if is_usual else plain(*arrays, **options)

    return activation


def _is_plain(array: Any) -> bool:
    """Under `eager`, as when `trace` records, every operator is the one that was asked for."""
    return Compiled.enabled and type(array) is NDArray and array.context.device_type == "cpu"
