"""A table's file as a frame of strings: its separator, its header, and the rows that are data."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd

from d2lib.data.files import Source, read_text
from d2lib.data.rows import leave_out
from d2lib.data.tables.numbers import GROUPED, CellError, parse_numbers
from d2lib.data.tables.separators import SAMPLE, find_separator, kind_of, split_cells
from d2lib.runtime.console import listed
from d2lib.runtime.errors import InputError, one_of

TOTAL = re.compile(
    r"(?:grand |sub-?)?(?:totals?|totale|totaal|sum|summe|suma|gesamt|average|mean|итого|合计|合計)"
    r"(?: \d+)?:?",
    re.IGNORECASE,
)
YEAR = re.compile(r"(?:19|20)\d\d")


@dataclass
class Sheet:
    """`cells` is indexed by line number. A column's kind is that of most of its cells."""

    path: Source
    cells: pd.DataFrame
    names: list[str]
    kinds: list[str]
    separator: str

    def find(self, column: int | str) -> int:
        """The index of a column that is given by its index, or by its name in any letter case."""
        if isinstance(column, int | np.integer) and -len(self.names) <= column < len(self.names):
            return int(column) % len(self.names)
        exact = [i for i, name in enumerate(self.names) if name == column]
        found = exact or [
            i for i, name in enumerate(self.names) if name.lower() == str(column).lower()
        ]
        if len(found) != 1:
            problem = "more than one" if found else "no"
            raise InputError(
                f"{self.path} has {problem} column {column!r}. Its columns are {self.names}."
            )
        return found[0]

    def numbers(self, chosen: Sequence[int], decimal: str | None) -> pd.DataFrame:
        """These columns as floats, with NaN for a gap, and without an unlabelled row of totals."""
        unique = list(dict.fromkeys(chosen))
        with self.naming_cells():
            parsed = parse_numbers(self.cells[unique], decimal, self.separator)
        values = pd.DataFrame(parsed, self.cells.index, unique)
        return values.drop(self._sum_rows(values))[list(chosen)]

    def _sum_rows(self, values: pd.DataFrame) -> list[int]:
        for line in values.index[[-1, 0]]:
            row, others = values.loc[line].dropna(), values.drop(line)
            dated = any(kind_of(cell) == "date" for cell in self.cells.loc[line])
            # Among few or small numbers, a row can be the sum of the others by chance.
            if len(others) >= 6 and len(row) and not dated:
                sums, largest = others[row.index].sum(), others[row.index].abs().max()
                if np.allclose(row, sums, rtol=1e-6) and (sums.abs() > 3 * largest).any():
                    leave_out(self.path, [line], "the sum of the other rows")
                    return [line]
        return []

    @contextmanager
    def naming_cells(self) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            place = f"{self.path}, line {error.line}, column {error.column + 1}"
            raise InputError(f"{place}: {error.problem}.") from None


def read_sheet(
    path: Source,
    header: bool | None,
    decimal: str | None,
    encoding: str | None,
    *,
    several: bool = False,
    gaps: Sequence[str] = (),
) -> Sheet:
    """`several` says that more than one column is expected, and `gaps` mark missing values.

    See `read_table` for the rest.
    """
    if decimal is not None:
        one_of("decimal", decimal, GROUPED)
    text = read_text(path, encoding).replace("\ufeff", "")
    lines = [line.strip(" ") for line in text.split("\n")]
    separator = find_separator(path, lines, decimal, several)
    cells, counts = split_cells(path, lines, separator)
    cells = cells.mask(cells.isin(gaps), "NA") if gaps else cells
    filled = cells[(cells != "").any(axis=1)]
    seen = filled.head(SAMPLE).map(kind_of)
    typed = seen[seen.isin(["number", "date"]).any(axis=1)]
    if not (typed == "number").any(axis=None):
        raise InputError(f"{path} has no row of numbers.")
    kinds = [_usual_kind(list(typed[i])) for i in typed]
    width = int(counts[typed.index].mode().max())
    sheet = Sheet(path, cells, [f"column {i + 1}" for i in range(width)], kinds, separator)

    names_line, start = _find_header(path, filled, seen, kinds[:width], header)
    if names_line is not None and (separator != " " or counts[names_line] == width):
        sheet.names = list(cells.loc[names_line])[: counts[names_line]]
    elif start - 1 in filled.index:
        given = list(cells.loc[start - 1])[: counts[start - 1]]
        if _name_all_but_labels(sheet, given, start, is_quoted=lines[start - 2].startswith('"')):
            names_line = start - 1
    titles = filled.loc[: (names_line or start) - 1]
    leave_out(path, titles.index[(titles != "").sum(axis=1) >= min(width, 2)], "above the table")

    rows = _data_rows(sheet, filled, start)
    _require_even_rows(sheet, rows, counts)
    names = sheet.names
    while not (rows[len(names) - 1] != "").any() and not (names_line and names[-1]) and names[1:]:
        names.pop()  # each line ends in a separator
    return Sheet(path, rows.iloc[:, : len(names)], names, kinds[: len(names)], separator)


def _usual_kind(kinds: list[str]) -> str:
    return "gap" if set(kinds) == {"gap"} else max(("number", "date", "text"), key=kinds.count)


def _name_all_but_labels(sheet: Sheet, given: list[str], start: int, is_quoted: bool) -> bool:
    """Take a header that is one name short, as R writes it: its row labels have none."""
    width, labels = len(sheet.names), [label for label in sheet.cells.loc[start:, 0] if label]
    are_counted = width > 2 and labels == [str(i + 1) for i in range(len(labels))]
    if len(given) == width - 1 and (is_quoted or are_counted):
        sheet.names = ["", *given]
        return True
    if sheet.separator != " ":  # among spaces, a name of two words spoils the count
        raise InputError(
            f"{sheet.path}, line {start - 1} names {len(given)} column(s), but the rows have "
            f"{width}. If their commas are decimal marks, save them as points. If it is a title, "
            "remove it."
        )
    return False


def _data_rows(sheet: Sheet, filled: pd.DataFrame, start: int) -> pd.DataFrame:
    rows, is_single = filled.loc[start:], len(sheet.names) == 1
    if not is_single and len(rows) and set(rows.iloc[0]) <= {"", "-"}:
        leave_out(sheet.path, rows.index[:1], "a row of units")
        rows = rows.iloc[1:]
    if rows.empty:
        raise InputError(f"{sheet.path} has no row of numbers.")
    double_spaced = len(filled) > 2 and (np.diff(filled.index) == 2).all()
    if is_single and not double_spaced:
        rows = sheet.cells.loc[start : rows.index[-1]]  # here a blank line is a gap
    return _without_notes(sheet.path, rows, sheet.kinds)


def _require_even_rows(sheet: Sheet, rows: pd.DataFrame, counts: pd.Series) -> None:
    width = len(sheet.names)
    misfits = (rows.iloc[:, width:] != "").any(axis=1)
    if sheet.separator == " ":  # here a missing cell would shift the others
        misfits |= counts[rows.index] < width
    if misfits.any():
        line = misfits.idxmax()
        raise InputError(
            f"{sheet.path}, line {line} has {counts[line]} cells, but the table has {width} "
            "columns. Use one separator throughout, and none inside a number."
        )


def _find_header(
    path: Source, cells: pd.DataFrame, seen: pd.DataFrame, kinds: list[str], header: bool | None
) -> tuple[int | None, int]:
    """The line of the columns' names, if there is one, and the first line of data."""
    numbers = [i for i, kind in enumerate(kinds) if kind == "number"]
    typed = [i for i, kind in enumerate(kinds) if kind in ("number", "date")]
    if not numbers:
        raise InputError(f"{path} has no column of numbers.")
    top, found = cells.head(SAMPLE), seen[typed]
    fits = ((found == [kinds[i] for i in typed]) | (found == "gap")).all(axis=1)
    fits &= (top[typed] != "").any(axis=1)
    first = fits.idxmax()
    years = top[numbers].map(lambda cell: bool(YEAR.fullmatch(cell)))
    # Names are text, or years. A few columns, such as one of row labels, may go without.
    worded, blank = (seen[numbers] == "text") | years, top[numbers] == ""
    could_name = (worded | blank).all(axis=1) & (worded.sum(axis=1) >= blank.sum(axis=1))
    could_name &= (found == "text").any(axis=1) & (seen != "date").all(axis=1)
    candidates = [line for line in top.index[could_name] if line < first]
    if candidates and header is not False:
        block = candidates[-1:]  # a blank line parts the header from the titles above it
        while block[0] - 1 in candidates:
            block.insert(0, block[0] - 1)
        line = max(block, key=lambda line: len(set(top.loc[line]) - {""}))  # not a row of groups
        return line, line + 1
    if header:
        return first, first + 1
    row, below = list(top.loc[first, numbers]), years.loc[first + 1 :]
    counts = len(row) > 1 and row == [str(i) for i in range(len(row))]
    if header is None and (
        counts or (years.loc[first].all() and below.size and below.mean(axis=None) < 0.05)
    ):
        raise InputError(
            f"{path}, line {first} ({listed(row, 3)}) may be column names or data. "
            "Say which with --header or --no-header, or with header=True or header=False."
        )
    # A row with any number in its place is data, so that a bad cell in it is named.
    has_value = (found == [kinds[i] for i in typed]).any(axis=1) & (found != "gap").all(axis=1)
    return None, (has_value | fits).idxmax()


def _without_notes(path: Source, rows: pd.DataFrame, kinds: list[str]) -> pd.DataFrame:
    """Leave out the rows that are labelled as totals, and footnotes below the table."""
    totals = rows.isin({cell for cell in set(rows.to_numpy().flat) if TOTAL.fullmatch(cell)})
    # Such a word may also be an ordinary value, where it fills much of its column.
    is_total = totals.loc[:, (totals.sum() <= 1) | (totals.mean() < 0.2)].any(axis=1)
    leave_out(path, rows.index[is_total], "totals")
    rows = rows[~is_total] if not is_total.all() else rows
    notes: list[int] = []
    if kinds[0] != "text" and sum(kind != "gap" for kind in kinds) > 1:
        for line in rows.index[:0:-1]:
            first, *others = rows.loc[line]
            if any(others) or kind_of(first) != "text":
                break
            notes.insert(0, line)
    leave_out(path, notes, "below the table")
    return rows.drop(notes)
