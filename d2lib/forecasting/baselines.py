"""The forecasts that cost nothing: repeat the last value, or the last season."""

import numpy as np

from d2lib.runtime.errors import InputError


def fill_gaps(series: np.ndarray, season: int) -> np.ndarray:
    """`series` with a guess for each NaN, from the past alone, for a model to read.

    The guess is the value one season earlier, moved by as much as the value before the gap has.

    >>> fill_gaps(np.array([1, 5, 2, np.nan, 3]), season=2)
    array([1., 5., 2., 6., 3.])
    """
    filled, gaps = series.copy(), np.flatnonzero(np.isnan(series))
    if len(gaps) == len(series):
        raise InputError("The series has no values.")
    first = np.isnan(series).argmin()
    for t in gaps:
        filled[t] = filled[t - 1] if t > first else series[first]
        if season > 1 and t - season > first:
            filled[t] += filled[t - season] - filled[t - season - 1]
    return filled


def repeat_season(series: np.ndarray, origins: np.ndarray, horizon: int, season: int) -> np.ndarray:
    """The seasonal naive forecast (origins, horizon) from each origin, its first unknown position.

    A season of 1 gives the naive forecast. In place of a gap, it repeats the season before that.

    >>> repeat_season(np.array([1.0, 2, 3, 4]), np.array([4]), horizon=3, season=2)
    array([[3., 4., 3.]])
    """
    latest = series.copy()
    for t in np.flatnonzero(np.isnan(series)):
        earlier = latest[t - season] if t >= season else np.nan
        latest[t] = latest[max(t - 1, 0)] if np.isnan(earlier) else earlier
    return latest[origins[:, None] - season + np.arange(horizon) % season]


def baseline_paths(series: np.ndarray, horizon: int, season: int, minimum: float) -> np.ndarray:
    """Values (1001, horizon) around that forecast, spread as its errors on the series were."""
    levels = np.linspace(-1, 1, 1001)
    origins = np.arange(season, len(series))[-2000:]
    padded = np.append(series, np.full(horizon, np.nan))
    actual = padded[origins[:, None] + np.arange(horizon)]
    errors = np.abs(repeat_season(series, origins, horizon, season) - actual)
    widths, paths = np.zeros(len(levels)), []
    for centre, seen in zip(
        repeat_season(series, np.array([len(series)]), horizon, season)[0], errors.T
    ):
        if np.isfinite(seen).any():  # a later step is never surer than an earlier one
            widths = np.maximum(widths, np.nanquantile(seen, np.abs(levels)))
        paths.append(centre + np.sign(levels) * widths)
    return np.stack(paths, axis=1).clip(minimum)
