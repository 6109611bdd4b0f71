"""The gradient penalty of WGAN-GP (Gulrajani et al., 2017).

Training on it needs the gradient of a gradient, and MXNet's is missing or wrong for any critic
with a hidden layer. But by the chain rule, with g the critic's input gradient and v = dP/dg held
fixed, the penalty P has the same parameter gradient as v . g. That is the critic's slope along v,
which a *forward* pass can compute. So one ordinary backward pass is enough.
"""

from typing import Any

from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.gradients.inputs import Function, batch_array, input_gradient, per_example
from d2lib.gradients.layers import AVERAGES, Linear, layers_of
from d2lib.gradients.modes import differentiable_prediction
from d2lib.runtime.engine.gluon_internals import option
from d2lib.runtime.errors import InputError, positive_number

# An activation's slope, from its input x and its output y, in operators that autograd can follow.
SLOPES = {
    "relu": lambda x, y: x > 0,
    "tanh": lambda x, y: 1 - y * y,
    "sigmoid": lambda x, y: y * (1 - y),
    "softrelu": lambda x, y: nd.sigmoid(x),
    "softsign": lambda x, y: 1 / nd.square(1 + nd.abs(x)),
}


def gradient_penalty(
    critic: Function,
    real: NDArray,
    fake: NDArray,
    *,
    mix: NDArray | None = None,
    step: float | None = None,
) -> NDArray:
    r"""How far the critic's slope is from 1, at a random point between each real and fake example.

    .. math:: (\lVert \nabla_x D(x) \rVert_2 - 1)^2, \quad x = u \, x_{real} + (1 - u) \, x_{fake}

    Call it under `autograd.record()` and add it to the loss; the paper weights it by 10. Its
    gradient reaches the critic's parameters and nothing else. The critic runs without dropout.

    Args:
        critic: Gives one score for each example. The gradient is exact for a sequence of dense,
            convolutional, average-pooling, `Flatten`, `Activation`, `LeakyReLU` and `LayerNorm`
            layers. Any other block or function needs `step`.
        real: (batch, ...).
        fake: The same shape.
        mix: u above, (batch,). By default it is drawn uniformly from [0, 1).
        step: Take the slope along v as a central difference of this spacing, such as 1e-2.

    Returns:
        (batch,).
    """
    if batch_array("real", real).shape != batch_array("fake", fake).shape:
        raise InputError(f"real has shape {real.shape}, but fake has {fake.shape}.")
    step = None if step is None else positive_number("step", step)
    if isinstance(critic, gluon.Block):
        critic.apply(_refuse_batch_norm)
    batch = real.shape[0]
    if mix is None:
        mix = nd.random.uniform(shape=batch, dtype=real.dtype, ctx=real.context)
    elif mix.shape != (batch,):
        raise InputError(f"mix must have shape ({batch},), not {mix.shape}.")

    def score(X: NDArray) -> NDArray:
        scores = critic(X)
        if scores.size != batch:
            raise InputError(f"The critic must give one score per example, not {scores.shape}.")
        return scores.reshape(-1)

    with autograd.pause():
        X = fake + per_example(mix, real) * (real - fake)
        gradient = input_gradient(score, X)
        norm = gradient.flatten().norm(axis=1)
        direction = gradient / per_example(nd.maximum(norm, 1e-12), X)  # v, at length 1
        penalty, length = nd.square(norm - 1), 2 * (norm - 1)  # v = length * direction
    with differentiable_prediction():
        if step is None:
            slope = _slope_along(critic, X, direction).reshape(-1)
        else:
            slope = (score(X + step * direction) - score(X - step * direction)) / (2 * step)
    # The bracket is 0, so the value is the penalty's. The gradient is that of v . g.
    return penalty + length * (slope - slope.detach())


def _slope_along(critic: Any, X: NDArray, change: NDArray) -> NDArray:
    """Forward-mode differentiation: carry a small change of X through the layers, beside X."""
    for layer in layers_of(critic):
        Y, kind = layer(X), type(layer)
        if kind is Linear:
            weight, _ = layer.params(X)
            change = layer.apply(change, weight)
        elif kind is nn.Activation:
            change = change * SLOPES[option(layer, "act_type")](X, Y)
        elif kind is nn.LeakyReLU:
            change = change * ((X > 0) + option(layer, "alpha") * (X <= 0))
        elif kind is nn.LayerNorm:
            change = _through_layer_norm(layer, X, change)
        elif kind in AVERAGES or kind in (nn.Flatten, nn.Dropout):  # linear, and without weights
            change = layer(change)
        else:
            raise InputError(
                f"There is no exact rule for {kind.__name__} in a critic. Pass step=1e-2 to use "
                "a central difference, which works for any critic."
            )
        X = Y
    # The last bias has no effect on a slope. Left out of the graph, it would keep a stale gradient.
    return change + 0 * X


def _through_layer_norm(layer: nn.LayerNorm, X: NDArray, change: NDArray) -> NDArray:
    def mean(A: NDArray) -> NDArray:
        return A.mean(axis=option(layer, "axis"), keepdims=True)

    centred = X - mean(X)
    variance = mean(centred * centred) + option(layer, "epsilon")
    change = change - mean(change) - centred * mean(centred * change) / variance
    shape = [1] * X.ndim
    shape[option(layer, "axis")] = -1
    return layer.gamma.data(X.context).reshape(shape) * change / nd.sqrt(variance)


def _refuse_batch_norm(block: gluon.Block) -> None:
    if isinstance(block, nn.BatchNorm):
        raise InputError(
            "BatchNorm makes each score depend on the whole batch, so the penalty of one example "
            "means nothing. Use LayerNorm in the critic."
        )
