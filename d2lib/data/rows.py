"""The rows of a file of texts, each with its line's number: a table's cells, or JSON objects."""

import csv
import json
import re
from pathlib import Path
from typing import Any

from d2lib.data.files import Source, read_text, split_lines
from d2lib.data.tokens.sentences import tokenize
from d2lib.runtime.errors import InputError

Row = tuple[int, list[str]]  # a line's number, and its cells


def read_rows(path: Source, encoding: str | None) -> tuple[list[Row], bool]:
    """The rows that hold anything, without their empty last cells; and whether it is a CSV file."""
    lines = split_lines(read_text(path, encoding, newline=""))
    sample = [line for line in lines[:300] if line.strip()]
    is_csv = ".csv" in Path(path).name.lower() and 2 * sum("\t" in line for line in sample) <= len(
        sample
    )
    if is_csv:
        bare = [re.sub(r'"[^"]*"', "", line) for line in sample]
        separator = ";" if sum(";" in line for line in bare) > 0.9 * len(bare) else ","
        reader = csv.reader(
            (line + "\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True
        )
    else:
        # Quotes are a spreadsheet's only if that explains every one. Otherwise they are words'.
        unquoted = re.sub(r'(?<![^\t\n])"[^"]*(?:""[^"]*)*"(?![^\t\n])', "", "\n".join(lines))
        quoting: Any = csv.QUOTE_NONE if '"' in unquoted else csv.QUOTE_MINIMAL
        reader = csv.reader((line + "\n" for line in lines), delimiter="\t", quoting=quoting)
    rows = []
    try:
        for record in reader:
            cells = [tidy(cell) for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            rows += [(reader.line_num, cells)] if cells else []
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num} is not a table's row: {error}.") from None
    return rows, is_csv


def tidy(text: str) -> str:
    """One space between words; nothing at all if no token is left."""
    text = " ".join(text.replace("\ufeff", "").split())  # joined files keep their BOMs
    return text if any(map(str.isalnum, text)) or tokenize(text) else ""


def read_json_lines(path: Source, encoding: str | None) -> list[tuple[int, dict[str, Any]]]:
    """The object on each line that is not blank."""
    records = []
    for number, line in enumerate(read_text(path, encoding).split("\n"), start=1):
        if line := line.lstrip("\ufeff").strip():  # joined files keep their BOMs
            try:
                record = json.loads(line)
                json.dumps(record, ensure_ascii=False).encode()  # JSON can spell half a character
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise InputError(
                    f"{path}, line {number} is not a JSON object. In JSON Lines, each line holds "
                    "one whole object, with its strings in double quotes."
                )
            records.append((number, record))
    return records
