"""An optimizer as `fit` sees it: some parameters, a step, and a state to save."""

from collections.abc import Callable, Sequence
from typing import Any

from mxnet import gluon
from mxnet.ndarray import NDArray

from d2lib.runtime.engine.gluon_internals import trainer_params


class Updater:
    """A subclass has `params`, a list of arrays or of Gluon's parameters, and gives `step`."""

    params: Sequence[Any]

    def step(self, number: int) -> None:
        """Make update `number`, counted from 1. The gradients are normalised and clipped."""
        raise NotImplementedError

    def combine(self, loss: float, count: float) -> tuple[float, float]:
        """Merge the gradients of several contexts or workers. Returns the total loss and count."""
        return loss, count

    def state(self) -> dict[str, NDArray]:
        """The arrays that a checkpoint saves, and fills in place on resume."""
        return {}


class RuleUpdater(Updater):
    """Calls `rule(params)`: a learner's own update, or one from `as_update`."""

    def __init__(
        self, params: Sequence[NDArray], rule: Callable[[Sequence[NDArray]], object]
    ) -> None:
        self.params, self.rule = params, rule

    def step(self, number: int) -> None:
        self.rule(self.params)


class TrainerUpdater(Updater):
    """A `gluon.Trainer` whose parameters are on one context."""

    def __init__(self, trainer: gluon.Trainer) -> None:
        self.trainer, self.params = trainer, trainer_params(trainer)

    def step(self, number: int) -> None:
        self.trainer.step(1)
