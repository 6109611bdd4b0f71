"""The translators that `d2lib train-translator` knows: their settings, networks and loss."""

import math
from dataclasses import dataclass
from typing import Any

import mxnet as mx
from mxnet.ndarray import NDArray

from d2lib.metrics.losses import real_rows
from d2lib.metrics.sampled_softmax import sampled_cross_entropy
from d2lib.models.encoder_decoder import EncoderDecoder
from d2lib.models.lstm_seq2seq import Seq2SeqAttentionDecoder, Seq2SeqEncoder
from d2lib.models.masking import length_mask
from d2lib.models.transformer import TransformerDecoder, TransformerEncoder
from d2lib.optimizers.adam import FusedAdamW
from d2lib.optimizers.muon import FusedMuon
from d2lib.optimizers.updaters import Updater
from d2lib.recipes.run import make_whole, rise_and_fall
from d2lib.runtime.engine.contexts import trainable_arrays
from d2lib.runtime.errors import fraction, one_of, positive_number
from d2lib.runtime.graphs.compiling import Graphs
from d2lib.runtime.limits import layer_count, layer_width
from d2lib.seq2seq import PairBatch

WARM_UP = 0.08  # of the whole training
NUM_HEADS = 4
MERGES = 8000
SMALL_FILE = 5000  # pairs; with fewer, no word is rare enough to give up
LARGE_FILE = 100_000  # pairs; from here on, a third layer does more than further epochs do

# Where each model differs from the defaults below.
MODELS: dict[str, dict[str, Any]] = {
    "transformer": {},
    "attention": {"num_hiddens": 256, "num_layers": 1, "lr": 8e-3},
}
STEPS_PER_WORD = {"transformer": 0.3, "attention": 0.4}


@dataclass(frozen=True)
class TranslatorSettings:
    """What decides a run's result, besides its pairs."""

    model: str = "transformer"
    epochs: int = 5
    seed: int = 0
    num_hiddens: int = 128
    num_layers: int = 2
    dropout: float = 0.0
    batch_size: int = 128
    lr: float = 6e-3
    smoothing: float = 0.1
    sampled_words: int = 1024  # scored in a training step; 0 for all
    merges: int = 0  # byte-pair merges, shared by both languages; with none, tokens are words
    min_freq: int = 2  # without merges, a rarer word becomes <unk>
    max_len: int = 64

    def __post_init__(self) -> None:
        one_of("model", self.model, MODELS)
        make_whole(self, seed=0, merges=0, sampled_words=0, max_len=3, num_hiddens=2)
        make_whole(self, epochs=1, num_layers=1, batch_size=1, min_freq=1)
        layer_width("num_hiddens", self.num_hiddens)
        layer_count("num_layers", self.num_layers)
        fraction("dropout", self.dropout)
        fraction("smoothing", self.smoothing)
        positive_number("lr", self.lr)


def default_settings(chosen: dict, num_pairs: int, vocab_size: int) -> TranslatorSettings:
    """The `chosen` settings, and others that suit the pairs and their target vocabulary.

    More words take more steps to learn. A small file gets small batches, more epochs and dropout.
    """
    batch_size = chosen.get("batch_size", min(max(num_pairs // 64, 8), 128))
    model = chosen.get("model", "transformer")
    steps = STEPS_PER_WORD[model] * min(max(vocab_size, 1500), 20_000)
    is_deep = model == "transformer" and num_pairs >= LARGE_FILE and "num_layers" not in chosen
    steps *= 2 / 3 if is_deep else 1
    epochs = chosen.get("epochs", min(max(round(steps / math.ceil(num_pairs / batch_size)), 2), 60))
    suited: dict[str, Any] = {
        "batch_size": batch_size,
        "epochs": epochs,
        "num_layers": 3 if is_deep else 2,
        "dropout": 0.1 if epochs >= 10 else 0.0,
    }
    return TranslatorSettings(**(suited | MODELS[model] | chosen))


def make_translator(settings: TranslatorSettings, src_size: int, tgt_size: int) -> EncoderDecoder:
    """A network for vocabularies of these sizes, with a tied output layer, not yet initialised.

    With byte pairs there is one vocabulary, and the encoder shares that matrix too.
    """
    width, layers, dropout = settings.num_hiddens, settings.num_layers, settings.dropout
    encoder: Any
    decoder: Any
    if settings.model == "transformer":
        sizes = width, 2 * width, NUM_HEADS, layers, dropout
        style: dict[str, Any] = {"norm": "rms", "use_bias": False, "shared_mask": True}
        encoder = TransformerEncoder(src_size, *sizes, **style)
        decoder = TransformerDecoder(tgt_size, *sizes, tie=True, **style)
        reader, writer = encoder.stack, decoder.stack
    else:
        reader = encoder = Seq2SeqEncoder(
            src_size, width // 2, width, layers, dropout, bidirectional=True
        )
        writer = decoder = Seq2SeqAttentionDecoder(
            tgt_size, width // 2, width, layers, dropout, tie=True
        )
        # Any smaller, and on a small file the LSTMs long fail to tell the words apart.
        decoder.embedding.weight.init = mx.init.Normal(0.5)
    if settings.merges:
        reader.embedding = writer.embedding
    return EncoderDecoder(encoder, decoder)


def step_activations(settings: TranslatorSettings, rows: int, steps: int) -> int:
    """About how many numbers a training step on `rows` pairs of `steps` tokens keeps."""
    per_pair = (
        4 * settings.num_hiddens if settings.model == "attention" else 48 * settings.num_layers
    )
    return rows * steps * (48 * settings.num_layers * settings.num_hiddens + per_pair * steps)


def training_loss(
    model: EncoderDecoder, batch: PairBatch, settings: TranslatorSettings
) -> tuple[NDArray, float]:
    """`teacher_forcing`, made quick: padding is dropped before the output layer, not after it."""
    X, X_len, Y, Y_len = batch
    labels = Y[:, 1:]
    rows = real_rows(length_mask(labels, Y_len - 1))
    graphs = Graphs(model)
    state = graphs.run(model.begin, X, X_len, any_shape=True)
    features = graphs.run(model.decoder.features, Y[:, :-1], state, any_shape=True)
    loss = sampled_cross_entropy(
        features.reshape(-3, 0).take(rows),
        model.decoder.dense.weight.data(X.context),
        labels.reshape(-1).take(rows),
        settings.smoothing,
        settings.sampled_words,
    )
    return loss, len(rows)


def build_updater(settings: TranslatorSettings, model: EncoderDecoder, epoch_steps: int) -> Updater:
    """Muon for a Transformer's blocks, else AdamW. The rate goes straight up, then down to 0."""
    rate = rise_and_fall(settings.lr, settings.epochs * epoch_steps + 1, WARM_UP)
    if settings.model == "attention":
        return FusedAdamW(trainable_arrays(model), rate, wd=0.1, betas=(0.9, 0.98))
    stacks = model.encoder.stack, model.decoder.stack
    # Without biases and gains, the blocks hold only matrices, and embeddings are all the rest.
    matrices = [array for stack in stacks for array in trainable_arrays(stack.blocks)]
    tables = dict.fromkeys(stack.embedding for stack in stacks)  # one, if they share it
    embeddings = [array for table in tables for array in trainable_arrays(table)]
    return FusedMuon(matrices, embeddings, rate, wd=0.15)
