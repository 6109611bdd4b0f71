"""Which two columns of a table are used: as a user names them, or as a run remembers them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from d2lib.data.files import Source
from d2lib.runtime.console import listed
from d2lib.runtime.errors import InputError

Columns = Sequence[int | str]  # each by its index from 0, or by its name


class Layout(NamedTuple):
    """The `indices` of the two columns in use, and all the table's `names`: "" if it has none."""

    indices: list[int]
    names: list[str]

    @property
    def used(self) -> list[str]:
        return [self.names[i] for i in self.indices] if any(self.names) else []

    def describe(self, first: str, second: str) -> str:
        """
        >>> Layout([2, 0], ["stars", "id", "review"]).describe("texts", "labels")
        "texts from column 3 ('review'), labels from column 1 ('stars')"
        """
        names = [f" ({name!r})" if name else "" for name in self.used] or ["", ""]
        parts = zip((first, second), self.indices, names)
        return ", ".join(f"{what} from column {i + 1}{name}" for what, i, name in parts)

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether another table's row names both of the columns in use."""
        wanted = {name.casefold() for name in self.used if name}
        return len(wanted) == 2 and wanted <= {cell.casefold() for cell in cells}

    def recall(self, names: Sequence[str]) -> Columns | None:
        """The same columns in another table with these `names`, if it is clear which they are."""
        if self.is_header(names):
            return self.used
        is_alike = len(names) == len(self.names) or (
            not self.names and len(names) > max(self.indices)
        )
        return self.indices if is_alike and not (any(names) and any(self.names)) else None


def checked_columns(columns: Columns | None) -> list[int | str] | None:
    """Two columns, as the plain values that a run can hold."""
    if columns is None:
        return None
    if isinstance(columns, str) or len(columns) != 2:
        raise InputError(f"columns takes a list of two names or indices, not {columns!r}.")
    return [column if isinstance(column, str) else int(column) for column in columns]


def are_named(columns: Columns | None) -> bool:
    return any(isinstance(column, str) for column in checked_columns(columns) or [])


def find_columns(path: Source, columns: Columns, names: Sequence[str]) -> list[int]:
    """The indices of two columns. A name is one of the header's `names`, in any letter case."""
    indices = []
    for column in checked_columns(columns) or []:
        found: list[Any] = [column]
        if isinstance(column, str):
            found = [i for i, name in enumerate(names) if name == column]
            found = found or [i for i, n in enumerate(names) if n.casefold() == column.casefold()]
        if len(found) != 1:
            raise InputError(
                f"{path} has {'more than one' if found else 'no'} column {column!r}. Its header "
                f"has {listed((repr(name[:30]) for name in names if name), 12) or 'no names'}."
            )
        indices += found
    if len(set(indices) & set(range(len(names)))) != 2:
        raise InputError(
            f"{path} has {len(names)} columns. Choose two different ones, as in --columns 1,2 "
            "(counted from 1) or columns=[0, 1]."
        )
    return indices
