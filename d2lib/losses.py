"""Losses for padded sequences. Each gives sums or single tokens: the caller divides, once."""

from typing import Any

import numpy as np
from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.data.vocab import as_ids
from d2lib.errors import InputError, fraction, whole_number
from d2lib.masking import length_mask

__all__ = ["LabelSmoothing", "MaskedSoftmaxCELoss"]


class MaskedSoftmaxCELoss(gluon.Block):
    """Cross-entropy, summed over the valid tokens of each sequence.

    `loss(pred, label, valid_length)` maps scores (batch, steps, vocab), labels (batch, steps)
    and lengths (batch,) to (batch,). So `loss.sum() / valid_length.sum()` is nats a token.

    >>> loss = MaskedSoftmaxCELoss()(nd.zeros((3, 4, 10)), nd.ones((3, 4)), nd.array([4, 2, 0]))
    >>> [round(float(nats), 2) for nats in loss.asnumpy()]
    [9.21, 4.61, 0.0]
    """

    def forward(self, pred: NDArray, label: NDArray, valid_length: NDArray | None) -> NDArray:
        if pred.ndim != 3 or pred.shape[:2] != label.shape:
            raise InputError(
                "The scores must be (batch, steps, vocab) and the labels (batch, steps), "
                f"not {pred.shape} and {label.shape}."
            )
        real = length_mask(label, valid_length)
        as_ids(label.astype("float32") * real, pred.shape[2], "label")
        losses = -nd.pick(nd.log_softmax(pred), label)
        return nd.where(real, losses, nd.zeros_like(losses)).sum(axis=1)


class LabelSmoothing(gluon.Block):
    r"""The KL divergence from a softened target (Szegedy et al., 2016).

    The label gets :math:`1 - \epsilon`, padding gets 0, and the other tokens share
    :math:`\epsilon`. `loss(log_probs, labels)` maps (N, size) and (N,) to (N,), with 0 where the
    label is padding. Without smoothing it is the cross-entropy.

    >>> LabelSmoothing(4, 0, 0.5).distribution(nd.array([2, 0])).asnumpy().tolist()
    [[0.0, 0.25, 0.5, 0.25], [0.0, 0.0, 0.0, 0.0]]
    """

    def __init__(self, size: int, padding_idx: int, smoothing: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.smoothing = fraction("smoothing", smoothing)
        self.size = whole_number("size", size, least=3 if smoothing else 2)
        self.padding_idx = whole_number("padding_idx", padding_idx, least=0)
        as_ids([self.padding_idx], self.size, "padding_idx")

    def distribution(self, labels: NDArray) -> NDArray:
        """The target (N, size) for each label."""
        as_ids(labels, self.size, "labels")
        labels = labels.astype("float32")
        others = self.smoothing / max(self.size - 2, 1)
        target = nd.one_hot(labels, self.size, on_value=1 - self.smoothing, off_value=others)
        is_word = nd.arange(self.size, ctx=labels.context) != self.padding_idx
        return target * is_word.reshape(1, -1) * (labels != self.padding_idx).reshape(-1, 1)

    def forward(self, log_probs: NDArray, labels: NDArray) -> NDArray:
        if labels.ndim != 1 or log_probs.shape != (len(labels), self.size):
            raise InputError(
                f"LabelSmoothing needs log-probabilities (N, {self.size}) and labels (N,), "
                f"not {log_probs.shape} and {labels.shape}."
            )
        target = self.distribution(labels)
        # 0 log 0 is 0. Multiplying would give NaN, so those entries are left out first.
        log_ratio = nd.where(target, target.log() - log_probs, nd.zeros_like(target))
        return (target * log_ratio).sum(axis=1)


def real_rows(real: NDArray) -> NDArray:
    """The indices of the nonzero entries of `real`, flattened, to `take` those rows alone."""
    return nd.array(np.flatnonzero(real.asnumpy()), real.context, "int32")


def smoothed_cross_entropy(
    features: NDArray,
    weight: NDArray,
    labels: NDArray,
    smoothing: float = 0.0,
    offsets: NDArray | None = None,
) -> NDArray:
    r"""The summed cross-entropy of the scores `features @ weight.T + offsets`, (N, vocab).

    Its gradient is that of a target which spreads :math:`\epsilon` evenly over the vocabulary.
    With scores :math:`z`, that smoothed loss is

    .. math:: -\log p_y + \epsilon \, (z_y - \bar z)

    and the second term needs only the label's row of the weights and their mean row: no
    (N, vocab) target is ever made. Its value is left out of the result, which so stays in nats
    and can be compared with a held-out loss. The `offsets` are constants.
    """
    size, ctx = len(weight), weight.context
    scores = nd.FullyConnected(features, weight, offsets, num_hidden=size, no_bias=offsets is None)
    loss = -nd.pick(nd.log_softmax(scores), labels).sum()
    if not smoothing:
        return loss
    # Products with a constant row do the sums: MXNet's own reductions are far slower.
    mean_row = nd.dot(nd.full((1, size), 1 / size, ctx), weight)
    total = nd.dot(nd.ones((1, len(labels)), ctx), features)
    excess = nd.dot(weight.take(labels).reshape(-1), features.reshape(-1))
    excess = excess - (total * mean_row).sum()
    return loss + smoothing * (excess - excess.detach())


def sample_words(labels: np.ndarray, vocab_size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` sorted ids that include the labels, and the chance that each had of being drawn.

    Ids are in order of frequency, so id i gets the weight 1 / (i + 1). This is priority sampling
    (Duffield et al., 2007): any sum over the vocabulary is estimated without bias by the drawn
    terms, each divided by its chance.
    """
    weights = 1 / np.arange(1, vocab_size + 1)
    weights[labels] = np.inf
    priorities = weights / (1 - np.random.random(vocab_size))
    order = np.argpartition(-priorities, count)
    words = np.sort(order[:count])
    return words, np.minimum(weights[words] / priorities[order[count]], 1)


def sampled_cross_entropy(
    features: NDArray, weight: NDArray, labels: NDArray, smoothing: float, count: int
) -> NDArray:
    """An estimate of `smoothed_cross_entropy` that scores only `count` words (Jean et al., 2015).

    Scoring every word would take half of a small translator's step. It is exact where `count`
    is 0, covers the vocabulary, or is too few for this batch.
    """
    ids, ctx = labels.asnumpy().astype(int), weight.context
    if not 2 * len(np.unique(ids)) <= count < len(weight):
        return smoothed_cross_entropy(features, weight, labels, smoothing)
    words, chances = sample_words(ids, len(weight), count)
    places, offsets = nd.array(np.searchsorted(words, ids), ctx), nd.array(-np.log(chances), ctx)
    return smoothed_cross_entropy(
        features, weight.take(nd.array(words, ctx)), places, smoothing, offsets
    )
