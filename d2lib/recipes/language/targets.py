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
from d2lib.data.texts.conversations import Record, leave_out_records
from d2lib.metrics.losses import real_rows
from d2lib.models.families import CausalTransformer
from d2lib.pretrained.tokenizer import PretrainedTokenizer
from d2lib.runtime.engine.gluon_internals import blocks_of
from d2lib.runtime.errors import InputError
from d2lib.runtime.graphs.staleness import is_unchanged


class Row(NamedTuple):
    ids: Sequence[int]
    is_target: Sequence[bool]  # for each id. The first has nothing before it, and never counts


def windows(ids: Sequence[int] | np.ndarray, num_steps: int) -> list[Row]:
    """A text in rows of `num_steps` targets. Every id but the first is a target once."""
    if len(ids) < 2:
        raise InputError(f"This needs a text of at least 2 tokens, and there are {len(ids)}.")
    array = np.asarray(ids, "int32")
    parts = (array[start : start + num_steps + 1] for start in range(0, len(ids) - 1, num_steps))
    return [Row(part, np.ones(len(part), bool)) for part in parts]  # type: ignore[arg-type]


def answers(
    records: Sequence[Record], tokenizer: PretrainedTokenizer, most_tokens: int
) -> dict[int, Row]:
    """A row for each conversation that fits, under its index. The targets are the answers."""
    rows = [Row(*tokenizer.encode_conversation(record.content)) for record in records]
    too_long = [record for record, row in zip(records, rows) if len(row.ids) > most_tokens]
    if records and len(too_long) == len(records):
        raise InputError(
            f"Every conversation in {records[0].file} is over the limit of {most_tokens:,} tokens. "
            "Shorten them."
        )
    leave_out_records(too_long, f"over the limit of {most_tokens:,} tokens")
    return {i: row for i, row in enumerate(rows) if len(row.ids) <= most_tokens}


def text_ids(records: Sequence[Record], tokenizer: PretrainedTokenizer) -> np.ndarray:
    """The ids of texts, one after another. An end token tells the model that they are unrelated."""
    end = np.array(tokenizer.ends[:1] or tokenizer.encode("\n\n"), "int32")
    parts = (np.append(tokenizer.encode(record.content), end).astype("int32") for record in records)
    return np.concatenate([end[:0], *parts])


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
