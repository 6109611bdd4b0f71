"""What a pretrained model is trained and scored on: rows of ids, and which of them count."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import mxnet as mx
import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.data.batches.padding import batch_rows, padded
from d2lib.data.texts.conversations import Messages
from d2lib.metrics.losses import real_rows
from d2lib.models.families import CausalTransformer
from d2lib.pretrained.tokenizer import PretrainedTokenizer
from d2lib.runtime.engine.gluon_internals import blocks_of
from d2lib.runtime.errors import InputError
from d2lib.runtime.graphs.staleness import is_unchanged


class Row(NamedTuple):
    ids: Sequence[int]
    is_target: Sequence[bool]  # for each id. The first has nothing before it, and never counts


def windows(ids: Sequence[int], num_steps: int) -> list[Row]:
    """A text in rows of `num_steps` targets. Every id but the first is a target once."""
    if len(ids) < 2:
        raise InputError(f"This needs a text of at least 2 tokens, and there are {len(ids)}.")
    array = np.array(ids, "int32")
    parts = (array[start : start + num_steps + 1] for start in range(0, len(ids) - 1, num_steps))
    return [Row(part, np.ones(len(part), bool)) for part in parts]  # type: ignore[arg-type]


def answers(
    conversations: Sequence[Messages], tokenizer: PretrainedTokenizer, most_tokens: int
) -> list[Row]:
    """A row for each conversation, whose targets are the assistant's answers and their ends."""
    rows = [Row(*tokenizer.encode_conversation(messages)) for messages in conversations]
    for messages, row in zip(conversations, rows):
        if len(row.ids) > most_tokens:
            raise InputError(
                f"The conversation that ends in {messages[-1]['content'][-30:]!r} has "
                f"{len(row.ids):,} tokens, and the limit is {most_tokens:,}. Shorten it."
            )
    return rows


@dataclass
class TargetTask:
    model: CausalTransformer
    rows: Sequence[Row]
    batch_size: int
    ctx: mx.Context

    def __len__(self) -> int:
        return math.ceil(len(self.rows) / self.batch_size)

    @property
    def num_targets(self) -> int:
        return int(sum(np.sum(row.is_target[1:]) for row in self.rows))

    def batches(self, shuffle: bool = True) -> Iterator[tuple[NDArray, NDArray]]:
        for batch in batch_rows(len(self.rows), self.batch_size, shuffle=shuffle):
            ids, is_target = zip(*(self.rows[i] for i in batch))
            yield padded(ids, 0, self.ctx)[0], padded(is_target, 0, self.ctx)[0]

    def loss(self, batch: tuple[NDArray, NDArray]) -> tuple[NDArray, int]:
        """Padding comes last, where the causal mask hides it. Only the targets get logits."""
        ids, is_target = batch
        rows = real_rows(is_target[:, 1:])
        labels, X = ids[:, 1:].reshape(-1).take(rows), ids[:, :-1]
        if is_unchanged(blocks_of(self.model)):
            logits = self.model.dense(self.model.features(X).reshape(-3, 0).take(rows))
        else:  # a learner's hook or `forward` expects a whole call
            logits = self.model(X, None)[0].reshape(*X.shape[::-1], -1).swapaxes(0, 1)
            logits = logits.reshape(-3, 0).take(rows)
        return -nd.pick(nd.log_softmax(logits), labels), len(rows)
