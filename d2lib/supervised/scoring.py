"""Accuracy, a user's own metric, and the held-out pass."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon
from mxnet.metric import EvalMetric
from mxnet.ndarray import NDArray

from d2lib.runtime.engine.contexts import context_of
from d2lib.runtime.engine.gluon_internals import option
from d2lib.runtime.errors import InputError
from d2lib.supervised.batches import Contexts, as_contexts, deal, read_batches
from d2lib.supervised.objectives import Loss, check_classes, each_example, example_losses

Metric: TypeAlias = Callable[[NDArray, NDArray], Any] | EvalMetric


def accuracy(outputs: NDArray, labels: NDArray, axis: int = -1, threshold: float = 0.0) -> NDArray:
    """The share of each example's labels that are predicted, (batch,).

    Labels are class numbers or one-hot rows. A single logit means class 1 above `threshold`.
    """
    if outputs.ndim == 1 or outputs.shape[axis] == 1:
        predicted, num_classes = outputs > threshold, 2
    else:
        predicted, num_classes = outputs.argmax(axis), outputs.shape[axis]
        if labels.shape == outputs.shape:
            labels = labels.argmax(axis)
    if labels.size != predicted.size:
        raise InputError(f"Outputs of the shape {outputs.shape} do not fit labels {labels.shape}.")
    check_classes(labels, num_classes)
    return each_example(predicted == labels.reshape(predicted.shape).astype(predicted.dtype))


class MeanMetric(EvalMetric):
    """Averages `function(outputs, labels)`, which gives a value per example or the batch's mean."""

    def __init__(self, name: str, function: Callable[[NDArray, NDArray], Any]) -> None:
        super().__init__(name)
        self.function = function

    def update(self, labels: Sequence[NDArray], preds: Sequence[NDArray]) -> None:
        values = self.function(preds[0], labels[0])
        values = values.asnumpy() if isinstance(values, NDArray) else values
        # Weighted by size, or a short last batch would count as much as a full one.
        self.sum_metric += float(np.mean(values, dtype="float64")) * len(labels[0])
        self.num_inst += len(labels[0])


def choose_metrics(
    metric: Metric | None, loss: Loss, outputs: NDArray, labels: NDArray
) -> list[EvalMetric]:
    """The user's metric; or accuracy, if the loss and a first batch show a classifier."""
    if isinstance(metric, EvalMetric):
        return list(getattr(metric, "metrics", [metric]))  # a composite has several
    if metric is not None:
        if not callable(metric) or isinstance(metric, type):
            raise InputError("metric must be a function of (outputs, labels), or an mx.metric.")
        name = getattr(metric, "__name__", "")
        return [MeanMetric(name if name.isidentifier() else "metric", metric)]
    if isinstance(loss, gluon.loss.SoftmaxCrossEntropyLoss):
        return [MeanMetric("acc", partial(accuracy, axis=option(loss, "axis")))]
    if isinstance(loss, gluon.loss.SigmoidBinaryCrossEntropyLoss):
        threshold = 0.5 if option(loss, "from_sigmoid") else 0.0
        return [MeanMetric("acc", lambda z, y: (z > threshold) == _is_yes(y, z))]
    one_logit_per_class = outputs.shape[:-1] == labels.shape and outputs.shape[-1] > 1
    if one_logit_per_class and (labels == labels.floor()).min():
        return [MeanMetric("acc", accuracy)]
    return []


def _is_yes(labels: NDArray, like: NDArray) -> NDArray:
    return labels.astype(like.dtype).reshape(like.shape) > 0.5


def float_type(net: Any) -> str:
    """The type that a network's inputs must have."""
    params = net.collect_params().values() if isinstance(net, gluon.Block) else []
    return next((np.dtype(param.dtype).name for param in params), "float32")


def evaluate(
    data: Any,
    net: Any,
    contexts: Sequence[mx.Context],
    metrics: Sequence[EvalMetric],
    loss: Loss | None = None,
) -> dict[str, float]:
    """Each metric, and the mean "loss" if one is given, over all of `data`."""
    if loss is not None:
        metrics = [*metrics, MeanMetric("loss", partial(example_losses, loss))]
    for metric in metrics:
        metric.reset()
    seen = 0
    with autograd.pause(train_mode=False):
        for batch in read_batches(data, float_type(net)):
            # Start every context before reading any result, so that they work side by side.
            results = [(net(*inputs), labels) for *inputs, labels in deal(batch, contexts)]
            for outputs, labels in results:
                for metric in metrics:
                    metric.update([labels], [outputs])
            seen += len(batch[0])
    if not seen:
        raise InputError("There is nothing to evaluate: the data is empty or a used-up generator.")
    return {metric.name: float(metric.get()[1]) for metric in metrics}


def evaluate_accuracy(data_iter: Any, net: Any, ctx: Contexts | None = None) -> float:
    """The share of the examples in `data_iter` whose highest logit is their label's.

    A network with one output predicts class 1 where that is above 0. `ctx` is one context or a
    list; by default, where the network is. The network is left where it was.

    >>> from mxnet import nd
    >>> batches = [(nd.array([[2, 1], [0, 3]]), nd.array([0, 0]))]
    >>> evaluate_accuracy(batches, lambda X: X)
    0.5
    """
    params = list(net.collect_params().values()) if isinstance(net, gluon.Block) else []
    try:
        homes = [param.list_ctx() for param in params]
    except RuntimeError:
        raise InputError("The network has no weights yet. Initialise and train it.") from None
    if ctx is None:
        ctx = context_of(net) if params else mx.current_context()
    contexts = as_contexts(ctx)
    guests = [(p, home) for p, home in zip(params, homes) if not set(contexts) <= set(home)]
    try:
        for param, _ in guests:
            param.reset_ctx(contexts)
        return evaluate(data_iter, net, contexts, [MeanMetric("acc", accuracy)])["acc"]
    finally:
        for param, home in guests:
            param.reset_ctx(home)
