"""Training for as long as it helps: the learning rate and the end follow the held-out loss."""

import math
from dataclasses import dataclass
from itertools import accumulate

WARM_UP = 20  # updates
FULL_EPOCH = 50  # updates; a shorter epoch counts as part of one


@dataclass
class Plateau:
    """A learning rate that shrinks whenever the held-out loss has not fallen, and when to stop.

    Both depend only on `valid_losses`, which the caller adds to, so a resumed run gets the same.
    """

    lr: float
    epoch_steps: int
    patience: int  # epochs without progress
    least_gain: float  # nats; a smaller fall of the held-out loss is no progress
    valid_losses: list[float]
    grace: int = 0  # updates; a network may need some before its loss starts to fall at all

    def __call__(self, step: int) -> float:
        # The rate falls within each epoch, so that the weights have settled when they are scored.
        left = 1 - (step - 1) % self.epoch_steps / self.epoch_steps
        halvings = sum(self._stalls()) * min(self.epoch_steps / (2 * FULL_EPOCH), 1)
        return self.lr * min(step / WARM_UP, 1) * left * 0.5**halvings

    def is_reached(self) -> bool:
        epochs = max(self.patience, math.ceil(self.patience * FULL_EPOCH / self.epoch_steps))
        return self._stalls()[-epochs:] == [True] * epochs

    def _stalls(self) -> list[bool]:
        """For each epoch, whether it failed to beat all those before it."""
        bests = accumulate(self.valid_losses, min, initial=math.inf)
        stalls = [loss > best - self.least_gain for loss, best in zip(self.valid_losses, bests)]
        return stalls[self.grace // self.epoch_steps :]
