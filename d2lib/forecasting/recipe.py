"""What `d2lib forecast` runs: one model for all the series, used where it beats their baselines."""

import math
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import mxnet as mx
import numpy as np
from tqdm import tqdm

from d2lib.data.arrays import as_series
from d2lib.forecasting.backtesting import Backtest, backtest
from d2lib.forecasting.baselines import baseline_paths
from d2lib.forecasting.counts import are_counts, floor_of
from d2lib.forecasting.deepar import DeepAR
from d2lib.forecasting.forecaster import sample_paths, train_forecaster, typical_step
from d2lib.runtime.engine.contexts import try_gpu
from d2lib.runtime.errors import InputError, whole_number

HELD_OUT = 0.2
FEWEST_VALUES = 12
NUM_PATHS = 2000
MOST_ORIGINS = 600  # of all the backtests together
MANY_SERIES = 20


class Forecast(NamedTuple):
    """The futures of one series, and where they come from."""

    paths: np.ndarray  # (paths, horizon)
    method: str  # "DeepAR", "naive" or "seasonal naive"
    score: Backtest | None  # None for a series that is too short or too flat for the model
    widened: float = 1.0  # by how much the paths were spread, after a backtest that they failed


def forecast(
    series: Mapping[str, Any],
    horizon: int = 12,
    season: int = 12,
    *,
    minimum: float | None = None,
    epochs: int = 6,
    ctx: mx.Context | None = None,
    progress: bool = False,
) -> dict[str, Forecast]:
    """Forecast each of the named series, by whichever method did best on its last fifth.

    One `DeepAR` is trained on the first four fifths of them all, and backtested against the naive
    and the seasonal naive forecast. It is then trained again on everything. Series of counts share
    a second model, with a negative binomial, and their forecasts are whole numbers.

    `minimum` is a floor: by default 0 for a series that is never negative. With `progress`, many
    series show a bar on standard error.
    """
    horizon, season = whole_number("horizon", horizon), whole_number("season", season)
    values = {name: as_series(part, name) for name, part in series.items()}
    values = {
        name: part[np.isnan(part).argmin() :]
        for name, part in values.items()
        if np.isfinite(part).any()
    }
    longest = max((np.isfinite(part).sum() for part in values.values()), default=0)
    if len(values) < len(series) or longest < max(FEWEST_VALUES, horizon):
        raise InputError(
            f"{longest} values are too few to forecast {horizon} steps. It takes at least "
            f"{FEWEST_VALUES}, and as many as the horizon."
        )
    floors = {name: floor_of(part, minimum) for name, part in values.items()}
    counts = {name: part for name, part in values.items() if are_counts(part, season)}
    others = {name: part for name, part in values.items() if name not in counts}
    is_quiet, seconds = (
        not progress or len(values) < MANY_SERIES,
        0.1 if sys.stderr.isatty() else 10,
    )
    results: dict[str, Forecast] = {}
    # Each series takes two steps: its backtest, and its forecast.
    look: dict[str, Any] = {"leave": False, "bar_format": "{l_bar}{bar}| {remaining} left"}
    label = f"forecasting {len(values):,} series"
    with tqdm(None, label, 2 * len(values), disable=is_quiet, mininterval=seconds, **look) as bar:
        for group in filter(None, (others, counts)):
            setup = horizon, season, epochs, ctx or try_gpu()
            results |= _forecast_together(group, floors, group is counts, *setup, bar.update)
    for name in counts:  # a baseline's paths, and widened ones, are not whole by themselves
        results[name] = results[name]._replace(paths=results[name].paths.round().clip(floors[name]))
    return {name: results[name] for name in values}


def _forecast_together(
    values: dict[str, np.ndarray],
    floors: dict[str, float],
    is_counts: bool,
    horizon: int,
    season: int,
    epochs: int,
    ctx: mx.Context,
    advance: Callable[[int], object],
) -> dict[str, Forecast]:
    cuts = {
        name: len(part) - max(int(len(part) * HELD_OUT), min(horizon, len(part) // 3))
        for name, part in values.items()
    }
    length = max(int(np.median(list(cuts.values()))), 8)
    model, steps = _sized_model(length, horizon, season, is_counts)
    # Each series is measured in its own typical step. A power of two divides without rounding.
    units = {
        name: 1.0 if is_counts else 2.0 ** round(math.log2(step))
        for name, part in values.items()
        if (step := typical_step(part[: cuts[name]]))
        and cuts[name] >= model.history_length + steps
        and np.isfinite(part[cuts[name] :]).any()
    }
    scaled = {name: values[name] / unit for name, unit in units.items()}
    lowest = {name: floors[name] / unit for name, unit in units.items()}

    scores = {}
    if scaled:
        pasts = [part[: cuts[name]] for name, part in scaled.items()]
        train_forecaster(model, pasts, epochs, horizon=steps, ctx=ctx)
    for name, part in scaled.items():
        held_out = len(part) - cuts[name]
        ahead, stride = (
            min(horizon, held_out),
            max(held_out // max(MOST_ORIGINS // len(scaled), 20), 1),
        )
        stride += math.gcd(stride, season) > 1  # so that the forecasts start all through the season
        padded = np.append(part, np.full(ahead - 1, np.nan))  # the last forecasts count in part
        score = backtest(
            model, padded, cuts[name], ahead, stride=stride, minimum=lowest[name], season=season
        )
        for errors in score.errors, score.naive_errors, score.seasonal_errors, score.widths:
            errors[:] = [error * units[name] for error in errors]
        scores[name] = score
        advance(1)
    if any(score.beats_baseline for score in scores.values()):
        train_forecaster(model, list(scaled.values()), epochs, horizon=steps, reinit=True)

    results = {}
    for name, part in values.items():
        found = scores.get(name)
        if found and found.beats_baseline:
            paths = sample_paths(model, scaled[name], horizon, NUM_PATHS, minimum=lowest[name])
            results[name] = _calibrated(paths.asnumpy() * units[name], found, floors[name])
        else:
            method = found.baseline if found else "naive"
            length = 1 if method == "naive" else season
            paths = baseline_paths(part, horizon, length, floors[name])
            results[name] = Forecast(paths, method, found)
        advance(1 if found else 2)
    return results


def _calibrated(paths: np.ndarray, score: Backtest, minimum: float) -> Forecast:
    """On a short series the model is too sure of itself. Spread its paths to fit its errors."""
    # A Gaussian's 80% interval is 3.2 times as wide as its mean absolute error.
    error, width = float(np.nanmean(score.errors)), float(np.nanmean(score.widths))
    factor = min(3.2 * error / max(width, 1e-30), 100)
    if np.nanmean(score.coverage) >= 0.75 or factor < 1.05:
        return Forecast(paths, "DeepAR", score)
    median = np.median(paths, axis=0)
    spread = (median + factor * (paths - median)).clip(minimum)
    return Forecast(spread, "DeepAR", score, factor)


def _sized_model(length: int, horizon: int, season: int, is_counts: bool) -> tuple[DeepAR, int]:
    """A model for series of `length` values, and the steps that it predicts in a window."""
    lags = [
        lag
        for lag in (1, 2, 3, max(season // 2, 1), season)
        if lag + 4 <= length * 0.75 or lag == 1
    ]
    # A window may take half of the training part, so that there are many different ones.
    context = int(np.clip(length // 2 - max(lags) - horizon, 2, 120))
    # Counts are mostly chance, which a wider network would learn by heart.
    width, distribution = (8, "negative-binomial") if is_counts else (24, "student-t")
    model = DeepAR(width, lags=lags, context=context, distribution=distribution)
    spare = max(length // 2 - model.history_length, (length - model.history_length) // 3, 1)
    return model, min(4 * horizon, spare)
