"""Holding out text that a model cannot have learned by heart."""

import math
import re
from typing import NamedTuple

import numpy as np

from d2lib.data.texts.cleaning import is_benchmark
from d2lib.data.texts.corpus import HELD_OUT, split_corpus
from d2lib.data.tokens.sentences import UNSPACED

BLOCK = 16  # characters; each block is judged as a whole
SHORTEST = 3  # blocks; less than this is a common phrase, not a passage
LONGEST_EDIT = 2  # blocks that may differ inside a repeated passage
ENOUGH = 10_000  # held-out characters
CHUNK = 1 << 16  # letters that are hashed at a time


class TextSplit(NamedTuple):
    train: str
    held_out: str  # empty, if too little of the text is new to hold any out
    repeated: int  # how many characters after the training part are left out


def hold_out(
    text: str, least_train: int = 0, *, cut: int | None = None, whole_words: bool = False
) -> TextSplit:
    """The start of a text to train on, and those passages of its end that are new.

    The `cut` is at 90% by default. Where the end mostly repeats what came before, it moves back
    until a tenth of the new text lies behind it, unless that leaves under `least_train` characters.
    With `whole_words`, no word is cut in two.
    """

    def border(place: int) -> int:
        return word_start(text, place) if whole_words else place

    cut = len(split_corpus(text)[0]) if cut is None else cut
    if is_benchmark(text) or not (repeated := repeated_blocks(text)).any():
        return TextSplit(text[: border(cut)], text[border(cut) :], 0)
    new_after = np.cumsum(~repeated[::-1], dtype="int32")[::-1]  # new blocks from each one on
    wanted = min(HELD_OUT * new_after[0], ENOUGH / BLOCK)
    if new_after[min(cut // BLOCK, len(new_after) - 1)] < wanted / 2:
        cut = BLOCK * int(np.flatnonzero(new_after >= wanted)[-1])
    if cut < least_train:
        return TextSplit(text, "", 0)
    spans, cut = _runs(~repeated) * BLOCK, border(cut)
    held_out = "".join(text[max(border(start), cut) : border(stop)] for start, stop in spans)
    return TextSplit(text[:cut], held_out, len(text) - cut - len(held_out))


def new_passages(train: str, valid: str) -> str:
    """The passages of `valid` that `train` does not have. A published benchmark stays whole."""
    if is_benchmark(train):
        return valid
    if valid.strip() in train:
        return ""
    train += " " * (-len(train) % BLOCK)
    repeated = repeated_blocks(train + valid, before=len(train))[len(train) // BLOCK :]
    spans = _runs(~repeated) * BLOCK
    return "".join(valid[word_start(valid, a) : word_start(valid, b)] for a, b in spans)


def word_start(text: str, place: int) -> int:
    """`place`, moved back to the start of its word, if there is a space close before it."""
    if place >= len(text):
        return len(text)
    space = max(text.rfind(mark, max(place - 40, 0), place) for mark in " \n")
    return place if space < 0 else space + 1


def repeated_blocks(text: str, before: int | None = None) -> np.ndarray:
    """For each `BLOCK` characters, whether they lie in a passage that came earlier.

    Case, spacing and punctuation do not count, and a word may be changed here and there. With
    `before`, only a passage that first came before that character counts.
    """
    codes = _letter_codes(text)
    counts = np.count_nonzero(codes.reshape(-1, BLOCK), axis=1).astype(np.uint8)
    ends = np.cumsum(
        counts, dtype=np.int32
    )  # how many letters there are up to the end of each block
    # A match must be too long to happen by chance. In Chinese, a character says twice as much.
    length = int(np.clip(4 * math.log10(len(text) + 1), 20, 32))
    if len(re.findall(f"[{UNSPACED}]", text[:10_000])) > len(text[:10_000]) / 4:
        length //= 2
    letters_before = None if before is None else np.count_nonzero(codes[:before])
    codes = codes[codes != 0]
    starts = _repeated_shingles(codes, length, letters_before)
    repeated = np.zeros(len(ends), bool)
    for offset in range(length // 4, length - length // 4 + 1, length // 4):
        repeated[np.searchsorted(ends, starts + offset, side="right")] = True
    # Blocks without letters, such as a rule or an indent, neither part a passage nor make one.
    matched = repeated[counts > 0]
    flags = matched.copy()
    for start, stop in _runs(~flags):
        flags[start:stop] = stop - start <= LONGEST_EDIT and start > 0 and flags[start - 1]
    for start, stop in _runs(flags):
        flags[start:stop] = matched[start:stop].sum() >= SHORTEST
    return flags[np.maximum(np.cumsum(counts > 0) - 1, 0)] if len(flags) else repeated


def _letter_codes(text: str) -> np.ndarray:
    """A byte for each character, padded to whole blocks: 0 for all but letters and digits."""
    sample = text[:100_000]
    worded = sum(map(str.isalnum, sample)) > len(sample) / 5  # or else, every character counts
    table = {
        ord(c): ord(c.lower()[0]) % 251 + 1 if c.isalnum() or not worded else 0 for c in set(text)
    }
    codes = text.translate(table).encode("latin-1") + bytes(-len(text) % BLOCK)
    return np.frombuffer(codes, np.uint8)


def _repeated_shingles(letters: np.ndarray, length: int, before: int | None) -> np.ndarray:
    """Where those runs of `length` letters start that occur earlier too, or `before` a place.

    In a long text it looks at a sample. Chosen by hash, that has every copy of a run or none.
    """
    one_in = np.uint64(1 + min(len(letters) // 1_000_000, 7))
    hashes, places = [np.zeros(0, np.uint64)], [np.zeros(0, np.int32)]
    for start in range(0, len(letters) - length + 1, CHUNK):
        piece = letters[start : start + CHUNK + length - 1].astype(np.uint64)
        found = np.zeros(len(piece) - length + 1, np.uint64)
        for i in range(length):  # FNV-1a, for all the runs at once
            found ^= piece[i : i + len(found)]
            found *= np.uint64(0x100000001B3)
        kept = np.flatnonzero((found >> np.uint64(24)) % one_in == 0)
        hashes.append(found[kept])
        places.append((start + kept).astype(np.int32))
    found, starts = np.concatenate(hashes), np.concatenate(places)
    del hashes, places
    if before is not None:
        return starts[starts >= before][np.isin(found[starts >= before], found[starts < before])]
    order = np.argsort(found, kind="stable")  # so the first of equal runs stays first
    found.sort()
    return starts[order[1:][found[1:] == found[:-1]]]


def _runs(flags: np.ndarray) -> np.ndarray:
    """(start, stop) of each run of true values."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
