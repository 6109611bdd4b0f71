"""Byte pairs inside the words of a sentence: a translator's tokens."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from string import ascii_lowercase, digits

from d2lib.data.tokens.bpe import BytePairEncoder
from d2lib.data.tokens.sentences import tokenize
from d2lib.data.tokens.vocab import Vocab


class SubwordTokenizer:
    """`tokenize`'s words, cut into byte pairs. The first piece of a word starts with a space.

    >>> subwords = SubwordTokenizer.train({"low": 5, "slow": 1}, num_merges=3)
    >>> subwords.tokenize("Lower!")
    [' low', 'e', 'r', ' ', '!']
    """

    def __init__(self, merges: Iterable[Sequence[str]]) -> None:
        self.encoder = BytePairEncoder(merges)
        self._pieces = lru_cache(maxsize=200_000)(self.encoder.tokenize_piece)

    @classmethod
    def train(cls, word_counts: Mapping[str, int], num_merges: int) -> "SubwordTokenizer":
        """Numbers stay single digits, so that one never seen is spelled like all the others."""
        pieces = {" " + word: n for word, n in word_counts.items() if not word[0].isdigit()}
        return cls(BytePairEncoder.train_on_pieces(pieces, num_merges).merges)

    def pieces(self, word: str) -> list[str]:
        """The tokens of one word."""
        longest = 32  # the work grows with the square of a piece's length
        text = " " + word
        parts = (text[start : start + longest] for start in range(0, len(text), longest))
        return [piece for part in parts for piece in self._pieces(part)]

    def tokenize(self, text: str) -> list[str]:
        return [piece for word in tokenize(text) for piece in self.pieces(word)]

    def join(self, tokens: Sequence[str]) -> str:
        """The words, with a space between each two."""
        return "".join(tokens).strip()

    def vocab(self, word_counts: Mapping[str, int]) -> Vocab:
        """Ids for every piece that these words, or any of a to z and 0 to 9, can be cut into."""
        characters = {" ", *ascii_lowercase, *digits, *"".join(word_counts)}
        counts = Counter(dict.fromkeys([*characters, *map("".join, self.encoder.merges)], 0))
        for word, count in word_counts.items():
            for piece in self.pieces(word):
                counts[piece] += count
        return Vocab(counts, use_special_tokens=True, tokenizer=self)

    def __reduce__(self) -> tuple:
        return type(self), (self.encoder.merges,)  # a copy starts with an empty cache
