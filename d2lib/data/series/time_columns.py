"""Which of a table's columns say when a row is from."""

import re

import numpy as np
import pandas as pd

from d2lib.data.series.spacing import MOST_MISSING, Spacing, find_spacing
from d2lib.data.tables.dates import TIME, dates_from_numbers, read_dates
from d2lib.data.tables.sheets import Sheet
from d2lib.runtime.console import warn
from d2lib.runtime.errors import InputError

STEP_NAMES = re.compile(r"t|time|step|period|day|week|month|quarter|year|hour", re.IGNORECASE)


def read_spacing(
    sheet: Sheet, columns: list[int], date_format: str | None, named: bool
) -> Spacing | None:
    """The table's dates on their even steps, or None if it has no dates."""
    with sheet.naming_cells():
        readings = _readings(sheet, columns, date_format, named)
    if not readings:
        return None
    spacings = {
        form: spacing._replace(dates=spacing.dates.dt.tz_localize(dates.dt.tz))
        for form, dates in readings.items()
        if (spacing := find_spacing(dates.dt.tz_localize(None)))
    }
    if not spacings:
        raise InputError(
            f"The dates in {sheet.path} are not evenly spaced, or most steps between them have no "
            "row. Add the rows up by day or month, or take them in order with --ignore-dates or "
            "ignore_dates=True."
        )
    best, *rivals = sorted(spacings.values(), key=lambda spacing: spacing.missing)
    # Read the wrong way round, 01/02/2024 and its neighbours lie in clusters, far apart.
    if rivals and rivals[0].missing < best.missing + 0.2:
        raise InputError(
            f"The dates in {sheet.path} may start with the day or with the month. Say which with "
            "--date-format or date_format=, as in %d/%m/%Y or %m/%d/%Y."
        )
    return best


def _readings(
    sheet: Sheet, columns: list[int], date_format: str | None, named: bool
) -> dict[str, pd.Series]:
    cells, names = sheet.cells, [name.lower() for name in sheet.names]
    dated = [i for i in columns if sheet.kinds[i] == "date"]
    if date_format and not dated:
        dated = [i for i in columns if sheet.kinds[i] == "text"] or columns
    if dated:
        dates = cells[dated[0]]
        clocks = [i for i in cells if cells[i].str.fullmatch(TIME, case=False).all()]
        if clocks and not date_format:
            dates = (dates + " " + cells[clocks[0]]).rename(dated[0])
        return read_dates(dates, date_format)
    parts = [names.index(part) for part in ("year", "month", "day") if part in names]
    if "year" in names and "month" in names and set(parts) <= set(columns):
        return read_dates(cells[parts].agg("-".join, axis=1).rename(parts[0]), None)
    if "year" in names and any(part in names for part in ("quarter", "week")):
        part = "quarter" if "quarter" in names else "week"
        numbers = cells[names.index(part)].str.lstrip("QqWw")
        return read_dates(
            (cells[names.index("year")] + part[0] + numbers).rename(names.index(part)), None
        )
    for i in columns:
        values = pd.to_numeric(cells[i], errors="coerce")
        # A first column without a name of its own may still hold years.
        name = (
            "date" if named else "year" if names[i] == "column 1" and values.is_unique else names[i]
        )
        if values.notna().all() and (dates := dates_from_numbers(values, name)) is not None:
            return {"": dates}
    if named:
        return read_dates(cells[columns[0]], None)
    return {}


def read_steps(sheet: Sheet, columns: list[int], labels: pd.Series) -> pd.Series | None:
    """Without dates, a column such as `week` may count the steps, upwards or downwards."""
    for i in columns:
        steps = pd.to_numeric(sheet.cells[i], errors="coerce")
        if STEP_NAMES.fullmatch(sheet.names[i]) and (steps % 1 == 0).all() and steps.nunique() > 1:
            changes = steps.groupby(labels).diff().dropna()
            steps = (steps - steps.min()).astype("int64")
            steps //= np.gcd.reduce(steps)
            in_order = (changes >= 0).all() or (changes <= 0).all()
            if in_order and steps.nunique() >= (1 - MOST_MISSING) * steps.max():
                return steps
    if columns:
        warn(
            f"{sheet.path}: found no dates, so the rows are taken in order, the first as the "
            "oldest."
        )
    return None
