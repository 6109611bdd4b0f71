"""Texts with their labels, as a classifier learns from them."""

import math
import random
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from d2lib.data.columns import Columns, Layout, are_named, find_columns
from d2lib.data.downloads import fetch
from d2lib.data.files import Source, read_text, require_size
from d2lib.data.rows import Row, is_json, leave_out, read_cells, read_json, tidy, tidy_rows
from d2lib.data.texts.cleaning import compose
from d2lib.data.texts.label_columns import FASTTEXT, are_names, find_header, guess_columns
from d2lib.data.texts.sources import TEXT_SUFFIXES, visible_files
from d2lib.data.tokens.sentences import tokenize
from d2lib.runtime.console import listed, warn
from d2lib.runtime.errors import InputError, refuse_unused

Example = tuple[str, str]  # a text, and its label

LABELLED_SETS = ("sst2", "sst2-dev", "sst2-test")
LABEL_FIRST = re.compile(rf"(-?\d+(?= )|{FASTTEXT}[^\s,;]+)[ ,;] ?(.+)")  # as SST-2 and fastText
# What spreadsheets, pandas, R and databases write for a missing value.
MISSING = re.compile(r"(?i)|#N/A|#[A-Z/0]+[!?]|N/A|NaN|null|<NA>|\\N")


class Labelled(NamedTuple):
    examples: list[Example]
    layout: Layout | None  # None if the source is no table


def load_labelled(
    source: Source = "sst2",
    *,
    encoding: str | None = None,
    header: bool | None = None,
    columns: Columns | None = None,
) -> list[Example]:
    """The (text, label) pairs of a named set, a file or a folder. Labels are strings.

    Args:
        source: `sst2`, `sst2-dev` or `sst2-test` (downloaded; the label "1" is a good review); a
            `.csv`, `.tsv`, `.jsonl` or `.json` table; a file whose lines are a label and a text; or
            a folder with a folder of texts for each label.
        header: Whether the first row names the columns. By default it does if it looks so.
        columns: The names, or the indices from 0, of the text and the label. By default they are
            found by their names or by their contents, unless there is a doubt.

    A row without a text or a label is left out, and a warning names it.
    """
    return read_labelled(source, encoding=encoding, header=header, columns=columns).examples


def read_labelled(
    source: Source,
    *,
    encoding: str | None = None,
    header: bool | None = None,
    columns: Columns | None = None,
    like: Layout | None = None,
    as_written: bool = False,
) -> Labelled:
    """`load_labelled`, which also says what columns it took. By default they are `like` a run's."""
    path = fetch(str(source)) if source in LABELLED_SETS else source
    if not Path(path).expanduser().exists():
        raise InputError(f"There is no file {source}. The named set is sst2.")
    if Path(path).expanduser().is_dir():
        refuse_unused("on a folder", header=header, columns=columns)
        return Labelled(_read_folder(Path(path).expanduser(), encoding), None)
    if is_json(path):
        names, rows, unit = _json_table(path, encoding)
    else:
        header = True if header is None and are_named(columns) else header
        (names, rows), unit = _table(path, encoding, header, like), "line"
    if not rows:
        raise InputError(f"{source} holds no labelled texts.")
    if len(names) < 2:
        raise InputError(
            f"{path} has one column. Each line needs a text, a tab and a label. "
            "Commas or semicolons serve in a file whose name ends in .csv."
        )
    text, label = indices = _columns(path, rows, names, columns, like, as_written)
    rows = _without_spills(path, rows, len(names), text)
    if not as_written:
        rows = _with_labels(path, rows, text, label, unit)
    labels = _spelled_alike(path, [cells[label] for _, cells in rows])
    examples = list(zip((cells[text] for _, cells in rows), labels))
    return Labelled(examples, None if source in LABELLED_SETS else Layout(indices, names))


def split_examples(
    examples: Sequence[Example], words_of: Callable[[str], list[str]] = tokenize
) -> tuple[list[Example], list[Example]]:
    """Examples to train on, and a random tenth of each label's, at most 2,000, to hold out.

    Every label is trained on, and all texts with the same words go to the same side.
    """
    keys = [tuple(words_of(text)) for text, _ in examples]
    by_label = defaultdict(list)
    for key, label in dict(zip(keys, (label for _, label in examples))).items():
        by_label[label].append(key)
    chosen, rng = set(), random.Random(0)
    for texts in (by_label[label] for label in sorted(by_label)):
        count = math.ceil(min(0.1, 2000 / len(examples)) * len(texts))
        chosen.update(rng.sample(sorted(texts), min(count, len(texts) - 1)))
    if not chosen:
        raise InputError("No label has two different texts, so none can be held out.")
    train = [example for example, key in zip(examples, keys) if key not in chosen]
    return train, [example for example, key in zip(examples, keys) if key in chosen]


def label_key(label: str) -> str:
    """What two spellings of one label share, as Spam and spam do, or 1 and 1.0."""
    return _without_decimals(unicodedata.normalize("NFKC", label)).casefold()


def _without_decimals(label: str) -> str:
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", label)


def _read_folder(folder: Path, encoding: str | None) -> list[Example]:
    """Each folder in `folder` is named after a label, and has a file for each text."""
    files = sorted(visible_files(folder))
    texts = [
        f for f in files if f.parent.parent == folder and f.suffix.lower() in ("", *TEXT_SUFFIXES)
    ]
    if not texts:
        raise InputError(
            f"{folder} needs a folder for each label, with a .txt file for each text right in it."
        )
    require_size("All the files together, the text", sum(file.stat().st_size for file in texts))
    found = {file: text for file in texts if (text := tidy(read_text(file, encoding)))}
    if others := [file.relative_to(folder) for file in files if file not in found]:
        warn(f"{folder}: left out {listed(others)}, which are not texts in a label's folder.")
    return [(text, compose(file.parent.name)) for file, text in found.items()]


def _json_table(path: Source, encoding: str | None) -> tuple[list[str], list[Row], str]:
    records, unit = read_json(path, encoding)
    for number in (number for number, record in records if not isinstance(record, dict)):
        raise InputError(f"{path}, {unit} {number} is not a JSON object with a text and a label.")

    def cell(value: Any) -> str:
        if isinstance(value, list):  # as fastText has them, so that several are refused alike
            return " ".join(FASTTEXT + cell(label) for label in value)
        return tidy("" if value is None else str(value))

    names = list(dict.fromkeys(name for _, record in records for name in record))
    return names, [(n, [cell(record.get(name)) for name in names]) for n, record in records], unit


def _table(
    path: Source, encoding: str | None, header: bool | None, like: Layout | None
) -> tuple[list[str], list[Row]]:
    """A name or "" for each column, and the rows below the header, each at least that long."""
    written = read_cells(path, encoding)[0]
    rows = tidy_rows(written)
    named = [
        i for i, (_, c) in enumerate(rows[:10]) if are_names(c) or (like and like.is_header(c))
    ]
    top = named[0] if named else 0 if header else None
    if header is None and not named:
        top = find_header(path, rows)
    header = top is not None and header is not False
    if header and top:
        warn(f"{path}: left out what is above the header on line {rows[top][0]}.")
        rows = rows[top:]
    matches = [LABEL_FIRST.fullmatch(cells[0]) for _, cells in rows if len(cells) == 1]
    if 2 * sum(map(bool, matches)) > len(rows):
        for number, cells in rows:
            if not (match := LABEL_FIRST.fullmatch(" ".join(cells))):
                raise InputError(
                    f"{path}, line {number} is not a label and a text, as the others are."
                )
            cells[:] = match[2], match[1]
    names: list[str] = []
    room = 0
    if rows and header:
        names, room = rows[0][1], len(dict(written)[rows[0][0]])  # with its unnamed columns
        again = [name.casefold() for name in names]  # joined files repeat their header
        rows = [row for row in rows[1:] if list(map(str.casefold, row[1])) != again]
    usual = Counter(len(cells) for _, cells in rows).most_common(1)[0][0] if rows else 0
    width = max(len(names), min(usual, room)) if names else usual
    for number, cells in rows:
        if len(cells) > max(width, room) and width > 1:
            raise InputError(
                f"{path}, line {number} has {len(cells)} columns, and the table has {width}. "
                "Take out its stray separator, or put that cell in quotes."
            )
        cells += [""] * (width - len(cells))
    return names + [""] * (width - len(names)), rows


def _columns(
    path: Source,
    rows: list[Row],
    names: list[str],
    columns: Columns | None,
    like: Layout | None,
    trust: bool,
) -> list[int]:
    if columns is None and like and (len(names) > 2 or like.is_header(names)):
        columns = like.recall(names)
    if columns is not None:
        return find_columns(path, columns, names)
    indices = guess_columns(path, rows, names, trust)
    if like and (label := names[indices[1]]) and label in set(like.names) - set(like.used):
        raise InputError(
            f"{path} has no column {like.used[1]!r}, which the run learned. To use {label!r} all "
            "the same, name it with --columns."
        )
    return indices


def _without_spills(path: Source, rows: list[Row], width: int, text: int) -> list[Row]:
    """A spreadsheet cuts an unquoted text at its commas, and saves the rest in unnamed columns."""
    spilled = [row for row in rows if len(row[1]) > width]
    if text < width - 1:  # then the later cells have moved, and cannot be trusted
        leave_out(path, [number for number, _ in spilled], "cells under no column's name")
        return [row for row in rows if len(row[1]) == width]
    for _, cells in spilled:
        cells[text:] = [", ".join(filter(None, cells[text:]))]
    if spilled:
        lines = listed(number for number, _ in spilled)
        warn(f"{path}: took the cells under no column's name as more of the text, on line {lines}.")
    return rows


def _with_labels(path: Source, rows: list[Row], text: int, label: int, unit: str) -> list[Row]:
    """The rows that have a text and one label, which loses fastText's prefix."""
    for number, cells in rows:
        if cells[label].lower().startswith(FASTTEXT):
            if FASTTEXT in cells[label][1:] + cells[text]:
                raise InputError(
                    f"{path}, {unit} {number} has more than one label. A classifier gives each "
                    "text one: keep that one."
                )
            cells[label] = cells[label][len(FASTTEXT) :]
    labels = {cells[label] for _, cells in rows}
    missing = set(filter(MISSING.fullmatch, labels))
    # These can be labels too: "None" among words, and "NA" among codes such as "EU".
    doubtful = labels & {"NA", "None", "?", "-"}
    if all(re.fullmatch(r"[-+]?[\d.,]*\d", other) for other in labels - missing - doubtful):
        missing |= doubtful
    elif not all(len(other) <= 3 and other.isupper() for other in labels - missing):
        missing |= {"NA"}
    kept = [row for row in rows if row[1][text] and row[1][label] not in missing]
    if not kept:
        raise InputError(f"No row of {path} has both a text and a label.")
    numbers = sorted({number for number, _ in rows} - {number for number, _ in kept})
    marks = "".join(f", or {mark!r}" for mark in sorted(missing & labels) if mark)
    leave_out(path, numbers, f"{len(numbers):,} in all, with no text or no label{marks}", unit)
    return kept


def _spelled_alike(path: Source, labels: list[str]) -> list[str]:
    usual: dict[str, str] = {}
    for label, _ in Counter(labels).most_common():
        usual.setdefault(label_key(label), _without_decimals(label))
    spelled = [usual[label_key(label)] for label in labels]
    if changes := {f"{old} as {new}": 0 for old, new in zip(labels, spelled) if old != new}:
        warn(f"{path}: took the label {listed(changes)}.")
    return spelled
