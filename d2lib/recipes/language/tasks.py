"""How a language model's ids become batches and a loss: as one long text, or as a list."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import mxnet as mx
import numpy as np
from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.data.batches.padding import batch_rows, padded
from d2lib.metrics.losses import mean_loss, real_rows
from d2lib.metrics.perplexity import token_losses
from d2lib.metrics.sampled_softmax import sampled_cross_entropy
from d2lib.models.gpt import GPT
from d2lib.models.masking import length_mask
from d2lib.models.rnn_gluon import RNNModel
from d2lib.recipes.language.settings import Settings
from d2lib.rnn import NextTokenTask
from d2lib.runtime.engine.gluon_internals import blocks_of
from d2lib.runtime.engine.operators import operators
from d2lib.runtime.graphs.compiling import compiled
from d2lib.runtime.graphs.staleness import is_unchanged

SAMPLED_WORDS = 1024


def first_state(model: gluon.Block, rows: int, ctx: mx.Context) -> object:
    """The state at the start of a row. In training, a GPT needs no KV cache."""
    return None if isinstance(model, GPT) else model.begin_state(batch_size=rows, ctx=ctx)


def next_token_task(
    settings: Settings, model: gluon.Block, ids: np.ndarray, ctx: mx.Context
) -> NextTokenTask:
    task, run = NextTokenTask, compiled(model)
    if settings.words and isinstance(model, RNNModel) and is_unchanged(blocks_of(model)):
        task, run = WordTask, model
    return task(
        run,
        lambda rows: first_state(model, rows, ctx),
        ids,
        settings.batch_size,
        settings.num_steps,
        ctx,
        is_random_iter=isinstance(model, GPT),  # with no state to carry, windows can be shuffled
    )


class WordTask(NextTokenTask):
    """Scores only a sample of the vocabulary. All of it would take most of a step's time."""

    model: RNNModel

    def loss(self, batch: tuple[NDArray, NDArray]) -> tuple[NDArray, int]:
        X, Y = batch
        read = compiled(self.model, lambda X, state: self.model.features(operators(X), X, state))
        features, self.state = read(X, self.state)
        weight, bias = (p.data(X.context) for p in (self.model.dense.weight, self.model.dense.bias))
        labels = Y.T.reshape(-1)
        return sampled_cross_entropy(features, weight, labels, 0, SAMPLED_WORDS, bias), Y.size


@dataclass
class ItemTask:
    """Each item is a row of its own: from a new state, it goes from one `end` to the next."""

    model: gluon.Block
    ids: np.ndarray  # the items one after another, each with its `end`
    end: int
    batch_size: int
    ctx: mx.Context

    def __post_init__(self) -> None:
        starts = np.flatnonzero(self.ids == self.end)[:-1] + 1
        self.items = np.split(self.ids, starts)
        self.longest = max(map(len, self.items))

    def __len__(self) -> int:
        return math.ceil(len(self.items) / self.batch_size)

    def batches(self, shuffle: bool = True) -> Iterator[tuple[NDArray, NDArray]]:
        # In training, lengths are mixed: a batch of one length would teach that all end there.
        lengths = None if shuffle else [len(item) for item in self.items]
        for rows in batch_rows(len(self.items), self.batch_size, shuffle=shuffle, lengths=lengths):
            items = [self.items[i] for i in rows]
            longest = max(map(len, items))
            grid = 2 ** max(longest.bit_length() - 3, 1)  # few widths, as each is compiled anew
            yield padded(items, self.end, self.ctx, math.ceil(longest / grid) * grid)

    def loss(self, batch: tuple[NDArray, NDArray]) -> tuple[NDArray, int]:
        Y, lengths = batch
        X = nd.concat(nd.full((len(Y), 1), self.end, self.ctx), Y[:, :-1], dim=1)
        logits, _ = compiled(self.model)(X, first_state(self.model, len(X), self.ctx))
        real = real_rows(length_mask(Y, lengths).T)
        return token_losses(logits, Y).take(real), len(real)

    def mean_loss(self) -> float:
        """Nats per token, the end of each item included."""
        return mean_loss(map(self.loss, self.batches(shuffle=False)))
