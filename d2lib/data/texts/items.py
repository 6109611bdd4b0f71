"""Lists with one item on each line, such as names."""

import base64
import hashlib
import random
from collections.abc import Iterable, Sequence

from d2lib.data.texts.corpus import HELD_OUT
from d2lib.runtime.errors import InputError

MOST_ITEMS, LONGEST_ITEM = 1_500_000, 1000  # characters
FINGERPRINT = 6  # bytes


def items_of(text: str) -> list[str]:
    """The lines that are not blank, without the spaces around them."""
    items = list(filter(None, map(str.strip, text.split("\n"))))
    if len(items) > MOST_ITEMS:
        raise InputError(f"A list may have {MOST_ITEMS:,} lines, and this has {len(items):,}.")
    if long := next((item for item in items if len(item) > LONGEST_ITEM), None):
        raise InputError(
            f"The line that starts {long[:20]!r} is over {LONGEST_ITEM:,} characters long. "
            "--lines is for lists of short items."
        )
    return items


def split_items(items: Sequence[str]) -> tuple[list[str], list[str]]:
    """Items to train on, and a random tenth to hold out. All copies of one go to the same side."""
    different = sorted({item.casefold() for item in items})
    if len(different) < 2:
        raise InputError(f"A list needs 2 different lines or more, and this has {len(different)}.")
    chosen = set(random.Random(0).sample(different, max(round(HELD_OUT * len(different)), 1)))
    train = [item for item in items if item.casefold() not in chosen]
    return train, [item for item in items if item.casefold() in chosen]


class SeenItems:
    """Tells whether an item was in a list, from short hashes: a run does not hold the list itself.

    >>> seen = SeenItems(SeenItems.pack(["emma", "ava"]))
    >>> "Emma" in seen, "eva" in seen
    (True, False)
    """

    def __init__(self, packed: str) -> None:
        data = base64.b64decode(packed)
        self.hashes = {data[i : i + FINGERPRINT] for i in range(0, len(data), FINGERPRINT)}

    @staticmethod
    def pack(items: Iterable[str]) -> str:
        return base64.b64encode(b"".join(sorted(set(map(_fingerprint, items))))).decode()

    def __contains__(self, item: object) -> bool:
        return _fingerprint(str(item)) in self.hashes


def _fingerprint(item: str) -> bytes:
    letters = "".join(item.casefold().split())  # a word model spaces its punctuation its own way
    return hashlib.blake2b(letters.encode(errors="replace"), digest_size=FINGERPRINT).digest()
