"""How well a language model predicts a text."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.data.tokens.vocab import as_ids
from d2lib.metrics.losses import mean_loss
from d2lib.runtime.engine.contexts import context_of
from d2lib.runtime.engine.gluon_internals import from_numpy
from d2lib.runtime.errors import InputError, require_filled
from d2lib.runtime.graphs.compiling import Graphs, call

# Ids (batch, steps) and a state -> logits (steps * batch, vocab) and the new state.
Model = Callable[[NDArray, Any], tuple[NDArray, Any]]

# Rows run side by side for speed, but each starts without context. Long rows keep that harmless.
MIN_ROW_LENGTH, MAX_ROWS, EVALUATION_STEPS = 1000, 32, 64


def perplexity(loss: float) -> float:
    """exp(loss), for a loss in nats per token; infinity where that overflows."""
    return math.inf if loss > 709 else math.exp(loss)


def token_losses(logits: NDArray, Y: NDArray) -> NDArray:
    """Nats for each token, from logits (steps * batch, vocab) and Y (batch, steps)."""
    require_filled(logits=logits, Y=Y)
    return -nd.pick(nd.log_softmax(logits), Y.T.reshape(-1))


def evaluate_loss(model: gluon.Block, corpus_indices: Any, ctx: mx.Context | None = None) -> float:
    """Nats per token of a model with `RNNModel`'s interface. All but the first count once."""
    ctx = ctx or context_of(model)
    ids = as_ids(corpus_indices, getattr(model, "vocab_size", None))
    return sequence_loss(model, lambda rows: model.begin_state(batch_size=rows, ctx=ctx), ids, ctx)


def sequence_loss(
    model: Model, begin_state: Callable[[int], Any], ids: np.ndarray, ctx: mx.Context | None
) -> float:
    num_targets = len(ids) - 1
    if num_targets < 1:
        raise InputError(f"Evaluating needs at least 2 tokens, and there are {len(ids)}.")
    rows = min(max(num_targets // MIN_ROW_LENGTH, 1), MAX_ROWS)
    length = math.ceil(num_targets / rows)

    def sums() -> Iterator[tuple[NDArray, int]]:
        state, graphs = begin_state(rows), Graphs(model, quickest=rows > 1)
        # A KV cache that starts empty grows, and would need a graph for each length.
        is_repeated = graphs and state and length >= 3 * EVALUATION_STEPS
        for start in range(0, length, EVALUATION_STEPS):
            steps = np.arange(start, min(start + EVALUATION_STEPS, length))
            at = length * np.arange(rows)[:, None] + steps  # (rows, steps)
            X, Y = (from_numpy(ids.take(i, mode="clip"), ctx) for i in (at, at + 1))
            if is_repeated and len(steps) == EVALUATION_STEPS:
                logits, state = graphs.run(call, model, X, state)
            else:
                logits, state = model(X, state)
            real = np.flatnonzero((at < num_targets).T)  # the last row may run past the end
            yield token_losses(logits, Y).take(from_numpy(real, ctx)), len(real)

    return mean_loss(sums())
