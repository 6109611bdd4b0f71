"""MXNet's fused RNN operator, called directly on the weights of a Gluon layer."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from mxnet import gluon, nd

from d2lib.runtime.engine.gluon_internals import option
from d2lib.runtime.engine.operators import operators


def directions(layer: gluon.HybridBlock) -> str:
    """Gluon's names for the layer's directions: "l", or "lr" if it is bidirectional."""
    return "lr"[: option(layer, "dir")]


def run_level(
    layer: gluon.HybridBlock, level: int, X: Any, state: Sequence[Any], extra_weights: Any = None
) -> tuple[Any, list[Any]]:
    """One level of `layer` on X (steps, batch, features): its outputs, and its last state.

    Each array of the state is (directions, batch, hidden). `extra_weights` (gates * hidden, n) are
    for n more features at the end of X.
    """
    F, sides, size = operators(X), directions(layer), option(layer, "hidden_size")
    rows = []
    for part, side, link in product(("weight", "bias"), sides, ("i2h", "h2h")):
        param = getattr(layer, f"{side}{level}_{link}_{part}")
        array = param.data(X.context) if F is nd else param.var()
        if extra_weights is not None and (link, part) == ("i2h", "weight"):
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
        bidirectional=len(sides) == 2,
        state_outputs=True,
    )
    return outputs[0], [outputs[1 + i] for i in range(len(state))]


def run_layers(layer: gluon.HybridBlock, X: Any, state: Sequence[Any]) -> tuple[Any, list[Any]]:
    """`layer(X, state)`, with the dropout between its levels that a CPU would silently ignore."""
    F, count, dropout = operators(X), len(directions(layer)), option(layer, "dropout")
    if option(layer, "num_layers") == 1:  # the state needs no slicing and joining
        return run_level(layer, 0, X, state)
    final = []
    for level in range(option(layer, "num_layers")):
        if level > 0 and dropout:
            X = F.Dropout(X, p=dropout)
        first = [part.slice_axis(0, level * count, (level + 1) * count) for part in state]
        X, last = run_level(layer, level, X, first)
        final.append(last)
    return X, [F.concat(*levels, dim=0) for levels in zip(*final)]


def run_one_step(layer: gluon.HybridBlock, X: Any, state: Sequence[Any]) -> tuple[Any, list[Any]]:
    """`run_layers` for the symbol X (batch, features) of a single step, in one direction.

    Gluon's cell has the same equations. The fused operator would first copy all the weights.
    """
    F, mode, size = operators(X), option(layer, "mode"), option(layer, "hidden_size")
    cells = {"gru": gluon.rnn.GRUCell, "lstm": gluon.rnn.LSTMCell}
    cell = cells[mode](size) if mode in cells else gluon.rnn.RNNCell(size, mode.split("_")[1])
    count, final = option(layer, "num_layers"), []
    for level in range(count):
        names = (
            f"l{level}_{link}_{part}" for part in ("weight", "bias") for link in ("i2h", "h2h")
        )
        own = state if count == 1 else [part.slice_axis(0, level, level + 1) for part in state]
        own = [part.reshape((-3, 0)) for part in own]
        X, own = cell.hybrid_forward(F, X, own, *(getattr(layer, name).var() for name in names))
        final.append([part.expand_dims(0) for part in own])
    return X, final[0] if count == 1 else [F.concat(*levels, dim=0) for levels in zip(*final)]
