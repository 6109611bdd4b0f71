"""Text to tokens and back: one interface for characters, words and byte pairs."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from d2lib.data.tokens.sentences import TextStyle, detokenize, tokenize

END_OF_LINE = "\n"


class Tokenizer(Protocol):
    """What a model needs to read and write text. A `BytePairEncoder` is one too."""

    def tokenize(self, text: str) -> Sequence[str]:
        """The tokens of `text`."""

    def join(self, tokens: Sequence[str]) -> str:
        """The text that `tokens` spell."""


class CharacterTokenizer:
    """Each character is a token."""

    def tokenize(self, text: str) -> Sequence[str]:
        return text  # a string is a sequence of its characters, and far smaller than their list

    def join(self, tokens: Sequence[str]) -> str:
        return "".join(tokens)


@dataclass(frozen=True)
class WordTokenizer:
    r"""Words and punctuation in lower case, as from `tokenize`. The end of a line is a token too.

    Attributes:
        pretokenized: The text has a space between any two tokens already, as the Penn Treebank
            and WikiText do. It is cut there, and nothing else is changed.
        style: How `join` writes capitals and punctuation.

    >>> WordTokenizer().tokenize("Go, then.\nNo!")
    ['go', ',', 'then', '.', '\n', 'no', '!']
    >>> WordTokenizer().join(["go", ",", "then", ".", "\n", "no", "!"])
    'Go, then.\nNo!'
    """

    pretokenized: bool = False
    style: TextStyle = field(default_factory=TextStyle)

    @classmethod
    def learn(cls, text: str) -> "WordTokenizer":
        """The tokenizer that suits `text`. One with `<unk>` among its words is pretokenized."""
        if re.search(r"(?<!\S)<unk>(?!\S)", text):
            return cls(pretokenized=True)
        return cls(style=TextStyle.learn(text[:500_000].split(END_OF_LINE)))

    def tokenize(self, text: str) -> list[str]:
        split = str.split if self.pretokenized else tokenize
        lines = text.split(END_OF_LINE)
        return [token for line in lines for token in (*split(line), END_OF_LINE)][:-1]

    def join(self, tokens: Sequence[str]) -> str:
        lines: list[list[str]] = [[]]
        for token in tokens:
            if token == END_OF_LINE:
                lines.append([])
            else:
                lines[-1].append(token)
        return END_OF_LINE.join(
            " ".join(line) if self.pretokenized else detokenize(line, self.style) for line in lines
        )


def tokenizer_for(tokens: Iterable[str]) -> Tokenizer:
    """How to read and write with a vocabulary that does not name its tokenizer.

    >>> tokenizer_for(["<unk>", "the", "time"]).join(["the", "time"])
    'the time'
    """
    tokens = [token for token in tokens if not re.fullmatch("<[a-z]{3}>", token)]
    # Characters and byte pairs carry their own spaces. Words do not.
    if all(len(token) == 1 for token in tokens) or any(token[:1] == " " for token in tokens):
        return CharacterTokenizer()
    # `str.split` leaves capitals and commas on the words, and `tokenize` does not.
    as_split = any(token != token.lower() or re.search(r"\w,$", token) for token in tokens)
    return WordTokenizer(as_split, TextStyle(capital_first=False))
