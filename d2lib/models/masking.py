"""Masks: which positions count, and which may be attended to."""

import math
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.data.arrays import as_numpy
from d2lib.data.tokens.vocab import as_ids
from d2lib.runtime.engine.gluon_internals import from_numpy
from d2lib.runtime.engine.operators import add, arange_like, as_type, operators
from d2lib.runtime.errors import InputError, require_filled, whole_number
from d2lib.runtime.graphs.graph import guard

# Added to a score, this swamps it. Minus infinity would make NaN of a row that is all masked.
FORBIDDEN = -1e30


def checked_ids(X: Any, vocab_size: int, name: str) -> Any:
    """Ids (batch, steps) as float32. `Embedding` would silently clip one that is out of range."""
    _require_ids(X, vocab_size, name)
    return as_type(X, "float32")


@guard
def _require_ids(X: NDArray, vocab_size: int, name: str) -> None:
    if not isinstance(X, NDArray) or X.ndim != 2 or X.size == 0:
        found = getattr(X, "shape", type(X).__name__)
        raise InputError(f"{name} must be an NDArray of ids (batch, steps), not {found}.")
    as_ids(X, vocab_size, name)


def one_row(ids: Any, vocab_size: int, ctx: mx.Context) -> NDArray:
    """A flat list of ids as a batch (1, steps)."""
    ids = as_ids(ids, vocab_size, "ids")
    if ids.ndim != 1 or not ids.size:
        raise InputError("ids must be one flat list with at least one id.")
    return nd.array(ids[None], ctx, "float32")


@guard
def require_lengths(valid_length: Any, X: NDArray, per_query: bool = False) -> None:
    """One length for each row of X, or if `per_query`, perhaps one for each of a row's steps."""
    lengths = np.atleast_1d(as_numpy(valid_length, "float32"))
    shapes = X.shape[:1], X.shape[: 1 + per_query]
    if lengths.shape not in shapes:
        wanted = " or ".join(map(str, dict.fromkeys(shapes)))
        raise InputError(f"valid_length must have the shape {wanted}, not {lengths.shape}.")
    if not (lengths >= 0).all():
        raise InputError("valid_length must be 0 or more.")


def within_length(X: Any, lengths: Any, axis: int = 1) -> Any:
    """(batch, queries, steps) for lengths (batch[, queries]): 1 on X's real steps along `axis`."""
    if isinstance(X, NDArray) and getattr(lengths, "context", None) != X.context:
        lengths = from_numpy(np.atleast_1d(as_numpy(lengths)), X.context)
    steps, lengths = arange_like(X, axis), as_type(lengths, "float32")
    return operators(X).broadcast_lesser(steps.reshape((1, 1, -1)), lengths.reshape((0, -1, 1)))


def length_mask(X: Any, valid_length: Any) -> Any:
    """(batch, steps) for X (batch, steps, ...): 1 within each row's length, 0 on its padding.

    >>> length_mask(nd.zeros((2, 3)), nd.array([1, 3])).asnumpy().tolist()
    [[1.0, 0.0, 0.0], [1.0, 1.0, 1.0]]
    """
    require_filled(X=X)
    if valid_length is None:
        valid_length = arange_like(X, 0) + math.inf
    require_lengths(valid_length, X)
    return within_length(X, valid_length).reshape((0, -1))


def rounded_up(steps: int) -> int:
    """To a multiple of 16, so that one graph serves sentences of many lengths."""
    return -(-steps // 16) * 16


def pad_steps(X: NDArray, axis: int) -> NDArray:
    """X with zeros at the end of `axis`, until its length is `rounded_up`."""
    shape = list(X.shape)
    shape[axis] = rounded_up(shape[axis]) - shape[axis]
    return nd.concat(X, nd.zeros(shape, X.context, X.dtype), dim=axis) if shape[axis] else X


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
    return ((as_type(may_attend, "float32") == 0) * FORBIDDEN).expand_dims(1)


def masked_softmax(X: Any, valid_length: Any = None) -> Any:
    """Softmax over the first `valid_length` keys of scores X (batch, queries, keys).

    The lengths are (batch,), (batch, queries) or None. Padding gets exactly 0 however low the
    real scores are, and a row of length 0 is all zeros.

    >>> masked_softmax(nd.zeros((2, 1, 3)), nd.array([2, 0])).asnumpy().tolist()
    [[[0.5, 0.5, 0.0]], [[0.0, 0.0, 0.0]]]
    """
    require_filled(X=X)
    if isinstance(X, NDArray) and X.ndim != 3:
        raise InputError(f"The scores must be (batch, queries, keys), not {X.shape}.")
    if valid_length is None:
        return X.softmax()
    require_lengths(valid_length, X, True)
    lengths = within_length(X, valid_length, axis=2).sum(axis=2)  # no more than there are keys
    lengths = add(lengths, 0 * arange_like(X, 1).reshape((1, -1)))  # one for each query
    F = operators(X)
    return F.softmax(X, F.stop_gradient(lengths).astype("int32"), use_length=True)
