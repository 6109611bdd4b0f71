"""Two ways to tell attention the order of the tokens: positional encoding, and RoPE."""

import math
from numbers import Real
from typing import Any

from mxnet import gluon

from d2lib.models.layers import make_dropout
from d2lib.runtime.engine.operators import add, arange_like, as_type, operators, shape_of, spread
from d2lib.runtime.errors import require_filled
from d2lib.runtime.limits import layer_width


class PositionalEncoding(gluon.HybridBlock):
    r"""Adds the sinusoidal positional encoding P to X (batch, steps, units).

    .. math:: P_{t,2i} = \sin(t / 10000^{2i/d}), \quad P_{t,2i+1} = \cos(t / 10000^{2i/d})

    `encoding(X, start)` counts the steps from `start`, as decoding one token at a time must.
    Any number of steps works, and so does an odd width.

    >>> from mxnet import nd
    >>> PositionalEncoding(3)(nd.zeros((1, 1, 3))).asnumpy().tolist()
    [[[0.0, 1.0, 0.0]]]
    """

    def __init__(
        self, units: int, dropout: float = 0.0, *, shared_mask: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.units = layer_width("The model's width", units)
        self.dropout = make_dropout(dropout, shared_mask)

    def hybrid_forward(self, F: Any, X: Any, start: Any = 0) -> Any:
        require_filled(X=X)
        steps = F.contrib.arange_like(X, axis=1)
        steps = (steps + start if isinstance(start, Real) else add(steps, start)).reshape(
            (1, -1, 1)
        )
        columns = F.contrib.arange_like(X, axis=2).reshape((1, 1, -1))
        odd = columns % 2
        angles = F.broadcast_mul(steps, F.exp((odd - columns) * (math.log(10000) / self.units)))
        P = F.sin(F.broadcast_add(angles, odd * (math.pi / 2)))  # sin(x + pi / 2) is cos(x)
        return self.dropout(X + spread(P, X))


class Rotary:
    r"""Rotary position embedding, RoPE (Su et al., 2021): rotates pairs of features.

    .. math:: (a, b) \mapsto (a, b) \cos \theta + (-b, a) \sin \theta,
        \qquad \theta = t \cdot 10000^{-2i/d}

    a and b are features i and i + d/2 at position t. The product of a rotated query and a rotated
    key depends only on how far apart they are. `base` takes the place of 10000.

    `Rotary(F, positions, depth)(X)` takes positions (steps,) and X (batch, heads, steps, depth).
    """

    def __init__(
        self, F: Any, positions: Any, depth: int, base: float = 10000, *, dtype: Any = "float32"
    ) -> None:
        # In float64, as late in a long text float32 could not tell neighbouring angles apart.
        t = as_type(positions, "float64").reshape((1, 1, -1, 1))
        features = arange_like(positions.slice_axis(0, 0, 1).tile(depth), 0, "float64")
        i = (features % (depth // 2)).reshape((1, 1, 1, -1))
        angles = F.broadcast_mul(t, F.exp(i * (-2 * math.log(base) / depth)))
        self.cos, self.sin = as_type(angles.cos(), dtype), as_type(angles.sin(), dtype)

    def __call__(self, X: Any) -> Any:
        return rotate(X, self.cos, self.sin, shape_of(X)[-1])


def rotate(X: Any, cos: Any, sin: Any, depth: int) -> Any:
    """RoPE, from a `Rotary`'s cosines and sines (1, 1, steps, depth)."""
    return X * spread(cos, X) + rotate_half(X, depth) * spread(sin, X)


def rotate_half(X: Any, depth: int) -> Any:
    """The halves (a, b) of the last axis become (-b, a)."""
    a, b = X.slice_axis(3, 0, depth // 2), X.slice_axis(3, depth // 2, None)
    return operators(X).concat(-b, a, dim=3)
