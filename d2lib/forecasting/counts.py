"""What a series' own values say about its future: that it counts, or that it is never negative."""

import math

import numpy as np

from d2lib.runtime.errors import InputError

LARGEST_MEAN = 100  # larger counts are as good as continuous


def are_whole(series: np.ndarray) -> bool:
    """Whether every known value is one of 0, 1, 2, ..."""
    known = series[np.isfinite(series)]
    return bool((known >= 0).all() and (known % 1 == 0).all())


def are_counts(series: np.ndarray, season: int) -> bool:
    """Whether a negative binomial suits the series: small whole numbers that vary by chance.

    That distribution's variance is never below its mean, so it cannot follow a smooth series.

    >>> are_counts(np.array([0, 0, 4, 0, 1, 0.0]), 1), are_counts(np.arange(50.0), 1)
    (True, False)
    """
    if not are_whole(series) or not 0 < (mean := np.nanmean(series)) <= LARGEST_MEAN:
        return False
    squares = [np.square(series[lag:] - series[:-lag]) for lag in (1, season)]
    variances = [np.nanmean(s) / 2 for s in squares if np.isfinite(s).any()]
    return bool(min(variances, default=0) >= mean / 2)


def floor_of(series: np.ndarray, minimum: float | None) -> float:
    """The lowest value to forecast: `minimum`, or else 0 if the series is never negative."""
    if minimum is None:
        return -math.inf if (series < 0).any() else 0.0
    if not minimum < math.inf:
        raise InputError(f"minimum must be a finite number, -inf or None, not {minimum!r}.")
    return minimum
