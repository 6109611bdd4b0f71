"""The one loop around `train_step`, and `fit`, which adds an optimizer and a saved run to it."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import islice
from typing import Any

from mxnet import gluon

from d2lib.metrics.losses import LossFunction
from d2lib.optimizers.clipping import global_norm
from d2lib.optimizers.updaters import Updater
from d2lib.runtime.engine.contexts import own_random_numbers, set_seed
from d2lib.runtime.errors import DivergenceError, InputError, positive_number, whole_number
from d2lib.training.checkpoint import get_weights, set_weights
from d2lib.training.history import History
from d2lib.training.progress import LiveCurve, progress_bar
from d2lib.training.runs import RunFolder
from d2lib.training.step import require_finite, train_step, weights_of

# Nats per token. Clipping keeps a diverged language model finite, but at a perplexity past 1e43.
MAX_TOKEN_LOSS = 100.0


def train_loop(
    step: Callable[[Any], tuple[float, float]],
    batches: Callable[[], Iterable[Any]],
    params: Sequence[Any],
    num_epochs: int,
    *,
    max_loss: float = math.inf,
    validate: Callable[[], float] | None = None,
    on_step: Callable[[int, float, float], object] | None = None,
    on_epoch: Callable[[History], object] | None = None,
    until: Callable[[History], bool] | None = None,
    history: History | None = None,
    progress: int | None = None,
    plot: bool = False,
) -> History:
    """Call `step(batch)`, a `train_step` on `params`, until `num_epochs` epochs are done.

    Args:
        batches: Called once an epoch, for that epoch's batches.
        num_epochs: Includes the epochs that `history` already holds.
        max_loss: A mean loss above this counts as divergence, as NaN and infinity always do.
        validate: Returns the held-out loss, after each epoch.
        on_step: Called after each update with (its number, summed loss, count).
        on_epoch: Called with the history after each epoch.
        until: Asked before each epoch, with the history. Training stops if it says True.
        history: A history to add to, which the caller keeps if training stops early.
        progress: The number of updates in an epoch, to show a progress bar.
        plot: Draw the curves while training, if this is a notebook.
    """
    num_epochs, history = whole_number("num_epochs", num_epochs), history or History()
    with LiveCurve(history, enabled=plot and num_epochs > 1) as curve:
        for epoch in range(history.epochs + 1, num_epochs + 1):
            if until and until(history):
                break
            start, total_loss, total_count, number = time.perf_counter(), 0.0, 0.0, history.steps
            try:
                with progress_bar(
                    f"epoch {epoch}" + ("" if until else f"/{num_epochs}"), progress
                ) as bar:
                    for batch in batches():
                        number = history.steps + 1
                        loss, count = step(batch)
                        if count == 0:  # nothing but padding, so there was no update
                            continue
                        require_finite("the loss", loss / count, max_loss)
                        history.steps = number
                        total_loss, total_count = total_loss + loss, total_count + count
                        bar.set_postfix_str(f"loss {total_loss / total_count:.3f}", refresh=False)
                        bar.update()
                        if on_step:
                            on_step(number, loss, count)
                if total_count == 0:
                    raise InputError(
                        f"Epoch {epoch} has nothing to train on. The data is empty, or it is a "
                        "generator that is used up: pass a list."
                    )
                require_finite("the weights' norm", global_norm(weights_of(params)))
                seconds = time.perf_counter() - start
                if validate:
                    held_out = validate()
                    require_finite("the held-out loss", held_out, max_loss)
                    history.valid_losses.append(held_out)
            except DivergenceError as error:
                error.step, error.epoch = number, epoch
                raise
            history.losses.append(total_loss / total_count)
            history.seconds.append(seconds)
            history.counts.append(total_count)
            if on_epoch:
                on_epoch(history)
            curve.update()
    return history


def fit(
    loss_fn: LossFunction,
    batches: Callable[[], Iterable[Any]],
    updater: Updater,
    num_epochs: int,
    *,
    clip: float | None = None,
    accumulate: int = 1,
    keep_best: gluon.Block | None = None,
    run: RunFolder | None = None,
    seed: int | None = None,
    history: History | None = None,
    on_epoch: Callable[[History], object] | None = None,
    **options: Any,
) -> History:
    """Train with `train_step` and `updater` for `num_epochs` epochs, and return their history.

    The arguments that are not listed here, and the `options`, are those of `train_loop`.

    Args:
        loss_fn: Maps a batch to (summed loss, count). It runs under `autograd.record()`.
        clip: The largest norm of the gradient of the mean loss.
        accumulate: Batches per update.
        keep_best: A model, which ends with the weights of its lowest held-out loss.
        run: Saves every epoch, and restores the saved one first. Ctrl-C loses the rest.
        seed: Start each epoch on its own stream of this seed, as a run does with its own.
            The caller's random numbers go on afterwards as if none of that had happened.

    Raises:
        DivergenceError: Before a bad gradient is applied, and before bad weights are saved.
    """
    num_epochs = whole_number("num_epochs", num_epochs)
    accumulate = whole_number("accumulate", accumulate)
    clip = None if clip is None else positive_number("The clipping threshold", clip)
    model, seed = (run.model, run.config["seed"]) if run else (keep_best, seed)

    def groups() -> Iterator[list[Any]]:
        if seed is not None:  # so that a resumed epoch draws what an unbroken one would
            set_seed(seed, stream=past.epochs + 1)
        remaining = iter(batches())
        while group := list(islice(remaining, accumulate)):
            yield group

    def update(_: object) -> None:
        updater.step(past.steps + 1)

    def step(group: list[Any]) -> tuple[float, float]:
        return train_step(
            loss_fn, updater.params, update, *group, clip=clip, combine=updater.combine
        )

    def end_epoch(history: History) -> None:
        if model is not None and history.best_epoch == history.epochs:
            best.update(get_weights(model))
        if on_epoch:
            on_epoch(history)
        if run:
            run.save(history, updater, best)

    start: Any = run.training(updater) if run else nullcontext((history or History(), {}))
    with nullcontext() if seed is None else own_random_numbers(), start as (past, best):
        train_loop(
            step, groups, updater.params, num_epochs, history=past, on_epoch=end_epoch, **options
        )
    if keep_best is not None and best:
        set_weights(keep_best, best)
    return past
