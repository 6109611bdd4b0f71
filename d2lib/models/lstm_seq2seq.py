"""LSTM encoders and decoders, with and without attention."""

from types import NoneType
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import gluon, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.models.attention import MLPAttention
from d2lib.models.encoder_decoder import Decoder, Encoder
from d2lib.models.layers import linear, sequence_dropout
from d2lib.models.masking import checked_ids, length_mask, pad_steps
from d2lib.runtime.engine.fused_rnn import directions, run_level, run_one_step
from d2lib.runtime.engine.gluon_internals import from_numpy, option
from d2lib.runtime.errors import InputError, whole_number
from d2lib.runtime.limits import layer_count, layer_width

# What padding adds to an LSTM's input gate, forget gate, candidate and output gate.
HOLD_THE_CELL = (-1e4, 1e4, 0, 0)


class Seq2SeqEncoder(Encoder):
    """An LSTM over the source, on which padding has no effect.

    `encoder(X, valid_length=None)` gives the outputs (steps, batch, hidden), which are 0 on
    padding, and `[h, c]`, each (layers, batch, hidden), as they are after the last real token.
    With `bidirectional`, half of the hidden units read the source backwards.
    """

    def __init__(
        self,
        vocab_size: int,
        embed_size: int,
        num_hiddens: int,
        num_layers: int,
        dropout: float = 0,
        *,
        bidirectional: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.vocab_size = whole_number("vocab_size", vocab_size)
        if bidirectional and layer_width("num_hiddens", num_hiddens) % 2:
            raise InputError(f"Two directions need an even num_hiddens, not {num_hiddens}.")
        with self.name_scope():
            self.embedding = _embedding(self.vocab_size, embed_size)
            self.layers = _lstm_layers(embed_size, num_hiddens, num_layers, bidirectional)
            self.dropout = sequence_dropout(dropout)

    def forward(
        self, X: NDArray, valid_length: NDArray | None = None, *args: Any
    ) -> tuple[NDArray, list[NDArray]]:
        X = checked_ids(X, self.vocab_size, "The source")
        real = length_mask(X, valid_length).T  # (steps, batch)
        outputs, states = self.embedding(X.T), []
        for layer in self.layers:
            outputs = self.dropout(outputs.swapaxes(0, 1)).swapaxes(0, 1)
            outputs, h, c = masked_lstm(layer, outputs, real)
            states.append((h, c))
        return outputs, [nd.stack(*part) for part in zip(*states)]


def masked_lstm(
    layer: gluon.rnn.LSTM, X: NDArray, real: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """One LSTM layer over the steps of X (steps, batch, features) where `real` is 1.

    On a CPU the fused operator ignores lengths. So "this is padding" becomes one more input, whose
    fixed weights shut the input gate and open the forget gate. The cell state then crosses
    padding unchanged: forwards it keeps its last value, and backwards it is 0 at the first token.

    Returns the outputs, and the last h and c as (batch, directions * hidden).
    """
    size, state = option(layer, "hidden_size"), layer.begin_state(X.shape[1], ctx=X.context)
    if real.asnumpy().all():  # as in a single sentence
        outputs, (h, c) = run_level(layer, 0, X, state)
        return outputs, h.swapaxes(0, 1).reshape(0, -1), c.swapaxes(0, 1).reshape(0, -1)
    hold = from_numpy(np.array(HOLD_THE_CELL), X.context).repeat(size).reshape(-1, 1)
    X = nd.concat(X, 1 - real.expand_dims(2), dim=2)
    outputs, (_, c) = run_level(layer, 0, X, state, extra_weights=hold)
    lengths = real.sum(axis=0)
    outputs = nd.SequenceMask(outputs, lengths, use_sequence_length=True)
    h = nd.SequenceLast(outputs, nd.maximum(lengths, 1), use_sequence_length=True)
    if len(directions(layer)) == 2:  # the backward direction ends at the first step
        h = nd.concat(h[:, :size], outputs[0, :, size:], dim=1)
    return outputs, h, c.swapaxes(0, 1).reshape(0, -1)


class Seq2SeqDecoder(Decoder):
    """An LSTM that starts from the encoder's last state, and sees no more of the source.

    Its state is `[h, c]`, so it needs the encoder's `num_hiddens` and `num_layers`.
    """

    def __init__(
        self,
        vocab_size: int,
        embed_size: int,
        num_hiddens: int,
        num_layers: int,
        dropout: float = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.vocab_size = whole_number("vocab_size", vocab_size)
        self.num_hiddens = layer_width("num_hiddens", num_hiddens)
        with self.name_scope():
            self.embedding = _embedding(self.vocab_size, embed_size)
            self.layers = _lstm_layers(embed_size, num_hiddens, num_layers)
            self.dropout = sequence_dropout(dropout)
            self.dense = self._output_layer()

    def _output_layer(self) -> nn.Dense:
        return linear(self.num_hiddens, self.vocab_size)

    def init_state(self, enc_outputs: Any, *args: Any) -> list[Any]:
        h, c = enc_outputs[1]
        if (len(h), h.shape[2]) != (len(self.layers), self.num_hiddens):
            raise InputError(
                f"The encoder has {len(h)} layers of {h.shape[2]} units, and the decoder "
                f"{len(self.layers)} of {self.num_hiddens}. Give both the same sizes."
            )
        return [h, c]

    def select(self, state: list[Any], rows: NDArray) -> list[Any]:
        return [part.take(rows, axis=1) for part in state]

    def run(self, X: NDArray, state: list[Any]) -> tuple[NDArray, list[Any]]:
        """`forward` without the output layer."""
        outputs, states = self.embedding(checked_ids(X, self.vocab_size, "The target")), []
        for i, layer in enumerate(self.layers):
            inputs = self.dropout(outputs).swapaxes(0, 1)  # (steps, batch, features)
            outputs, last = layer(inputs, [part[i : i + 1] for part in state])
            outputs = outputs.swapaxes(0, 1)
            states.append(last)
        return outputs, [nd.concat(*part, dim=0) for part in zip(*states)]

    def features(self, X: NDArray, state: list[Any]) -> NDArray:
        """What `dense` turns into logits, (batch, steps, features), for a whole target."""
        return self.run(X, state)[0]

    def forward(self, X: NDArray, state: list[Any]) -> tuple[NDArray, list[Any]]:
        features, state = self.run(X, state)
        return self.dense(features), state

    @property
    def is_traceable(self) -> bool:
        """Whether `one_step` does what a call does. Another class may have changed that."""
        is_usual = type(getattr(self, "attention", None)) in (NoneType, MLPAttention)
        is_usual &= np.dtype(self.dense.weight.dtype) == np.float32
        return is_usual and type(self) in (Seq2SeqDecoder, Seq2SeqAttentionDecoder)

    def fixed_state(self, state: list[Any], max_len: int) -> tuple[list[NDArray], list[NDArray]]:
        """Each layer's h and c (batch, hidden), as `one_step` takes them, and its constants."""
        return [part for layer in zip(*state[:2]) for part in layer], []

    def one_step(self, F: Any, X: Any, state: Any, *source: Any) -> tuple[Any, list[Any]]:
        """A call on ids (batch, 1) without dropout, for the graph that writes."""
        H, final = self.embedding(X.reshape(-1)), []
        for layer, h, c in zip(self.layers, state[::2], state[1::2]):
            H, last = run_one_step(layer, H, [h.expand_dims(0), c.expand_dims(0)])
            final += [part.reshape((-3, 0)) for part in last]
        return self.dense(self._look_back(F, H, *source)), final

    def _look_back(self, F: Any, H: Any, *source: Any) -> Any:
        return H


class Seq2SeqAttentionDecoder(Seq2SeqDecoder):
    r"""An LSTM decoder that looks back at the source before it picks each token.

    .. math:: c_t = \operatorname{attention}(h_t, \text{source}), \quad o_t = \tanh(W [h_t; c_t])

    The query is the LSTM's new output, as in Luong et al. (2015), so all steps of a known target
    are computed at once. The score is `MLPAttention`'s. :math:`o_t` has `embed_size` features.
    With `tie`, the output layer shares the embedding's weights, and has no bias.

    Its state is `[h, c, the encoder's outputs (batch, steps, hidden), their lengths]`.
    """

    def __init__(
        self,
        vocab_size: int,
        embed_size: int,
        num_hiddens: int,
        num_layers: int,
        dropout: float = 0,
        *,
        tie: bool = False,
        **kwargs: Any,
    ) -> None:
        self.embed_size, self.tie = layer_width("embed_size", embed_size), tie
        super().__init__(vocab_size, embed_size, num_hiddens, num_layers, dropout, **kwargs)
        with self.name_scope():
            self.attention = MLPAttention(self.embed_size, in_units=self.num_hiddens)
            self.combine = linear(2 * self.num_hiddens, self.embed_size, activation="tanh")

    def _output_layer(self) -> nn.Dense:
        shared = self.embedding.params if self.tie else None
        return linear(self.embed_size, self.vocab_size, use_bias=not self.tie, params=shared)

    @property
    def attention_weights(self) -> NDArray | None:
        """Where each step of the last call looked, (batch, steps, source steps)."""
        return self.attention.attention_weights

    def init_state(
        self, enc_outputs: Any, valid_length: NDArray | None = None, *args: Any
    ) -> list[Any]:
        memory = enc_outputs[0].swapaxes(0, 1)
        lengths = length_mask(memory, valid_length).sum(axis=1)
        return [*super().init_state(enc_outputs), memory, lengths]

    def select(self, state: list[Any], rows: NDArray) -> list[Any]:
        return super().select(state[:2], rows) + [part.take(rows) for part in state[2:]]

    def run(self, X: NDArray, state: list[Any]) -> tuple[NDArray, list[Any]]:
        memory, lengths = state[2:]
        outputs, last = super().run(X, state[:2])
        context = self.attention(outputs, memory, memory, lengths)  # (batch, steps, hidden)
        features = self.combine(self.dropout(nd.concat(outputs, context, dim=2)))
        return features, [*last, memory, lengths]

    def fixed_state(self, state: list[Any], max_len: int) -> tuple[list[NDArray], list[NDArray]]:
        memory, lengths = pad_steps(state[2], 1), state[3].reshape(-1, 1).astype("int32")
        return super().fixed_state(state, max_len)[0], [memory, self.attention.W_k(memory), lengths]

    def _look_back(self, F: Any, H: Any, *source: Any) -> Any:
        memory, keys, lengths = source  # the keys are projected once, not at every step
        scores = self.attention.compare(self.attention.W_q(H).expand_dims(1), keys)
        context = F.batch_dot(F.softmax(scores, length=lengths, use_length=True), memory)
        return self.combine(F.concat(H, context.reshape((0, -1)), dim=1))


def _embedding(vocab_size: int, embed_size: int) -> nn.Embedding:
    # Xavier would shrink the vectors as the vocabulary grows, and the LSTM would hardly see them.
    size = layer_width("embed_size", embed_size)
    return nn.Embedding(vocab_size, size, weight_initializer=mx.init.Normal(0.2))


def _lstm_layers(
    in_units: int, num_hiddens: int, num_layers: int, bidirectional: bool = False
) -> nn.Sequential:
    """Separate layers, since on a CPU a fused stack ignores its dropout."""
    width = layer_width("num_hiddens", num_hiddens)
    layers = nn.Sequential()
    for i in range(layer_count("num_layers", num_layers)):
        size, inputs = width // 2 if bidirectional else width, width if i else int(in_units)
        layers.add(gluon.rnn.LSTM(size, bidirectional=bidirectional, input_size=inputs))
    return layers
