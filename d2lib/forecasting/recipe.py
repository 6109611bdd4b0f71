"""What `d2lib forecast` runs: one model for all the series, used where it beats their baselines."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import mxnet as mx
import numpy as np

from d2lib.data.arrays import as_series
from d2lib.forecasting.backtesting import Backtest, backtest
from d2lib.forecasting.baselines import baseline_paths
from d2lib.forecasting.deepar import DeepAR
from d2lib.forecasting.forecaster import sample_paths, train_forecaster, typical_step
from d2lib.runtime.engine.contexts import try_gpu
from d2lib.runtime.errors import InputError, whole_number

HELD_OUT = 0.2
FEWEST_VALUES = 12
NUM_PATHS = 2000
MOST_ORIGINS = 600  # of all the backtests together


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
) -> dict[str, Forecast]:
    """Forecast each of the named series, by whichever method did best on its last fifth.

    One `DeepAR` is trained on the first four fifths of them all, and backtested against the naive
    and the seasonal naive forecast. It is then trained again on everything.
    """
    horizon, season = whole_number("horizon", horizon), whole_number("season", season)
    if minimum is not None and not math.isfinite(minimum):
        raise InputError(f"minimum must be a finite number or None, not {minimum!r}.")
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
    cuts = {
        name: len(part) - max(int(len(part) * HELD_OUT), min(horizon, len(part) // 3))
        for name, part in values.items()
    }
    model, steps = _sized_model(max(int(np.median(list(cuts.values()))), 8), horizon, season)
    # Each series is measured in its own typical step. A power of two divides without rounding.
    units = {
        name: 2.0 ** round(math.log2(step))
        for name, part in values.items()
        if (step := typical_step(part[: cuts[name]]))
        and cuts[name] >= model.history_length + steps
        and np.isfinite(part[cuts[name] :]).any()
    }
    scaled = {name: values[name] / unit for name, unit in units.items()}
    floors = {name: None if minimum is None else minimum / unit for name, unit in units.items()}

    scores = {}
    if scaled:
        pasts = [part[: cuts[name]] for name, part in scaled.items()]
        train_forecaster(model, pasts, epochs, horizon=steps, ctx=ctx or try_gpu())
    for name, part in scaled.items():
        held_out = len(part) - cuts[name]
        ahead, stride = (
            min(horizon, held_out),
            max(held_out // max(MOST_ORIGINS // len(scaled), 20), 1),
        )
        stride += math.gcd(stride, season) > 1  # so that the forecasts start all through the season
        padded = np.append(part, np.full(ahead - 1, np.nan))  # the last forecasts count in part
        score = backtest(
            model, padded, cuts[name], ahead, stride=stride, minimum=floors[name], season=season
        )
        for errors in score.errors, score.naive_errors, score.seasonal_errors, score.widths:
            errors[:] = [error * units[name] for error in errors]
        scores[name] = score
    if any(score.beats_baseline for score in scores.values()):
        train_forecaster(model, list(scaled.values()), epochs, horizon=steps, reinit=True)

    results = {}
    for name, part in values.items():
        found = scores.get(name)
        if found and found.beats_baseline:
            paths = sample_paths(model, scaled[name], horizon, NUM_PATHS, minimum=floors[name])
            results[name] = _calibrated(paths.asnumpy() * units[name], found, minimum)
        else:
            method = found.baseline if found else "naive"
            length = 1 if method == "naive" else season
            results[name] = Forecast(baseline_paths(part, horizon, length, minimum), method, found)
    return results


def _calibrated(paths: np.ndarray, score: Backtest, minimum: float | None) -> Forecast:
    """On a short series the model is too sure of itself. Spread its paths to fit its errors."""
    # A Gaussian's 80% interval is 3.2 times as wide as its mean absolute error.
    error, width = float(np.nanmean(score.errors)), float(np.nanmean(score.widths))
    factor = min(3.2 * error / max(width, 1e-30), 100)
    if np.nanmean(score.coverage) >= 0.75 or factor < 1.05:
        return Forecast(paths, "DeepAR", score)
    median = np.median(paths, axis=0)
    spread = (median + factor * (paths - median)).clip(-np.inf if minimum is None else minimum)
    return Forecast(spread, "DeepAR", score, factor)


def _sized_model(length: int, horizon: int, season: int) -> tuple[DeepAR, int]:
    """A model for series of `length` values, and the steps that it predicts in a window."""
    lags = [
        lag
        for lag in (1, 2, 3, max(season // 2, 1), season)
        if lag + 4 <= length * 0.75 or lag == 1
    ]
    # A window may take half of the training part, so that there are many different ones.
    model = DeepAR(lags=lags, context=int(np.clip(length // 2 - max(lags) - horizon, 2, 120)))
    spare = max(length // 2 - model.history_length, (length - model.history_length) // 3, 1)
    return model, min(4 * horizon, spare)
