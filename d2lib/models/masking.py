"""Masks: which positions count, and which may be attended to."""

from typing import Any

import mxnet as mx
import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.data.arrays import as_numpy
from d2lib.data.tokens.vocab import as_ids
from d2lib.runtime.engine.gluon_internals import from_numpy
from d2lib.runtime.engine.operators import operators
from d2lib.runtime.errors import InputError, require_filled, whole_number

# Added to a score, this swamps it. Minus infinity would make NaN of a row that is all masked.
FORBIDDEN = -1e30


def checked_ids(X: NDArray, vocab_size: int, name: str) -> NDArray:
    """Ids (batch, steps) as float32. `Embedding` would silently clip one that is out of range."""
    if not isinstance(X, NDArray) or X.ndim != 2 or X.size == 0:
        found = getattr(X, "shape", type(X).__name__)
        raise InputError(f"{name} must be an NDArray of ids (batch, steps), not {found}.")
    as_ids(X, vocab_size, name)
    return X.astype("float32", copy=False)


def one_row(ids: Any, vocab_size: int, ctx: mx.Context) -> NDArray:
    """A flat list of ids as a batch (1, steps)."""
    ids = as_ids(ids, vocab_size, "ids")
    if ids.ndim != 1 or not ids.size:
        raise InputError("ids must be one flat list with at least one id.")
    return nd.array(ids[None], ctx, "float32")


def checked_lengths(valid_length: Any, X: NDArray, steps: int, *shapes: tuple) -> np.ndarray:
    """Lengths of shape (batch,) for X's batch, or of one of `shapes`, and at most `steps`."""
    lengths = np.atleast_1d(as_numpy(valid_length, "float32"))
    shapes = (X.shape[:1], *shapes)
    if lengths.shape not in shapes:
        wanted = " or ".join(map(str, shapes))
        raise InputError(f"valid_length must have the shape {wanted}, not {lengths.shape}.")
    if not (lengths >= 0).all():
        raise InputError("valid_length must be 0 or more.")
    return lengths.clip(0, steps)


def length_mask(X: NDArray, valid_length: NDArray | None) -> NDArray:
    """(batch, steps) for X (batch, steps, ...): 1 within each row's length, 0 on its padding.

    >>> length_mask(nd.zeros((2, 3)), nd.array([1, 3])).asnumpy().tolist()
    [[1.0, 0.0, 0.0], [1.0, 1.0, 1.0]]
    """
    require_filled(X=X)
    if valid_length is None:
        return nd.ones(X.shape[:2], X.context)
    lengths = checked_lengths(valid_length, X, X.shape[1])
    return from_numpy(np.arange(X.shape[1]) < lengths[:, None], X.context)


def within_length(X: Any, lengths: Any) -> Any:
    """`length_mask` inside a graph: (batch, queries, steps), for lengths (batch[, queries])."""
    F = operators(X)
    steps = F.contrib.arange_like(X, axis=1).astype("float32").reshape((1, 1, -1))
    return F.broadcast_lesser(steps, lengths.astype("float32").reshape((0, -1, 1)))


def rounded_up(steps: int) -> int:
    """To a multiple of 16, so that one graph serves sentences of many lengths."""
    return -(-steps // 16) * 16


def pad_steps(X: NDArray, axis: int) -> NDArray:
    """X with zeros at the end of `axis`, until its length is `rounded_up`."""
    shape = list(X.shape)
    shape[axis] = rounded_up(shape[axis]) - shape[axis]
    return nd.concat(X, nd.zeros(shape, X.context), dim=axis) if shape[axis] else X


def subsequent_mask(size: int, *, ctx: mx.Context | None = None) -> NDArray:
    """(1, size, size): 1 where the row's position may see the column's, which is never later.

    >>> subsequent_mask(2).asnumpy().tolist()
    [[[1.0, 0.0], [1.0, 1.0]]]
    """
    positions = nd.arange(whole_number("size", size), ctx=ctx)
    return positions.reshape(1, 1, -1) <= positions.reshape(1, -1, 1)


def additive_mask(may_attend: Any) -> Any:
    """A mask of 1 and 0 (batch, queries, keys) as a term for the scores of every head.

    The result is (batch, 1, queries, keys): 0 where attending is allowed, and hugely negative
    elsewhere. It is broadcast over the heads, never tiled, so samples cannot swap masks.
    """
    return ((may_attend.astype("float32") == 0) * FORBIDDEN).expand_dims(1)


def masked_softmax(X: NDArray, valid_length: NDArray | None = None) -> NDArray:
    """Softmax over the first `valid_length` keys of scores X (batch, queries, keys).

    The lengths are (batch,), (batch, queries) or None. Padding gets exactly 0 however low the
    real scores are, and a row of length 0 is all zeros.

    >>> masked_softmax(nd.zeros((2, 1, 3)), nd.array([2, 0])).asnumpy().tolist()
    [[[0.5, 0.5, 0.0]], [[0.0, 0.0, 0.0]]]
    """
    require_filled(X=X)
    if X.ndim != 3:
        raise InputError(f"The scores must be (batch, queries, keys), not {X.shape}.")
    if valid_length is None:
        return nd.softmax(X)
    lengths = checked_lengths(valid_length, X, X.shape[2], X.shape[:2])
    lengths = np.broadcast_to(lengths.reshape(len(X), -1), X.shape[:2])
    return nd.softmax(X, length=from_numpy(lengths, X.context, "int32"), use_length=True)
