"""The classifiers that `d2lib train-classifier` knows: their settings and networks."""

from dataclasses import dataclass
from typing import Any

import mxnet as mx
from mxnet import gluon

from d2lib.models.classifiers import BagEncoder, LSTMEncoder, ResidualEncoder, TextClassifier
from d2lib.models.families import BERT, PooledBERT
from d2lib.models.transformer import TransformerEncoder
from d2lib.pretrained.source import Pretrained
from d2lib.recipes.run import make_whole
from d2lib.runtime.errors import fraction, one_of, positive_number, whole_number
from d2lib.runtime.limits import MAX_CONTEXT, layer_count, layer_width

WARM_UP = 0.06  # of the whole training
NUM_HEADS = 4
MAX_EPOCHS = 100

# Where each model differs from the defaults below. "pretrained" is the one that `init` names.
MODELS: dict[str, dict[str, Any]] = {
    "bag": {"lr": 5e-3},
    "lstm": {"context_share": 0.1},
    "transformer": {"context_share": 0.03},
    "pretrained": {"lr": 1e-4, "dropout": 0.0, "word_dropout": 0.0, "smoothing": 0.0}
    | {"mean_weight": 10},
}
# Embeddings start small, so that a rare word says little until it has been learned.
EMBEDDING_SCALES = {"lstm": 0.04, "transformer": 0.02}


@dataclass(frozen=True)
class ClassifierSettings:
    """What decides a run's result, besides its examples."""

    model: str = "bag"
    epochs: int = MAX_EPOCHS
    patience: int = 0  # stop after this many epochs without progress; with 0, all are trained
    seed: int = 0
    num_hiddens: int = 64
    num_layers: int = 1
    dropout: float = 0.5
    word_dropout: float = 0.5  # the share of the words that training reads as <unk>
    batch_size: int = 32
    lr: float = 4e-3
    smoothing: float = 0.1  # the share of a label's probability that is spread over all labels
    max_len: int = 256
    mean_weight: float = 0  # of a `PooledBERT`
    context_share: float = 0  # of a `ResidualEncoder`; with 0, the encoder has no bag beside it

    def __post_init__(self) -> None:
        one_of("model", self.model, MODELS)
        make_whole(
            self, seed=0, patience=0, epochs=1, num_hiddens=2, num_layers=1, batch_size=1, max_len=3
        )
        layer_width("num_hiddens", self.num_hiddens)
        layer_count("num_layers", self.num_layers)
        whole_number("max_len", self.max_len, most=MAX_CONTEXT)
        fraction("dropout", self.dropout)
        fraction("word_dropout", self.word_dropout)
        fraction("smoothing", self.smoothing)
        positive_number("lr", self.lr)


def default_settings(chosen: dict[str, Any], num_examples: int) -> ClassifierSettings:
    """The `chosen` settings, and others that suit the model. By default it stops by itself."""
    model = chosen.get("model", "bag")
    suited: dict[str, Any] = MODELS[model] | {"batch_size": min(max(num_examples // 16, 4), 32)}
    if "epochs" not in chosen:  # a pretrained model's epochs are slow, and it needs few
        suited["patience"] = 1 if model == "pretrained" else 2
    return ClassifierSettings(**(suited | chosen))


def make_classifier(
    settings: ClassifierSettings, vocab_size: int, num_classes: int, base: Pretrained | None
) -> gluon.Block:
    """The network, not yet initialised."""
    width, layers, dropout = settings.num_hiddens, settings.num_layers, settings.dropout
    encoder: gluon.Block
    if base:
        encoder = PooledBERT(
            BERT(base.architecture, dropout, shared_mask=True), settings.mean_weight
        )
    elif settings.model == "lstm":
        encoder = LSTMEncoder(vocab_size, width, width, layers, dropout, bidirectional=True)
    elif settings.model == "transformer":
        sizes = width, 2 * width, NUM_HEADS, layers, dropout
        encoder = TransformerEncoder(
            vocab_size, *sizes, norm="rms", use_bias=False, shared_mask=True
        )
    else:
        encoder = BagEncoder(vocab_size, width)
    if settings.model in EMBEDDING_SCALES:
        embedding = getattr(encoder, "stack", encoder).embedding
        embedding.weight.init = mx.init.Normal(EMBEDDING_SCALES[settings.model])
    if settings.context_share:
        encoder = ResidualEncoder(encoder, vocab_size, width, settings.context_share)
    return TextClassifier(encoder, width, num_classes, dropout)
