"""Rules that rescale a running mean of the gradients: Adam, AdamW and Muon."""

from dataclasses import dataclass

from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.rules.checks import Hyperparams, Params, paired, settings
from d2lib.rules.orthogonal import orthogonalize

ADAM_DEFAULTS = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}


@dataclass
class AdamState:
    """What Adam remembers of one parameter. The count is here, so new states start a new run."""

    mean: NDArray
    square: NDArray
    steps: int = 0

    def direction(self, grad: NDArray, beta1: float, beta2: float, eps: float) -> NDArray:
        """Take in one more gradient, and return the step for a learning rate of 1."""
        self.steps += 1
        self.mean[:] = beta1 * self.mean + (1 - beta1) * grad
        self.square[:] = beta2 * self.square + (1 - beta2) * grad.square()
        # Both means start at 0, so their weights add up to only 1 - beta**steps.
        mean = self.mean / (1 - beta1**self.steps)
        square = self.square / (1 - beta2**self.steps)
        return mean / (square.sqrt() + eps)


def init_adam_states(params: Params) -> list[AdamState]:
    """Two running means and a step count, all zeros, for each parameter."""
    return [AdamState(nd.zeros_like(param), nd.zeros_like(param)) for param in params]


def adam(params: Params, states: list[AdamState], hyperparams: Hyperparams) -> None:
    r"""The gradient's running mean, divided by its running root mean square. It takes `lr`.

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
    r"""Adam, with a weight decay that bypasses its running means. It takes `lr` and `wd`.

    .. math:: w \leftarrow w - \eta \left( \frac{\hat m}{\sqrt{\hat s} + \epsilon}
        + \lambda w \right)

    Every parameter decays: to spare the biases, hand them to `adam`. The options are `adam`'s.
    Loshchilov and Hutter (2019), *Decoupled Weight Decay Regularization*.

    >>> w = nd.array([1.0, 1.0])
    >>> w.attach_grad()
    >>> w.grad[:] = nd.array([2.0, 20.0])
    >>> adamw([w], init_adamw_states([w]), {"lr": 0.1, "wd": 0.5})
    >>> print(w.asnumpy().round(3))
    [0.85 0.85]
    """
    lr, wd, beta1, beta2, eps = settings(hyperparams, "lr", "wd", **ADAM_DEFAULTS)
    for param, grad, state in paired("adamw", params, states, AdamState):
        param -= lr * (state.direction(grad, beta1, beta2, eps) + wd * param)


def init_muon_states(params: Params) -> list[AdamState]:
    """The same states as Adam's. A matrix uses only the `mean`, as its velocity."""
    return init_adam_states(params)


def muon(params: Params, states: list[AdamState], hyperparams: Hyperparams) -> None:
    r"""Move a matrix equally far in all its momentum's directions. It takes `lr` and `momentum`.

    .. math:: V \leftarrow \beta V + G, \qquad W \leftarrow W - \eta
        \sqrt{\max(1, \text{rows} / \text{columns})} \;
        \operatorname{orthogonalize}(G + \beta V)

    An array of more than two axes counts as a matrix with its first axis as the rows. Vectors
    such as biases are updated by Adam, at the optional rate `adam_lr` (by default `lr`). Jordan
    et al. (2024), *Muon: An Optimizer for Hidden Layers in Neural Networks*.

    >>> w = nd.array([[0.0, 0.0], [0.0, 0.0]])
    >>> w.attach_grad()
    >>> w.grad[:] = nd.array([[100.0, 0.0], [0.0, 1.0]])
    >>> muon([w], init_muon_states([w]), {"lr": 0.1, "momentum": 0.95})
    >>> print(w.asnumpy().round(3))
    [[-0.07  0.  ]
     [ 0.   -0.07]]
    """
    lr, beta = settings(hyperparams, "lr", "momentum")
    adam_lr, beta1, beta2, eps = settings(hyperparams, adam_lr=lr, **ADAM_DEFAULTS)
    for param, grad, state in paired("muon", params, states, AdamState):
        if param.ndim < 2:
            param -= adam_lr * state.direction(grad, beta1, beta2, eps)
            continue
        state.mean[:] = beta * state.mean + grad
        ahead = (grad + beta * state.mean).flatten()  # (rows, columns)
        rows, columns = ahead.shape
        param -= lr * max(1, rows / columns) ** 0.5 * orthogonalize(ahead).reshape(param.shape)
