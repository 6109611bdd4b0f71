"""The lesson on recurrent networks: train a character model, and let it write."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import gluon
from mxnet.ndarray import NDArray

from d2lib.cells import Arrays, Forward, InitState
from d2lib.data.batches.windows import count_batches, data_iter_consecutive, data_iter_random
from d2lib.data.tokens.tokenizers import Tokenizer
from d2lib.data.tokens.vocab import Vocab, as_ids
from d2lib.decoding.text import as_prefixes, continue_text
from d2lib.metrics.perplexity import Model, perplexity, sequence_loss, token_losses
from d2lib.models.scratch import BoundNetwork
from d2lib.optimizers.clipping import gradients_of
from d2lib.optimizers.sgd import sgd
from d2lib.runtime.console import say
from d2lib.runtime.engine.contexts import context_of, initialize
from d2lib.runtime.errors import InputError, positive_number, whole_number
from d2lib.runtime.graphs.compiling import compiled
from d2lib.runtime.limits import layer_width
from d2lib.training.history import History, TrainResult
from d2lib.training.loop import MAX_TOKEN_LOSS, train_loop
from d2lib.training.progress import epoch_line, is_report_epoch
from d2lib.training.step import train_step


@dataclass
class NextTokenTask:
    """Truncated backpropagation through time: the state goes on, but its past does not."""

    model: Model
    begin_state: Callable[[int], Any]  # from the batch size
    ids: np.ndarray
    batch_size: int
    num_steps: int
    ctx: mx.Context | None
    is_random_iter: bool = False
    state: Any = None

    def batches(self) -> Iterator[tuple[NDArray, NDArray]]:
        windows = data_iter_random if self.is_random_iter else data_iter_consecutive
        for i, batch in enumerate(windows(self.ids, self.batch_size, self.num_steps, self.ctx)):
            if i == 0 or self.is_random_iter:  # this batch continues nothing
                self.state = self.begin_state(int(self.batch_size))
            else:  # the backward pass must stop here, or it would reach ever further back
                self.state = detach(self.state)
            yield batch

    def step(
        self, batch: Any, params: Any, update: Any, theta: float | None
    ) -> tuple[float, float]:
        """Forward and backward; then the gradient is clipped to the norm `theta`, and applied."""
        return train_step(self.loss, params, update, batch, clip=theta)

    def loss(self, batch: tuple[NDArray, NDArray]) -> tuple[NDArray, int]:
        X, Y = batch  # each (batch, steps); Y is X one token later
        logits, self.state = self.model(X, self.state)
        return token_losses(logits, Y), Y.size


def detach(state: Any) -> Any:
    """The same values, cut from the graph that made them. Lists and tuples keep their form.

    `NDArray.detach` returns a new array: as a bare statement it does nothing.
    """
    if isinstance(state, list | tuple):
        return type(state)(detach(part) for part in state)
    return state.detach() if isinstance(state, NDArray) else state


def train_and_predict_rnn(
    rnn: Forward,
    get_params: Callable[[], Arrays],
    init_rnn_state: InitState,
    num_hiddens: int,
    corpus_indices: Any,
    vocab: Vocab,
    ctx: mx.Context,
    is_random_iter: bool,
    num_epochs: int,
    num_steps: int,
    lr: float,
    clipping_theta: float | None,
    batch_size: int,
    prefixes: str | Sequence[str],
    *,
    valid_indices: Any = None,
    update: Callable[[Arrays], object] | None = None,
    pred_len: int = 50,
    plot: bool = True,
) -> TrainResult:
    """Train a network written from scratch by clipped SGD, printing its perplexity and samples.

    Args:
        rnn: `rnn(inputs, state, params)`, from `steps` one-hot arrays (batch, vocab) to as many
            arrays of logits and the new state. `scratch_model` makes this and the next two.
        get_params: Returns arrays with gradients attached. `lambda: result.params` trains on.
        init_rnn_state: `init_rnn_state(batch_size, num_hiddens, ctx)`, a tuple of arrays.
        is_random_iter: Shuffle the windows, each from a new state. Otherwise they follow each
            other, and the state is carried over, detached.
        clipping_theta: The largest norm of the mean loss's gradient; None for no clipping.
        prefixes: Texts to continue, half-way and at the end.
        valid_indices: Held-out ids, to report held-out perplexity too.
        update: `update(params)` takes the place of SGD and `lr`, after clipping.
        pred_len: How many tokens to write after each prefix.
        plot: In a notebook, draw the curves while training.

    Returns:
        `.params`, and `.losses` and `.valid_losses` in nats per token, one for each epoch.
    """
    num_hiddens = layer_width("num_hiddens", num_hiddens)
    num_epochs = whole_number("num_epochs", num_epochs)
    pred_len = whole_number("pred_len", pred_len, least=0)
    params = list(get_params())
    gradients_of(params)
    task = NextTokenTask(
        _as_model(rnn, params, len(vocab), ctx),
        lambda rows: init_rnn_state(rows, num_hiddens, ctx),
        as_ids(corpus_indices, len(vocab)),
        batch_size,
        num_steps,
        ctx,
        is_random_iter,
    )
    history = _train_and_predict(
        task,
        params,
        update or _sgd_at(lr),
        lambda p: predict_rnn(p, pred_len, rnn, params, init_rnn_state, num_hiddens, vocab, ctx),
        as_prefixes(prefixes),
        _held_out(valid_indices, len(vocab)),
        num_epochs,
        clipping_theta,
        report_period=round(num_epochs / 4),
        sample_epochs={(num_epochs + 1) // 2, num_epochs},
        plot=plot,
    )
    return TrainResult(history.losses, history, params=params)


def train_and_predict_rnn_gluon(
    model: gluon.Block,
    num_hiddens: int,
    vocab_size: int,
    ctx: mx.Context,
    corpus_indices: Any,
    idx_to_char: Sequence[str],
    char_to_idx: Mapping[str, int],
    num_epochs: int,
    num_steps: int,
    lr: float,
    clipping_theta: float | None,
    batch_size: int,
    pred_period: int,
    pred_len: int,
    prefixes: str | Sequence[str],
    *,
    valid_indices: Any = None,
    tokenizer: Tokenizer | None = None,
    reinit: bool = False,
    plot: bool = True,
) -> TrainResult:
    """`train_and_predict_rnn` for any block with `RNNModel`'s interface, on consecutive windows.

    Parameters without values start from N(0, 0.01^2); the others are kept unless `reinit`. It
    reports and writes every `pred_period` epochs and at the end. The result has `.model`.
    """
    layer_width("num_hiddens", num_hiddens)
    vocab_size = _checked_vocab_size(model, vocab_size, idx_to_char)
    num_epochs = whole_number("num_epochs", num_epochs)
    pred_period = whole_number("pred_period", pred_period)
    pred_len = whole_number("pred_len", pred_len, least=0)
    ctx = ctx or context_of(model)
    task = NextTokenTask(
        model,
        lambda rows: model.begin_state(batch_size=rows, ctx=ctx),
        as_ids(corpus_indices, vocab_size),
        batch_size,
        num_steps,
        ctx,
    )
    history = _train_and_predict(
        task,
        list(model.collect_params().values()),
        _sgd_at(lr),
        lambda p: predict_rnn_gluon(
            p, pred_len, model, vocab_size, ctx, idx_to_char, char_to_idx, tokenizer=tokenizer
        ),
        as_prefixes(prefixes),
        _held_out(valid_indices, vocab_size),
        num_epochs,
        clipping_theta,
        report_period=pred_period,
        sample_epochs={*range(0, num_epochs, pred_period), num_epochs},
        plot=plot,
        prepare=lambda: initialize(model, mx.init.Normal(0.01), ctx, reinit=reinit),
    )
    return TrainResult(history.losses, history, model=model)


def _train_and_predict(
    task: NextTokenTask,
    params: list[Any],
    update: Callable[[Arrays], object],
    predict: Callable[[str], str],
    prefixes: list[str],
    held_out: Any,
    num_epochs: int,
    clip: float | None,
    *,
    report_period: int,
    sample_epochs: set[int],
    plot: bool,
    prepare: Callable[[], None] = lambda: None,
) -> History:
    count_batches(len(task.ids), task.batch_size, task.num_steps)
    if clip is not None:
        positive_number("clipping_theta", clip)
    prepare()  # only now, so that a bad argument cannot cost trained weights

    # An unchanged model of d2lib's runs as one graph. Your own code always runs line by line.
    model, task.model = task.model, compiled(task.model)

    def validate() -> float:
        return sequence_loss(model, task.begin_state, held_out, task.ctx)

    def report(history: History) -> None:
        sampling = history.epochs in sample_epochs
        if sampling or is_report_epoch(history.epochs, num_epochs, report_period):
            say(epoch_line(history, measure=_as_perplexity, decimals=2, ends_held_out=True))
        for prefix in prefixes if sampling else []:
            say(f" - {predict(prefix)}")

    return train_loop(
        lambda batch: task.step(batch, params, update, clip),
        task.batches,
        params,
        num_epochs,
        max_loss=MAX_TOKEN_LOSS,
        validate=None if held_out is None else validate,
        on_epoch=report,
        plot=plot,
    )


def predict_rnn(
    prefix: str,
    num_chars: int,
    rnn: Forward,
    params: Arrays,
    init_rnn_state: InitState,
    num_hiddens: int,
    vocab: Vocab,
    ctx: mx.Context,
    *,
    temperature: float = 0.0,
    top_k: int | None = None,
    top_p: float | None = None,
) -> str:
    """`prefix` and `num_chars` more tokens: the likeliest, unless a `Sampler`'s options are set."""
    model = _as_model(rnn, params, len(vocab), ctx)
    state = init_rnn_state(1, layer_width("num_hiddens", num_hiddens), ctx)
    tables = vocab.idx_to_token, vocab.token_to_idx
    tokenizer = getattr(vocab, "tokenizer", None)
    return continue_text(
        prefix, num_chars, model, state, *tables, ctx, temperature, top_k, top_p, tokenizer
    )


def predict_rnn_gluon(
    prefix: str,
    num_chars: int,
    model: gluon.Block,
    vocab_size: int,
    ctx: mx.Context,
    idx_to_char: Sequence[str],
    char_to_idx: Mapping[str, int],
    *,
    temperature: float = 0.0,
    top_k: int | None = None,
    top_p: float | None = None,
    tokenizer: Tokenizer | None = None,
) -> str:
    """`predict_rnn` for a block with `RNNModel`'s interface.

    Without a `tokenizer`, the tokens show whether they are characters or words.
    """
    _checked_vocab_size(model, vocab_size, idx_to_char)
    ctx = ctx or context_of(model)
    state = model.begin_state(batch_size=1, ctx=ctx)
    tables = idx_to_char, char_to_idx
    return continue_text(
        prefix, num_chars, model, state, *tables, ctx, temperature, top_k, top_p, tokenizer
    )


def evaluate_rnn(
    corpus_indices: Any,
    rnn: Forward,
    params: Arrays,
    init_rnn_state: InitState,
    num_hiddens: int,
    vocab: Vocab,
    ctx: mx.Context,
) -> float:
    """`evaluate_loss` for a network written from scratch: nats per token on `corpus_indices`."""
    model = _as_model(rnn, params, len(vocab), ctx)
    ids = as_ids(corpus_indices, len(vocab))
    return sequence_loss(model, lambda rows: init_rnn_state(rows, num_hiddens, ctx), ids, ctx)


def _as_perplexity(loss: float) -> str:
    return f"perplexity {perplexity(loss):f}"


def _sgd_at(lr: float) -> Callable[[Arrays], object]:
    return partial(sgd, lr=positive_number("lr", lr), batch_size=1)  # the loss is a mean already


def _as_model(rnn: Forward, params: Arrays, vocab_size: int, ctx: mx.Context) -> Any:
    """Give a scratch network `RNNModel`'s interface, so that one trainer serves both."""
    for i, param in enumerate(params):
        if ctx and param.context != ctx:
            raise InputError(f"Parameter {i} is on {param.context}, but ctx is {ctx}.")
    return BoundNetwork(rnn, params, vocab_size)


def _held_out(valid_indices: Any, vocab_size: int) -> Any:
    if valid_indices is None:
        return None
    ids = as_ids(valid_indices, vocab_size, "valid_indices")
    if ids.ndim != 1 or len(ids) < 2:
        raise InputError("valid_indices must be a flat sequence of at least 2 tokens.")
    return ids


def _checked_vocab_size(model: gluon.Block, vocab_size: int, idx_to_char: Sequence[str]) -> int:
    vocab_size = whole_number("vocab_size", vocab_size)
    sizes = {"idx_to_char": len(idx_to_char), "the model": getattr(model, "vocab_size", vocab_size)}
    for name, size in sizes.items():
        if size != vocab_size:
            raise InputError(f"vocab_size is {vocab_size}, but {name} has {size} tokens.")
    return vocab_size
