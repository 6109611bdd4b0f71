"""`trace`: run a network that is written with `nd` as one graph."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from numbers import Number
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import autograd
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

from d2lib.runtime.engine.gluon_internals import replaced
from d2lib.runtime.errors import InputError
from d2lib.runtime.graphs.compiling import Compiled, eager
from d2lib.runtime.graphs.quicker_graphs import for_batches
from d2lib.runtime.graphs.rewriting import nodes_of

RANDOM_OPERATORS = ("Dropout", "_random_", "_sample_", "_shuffle")


def trace(rnn: Callable) -> Callable:
    """`rnn(inputs, state, params)` as a graph: the same results and gradients, and less Python.

    For each set of shapes, `rnn` is run while its operators are recorded. Later calls replay them,
    with quicker equals for `nd.dot`, `nd.tanh` and `nd.sigmoid`. The graph is checked against the
    function on the first two calls, and then on the 4th, the 8th and so on, or when a global
    number or function that it names has changed.

    A graph would freeze whatever Python decides. So `rnn` is refused if it reads an array's values,
    uses an array that it was not given, or does not call the same operators each time.

    >>> from mxnet import nd
    >>> def rnn(inputs, state, params):
    ...     H = nd.tanh(nd.dot(inputs[0], params[0]) + state[0])
    ...     return [H], (H,)
    >>> outputs, state = trace(rnn)([nd.ones((1, 2))], (nd.zeros((1, 1)),), [nd.ones((2, 1))])
    >>> print(f"{outputs[0].sum().asscalar():.3f}")
    0.964
    """
    if not callable(rnn):
        raise InputError("Pass the function itself, without calling it: trace(rnn).")
    graphs: dict[Any, _Graph] = {}

    @wraps(rnn)
    def traced(inputs: Sequence[NDArray], state: Any, params: Sequence[NDArray]) -> Any:
        groups = inputs, state, params
        if not all(
            isinstance(g, list | tuple) and all(isinstance(a, NDArray) for a in g) for g in groups
        ):
            raise InputError(
                "A traced rnn takes lists or tuples of arrays, such as the state (H,)."
            )
        if not Compiled.enabled:
            return rnn(*groups)
        key = autograd.is_training(), *(tuple((a.shape, a.dtype) for a in g) for g in groups)
        if key not in graphs:
            graphs[key] = _Graph(rnn, groups)
        return graphs[key](groups)

    return traced


class _Graph:
    """What `rnn` does with arrays of one set of shapes."""

    def __init__(self, rnn: Callable, groups: Sequence[Sequence[NDArray]]) -> None:
        self.rnn, self.calls, self.settings = rnn, 0, _settings_of(rnn)
        symbol, names, results = _record(rnn, groups)
        self.operators, self.num_outputs = _operators_of(symbol), len(results[0])

        def replay(F: Any, *arrays: Symbol) -> list[Symbol]:
            return list(for_batches(symbol, dict(zip(names, arrays))))

        self.compiled = Compiled(replay)

    def __call__(self, groups: Sequence[Sequence[NDArray]]) -> tuple[list[NDArray], tuple]:
        results = self.compiled(*(array for group in groups for array in group))
        calls, settings = self.calls + 1, _settings_of(self.rnn)
        if calls.bit_count() == 1 or settings != self.settings:  # a power of two, or a change
            self._check(groups, results)
        self.calls, self.settings = calls, settings  # only now, so that a refusal is repeated
        return results[: self.num_outputs], tuple(results[self.num_outputs :])

    def _check(self, groups: Sequence[Sequence[NDArray]], results: list[NDArray]) -> None:
        symbol, _, (outputs, state) = _record(self.rnn, groups)
        if _operators_of(symbol) != self.operators:
            raise _refusal(
                "it does not call the same operators each time. A graph would freeze a counter, "
                "a global variable, or a random number from Python"
            )
        if not any(name.startswith(RANDOM_OPERATORS) for name, *_ in self.operators):
            # Only the first step: in a chaotic network, rounding errors grow with every step.
            ours, theirs = results[0].asnumpy(), outputs[0].asnumpy()
            tolerance = 1e-3 * np.nan_to_num(np.abs(theirs)).max()
            if not np.allclose(ours, theirs, atol=tolerance, equal_nan=True):
                raise _refusal("its graph gives other results than the function does")


def _record(rnn: Callable, groups: Sequence[Sequence[NDArray]]) -> tuple[Symbol, list[str], Any]:
    """The graph of one call, the names that it has for the arguments, and the call's results."""
    copies = [[array.detach() for array in group] for group in groups]
    arrays = [array for group in copies for array in group]
    for array in arrays:
        array.attach_grad()  # autograd records only what leads to a gradient

    def read_values(array: NDArray) -> None:
        raise _refusal(
            "it reads an array's values, as asscalar(), print and `if` do. A graph would freeze "
            "what it finds the first time. nd.where chooses inside a graph"
        )

    with autograd.record(autograd.is_training()), replaced(NDArray, asnumpy=read_values), eager():
        outputs, state = rnn(copies[0], tuple(copies[1]), copies[2])
        if not isinstance(state, list | tuple):
            raise _refusal("its state is not a tuple of arrays, such as (H,)")
        # Adding 0 gives each result a node of its own, even one that is returned twice.
        ends = [result + 0 for result in (*outputs, *state)]
    names = [autograd.get_symbol(array).name for array in arrays]
    try:
        symbol = mx.sym.Group([autograd.get_symbol(end) for end in ends])
    except mx.MXNetError:  # one of them has nothing to do with the arguments
        symbol = None
    if symbol is None or not set(symbol.list_inputs()) <= set(names):
        raise _refusal(
            "it uses an array that does not come from its arguments, which a graph would freeze. "
            "That may be a global one, one from nd.zeros, nd.random or detach(). Pass it in "
            "`params`, or use nd.zeros_like, nd.random.normal_like or nd.stop_gradient"
        )
    return symbol, names, (outputs, state)


def _settings_of(rnn: Callable) -> list[Any]:
    """The numbers and functions outside `rnn` that it names, such as a notebook's `scale`."""
    if not inspect.isfunction(rnn):
        return []
    named = [rnn.__globals__.get(name) for name in rnn.__code__.co_names]
    return [
        value for value in named if isinstance(value, Number | str) or inspect.isfunction(value)
    ]


def _operators_of(symbol: Symbol) -> list[tuple]:
    return [(node["op"], node.get("attrs"), node["inputs"]) for node in nodes_of(symbol)]


def _refusal(reason: str) -> InputError:
    return InputError(f"This rnn cannot be traced: {reason}. It still runs without trace.")
