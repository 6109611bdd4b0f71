"""A teacher's CSV file, which is changed in some cells and otherwise kept as it is."""

import csv
import io
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from d2lib.book.grading.marking import one_line
from d2lib.data.files import atomic_write, read_text
from d2lib.runtime.console import spreadsheet_text
from d2lib.runtime.errors import InputError

Row = list[str]


@dataclass
class Sheet:
    header: Row = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    titles: list[Row] = field(default_factory=list)  # what stands above the header
    separator: str = ","

    def find(self, *names: str) -> int | None:
        """The column that has the first of these names, in any letter case."""
        known = [cell.strip().casefold() for cell in self.header]
        return next((known.index(n.casefold()) for n in names if n.casefold() in known), None)

    def column(self, name: str) -> int:
        """The column of that name, which is added if it is new."""
        if (found := self.find(name)) is not None:
            return found
        for row in self.header, *self.rows:
            row.append(name if row is self.header else "")
        return len(self.header) - 1

    def new_row(self) -> Row:
        self.rows.append([""] * len(self.header))
        return self.rows[-1]

    def get(self, row: Row, *names: str) -> str:
        """A cell as it was meant, without the quote that keeps it from being a formula."""
        cell = "" if (found := self.find(*names)) is None else row[found].strip()
        return cell[1:] if cell[:1] == "'" and spreadsheet_text(cell[1:]) == cell else cell

    def set(self, row: Row, name: str, value: str | float) -> None:
        if isinstance(value, str):
            cell = spreadsheet_text(one_line(value))
        else:  # where semicolons part the cells, a spreadsheet expects a decimal comma
            cell = f"{round(value, 2):g}".replace(".", "," if self.separator == ";" else ".")
        row[self.column(name)] = cell

    def write(self, path: Path) -> None:
        text = io.StringIO()
        csv.writer(text, delimiter=self.separator).writerows(
            [*self.titles, self.header, *self.rows]
        )
        with atomic_write(path) as file:
            file.write(text.getvalue().encode("utf-8-sig"))  # the BOM tells Excel that it is UTF-8


def number_in(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def read_sheet(path: Path, encoding: str | None, fits: Callable[[Sheet], bool]) -> Sheet | None:
    """The table whose header `fits`, or None if the file has no such header."""
    text = read_text(path, encoding, newline="")
    for separator in ",;\t":
        try:
            lines = io.StringIO(text, newline="")
            rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{path} is not a table: {error}.") from None
        for top, header in enumerate(rows[:10]):
            if fits(Sheet(header)):
                width = max(map(len, rows[top:]))
                header, *below = (row + [""] * (width - len(row)) for row in rows[top:])
                return Sheet(header, below, rows[:top], separator)
    return None


def earlier_sheet(path: Path, fits: Callable[[Sheet], bool]) -> Sheet:
    """What an earlier grading wrote to `path`, or an empty sheet. Any other file is refused."""
    if not path.is_file() or not path.stat().st_size:
        return Sheet()
    try:
        sheet = read_sheet(path, None, fits)
    except InputError:
        raise InputError(
            f"{path} is no table in UTF-8, and is never overwritten. If it is yours, save it as "
            '"CSV UTF-8".'
        ) from None
    if sheet is None:
        raise InputError(
            f"{path} holds something other than these scores, and is never overwritten."
        )
    return sheet
