"""Gradient clipping by the global norm."""

import math
from collections.abc import Iterable, Sequence

import mxnet as mx
from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.errors import InputError, positive_number

__all__ = ["global_norm", "grad_clipping", "grad_clipping_gluon"]


def global_norm(arrays: Sequence[NDArray]) -> float:
    """The length of the one vector that holds every entry of `arrays`."""
    if len({(array.context, array.dtype, array.stype) for array in arrays}) == 1:
        total = float(nd.multi_sum_sq(*arrays, num_arrays=len(arrays)).sum().asscalar())
        if not math.isinf(total):
            return math.sqrt(total)
    # Squares overflow float32 from 1e19 on, and clipping by an infinite norm would zero everything.
    return math.hypot(*(array.astype("float64").norm().asscalar() for array in arrays))


def clip_factor(norm: float, theta: float | None) -> float:
    """min(1, theta / norm)."""
    return 1.0 if theta is None or norm <= theta else theta / norm


def grad_clipping(
    params: Iterable[NDArray], theta: float | None, ctx: mx.Context | None = None
) -> float:
    r"""Shrink the gradients of `params` in place, all by one factor, to a norm of at most `theta`.

    .. math:: g \leftarrow \min(1, \theta / \lVert g \rVert) \, g

    Returns the norm before clipping. `theta=None` clips nothing. Each gradient stays on its own
    context, whatever `ctx` is.
    """
    if theta is not None:
        theta = positive_number("The clipping threshold", theta)
    grads = gradients_of(params)
    norm = global_norm(grads)
    if theta is not None and not math.isfinite(norm):
        raise InputError("The gradients hold NaN or infinity. Try a lower learning rate.")
    factor = clip_factor(norm, theta)
    if factor < 1:
        for grad in grads:
            grad *= factor
    return norm


def grad_clipping_gluon(
    model: gluon.Block, theta: float | None, ctx: mx.Context | None = None
) -> float:
    """`grad_clipping` for the trainable parameters of a Gluon model on `ctx`."""
    return grad_clipping(trainable_arrays(model, ctx), theta, ctx)


def trainable_arrays(model: gluon.Block, ctx: mx.Context | None = None) -> list[NDArray]:
    """The arrays of the parameters that take gradients, a shared one once."""
    params = (p for p in model.collect_params().values() if p.grad_req != "null")
    return [p.data(ctx) if ctx else p.list_data()[0] for p in params]


def gradients_of(params: Iterable[NDArray]) -> list[NDArray]:
    grads = [param.grad for param in params]
    for i, grad in enumerate(grads):
        if not isinstance(grad, NDArray):
            raise InputError(f"Parameter {i} has no gradient. Call attach_grad() on each array.")
    return grads
