"""How the training loop changes weights: one small interface over rules, trainers and AdamW."""

import math
from collections.abc import Callable, Iterable, Sequence

from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.clipping import gradients_of, trainable_arrays
from d2lib.errors import positive_number

__all__ = ["FusedAdamW", "RuleUpdater", "TrainerUpdater", "Updater", "sgd"]


def sgd(params: Iterable[NDArray], lr: float, batch_size: float) -> None:
    """param <- param - lr * param.grad / batch_size, in place."""
    step = positive_number("lr", lr) / positive_number("batch_size", batch_size)
    params = list(params)
    for param, grad in zip(params, gradients_of(params)):
        nd.sgd_update(param, grad, lr=step, out=param)


class Updater:
    """What `fit` needs of an optimizer. A subclass gives `arrays` and `step`."""

    def arrays(self) -> Sequence[NDArray]:
        """The weights, with their gradients attached. Asked for after the first backward pass."""
        raise NotImplementedError

    def combine(self, loss: float, count: float) -> tuple[float, float]:
        """Add up the gradients, losses and counts of several contexts or workers."""
        return loss, count

    def step(self, scale: float, step: int) -> None:
        """Make update number `step` (from 1) with `scale` times the gradients."""
        raise NotImplementedError

    def state(self) -> dict[str, NDArray]:
        """The arrays that a checkpoint saves, and fills in place on resume."""
        return {}


class SGDUpdater(Updater):
    """Plain `sgd`, on a list of arrays or on a Gluon model."""

    def __init__(self, params: Sequence[NDArray] | gluon.Block, lr: float) -> None:
        self.params, self.lr = params, positive_number("lr", lr)

    def arrays(self) -> Sequence[NDArray]:
        if isinstance(self.params, gluon.Block):  # its shapes may be known only by now
            self.params = trainable_arrays(self.params)
        return self.params

    def step(self, scale: float, step: int) -> None:
        sgd(self.arrays(), self.lr, 1 / scale)


class RuleUpdater(Updater):
    """Calls `rule(params)`, a learner's own update, on normalised and clipped gradients."""

    def __init__(
        self, params: Sequence[NDArray], rule: Callable[[Sequence[NDArray]], object]
    ) -> None:
        self.params, self.rule = params, rule

    def arrays(self) -> Sequence[NDArray]:
        return self.params

    def step(self, scale: float, step: int) -> None:
        for grad in gradients_of(self.params):
            grad *= scale
        self.rule(self.params)


class TrainerUpdater(Updater):
    """A `gluon.Trainer` whose parameters are on one context."""

    def __init__(self, trainer: gluon.Trainer) -> None:
        self.trainer = trainer

    def arrays(self) -> Sequence[NDArray]:
        return [p.list_data()[0] for p in self.trainer._params if p.grad_req != "null"]

    def step(self, scale: float, step: int) -> None:
        self.trainer.step(1 / scale)


class FusedAdamW(Updater):
    """AdamW on MXNet's fused operator, with a state that is saved without pickle.

    `lr` is a number, or a function of the step. Only matrices decay, not biases or gains.
    """

    def __init__(
        self,
        params: Sequence[NDArray],
        lr: float | Callable[[int], float],
        *,
        wd: float = 0.0,
        betas: tuple[float, float] = (0.9, 0.99),
    ) -> None:
        self.params, self.wd, self.betas = params, wd, betas
        self.lr = lr if callable(lr) else positive_number("lr", lr)
        self.means = [nd.zeros_like(param) for param in params]
        self.squares = [nd.zeros_like(param) for param in params]

    def arrays(self) -> Sequence[NDArray]:
        return self.params

    def step(self, scale: float, step: int) -> None:
        lr = self.lr(step) if callable(self.lr) else self.lr
        beta1, beta2 = self.betas
        correction = math.sqrt(1 - beta2**step)
        for param, mean, square in zip(self.params, self.means, self.squares):
            if self.wd and param.ndim > 1:
                param *= 1 - lr * self.wd
            # It leaves the bias correction to us, and takes half the time of `adamw_update`.
            nd.adam_update(
                param,
                param.grad,
                mean,
                square,
                lr=lr * correction / (1 - beta1**step),
                epsilon=1e-8 * correction,
                rescale_grad=scale,
                beta1=beta1,
                beta2=beta2,
                out=param,
            )

    def state(self) -> dict[str, NDArray]:
        moments = {"mean": self.means, "square": self.squares}
        return {f"{name}.{i}": a for name, arrays in moments.items() for i, a in enumerate(arrays)}
