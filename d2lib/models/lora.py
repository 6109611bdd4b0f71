"""Low-rank adaptation: fine-tuning that leaves a model's own weights alone."""

from collections import Counter
from copy import deepcopy
from typing import Any

import mxnet as mx
from mxnet import gluon, nd
from mxnet.gluon import nn

from d2lib.models.layers import linear
from d2lib.runtime.engine.gluon_internals import named_blocks, named_parameters
from d2lib.runtime.errors import InputError, whole_number

SCALE = 2.0  # alpha / rank, with the usual alpha of twice the rank


class LoRA(gluon.HybridBlock):
    r"""A dense layer with a learned update of low rank (Hu et al., 2021).

    .. math:: y = W x + b + 2 \, B A x

    A is `down.weight` (rank, inputs) and B is `up.weight` (outputs, rank). B starts at 0, so the
    layer starts as `dense` is.
    """

    def __init__(self, dense: nn.Dense, rank: int) -> None:
        super().__init__()
        outputs, inputs = dense.weight.shape
        if not inputs or dense.act is not None:
            raise InputError("LoRA needs a dense layer with known in_units and no activation.")
        rank = whole_number("The LoRA rank", rank, most=min(outputs, inputs))
        self.dense = dense
        with self.name_scope():
            self.down = linear(
                inputs, rank, False, weight_initializer=mx.init.Uniform(inputs**-0.5)
            )
            self.up = linear(rank, outputs, False, weight_initializer=mx.init.Zero())

    def hybrid_forward(self, F: Any, X: Any) -> Any:
        return self.dense(X) + self.up(self.down(X) * SCALE)


def add_lora(model: gluon.Block, rank: int) -> gluon.Block:
    """Freeze `model`, and put each of its dense layers in a `LoRA`.

    Returns a block that holds only the new weights, not yet initialised.
    """
    # First, so that a layer which is refused leaves the model as it was.
    loras = {
        path: LoRA(layer, rank)
        for path, layer in named_blocks(model)
        if isinstance(layer, nn.Dense)
    }
    model.collect_params().setattr("grad_req", "null")
    adapters = gluon.Block()
    for path, lora in loras.items():
        _put(model, path, lora)
        adapters.register_child(lora.down, f"{path}.down")
        adapters.register_child(lora.up, f"{path}.up")
    return adapters


def merge_lora(model: gluon.Block) -> None:
    """Add each `LoRA`'s update to its dense layer, and put that layer back in its place.

    One whose weights are tied, as to an embedding, keeps its `LoRA`: the update is not for both.
    """
    uses = Counter(named_parameters(model).values())
    for path, lora in list(named_blocks(model)):
        if isinstance(lora, LoRA) and uses[lora.dense.weight] == 1:
            W, A, B = (part.weight.list_data()[0] for part in (lora.dense, lora.down, lora.up))
            lora.dense.weight.set_data(W + nd.dot(B * SCALE, A))
            _put(model, path, lora.dense)


def with_lora_merged(model: gluon.Block) -> gluon.Block:
    """`model` itself if it has no `LoRA`, or else a copy after `merge_lora`."""
    if any(isinstance(block, LoRA) for _, block in named_blocks(model)):
        model = deepcopy(model)
        merge_lora(model)
    return model


def _put(model: gluon.Block, path: str, layer: gluon.Block) -> None:
    place, _, name = path.rpartition(".")
    parent = dict(named_blocks(model))[place]
    if hasattr(parent, name):
        delattr(parent, name)  # Gluon lets no attribute change its type
        setattr(parent, name, layer)
    else:  # it is one of a Sequential's layers
        parent.register_child(layer, name)
