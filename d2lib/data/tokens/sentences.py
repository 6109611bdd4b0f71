"""Sentences to tokens, and tokens back to readable sentences."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any

from d2lib.runtime.errors import InputError

# Scripts that put no space between words: Thai, Lao, Myanmar, Khmer, kana and Chinese characters.
HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff" + HAN
_TAKES_NO_SPACE = re.compile(f"[{UNSPACED}\u3001-\u303f\uff01-\uff65]")  # with their punctuation

# Curly apostrophes and typographic hyphens become plain ones; invisible characters go.
_PLAIN = str.maketrans("\u2019\u02bc\u2010\u2011", "''--", "\u00ad\u200b\u2060\ufeff")
_CLITIC = "(?i:s|t|m|d|re|ve|ll)"  # English: don 't, I 'm, Tom 's
_QUOTES = "\"'"  # these open and close with the same character
_SENTENCE_ENDS = {".", "!", "?"}
_ENDING = re.compile(r"(?<![.!?…])[.!?…]+(?:[\"”)]|\s?»)*\s+|[。！？]+[」”]*\s*")
_ABBREVIATION = re.compile(r"(?:\b(?i:mrs?|ms|dr|st|prof|mme|vs|etc|mt)|\b[A-HJ-Z]|\.\w|^\d\d?)$")


@cache
def _token_pattern() -> re.Pattern[str]:
    # `\w` leaves out combining marks, and would cut a Hindi word at each vowel sign.
    marks = "".join(c for c in map(chr, range(0x10000)) if unicodedata.category(c)[0] == "M")
    letter = rf"(?:(?![{UNSPACED}])[\w{marks}\u200c\u200d])"
    return re.compile(
        rf"""
          <unk>
        | \d+(?:[.,:]\d+)+{letter}*                         # 3.14 and 7:30 stay whole
        | (?:[^\W\d_{UNSPACED}]\.){{2,}}(?!{letter})        # and so does p.m.
        | (?<={letter})'{_CLITIC}(?!{letter})               # the 't of don't
        | (?:(?<={letter})-)?{letter}+                      # a word, or the -ce of est-ce,
          (?:'(?={letter})(?!{_CLITIC}(?!{letter})))?       # with the apostrophe of l'eau
        | \.{{2,}}
        | \S[{marks}]*                                      # any other character stands alone
        """,
        re.VERBOSE,
    )


def _plain(sentence: str) -> str:
    if not isinstance(sentence, str):
        raise InputError(f"A sentence must be a string, not {type(sentence).__name__}.")
    return unicodedata.normalize("NFC", sentence.translate(_PLAIN))


def tokenize(sentence: str) -> list[str]:
    """A sentence's words and punctuation, in lower case.

    It has no settings, so translation cannot prepare a sentence otherwise than training did. An
    apostrophe or a hyphen stays on its token, and tells `detokenize` which side takes no space.
    In a script without spaces, each character is a token.

    >>> tokenize("Est-ce l’heure ? I don't know.")
    ['est', '-ce', "l'", 'heure', '?', 'i', 'don', "'t", 'know', '.']
    """
    return [token.lower() for token in cased_tokens(sentence)]


def cased_tokens(sentence: str) -> list[str]:
    """`tokenize`'s tokens, with the capitals that they have in the sentence."""
    tokens: list[str] = []
    find = _token_pattern().findall
    for word in _plain(sentence).split():  # most are plain letters, which need no pattern
        tokens += [word] if word.isascii() and word.isalpha() else find(word)
    return tokens


@dataclass(frozen=True)
class TextStyle:
    """What `tokenize` forgets about a language: spaces around punctuation, and capitals.

    >>> french = TextStyle.learn(["Viens, Tom !", "Où est Tom ?"])
    >>> detokenize(["tom", "?", "viens", "!"], french)
    'Tom ? Viens !'
    """

    no_space_before: str = ".,!?:;%)]}»”…/"
    no_space_after: str = "([{«“¿¡$£#/"
    capitals: Mapping[str, str] = field(default_factory=dict)  # "tom" -> "Tom"
    capital_first: bool = True

    @classmethod
    def learn(cls, sentences: Iterable[str]) -> "TextStyle":
        """The commonest way in which these sentences write each token."""
        before: Counter[str] = Counter()  # a vote for no space is +1, a vote for a space -1
        after: Counter[str] = Counter()
        spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
        capital_first = 0
        for sentence in sentences:
            pieces = list(_token_pattern().finditer(_plain(sentence)))
            tokens = [piece[0] for piece in pieces]
            starts = _sentence_starts(tokens)
            for i, token in enumerate(tokens):
                if i in starts:
                    capital_first += token[0].isupper() - token[0].islower()
                else:  # a capital at the start of a sentence says nothing about the word
                    spellings[token.lower()][token] += 1
            for left, right in zip(pieces, pieces[1:]):
                vote = 1 if left.end() == right.start() else -1
                if _is_symbol(right[0]) and not _is_symbol(left[0]):
                    before[right[0][0]] += vote
                elif _is_symbol(left[0]) and not _is_symbol(right[0]):
                    after[left[0][0]] += vote
        usual = {token: seen.most_common(1)[0][0] for token, seen in spellings.items()}
        return cls(
            _elected(before, cls.no_space_before),
            _elected(after, cls.no_space_after),
            {token: written for token, written in usual.items() if written != token},
            capital_first > 0,
        )

    def to_dict(self) -> dict[str, Any]:
        """The style as plain values, to save as JSON."""
        return asdict(self)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "TextStyle":
        return cls(**saved)


def detokenize(tokens: Sequence[str], style: TextStyle | None = None) -> str:
    """Tokens as readable text. Without a `style`, punctuation is spaced as in English.

    >>> detokenize(["est", "-ce", "l'", "heure", "?"])
    "Est-ce l'heure?"
    """
    style = style or TextStyle()
    starts = _sentence_starts(tokens)
    open_quotes: set[str] = set()
    text, held = [], True  # held: the last token takes no space after it
    for i, token in enumerate(tokens):
        joins, holds = _attachment(token, style)
        if len(token) == 1 and token in _QUOTES:
            opens = token not in open_quotes and token in tokens[i + 1 :]
            open_quotes = open_quotes | {token} if opens else open_quotes - {token}
            joins, holds = not opens, opens
        written = style.capitals.get(token, token)
        if style.capital_first and i in starts:
            written = _with_capital(written)
        text.append(written if held or joins else " " + written)
        held = holds
    return "".join(text)


def _attachment(token: str, style: TextStyle) -> tuple[bool, bool]:
    """Whether the token touches the one before it, and the one after it."""
    if _TAKES_NO_SPACE.match(token):
        return True, True
    if _is_symbol(token):
        return token[0] in style.no_space_before, token[0] in style.no_space_after
    return token.startswith(("'", "-")), token.endswith("'")


def _is_symbol(token: str) -> bool:
    return bool(token) and not any(map(str.isalnum, token))


def _sentence_starts(tokens: Sequence[str]) -> set[int]:
    """Where the first word of each sentence is."""
    starts, waiting = set(), True
    for i, token in enumerate(tokens):
        if waiting and not _is_symbol(token):
            starts.add(i)
            waiting = False
        waiting = waiting or token in _SENTENCE_ENDS
    return starts


def _with_capital(word: str) -> str:
    capital = word[:1].title() + word[1:]
    return capital if capital.lower() == word.lower() else word  # the capital of ß is two letters


def _elected(votes: Counter[str], default: str) -> str:
    """The symbols voted in, and those of `default` that were not voted out."""
    chosen = {symbol for symbol, count in votes.items() if count > 0}
    return "".join(sorted(chosen | {symbol for symbol in default if votes[symbol] >= 0}))


def split_sentences(line: str) -> list[str]:
    """The sentences of a line. A point after an abbreviation, an initial or a number ends none.

    >>> split_sentences('Mr. Li came at 5 p.m. today. "Why?" he asks. Go!')
    ['Mr. Li came at 5 p.m. today.', '"Why?" he asks.', 'Go!']
    """
    sentences, start = [], 0
    for end in _ENDING.finditer(line):
        before, after = (
            line[max(start, end.start() - 12) : end.start()],
            line[end.end() : end.end() + 1],
        )
        is_plain = end[0].strip() in (".", "!", "?")
        abbreviated = end[0][0] == "." and _ABBREVIATION.search(before)
        if after and not abbreviated and (is_plain or not after.islower()):
            sentences.append(line[start : end.end()].strip())
            start = end.end()
    return [*sentences, line[start:].strip()]
