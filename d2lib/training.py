"""The one training loop. Every trainer in d2lib is a loss function and a call to `fit`."""

import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from typing import Any

from mxnet import autograd, nd
from mxnet.ndarray import NDArray
from tqdm import tqdm

from d2lib.clipping import clip_factor, global_norm, gradients_of
from d2lib.errors import DivergenceError, InputError, positive_number, whole_number
from d2lib.history import History
from d2lib.plot.live import LiveCurve
from d2lib.runs import RunFolder
from d2lib.runtime import set_seed
from d2lib.updaters import Updater

__all__ = ["fit"]

# A batch -> its summed loss (a list of them for several contexts), and how many tokens or
# examples that sum is over.
LossFunction = Callable[[Any], tuple[NDArray | Sequence[NDArray], float]]

# Nats a token. Clipping keeps a diverged language model finite, but at a perplexity past 1e43.
MAX_TOKEN_LOSS = 100.0


def fit(
    loss_fn: LossFunction,
    batches: Callable[[], Iterable[Any]],
    updater: Updater,
    num_epochs: int,
    *,
    clip: float | None = None,
    accumulate: int = 1,
    max_loss: float = math.inf,
    validate: Callable[[], float] | None = None,
    on_step: Callable[[int, float, float], object] | None = None,
    on_epoch: Callable[[History], object] | None = None,
    history: History | None = None,
    run: RunFolder | None = None,
    seed: int | None = None,
    progress: int | None = None,
    plot: bool = False,
) -> History:
    """Train until `num_epochs` epochs are done, and return their history.

    Args:
        loss_fn: A batch to (summed loss, count). It runs under `autograd.record()`.
        batches: Called once an epoch, for that epoch's batches.
        updater: Changes the weights.
        num_epochs: Includes the epochs that `history` or `run` already holds.
        clip: The largest norm of the gradient of the *mean* loss.
        accumulate: Batches an update. The gradients need `grad_req="add"`, and an updater that
            zeroes them.
        max_loss: A mean loss above this counts as divergence, as NaN and infinity always do.
        validate: Returns the held-out loss, after each epoch.
        on_step: Called after each update with (step, summed loss, count).
        on_epoch: Called with the history after each epoch, before it is saved.
        history: A history to add to, which the caller keeps if training stops early.
        run: Saves every epoch, and restores the saved one first. Ctrl-C loses the rest.
        seed: Start each epoch on its own stream of this seed, as a run does with its own.
        progress: The number of updates in an epoch, to show a progress bar.
        plot: Draw the curves while training, if this is a notebook.

    Raises:
        DivergenceError: Before a bad gradient is applied, and before bad weights are saved.
    """
    num_epochs = whole_number("num_epochs", num_epochs)
    accumulate = whole_number("accumulate", accumulate)
    if clip is not None:
        clip = positive_number("The clipping threshold", clip)
    if run:
        seed = run.config["seed"]

    with ExitStack() as stack:
        history = stack.enter_context(run.training(updater)) if run else history or History()
        curve = stack.enter_context(LiveCurve(history, enabled=plot and num_epochs > 1))

        def require(healthy: bool, symptom: str) -> None:
            if not healthy:
                raise DivergenceError(history.steps, epoch, symptom)

        for epoch in range(history.epochs + 1, num_epochs + 1):
            if seed is not None:  # so that a resumed epoch draws what an unbroken one would
                set_seed(seed, stream=epoch)
            start, total_loss, total_count = time.perf_counter(), 0.0, 0.0
            label = f"epoch {epoch}/{num_epochs}"
            # disable=None shows the bar on a terminal, and keeps it out of log files.
            with tqdm(
                None, label, progress, leave=False, disable=None if progress else True
            ) as bar:
                for group in _groups(batches(), accumulate):
                    loss, count = updater.combine(*_backward(loss_fn, group))
                    if count == 0:  # nothing but padding
                        continue
                    history.steps += 1
                    mean = loss / count
                    require(math.isfinite(mean) and mean <= max_loss, f"the loss is {mean:.3g}")
                    # Normalise first, so that `clip` means the same at any batch size.
                    norm = global_norm(gradients_of(updater.arrays())) / count
                    require(math.isfinite(norm), "the gradient is not finite")
                    updater.step(clip_factor(norm, clip) / count, history.steps)

                    total_loss, total_count = total_loss + loss, total_count + count
                    bar.set_postfix_str(f"loss {total_loss / total_count:.3f}", refresh=False)
                    bar.update()
                    if on_step:
                        on_step(history.steps, loss, count)
            if total_count == 0:
                raise InputError(
                    f"Epoch {epoch} has nothing to train on. The data is empty, or it is a "
                    "generator that is used up: pass a list."
                )
            require(math.isfinite(global_norm(updater.arrays())), "the weights are not finite")
            seconds = time.perf_counter() - start
            if validate:
                held_out = validate()
                require(held_out <= max_loss, f"the held-out loss is {held_out:.3g}")
                history.valid_losses.append(held_out)
            history.losses.append(total_loss / total_count)
            history.seconds.append(seconds)
            history.counts.append(total_count)
            if on_epoch:
                on_epoch(history)
            if run:
                run.save(history, updater)
            curve.update()
    return history


def _groups(batches: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(batches)
    while group := list(islice(remaining, size)):
        yield group


def _backward(loss_fn: LossFunction, group: list[Any]) -> tuple[float, float]:
    """Compute the gradients of the group's summed loss. Returns that loss and its count."""
    total_loss = total_count = 0.0
    for batch in group:
        with autograd.record():
            loss, count = loss_fn(batch)
        parts = [loss] if isinstance(loss, nd.NDArray) else list(loss)
        if parts:
            autograd.backward(parts)
        total_loss += sum(float(part.asnumpy().sum(dtype="float64")) for part in parts)
        total_count += float(count)
    return total_loss, total_count


def is_report_epoch(epoch: int, num_epochs: int, period: int) -> bool:
    """True every `period` epochs, and always for the last."""
    return epoch % max(period, 1) == 0 or epoch == num_epochs


def say(line: str) -> None:
    """Print, escaping what the terminal's encoding lacks: a sample must not end a training."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding), flush=True)
