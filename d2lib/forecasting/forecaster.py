"""Training a `DeepAR` on one series or several, and sampling their futures."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.data.arrays import as_series
from d2lib.decoding.sampling import decode
from d2lib.forecasting.baselines import fill_gaps
from d2lib.forecasting.counts import are_counts, are_whole, floor_of
from d2lib.forecasting.deepar import COUNTS, DeepAR
from d2lib.forecasting.distributions import NegativeBinomial
from d2lib.optimizers.adam import FusedAdamW
from d2lib.optimizers.schedules import CosineSchedule
from d2lib.runtime.engine.contexts import context_of, initialize, size_of, trainable_arrays
from d2lib.runtime.engine.gluon_internals import from_numpy, has_values
from d2lib.runtime.engine.threads import threads_for
from d2lib.runtime.errors import InputError, positive_number, whole_number
from d2lib.runtime.graphs.compiling import compiled
from d2lib.training.history import TrainResult
from d2lib.training.loop import fit

BATCHES_PER_EPOCH = 50


def windows(
    series: np.ndarray, starts: np.ndarray, length: int, ctx: mx.Context, dtype: str = "float64"
) -> NDArray:
    """(len(starts), length)."""
    return from_numpy(series[starts[:, None] + np.arange(length)], ctx, dtype)


def typical_step(series: np.ndarray) -> float:
    """The mean distance between neighbouring known values. It is 0 if they never change."""
    changes = np.abs(np.diff(series[np.isfinite(series)]))
    return float(changes.mean()) if len(changes) else 0.0


def train_forecaster(
    model: DeepAR,
    series: Any,
    num_epochs: int = 6,
    *,
    horizon: int = 24,
    batch_size: int = 32,
    lr: float = 0.01,
    ctx: mx.Context | None = None,
    reinit: bool = False,
    plot: bool = False,
) -> TrainResult:
    """Train on all of `series`, or on a list of series. An epoch is 50 batches of random windows.

    A window is a history, which sets the scaling, and then `horizon` values to predict one step at
    a time. `.losses` is their negative log-likelihood, in scaled units. A NaN is a missing value:
    the network reads a guess in its place, and the loss leaves it out.
    """
    several = isinstance(series, list | tuple) and len(series) > 0 and hasattr(series[0], "__len__")
    parts = [as_series(part) for part in (series if several else [series])]
    num_epochs, horizon = whole_number("num_epochs", num_epochs), whole_number("horizon", horizon)
    batch_size, lr = whole_number("batch_size", batch_size), positive_number("lr", lr)
    _require_deepar(model)
    known, length = model.history_length, model.history_length + horizon
    for part in parts:
        if len(part) < length:
            raise InputError(
                f"The series has {len(part)} values to train on, and this model needs {length}. "
                "Use a shorter context, lags or horizon."
            )
    filled = np.concatenate([fill_gaps(part, model.lags[-1]) for part in parts])
    steps = [step for part in parts if (step := typical_step(part))]
    if not steps:
        raise InputError(f"The series never changes from {filled[0]:g}: there is nothing to learn.")
    ctx = ctx or context_of(model)
    initialize(model, mx.init.Xavier(), ctx, reinit=reinit)
    if model.unit.data().asscalar() == 0:
        model.set_unit(COUNTS if _learns_counts(model, parts) else min(steps))
    if model.family is NegativeBinomial:
        if not all(map(are_whole, parts)):
            raise InputError(
                "A negative binomial is for the counts 0, 1, 2, ..., and the series has other "
                'values. Use DeepAR(distribution="student-t").'
            )
        filled = filled.clip(0)  # a guess for a gap may be negative
    # The series lie end to end, and no window starts so late that it would run into the next one.
    ends, observed = np.cumsum([len(part) for part in parts]), np.isfinite(np.concatenate(parts))
    places = np.concatenate(
        [np.arange(end - len(p), end - length + 1) for p, end in zip(parts, ends)]
    )

    def batches() -> Iterator[tuple[NDArray, NDArray, NDArray]]:
        for _ in range(BATCHES_PER_EPOCH):
            starts = places[np.random.randint(len(places), size=batch_size)]
            rows = windows(filled, starts, length, ctx)
            centre, spread, size = model.scaling(rows.slice_axis(1, 0, known))
            real = windows(observed, starts + known, horizon, ctx, "float32")
            yield ((rows - centre) / spread).astype("float32"), size, real

    def losses_of(values: NDArray, size: NDArray) -> NDArray:
        predicted, _ = model(values.slice_axis(1, 0, -1), size)
        return predicted.nll(values.slice_axis(1, model.lags[-1], None))

    def loss_fn(batch: tuple[NDArray, NDArray, NDArray]) -> tuple[NDArray, float]:
        values, size, real = batch
        count, losses = float(real.asnumpy().sum()), compiled(model, losses_of)(values, size)
        # The earlier values went into the scaling, which would give them away.
        return losses.slice_axis(1, -horizon, None) * real, count

    schedule = CosineSchedule(lr, num_epochs * BATCHES_PER_EPOCH, warmup=BATCHES_PER_EPOCH // 5)
    updater = FusedAdamW(trainable_arrays(model), schedule, wd=0.1)
    with threads_for(size_of(model), batch_size * length, ctx):
        history = fit(loss_fn, batches, updater, num_epochs, clip=1.0, plot=plot)
    return TrainResult(history.losses, history, model=model)


def _learns_counts(model: DeepAR, parts: list[np.ndarray]) -> bool:
    if model.distribution != "auto":
        return model.distribution == "negative-binomial"
    share = np.mean([are_counts(part, model.lags[-1]) for part in parts])
    return all(map(are_whole, parts)) and bool(share >= 0.5)


def sample_paths(
    model: DeepAR,
    history: Any,
    horizon: int = 12,
    num_paths: int = 500,
    *,
    minimum: float | None = None,
) -> NDArray:
    """Futures that may follow `history`: (num_paths, horizon), float64, on the model's context.

    Every path feeds its own draws back in. `minimum` is a floor for them: by default 0 if the
    history is never negative, and `-math.inf` for none.
    """
    history = as_series(history, "The history")
    require_trained(model)
    if len(history) < model.history_length:
        raise InputError(
            f"The history has {len(history)} values, and this model needs {model.history_length}."
        )
    minimum, history = floor_of(history, minimum), fill_gaps(history, model.lags[-1])
    recent = nd.array(history[None, -model.history_length :], context_of(model), "float64")
    return continue_rows(model, recent, horizon, num_paths, minimum)[0]


def continue_rows(
    model: DeepAR, histories: NDArray, horizon: int, num_paths: int, minimum: float
) -> NDArray:
    """Histories (batch, history_length) to futures (batch, num_paths, horizon), all in parallel."""
    horizon, num_paths = whole_number("horizon", horizon), whole_number("num_paths", num_paths)
    centre, spread, size = model.scaling(histories)
    values = ((histories - centre) / spread).astype("float32")
    # All paths share their history, so read it once, up to its last value, and copy the state.
    _, state = model(values[:, :-1], size)
    state = [part.repeat(num_paths, axis=1) for part in state]
    values, centre, spread, size = (a.repeat(num_paths, 0) for a in (values, centre, spread, size))
    floor = None if minimum == -math.inf else ((minimum - centre) / spread).astype("float32")

    def step(newest: NDArray, carried: Any) -> tuple[Any, Any]:
        earlier, state = carried
        recent = nd.concat(earlier, newest, dim=1)[:, -model.lags[-1] :]  # as far as the lags reach
        predicted, state = model(recent, size, state)
        return predicted, (recent, state)

    def draw(predicted: Any, carried: Any) -> tuple[NDArray, Any]:
        drawn = predicted.sample()
        return (drawn if floor is None else nd.maximum(drawn, floor)).reshape(-1), carried

    draws = islice(decode(step, values[:, -1:], (values[:, :-1], state), draw), horizon)
    scaled = nd.stack(*draws, axis=1)
    paths = centre + spread * scaled.astype("float64")
    if floor is not None:
        # Scaling there and back rounds, and an interval from 1e-8 up would miss every true 0.
        floored = (scaled <= floor).astype("float64")
        paths = nd.where(floored, nd.full(paths.shape, minimum, paths.context, "float64"), paths)
        paths = nd.maximum(paths, minimum)
    return paths.reshape(len(histories), num_paths, horizon)


def _require_deepar(model: gluon.Block) -> None:
    if not isinstance(model, DeepAR):
        raise InputError(f"The first argument must be a DeepAR model, not {type(model).__name__}.")


def require_trained(model: DeepAR) -> None:
    _require_deepar(model)
    if not has_values(model.unit) or model.unit.list_data()[0].asscalar() == 0:
        raise InputError("The model is not trained yet. Call train_forecaster(model, series).")
