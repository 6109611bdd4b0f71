"""LSTM encoders and decoders, with and without attention."""

from typing import Any

import mxnet as mx
from mxnet import gluon
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.models.attention import MLPAttention
from d2lib.models.encoder_decoder import Decoder, Encoder
from d2lib.models.layers import linear, make_dropout
from d2lib.models.masking import checked_ids, length_mask, pad_steps
from d2lib.runtime.engine.contexts import dtype_of
from d2lib.runtime.engine.fused_rnn import directions, run_layers, run_level, zero_state
from d2lib.runtime.engine.gluon_internals import option
from d2lib.runtime.engine.operators import as_type, operators
from d2lib.runtime.errors import InputError, whole_number
from d2lib.runtime.graphs.graph import guard
from d2lib.runtime.limits import layer_count, layer_width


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
            self.layers = _stack(MaskedLSTM, embed_size, num_hiddens, num_layers, bidirectional)
            self.dropout = make_dropout(dropout, shared_mask=True)

    def forward(self, X: Any, valid_length: Any = None, *args: Any) -> tuple[Any, list[Any]]:
        outputs = _swap(self.embedding(checked_ids(X, self.vocab_size, "The source")))
        lengths, states = length_mask(X, valid_length).sum(axis=1), []
        for layer in self.layers:
            inputs = _swap(self.dropout(_swap(outputs)))  # (steps, batch, features)
            outputs, last = layer(inputs, zero_state(layer, inputs), lengths)
            states.append([_swap(part).reshape((0, -1)) for part in last])  # joins the directions
        return outputs, [operators(X).stack(*part) for part in zip(*states)]


class MaskedLSTM(gluon.rnn.LSTM):
    """One level that heeds the lengths in `layer(X, state, lengths)`, as Gluon's does on a GPU.

    On a CPU the fused operator ignores lengths. So "this is padding" becomes one more input, whose
    fixed weights shut the input gate and open the forget gate. The cell state then crosses
    padding unchanged: forwards it keeps its last value, and backwards it is 0 at the first token.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, use_sequence_length=True, **kwargs)

    def hybrid_forward(self, F: Any, X: Any, state: Any, lengths: Any, **params: Any) -> Any:
        size = option(self, "hidden_size")
        lengths = F.stop_gradient(as_type(lengths, dtype_of(self)))
        gate = F.floor(F.contrib.arange_like(params["l0_i2h_bias"]) / size)  # input is 0, forget 1
        hold = F.stop_gradient(1e4 * ((gate == 1) - (gate == 0))).reshape((-1, 1))
        steps = F.contrib.arange_like(X, axis=0).reshape((-1, 1, 1))
        is_padding = F.stop_gradient(F.broadcast_greater_equal(steps, lengths.reshape((1, -1, 1))))
        outputs, (_, c) = run_level(self, 0, F.concat(X, is_padding, dim=2), state, hold)
        outputs = F.SequenceMask(outputs, lengths, use_sequence_length=True)
        h = F.SequenceLast(outputs, F.maximum(lengths, 1), use_sequence_length=True).expand_dims(0)
        if len(directions(self)) == 2:  # the backward direction ends at the first step
            backward = outputs.slice_axis(0, 0, 1).slice_axis(2, size, None)
            h = F.concat(h.slice_axis(2, 0, size), backward, dim=0)
        return outputs, [h, c]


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
            self.layers = _stack(gluon.rnn.LSTM, embed_size, num_hiddens, num_layers)
            self.dropout = make_dropout(dropout, shared_mask=True)
            self.dense = self._output_layer()

    def _output_layer(self) -> nn.Dense:
        return linear(self.num_hiddens, self.vocab_size)

    def init_state(self, enc_outputs: Any, *args: Any) -> list[Any]:
        return list(enc_outputs[1])

    def select(self, state: list[Any], rows: NDArray) -> list[Any]:
        return [part.take(rows, axis=1) for part in state]

    def forward(self, X: Any, state: list[Any]) -> tuple[Any, list[Any]]:
        features, state = self.run(X, state)
        return self.dense(features), state

    def features(self, X: Any, state: list[Any]) -> Any:
        """What `dense` turns into logits, (batch, steps, features)."""
        return self.run(X, state)[0]

    def run(self, X: Any, state: list[Any]) -> tuple[Any, list[Any]]:
        """`forward` without the output layer."""
        _require_sizes(state[0], len(self.layers), self.num_hiddens)
        outputs, states = self.embedding(checked_ids(X, self.vocab_size, "The target")), []
        for i, layer in enumerate(self.layers):
            first = [part.slice_axis(0, i, i + 1) for part in state]
            outputs, last = run_layers(layer, _swap(self.dropout(outputs)), first)
            outputs = _swap(outputs)  # (batch, steps, hidden)
            states.append(last)
        return outputs, [operators(X).concat(*part, dim=0) for part in zip(*states)]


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
        memory = _swap(enc_outputs[0])
        lengths = length_mask(memory, valid_length).sum(axis=1)
        return [*super().init_state(enc_outputs), memory, lengths]

    def pad_source(self, state: list[Any]) -> list[Any]:
        return [*state[:2], pad_steps(state[2], 1), state[3]]

    def select(self, state: list[Any], rows: NDArray) -> list[Any]:
        return super().select(state[:2], rows) + [part.take(rows) for part in state[2:]]

    def run(self, X: Any, state: list[Any]) -> tuple[Any, list[Any]]:
        memory, lengths = state[2:]
        outputs, last = super().run(X, state[:2])
        context = self.attention(outputs, memory, memory, lengths)  # (batch, steps, hidden)
        features = self.combine(self.dropout(operators(X).concat(outputs, context, dim=2)))
        return features, [*last, memory, lengths]


@guard
def _require_sizes(h: NDArray, num_layers: int, num_hiddens: int) -> None:
    if h.shape[::2] != (num_layers, num_hiddens):
        raise InputError(
            f"The encoder has {len(h)} layers of {h.shape[2]} units, and the decoder "
            f"{num_layers} of {num_hiddens}. Give both the same sizes."
        )


def _swap(X: Any) -> Any:
    """(batch, steps, features) to (steps, batch, features), or back."""
    return X.transpose((1, 0, 2))


def _embedding(vocab_size: int, embed_size: int) -> nn.Embedding:
    # Xavier would shrink the vectors as the vocabulary grows, and the LSTM would hardly see them.
    size = layer_width("embed_size", embed_size)
    return nn.Embedding(vocab_size, size, weight_initializer=mx.init.Normal(0.2))


def _stack(
    kind: type, in_units: int, num_hiddens: int, num_layers: int, bidirectional: bool = False
) -> nn.Sequential:
    """Separate layers, since on a CPU a fused stack ignores its dropout."""
    width = layer_width("num_hiddens", num_hiddens)
    layers = nn.Sequential()
    for i in range(layer_count("num_layers", num_layers)):
        size, inputs = width // 2 if bidirectional else width, width if i else int(in_units)
        layers.add(kind(size, bidirectional=bidirectional, input_size=inputs))
    return layers
