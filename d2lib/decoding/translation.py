"""Sentences through an encoder-decoder: their translations, and where it looked."""

from collections.abc import Sequence
from typing import NamedTuple

import mxnet as mx
from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.data.pairs.batches import encode_sentences, sentence_tokens
from d2lib.data.tokens.vocab import Vocab
from d2lib.decoding.search import beam_search, checked_beam, greedy_search
from d2lib.models.encoder_decoder import EncoderDecoder
from d2lib.runtime.engine.contexts import context_of
from d2lib.runtime.errors import InputError, whole_number

DECODING_ROWS = 256  # sentences times beams in a batch; bounds the memory that decoding takes


def translate_tokens(
    model: gluon.Block,
    sentences: Sequence[str],
    src_vocab: Vocab,
    tgt_vocab: Vocab,
    max_len: int,
    ctx: mx.Context | None = None,
    *,
    beam_size: int = 1,
    length_penalty: float = 1.0,
) -> list[list[str]]:
    """The words of each sentence's translation. Sentences of like length are decoded together.

    A sentence is prepared as in training, and cut at `max_len` tokens. An empty one gives none.
    """
    vocabs, tokenizer = (src_vocab, tgt_vocab), getattr(tgt_vocab, "tokenizer", None)
    found = _search(model, sentences, *vocabs, max_len, ctx, beam_size, length_penalty)
    return [tokenizer.join(tokens).split() for tokens in found] if tokenizer else found


def _search(
    model: gluon.Block,
    sentences: Sequence[str],
    src_vocab: Vocab,
    tgt_vocab: Vocab,
    max_len: int,
    ctx: mx.Context | None,
    beam_size: int = 1,
    length_penalty: float = 1.0,
) -> list[list[str]]:
    if isinstance(sentences, str):
        raise InputError("sentences must be a list of strings, not one string.")
    max_len, beam_size = whole_number("max_len", max_len), checked_beam(beam_size, length_penalty)
    _check_vocabs(model, src_vocab, tgt_vocab)
    ctx = ctx or context_of(model)
    lengths = [len(sentence_tokens(sentence, src_vocab)) for sentence in sentences]
    order = sorted((i for i, length in enumerate(lengths) if length), key=lengths.__getitem__)
    banned = tgt_vocab.pad, tgt_vocab.bos, tgt_vocab.unk
    translations: list[list[str]] = [[] for _ in sentences]
    batch_size = max(DECODING_ROWS // beam_size, 1)
    for start in range(0, len(order), batch_size):
        rows = order[start : start + batch_size]
        X, X_len = encode_sentences([sentences[i] for i in rows], src_vocab, max_len, ctx)
        if beam_size == 1:
            found = greedy_search(model, X, X_len, max_len, banned=banned)
        else:
            beams = beam_search(
                model, X, X_len, max_len, beam_size, length_penalty=length_penalty, banned=banned
            )
            found = [beam[0].ids for beam in beams]
        for i, ids in zip(rows, found):
            translations[i] = tgt_vocab.to_tokens(ids)
    return translations


class Alignment(NamedTuple):
    """Where a model looked as it translated one sentence."""

    weights: NDArray  # (target, source); for a Transformer (layers, heads, target, source)
    source: list[str]
    target: list[str]  # the token that each step wrote, and then <eos>


def align(
    model: gluon.Block,
    sentence: str,
    src_vocab: Vocab,
    tgt_vocab: Vocab,
    max_len: int,
    ctx: mx.Context | None = None,
) -> Alignment:
    """Translate `sentence` greedily, and read out the decoder's cross-attention weights."""
    ctx = ctx or context_of(model)
    [target] = _search(model, [sentence], src_vocab, tgt_vocab, max_len, ctx)
    source = sentence_tokens(sentence, src_vocab)[: int(max_len)]
    if not source:
        raise InputError("The sentence is empty, so there is nothing to attend to.")
    X, X_len = encode_sentences([sentence], src_vocab, max_len, ctx)
    target = [*target, "<eos>"][: int(max_len)]
    model(X, nd.array([tgt_vocab[["<bos>", *target[:-1]]]], ctx), X_len)
    weights = getattr(model.decoder, "attention_weights", None)
    if weights is None:
        raise InputError(f"{type(model.decoder).__name__} has no attention_weights to read.")
    return Alignment(weights[0], source, target)


def _check_vocabs(model: gluon.Block, src_vocab: Vocab, tgt_vocab: Vocab) -> None:
    if not isinstance(model, EncoderDecoder):
        raise InputError("The model must be an EncoderDecoder(encoder, decoder).")
    for name, part, vocab in ("src", model.encoder, src_vocab), ("tgt", model.decoder, tgt_vocab):
        if not hasattr(vocab, "pad"):
            raise InputError(f"{name}_vocab has no <pad>. Make it with use_special_tokens=True.")
        if getattr(part, "vocab_size", len(vocab)) != len(vocab):
            raise InputError(
                f"{name}_vocab has {len(vocab)} tokens, but the model was made for "
                f"{part.vocab_size}. Are the two vocabularies swapped?"
            )
