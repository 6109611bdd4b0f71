"""From a language model's settings to its network, its first weights and its optimizer."""

from collections import Counter
from collections.abc import Callable

import mxnet as mx
import numpy as np
from mxnet import gluon
from mxnet.ndarray import NDArray

from d2lib.models.gpt import GPT
from d2lib.models.mingru import MinGRUModel
from d2lib.models.rnn_gluon import RNNModel, rnn_layer
from d2lib.optimizers.adam import FusedAdamW
from d2lib.optimizers.muon import FusedMuon
from d2lib.optimizers.updaters import Updater
from d2lib.recipes.language.settings import Settings
from d2lib.runtime.engine.contexts import initialize, trainable_arrays
from d2lib.runtime.engine.gluon_internals import is_initialized, named_blocks, named_parameters
from d2lib.training.checkpoint import get_weights, set_weights


def make_network(settings: Settings, vocab_size: int) -> gluon.Block:
    """A network with `RNNModel`'s interface. It takes no memory until it is initialised."""
    s = settings
    sizes = vocab_size, s.num_hiddens, s.num_layers
    if s.model == "gpt":
        return GPT(*sizes, s.num_heads, s.num_steps, dropout=s.dropout, shared_mask=True, tie=s.tie)
    if s.model == "mingru":
        return MinGRUModel(*sizes, dropout=s.dropout, shared_mask=True, tie=s.tie)
    layer = rnn_layer(s.model, s.num_hiddens, s.num_layers, dropout=s.dropout)
    return RNNModel(
        layer,
        vocab_size,
        embed_size=s.num_hiddens if s.tie else s.embed_size or None,
        dropout=s.dropout,
        embed_dropout=s.dropout if s.words else 0,
        tie=s.tie,
    )


def activations(settings: Settings, vocab_size: int, steps: int) -> int:
    """About how many numbers a training step on rows of `steps` keeps for its backward pass."""
    per_layer = 24 * settings.num_hiddens
    if settings.model == "gpt":  # each head weighs every pair of positions
        per_layer += 4 * settings.num_heads * steps
    return settings.batch_size * steps * (settings.num_layers * per_layer + 4 * vocab_size)


def initialize_model(model: gluon.Block, ctx: mx.Context) -> gluon.Block:
    """Give values to the parameters that have none, unless their layer names an initializer."""
    uses = Counter(named_parameters(model).values())
    tables = {b.weight for _, b in named_blocks(model) if isinstance(b, gluon.nn.Embedding)}
    for param in (p for p in uses if p.init is None and not is_initialized(p)):
        if param in tables:  # one that is the output layer too must start with small logits
            param.initialize(mx.init.Normal(1.0 if uses[param] == 1 else 0.1), ctx)
        elif len(param.shape or ()) == 1:
            param.initialize(mx.init.Zero(), ctx)
    initialize(model, mx.init.Xavier(factor_type="in", magnitude=1), ctx)
    return model


def start_from(base: gluon.Block, model: gluon.Block) -> None:
    """Copy `base`'s weights into `model`, whose vocabulary may have more tokens at its end.

    A new token starts as the mean of the old ones: neither likely nor impossible.
    """
    weights, shapes = get_weights(base), {n: p.shape for n, p in named_parameters(model).items()}
    for name, array in weights.items():
        growth = [(0, max(new - old, 0)) for old, new in zip(array.shape, shapes[name])]
        weights[name] = np.pad(array, growth, mode="mean")
    set_weights(model, weights)


def build_updater(settings: Settings, model: gluon.Block, lr: Callable[[int], float]) -> Updater:
    """AdamW, or Muon for the hidden matrices and AdamW for the rest."""
    if settings.optimizer == "adamw":
        return FusedAdamW(trainable_arrays(model), lr, wd=settings.weight_decay)
    ends = [getattr(getattr(model, name, None), "weight", None) for name in ("embedding", "dense")]
    matrices: list[NDArray] = []
    others: list[NDArray] = []
    for param in (p for p in model.collect_params().values() if p.grad_req != "null"):
        hidden = len(param.shape) == 2 and param not in ends
        (matrices if hidden else others).append(param.list_data()[0])
    return FusedMuon(matrices, others, lr, settings.weight_decay)
