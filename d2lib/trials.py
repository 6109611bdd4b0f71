"""One trial of an optimizer: linear regression by minibatches, with its loss along the way."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.errors import DivergenceError, InputError, whole_number
from d2lib.history import History, TrainResult
from d2lib.linear import as_examples, squared_loss
from d2lib.plot.live import LiveCurve
from d2lib.training import fit
from d2lib.updaters import Updater

RECORD_EVERY = 100  # examples
MOST_RECORDS = 200  # an epoch: each reads all the data, which a long table could not afford
BLOWN_UP = 100  # a run that ends this many times above its first loss has diverged


@dataclass(repr=False)
class TrialResult(TrainResult):
    """`.losses[i]` is the loss on all the data after `.epochs[i]` epochs, from 0 on."""

    epochs: list[float] = field(default_factory=list)
    diverged: bool = False  # then `.losses` holds the finite part of the curve

    def __repr__(self) -> str:
        text = super().__repr__()
        return f"{text[:-1]}, diverged)" if self.diverged else text


def draw_seed(seed: int | None) -> int:
    """`seed`, or else one from MXNet's generator, so that `set_seed` decides it."""
    if seed is None:
        return int(nd.random.randint(0, 2**31 - 1).asscalar())
    return whole_number("seed", seed, least=0)


class Trial:
    """The data, the first weights and the order of the batches. `seed` fixes the last two."""

    def __init__(
        self,
        features: Any,
        labels: Any,
        batch_size: int,
        num_epochs: int,
        valid: tuple[Any, Any] | None,
        seed: int | None,
        ctx: mx.Context | None,
    ) -> None:
        self.X, self.y = as_examples(features, labels, ctx)
        self.batch_size = whole_number("batch_size", batch_size)
        self.num_epochs = whole_number("num_epochs", num_epochs)
        self.valid = None if valid is None else self._held_out(valid)
        self.random = np.random.default_rng(draw_seed(seed))
        self.w = nd.array(self.random.normal(0, 0.01, (self.X.shape[1], 1)), self.X.context)

    def _held_out(self, valid: tuple[Any, Any]) -> tuple[NDArray, NDArray]:
        if not isinstance(valid, tuple | list) or len(valid) != 2:
            raise InputError("valid must be a pair: (features, labels).")
        X, y = as_examples(*valid, self.X.context)
        if X.shape[1] != self.X.shape[1]:
            raise InputError(f"valid has {X.shape[1]} features, not {self.X.shape[1]}.")
        return X, y

    def batches(self) -> Iterator[tuple[NDArray, NDArray]]:
        """One shuffled epoch. The last batch may be short."""
        order = nd.array(self.random.permutation(len(self.X)), self.X.context, dtype="int32")
        X, y = self.X.take(order), self.y.take(order)
        for start in range(0, len(X), self.batch_size):
            end = min(start + self.batch_size, len(X))
            yield X[start:end], y[start:end]

    def run(
        self, predict: Callable[[NDArray], NDArray], updater: Updater, live: bool
    ) -> TrialResult:
        """Train. Divergence ends the trial early, and is a result like any other."""
        size, history = len(self.X), History()
        period = max(RECORD_EVERY, size // MOST_RECORDS)
        result = TrialResult([], history)
        seen, recording_seconds = 0, 0.0

        def mean_loss(X: NDArray, y: NDArray) -> float:
            return float(squared_loss(predict(X), y).mean().asscalar())

        def record() -> None:
            nonlocal recording_seconds
            nd.waitall()  # so that the update's time is not counted as recording
            start, loss = time.perf_counter(), mean_loss(self.X, self.y)
            if not math.isfinite(loss):
                raise DivergenceError(history.steps, history.epochs + 1, f"the loss is {loss}")
            result.losses.append(loss)
            result.epochs.append(seen / size)
            recording_seconds += time.perf_counter() - start

        def on_step(step: int, loss: float, count: float) -> None:
            nonlocal seen
            before, seen = seen, seen + int(count)
            # Ask whether a multiple was passed: batches of 32 seldom land on one.
            if seen // period > before // period or seen == size * self.num_epochs:
                record()

        def on_epoch(history: History) -> None:
            nonlocal recording_seconds
            history.seconds[-1] -= recording_seconds
            recording_seconds = 0.0
            curve.update()

        if not math.isfinite(mean_loss(self.X, self.y)):
            raise InputError("The data's squares overflow float32. Standardise it first.")
        record()
        recording_seconds, valid = 0.0, self.valid
        with LiveCurve(history, live, keep=False) as curve:
            try:
                fit(
                    lambda batch: (squared_loss(predict(batch[0]), batch[1]).sum(), len(batch[1])),
                    self.batches,
                    updater,
                    self.num_epochs,
                    validate=(lambda: mean_loss(*valid)) if valid else None,
                    on_step=on_step,
                    on_epoch=on_epoch,
                    history=history,
                )
            except DivergenceError:
                result.diverged = True
        # With labels near 0 the first loss is tiny, and mere noise would pass for divergence.
        result.diverged |= result.losses[-1] > BLOWN_UP * max(result.losses[0], 0.01)
        return result
