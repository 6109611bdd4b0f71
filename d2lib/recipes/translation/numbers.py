"""Keeping a sentence's numbers. A translation with a wrong number reads well, and is false."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import product

from d2lib.data.pairs.files import Pair

# Digits with any marks between them, as in 2,200.5 and 10:30. French groups thousands with spaces.
NUMBER = re.compile(r"\d{1,3}(?:[ \u00a0\u202f]\d{3}(?!\d))+(?:[.,]\d+)?|\d+(?:[.,:]\d+)*")


def keeps_numbers(pairs: Sequence[Pair]) -> bool:
    """Whether these translations copy numbers. Sums, dates or numbers spelled out do not."""
    sides = [list(map(_numbers, pair)) for pair in pairs]
    copied = [source == target for source, target in sides if source]
    invented = sum(bool(target) for source, target in sides if not source)
    return sum(copied) >= 0.6 * (len(copied) + invented)


def with_source_numbers(translation: str, sentence: str) -> str:
    """`translation`, with each number that the model has garbled put back as `sentence` has it.

    >>> with_source_numbers("Il a 221 tasses et 777 clés.", "He has 12 cups and 7 keys.")
    'Il a 12 tasses et 7 clés.'
    """
    if NUMBER.search(sentence) and not any(map(str.isalpha, sentence)):
        return sentence.strip()  # there is nothing to translate
    wanted, written = NUMBER.findall(sentence), list(NUMBER.finditer(translation))
    if len(wanted) == 1 and len(written) > 1:  # one long number may have fallen into pieces
        whole = translation[written[0].start() : written[-1].end()]
        if not any(map(str.isalpha, whole)) and _digits(whole) != _digits(wanted[0]):
            return translation.replace(whole, wanted[0])
    if len(wanted) != len(written):
        return translation
    # The most alike are paired first, since a language may put the numbers in another order.
    pairs = sorted(
        product(range(len(written)), range(len(wanted))),
        key=lambda at: (-_likeness(written[at[0]][0], wanted[at[1]]), abs(at[0] - at[1])),
    )
    source_of: dict[int, int] = {}
    for i, j in pairs:
        if i not in source_of and j not in source_of.values():
            source_of[i] = j
    for i, match in reversed(list(enumerate(written))):
        if _digits(match[0]) != _digits(number := wanted[source_of[i]]):
            translation = translation[: match.start()] + number + translation[match.end() :]
    return translation


def has_same_numbers(translation: str, sentence: str) -> bool:
    """Whether the numbers of `sentence` arrived, and no others. Without any, "two" may be 2."""
    return not _numbers(sentence) or _numbers(sentence) == _numbers(translation)


def _numbers(text: str) -> Counter[str]:
    return Counter(map(_digits, NUMBER.findall(text)))


def _digits(number: str) -> str:
    """1,200.5 in English is 1 200,5 in French."""
    return re.sub(r"\D", "", number)


def _likeness(first: str, second: str) -> float:
    return SequenceMatcher(None, _digits(first), _digits(second)).ratio()
