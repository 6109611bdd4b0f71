"""The gradient with respect to an input, which the other modules here build on."""

from collections.abc import Callable
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import autograd, nd
from mxnet.ndarray import NDArray

from d2lib.data.tokens.vocab import as_ids
from d2lib.gradients.modes import differentiable_prediction
from d2lib.runtime.errors import InputError

Function = Callable[[NDArray], NDArray]


def input_gradient(f: Function, x: NDArray, weights: NDArray | None = None) -> NDArray:
    """The gradient of `(weights * f(x)).sum()` with respect to `x`; the weights default to 1.

    `f` runs in prediction mode, without dropout. No array's `.grad` is changed.

    >>> input_gradient(lambda x: x * x, nd.array([1, 3])).asnumpy()
    array([2., 6.], dtype=float32)
    """
    x = as_variable(float_array("x", x))
    with autograd.record(), differentiable_prediction():
        y = returned_array(f(x))
    if weights is not None and weights.shape != y.shape:
        raise InputError(f"weights has shape {weights.shape}, but f(x) has {y.shape}.")
    try:
        return autograd.grad(y, [x], weights, train_mode=False)[0]
    except mx.MXNetError as error:
        if "Cannot differentiate" not in str(error):
            raise
        raise InputError(
            "No gradient leads from the output back to the input. Does the function detach it, "
            "or leave MXNet through asnumpy()?"
        ) from None


def as_variable(x: NDArray) -> NDArray:
    """The values of `x` at the start of a new graph. `x` keeps its own graph and gradient."""
    x = x.detach()
    x.attach_grad()
    return x


def float_array(name: str, x: Any) -> NDArray:
    if not isinstance(x, NDArray):
        raise InputError(f"{name} must be an NDArray, not {type(x).__name__}. Use nd.array(...).")
    if x.dtype not in (np.float32, np.float64):
        raise InputError(f"{name} must be float32 or float64, not {np.dtype(x.dtype).name}.")
    if x.size == 0:
        raise InputError(f"{name} is empty.")
    return x


def batch_array(name: str, X: Any) -> NDArray:
    if float_array(name, X).ndim < 2:
        raise InputError(f"{name} must be a batch, (examples, ...), but its shape is {X.shape}.")
    return X


def returned_array(y: Any) -> NDArray:
    if not isinstance(y, NDArray):
        raise InputError(f"The function must return one NDArray, not {type(y).__name__}.")
    return y


def per_example(values: NDArray, like: NDArray) -> NDArray:
    """`values` (batch,) as (batch, 1, ...), to broadcast against `like`."""
    return values.reshape((-1,) + (1,) * (like.ndim - 1))


def class_mask(logits: NDArray, target: Any, name: str = "target") -> NDArray:
    """One-hot rows like `logits` (batch, classes): `target`, or else each row's highest logit."""
    if returned_array(logits).ndim != 2:
        raise InputError(f"The network must return (batch, classes), not {logits.shape}.")
    batch, classes = logits.shape
    ids = as_ids(logits.argmax(axis=1) if target is None else target, name=name).ravel()
    if len(ids) not in (1, batch):
        raise InputError(f"{name} has {len(ids)} classes for {batch} examples.")
    if ids.max() >= classes:  # one_hot would give a row of zeros
        raise InputError(f"{name} holds {ids.max():.0f}, but the classes are 0 to {classes - 1}.")
    rows = nd.array(np.resize(ids, batch), logits.context)
    return nd.one_hot(rows, classes).astype(logits.dtype)


def checked_bounds(bounds: Any, X: NDArray) -> tuple[float, float]:
    """`bounds` as (low, high), which must hold every entry of `X`."""
    try:
        low, high = map(float, bounds)
    except (TypeError, ValueError):
        raise InputError(f"bounds must be two numbers, (low, high), not {bounds!r}.") from None
    least, most = X.min().asscalar(), X.max().asscalar()
    if not X.dtype(low) <= least <= most <= X.dtype(high):
        raise InputError(f"X runs from {least:g} to {most:g}, outside bounds ({low:g}, {high:g}).")
    return low, high
