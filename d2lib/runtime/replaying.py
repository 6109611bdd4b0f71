"""A tiny loss and its gradient as one bound graph. Autograd would take ten times as long."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import autograd, nd
from mxnet.ndarray import NDArray


@dataclass
class ReplayedLoss:
    """Stands in for the array of losses in `train_step`, until the next batch is read."""

    executor: mx.executor.Executor
    count: float = 1

    def __truediv__(self, count: float) -> "ReplayedLoss":
        return ReplayedLoss(self.executor, self.count * count)

    def backward(self) -> None:
        losses = self.executor.outputs[0]
        self.executor.backward(_shares(losses.shape, self.count, losses.context))

    def asnumpy(self) -> np.ndarray:
        return self.executor.outputs[0].asnumpy()


@lru_cache(maxsize=8)
def _shares(shape: tuple[int, ...], count: float, ctx: mx.Context) -> NDArray:
    return nd.ones(shape, ctx) / count


def replayed(function: Callable[..., NDArray], params: Sequence[NDArray]) -> Callable[..., Any]:
    """`function(*batch, *params)`, which must call the same operators whatever the values are."""
    grads, bound = [nd.zeros_like(param) for param in params], {}

    def bind(batch: Sequence[NDArray]) -> tuple[mx.executor.Executor, list[NDArray]]:
        inputs = [array.detach().copy() for array in batch]
        copies = [array.detach() for array in (*inputs, *params)]
        for array in copies:
            array.attach_grad()  # autograd records only what leads to a gradient
        with autograd.record():
            graph = autograd.get_symbol(function(*copies))
        names = [autograd.get_symbol(array).name for array in copies]
        arrays, gradients = zip(names, [*inputs, *params]), zip(names[len(inputs) :], grads)
        return graph.bind(inputs[0].context, dict(arrays), dict(gradients)), inputs

    def replay(*batch: NDArray) -> ReplayedLoss:
        with autograd.pause():
            if (key := tuple(array.shape for array in batch)) not in bound:
                bound[key] = bind(batch)
            executor, inputs = bound[key]
            for array, place in zip(batch, inputs):
                array.copyto(place)
        autograd.mark_variables(params, grads)  # an update rule may have attached others
        executor.forward(is_train=True)
        return ReplayedLoss(executor)

    return replay
