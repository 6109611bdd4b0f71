"""The one training step. `fit` and every lesson's trainer call it."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from mxnet import autograd, gluon
from mxnet.ndarray import NDArray

from d2lib.metrics.losses import LossFunction, loss_value
from d2lib.optimizers.clipping import grad_clipping, gradients_of
from d2lib.runtime.engine.operators import fill_with_zeros
from d2lib.runtime.errors import DivergenceError


def train_step(
    loss_fn: LossFunction,
    params: Iterable[Any],
    update: Callable[[list[NDArray]], object],
    *batches: Any,
    clip: float | None = None,
    combine: Callable[[float, float], tuple[float, float]] | None = None,
) -> tuple[float, float]:
    """Make one update on the mean loss. Returns the summed loss, and its count.

    Args:
        loss_fn: Maps a batch to its summed loss, and the number of tokens or examples in that sum.
        params: Arrays with gradients attached, or Gluon's parameters, as from `collect_params()`.
        update: `update(arrays)` changes the weights, as `sgd` or a rule from `as_update` does.
        *batches: One batch, or several whose gradients are accumulated.
        clip: The largest norm of the mean loss's gradient.
        combine: See `Updater.combine`.

    Raises:
        DivergenceError: Before a gradient that is not finite can be applied.

    >>> from mxnet import nd
    >>> from d2lib import sgd
    >>> w = nd.array([3.0])
    >>> w.attach_grad()
    >>> train_step(lambda x: (w * x, 2), [w], lambda params: sgd(params, 1, 1), 10, clip=1)
    (30.0, 2.0)
    >>> print(w.asscalar())  # the mean's gradient is 5, which is clipped to 1
    2.0
    """
    params = list(params.values() if isinstance(params, gluon.ParameterDict) else params)
    total = count = 0.0
    for batch in batches:
        with autograd.record():
            loss, size = loss_fn(batch)  # 1. forward
            parts: Any = loss if isinstance(loss, list | tuple) else [loss]  # one for each context
            count += float(size)
            # 2. normalise, so that the learning rate and `clip` mean the same at any batch size
            means = [part / count for part in parts if size]
        with _accumulating(params, earlier_share=1 - float(size) / count if count else 0):
            if means:  # a batch of nothing but padding has no gradient
                autograd.backward(means)  # 3. backward
        total += loss_value(loss)
    if combine:
        total, count = combine(total, count)
    if count:
        require_finite("the loss", total)
        weights = weights_of(params)
        norm = grad_clipping(weights, clip)  # 4. clip
        require_finite("the gradient's norm", norm)
        update(weights)  # 5. update
    return total, count


def require_finite(name: str, value: float, limit: float = math.inf) -> None:
    if not math.isfinite(value) or value > limit:
        raise DivergenceError(f"{name} is {value:.3g}")


def weights_of(params: Iterable[Any]) -> list[NDArray]:
    """The arrays to train: for a Gluon parameter that is not frozen, its first context's."""
    return [copies[0] for copies in _copies(params)]


def _copies(params: Iterable[Any]) -> Iterator[list[NDArray]]:
    for param in params:
        if not isinstance(param, gluon.Parameter):
            yield [param]
        elif param.grad_req != "null":
            yield param.list_data()


@contextmanager
def _accumulating(params: Iterable[Any], earlier_share: float) -> Iterator[None]:
    """Add `earlier_share` of the present gradients to those of a backward pass.

    That keeps them the mean over all batches so far. The pass itself starts from zeros, so either
    `grad_req` works, and a parameter that it does not reach is left no stale gradient.
    """
    grads = gradients_of(chain.from_iterable(_copies(params)))
    earlier = [grad * earlier_share for grad in grads] if earlier_share else []
    fill_with_zeros(grads)
    yield
    for grad, before in zip(grads, earlier):
        grad += before
