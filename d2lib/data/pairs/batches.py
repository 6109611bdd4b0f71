"""Sentence pairs as padded batches of ids."""

import math
import sys
from collections.abc import Iterator, Sequence

import mxnet as mx
from mxnet.ndarray import NDArray

from d2lib.data.batches.padding import batch_rows, padded
from d2lib.data.files import Source
from d2lib.data.pairs.files import Pair
from d2lib.data.pairs.loading import checked_pairs, load_pairs
from d2lib.data.tokens.sentences import tokenize
from d2lib.data.tokens.vocab import Vocab
from d2lib.runtime.errors import InputError, whole_number


def build_vocabs(pairs: Sequence[Pair], min_freq: int = 1) -> tuple[Vocab, Vocab]:
    """The source and the target vocabulary, each with `<pad>`, `<bos>`, `<eos>` and `<unk>`."""
    source = Vocab([tokenize(pair[0]) for pair in checked_pairs(pairs)], min_freq, True)
    return source, Vocab([tokenize(pair[1]) for pair in pairs], min_freq, True)


def sentence_tokens(sentence: str, vocab: Vocab) -> list[str]:
    """By the vocabulary's own tokenizer if it has one, and otherwise `tokenize`'s words."""
    return list(vocab.tokenizer.tokenize(sentence)) if vocab.tokenizer else tokenize(sentence)


def encode_sentences(
    sentences: Sequence[str],
    vocab: Vocab,
    max_len: int | None = None,
    ctx: mx.Context | None = None,
) -> tuple[NDArray, NDArray]:
    """Source sentences as training sees them: padded ids (batch, steps) and lengths (batch,)."""
    if isinstance(sentences, str) or len(sentences) == 0:
        raise InputError("sentences must be a list of one or more strings.")
    if max_len is not None:
        max_len = whole_number("max_len", max_len)
    _require_special_tokens(vocab)
    rows = [vocab[sentence_tokens(sentence, vocab)[:max_len]] for sentence in sentences]
    return padded(rows, vocab.pad, ctx)


class PairBatches:
    """Batches of `(X, X_valid_len, Y, Y_valid_len)`, drawn anew each time they are iterated.

    X is (batch, source steps). Y is (batch, target steps): `<bos> ... <eos> <pad> ...`, and its
    length counts `<bos>` and `<eos>`. Every pair comes once in each pass.

    Args:
        max_len: The most steps of X and of Y.
        bucket: Put pairs of like length together, and pad each batch only to its longest row.
            Otherwise lengths are mixed, and every batch has `max_len` steps.
        shuffle: Otherwise every pass is the same.
        truncate: Cut pairs that are too long, keeping `<eos>`. Otherwise they are left out, since
            half a sentence is seldom the translation of half another.

    Attributes:
        num_pairs: How many pairs a pass has.
        too_long: How many were cut or left out.
    """

    def __init__(
        self,
        pairs: Sequence[Pair],
        src_vocab: Vocab,
        tgt_vocab: Vocab,
        batch_size: int,
        max_len: int,
        *,
        bucket: bool = True,
        shuffle: bool = True,
        truncate: bool = False,
        ctx: mx.Context | None = None,
    ) -> None:
        self.batch_size = whole_number("batch_size", batch_size)
        self.max_len = max_len = whole_number("max_len", max_len, least=3)  # <bos> word <eos>
        self.src_vocab = _require_special_tokens(src_vocab)
        self.tgt_vocab = _require_special_tokens(tgt_vocab)
        self.bucket, self.shuffle, self.truncate, self.ctx = bucket, shuffle, truncate, ctx
        self.too_long = 0
        self._sources: list[list[int]] = []
        self._targets: list[list[int]] = []
        for sentence, translation in checked_pairs(pairs):
            source = src_vocab[sentence_tokens(sentence, src_vocab)]
            target = tgt_vocab[sentence_tokens(translation, tgt_vocab)]
            fits = len(source) <= max_len and len(target) + 2 <= max_len
            self.too_long += not fits
            if fits or truncate:
                self._sources.append(source[:max_len])
                # Cut first, then add <eos>: a model that never sees it never stops.
                self._targets.append([tgt_vocab.bos, *target[: max_len - 2], tgt_vocab.eos])
        self.num_pairs = len(self._sources)
        if not self.num_pairs:
            advice = " Raise the limit with --max-len or max_len=." * bool(self.too_long)
            raise InputError(
                f"There are no pairs to make batches of. {self.report()}{advice}".strip()
            )

    @property
    def longest(self) -> int:
        """The most steps that a sentence or a translation has."""
        return max(map(len, self._sources + self._targets))

    def report(self) -> str:
        """A sentence on the pairs that were too long; empty if there were none."""
        if not self.too_long:
            return ""
        total = self.num_pairs + (0 if self.truncate else self.too_long)
        return (
            f"{self.too_long:,} of {total:,} pairs are longer than {self.max_len} tokens, "
            f"and are {'cut short' if self.truncate else 'left out'}."
        )

    def __len__(self) -> int:
        return math.ceil(self.num_pairs / self.batch_size)

    def __repr__(self) -> str:
        return f"PairBatches({self.num_pairs} pairs in {len(self)} batches)"

    def __iter__(self) -> Iterator[tuple[NDArray, NDArray, NDArray, NDArray]]:
        sources, targets = self._next_pass()
        lengths = [(len(Y), len(X)) for X, Y in zip(sources, targets)] if self.bucket else None
        width = 1 if self.bucket else self.max_len
        for rows in batch_rows(
            len(sources), self.batch_size, shuffle=self.shuffle, lengths=lengths
        ):
            yield (
                *padded([sources[i] for i in rows], self.src_vocab.pad, self.ctx, width),
                *padded([targets[i] for i in rows], self.tgt_vocab.pad, self.ctx, width),
            )

    def _next_pass(self) -> tuple[list[list[int]], list[list[int]]]:
        return self._sources, self._targets


def load_data_nmt(
    batch_size: int,
    max_len: int,
    num_examples: int | None = 1000,
    *,
    source: Source = "tatoeba-fra",
    target: Source | None = None,
    encoding: str | None = None,
    min_freq: int = 1,
    bucket: bool = False,
    ctx: mx.Context | None = None,
) -> tuple[Vocab, Vocab, PairBatches]:
    """Both vocabularies and the `PairBatches` of the first `num_examples` pairs (None for all).

    `source`, `target` and `encoding` are those of `load_pairs`. Pairs longer than `max_len` are
    cut short, and a line on standard error says how many.

    >>> src_vocab, tgt_vocab, batches = load_data_nmt(4, 16, 100, source="phrasebook")
    >>> [array.shape for array in next(iter(batches))]
    [(4, 16), (4,), (4, 16), (4,)]
    """
    if num_examples is not None:
        num_examples = whole_number("num_examples", num_examples)
    pairs = load_pairs(source, target, encoding=encoding)[:num_examples]
    vocabs = build_vocabs(pairs, min_freq)
    batches = PairBatches(
        pairs, *vocabs, batch_size, max_len, bucket=bucket, truncate=True, ctx=ctx
    )
    if batches.too_long:
        print(batches.report(), file=sys.stderr)
    return *vocabs, batches


def _require_special_tokens(vocab: Vocab) -> Vocab:
    if not hasattr(vocab, "pad"):
        raise InputError("The vocabulary has no <pad>. Make it with use_special_tokens=True.")
    return vocab
