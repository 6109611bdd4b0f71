"""Text classifiers: an encoder gives each token a vector, and their mean picks the class."""

from typing import Any

import mxnet as mx
import numpy as np
from mxnet import gluon, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.models.layers import linear
from d2lib.models.lstm_seq2seq import Seq2SeqEncoder
from d2lib.models.masking import checked_ids, checked_lengths
from d2lib.runtime.engine.gluon_internals import from_numpy
from d2lib.runtime.errors import fraction, require_filled, whole_number
from d2lib.runtime.limits import layer_width


def masked_mean(H: NDArray, valid_length: NDArray | None = None) -> NDArray:
    """The mean of H (batch, steps, width) over each row's real steps, (batch, width).

    >>> masked_mean(nd.array([[[1], [3], [99]]]), nd.array([2])).asnumpy().tolist()
    [[2.0]]
    """
    require_filled(H=H)
    steps = H.shape[1]
    lengths = np.full(len(H), steps) if valid_length is None else valid_length
    lengths = np.ceil(checked_lengths(lengths, H, steps)).reshape(-1, 1, 1)
    shares = (np.arange(steps) < lengths) / np.maximum(lengths, 1)  # (batch, 1, steps)
    return nd.batch_dot(from_numpy(shares, H.context), H).reshape(0, -1)


class TextClassifier(gluon.Block):
    """`model(X, valid_length)` maps ids (batch, steps) to logits (batch, classes).

    Args:
        encoder: `encoder(X, valid_length)` gives (batch, steps, width), as a
            `TransformerEncoder` does.
        dropout: Applied to the pooled vector.
    """

    def __init__(
        self, encoder: gluon.Block, width: int, num_classes: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.num_classes = whole_number("num_classes", num_classes, least=2)
        self.encoder = encoder
        with self.name_scope():
            self.dropout = nn.Dropout(fraction("dropout", dropout))
            self.dense = linear(layer_width("width", width), self.num_classes)

    def forward(self, X: NDArray, valid_length: NDArray | None = None) -> NDArray:
        H = self.encoder(X, valid_length)
        return self.dense(self.dropout(masked_mean(H, valid_length)))


class BagEncoder(gluon.Block):
    """Each token's embedding and no more, so the order of the words is lost."""

    def __init__(self, vocab_size: int, width: int) -> None:
        super().__init__()
        self.vocab_size = whole_number("vocab_size", vocab_size)
        with self.name_scope():
            start = mx.init.Normal(0.01)  # a rare word should say little until it has learned
            self.embedding = nn.Embedding(self.vocab_size, width, weight_initializer=start)

    def forward(self, X: NDArray, valid_length: NDArray | None = None) -> NDArray:
        return self.embedding(checked_ids(X, self.vocab_size, "X"))


class LSTMEncoder(Seq2SeqEncoder):
    """A `Seq2SeqEncoder` that gives only its outputs, as (batch, steps, hidden)."""

    def forward(self, X: NDArray, valid_length: NDArray | None = None, *args: Any) -> Any:
        outputs, _ = super().forward(X, valid_length)
        return outputs.swapaxes(0, 1)
