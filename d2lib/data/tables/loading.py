"""Tables of numbers, as spreadsheets and scripts save them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from d2lib.data.files import Source
from d2lib.data.tables.sheets import Sheet, read_sheet
from d2lib.runtime.console import listed
from d2lib.runtime.errors import InputError


class Table(NamedTuple):
    values: np.ndarray  # (rows, columns), float64, with NaN for a gap
    names: list[str]  # from the header, or else "column 1", "column 2", ...


def read_table(
    path: Source,
    *,
    columns: Sequence[int | str] | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Read numbers that tabs, semicolons, commas or spaces separate. See docs/tables.md.

    A row that is left out, such as one of totals, is named in a warning.

    Args:
        path: The file.
        columns: Names or indices (0 is the first, -1 the last) of the columns to read; the others
            may hold dates or text. By default all, but for a first one that has no name: that is
            how pandas and R save row labels.
        header: Whether the table starts with names. Needed only where they could be data.
        decimal: "." or ",". Needed only where the file leaves it open, as `1,234` does.
        encoding: UTF-8 by default.

    Raises:
        InputError: With the line and column of a cell that is neither a number nor a gap.
    """
    columns = [columns] if isinstance(columns, str | int) else columns
    several = columns is not None and (len(columns) > 1 or 1 in columns)
    sheet = read_sheet(path, header, decimal, encoding, several=several)
    chosen = number_columns(sheet, columns)
    return Table(
        sheet.numbers(chosen, decimal).to_numpy(copy=True), [sheet.names[i] for i in chosen]
    )


def number_columns(sheet: Sheet, columns: Sequence[int | str] | None) -> list[int]:
    if columns is None:
        chosen = list(range(0 if sheet.names[0] else 1, len(sheet.names)))
        if words := [sheet.names[i] for i in chosen if sheet.kinds[i] in ("text", "date")]:
            raise InputError(
                f"{sheet.path} has text or dates in {listed(map(repr, words))}. "
                "Choose the columns of numbers with columns=."
            )
        return chosen
    return [
        sheet.find(column) for column in ([columns] if isinstance(columns, str | int) else columns)
    ]
