"""Minibatches of (X, y) from two arrays."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.runtime.engine.gluon_internals import from_numpy
from d2lib.runtime.errors import InputError, require_filled, whole_number

NUMBERS_AT_ONCE = 100_000


class Minibatches:
    """Yields every example once as (X, y), and can be iterated again. The last batch may be short.

    Gluon's `DataLoader` slices and stacks one example at a time. This takes a batch in one call.
    It shuffles with the NumPy generator `rng`, or else with the one that `set_seed` seeds.

    >>> [len(y) for X, y in Minibatches(nd.zeros((5, 3)), nd.zeros(5), batch_size=2)]
    [2, 2, 1]
    """

    def __init__(
        self, X: Any, y: Any, batch_size: int, *, shuffle: bool = False, rng: Any = None
    ) -> None:
        self.X, self.y = (a if isinstance(a, NDArray) else nd.array(a) for a in (X, y))
        require_filled(X=self.X)
        if len(self.X) != len(self.y):
            raise InputError(f"X has {len(self.X)} examples, but y has {len(self.y)}.")
        self.batch_size, self.shuffle = whole_number("batch_size", batch_size), shuffle
        self.rng = rng

    def __len__(self) -> int:
        return math.ceil(len(self.X) / self.batch_size)

    def __iter__(self) -> Iterator[tuple[NDArray, NDArray]]:
        size = len(self.X)
        order = (self.rng or np.random).permutation(size) if self.shuffle else np.arange(size)
        # Small batches are taken many at a time. Slicing those calls no operator.
        many = self.batch_size * max(NUMBERS_AT_ONCE * size // (self.batch_size * self.X.size), 1)
        for first in range(0, size, many):
            rows = from_numpy(order[first : first + many], self.X.context, "int64")
            X, y = self.X.take(rows), self.y.take(rows)
            for start in range(0, len(rows), self.batch_size):
                yield X[start : start + self.batch_size], y[start : start + self.batch_size]
