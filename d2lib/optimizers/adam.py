"""Adam and AdamW, and the fused form of AdamW that the commands run."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.optimizers.hyperparams import Hyperparams, Params, checked, paired, settings
from d2lib.optimizers.schedules import as_schedule
from d2lib.optimizers.updaters import Updater

ADAM_DEFAULTS = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}


@dataclass
class AdamState:
    """What Adam remembers of one parameter. The count is here, so new states start a new run."""

    mean: NDArray  # the first moment: an exponential moving average of the gradient
    square: NDArray  # the second moment: one of its square
    steps: int = 0

    def direction(self, grad: NDArray, beta1: float, beta2: float, eps: float) -> NDArray:
        """Take in one more gradient, and return the step for a learning rate of 1."""
        self.steps += 1
        self.mean = beta1 * self.mean + (1 - beta1) * grad
        self.square = beta2 * self.square + (1 - beta2) * grad.square()
        # Bias correction: both moments start at 0, so their weights add up to only 1 - beta**steps.
        mean = self.mean / (1 - beta1**self.steps)
        square = self.square / (1 - beta2**self.steps)
        return mean / (square.sqrt() + eps)


def init_adam_states(params: Params) -> list[AdamState]:
    """The first and second moments and a step count, all zeros, for each parameter."""
    return [AdamState(nd.zeros_like(param), nd.zeros_like(param)) for param in params]


def adam(params: Params, states: list[AdamState], hyperparams: Hyperparams) -> None:
    r"""The gradient's first moment, divided by the root of its second moment. It takes `lr`.

    .. math:: m \leftarrow \beta_1 m + (1 - \beta_1) g, \quad
        s \leftarrow \beta_2 s + (1 - \beta_2) g^2, \quad
        w \leftarrow w - \eta \frac{m / (1 - \beta_1^t)}{\sqrt{s / (1 - \beta_2^t)} + \epsilon}

    Optional: `beta1` (0.9), `beta2` (0.999), `eps` (1e-8). Kingma and Ba (2015), *Adam: A Method
    for Stochastic Optimization*.

    >>> w = nd.array([1.0, 1.0])
    >>> w.attach_grad()
    >>> w.grad[:] = nd.array([2.0, 20.0])
    >>> adam([w], init_adam_states([w]), {"lr": 0.1})
    >>> print(w.asnumpy().round(3))
    [0.9 0.9]
    """
    lr, beta1, beta2, eps = settings(hyperparams, "lr", **ADAM_DEFAULTS)
    for param, grad, state in paired("adam", params, states, AdamState):
        param -= lr * state.direction(grad, beta1, beta2, eps)


def init_adamw_states(params: Params) -> list[AdamState]:
    """The same states as Adam's."""
    return init_adam_states(params)


def adamw(params: Params, states: list[AdamState], hyperparams: Hyperparams) -> None:
    r"""Adam with decoupled weight decay, which bypasses the moments. It takes `lr` and `wd`.

    .. math:: w \leftarrow w - \eta \left( \frac{\hat m}{\sqrt{\hat s} + \epsilon}
        + \lambda w \right)

    Optional: those of `adam`, and `vector_wd`, the decay of biases and gains (by default `wd`).
    Loshchilov and Hutter (2019), *Decoupled Weight Decay Regularization*.

    >>> w = nd.array([1.0, 1.0])
    >>> w.attach_grad()
    >>> w.grad[:] = nd.array([2.0, 20.0])
    >>> adamw([w], init_adamw_states([w]), {"lr": 0.1, "wd": 0.5})
    >>> print(w.asnumpy().round(3))
    [0.85 0.85]
    """
    lr, wd, beta1, beta2, eps = settings(hyperparams, "lr", "wd", **ADAM_DEFAULTS)
    (vector_wd,) = settings(hyperparams, vector_wd=wd)
    for param, grad, state in paired("adamw", params, states, AdamState):
        decay = wd if param.ndim > 1 else vector_wd
        param -= lr * (state.direction(grad, beta1, beta2, eps) + decay * param)


class FusedAdamW(Updater):
    """`adamw` on MXNet's fused operator, with a state that is saved without pickle.

    It is that rule with `{"lr": lr, "wd": wd, "vector_wd": 0, "beta1": betas[0], "beta2":
    betas[1]}`. `lr` is a number or a schedule. The default beta2 is below the paper's, so that the
    second moment keeps up in a training of a few thousand steps.
    """

    def __init__(
        self,
        params: Sequence[NDArray],
        lr: float | Callable[[int], float],
        *,
        wd: float = 0.0,
        betas: tuple[float, float] = (0.9, 0.99),
    ) -> None:
        self.params, self.schedule, self.wd = params, as_schedule(lr), checked("wd", wd)
        self.beta1, self.beta2 = checked("beta1", betas[0]), checked("beta2", betas[1])
        self.moments = init_adamw_states(params)

    def step(self, number: int) -> None:
        lr = self.schedule(number)
        # The operator leaves the bias correction to us, and takes half the time of `adamw_update`.
        correction = math.sqrt(1 - self.beta2**number)
        options = {"beta1": self.beta1, "beta2": self.beta2}
        options["lr"] = lr * correction / (1 - self.beta1**number)
        options["epsilon"] = ADAM_DEFAULTS["eps"] * correction
        for param, state in zip(self.params, self.moments):
            if self.wd and param.ndim > 1:
                param *= 1 - lr * self.wd
            nd.adam_update(param, param.grad, state.mean, state.square, out=param, **options)

    def state(self) -> dict[str, NDArray]:
        named = product(("mean", "square"), enumerate(self.moments))
        return {f"{name}.{i}": getattr(state, name) for name, (i, state) in named}
