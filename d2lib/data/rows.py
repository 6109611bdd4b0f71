"""The rows of a file of texts, each with its place in the file: a table's cells, or JSON values."""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from d2lib.data.files import MAX_FILE_BYTES, Source, read_text, split_lines
from d2lib.data.tokens.sentences import tokenize
from d2lib.runtime.console import listed, warn
from d2lib.runtime.errors import InputError

Row = tuple[int, list[str]]  # a line's number, and its cells

BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")  # joined files keep their BOMs


def suffix_of(path: object) -> str:
    """The ending of a file's name in lower case, before any `.gz`."""
    return Path(Path(str(path)).name.lower().removesuffix(".gz")).suffix


def is_json(path: object) -> bool:
    return suffix_of(path) in (".jsonl", ".ndjson", ".json")


def read_cells(path: Source, encoding: str | None) -> tuple[list[Row], bool]:
    """The rows as they are written, each with the line that it starts on; and whether it is CSV."""
    lines = split_lines(read_text(path, encoding, newline=""))
    sample = [line for line in lines[:300] if line.strip()]
    is_csv = ".csv" in Path(path).name.lower() and 2 * sum("\t" in line for line in sample) <= len(
        sample
    )
    if is_csv:
        bare = re.sub(r'"[^"]*"', "x", "\n".join(sample)).split("\n")
        separator = ";" if sum(";" in line for line in bare) > 0.9 * len(bare) else ","
        reader = csv.reader(
            (line + "\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True
        )
    else:
        # Quotes are a spreadsheet's only if that explains every one. Otherwise they are words'.
        unquoted = re.sub(r'(?<![^\t\n])"[^"]*(?:""[^"]*)*"(?![^\t\n])', "", "\n".join(lines))
        quoting: Any = csv.QUOTE_NONE if '"' in unquoted else csv.QUOTE_MINIMAL
        reader = csv.reader((line + "\n" for line in lines), delimiter="\t", quoting=quoting)
    rows, start = [], 1
    limit = csv.field_size_limit(MAX_FILE_BYTES)  # a cell may hold a whole article
    try:
        for cells in reader:
            rows.append((start, cells))
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {start} is not a table's row: {error}.") from None
    finally:
        csv.field_size_limit(limit)
    return rows, is_csv


def tidy_rows(rows: Iterable[Row]) -> list[Row]:
    """The rows that hold anything, with `tidy` cells, and without their empty last ones."""
    found = []
    for number, written in rows:
        cells = list(map(tidy, written))
        while cells and not cells[-1]:
            cells.pop()
        found += [(number, cells)] if cells else []
    return found


def tidy(text: str) -> str:
    """One space between words; nothing at all if no token is left."""
    text = " ".join(text.replace("\ufeff", "").split())  # joined files keep their BOMs
    return text if any(map(str.isalnum, text)) or tokenize(text) else ""


def read_json(path: Source, encoding: str | None) -> tuple[list[tuple[int, Any]], str]:
    """The numbered values of JSON Lines or of one JSON array; and "line" or "item", their unit."""
    text, decoder = read_text(path, encoding), json.JSONDecoder()
    values: list[tuple[int, Any]] = []
    line, start, end = 1, 0, 0
    while (place := BETWEEN_VALUES.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, start = line + text.count("\n", start, place), place
        try:
            value, end = decoder.raw_decode(text, start)
            json.dumps(value, ensure_ascii=False).encode()  # JSON can spell half a character
        except (ValueError, RecursionError) as error:
            in_array = not values and text[start] == "["
            raise InputError(
                f"{path}, line {getattr(error, 'lineno', line) if in_array else line} is not "
                f"JSON ({getattr(error, 'msg', type(error).__name__)}). Write one whole object "
                "on each line, or one array of them, with their strings in double quotes."
            ) from None
        values.append((line, value))
    if len(values) == 1 and isinstance(values[0][1], list):
        return list(enumerate(values[0][1], start=1)), "item"
    return values, "line"


def leave_out(path: Source, numbers: Sequence[int], why: str, unit: str = "line") -> None:
    if len(numbers):
        warn(f"{path}: left out {unit}{'s' * (len(numbers) > 1)} {listed(numbers)} ({why}).")
