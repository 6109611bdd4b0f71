"""Finding the header, the texts and the labels in a table that does not say where they are."""

import re
from collections import Counter

from d2lib.data.files import Source
from d2lib.data.pairs.files import ID
from d2lib.data.rows import Row
from d2lib.runtime.console import listed, warn
from d2lib.runtime.errors import InputError

FASTTEXT = "__label__"  # how fastText marks a label
TEXT_NAME = re.compile(r"(?i)text|sentence|review|message|comment|tweet|content|body|document")
LABEL_NAME = re.compile(r"(?i)labels?|class|category|sentiment|target|topic|intent|polarity")
# Columns that repeat a few values, and are not what anyone means to predict.
BOOKKEEPING = re.compile(r"(?i)(.*[ _])?(id|split|set|fold|date|time|timestamp|user|annotator)")


def are_names(cells: list[str]) -> bool:
    return all(any(map(pattern.fullmatch, cells)) for pattern in (TEXT_NAME, LABEL_NAME))


def find_header(path: Source, rows: list[Row]) -> int | None:
    """The index of the row that names the columns, below any titles. None if there is none."""
    found = None
    for i, (_, cells) in enumerate(rows[:10]):
        if sum(map(bool, cells)) > 1:  # a title has one cell
            # Below one header, a sentence with a rare label is an example, not a second header.
            is_prose = found is not None and any(len(cell.split()) > 2 for cell in cells)
            if is_prose or not _is_unlike(cells, rows[i + 1 :]):
                break
            found = i
    if found is not None and not any(map(LABEL_NAME.fullmatch, rows[found][1])):
        number, names = rows[found]
        warn(
            f"{path}: line {number} ({listed(name[:30] for name in names if name)}) is taken as a "
            "header. If it is an example, pass --no-header or header=False."
        )
    return found


def _is_unlike(cells: list[str], below: list[Row]) -> bool:
    """Whether a row has new words wherever those below it repeat a few labels."""
    if any(cell.lower().startswith(FASTTEXT) for cell in cells):
        return False
    if [cell for cell in cells if cell] == ["0", "1"]:  # as pandas names them
        return True
    repeating = []
    for i, cell in enumerate(cells):
        column = Counter(row[i].casefold() for _, row in below if any(row[i : i + 1]))
        if LABEL_NAME.fullmatch(cell) and cell.casefold() not in column:
            return True
        if cell and 0 < 2 * len(column) <= column.total():
            repeating.append(cell.casefold() not in column)
    return bool(repeating) and all(repeating)


def guess_columns(path: Source, rows: list[Row], names: list[str], trust: bool) -> list[int]:
    """The column of the texts, and that of the labels. With `trust`, a usual name settles it."""
    texts, labels = (
        [i for i, name in enumerate(names) if pattern.fullmatch(name)]
        for pattern in (TEXT_NAME, LABEL_NAME)
    )
    values = [{cells[i] for _, cells in rows} - {""} for i in range(len(names))]
    others = [i for i in range(len(names)) if i not in texts + labels and values[i]]
    if len(names) == 2:  # the text is the one with more variety, or else the longer
        by_size = sorted(others, key=lambda i: (len(values[i]), sum(map(len, values[i]))))
        worded = [i for i in by_size[-1:] if not all(map(str.isdigit, values[i]))]
        texts, labels = texts or worded, labels or by_size[:1]
    else:
        varied = [i for i in others if 2 * len(values[i]) > len(rows)]
        texts = texts or [i for i in varied if not all(map(ID.fullmatch, values[i]))]
        rivals = [i for i in others if i not in varied and len(values[i]) > 1]
        if plain := [i for i in labels if names[i].casefold() in ("label", "labels")]:
            labels = plain
        elif not labels:
            labels = rivals
        elif not trust:  # `category` is a usual name for labels, but so is it beside `rating`
            labels += [
                i
                for i in rivals
                if not (BOOKKEEPING.fullmatch(names[i]) or _agree(rows, i, labels[0]))
            ]
    if len(texts) == len(labels) == 1 and texts != labels:
        return texts + labels
    shown = [
        name if re.fullmatch(r"[^\W\d][\w.-]*", name) else str(i + 1)
        for i, name in enumerate(names)
    ]
    doubt = f" The labels could be {' or '.join(shown[i] for i in sorted(labels))}." * (
        len(labels) > 1
    )
    example = f"{shown[[*texts, 0][0]]},{shown[[*labels, 1][0]]}"
    raise InputError(
        f"{path} has {len(names)} columns, and it is not clear which to use.{doubt} Name the "
        f"text's and then the label's, as in --columns {example} (by name, or counted from 1) or "
        "columns= (from 0)."
    )


def _agree(rows: list[Row], first: int, second: int) -> bool:
    """Whether two columns are the same labels in two spellings, such as a name and its number."""
    pairs = {(cells[first], cells[second]) for _, cells in rows}
    return all(len(set(side)) == len(pairs) for side in zip(*pairs))
