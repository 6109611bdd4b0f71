"""Getting names and numbers through a translator, which has seen only a few of them.

Byte pairs can spell any name, but a model that only ever met Tom has no reason to learn copying.
So training adds pairs with made-up names, and a translation takes its spellings from the source.
"""

import random
from collections.abc import Collection, Container, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from d2lib.data.pairs.batches import PairBatches
from d2lib.data.pairs.files import Pair
from d2lib.data.tokens.sentences import cased_tokens, tokenize
from d2lib.data.tokens.subwords import SubwordTokenizer
from d2lib.data.tokens.vocab import Vocab

RENAMED = 0.12  # made-up pairs for each real one
NUMBERS = 0.25  # the share of the made-up pairs that have a number


class Template(NamedTuple):
    """A pair in which `word` stands on both sides."""

    source: list[str]
    target: list[str]
    word: str


class RenamingBatches(PairBatches):
    """`PairBatches`, with more pairs in each pass: real ones, whose name or number is made up.

    `vocab` serves both languages. `names` are the words that the target writes with a capital, and
    `words` all those of the source.
    """

    def __init__(
        self,
        pairs: Sequence[Pair],
        vocab: Vocab,
        names: Container[str],
        words: Collection[str],
        *sizes: int,
        **options: Any,
    ) -> None:
        super().__init__(pairs, vocab, vocab, *sizes, **options)
        assert isinstance(vocab.tokenizer, SubwordTokenizer)
        self.pieces, self.words = vocab.tokenizer.pieces, words
        self.stems = sorted(word for word in words if word.isalpha() and 2 < len(word) < 12)
        self.letters = sorted(set("".join(self.stems)))
        self.named: list[Template] = []
        self.numbered: list[Template] = []
        for source, target in (map(tokenize, pair) for pair in pairs):
            fits = max(len(source), len(target)) < self.max_len // 2
            for word in sorted(set(source) & set(target)) if fits else []:
                if word[0].isdigit():
                    self.numbered.append(Template(source, target, word))
                elif word in names and len(word) > 2 and self.stems:
                    self.named.append(Template(source, target, word))
        self.num_renamed = min(int(RENAMED * self.num_pairs), 5 * len(self.named + self.numbered))

    def __len__(self) -> int:
        return -(-(self.num_pairs + self.num_renamed) // self.batch_size)

    def _next_pass(self) -> tuple[list[list[int]], list[list[int]]]:
        sources, targets = map(list, super()._next_pass())
        vocab = self.src_vocab
        for _ in range(self.num_renamed):
            is_number = self.numbered and (not self.named or random.random() < NUMBERS)
            *sides, old = random.choice(self.numbered if is_number else self.named)
            new = self._number_like(old) if is_number else self._name()
            source, target = (
                vocab[[p for word in side for p in self.pieces(new if word == old else word)]]
                for side in sides
            )
            sources.append(source)
            targets.append([vocab.bos, *target, vocab.eos])
        return sources, targets

    def _number_like(self, number: str) -> str:
        if number.isdigit():
            return str(random.randrange(2, 10 ** random.randint(2, 5)))
        return "".join(random.choice("0123456789") if c.isdigit() else c for c in number)

    def _name(self) -> str:
        """The start of one word and the end of another, often with a stray letter between."""
        first, second = random.choices(self.stems, k=2)
        stray = random.choice(self.letters) * (random.random() < 0.5)
        name = first[: random.randint(1, 4)] + stray + second[-random.randint(1, 4) :]
        return name + random.choice(self.letters) if name in self.words else name


def with_source_spellings(
    words: list[str], sentence: str, source_words: Container[str], target_words: Container[str]
) -> list[str]:
    """A translation's `words`, with the names and numbers of `sentence` written as they are there.

    The model reads lower case, and may slip as it copies a name that is new to it.

    >>> with_source_spellings(["zoe", "est", "là"], "Zoë is here", {"is", "here"}, {"est", "là"})
    ['Zoë', 'est', 'là']
    """
    copied = set(tokenize(sentence))
    for i, name in enumerate(cased_tokens(sentence)):
        is_new, is_number = name.lower() not in source_words, name[0].isdigit()
        if not is_number and (name == name.lower() or not (is_new or i > 0 and len(name) > 1)):
            continue
        found = [name.lower()]
        if is_new and name.lower() not in words:
            made_up = [w for w in words if w.lower() not in copied and w not in target_words]
            found = get_close_matches(name.lower(), made_up, n=1, cutoff=0.5)
        words = [name if word in found else word for word in words]
    return words
