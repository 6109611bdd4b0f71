"""`trace`: run a network that is written with `nd` as one graph."""

import json
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import mxnet as mx
from mxnet import autograd
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

from d2lib.runtime.console import warn
from d2lib.runtime.engine.gluon_internals import eager, is_eager, replaced
from d2lib.runtime.errors import InputError
from d2lib.runtime.graphs.graph import Graph
from d2lib.runtime.graphs.staleness import python_values

UNTRACED = (
    "This rnn runs untraced. It changes a Python value, such as a counter or a list, or it uses "
    "something that trace cannot watch, such as the clock, a file or one of autograd's scopes."
)


def trace(rnn: Callable) -> Callable:
    """`rnn(inputs, state, params)` as a graph: the same results and gradients, and less Python.

    For each set of shapes, and for training and evaluation apart, `rnn` is run while its operators
    are recorded. Later calls replay those very operators. `rnn` is recorded anew when a Python
    value that it can reach has changed.

    A graph would freeze whatever Python decides. So `rnn` is refused if it reads an array's values,
    uses an array that it was not given, or does not call the same operators each time. If it
    changes Python values itself, or reads the clock or a file, it runs untraced, with a warning.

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
    graphs: dict[Any, Graph] = {}
    values: bytes | None = b""  # those that the graphs were recorded with

    @wraps(rnn)
    def traced(inputs: Sequence[NDArray], state: Any, params: Sequence[NDArray]) -> Any:
        nonlocal values
        groups = inputs, state, params
        if not all(
            isinstance(g, list | tuple) and all(isinstance(a, NDArray) for a in g) for g in groups
        ):
            raise InputError(
                "A traced rnn takes lists or tuples of arrays, such as the state (H,)."
            )
        if is_eager() or values is None:
            return rnn(*groups)
        if (now := python_values(rnn)) != values:
            graphs.clear()
        mode = autograd.is_recording(), autograd.is_training()
        key = mode, *(tuple((a.shape, a.dtype, a.context) for a in group) for group in groups)
        if key not in graphs:
            graph = _graph_of(rnn, groups)
            if now is None or now != python_values(rnn):
                warn(UNTRACED)
                values = None
                return rnn(*groups)
            graphs[key], values = graph, now
        return graphs[key]([array for group in groups for array in group], {})

    return traced


def _graph_of(rnn: Callable, groups: Sequence[Sequence[NDArray]]) -> Graph:
    """What `rnn` does with arrays of these shapes."""
    (symbol, names, num_outputs), (again, *_) = _record(rnn, groups), _record(rnn, groups)
    if _operators_of(symbol) != _operators_of(again):
        raise _refusal(
            "it does not call the same operators each time. A graph would freeze a counter, or a "
            "random number from Python"
        )

    def replay(*arrays: Symbol) -> tuple[list[Symbol], tuple]:
        used = set(symbol.list_inputs())
        results = list(
            symbol(**{name: array for name, array in zip(names, arrays) if name in used})
        )
        return results[:num_outputs], tuple(results[num_outputs:])

    return Graph(replay, [array for group in groups for array in group], {})


def _record(rnn: Callable, groups: Sequence[Sequence[NDArray]]) -> tuple[Symbol, list[str], int]:
    """The graph of one call, the names that it has for the arguments, and its number of outputs."""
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
    return symbol, names, len(outputs)


def _operators_of(symbol: Symbol) -> list[tuple]:
    nodes = json.loads(symbol.tojson())["nodes"]
    return [(node["op"], node.get("attrs"), node["inputs"]) for node in nodes]


def _refusal(reason: str) -> InputError:
    return InputError(f"This rnn cannot be traced: {reason}. It still runs without trace.")
