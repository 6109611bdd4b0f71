"""What a run of d2lib 0.1.0 or 0.2.0 needs, so that it opens whole and resumes as it began."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from d2lib.data.files import read_text
from d2lib.data.pairs.loading import PAIR_SETS
from d2lib.data.rows import is_json, read_json, tidy
from d2lib.data.texts.conversations import Record
from d2lib.data.texts.corpus import split_corpus
from d2lib.data.texts.repeats import TextSplit
from d2lib.data.texts.sources import load_texts

# What a language model always had then, and so did not record.
LANGUAGE_SETTINGS: dict[str, Any] = {"words": False, "min_freq": 2, "lines": False, "num_heads": 4}
LANGUAGE_SETTINGS |= {"embed_size": 64, "tie": False, "weight_decay": 0.1}


# A run records which readers it began with, since it must resume on the very same data.
READERS = 3  # 1 are those of d2lib 0.1.0, and 2 those of 0.2.0


def migrate(kind: str, config: dict, data: dict, vocabs: dict) -> None:
    """Add to a run that is being loaded what its d2lib left out. A newer run stays as it is."""
    if kind == "language-model" and "tokens" in vocabs and "as_written" not in vocabs:
        config |= LANGUAGE_SETTINGS | config
        vocabs["as_written"], data["readers"] = True, 1
    if kind == "translator" and "by_sentence" not in vocabs:
        config.setdefault("merges", 0)
        vocabs["by_sentence"], data["readers"] = True, 1
    if kind == "classifier" and "labels" in vocabs:
        config |= {"patience": 0, "smoothing": 0.0, "mean_weight": 0, "context_share": 0} | config
    if kind == "translator":
        vocabs.setdefault("keeps_numbers", False)  # its pairs are not at hand to tell
    if data.setdefault("readers", 2) == 2 and data.get("columns"):
        vocabs.setdefault("layout", [data["columns"], []])


def reader_for(data: dict[str, Any], today: Callable) -> Callable:
    """The function that reads or splits a run's data: `today`'s, or the one that it began with."""
    old = OLD_READERS.get(data["readers"], {}).get(today.__name__)
    return partial(old, today) if old else today


def _read_texts(today: Callable, where: dict[str, Any], text: str | None) -> tuple[list, list]:
    """The text was not cleaned."""
    valid = [] if where["valid"] is None else today(where, text)[1]
    if text is not None:
        return [text], valid
    return load_texts(where["source"], encoding=where["encoding"], as_written=True), valid


def _split_texts(today: Callable, texts: list[str], *_: Any) -> TextSplit:
    """The whole last tenth was held out, even where it repeated the rest."""
    return TextSplit(*split_corpus("".join(texts)), repeated=0)


def _read_pairs(today: Callable, source: Any, target: Any, encoding: Any, **_: Any) -> Any:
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
    return [(tidy(row[0]), tidy(row[1])) for row in rows if len(row) > 1 and tidy(row[0])], None


def _keep_overlap(today: Callable, train: Any, valid: Any, *_: Any) -> Any:
    """All of a validation file was scored, even what was trained on too."""
    return valid


def _keep_sources(today: Callable, valid: Any, sources: Any) -> Any:
    """Conversations were trained on even if their file was the validation file too."""
    return sources


def _has_records(today: Callable, source: Any) -> bool:
    """A table was running text."""
    return is_json(source)


def _read_records(today: Callable, path: Any, encoding: Any) -> list[Record]:
    """Only roles and contents were read."""
    records = []
    for number, value in read_json(path, encoding)[0]:
        if (turns := value.get("messages")) is None:
            keys = next((pair for pair in EXCHANGES if value.keys() >= set(pair)), ())
            turns = [{"role": r, "content": value[k]} for r, k in zip(("user", "assistant"), keys)]
        messages = [{"role": turn["role"], "content": turn["content"]} for turn in turns]
        records.append(Record(messages, path, "line", number))
    return records


def _read_labelled(today: Callable, source: Any, **layout: Any) -> Any:
    """Any cell was a label, and a column with a label's name was taken without a doubt."""
    return today(source, **layout | {"like": None}, as_written=True)


def _read_pairs_afresh(today: Callable, *files: Any, **layout: Any) -> Any:
    """A validation file's columns were found without regard to the training file's."""
    return today(*files, **layout)[0], None


EXCHANGES = [("prompt", "completion"), ("prompt", "response"), ("question", "answer")]
OF_0_2: dict[str, Callable] = {
    "unseen": _keep_overlap,
    "unseen_text": _keep_overlap,
    "sources_without": _keep_sources,
    "read_pairs": _read_pairs_afresh,
    "has_records": _has_records,
    "read_records": _read_records,
    "read_labelled": _read_labelled,
}
OF_0_1: dict[str, Callable] = OF_0_2 | {
    "read_texts": _read_texts,
    "split_texts": _split_texts,
    "read_pairs": _read_pairs,
}
OLD_READERS: dict[int, dict[str, Callable]] = {1: OF_0_1, 2: OF_0_2}
