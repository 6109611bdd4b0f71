"""The lesson on the Transformer: masked batches, an epoch of training, and the task of copying."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.data.tokens.vocab import as_ids
from d2lib.decoding.search import greedy_search
from d2lib.metrics.losses import loss_value, mean_loss, real_rows
from d2lib.models.masking import subsequent_mask
from d2lib.models.transformer import Transformer, TransformerDecoder, TransformerEncoder
from d2lib.runtime.console import say
from d2lib.runtime.engine.contexts import context_of, initialize
from d2lib.runtime.engine.gluon_internals import trainer_params
from d2lib.runtime.errors import DivergenceError, InputError, require_filled, whole_number
from d2lib.runtime.graphs.compiling import compiled
from d2lib.training.loop import train_loop
from d2lib.training.step import train_step

LOG_PERIOD = 50


def run_epoch(
    epoch: int,
    data_iter: Iterable["Batch"],
    model: gluon.Block,
    trainer: gluon.Trainer | None,
    loss_fn: Callable[[NDArray, NDArray], NDArray],
    ctx: mx.Context | None = None,
) -> float:
    """One pass over the batches. Returns the loss per token, and prints it every 50 batches.

    `trainer` takes a step on each batch's mean loss; None only evaluates, without dropout. `epoch`
    is a number for the messages. For `model` and `loss_fn`, see `batch_loss`.
    """
    ctx = ctx or context_of(model)
    summed_loss = partial(batch_loss, compiled(model, any_shape=True), loss_fn, ctx)
    log = _Log(epoch)
    if trainer is None:
        return mean_loss(log.watch(map(summed_loss, data_iter)))
    params = trainer_params(trainer)

    def step(batch: Batch) -> tuple[float, float]:
        return train_step(summed_loss, params, lambda _: trainer.step(1), batch)

    try:
        return train_loop(step, lambda: data_iter, params, 1, on_step=log.add).losses[0]
    except DivergenceError as error:
        error.epoch = epoch  # the loop knows of this one epoch alone
        raise


def batch_loss(
    model: Callable[..., NDArray], loss_fn: Callable[..., NDArray], ctx: mx.Context, batch: "Batch"
) -> tuple[NDArray | list[NDArray], float]:
    """The summed loss of the target's real tokens, and their number.

    Args:
        model: `model(src, trg, src_mask, trg_mask)` gives log-probabilities (batch, T, vocab).
        loss_fn: Maps outputs (N, vocab) and labels (N,) to (N,); it never sees padding. Gluon's
            `KLDivLoss` gets one-hot rows.
    """
    if not hasattr(batch, "trg_y"):
        raise InputError("run_epoch needs batches made by Batch(src, trg), with a target.")
    count = float(batch.ntokens.asscalar())
    if not count:
        return [], 0
    labels = batch.trg_y.as_in_context(ctx).astype("float32").reshape(-1)
    rows, ids = real_rows(labels != batch.pad), labels.asnumpy()  # now, while nothing is queued
    inputs = batch.src, batch.trg, batch.src_mask, batch.trg_mask
    outputs = model(*(array.as_in_context(ctx) for array in inputs))
    as_ids(ids, outputs.shape[2], "trg")
    outputs, labels = outputs.reshape(-3, 0).take(rows), labels.take(rows)
    if isinstance(loss_fn, gluon.loss.KLDivLoss):
        labels = nd.one_hot(labels, outputs.shape[1])
        if mx.__version__.startswith("1.7"):  # there it takes the mean of a row, and not the sum
            return loss_fn(outputs, labels).sum() * outputs.shape[1], count
    return loss_fn(outputs, labels).sum(), count


class Batch:
    """Padded ids `src` (batch, S) and `trg` (batch, T + 1), with masks. 1 means "may attend".

    Attributes:
        src_mask: (batch, 1, S), 0 on padding.
        trg: What the decoder reads, (batch, T): the target without its last token.
        trg_y: What it must predict, (batch, T): the target without its first token.
        trg_mask: (batch, T, T), 0 on padding and on the future.
        ntokens: (1,), how many tokens of `trg_y` are not padding.

    >>> batch = Batch(nd.array([[4, 5, 0]]), nd.array([[1, 6, 2, 0]]))
    >>> batch.trg_y.asnumpy().tolist(), float(batch.ntokens.asscalar())
    ([[6.0, 2.0, 0.0]], 2.0)
    """

    def __init__(self, src: NDArray, trg: NDArray | None = None, pad: int = 0) -> None:
        require_filled(src=src, trg=trg)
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


def make_model(
    src_vocab: int,
    trg_vocab: int,
    *,
    N: int = 6,
    d_model: int = 512,
    d_ff: int = 2048,
    h: int = 8,
    dropout: float = 0.1,
    ctx: mx.Context | None = None,
    **options: Any,
) -> Transformer:
    """An initialised `Transformer` for vocabularies of these sizes.

    It has `N` encoder and `N` decoder blocks of width `d_model`, with `h` heads and feed-forward
    networks of width `d_ff`. As in the paper, `dropout` applies to the embedded tokens and to each
    sublayer's output. For the `options`, see `TransformerEncoder`.

    >>> model = make_model(11, 11, N=1, d_model=8, d_ff=16, h=2)
    >>> model(nd.ones((2, 5)), nd.ones((2, 3)), None, None).shape
    (2, 3, 11)
    """
    sizes = d_model, d_ff, h, N, dropout
    model = Transformer(
        TransformerEncoder(src_vocab, *sizes, **options),
        TransformerDecoder(trg_vocab, *sizes, **options),
    )
    initialize(model, mx.init.Xavier(), ctx)
    return model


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


def greedy_decode(
    model: Transformer, src: NDArray, src_mask: NDArray | None, max_len: int, start_symbol: int
) -> NDArray:
    """(batch, max_len): `start_symbol`, then always the likeliest token, from a KV cache."""
    if not isinstance(model, Transformer):
        raise InputError("greedy_decode takes make_model's model. For others, see greedy_search.")
    max_len, ctx = whole_number("max_len", max_len), context_of(model)
    start_symbol = whole_number("start_symbol", start_symbol, least=0)
    src, mask = src.as_in_context(ctx), None if src_mask is None else src_mask.as_in_context(ctx)
    rows: list[list[int]] = [[]] * len(src)
    if max_len > 1:
        rows = greedy_search(model, src, mask, max_len - 1, bos=start_symbol, eos=None)
    return nd.array([[start_symbol, *row] for row in rows], ctx)


class _Log:
    """Prints the loss and the speed of each `LOG_PERIOD` batches."""

    def __init__(self, epoch: int) -> None:
        self.epoch, self.loss, self.count, self.start = epoch, 0.0, 0.0, time.perf_counter()

    def add(self, number: int, loss: float, count: float) -> None:
        self.loss, self.count = self.loss + loss, self.count + count
        if number % LOG_PERIOD == 0 and self.count:
            speed = f"{self.count / (time.perf_counter() - self.start):.0f} tokens/sec"
            say(f"epoch {self.epoch}, batch {number}, loss {self.loss / self.count:.4f}, {speed}")
            self.loss, self.count, self.start = 0.0, 0.0, time.perf_counter()

    def watch(self, sums: Iterable[tuple[Any, float]]) -> Iterator[tuple[Any, float]]:
        for number, (loss, count) in enumerate(sums, start=1):
            self.add(number, loss_value(loss), count)
            yield loss, count
