"""Truncated backpropagation through time: the state goes on between batches, its past does not."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import mxnet as mx
import numpy as np
from mxnet.ndarray import NDArray

from d2lib.data.sampling import data_iter_consecutive, data_iter_random
from d2lib.metrics import Model, token_losses

__all__ = ["detach"]


def detach(state: Any) -> Any:
    """The same values, cut from the graph that made them. Lists and tuples keep their form.

    `NDArray.detach` returns a new array: as a bare statement it does nothing.
    """
    if isinstance(state, list | tuple):
        return type(state)(detach(part) for part in state)
    return state.detach() if isinstance(state, NDArray) else state


@dataclass
class NextTokenTask:
    """The `batches` and `loss` that `fit` needs to train a language model."""

    model: Model
    begin_state: Callable[[int], Any]  # from the batch size
    ids: np.ndarray
    batch_size: int
    num_steps: int
    ctx: mx.Context | None
    is_random_iter: bool = False
    state: Any = None

    def batches(self) -> Iterator[tuple[NDArray, NDArray]]:
        sampler = data_iter_random if self.is_random_iter else data_iter_consecutive
        for i, batch in enumerate(sampler(self.ids, self.batch_size, self.num_steps, self.ctx)):
            if i == 0 or self.is_random_iter:  # this batch continues nothing
                self.state = self.begin_state(int(self.batch_size))
            else:
                self.state = detach(self.state)
            yield batch

    def loss(self, batch: tuple[NDArray, NDArray]) -> tuple[NDArray, int]:
        X, Y = batch
        logits, self.state = self.model(X, self.state)
        return token_losses(logits, Y), Y.size
