"""Sentence pairs: reading them as users save them, and splitting them without a leak."""

import random
from collections.abc import Sequence
from pathlib import Path

from d2lib.data.columns import Columns, Layout
from d2lib.data.downloads import fetch
from d2lib.data.files import Source
from d2lib.data.pairs.files import Pair, read_aligned, read_columns
from d2lib.data.pairs.phrasebook import phrasebook_pairs
from d2lib.data.tokens.sentences import tokenize
from d2lib.runtime.errors import InputError, fraction, whole_number

PAIR_SETS = ("phrasebook", "tatoeba-fra")


def load_pairs(
    source: Source = "phrasebook",
    target: Source | None = None,
    *,
    encoding: str | None = None,
    header: bool | None = None,
    columns: Columns | None = None,
) -> list[Pair]:
    """The (sentence, translation) pairs of a named set, a table or two aligned files.

    Args:
        source: `phrasebook` (generated, offline), `tatoeba-fra` (downloaded), or a file whose
            lines hold a sentence, a tab and its translation. It may be a `.csv` or a `.gz` file.
        target: A file whose n-th line translates the n-th line of the file `source`.
        encoding: Of the files, if not UTF-8.
        header: Whether the first row names the columns. By default it does if it names languages.
        columns: The names, or the indices from 0, of the sentence and its translation. By
            default the first two, after any that hold ids.

    Blank lines are skipped, and every run of spaces, of any kind, becomes one space.
    """
    return read_pairs(source, target, encoding=encoding, header=header, columns=columns)[0]


def read_pairs(
    source: Source,
    target: Source | None = None,
    *,
    encoding: str | None = None,
    header: bool | None = None,
    columns: Columns | None = None,
    like: Layout | None = None,
) -> tuple[list[Pair], Layout | None]:
    """`load_pairs`, and the columns of a table that it took. By default they are `like` a run's."""
    if target is None and source != "phrasebook":
        path = fetch(str(source)) if source in PAIR_SETS else source
        if not Path(path).expanduser().exists():
            raise InputError(
                f"There is no file {source}. The named pairs are {', '.join(PAIR_SETS)}."
            )
        return read_columns(path, encoding, header, columns, like)
    if not (pairs := read_aligned(source, target, encoding) if target else phrasebook_pairs()):
        raise InputError(f"{source} holds no sentence pairs.")
    return pairs, None


def split_pairs(
    pairs: Sequence[Pair], held_out: float = 0.05, *, at_most: int | None = None, seed: int = 0
) -> tuple[list[Pair], list[Pair]]:
    """Pairs to train on, and pairs whose source sentences training never sees.

    A sentence often has several translations. They all go to the same side, as do sentences that
    differ only in case or spacing: otherwise the held-out score would reward memory.

    Args:
        held_out: The share of the source sentences to hold out; at least one is, unless it is 0.
        at_most: The most source sentences to hold out.
        seed: Decides the split. `set_seed` does not.
    """
    held_out = fraction("held_out", held_out)
    keys = [tuple(tokenize(sentence)) for sentence, _ in checked_pairs(pairs)]
    sentences = sorted(set(keys))
    if held_out and len(sentences) < 2:
        raise InputError("Holding some pairs out needs at least 2 different source sentences.")
    count = min(max(round(held_out * len(sentences)), 1), len(sentences) - 1) if held_out else 0
    if at_most is not None:
        count = min(count, whole_number("at_most", at_most))
    chosen = set(random.Random(whole_number("seed", seed, least=0)).sample(sentences, count))
    train = [pair for pair, key in zip(pairs, keys) if key not in chosen]
    return train, [pair for pair, key in zip(pairs, keys) if key in chosen]


def checked_pairs(pairs: Sequence[Pair]) -> Sequence[Pair]:
    """`pairs`, if it is a list of pairs."""
    if not isinstance(pairs, list | tuple) or any(
        not isinstance(pair, list | tuple) or len(pair) != 2 for pair in pairs
    ):
        raise InputError("pairs must be a list of (sentence, translation), as from load_pairs.")
    return pairs
