"""Losses come as sums with their counts, and are divided once, at the end."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.data.tokens.vocab import as_ids
from d2lib.runtime.engine.gluon_internals import from_numpy
from d2lib.runtime.errors import InputError, fraction, require_filled, whole_number

# A batch -> its summed loss (a list of them for several contexts), and how many tokens or
# examples that sum is over.
LossFunction = Callable[[Any], tuple[NDArray | Sequence[NDArray], float]]


def loss_value(loss: NDArray | Sequence[NDArray]) -> float:
    """The sum of all the entries, as a number."""
    parts: Any = loss if isinstance(loss, list | tuple) else [loss]
    return sum(float(part.asnumpy().sum(dtype="float64")) for part in parts)


def mean_loss(sums: Iterable[tuple[Any, float]]) -> float:
    """The loss per token or example, from each batch's (summed loss, count).

    A mean of the batches' means would count a short batch as much as a full one.
    """
    total = count = 0.0
    for loss, size in sums:
        total, count = total + loss_value(loss), count + size
    if not count:
        raise InputError("There is nothing to evaluate: no data, or a generator that is used up.")
    return total / count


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
        require_filled(labels=labels)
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
    return from_numpy(np.flatnonzero(real.asnumpy()), real.context, "int32")
