"""The lesson on the Transformer: masked batches, an epoch of training, and the task of copying."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import mxnet as mx
import numpy as np
from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.data.vocab import as_ids
from d2lib.decoding import GREEDY, decode
from d2lib.errors import DivergenceError, InputError, whole_number
from d2lib.losses import real_rows
from d2lib.masking import subsequent_mask
from d2lib.runtime import context_of
from d2lib.search import next_token_scores
from d2lib.training import fit, say
from d2lib.transformer import Transformer
from d2lib.updaters import TrainerUpdater

__all__ = ["Batch", "data_gen", "greedy_decode", "run_epoch"]

LOG_PERIOD = 50


class Batch:
    """Padded ids `src` (batch, S) and `trg` (batch, T + 1), with masks. 1 means "may attend".

    Attributes:
        src_mask: (batch, 1, S), 0 on padding.
        trg: What the decoder reads, (batch, T): the target without its last token.
        trg_y: What it must predict, (batch, T): the target without its first token.
        trg_mask: (batch, T, T), 0 on padding and on the future.
        ntokens: (1,), how many tokens of `trg_y` are not padding.

    >>> batch = Batch(nd.array([[4, 5, 0]]), nd.array([[1, 6, 2, 0]]))
    >>> batch.trg_y.asnumpy().tolist(), batch.ntokens.asscalar()
    ([[6.0, 2.0, 0.0]], 2.0)
    """

    def __init__(self, src: NDArray, trg: NDArray | None = None, pad: int = 0) -> None:
        if not isinstance(src, NDArray) or src.ndim != 2:
            raise InputError("src must be an NDArray of ids (batch, steps).")
        self.src, self.pad = src, pad
        self.src_mask = (src != pad).astype("float32").expand_dims(1)
        if trg is None:
            return
        if not isinstance(trg, NDArray) or trg.ndim != 2 or len(trg) != len(src):
            raise InputError(f"trg must be an NDArray of ids ({len(src)}, steps).")
        if trg.shape[1] < 2:
            raise InputError("trg needs at least 2 steps: a start symbol, and a token to predict.")
        self.trg, self.trg_y = trg[:, :-1], trg[:, 1:]
        real = (self.trg != pad).astype("float32").expand_dims(1)
        self.trg_mask = real * subsequent_mask(self.trg.shape[1], ctx=trg.context)
        self.ntokens = (self.trg_y != pad).astype("float32").sum()


def data_gen(
    V: int, batch: int, nbatches: int, seq_len: int = 10, *, ctx: mx.Context | None = None
) -> Iterator[Batch]:
    """`nbatches` random batches whose target is their source: ids in [1, V), the first 1."""
    V, nbatches = whole_number("V", V, least=2), whole_number("nbatches", nbatches)
    shape = whole_number("batch", batch), whole_number("seq_len", seq_len, least=2)

    def draw() -> Batch:
        ids = np.random.randint(1, V, shape)
        ids[:, 0] = 1
        return Batch(nd.array(ids, ctx, "float32"), nd.array(ids, ctx, "float32"))

    return (draw() for _ in range(nbatches))


def run_epoch(
    epoch: int,
    data_iter: Iterable[Batch],
    model: gluon.Block,
    trainer: gluon.Trainer | None,
    loss_fn: Callable[[NDArray, NDArray], NDArray],
    ctx: mx.Context | None = None,
) -> float:
    """One pass over the batches. Returns the loss a token, and prints it every 50 batches.

    Args:
        epoch: Its number, for the messages.
        model: `model(src, trg, src_mask, trg_mask)` gives log-probabilities.
        trainer: Takes a step on each batch's mean loss. None only evaluates, without dropout.
        loss_fn: Maps outputs (N, vocab) and labels (N,) to (N,); it never sees padding. Gluon's
            `KLDivLoss` gets one-hot rows.
        ctx: Where the model is; batches are moved there.
    """
    ctx = ctx or context_of(model)
    log = _Log(epoch)

    def summed_loss(batch: Batch) -> tuple[NDArray | list[NDArray], float]:
        if not hasattr(batch, "trg_y"):
            raise InputError("run_epoch needs batches made by Batch(src, trg), with a target.")
        count = float(batch.ntokens.asscalar())
        if not count:
            return [], 0
        inputs = batch.src, batch.trg, batch.src_mask, batch.trg_mask
        outputs = model(*(array.as_in_context(ctx) for array in inputs))
        labels = batch.trg_y.as_in_context(ctx).astype("float32").reshape(-1)
        as_ids(labels, outputs.shape[2], "trg")
        rows = real_rows(labels != batch.pad)
        outputs, labels = outputs.reshape(-3, 0).take(rows), labels.take(rows)
        if isinstance(loss_fn, gluon.loss.KLDivLoss):
            labels = nd.one_hot(labels, outputs.shape[1])
        return loss_fn(outputs, labels).sum(), count

    if trainer is None:
        for step, (loss, count) in enumerate(map(summed_loss, data_iter), start=1):
            if isinstance(loss, NDArray):
                log.add(step, float(loss.asscalar()), count)
    else:
        try:
            fit(summed_loss, lambda: data_iter, TrainerUpdater(trainer), 1, on_step=log.add)
        except DivergenceError as error:  # `fit` knows of this one epoch alone
            raise DivergenceError(error.step, epoch, error.symptom) from None
    if not log.count:
        raise InputError("There is nothing to evaluate: no tokens, or a generator that is used up.")
    return log.loss / log.count


class _Log:
    """Adds up an epoch, and prints the loss and speed of each `LOG_PERIOD` batches."""

    def __init__(self, epoch: int) -> None:
        self.epoch, self.loss, self.count = epoch, 0.0, 0.0
        self.printed = 0.0, 0.0, time.perf_counter()

    def add(self, step: int, loss: float, count: float) -> None:
        self.loss, self.count = self.loss + loss, self.count + count
        if step % LOG_PERIOD == 0:
            now = self.loss, self.count, time.perf_counter()
            loss, count, seconds = (new - old for new, old in zip(now, self.printed))
            speed = f"{count / seconds:.0f} tokens/sec"
            say(f"epoch {self.epoch}, batch {step}, loss {loss / count:.4f}, {speed}")
            self.printed = now


def greedy_decode(
    model: Transformer, src: NDArray, src_mask: NDArray | None, max_len: int, start_symbol: int
) -> NDArray:
    """(batch, max_len): `start_symbol`, then the likeliest token again and again, from a cache."""
    if not isinstance(model, Transformer):
        raise InputError("greedy_decode takes make_model's model. For others, see greedy_search.")
    max_len, ctx = whole_number("max_len", max_len), context_of(model)
    start = nd.full((len(src), 1), whole_number("start_symbol", start_symbol, least=0), ctx)
    mask = None if src_mask is None else src_mask.as_in_context(ctx)
    choices = decode(
        next_token_scores(model.decoder),
        start,
        model.begin(src.as_in_context(ctx), mask),
        lambda scores, state: (GREEDY(scores), state),
    )
    return nd.stack(start.reshape(-1), *islice(choices, max_len - 1), axis=1)
