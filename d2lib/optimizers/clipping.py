"""Gradient clipping by the global norm."""

import math
from collections.abc import Iterable, Sequence

import mxnet as mx
from mxnet import gluon
from mxnet.ndarray import NDArray

from d2lib.runtime.engine.contexts import trainable_arrays
from d2lib.runtime.engine.operators import sum_of_squares
from d2lib.runtime.errors import DivergenceError, InputError, positive_number


def global_norm(arrays: Sequence[NDArray]) -> float:
    """The length of the one vector that holds every entry of `arrays`."""
    return math.sqrt(sum_of_squares(arrays))


def grad_clipping(
    params: Iterable[NDArray], theta: float | None, ctx: mx.Context | None = None
) -> float:
    r"""Shrink the gradients of `params` in place, all by one factor, to a norm of at most `theta`.

    .. math:: g \leftarrow \min(1, \theta / \lVert g \rVert) \, g

    Returns the norm before clipping. `theta=None` clips nothing. Each gradient stays on its own
    context, whatever `ctx` is.
    """
    grads = gradients_of(params)
    norm = global_norm(grads)
    if theta is not None:
        if not math.isfinite(norm):
            raise DivergenceError("the gradient holds NaN or infinity")
        if norm > positive_number("The clipping threshold", theta):
            for grad in grads:
                grad *= theta / norm
    return norm


def grad_clipping_gluon(
    model: gluon.Block, theta: float | None, ctx: mx.Context | None = None
) -> float:
    """`grad_clipping` for the trainable parameters of a Gluon model on `ctx`."""
    return grad_clipping(trainable_arrays(model, ctx), theta, ctx)


def gradients_of(params: Iterable[NDArray]) -> list[NDArray]:
    grads = [param.grad for param in params]
    for i, grad in enumerate(grads):
        if not isinstance(grad, NDArray):
            raise InputError(f"Parameter {i} has no gradient. Call attach_grad() on each array.")
    return grads
