"""Starting a classifier from a pretrained BERT: `d2lib train-classifier --init MODEL`."""

from collections.abc import Iterable
from typing import Any

import mxnet as mx
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.models.classifiers import TextClassifier
from d2lib.models.families import PooledBERT
from d2lib.optimizers.adam import FusedAdamW
from d2lib.optimizers.schedules import LinearSchedule
from d2lib.pretrained.source import Pretrained
from d2lib.runtime.engine.contexts import initialize, trainable_arrays
from d2lib.runtime.errors import InputError
from d2lib.training.loop import fit

PROBED_TEXTS, PROBE_STEPS = 1000, 150


def settings_for(base: Pretrained, chosen: dict[str, Any]) -> dict[str, Any]:
    """The `chosen` settings, and those that the pretrained network decides."""
    a, name = base.architecture, base.files.name
    if a.family != "bert":
        raise InputError(
            f"{name} is a language model. A classifier starts from a BERT, such as "
            "sentence-transformers/all-MiniLM-L6-v2."
        )
    fixed = {"model": "pretrained", "num_hiddens": a.width, "num_layers": a.num_layers}
    for key in (key for key in fixed if chosen.get(key, fixed[key]) != fixed[key]):
        raise InputError(f"{name} brings its own network, so {key} cannot be {chosen[key]}.")
    a.require_room(chosen.get("max_len", 0))
    return {"max_len": min(256, a.context)} | chosen | fixed


def start_from(base: Pretrained, encoder: PooledBERT, ctx: mx.Context) -> None:
    """Give `encoder` the pretrained weights, and let the dense layers train.

    The embeddings and the norms stay frozen. A small set of examples has little to teach them,
    and their gradients would take much of a step's time.
    """
    base.fill(encoder.bert, ctx)
    encoder.bert.blocks.collect_params(".*(weight|bias)").setattr("grad_req", "write")
    initialize(encoder, mx.init.Zero(), ctx)
    # The published pooler was trained for another task, if at all. This one passes its input on.
    encoder.pooler.weight.set_data(0.25 * nd.eye(base.architecture.width, ctx=ctx))


def fit_head(model: TextClassifier, batches: Iterable[tuple[NDArray, NDArray, NDArray]]) -> None:
    """Start the output layer as a logistic regression on what the untouched encoder makes of texts.

    A random output layer sends large and random gradients into the encoder. With few texts, those
    undo more of the pretraining than the texts can teach (Kumar et al., 2022).
    """
    features, classes = [], []
    for X, lengths, labels in batches:
        features.append(model.encoder(X, lengths).flatten())
        classes.append(labels)
        features[-1].wait_to_read()
        if sum(map(len, classes)) >= max(PROBED_TEXTS, 20 * model.num_classes):
            break
    H, y = nd.concat(*features, dim=0), nd.concat(*classes, dim=0)
    centre = H.mean(axis=0, keepdims=True)
    spread = (H - centre).square().mean().sqrt() + 1e-6
    Z, (weight, bias) = (H - centre) / spread, trainable_arrays(model.dense)

    # Large weights make the fine-tuning unsteady, and a few labels do not need them.
    penalty = max(2000 / model.num_classes**2, 5)

    def loss(_: None) -> tuple[NDArray, int]:
        errors = -nd.pick(nd.log_softmax(model.dense(Z)), y).sum()
        return errors + penalty * weight.square().sum(), len(y)

    weight[:] = 0
    updater = FusedAdamW([weight, bias], LinearSchedule(0.02, PROBE_STEPS + 1))
    fit(loss, lambda: [None] * PROBE_STEPS, updater, 1)
    weight /= spread  # so that the layer takes the features as they come
    bias -= nd.dot(weight, centre[0])
