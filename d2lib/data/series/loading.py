"""Series of numbers from a table: oldest first, at even steps of time, with NaN for a gap."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from d2lib.data.files import Source
from d2lib.data.rows import leave_out
from d2lib.data.series.missing import without_codes
from d2lib.data.series.spacing import UNIT, Spacing, find_spacing
from d2lib.data.series.time_columns import STEP_NAMES, read_spacing, read_steps
from d2lib.data.shipped.sunspots import load_sunspots
from d2lib.data.tables.separators import kind_of
from d2lib.data.tables.sheets import Sheet, read_sheet
from d2lib.runtime.console import listed, warn
from d2lib.runtime.errors import InputError, refuse_unused

DEFAULT_SEASON = 12  # without dates
NO_SERIES = re.compile(r"(?i)|(.*[ _])?id|index|(date)?time(stamp)?")  # they name a row


@dataclass
class SeriesSet:
    """Series by name. Each is indexed by its dates, if `spacing` is known."""

    series: dict[str, pd.Series]
    spacing: Spacing | None
    columns: Sequence[str] = ()  # the names of those that the values are from

    @property
    def season(self) -> int:
        return self.spacing.season if self.spacing else DEFAULT_SEASON


def load_series(
    source: Source = "sunspots", *, column: int | str | None = None, **options: Any
) -> np.ndarray:
    """`sunspots`, or one column of a table: by default its last one, of at most two, of numbers.

    If the table has dates, the values are in their order, with NaN for each step that has no row.
    The `options` are those of `load_series_set`.
    """
    found = load_series_set(source, columns=None if column is None else [column], **options).series
    if len(found) > 1:
        raise InputError(f"{source} holds {len(found)} series. Read them with load_series_set.")
    return next(iter(found.values())).to_numpy("float64", copy=True)


def load_series_set(
    source: Source = "sunspots",
    *,
    columns: Sequence[int | str] | None = None,
    by: int | str | None = None,
    date_column: int | str | None = None,
    date_format: str | None = None,
    ignore_dates: bool = False,
    missing: Sequence[str | float] | str | float | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> SeriesSet:
    """A series for each of `columns`, and for each value of the column `by`, such as a store.

    Args:
        date_column: By default the first column that holds dates.
        date_format: As in "%d/%m/%Y". Needed only where the dates leave it open.
        ignore_dates: Take the rows in the file's order, one step apart.
        missing: Codes for a missing value. By default a far outlier such as -999 is one.

    The other arguments are those of `read_table`.
    """
    missing = [missing] if isinstance(missing, str | int | float) else missing
    if ignore_dates:
        refuse_unused("with --ignore-dates", date_column=date_column, date_format=date_format)
    if source == "sunspots":
        layout = {"by": by, "header": header, "decimal": decimal, "encoding": encoding}
        dating = {"date_column": date_column, "date_format": date_format}
        chosen_in_vain = {"column": columns or None, "ignore_dates": ignore_dates or None}
        refuse_unused("on sunspots", missing=missing, **layout, **dating, **chosen_in_vain)
        values = load_sunspots().astype("float64")
        months = pd.date_range("1749-01", periods=len(values), freq="MS")
        return SeriesSet({"sunspots": pd.Series(values, months)}, find_spacing(pd.Series(months)))
    if not Path(source).expanduser().exists():
        raise InputError(f"There is no file {source}. The one named series is sunspots.")
    columns = [columns] if isinstance(columns, str | int) else columns or []
    several = len(columns) > 1 or 1 in columns or by is not None
    words = [code for code in missing or () if isinstance(code, str) and kind_of(code) == "text"]
    sheet = read_sheet(source, header, decimal, encoding, several=several, gaps=words)
    group = None if by is None else sheet.find(by)
    chosen = list(dict.fromkeys(map(sheet.find, columns))) or [_last_numbers(sheet, group)]
    values = without_codes(sheet, sheet.numbers(chosen, decimal), missing)
    sheet.cells = sheet.cells.loc[values.index]
    written = pd.Series("", values.index) if group is None else sheet.cells[group]
    labels = _spelled_alike(written)
    others = [i for i in range(len(sheet.names)) if i not in (*chosen, group)]
    if date_column is not None:
        others = [sheet.find(date_column)]
    spacing = (
        None if ignore_dates else read_spacing(sheet, others, date_format, date_column is not None)
    )
    times = (
        spacing.dates if spacing else None if ignore_dates else read_steps(sheet, others, labels)
    )
    if times is not None:  # two spellings that keep sharing their dates are two series after all
        rows = pd.DataFrame({"written": written, "label": labels, "time": times}).drop_duplicates()
        shared = rows.duplicated(["label", "time"], keep=False).groupby(rows["label"]).mean()
        labels = written.where(labels.map(shared) > 0.5, labels)
    if changes := dict(zip(written[written != labels], labels[written != labels])):
        warn(f"{source}: took {listed(f'{old!r} as {new!r}' for old, new in changes.items())}.")
    if times is not None:
        values = values.drop(_repeated_rows(sheet, values, labels, times))

    series = {}
    for label, rows in values.groupby(labels, sort=True):
        if times is not None:
            rows = rows.set_axis(times[rows.index]).sort_index()
            first, last = rows.index[[0, -1]]
            steps = (
                pd.date_range(first, last, freq=spacing.step, unit=UNIT)
                if spacing
                else range(first, last + 1)
            )
            rows = rows.reindex(steps)
        for i in chosen:
            parts = [label] * (group is not None) + [sheet.names[i]] * (
                group is None or len(chosen) > 1
            )
            if rows[i].notna().any():
                series[" ".join(parts)] = rows[i]
            else:
                warn(f"{source}: left out {' '.join(parts)!r}, which has no values.")
    if not series:
        raise InputError(
            f"{source} has no values in {listed(repr(sheet.names[i]) for i in chosen)}. Choose "
            "with --column."
        )
    return SeriesSet(series, spacing, [sheet.names[i] for i in chosen])


def _last_numbers(sheet: Sheet, group: int | None) -> int:
    """The last column that can hold values. An empty one counts, so that it is not passed over."""
    able = [i for i, kind in enumerate(sheet.kinds) if kind in ("number", "gap") and i != group]
    unlike_time = [
        i for i in able if not re.fullmatch(f"{STEP_NAMES.pattern}|date", sheet.names[i].lower())
    ]
    rivals = [i for i in unlike_time if not NO_SERIES.fullmatch(sheet.names[i])]
    names = [repr(sheet.names[i]) for i in rivals if sheet.kinds[i] == "number"]
    last = (rivals or unlike_time or able or [len(sheet.names) - 1])[-1]
    if len(names) > 2:
        raise InputError(
            f"{sheet.path} has {len(names)} columns of numbers: {listed(names, 12)}. Choose with "
            "--column or column=."
        )
    if len(names) == 2:
        warn(f"{sheet.path}: took {sheet.names[last]!r}, its last column of numbers. See --column.")
    return last


def _spelled_alike(labels: pd.Series) -> pd.Series:
    """Each label in the commonest of its spellings, as Zürich for ZURICH."""

    def key(label: str) -> str:
        bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", label))
        return " ".join(bare.casefold().split())

    spellings = [label for label, _ in Counter(labels).most_common()]
    usual = {key(label): label for label in reversed(spellings)}
    return labels.map({label: usual[key(label)] for label in spellings})


def _repeated_rows(
    sheet: Sheet, values: pd.DataFrame, labels: pd.Series, times: pd.Series
) -> pd.Index:
    """The lines that repeat an earlier one. Lines that only share its date are refused."""
    keys = pd.concat([labels, times], axis=1, keys=["label", "time"])
    texts = [i for i, kind in enumerate(sheet.kinds) if kind == "text"]
    repeated = pd.concat([keys, values, sheet.cells[texts]], axis=1).duplicated()
    keys = keys[~repeated]
    if keys.duplicated().any():
        later = keys.duplicated().idxmax()
        earlier = (keys == keys.loc[later]).all(axis=1).idxmax()
        advice = "Keep one row for each, or add them up."
        unused = sheet.cells.columns.difference(values.columns)
        for i in sorted(unused, key=lambda i: i in texts):  # a column of names has the last word
            column = sheet.cells.loc[keys.index, i]
            if 2 * column.nunique() <= len(keys) and not keys.assign(by=column).duplicated().any():
                name = sheet.names[i]
                advice = (
                    f"For a series for each {name}, pass --by {shlex.quote(name)} or by={name!r}."
                )
        raise InputError(
            f"{sheet.path}, lines {earlier} and {later} differ, but have the same date. {advice}"
        )
    leave_out(sheet.path, values.index[repeated], "the same as an earlier row")
    return values.index[repeated]
