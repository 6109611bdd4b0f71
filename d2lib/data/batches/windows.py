"""Cutting one long sequence of ids into minibatches."""

from collections.abc import Iterator
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.data.tokens.vocab import as_ids
from d2lib.runtime.engine.gluon_internals import from_numpy
from d2lib.runtime.errors import InputError, require_filled, whole_number

Batches = Iterator[tuple[NDArray, NDArray]]


def data_iter_random(
    corpus_indices: Any, batch_size: int, num_steps: int, ctx: mx.Context | None = None
) -> Batches:
    """One epoch of (X, Y), each (batch_size, num_steps), from windows in random order.

    Y is X one token later. An epoch leaves out less than one batch, and a different part each time.
    """
    ids, starts, num_steps = _windows(corpus_indices, batch_size, num_steps)
    shuffled = np.random.permutation(starts.ravel()).reshape(starts.shape)
    return _batches(ids, shuffled, num_steps, ctx)


def data_iter_consecutive(
    corpus_indices: Any, batch_size: int, num_steps: int, ctx: mx.Context | None = None
) -> Batches:
    """Like `data_iter_random`, but each row goes on where it ended in the batch before."""
    return _batches(*_windows(corpus_indices, batch_size, num_steps), ctx)


def count_batches(num_tokens: int, batch_size: int, num_steps: int) -> int:
    """How many batches an epoch has. Refuses a corpus too short for one."""
    per_batch = whole_number("batch_size", batch_size) * whole_number("num_steps", num_steps)
    if num_tokens <= per_batch:
        raise InputError(
            f"The corpus has {num_tokens} tokens, but batch_size {batch_size} and num_steps "
            f"{num_steps} need at least {per_batch + 1}. Use more text or smaller batches."
        )
    return (num_tokens - 1) // per_batch


def _windows(corpus: Any, batch_size: int, num_steps: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The ids, where each window starts (batch_size, num_batches), and the window's length."""
    ids = as_ids(corpus)
    if ids.ndim != 1:
        raise InputError(f"corpus_indices must be one flat sequence, not of shape {ids.shape}.")
    num_windows = count_batches(len(ids), batch_size, num_steps) * int(batch_size)
    num_steps = int(num_steps)
    spare = len(ids) - 1 - num_windows * num_steps
    # Shift the windows by up to the spare tokens. Clipping a wider range makes both extremes
    # common, so that the first and the last tokens get their turn.
    offset = np.clip(np.random.randint(-spare, 2 * spare + 1), 0, spare)
    starts = offset + num_steps * np.arange(num_windows)
    return ids, starts.reshape(int(batch_size), -1), num_steps


def _batches(
    ids: np.ndarray, starts: np.ndarray, num_steps: int, ctx: mx.Context | None
) -> Batches:
    for batch_starts in starts.T:
        rows = ids[batch_starts[:, None] + np.arange(num_steps + 1)]
        yield from_numpy(rows[:, :-1], ctx), from_numpy(rows[:, 1:], ctx)


def to_onehot(X: NDArray, size: int) -> list[NDArray]:
    """Ids (batch, steps) to a list of `steps` one-hot arrays (batch, size)."""
    require_filled(X=X)
    size = whole_number("size", size)
    as_ids(X, size, "X")
    if X.ndim != 2:
        raise InputError(f"X must have the shape (batch, steps), not {X.shape}.")
    return list(nd.one_hot(X.T, size))
