"""Gluon's fused recurrent layers, by quicker routes and with the dropout that a CPU ignores."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from mxnet import gluon

from d2lib.runtime.engine.gluon_internals import call_with_hooks, has_values, option
from d2lib.runtime.engine.operators import operators, shape_of, value_of

CELLS = {"gru": gluon.rnn.GRUCell, "lstm": gluon.rnn.LSTMCell}


def directions(layer: gluon.HybridBlock) -> str:
    """Gluon's names for the layer's directions: "l", or "lr" if it is bidirectional."""
    return "lr"[: option(layer, "dir")]


def zero_state(layer: gluon.rnn.LSTM, X: Any) -> list[Any]:
    """`layer.begin_state` for the batch of X (steps, batch, features), which may be a symbol."""
    zeros = operators(X).stop_gradient(X.slice((0, None, 0), (1, None, 1)).zeros_like())
    return [zeros.tile((len(directions(layer)), 1, option(layer, "hidden_size")))] * 2


def run_layers(layer: gluon.HybridBlock, X: Any, state: Sequence[Any]) -> tuple[Any, list[Any]]:
    """`layer(X, state)` for X (steps, batch, features). A learner's own `forward` is called."""
    methods = type(layer).__call__, layer.forward, layer.hybrid_forward
    homes = (getattr(method, "__globals__", {}).get("__name__", "") for method in methods)
    if all(home.startswith("mxnet.") for home in homes) and has_values(layer.l0_i2h_weight):
        return call_with_hooks(layer, _run_levels, X, state)
    steps = option(layer, "layout").index("T")
    Y, last = layer(X.swapaxes(0, steps), state)
    return Y.swapaxes(0, steps), last


def _run_levels(layer: gluon.HybridBlock, X: Any, state: Sequence[Any]) -> tuple[Any, list[Any]]:
    F, count, dropout = operators(X), len(directions(layer)), option(layer, "dropout")
    run = _run_one_step if count == 1 and shape_of(X)[:1] == (1,) else run_level
    if option(layer, "num_layers") == 1:  # the state needs no slicing and joining
        return run(layer, 0, X, state)
    final = []
    for level in range(option(layer, "num_layers")):
        if level > 0 and dropout:
            X = F.Dropout(X, p=dropout)
        first = [part.slice_axis(0, level * count, (level + 1) * count) for part in state]
        X, last = run(layer, level, X, first)
        final.append(last)
    return X, [F.concat(*levels, dim=0) for levels in zip(*final)]


def _weights(layer: gluon.HybridBlock, level: int, X: Any) -> dict[str, Any]:
    """Those of one level, in the order in which the operator takes them."""
    parts = product(("weight", "bias"), directions(layer), ("i2h", "h2h"))
    names = (f"{side}{level}_{link}_{part}" for part, side, link in parts)
    return {name: value_of(getattr(layer, name), X) for name in names}


def run_level(
    layer: gluon.HybridBlock, level: int, X: Any, state: Sequence[Any], extra_weights: Any = None
) -> tuple[Any, list[Any]]:
    """One level of `layer` on X (steps, batch, features): its outputs, and its last state.

    Each array of the state is (directions, batch, hidden). `extra_weights` (gates * hidden, n) are
    for n more features at the end of X.
    """
    F, size, rows = operators(X), option(layer, "hidden_size"), []
    for name, array in _weights(layer, level, X).items():
        if extra_weights is not None and name.endswith("i2h_weight"):
            array = F.concat(array, extra_weights, dim=1)
        # The operator wants one flat array. Joined as rows, the gradient is split again in a
        # fraction of the time that single numbers take.
        rows.append(array.reshape((-1, size)))
    outputs = F.RNN(
        X,
        F.concat(*rows, dim=0).reshape(-1),
        *state,
        mode=option(layer, "mode"),
        state_size=size,
        num_layers=1,
        bidirectional=len(directions(layer)) == 2,
        state_outputs=True,
    )
    return outputs[0], [outputs[1 + i] for i in range(len(state))]


def _run_one_step(layer: gluon.HybridBlock, level: int, X: Any, state: Sequence[Any]) -> Any:
    """Gluon's cell has the same equations. The fused operator would first copy all the weights."""
    mode, size = option(layer, "mode"), option(layer, "hidden_size")
    cell = (
        CELLS[mode](size, prefix="")
        if mode in CELLS
        else gluon.rnn.RNNCell(size, mode[4:], prefix="")
    )
    rows, *state = (array.reshape((-3, 0)) for array in (X, *state))
    H, state = cell.hybrid_forward(operators(X), rows, state, *_weights(layer, level, X).values())
    return H.expand_dims(0), [part.expand_dims(0) for part in state]
