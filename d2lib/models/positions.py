"""Two ways to tell attention the order of the tokens: positional encoding, and RoPE."""

import math
from numbers import Real
from typing import Any

from mxnet import gluon

from d2lib.models.layers import sequence_dropout
from d2lib.runtime.engine.operators import as_one_product, half_rotation, multiplier, spread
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

    def __init__(self, units: int, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = layer_width("The model's width", units)
        self.dropout = sequence_dropout(dropout)

    def hybrid_forward(self, F: Any, X: Any, start: Any = 0) -> Any:
        require_filled(X=X)
        steps = F.contrib.arange_like(X, axis=1)
        steps = (
            steps + start if isinstance(start, Real) else F.broadcast_add(steps, start)
        ).reshape((1, -1, 1))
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
    Every X has the same shape, unless the heads are `grouped`, and keys have fewer than queries.
    """

    def __init__(
        self, F: Any, positions: Any, depth: int, base: float = 10000, *, grouped: bool = False
    ) -> None:
        features = F.contrib.arange_like(positions.slice_axis(0, 0, 1).tile(depth))  # 0 to d - 1
        # In float64, as late in a long text float32 could not tell neighbouring angles apart.
        i = (features % (depth // 2)).astype("float64").reshape((1, 1, 1, -1))
        t = positions.astype("float64").reshape((1, 1, -1, 1))
        angles = F.broadcast_mul(t, F.exp(i * (-2 * math.log(base) / depth)))
        self.times_cos = multiplier(angles.cos().astype("float32"), not grouped)
        self.times_sin = multiplier(angles.sin().astype("float32"), not grouped)
        self.features = features.astype("float32")
        self.rotate_half = half_rotation(self.features, depth)

    def __call__(self, X: Any) -> Any:
        return self.times_cos(X) + self.times_sin(self.rotate_half(X))


def rope(
    F: Any,
    positions: Any,
    depth: int,
    base: float = 10000,
    *,
    one_step: bool,
    grouped: bool = False,
) -> Any:
    """`Rotary`. At a single position all has the same angles, and it is one matrix product."""
    rotate = Rotary(F, positions, depth, base, grouped=grouped or one_step)
    return as_one_product(rotate, rotate.features, depth) if one_step else rotate
