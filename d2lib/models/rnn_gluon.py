"""Language models on Gluon's fused recurrent layers."""

from typing import Any

from mxnet import gluon
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.models.masking import checked_ids
from d2lib.runtime.engine.contexts import dtype_of
from d2lib.runtime.engine.fused_rnn import directions, run_layers
from d2lib.runtime.engine.gluon_internals import option
from d2lib.runtime.errors import InputError, fraction, one_of, whole_number
from d2lib.runtime.limits import layer_count, layer_width

LAYERS: dict[str, Any] = {"rnn": gluon.rnn.RNN, "gru": gluon.rnn.GRU, "lstm": gluon.rnn.LSTM}


def rnn_layer(
    kind: str,
    num_hiddens: int,
    num_layers: int = 1,
    *,
    dropout: float = 0.0,
    bidirectional: bool = False,
) -> gluon.HybridBlock:
    """Gluon's fused "rnn" (with tanh, where Gluon's default is relu), "gru" or "lstm" layer."""
    layer = LAYERS[one_of("kind", kind, LAYERS)]
    return layer(
        layer_width("num_hiddens", num_hiddens),
        layer_count("num_layers", num_layers),
        dropout=fraction("dropout", dropout),
        bidirectional=bidirectional,
        **({"activation": "tanh"} if kind == "rnn" else {}),
    )


class RNNModel(gluon.HybridBlock):
    """Ids, through a fused recurrent layer, to logits for the next token.

    `model(X, state)` takes X (batch, steps) and returns (steps * batch, vocab) and the new state.

    Args:
        rnn_layer: A `gluon.rnn.RNN`, `GRU` or `LSTM`. Its dropout works on a CPU too.
        vocab_size: The number of tokens.
        embed_size: Learn vectors of this size for the tokens, in place of one-hot rows.
        dropout: Applied to the layer's output, with one mask for all steps of a sequence.
        embed_dropout: The same for the layer's input.
        tie: The output layer shares the embedding's weights, which needs them equally wide.
    """

    def __init__(
        self,
        rnn_layer: gluon.HybridBlock,
        vocab_size: int,
        *,
        embed_size: int | None = None,
        dropout: float = 0.0,
        embed_dropout: float = 0.0,
        tie: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not isinstance(rnn_layer, gluon.rnn.RNN | gluon.rnn.GRU | gluon.rnn.LSTM):
            raise InputError(
                f"rnn_layer must be a gluon.rnn.RNN, GRU or LSTM, not {type(rnn_layer).__name__}."
            )
        self.vocab_size = whole_number("vocab_size", vocab_size)
        self.dropout = fraction("dropout", dropout)
        self.embed_dropout = fraction("embed_dropout", embed_dropout)
        width = self.vocab_size if embed_size is None else layer_width("embed_size", embed_size)
        sides = directions(rnn_layer)
        for side in sides:  # with every shape known, no weight waits for a batch
            weight = getattr(rnn_layer, f"{side}0_i2h_weight")
            if weight.shape[1] not in (0, width):
                raise InputError(f"rnn_layer takes {weight.shape[1]} inputs, but gets {width}.")
            weight.shape = (weight.shape[0], width)
        outputs = option(rnn_layer, "hidden_size") * len(sides)
        if tie and embed_size != outputs:
            raise InputError(f"To tie the weights, embed_size must be the layer's {outputs} units.")
        with self.name_scope():
            self.embedding = None if embed_size is None else nn.Embedding(self.vocab_size, width)
            self.rnn = rnn_layer
            shared = self.embedding.params if tie and self.embedding else None
            self.dense = nn.Dense(self.vocab_size, in_units=outputs, params=shared)

    def begin_state(self, *args: Any, **kwargs: Any) -> list[NDArray]:
        """Zeros, as `begin_state(batch_size, ctx=ctx)`."""
        return self.rnn.begin_state(*args, **{"dtype": dtype_of(self)} | kwargs)

    def forward(self, X: Any, *state: Any) -> Any:
        return super().forward(checked_ids(X, self.vocab_size, "X"), *state)

    def hybrid_forward(self, F: Any, X: Any, state: Any) -> tuple[Any, list[Any]]:
        features, state = self.features(F, X, state)
        return self.dense(features), state

    def features(self, F: Any, X: Any, state: Any) -> tuple[Any, list[Any]]:
        """What `dense` turns into logits, (steps * batch, hidden), and the new state."""
        X = X.transpose()  # (steps, batch)
        if self.embedding is None:
            X = F.one_hot(X, self.vocab_size, dtype=dtype_of(self))
        else:
            X = self.embedding(X)
        if self.embed_dropout:
            X = F.Dropout(X, p=self.embed_dropout, axes=(0,))
        Y, state = run_layers(self.rnn, X, state)  # (steps, batch, hidden)
        if self.dropout:
            Y = F.Dropout(Y, p=self.dropout, axes=(0,))
        return Y.reshape((-3, 0)), state
