"""The even steps that a column of dates is on: hours, business days, months and so on."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, Final, NamedTuple

import pandas as pd
from pandas import offsets

DAY = pd.Timedelta(days=1)
UNIT: Final = "us"  # in nanoseconds, pandas' dates would end in the year 2262
MOST_MISSING = 0.6  # of the steps; dates that leave more are not on those steps at all
WEEKENDS = ({5, 6}, {4, 5}, {6})  # Monday is 0


class Spacing(NamedTuple):
    dates: pd.Series  # each moved onto its step, where it was a little off
    step: Any  # a pandas offset
    name: str
    season: int  # steps in the day, the week or the year
    missing: float  # the share of the steps that have no date


def find_spacing(dates: pd.Series) -> Spacing | None:
    """The coarsest even steps that hold all the dates, or None."""
    dates = dates.dt.as_unit(UNIT)
    exact = _on_steps(dates)
    if exact and exact.missing < 0.2:
        return exact
    # A logger's clock wanders, and the first trading day of a month is not always its first day.
    periods = (dates.dt.to_period(unit).dt.start_time for unit in ("W", "D"))
    rounded = (dates.dt.round(unit) for unit in ("h", "15min", "5min", "min", "s"))
    tried = chain([_on_usual_day(dates)], periods, rounded)
    apart = (moved.dt.as_unit(UNIT) for moved in tried if moved.nunique() == dates.nunique())
    found = [spacing for spacing in (exact, *map(_on_steps, apart)) if spacing]
    return min(found, key=lambda spacing: spacing.missing, default=None)


def dates_from(first: pd.Timestamp, step: Any, count: int) -> pd.DatetimeIndex:
    return pd.date_range(first.as_unit(UNIT), periods=count, freq=step, unit=UNIT)


def _on_usual_day(dates: pd.Series) -> pd.Series:
    """Each date on the day of its month that most of them have, or else on its month's last."""
    days = dates.dt.days_in_month.clip(upper=dates.dt.day.mode()[0])
    return dates.dt.normalize() + pd.to_timedelta(days - dates.dt.day, unit="D")


def _on_steps(dates: pd.Series) -> Spacing | None:
    ordered = pd.DatetimeIndex(dates.unique()).sort_values()
    if len(ordered) < 2:
        return None
    for step, length, name, season in _candidates(ordered):
        if (ordered[-1] - ordered[0]) / length > 2 * len(ordered) / (1 - MOST_MISSING):
            continue  # so as not to list billions of steps
        grid = pd.date_range(ordered[0], ordered[-1], freq=step, unit=UNIT)
        if ordered.isin(grid).all() and (missing := 1 - len(ordered) / len(grid)) <= MOST_MISSING:
            return Spacing(dates, step, name, season, missing)
    return None


def _candidates(ordered: pd.DatetimeIndex) -> Iterator[tuple[Any, pd.Timedelta, str, int]]:
    """Each is an offset, about how long it is, its name and its season."""
    gaps = pd.Series(ordered[1:] - ordered[:-1])
    for gap in dict.fromkeys([gaps.mode().min(), gaps.min()]):
        if gap >= 28 * DAY:
            n = round(gap / (30.44 * DAY))
            name = {1: "monthly", 3: "quarterly", 12: "yearly"}.get(n, f"every {n} months")
            kinds = offsets.MonthBegin, offsets.MonthEnd, offsets.BMonthBegin, offsets.BMonthEnd
            same_day = offsets.DateOffset(
                months=n, day=int(ordered.day.max())
            )  # after February too
            for step in (*(kind(n) for kind in kinds), same_day):
                yield step, gap, name, 12 // n if 12 % n == 0 else 1
        closed = set(range(7)) - set(ordered.day_of_week)
        if gap == DAY and closed in WEEKENDS and ordered[-1] - ordered[0] >= 7 * DAY:
            week = "".join("0" if day in closed else "1" for day in range(7))
            yield offsets.CustomBusinessDay(weekmask=week), gap, "on business days", 7 - len(closed)
        if 13 * DAY <= gap <= 17 * DAY and ordered.day.isin([1, 15, 28, 29, 30, 31]).all():
            for step in offsets.SemiMonthBegin(), offsets.SemiMonthEnd():
                yield step, gap, "twice a month", 24
        cycle = DAY if gap < DAY else 7 * DAY if gap == DAY else 364 * DAY
        names = {DAY / 24: "hourly", DAY: "daily", 7 * DAY: "weekly"}
        name = names.get(gap, f"every {gap}".removesuffix(" 00:00:00").replace(" 0 days", ""))
        yield gap, gap, name, 1 if cycle % gap else cycle // gap
