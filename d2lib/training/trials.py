"""One trial of an optimizer: linear regression by minibatches, with its loss along the way."""

import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.data.batches.minibatches import Minibatches
from d2lib.data.files import Source
from d2lib.metrics.losses import mean_loss
from d2lib.models.linear import as_examples, squared_loss
from d2lib.plot.lines import plot_lines
from d2lib.runtime.console import say
from d2lib.runtime.engine.contexts import draw_seed
from d2lib.runtime.engine.threads import threads_for
from d2lib.runtime.errors import DivergenceError, InputError, whole_number
from d2lib.training.history import History, TrainResult
from d2lib.training.loop import train_loop
from d2lib.training.progress import LiveCurve
from d2lib.training.step import require_finite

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
        self.num_epochs = whole_number("num_epochs", num_epochs)
        self.valid = None if valid is None else self._held_out(valid)
        rng = np.random.default_rng(draw_seed(seed))
        self.w = nd.array(rng.normal(0, 0.01, (self.X.shape[1], 1)), self.X.context)
        self.batches = Minibatches(self.X, self.y, batch_size, shuffle=True, rng=rng)

    def _held_out(self, valid: tuple[Any, Any]) -> tuple[NDArray, NDArray]:
        if not isinstance(valid, tuple | list) or len(valid) != 2:
            raise InputError("valid must be a pair: (features, labels).")
        X, y = as_examples(*valid, self.X.context)
        if X.shape[1] != self.X.shape[1]:
            raise InputError(f"valid has {X.shape[1]} features, not {self.X.shape[1]}.")
        return X, y

    def run(
        self,
        predict: Callable[[NDArray], NDArray],
        step: Callable[[Any], tuple[float, float]],
        params: Sequence[Any],
        live: bool,
    ) -> TrialResult:
        """Train by `step(batch)`. Divergence ends the trial, and is a result like any other."""
        size, history = len(self.X), History()
        period = max(RECORD_EVERY, size // MOST_RECORDS)
        result = TrialResult([], history)
        seen, recording_seconds = 0, 0.0

        def loss_on(X: NDArray, y: NDArray) -> float:
            return mean_loss([(squared_loss(predict(X), y), len(y))])

        def record() -> None:
            nonlocal recording_seconds
            start, loss = time.perf_counter(), loss_on(self.X, self.y)
            require_finite("the loss", loss)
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

        if not math.isfinite(loss_on(self.X, self.y)):
            raise InputError("The data's squares overflow float32. Standardise it first.")
        record()
        recording_seconds, valid = 0.0, self.valid
        small = threads_for(self.w.size, size, self.X.context)
        with small, LiveCurve(history, live, keep=False) as curve:
            try:
                train_loop(
                    step,
                    lambda: self.batches,
                    params,
                    self.num_epochs,
                    validate=(lambda: loss_on(*valid)) if valid else None,
                    on_step=on_step,
                    on_epoch=on_epoch,
                    history=history,
                )
            except DivergenceError:
                result.diverged = True
        # With labels near 0 the first loss is tiny, and mere noise would pass for divergence.
        result.diverged |= result.losses[-1] > BLOWN_UP * max(result.losses[0], 0.01)
        return result


def plot_trials(results: Mapping[str, TrialResult], floor: float | None, **where: Any) -> None:
    """Loss against epoch; or, given the least-squares `floor`, the loss above it on a log axis."""
    curves = {
        f"{label} (diverged)" if result.diverged else label: (
            result.epochs,
            [loss - (floor or 0) for loss in result.losses],
        )
        for label, result in results.items()
    }
    healthy = [ys for (_, ys), r in zip(curves.values(), results.values()) if not r.diverged]
    some_diverged = len(healthy) < len(results)
    ylim = None
    if healthy and some_diverged:
        lowest = min((y for ys in healthy for y in ys if y > 0), default=0)
        ylim = (lowest / 2, 10 * max(map(max, healthy))) if lowest else None
    if floor is None:
        for result in results.values():
            if held_out := result.valid_losses:
                curves["held out"] = list(range(1, len(held_out) + 1)), held_out
    ylabel = "loss" if floor is None else "loss above least squares"
    yscale = "log" if some_diverged or floor is not None else "linear"
    plot_lines(curves, "epoch", ylabel, yscale=yscale, ylim=ylim, **where)


def report_trial(
    result: TrialResult, num_epochs: int, plot: bool, path: Source | None
) -> TrialResult:
    """Print how the trial ended, and plot its curve."""
    if result.diverged:
        ending = "" if result.history.epochs == num_epochs else ", and then stopped being finite"
        say(
            f"diverged: the loss went from {result.losses[0]:.3g} to {result.losses[-1]:.3g} in "
            f"{result.epochs[-1]:.3g} epochs{ending}. Try a lower learning rate."
        )
    else:
        seconds = statistics.mean(result.history.seconds)
        held_out = "".join(f", held-out loss: {loss:f}" for loss in result.valid_losses[-1:])
        say(f"loss: {result.losses[-1]:f}, {seconds:f} sec per epoch{held_out}")
    if plot or path:
        plot_trials({"training": result}, None, path=path)
    return result
