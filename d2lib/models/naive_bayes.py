"""A classifier that only counts words: the baseline that a network has to beat."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.data.tokens.vocab import as_ids
from d2lib.models.masking import checked_ids, length_mask
from d2lib.runtime.engine.contexts import initialize
from d2lib.runtime.errors import InputError, whole_number


class NaiveBayes(gluon.Block):
    r"""Multinomial naive Bayes with Laplace smoothing. It is called as a `TextClassifier` is.

    .. math:: \text{logit}_c = \log P(c) + \sum_t \log P(w_t \mid c), \qquad
        P(w \mid c) = \frac{\text{count}(w, c) + 1}{\text{count}(c) + V}

    A token that `fit` never saw, such as `<unk>`, counts for no class, and is not among the V.

    >>> model = NaiveBayes(vocab_size=3, num_classes=2).fit([[0, 0], [1]], [0, 1])
    >>> nd.softmax(model(nd.array([[0, 2]]))).asnumpy().astype(float).round(2).tolist()
    [[0.69, 0.31]]
    """

    def __init__(self, vocab_size: int, num_classes: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.vocab_size = whole_number("vocab_size", vocab_size)
        self.num_classes = whole_number("num_classes", num_classes, least=2)
        shape = (self.vocab_size, self.num_classes)
        self.log_likelihood = self.params.get("log_likelihood", shape=shape, grad_req="null")
        self.log_prior = self.params.get("log_prior", shape=shape[1:], grad_req="null")

    def fit(self, texts: Sequence[Sequence[int] | np.ndarray], labels: Any) -> "NaiveBayes":
        """Count. Each text is a list of ids, and each label the index of a class."""
        if len(texts) != len(labels) or not len(texts):
            raise InputError(f"There are {len(texts)} texts and {len(labels)} labels.")
        ids = as_ids(list(chain.from_iterable(texts)), self.vocab_size, "texts").astype(int)
        classes = as_ids(labels, self.num_classes, "labels").astype(int)
        counts = np.zeros((self.vocab_size, self.num_classes))
        np.add.at(counts, (ids, classes.repeat([len(text) for text in texts])), 1)
        seen = counts.any(axis=1, keepdims=True)
        likelihood = (counts + 1) / (counts.sum(axis=0) + max(seen.sum(), 1))
        prior = np.bincount(classes, minlength=self.num_classes) / len(classes)
        initialize(self, "zeros")
        self.log_likelihood.set_data(nd.array(np.log(likelihood) * seen))
        self.log_prior.set_data(nd.array(np.log(np.maximum(prior, 1e-30))))
        return self

    def forward(self, X: NDArray, valid_length: NDArray | None = None) -> NDArray:
        X = checked_ids(X, self.vocab_size, "X")
        terms = self.log_likelihood.data(X.context).take(X)  # (batch, steps, classes)
        real = length_mask(X, valid_length).astype(terms.dtype).expand_dims(2)
        return (terms * real).sum(axis=1) + self.log_prior.data(X.context)
