"""Byte-pair encoding: tokens between characters and words, learned from a text."""

import gc
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import islice
from operator import itemgetter

from d2lib.data.tokens.merging import Pair, commonest_pairs
from d2lib.data.tokens.vocab import Vocab
from d2lib.runtime.errors import InputError, whole_number

# ASCII, general and CJK punctuation. A letter is whatever is none of these, no digit and no space:
# `\w` would cut a Hindi or Thai word at each vowel sign.
_MARKS = r"!-/:-@\[-`{-~\u2010-\u2027\u3001-\u303f\uff01-\uff0f\uff1a-\uff20"
# A run of letters, digits or marks takes one space before it. Runs end after 32 characters, which
# keeps the work linear on a text without spaces.
_PIECE = re.compile(
    rf" ?(?:[^\s\d{_MARKS}]{{1,32}}|\d{{1,32}}|[{_MARKS}]{{1,32}})|\s{{1,32}}(?!\S)|\s"
)
_WORD_START = re.compile(r" (?<=\S )(?=\S)")  # a single space, where a piece always starts


class BytePairEncoder:
    """Starts from characters, and joins neighbours by a ranked list of `merges`.

    No token crosses the border of a word, a number or a run of punctuation. Nothing is dropped or
    normalised, so the tokens always join to exactly the text.

    Sennrich, Haddow and Birch (2016), Neural Machine Translation of Rare Words with Subword Units.

    >>> bpe = BytePairEncoder.train("low lower lowest", num_merges=3)
    >>> bpe.merges
    [('l', 'o'), ('lo', 'w'), (' ', 'low')]
    >>> BytePairEncoder(bpe.merges).tokenize("slow lows")
    ['s', 'low', ' low', 's']
    """

    def __init__(self, merges: Iterable[Sequence[str]]) -> None:
        if not isinstance(merges, Iterable) or isinstance(merges, str):
            raise InputError("merges must be a list of pairs. To learn them, use train(text, n).")
        self.merges = [_checked_pair(merge) for merge in merges]
        self._ranks: dict[Pair, int] = {}
        for rank, pair in enumerate(self.merges):
            self._ranks.setdefault(pair, rank)

    @classmethod
    def train(cls, text: str, num_merges: int) -> "BytePairEncoder":
        """Merge the commonest pair `num_merges` times, or until no pair occurs twice.

        Among equally common pairs the alphabetically first wins, so the result is repeatable.
        """
        return cls.train_on_pieces(_count_pieces(_checked_text(text)), num_merges)

    @classmethod
    def train_on_pieces(cls, counts: Mapping[str, int], num_merges: int) -> "BytePairEncoder":
        """`train`, from how often each word or other piece occurs."""
        num_merges = whole_number("num_merges", num_merges, least=0)
        with _without_cycle_collection():
            return cls(islice(commonest_pairs(counts), num_merges))

    def tokenize(self, text: str) -> list[str]:
        """The tokens of `text`. A character that no merge knows stays a token of its own."""
        tokens_of = cache(self.tokenize_piece)  # most words come again
        return [token for piece in split_pieces(text) for token in tokens_of(piece)]

    def join(self, tokens: Sequence[str]) -> str:
        """The text that `tokens` spell."""
        return "".join(tokens)

    def vocab(self, text: str) -> Vocab:
        """Ids for every character of `text` and every merged token, the commonest in `text` first.

        `Vocab(bpe.tokenize(text))` would lack a token that `text` always merges further, but that
        another text needs. Here only an unseen character becomes `<unk>`.
        """
        possible = [*set(text), *map("".join, self.merges)]
        return Vocab(dict.fromkeys(possible, 0) | Counter(self.tokenize(text)), tokenizer=self)

    def tokenize_piece(self, piece: str) -> list[str]:
        """The tokens of one piece, whatever characters it has."""
        tokens = list(piece)
        while ranks := [self._ranks[pair] for pair in _pairs(tokens) if pair in self._ranks]:
            tokens = merge_pair(tokens, self.merges[min(ranks)])  # in the order they were learned
        return tokens

    def __repr__(self) -> str:
        return f"BytePairEncoder({len(self.merges)} merges)"


def split_pieces(text: str) -> Iterator[str]:
    """The stretches that merges stay inside.

    >>> list(split_pieces("x = len(ab)"))
    ['x', ' =', ' len', '(', 'ab', ')']
    """
    return map(itemgetter(0), _PIECE.finditer(_checked_text(text)))


def _checked_text(text: object) -> str:
    if not isinstance(text, str):
        raise InputError(f"The text must be a string, not {type(text).__name__}.")
    return text


def _count_pieces(text: str) -> Counter[str]:
    """`Counter(split_pieces(text))`, with each distinct word taken apart only once."""
    words, start = Counter[str](), 0
    while start < len(text):  # in blocks, to bound the memory
        gap = _WORD_START.search(text, start + 1_000_000)
        end = gap.start() if gap else len(text)
        first, *others = _WORD_START.split(text[start:end])
        words[first] += 1
        words.update({f" {word}": count for word, count in Counter(others).items()})
        start = end
    pieces = Counter[str]()
    for word, count in words.items():
        for piece in _PIECE.findall(word):
            pieces[piece] = pieces.get(piece, 0) + count
    return pieces


def merge_pair(tokens: Sequence[str], pair: Pair) -> list[str]:
    """Join each occurrence of `pair`, from left to right.

    >>> merge_pair(["a", "a", "a"], ("a", "a"))
    ['aa', 'a']
    """
    left, right = pair
    merged: list[str] = []
    for token in tokens:
        if token == right and merged and merged[-1] == left:
            merged[-1] = left + right
        else:
            merged.append(token)
    return merged


def _pairs(tokens: Sequence[str]) -> Iterator[Pair]:
    return zip(tokens, tokens[1:])


def _checked_pair(merge: object) -> Pair:
    match merge:
        case [str(left), str(right)] if left and right:
            return left, right
    raise InputError(f"A merge must be a pair of non-empty strings, not {merge!r}.")


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Merging makes a great many small lists and no cycles. Searching for some adds a third."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
