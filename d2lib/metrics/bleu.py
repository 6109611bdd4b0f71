"""BLEU (Papineni et al., 2002): how many of a translation's n-grams a reference has too."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from d2lib.data.tokens.sentences import HAN, UNSPACED
from d2lib.metrics.bleu_tokenizers import TOKENIZERS
from d2lib.runtime.errors import InputError, fraction, one_of, whole_number

MAX_ORDER = 4


class BleuCounts(NamedTuple):
    """All that BLEU keeps of a corpus. `matches` and `totals` are for 1- to 4-grams."""

    matches: list[int]
    totals: list[int]
    reference_length: int

    @property
    def brevity_penalty(self) -> float:
        length = self.totals[0]
        return min(1.0, math.exp(1 - self.reference_length / length)) if length else 0.0

    def score(self, smooth: bool = False) -> float:
        """BLEU, from 0 to 100.

        One order without a match makes it 0. With `smooth`, the first such order counts as half
        a match and the next as a quarter (method 3 of Chen and Cherry, 2014).
        """
        if not self.matches[0] or not all(self.totals) or not (smooth or all(self.matches)):
            return 0.0
        log_precision, stand_in = 0.0, 1.0
        for matches, total in zip(self.matches, self.totals):
            if not matches:
                stand_in /= 2
            log_precision += math.log((matches or stand_in) / total) / MAX_ORDER
        return 100 * self.brevity_penalty * math.exp(log_precision)


def corpus_bleu(hypotheses: Sequence[str], references: Sequence[str]) -> float:
    r"""BLEU, from 0 to 100, of sentences whose tokens are separated by spaces. No smoothing.

    .. math:: 100 \, \min(1, e^{1 - r/c}) \, (p_1 p_2 p_3 p_4)^{1/4}

    :math:`p_n` is the share of the hypotheses' n-grams that match, each reference n-gram being
    used at most once; :math:`c` and :math:`r` are the total lengths of hypotheses and references.

    >>> round(corpus_bleu(["le chat noir dort ici"], ["le chat noir dort là"]), 1)
    66.9
    """
    return bleu_counts(hypotheses, references).score()


def bleu_counts(hypotheses: Sequence[str], references: Sequence[str]) -> BleuCounts:
    """The counts behind `corpus_bleu`.

    >>> bleu_counts(["le le le chat"], ["le chat dort"])
    BleuCounts(matches=[2, 1, 0, 0], totals=[4, 3, 2, 1], reference_length=3)
    """
    return _summed(_count_table(hypotheses, references, "none"))


def text_bleu(
    hypotheses: Sequence[str], references: Sequence[str], *, tokenizer: str | None = None
) -> float:
    """BLEU of readable text: the figure of `sacrebleu --lowercase --tokenize TOKENIZER`.

    `tokenizer` is `13a`, `zh` or `char`; by default, what `bleu_tokenizer` finds for `references`.

    >>> text_bleu(["Le chat dort ici."], ["le chat dort ici ."])
    100.0
    """
    return _summed(_count_table(hypotheses, references, tokenizer)).score(smooth=True)


def bleu_interval(
    hypotheses: Sequence[str],
    references: Sequence[str],
    *,
    readable: bool = True,
    confidence: float = 0.95,
    num_samples: int = 1000,
    seed: int = 0,
) -> tuple[float, float]:
    """How far BLEU might move on another test set of this size (the bootstrap; Koehn, 2004).

    It scores `num_samples` sets drawn from these sentences with replacement, and returns the
    range of the middle `confidence` of the scores. They are `text_bleu` scores, or those of
    `corpus_bleu` if not `readable`. The luck of training is not in this interval.
    """
    confidence = fraction("confidence", confidence)
    rng = np.random.default_rng(whole_number("seed", seed, least=0))
    table = _count_table(hypotheses, references, None if readable else "none")
    scores = [
        _summed(table[rng.integers(len(table), size=len(table))]).score(smooth=readable)
        for _ in range(whole_number("num_samples", num_samples))
    ]
    low, high = np.quantile(scores, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


def bleu_tokenizer(references: Sequence[str]) -> str:
    """sacreBLEU's name for the tokens that suit these references.

    `13a` splits punctuation off words. Where most letters are of a script without spaces, it
    would see each sentence as one word: `zh` is for Chinese, and `char` for the others.
    """
    letters = "".join(filter(str.isalpha, "".join(_sentences("references", references))))
    unspaced = len(re.findall(f"[{UNSPACED}]", letters))
    # One such character is worth a few letters, or "我是Thomas" would count as English.
    if 3 * unspaced <= len(letters) - unspaced:
        return "13a"
    return "zh" if len(re.findall(f"[{HAN}]", letters)) > 0.9 * unspaced else "char"


def _count_table(
    hypotheses: Sequence[str], references: Sequence[str], tokenizer: str | None
) -> np.ndarray:
    """A row for each sentence: four counts of matches, four totals, the reference's length."""
    hypotheses = _sentences("hypotheses", hypotheses)
    references = _sentences("references", references)
    if len(hypotheses) != len(references):
        raise InputError(
            f"There are {len(hypotheses)} hypotheses and {len(references)} references. "
            "Each hypothesis needs one reference."
        )
    split = TOKENIZERS[one_of("tokenizer", tokenizer or bleu_tokenizer(references), TOKENIZERS)]
    rows = []
    for hypothesis, reference in zip(map(split, hypotheses), map(split, references)):
        orders = [(_ngrams(hypothesis, n), _ngrams(reference, n)) for n in range(1, MAX_ORDER + 1)]
        # `&` keeps the smaller count of each n-gram, so repeating a right word earns nothing.
        matches = [(written & wanted).total() for written, wanted in orders]
        rows.append([*matches, *(written.total() for written, _ in orders), len(reference)])
    return np.array(rows, np.int64).reshape(-1, 2 * MAX_ORDER + 1)


def _ngrams(tokens: list[str], n: int) -> Counter[tuple[str, ...]]:
    # Tuples, not joined strings: "ab c" must not match "a bc".
    return Counter(tuple(tokens[i : i + n]) for i in range(len(tokens) - n + 1))


def _summed(table: np.ndarray) -> BleuCounts:
    sums = table.sum(axis=0).tolist()
    return BleuCounts(sums[:MAX_ORDER], sums[MAX_ORDER:-1], sums[-1])


def _sentences(name: str, sentences: Sequence[str]) -> list[str]:
    listed = [] if isinstance(sentences, str) else list(sentences)
    if not listed or not all(isinstance(sentence, str) for sentence in listed):
        raise InputError(f"{name} must be a list of one or more strings, one for each sentence.")
    return listed
