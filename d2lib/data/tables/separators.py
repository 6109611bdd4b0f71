"""A table's lines cut into cells: which separator they use, and which of them are comments."""

import io
import re
from itertools import islice

import pandas as pd

from d2lib.data.files import Source
from d2lib.data.rows import leave_out
from d2lib.data.tables.dates import DATE
from d2lib.data.tables.numbers import GAP, NUMBER
from d2lib.runtime.errors import InputError

MAX_CELLS = 20_000_000
SAMPLE = 300  # rows, from which the separator and each column's kind are judged
QUOTED = re.compile(r'(?<![^\s,;])"[^"]*(?:""[^"]*)*"')
ERROR_CODE = re.compile(r"#(?:[A-Z/0]+[!?]|N/A|##+)\s*(?:[,;\t]|$)")  # #DIV/0! is a bad cell


def kind_of(cell: str) -> str:
    patterns = ("gap", GAP), ("number", NUMBER), ("date", DATE)
    return next((kind for kind, pattern in patterns if pattern.fullmatch(cell)), "text")


def find_separator(path: Source, lines: list[str], decimal: str | None, several: bool) -> str:
    """A tab, a semicolon, a comma or a space; or "" for a single column."""
    present = list(
        islice(
            (line for line in lines if line and (line[0] not in "#`" or ERROR_CODE.match(line))),
            SAMPLE,
        )
    )
    bare = [QUOTED.sub("0", line) for line in present if re.search(r"\d", line)]
    bare = bare or [line for line in lines[:SAMPLE] if line]
    spaced = all(re.fullmatch(r"-?\d+,\d+( +-?\d+(,\d+)?)+", line) for line in bare)
    # A comma may be a decimal mark, so it separates only where no tab or semicolon does.
    common = (mark for mark in "\t;, " if 2 * sum(mark in line for line in bare) > len(bare))
    separator = " " if spaced else next(common, "")
    numbers = [line for line in present if re.search(r"\d", line)]
    if separator not in (",", " ") or several or not numbers:
        return separator
    words = [QUOTED.sub("0", line) for line in present if not re.search(r"\d", line)]
    if any(separator in line for line in words) or not all(
        NUMBER.match(line) and line.strip(",") == line for line in numbers
    ):
        return separator
    # Every line reads as one number too, as 12,5 and 1 250 do.
    if separator == " ":
        return "" if words or not all(" " in line for line in numbers) else " "
    if decimal is None:
        raise InputError(
            f"{path}, line {lines.index(numbers[0]) + 1}: the comma in {numbers[0]!r} may separate "
            "two columns or be part of a number. Name the decimal mark with --decimal or "
            "decimal=, as '.' or ','."
        )
    return "" if decimal == "," or words else ","


def split_cells(path: Source, lines: list[str], separator: str) -> tuple[pd.DataFrame, pd.Series]:
    """The cells of all lines but the comments, and how many of them each line has."""
    marked = [i for i, line in enumerate(lines) if line.startswith(("#", "```"))]
    labelled = len(marked) + 2 >= sum(map(bool, lines))  # as in #1, #2, #3
    comments = [i for i in marked if _is_comment(lines[i], separator, labelled)]
    numeric = [
        i + 1 for i in comments if NUMBER.fullmatch(lines[i].split(separator or "#")[-1].strip())
    ]
    leave_out(path, [line for line in numeric if line > 1 and any(lines[: line - 1])], "a comment")
    lines = lines.copy()
    for i in comments:
        lines[i] = ""
    text = "\n".join(line.expandtabs().strip() if separator == " " else line for line in lines)
    bare = QUOTED.sub("0", text).removesuffix("\n").split("\n")
    mark = {"": "\0", " ": None}.get(separator, separator)
    counts = [len(line.split(mark)) or 1 for line in bare]
    if max(counts) * len(counts) > MAX_CELLS:
        raise InputError(f"{path} has more than the limit of {MAX_CELLS:,} cells.")
    try:
        cells = pd.read_csv(
            io.StringIO(text or "\n"),
            sep={"": "\x1f", " ": r"\s+"}.get(separator, separator),
            names=range(max(counts)),
            index_col=False,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
        # A quoted cell may span several lines.
        spans = 1 + sum(cells[i].str.count("\n") for i in cells) if '"' in text else 1
        spans = pd.Series(spans, cells.index)
        cells.index = pd.Index(spans.cumsum() - spans + 1)
        sizes = pd.Series(counts, cells.index)
    except ValueError:
        raise InputError(
            f"{path} has a quotation mark that opens a cell and never closes it."
        ) from None
    return cells.drop([i + 1 for i in comments], errors="ignore").map(str.strip).astype(
        object
    ), sizes


def _is_comment(line: str, separator: str, labelled: bool) -> bool:
    """`#8 screw,2,3.5` is a row, while `# a note` and the switched-off `#1,2,3.5` are not."""
    if ERROR_CODE.match(line):
        return False
    if separator in ("", " ") or separator not in line or line.startswith("# "):
        return True
    first, _, rest = line[1:].partition(separator)
    if not first:  # a column that is called #
        return False
    return not re.search(r"\d", rest) or (kind_of(first.strip()) != "text" and not labelled)
