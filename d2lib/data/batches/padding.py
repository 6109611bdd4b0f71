"""Sequences of different lengths as batches."""

from collections.abc import Sequence
from typing import Any

import mxnet as mx
import numpy as np
from mxnet.ndarray import NDArray

from d2lib.runtime.engine.gluon_internals import from_numpy


def padded(
    rows: Sequence[Any], pad: int, ctx: mx.Context | None, least_width: int = 1
) -> tuple[NDArray, NDArray]:
    """The ids (batch, steps), filled up with `pad`, and the valid lengths (batch,)."""
    lengths = np.array([len(row) for row in rows])
    is_real = np.arange(max(least_width, lengths.max())) < lengths[:, None]
    ids = np.full(is_real.shape, pad, "float32")
    ids[is_real] = np.concatenate(rows)
    return from_numpy(ids, ctx), from_numpy(lengths, ctx)


def batch_rows(
    count: int, batch_size: int, *, shuffle: bool, lengths: Sequence[Any] | None = None
) -> list[list[int]]:
    """The indices from 0 to `count`, dealt into batches.

    With `lengths`, sequences of like length go together, so that little of a batch is padding.

    >>> batch_rows(3, 2, shuffle=False, lengths=[9, 1, 2])
    [[1, 2], [0]]
    """

    def ordered(size: int) -> list[int]:
        return np.random.permutation(size).tolist() if shuffle else list(range(size))

    order = ordered(count)
    if lengths is not None:  # the sort is stable, so equal lengths stay shuffled
        order.sort(key=lengths.__getitem__)
    batches = [order[start : start + batch_size] for start in range(0, count, batch_size)]
    return batches if lengths is None else [batches[i] for i in ordered(len(batches))]
