"""Dates as people write them. One format has to fit a whole column."""

import re
from functools import cache

import pandas as pd

from d2lib.data.tables.numbers import CellError
from d2lib.runtime.errors import InputError

_NAME = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[ap]m)?"
DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s)?"
    rf"(?P<day>\d{{1,4}}[-/.年]\s?\d{{1,2}}[-/.月]\s?\d{{1,4}}日?|\d{{4}}[-/年m]\d{{1,2}}月?"
    rf"|\d{{1,2}}[-/]\d{{4}}|(?:\d{{1,4}}[-/\s])?{_NAME}(?:[-/\s]\d{{1,2}},?)?[-/\s]\d{{2,4}}"
    rf"|\d{{4}}[-\s]{_NAME}|\d{{4}}[-\s]?(?:q[1-4]|w\d\d?)|q[1-4][-/\s]\d{{4}})"
    rf"(?:(?:t|,?\s)(?P<time>{TIME})\s?(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?",
    re.IGNORECASE,
)
# They are tried on a date's fields, with spaces between them and three letters for a month.
FORMATS = [
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%Y %m", "%m %Y"),
    *("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %Y", "%Y %b", "%b %y", "%G w%V %u"),
]


def read_dates(cells: pd.Series, date_format: str | None) -> dict[str, pd.Series]:
    """The dates under each format that fits all the cells, and gives other dates than the rest.

    Times that name their zone all come in the zone of the latest one.
    """
    if date_format:
        try:
            options = {"format": date_format, "errors": "coerce", "utc": True}
            readings = {date_format: pd.to_datetime(cells, **options).dt.tz_localize(None)}
            is_utc = True
        except (ValueError, re.error) as error:
            raise InputError(f"{date_format!r} is not a date format: {error}") from None
    else:
        parts = cells.str.extract(re.compile(f"^(?:{DATE.pattern})$", DATE.flags)).fillna("")
        days = parts["day"].map(cache(_fields))
        readings = {form: pd.to_datetime(days, format=form, errors="coerce") for form in FORMATS}
        # Clock times are compared in UTC, unless all are equal: local midnight is a date all year.
        is_utc = parts["time"].nunique() > 1 and parts["zone"].nunique() > 1
        times = _times_of_day(parts["time"] + " " + parts["zone"] if is_utc else parts["time"])
        readings = {form: dates + times for form, dates in readings.items()}
    fitting: dict[str, pd.Series] = {}
    for form, dates in readings.items():
        if dates.notna().all() and not any(map(dates.equals, fitting.values())):
            fitting[form] = dates
    if not fitting:
        line = max(readings.values(), key=pd.Series.count).isna().idxmax()
        raise CellError(
            (line, cells.name),
            f"{cells[line][:40]!r} is not a date like the others. Mend it, name the format with "
            "--date-format or date_format=, or take the rows in order with --ignore-dates",
        )
    for form, dates in fitting.items():
        latest = dates.idxmax()
        if date_format:
            zone = pd.to_datetime(cells[latest], format=date_format).tz
        else:
            zone = pd.Timestamp(f"2000-01-01 00:00 {parts['zone'][latest].upper()}").tz
        if zone:
            fitting[form] = dates.dt.tz_localize("UTC" if is_utc else zone).dt.tz_convert(zone)
    return fitting


def _fields(day: str) -> str:
    day = day.lower()
    if quarter := re.search(r"q([1-4])", day):
        return f"{day.replace(quarter[0], '').strip('-/ ')} {3 * int(quarter[1]) - 2}"
    if week := re.fullmatch(r"(\d{4})\W?w(\d+)", day):
        return f"{week[1]} w{week[2]} 1"
    return " ".join(re.findall(r"\d+|(?<![a-z])[a-z]{3}", day))


def _times_of_day(times: pd.Series) -> pd.Series:
    midnight = pd.Timestamp("2000-01-01", tz="UTC")
    stamps = "2000-01-01 " + times.where(times.str.strip() != "", "00:00")
    return pd.to_datetime(stamps, format="mixed", errors="coerce", utc=True) - midnight


def dates_from_numbers(values: pd.Series, name: str) -> pd.Series | None:
    """The dates, if a column of numbers holds years, 20240131, serial numbers or Unix times."""
    low, high, whole = values.min(), values.max(), (values % 1 == 0).all()
    if re.search(r"year|jahr|année|año|date|time|month|period|day", name.lower()) and whole:
        for form, scale in ("%Y", 1), ("%Y%m", 100), ("%Y%m%d", 10_000):
            if low >= 1678 * scale and high < 2262 * scale:  # the years that pandas can hold
                dates = pd.to_datetime(values.astype(int).astype(str), format=form, errors="coerce")
                return dates if dates.notna().all() else None
    if re.search(r"date|datum|time", name.lower()):
        if low > 20_000 and high < 80_000:  # a spreadsheet's days since 1899
            return pd.to_datetime(values, unit="D", origin="1899-12-30").dt.round("s")
        for unit, scale in ("s", 1), ("ms", 1000):
            if low > 3e8 * scale and high < 5e9 * scale:
                return pd.to_datetime(values, unit=unit)
    return None
