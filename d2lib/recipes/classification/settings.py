"""The classifiers that `d2lib train-classifier` knows: their settings and networks."""

import math
from dataclasses import dataclass
from typing import Any

from mxnet import gluon

from d2lib.models.classifiers import BagEncoder, LSTMEncoder, TextClassifier
from d2lib.models.families import BERT, PooledBERT
from d2lib.models.transformer import TransformerEncoder
from d2lib.pretrained.source import Pretrained
from d2lib.recipes.run import make_whole
from d2lib.runtime.errors import fraction, one_of, positive_number, whole_number
from d2lib.runtime.limits import MAX_CONTEXT, layer_count, layer_width

WARM_UP = 0.06  # of the whole training
NUM_HEADS = 4
LEAST_UPDATES, MAX_EPOCHS = 300, 30

# Where each model differs from the defaults below. "pretrained" is the one that `init` names.
MODELS: dict[str, dict[str, Any]] = {
    "bag": {},
    "lstm": {"epochs": 2},
    "transformer": {"epochs": 2, "dropout": 0.1},
    "pretrained": {"epochs": 1, "lr": 1e-4, "dropout": 0.0, "word_dropout": 0.0},
}


@dataclass(frozen=True)
class ClassifierSettings:
    """What decides a run's result, besides its examples."""

    model: str = "bag"
    epochs: int = 3
    seed: int = 0
    num_hiddens: int = 64
    num_layers: int = 1
    dropout: float = 0.3
    word_dropout: float = 0.3  # the share of the words that training reads as <unk>
    batch_size: int = 32
    lr: float = 4e-3
    max_len: int = 256

    def __post_init__(self) -> None:
        one_of("model", self.model, MODELS)
        make_whole(self, seed=0, epochs=1, num_hiddens=2, num_layers=1, batch_size=1, max_len=3)
        layer_width("num_hiddens", self.num_hiddens)
        layer_count("num_layers", self.num_layers)
        whole_number("max_len", self.max_len, most=MAX_CONTEXT)
        fraction("dropout", self.dropout)
        fraction("word_dropout", self.word_dropout)
        positive_number("lr", self.lr)


def default_settings(chosen: dict[str, Any], num_examples: int) -> ClassifierSettings:
    """The `chosen` settings, and others that suit the model. Few examples are read more often."""
    suited: dict[str, Any] = MODELS[chosen.get("model", "bag")] | {
        "batch_size": min(max(num_examples // 16, 4), 32)
    }
    usual = ClassifierSettings(**(suited | chosen))
    least = LEAST_UPDATES // (3 if usual.model == "pretrained" else 1)
    epochs = math.ceil(least / math.ceil(num_examples / usual.batch_size))
    suited["epochs"] = min(max(epochs, usual.epochs), MAX_EPOCHS)
    return ClassifierSettings(**(suited | chosen))


def make_classifier(
    settings: ClassifierSettings, vocab_size: int, num_classes: int, base: Pretrained | None
) -> gluon.Block:
    """The network, not yet initialised."""
    width, layers, dropout = settings.num_hiddens, settings.num_layers, settings.dropout
    encoder: gluon.Block
    if base:
        encoder = PooledBERT(BERT(base.architecture, dropout, shared_mask=True))
    elif settings.model == "lstm":
        encoder = LSTMEncoder(vocab_size, width, width, layers, dropout, bidirectional=True)
    elif settings.model == "transformer":
        sizes = width, 2 * width, NUM_HEADS, layers, dropout
        encoder = TransformerEncoder(
            vocab_size, *sizes, norm="rms", use_bias=False, shared_mask=True
        )
    else:
        encoder = BagEncoder(vocab_size, width)
    return TextClassifier(encoder, width, num_classes, dropout)
