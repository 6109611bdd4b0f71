"""A linear recurrence: minGRU (Feng et al., 2024), whose steps can be computed side by side."""

from typing import Any

import mxnet as mx
from mxnet import gluon, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.models.layers import PositionWiseFFN, RMSNorm, linear, make_dropout
from d2lib.models.masking import checked_ids
from d2lib.runtime.engine.contexts import dtype_of
from d2lib.runtime.engine.operators import operators, shape_of
from d2lib.runtime.errors import InputError, require_filled, whole_number
from d2lib.runtime.graphs.graph import guard
from d2lib.runtime.limits import layer_count, layer_width


def sequential_scan(a: NDArray, b: NDArray, h: NDArray) -> NDArray:
    """Every h[t] = a[t] * h[t - 1] + b[t], one step after the other.

    `a`, `b` and the result are (steps, batch, width); `h` (batch, width) is the state before them.
    """
    _check_shapes(a, b, h)
    states = []
    for a_t, b_t in zip(a, b):
        h = a_t * h + b_t
        states.append(h)
    return nd.stack(*states)


def parallel_scan(a: NDArray, b: NDArray, h: NDArray) -> NDArray:
    """`sequential_scan` in about 2 log2(steps) rounds, each on many steps at once."""
    _check_shapes(a, b, h)
    F = operators(a)

    def steps(X: Any, begin: int, end: int) -> Any:
        return X.slice_axis(axis=0, begin=begin, end=end)

    def solve(a: Any, b: Any, n: int) -> Any:
        if n == 1:
            return a * first + b
        if n % 2:  # the last step has no partner
            H = solve(steps(a, 0, n - 1), steps(b, 0, n - 1), n - 1)
            last = steps(a, n - 1, n) * steps(H, n - 2, n - 1) + steps(b, n - 1, n)
            return F.concat(H, last, dim=0)
        (a1, a2), (b1, b2) = (
            F.split(X.reshape((-4, -1, 2, -2)), 2, squeeze_axis=True) for X in (a, b)
        )
        # Two steps in a row are one step of the same form, which halves the problem.
        H2 = solve(a2 * a1, a2 * b1 + b2, n // 2)
        before = F.concat(first, steps(H2, 0, n // 2 - 1), dim=0) if n > 2 else first
        return F.stack(a1 * before + b1, H2, axis=1).reshape((-3, -2))

    first = h.expand_dims(axis=0)
    return solve(a, b, shape_of(a)[0])


@guard
def _check_shapes(a: NDArray, b: NDArray, h: NDArray) -> None:
    require_filled(a=a)
    if a.shape != b.shape or h.shape != a.shape[1:]:
        raise InputError(
            "a and b must both be (steps, batch, width), and h (batch, width), "
            f"not {a.shape}, {b.shape} and {h.shape}."
        )


class MinGRU(gluon.Block):
    r"""A GRU whose gate and candidate look at the input alone, so that the state enters linearly.

    .. math:: z_t = \sigma(W_z x_t + b_z), \qquad h_t = (1 - z_t) h_{t-1} + z_t (W_h x_t + b_h)

    `layer(X, h)` maps X (steps, batch, units) and h (batch, units) to all states, shaped as X.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.gate = linear(layer_width("units", units), units, activation="sigmoid")
            self.candidate = linear(units, units)

    def forward(self, X: NDArray, h: NDArray) -> NDArray:
        require_filled(X=X)
        z = self.gate(X)
        return parallel_scan(1 - z, z * self.candidate(X), h)


class MinGRUModel(gluon.Block):
    """A language model with `RNNModel`'s interface: a GPT with `MinGRU` in place of attention."""

    def __init__(
        self,
        vocab_size: int,
        num_hiddens: int = 128,
        num_layers: int = 2,
        *,
        dropout: float = 0.0,
        shared_mask: bool = False,
        tie: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.vocab_size = whole_number("vocab_size", vocab_size)
        self.width = width = layer_width("num_hiddens", num_hiddens)
        with self.name_scope():
            self.embedding = nn.Embedding(self.vocab_size, width)
            self.recurrences, self.ffns = nn.Sequential(), nn.Sequential()
            for _ in range(layer_count("num_layers", num_layers)):
                self.recurrences.add(MinGRU(width))
                self.ffns.add(PositionWiseFFN(width, 4 * width, use_bias=False))
            self.norm, self.dropout = RMSNorm(width), make_dropout(dropout, shared_mask, 0)
            self.dense = linear(
                width, self.vocab_size, params=self.embedding.params if tie else None
            )

    def begin_state(self, batch_size: int, ctx: mx.Context | None = None) -> list[NDArray]:
        """Zeros (batch, width) for each layer."""
        return [nd.zeros((batch_size, self.width), ctx, dtype_of(self)) for _ in self.recurrences]

    def forward(self, X: Any, state: list[Any]) -> tuple[Any, list[Any]]:
        Y = self.embedding(
            checked_ids(X, self.vocab_size, "X").transpose()
        )  # (steps, batch, width)
        final = []
        for recurrence, ffn, h in zip(self.recurrences, self.ffns, state):
            H = recurrence(self.norm(Y), h)
            final.append(H.slice_axis(axis=0, begin=-1, end=None).reshape((-3, 0)))
            Y = Y + self.dropout(H)
            Y = Y + self.dropout(ffn(self.norm(Y)))
        return self.dense(self.norm(Y)).reshape((-3, 0)), final
