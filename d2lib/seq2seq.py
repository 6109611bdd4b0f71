"""The lesson on encoder-decoders: train one by teacher forcing, and let it translate."""

from collections.abc import Iterable, Sequence, Sized
from functools import partial

import mxnet as mx
from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.data.tokens.vocab import Vocab, as_ids
from d2lib.decoding.translation import translate_tokens
from d2lib.metrics.losses import mean_loss
from d2lib.models.masking import length_mask
from d2lib.optimizers.hyperparams import gluon_optimizer
from d2lib.optimizers.schedules import LinearSchedule
from d2lib.runtime.console import say
from d2lib.runtime.engine.contexts import context_of, initialize
from d2lib.runtime.errors import InputError, positive_number, whole_number
from d2lib.runtime.graphs.compiling import compiled
from d2lib.training.history import History, TrainResult
from d2lib.training.loop import MAX_TOKEN_LOSS, train_loop
from d2lib.training.progress import epoch_line, is_report_epoch
from d2lib.training.step import train_step

PairBatch = Sequence[NDArray]  # X, X_valid_len, Y, Y_valid_len

CLIP = 5.0


def teacher_forcing(model: gluon.Block, batch: PairBatch, ctx: mx.Context) -> tuple[NDArray, float]:
    """A batch's summed loss and its number of tokens, when each step is given the true past."""
    X, X_len, Y, Y_len = (array.as_in_context(ctx) for array in batch)
    Y_input, labels, lengths = Y[:, :-1], Y[:, 1:], nd.relu(Y_len.astype("float32") - 1)
    logits, _ = compiled(model, any_shape=True)(X, Y_input, X_len, lengths)
    count = length_mask(labels, lengths).sum().asscalar()
    return MaskedSoftmaxCELoss()(logits, labels, lengths).sum(), float(count)


class MaskedSoftmaxCELoss(gluon.Block):
    """Cross-entropy, summed over the valid tokens of each sequence.

    `loss(pred, label, valid_length)` maps logits (batch, steps, vocab), labels (batch, steps)
    and lengths (batch,) to (batch,). So `loss.sum() / valid_length.sum()` is nats per token.

    >>> loss = MaskedSoftmaxCELoss()(nd.zeros((3, 4, 10)), nd.ones((3, 4)), nd.array([4, 2, 0]))
    >>> [round(float(nats), 2) for nats in loss.asnumpy()]
    [9.21, 4.61, 0.0]
    """

    def forward(self, pred: NDArray, label: NDArray, valid_length: NDArray | None) -> NDArray:
        if pred.ndim != 3 or pred.shape[:2] != label.shape:
            raise InputError(
                "The logits must be (batch, steps, vocab) and the labels (batch, steps), "
                f"not {pred.shape} and {label.shape}."
            )
        real = length_mask(label, valid_length)
        as_ids(label.astype("float32") * real, pred.shape[2], "label")
        losses = -nd.pick(nd.log_softmax(pred), label)
        return nd.where(real, losses, nd.zeros_like(losses)).sum(axis=1)


def seq2seq_loss(
    model: gluon.Block, data_iter: Iterable[PairBatch], ctx: mx.Context | None = None
) -> float:
    """Nats per target token, `<eos>` included, without training."""
    ctx = ctx or context_of(model)
    return mean_loss(teacher_forcing(model, batch, ctx) for batch in data_iter)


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
        `.model`, and `.losses` and `.valid_losses` in nats per token, one for each epoch.
    """
    if not isinstance(model, gluon.Block):
        raise InputError(
            "This train_ch7 takes an EncoderDecoder. For update rules, call d2lib.train_ch7."
        )
    lr, num_epochs = positive_number("lr", lr), whole_number("num_epochs", num_epochs)
    # A generator would be used up after one epoch.
    batches = data_iter if isinstance(data_iter, Sized) else list(data_iter)
    held_out = valid_iter if isinstance(valid_iter, Sized | None) else list(valid_iter)
    for name, data in ("data_iter", batches), ("valid_iter", held_out):
        if data is not None and not len(data):
            raise InputError(f"{name} has no batches.")
    ctx = ctx or context_of(model)
    initialize(model, mx.init.Xavier(), ctx, reinit=reinit)
    params = list(model.collect_params().values())
    rate = LinearSchedule(lr, num_epochs * len(batches) + 1) if decay else lr
    trainer = gluon.Trainer(params, gluon_optimizer("adam", {"learning_rate": rate}))

    def step(batch: PairBatch) -> tuple[float, float]:
        loss_fn = partial(teacher_forcing, model, ctx=ctx)
        return train_step(loss_fn, params, lambda _: trainer.step(1), batch, clip=CLIP)

    def report(history: History) -> None:
        if is_report_epoch(history.epochs, num_epochs, round(num_epochs / 4)):
            say(epoch_line(history, ends_held_out=True))

    history = train_loop(
        step,
        lambda: batches,
        params,
        num_epochs,
        max_loss=MAX_TOKEN_LOSS,
        validate=None if held_out is None else lambda: seq2seq_loss(model, held_out, ctx),
        on_epoch=report,
        plot=plot,
    )
    return TrainResult(history.losses, history, model=model)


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
