"""Files of sorted lines. Their end is unlike their start, so it cannot be what is held out."""

import re
from itertools import pairwise

import numpy as np

LEAST_LINES, MOST_COMPARED = 100, 2000
LONGEST_PASSAGE = 50  # lines
NOT_LETTERS = re.compile(r"[\W\d_]+")


def is_sorted(text: str) -> bool:
    """Whether the lines go by the alphabet or by length, up or down, with some exceptions.

    Only letters count for the alphabet: lines that start with their date or number tell a story.
    """
    lines = [line for line in text.split("\n") if line.strip()]
    lines = list(dict.fromkeys(lines[:: len(lines) // MOST_COMPARED + 1]))
    if len(lines) < LEAST_LINES:
        return False
    letters = [NOT_LETTERS.sub("", line.casefold()) for line in lines]
    steps = [before < after for before, after in pairwise(letters) if before != after]
    if len(steps) >= len(lines) / 2 and not 0.1 < np.mean(steps) < 0.9:
        return True
    # Lengths are compared by their ranks, since the file may have counted words, or bytes.
    lengths = np.array([len(line) for line in lines])
    ranks = np.searchsorted(np.sort(lengths), lengths)
    is_varied = lengths.max() >= 2 * lengths.min()  # more than a counter that gains a digit
    return is_varied and abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) > 0.8


def split_sorted(text: str) -> tuple[str, str]:
    """The text without every tenth passage, and those passages."""
    lines = text.removesuffix("\n").split("\n")
    passage = min(len(lines) // LEAST_LINES, LONGEST_PASSAGE)
    sides: tuple[list[str], list[str]] = [], []
    for number, line in enumerate(lines):
        sides[number // passage % 10 == 5].append(line)
    train, held_out = ("\n".join([*side, ""]) for side in sides)
    return train, held_out
