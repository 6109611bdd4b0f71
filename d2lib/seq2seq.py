"""The lesson on encoder-decoders: train one by teacher forcing, and let it translate."""

from collections.abc import Iterable, Sequence, Sized
from typing import NamedTuple

import mxnet as mx
from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.data.nmt import encode_sentences
from d2lib.data.vocab import Vocab
from d2lib.data.words import tokenize
from d2lib.encoder_decoder import EncoderDecoder
from d2lib.errors import InputError, positive_number, whole_number
from d2lib.history import History, TrainResult
from d2lib.losses import MaskedSoftmaxCELoss
from d2lib.masking import length_mask
from d2lib.runtime import context_of, initialize
from d2lib.search import beam_search, checked_beam, greedy_search
from d2lib.training import MAX_TOKEN_LOSS, fit, is_report_epoch, say
from d2lib.updaters import TrainerUpdater

# `d2lib.train_ch7` is the optimizers' trainer, so this module's is not listed.
__all__ = ["Alignment", "align", "seq2seq_loss", "translate_ch7", "translate_tokens"]

PairBatch = Sequence[NDArray]  # X, X_valid_len, Y, Y_valid_len

CLIP = 5.0
DECODING_ROWS = 256  # sentences times beams in a batch; bounds the memory that decoding takes


def teacher_forcing(model: gluon.Block, batch: PairBatch, ctx: mx.Context) -> tuple[NDArray, float]:
    """A batch's summed loss and its number of tokens, when each step is given the true past."""
    X, X_len, Y, Y_len = (array.as_in_context(ctx) for array in batch)
    Y_input, labels, lengths = Y[:, :-1], Y[:, 1:], nd.relu(Y_len.astype("float32") - 1)
    scores, _ = model(X, Y_input, X_len, lengths)
    count = length_mask(labels, lengths).sum().asscalar()
    return MaskedSoftmaxCELoss()(scores, labels, lengths).sum(), float(count)


def seq2seq_loss(
    model: gluon.Block, data_iter: Iterable[PairBatch], ctx: mx.Context | None = None
) -> float:
    """Nats a target token, `<eos>` included, without training."""
    total = count = 0.0
    for batch in data_iter:
        loss, tokens = teacher_forcing(model, batch, ctx or context_of(model))
        total, count = total + float(loss.asscalar()), count + tokens
    if not count:
        raise InputError(
            "There is nothing to evaluate: no batches, or a generator that is used up."
        )
    return total / count


def train_ch7(
    model: gluon.Block,
    data_iter: Iterable[PairBatch],
    lr: float,
    num_epochs: int,
    ctx: mx.Context | None = None,
    *,
    valid_iter: Iterable[PairBatch] | None = None,
    decay: bool = False,
    reinit: bool = False,
    plot: bool = True,
) -> TrainResult:
    """Train an `EncoderDecoder` with Adam, clipping at 5, and print its loss about four times.

    Args:
        data_iter: Batches as `load_data_nmt` gives them.
        valid_iter: Held-out batches, to report their loss too.
        decay: Lower the learning rate in a straight line, to 0 at the end.
        reinit: Start again. Otherwise only parameters without values get Xavier's.
        plot: In a notebook, draw the curves while training.

    Returns:
        `.model`, and `.losses` and `.valid_losses` in nats a token, one for each epoch.
    """
    if not isinstance(model, gluon.Block):
        raise InputError(
            "This train_ch7 takes an EncoderDecoder. For update rules, call d2lib.train_ch7."
        )
    lr, num_epochs = positive_number("lr", lr), whole_number("num_epochs", num_epochs)
    batches = data_iter if isinstance(data_iter, Sized) else list(data_iter)
    if not len(batches):
        raise InputError("data_iter has no batches.")
    ctx = ctx or context_of(model)
    initialize(model, mx.init.Xavier(), ctx, reinit=reinit)
    trainer = gluon.Trainer(model.collect_params(), "adam", {"learning_rate": lr})

    def lower_the_rate(step: int, *_: float) -> None:
        trainer.set_learning_rate(lr * (1 - step / (num_epochs * len(batches))))

    def report(history: History) -> None:
        if is_report_epoch(history.epochs, num_epochs, round(num_epochs / 4)):
            held_out = "".join(f", held-out loss {x:.3f}" for x in history.valid_losses[-1:])
            say(
                f"epoch {history.epochs}, loss {history.losses[-1]:.3f}, "
                f"time {history.seconds[-1]:.1f} sec{held_out}"
            )

    history = fit(
        lambda batch: teacher_forcing(model, batch, ctx),
        lambda: batches,
        TrainerUpdater(trainer),
        num_epochs,
        clip=CLIP,
        max_loss=MAX_TOKEN_LOSS,
        validate=None if valid_iter is None else lambda: seq2seq_loss(model, valid_iter, ctx),
        on_step=lower_the_rate if decay else None,
        on_epoch=report,
        plot=plot,
    )
    return TrainResult(history.losses, history, model=model)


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
    """The tokens of each sentence's translation. Sentences of like length are decoded together.

    A sentence is prepared as in training, and cut at `max_len` tokens. An empty one gives none.
    """
    if isinstance(sentences, str):
        raise InputError("sentences must be a list of strings, not one string.")
    max_len, beam_size = whole_number("max_len", max_len), checked_beam(beam_size)
    _check_vocabs(model, src_vocab, tgt_vocab)
    ctx = ctx or context_of(model)
    lengths = [len(tokenize(sentence)) for sentence in sentences]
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


def translate_ch7(
    model: gluon.Block,
    src_sentence: str,
    src_vocab: Vocab,
    tgt_vocab: Vocab,
    max_len: int,
    ctx: mx.Context | None = None,
    *,
    beam_size: int = 1,
) -> str:
    """The translation's tokens with spaces between them, as `corpus_bleu` takes them."""
    vocabs = src_vocab, tgt_vocab
    [tokens] = translate_tokens(model, [src_sentence], *vocabs, max_len, ctx, beam_size=beam_size)
    return " ".join(tokens)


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
    """Translate `sentence` greedily, and read out the decoder's attention to the source."""
    ctx = ctx or context_of(model)
    [target] = translate_tokens(model, [sentence], src_vocab, tgt_vocab, max_len, ctx)
    source = tokenize(sentence)[: int(max_len)]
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
