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


def starts_with_header(path: Source, rows: list[Row]) -> bool:
    """Whether the first row has the usual names, or new words where the others repeat labels."""
    number, names = rows[0] if rows else (0, [])
    if any(name.startswith(FASTTEXT) for name in names):
        return False
    below = [Counter(cells[i] for _, cells in rows[1:] if cells[i:]) for i in range(len(names))]
    is_new = [name.casefold() not in map(str.casefold, c) for name, c in zip(names, below)]
    if are_names(names) or any(new and LABEL_NAME.fullmatch(n) for n, new in zip(names, is_new)):
        return True
    repeating = [new for new, c in zip(is_new, below) if 0 < 2 * len(c) <= c.total()]
    are_numbered = [name for name in names if name] == ["0", "1"]  # as pandas names them
    if are_numbered or (repeating and all(repeating)):
        warn(
            f"{path}: line {number} ({listed(name[:30] for name in names)}) is taken as a header. "
            "If it is an example, pass --no-header or header=False."
        )
        return True
    return False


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
        texts, labels = texts or by_size[-1:], labels or by_size[:1]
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
