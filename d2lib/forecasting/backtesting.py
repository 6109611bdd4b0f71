"""Scoring forecasts on values that come after the training data."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.data.arrays import as_series
from d2lib.forecasting.baselines import fill_gaps, repeat_season
from d2lib.forecasting.counts import floor_of
from d2lib.forecasting.deepar import DeepAR
from d2lib.forecasting.forecaster import continue_rows, require_trained, windows
from d2lib.runtime.engine.contexts import context_of
from d2lib.runtime.errors import InputError, fraction, require_filled, whole_number

PATHS_AT_ONCE = 8192


def path_quantiles(paths: NDArray, *probabilities: float) -> list[NDArray]:
    """For each probability, that quantile over the paths: (..., num_paths, steps) to (..., steps).

    >>> [float(q.asscalar()) for q in path_quantiles(nd.array([[4], [0], [2]]), 0.25, 0.5)]
    [1.0, 2.0]
    """
    require_filled(paths=paths)
    if paths.ndim < 2:
        raise InputError(f"paths must have the shape (num_paths, steps), not {paths.shape}.")
    ranked = paths.swapaxes(paths.ndim - 2, paths.ndim - 1).sort(axis=-1)
    quantiles = []
    for probability in probabilities:
        if not 0 <= probability <= 1:
            raise InputError(f"A quantile's probability must be from 0 to 1, not {probability!r}.")
        position = probability * (ranked.shape[-1] - 1)
        below, above = ranked[..., math.floor(position)], ranked[..., math.ceil(position)]
        quantiles.append(below + (position % 1) * (above - below))
    return quantiles


@dataclass(repr=False)
class Backtest:
    """Means over all forecasts. Entry `h - 1` of each list is for `h` steps ahead."""

    errors: list[float]  # the absolute error of the median path value
    naive_errors: list[float]  # that of repeating the last known value
    seasonal_errors: list[float]  # that of repeating the last known season
    coverage: list[float]  # how often the interval held the true value
    widths: list[float]  # of the interval
    level: float  # the coverage that it aims for
    num_forecasts: int

    @property
    def baseline(self) -> str:
        """Whichever of "naive" and "seasonal naive" has the lower mean error."""
        seasonal = np.nanmean(self.seasonal_errors) < np.nanmean(self.naive_errors)
        return "seasonal naive" if seasonal else "naive"

    @property
    def baseline_errors(self) -> list[float]:
        return self.naive_errors if self.baseline == "naive" else self.seasonal_errors

    @property
    def beats_baseline(self) -> bool:
        return bool(np.nanmean(self.errors) < np.nanmean(self.baseline_errors))

    def __repr__(self) -> str:
        error, other, covered = map(np.nanmean, (self.errors, self.baseline_errors, self.coverage))
        return (
            f"up to {len(self.errors)} ahead, over {self.num_forecasts} forecasts: "
            f"mean absolute error {error:.4g} ({self.baseline} {other:.4g}), "
            f"the {self.level:.0%} interval covers {covered:.1%}"
        )


def backtest(
    model: DeepAR,
    series: Any,
    start: int,
    horizon: int = 12,
    *,
    level: float = 0.8,
    num_paths: int = 200,
    stride: int = 1,
    minimum: float | None = None,
    season: int | None = None,
) -> Backtest:
    """Forecast from position `start`, and again every `stride` steps, from the past alone.

    Train on `series[:start]` only. `level` is the probability of the central interval. `season`
    is that of the seasonal naive baseline: by default the longest lag. A NaN is not scored.
    """
    series = as_series(series)
    require_trained(model)
    known, ctx = model.history_length, context_of(model)
    start, horizon = whole_number("start", start, least=known), whole_number("horizon", horizon)
    origins = np.arange(start, len(series) - horizon + 1, whole_number("stride", stride))
    if not len(origins):
        raise InputError(
            f"A horizon of {horizon} needs that many held-out values, and there are "
            f"{max(len(series) - start, 0)}."
        )
    minimum = floor_of(series[:start], minimum)
    tail = (1 - fraction("level", level)) / 2
    at_once = max(PATHS_AT_ONCE // whole_number("num_paths", num_paths), 1)
    season = whole_number("season", season or model.lags[-1])
    season = season if season <= start else 1  # there is no whole season to repeat
    filled, quantiles = fill_gaps(series, model.lags[-1]), []
    for first in range(0, len(origins), at_once):
        past = windows(filled, origins[first : first + at_once] - known, known, ctx)
        paths = continue_rows(model, past, horizon, num_paths, minimum)
        quantiles.append(nd.stack(*path_quantiles(paths, tail, 0.5, 1 - tail)).asnumpy())
    low, median, high = np.concatenate(quantiles, axis=1)  # each (forecasts, horizon)
    actual = series[origins[:, None] + np.arange(horizon)]
    real = np.isfinite(actual)
    if not real.any():
        raise InputError("Every held-out value is missing.")
    naive, seasonal = (repeat_season(series, origins, horizon, length) for length in (1, season))
    errors = [np.abs(forecast - actual) for forecast in (median, naive, seasonal)]
    scores = np.ma.masked_invalid(
        np.where(real, [*errors, (low <= actual) & (actual <= high), high - low], np.nan)
    )
    means = scores.mean(axis=1).filled(np.nan).tolist()
    return Backtest(*means, level=level, num_forecasts=len(origins))  # type: ignore[misc]
