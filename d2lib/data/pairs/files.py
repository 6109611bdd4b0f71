"""Files of sentence pairs: a table with two columns of sentences, or two aligned files."""

import re
from collections import Counter
from collections.abc import Sequence

from d2lib.data.columns import Columns, Layout, are_named, find_columns
from d2lib.data.files import Source, read_text, split_lines
from d2lib.data.rows import read_cells, tidy, tidy_rows
from d2lib.runtime.console import listed, warn
from d2lib.runtime.errors import InputError

Pair = tuple[str, str]

COLUMN_NAME = re.compile(
    r"(?:[a-z]{2,3}(?:[-_][a-z]{2})?|source|target|input|output|text|sentence|translation|original"
    r"|english|french|german|spanish|italian|portuguese|dutch|russian|ukrainian|polish|czech|greek"
    r"|swedish|danish|norwegian|finnish|hungarian|romanian|turkish|arabic|hebrew|persian|hindi|urdu"
    r"|bengali|tamil|thai|vietnamese|indonesian|chinese|japanese|korean|latin|swahili"
    r"|anglais|français|deutsch|englisch|español|inglés)"
    r"(?:[ _/](?:words?|sentences?|text|phrase|translation))*",
    re.IGNORECASE,
)
LANGUAGE_CODES = {"en", "eng", "src"}  # short names are words too, so one must be among these
ID = re.compile(r"[\w#-]*\d[\w.-]*", re.ASCII)
CHOOSE = "Name the two columns, as in --columns 2,3 (by name, or counted from 1) or columns=[1, 2]."


def read_columns(
    path: Source,
    encoding: str | None,
    header: bool | None,
    columns: Columns | None,
    like: Layout | None = None,
) -> tuple[list[Pair], Layout]:
    """A table's pairs, and the columns that they are from. By default those are `like` a run's."""
    written, is_csv = read_cells(path, encoding)
    rows = tidy_rows(written)
    names = rows[0][1] if rows else []
    if header is None and (are_named(columns) or (like and like.is_header(names))):
        header = True
    if header is None and _are_names(names):
        header = True
        warn(
            f"{path}: line {rows[0][0]} ({listed(names)}) is taken as a header. "
            "If it is a pair, pass --no-header or header=False."
        )
    rows = rows[1:] if header else rows
    if not rows:
        raise InputError(f"{path} holds no sentence pairs.")
    counts = Counter(len(cells) for _, cells in rows if not cells[-1].startswith("CC-BY"))
    usual = min(counts, key=lambda width: (-counts[width], width), default=3)
    named = [i for i, name in enumerate(names) if len(name) > 3 and COLUMN_NAME.fullmatch(name)]
    width = len(names) if header else max(usual, 2)
    names = names if header else [""] * width
    if columns is None and like:
        columns = like.recall(names)
    if header and columns is None and len(named) == 2:
        columns = named
    first, second = (
        _guess(path, [cells for _, cells in rows], width, is_csv)
        if columns is None
        else find_columns(path, columns, names)
    )
    pairs = []
    for number, cells in rows:
        where = f"{path}, line {number}"
        if len(cells) - cells[-1].startswith("CC-BY") > width:
            raise InputError(
                f"{where} has {len(cells)} columns, and the others have {width}. "
                f"Take out its stray {'comma' if is_csv else 'tab'}, or put that cell in quotes."
            )
        sentence, translation = (cells[i] if i < len(cells) else "" for i in (first, second))
        if len(cells) == 1:
            raise InputError(
                f"{where} has no translation: {cells[0][:40]!r}. Each line needs a sentence, a tab "
                "and its translation. Commas or semicolons serve in a file whose name ends in .csv."
            )
        if not (sentence and translation):
            raise InputError(f"{where} has no {'translation' if sentence else 'sentence'}.")
        pairs.append((sentence, translation))
    return pairs, Layout([first, second], names)


def _are_names(cells: list[str]) -> bool:
    names = [cell.lower() for cell in cells if COLUMN_NAME.fullmatch(cell)]
    return len(names) >= 2 and any(len(name) > 3 or name in LANGUAGE_CODES for name in names)


def _guess(path: Source, rows: list[list[str]], width: int, is_csv: bool) -> Sequence[int]:
    if width == 2:
        return 0, 1
    filled = [[row[i] for row in rows[:1000] if i < len(row) and row[i]] for i in range(width)]
    texts = [i for i, cells in enumerate(filled) if not all(map(ID.fullmatch, cells))]
    # A column of a few short values, such as "eng" or "train", holds labels.
    labels = [
        i
        for i in texts
        if 5 * len(set(filled[i])) <= len(filled[i]) and max(map(len, filled[i])) <= 12
    ]
    # After two columns of sentences, a tab-separated file may have one for its credits.
    if not 2 <= len(texts) <= (2 if is_csv else 3) or set(labels) & set(texts[:2]):
        raise InputError(
            f"{path} has {width} columns, and it is not clear which hold the pairs. {CHOOSE}"
        )
    return texts[:2]


def read_aligned(source: Source, target: Source, encoding: str | None) -> list[Pair]:
    sides = [
        [tidy(line) for line in split_lines(read_text(path, encoding, newline=""))]
        for path in (source, target)
    ]
    for lines in sides:
        while lines and not lines[-1]:
            lines.pop()
    if len(sides[0]) != len(sides[1]):
        raise InputError(
            f"{source} has {len(sides[0])} lines but {target} has {len(sides[1])}. "
            "Each line of one must translate the same line of the other."
        )
    for number, (sentence, translation) in enumerate(zip(*sides), start=1):
        if bool(sentence) != bool(translation):
            blank, other = (target, source) if sentence else (source, target)
            raise InputError(f"{blank}, line {number} is blank, but that line of {other} is not.")
    return [pair for pair in zip(*sides) if all(pair)]
