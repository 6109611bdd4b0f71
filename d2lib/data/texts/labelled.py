"""Texts with their labels, as a classifier learns from them."""

import math
import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from d2lib.data.downloads import fetch
from d2lib.data.files import Source
from d2lib.data.pairs.files import ID
from d2lib.data.rows import Row, read_json_lines, read_rows, tidy
from d2lib.data.tokens.sentences import tokenize
from d2lib.runtime.console import listed, warn
from d2lib.runtime.errors import InputError

Example = tuple[str, str]  # a text, and its label

LABELLED_SETS = ("sst2", "sst2-dev", "sst2-test")
TEXT_NAME = re.compile(r"(?i)text|sentence|review|message|comment|tweet|content|body|document")
LABEL_NAME = re.compile(r"(?i)labels?|class|category|sentiment|target|topic|intent|polarity")
LABEL_FIRST = re.compile(r"(?:(-?\d+)|__label__(\S+)) (.+)")  # as in SST-2's files, and fastText's
CHOOSE = "Name the text's and then the label's, as in --columns 3,2 (from 1) or columns=[2, 1]."


def load_labelled(
    source: Source = "sst2",
    *,
    encoding: str | None = None,
    header: bool | None = None,
    columns: Sequence[int] | None = None,
) -> list[Example]:
    """The (text, label) pairs of a named set or a file. Labels are strings.

    Args:
        source: `sst2`, `sst2-dev` or `sst2-test` (downloaded; the label "1" is a good review), a
            `.csv`, `.tsv` or `.jsonl` table, or a file whose lines are a number and a text.
        header: Whether the first row names the columns. By default it does if it looks so.
        columns: The indices, from 0, of the text and the label. By default they are found by
            their names, or by their contents.
    """
    path = fetch(str(source)) if source in LABELLED_SETS else source
    if not Path(path).expanduser().exists():
        raise InputError(f"There is no file {source}. The named set is sst2.")
    rows, header = _table(path, encoding, header)
    names = rows[0][1] if rows else []
    if header is None:
        header = _is_header(path, rows)
    rows = rows[1:] if header else rows
    if not rows:
        raise InputError(f"{source} holds no labelled texts.")
    width = len(names) if header else Counter(len(row) for _, row in rows).most_common(1)[0][0]
    for number, cells in rows:
        if len(cells) > width > 1:
            raise InputError(
                f"{path}, line {number} has {len(cells)} columns, and the table has {width}. "
                "Take out its stray separator, or put that cell in quotes."
            )
        cells += [""] * (width - len(cells))
    text, label = _choose(path, rows, names if header else [], width, columns)
    for number, cells in rows:
        if not (cells[text] and cells[label]):
            missing = "label" if cells[text] else "text"
            raise InputError(f"{path}, line {number} has no {missing}. Fill it in, or remove it.")
    labels = _spelled_alike(path, [cells[label] for _, cells in rows])
    return list(zip((cells[text] for _, cells in rows), labels))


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
    return _without_decimals(label).casefold()


def _without_decimals(label: str) -> str:
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", label)


def _table(
    path: Source, encoding: str | None, header: bool | None
) -> tuple[list[Row], bool | None]:
    if ".jsonl" in Path(path).name.lower():
        records = read_json_lines(path, encoding)
        names = list(dict.fromkeys(name for _, record in records for name in record))
        rows = [
            (number, [tidy("" if record.get(n) is None else str(record[n])) for n in names])
            for number, record in records
        ]
        return [(0, names), *rows], True
    rows, _ = read_rows(path, encoding)
    named = [i for i, (_, cells) in enumerate(rows[:10]) if _are_names(cells)]
    if named and named[0] and header is not False:
        warn(f"{path}: left out what is above the header on line {rows[named[0]][0]}.")
        rows = rows[named[0] :]
    matches = [LABEL_FIRST.fullmatch(" ".join(cells)) for _, cells in rows if len(cells) == 1]
    if 2 * sum(map(bool, matches)) <= len(rows):
        return rows, header
    for number, cells in rows:
        if not (match := LABEL_FIRST.fullmatch(" ".join(cells))):
            raise InputError(f"{path}, line {number} is not a label and a text, as the others are.")
        cells[:] = match[3], match[1] or match[2]
    return rows, header


def _are_names(cells: list[str]) -> bool:
    return all(any(map(pattern.fullmatch, cells)) for pattern in (TEXT_NAME, LABEL_NAME))


def _is_header(path: Source, rows: list[Row]) -> bool:
    """Whether the first row has the usual names, or a word where the others repeat a few labels."""
    number, names = rows[0] if rows else (0, [])
    below = [Counter(cells[i] for _, cells in rows[1:] if cells[i:]) for i in range(len(names))]
    new = [(name, column) for name, column in zip(names, below) if name not in column]
    if _are_names(names) or any(LABEL_NAME.fullmatch(name) for name, _ in new):
        return True
    are_short = all(len(name) <= 30 and len(name.split()) <= 3 for name in names)
    if are_short and any(column and min(column.values()) >= 3 for _, column in new):
        warn(
            f"{path}: line {number} ({listed(names)}) is taken as a header. "
            "If it is an example, pass --no-header or header=False."
        )
        return True
    return False


def _choose(
    path: Source, rows: list[Row], names: list[str], width: int, columns: Sequence[int] | None
) -> Sequence[int]:
    """The column of the texts, and that of the labels."""
    if width < 2:
        raise InputError(
            f"{path} has one column. Each line needs a text, a tab and a label. "
            "Commas or semicolons serve in a file whose name ends in .csv."
        )
    if columns is not None:
        if len(columns) != 2 or len(set(columns) & set(range(width))) != 2:
            raise InputError(f"{path} has {width} columns. {CHOOSE}")
        return columns
    texts, labels = (
        [i for i, name in enumerate(names) if pattern.fullmatch(name)]
        for pattern in (TEXT_NAME, LABEL_NAME)
    )
    values = [{cells[i] for _, cells in rows} - {""} for i in range(width)]
    others = [i for i in range(width) if i not in texts + labels and values[i]]
    if width == 2:  # the text is the one with more variety, or else the longer
        by_size = sorted(others, key=lambda i: (len(values[i]), sum(map(len, values[i]))))
        texts, labels = texts or by_size[-1:], labels or by_size[:1]
    else:
        varied = [i for i in others if 2 * len(values[i]) > len(rows)]
        worded = [i for i in varied if not all(map(ID.fullmatch, values[i]))]
        texts = texts or worded
        labels = labels or [i for i in others if i not in varied and len(values[i]) > 1]
    if len(texts) != 1 or len(labels) != 1 or texts == labels:
        raise InputError(f"{path} has {width} columns, and it is not clear which to use. {CHOOSE}")
    return texts[0], labels[0]


def _spelled_alike(path: Source, labels: list[str]) -> list[str]:
    usual: dict[str, str] = {}
    for label, _ in Counter(labels).most_common():
        usual.setdefault(label_key(label), _without_decimals(label))
    spelled = [usual[label_key(label)] for label in labels]
    if changes := {f"{old} as {new}": 0 for old, new in zip(labels, spelled) if old != new}:
        warn(f"{path}: took the label {listed(changes)}.")
    return spelled
