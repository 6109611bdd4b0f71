"""All that a run saved by d2lib 0.1.0 needs, so that it opens whole and resumes as it began."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from d2lib.data.files import read_text
from d2lib.data.pairs.files import Pair
from d2lib.data.pairs.loading import PAIR_SETS
from d2lib.data.rows import tidy
from d2lib.data.texts.corpus import split_corpus
from d2lib.data.texts.repeats import TextSplit
from d2lib.data.texts.sources import load_texts

# What a language model always had then, and so did not record.
LANGUAGE_SETTINGS: dict[str, Any] = {"words": False, "min_freq": 2, "lines": False, "num_heads": 4}
LANGUAGE_SETTINGS |= {"embed_size": 64, "tie": False, "weight_decay": 0.1}


def migrate(kind: str, config: dict[str, Any], vocabs: dict[str, Any]) -> None:
    """Add to a run that is being loaded what 0.1.0 left out. A newer run stays as it is."""
    if kind == "language-model" and "tokens" in vocabs and "as_written" not in vocabs:
        config |= LANGUAGE_SETTINGS | config
        vocabs |= {"as_written": True, "read_as": "0.1.0"}
    if kind == "translator" and "by_sentence" not in vocabs:
        config.setdefault("merges", 0)
        vocabs |= {"by_sentence": True, "read_as": "0.1.0"}


def reader_for(vocabs: dict[str, Any], today: Callable) -> Callable:
    """The function that reads or splits a run's data: `today`'s, or the one that it began with."""
    return partial(OLD_READERS[today.__name__], today) if "read_as" in vocabs else today


def _read_texts(today: Callable, where: dict[str, Any], text: str | None) -> tuple[list, list]:
    """The text was not cleaned."""
    valid = [] if where["valid"] is None else today(where, text)[1]
    if text is not None:
        return [text], valid
    return load_texts(where["source"], encoding=where["encoding"], as_written=True), valid


def _split_texts(today: Callable, texts: list[str], *_: Any) -> TextSplit:
    """The whole last tenth was held out, even where it repeated the rest."""
    return TextSplit(*split_corpus("".join(texts)), repeated=0)


def _load_pairs(today: Callable, source: Any, target: Any, encoding: Any, **_: Any) -> list[Pair]:
    """A pair was the first two columns of any line, and there was no header."""
    if source in PAIR_SETS:
        return today(source)
    lines = read_text(source, encoding).split("\n")
    rows = [line.split("\t") for line in lines]
    quoted = [cell for row in rows for cell in row if '"' in cell]
    if target is not None:
        rows = [list(row) for row in zip(lines, read_text(target, encoding).split("\n"))]
    elif all(re.fullmatch(r'"(?:[^"]|"")*"', cell) for cell in quoted):
        rows = [[c[1:-1].replace('""', '"') if '"' in c else c for c in row] for row in rows]
    return [(tidy(row[0]), tidy(row[1])) for row in rows if len(row) > 1 and tidy(row[0])]


OLD_READERS: dict[str, Callable] = {
    "read_texts": _read_texts,
    "split_texts": _split_texts,
    "load_pairs": _load_pairs,
}
