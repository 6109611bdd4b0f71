"""Text classifiers: an encoder gives each token a vector, and their mean picks the class."""

from typing import Any

import mxnet as mx
from mxnet import gluon
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.models.layers import linear
from d2lib.models.lstm_seq2seq import Seq2SeqEncoder
from d2lib.models.masking import checked_ids, length_mask
from d2lib.runtime.engine.operators import as_type, operators
from d2lib.runtime.errors import fraction, require_filled, whole_number
from d2lib.runtime.limits import layer_width


def masked_mean(H: NDArray, valid_length: NDArray | None = None) -> NDArray:
    """The mean of H (batch, steps, width) over each row's real steps, (batch, width).

    >>> from mxnet import nd
    >>> masked_mean(nd.array([[[1], [3], [99]]]), nd.array([2])).asnumpy().tolist()
    [[2.0]]
    """
    require_filled(H=H)
    F, real = operators(H), length_mask(H, valid_length).expand_dims(1)  # (batch, 1, steps)
    shares = F.stop_gradient(F.broadcast_div(real, F.maximum(real.sum(axis=2, keepdims=True), 1)))
    return F.batch_dot(as_type(shares, getattr(H, "dtype", "float32")), H).reshape((0, -1))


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


class ResidualEncoder(gluon.Block):
    """A bag of words, plus a small `share` of what `encoder` makes of the words in their context.

    On its own, a deep encoder learns a few thousand texts by heart. This sum starts out as a bag,
    and the encoder's part grows where the order of the words matters.
    """

    def __init__(self, encoder: gluon.Block, vocab_size: int, width: int, share: float) -> None:
        super().__init__()
        self.bag, self.context, self.share = BagEncoder(vocab_size, width), encoder, share
        self.vocab_size = self.bag.vocab_size

    def forward(self, X: NDArray, valid_length: NDArray | None = None) -> NDArray:
        return self.bag(X) + self.share * self.context(X, valid_length)


class LSTMEncoder(Seq2SeqEncoder):
    """A `Seq2SeqEncoder` that gives only its outputs, as (batch, steps, hidden)."""

    def forward(self, X: NDArray, valid_length: NDArray | None = None, *args: Any) -> Any:
        outputs, _ = super().forward(X, valid_length)
        return outputs.transpose((1, 0, 2))
