"""Muon for the training loop, with a state that a run can save."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.rules.orthogonal import orthogonalize
from d2lib.updaters import FusedAdamW, Updater

MOMENTUM = 0.9


class MuonUpdater(Updater):
    """Muon for the hidden `matrices`, and AdamW for the `others`, such as embeddings.

    Muon's step is scaled to the size of a typical AdamW step, 0.2 an entry (Liu et al., 2025), so
    one learning rate and one weight decay serve both.
    """

    def __init__(
        self,
        matrices: Sequence[NDArray],
        others: Sequence[NDArray],
        lr: Callable[[int], float],
        wd: float,
    ) -> None:
        self.matrices, self.lr, self.wd = matrices, lr, wd
        self.adamw = FusedAdamW(others, lr, wd=wd)
        self.stacks = defaultdict(list)  # matrices of one shape are orthogonalised together
        for matrix in matrices:
            self.stacks[matrix.shape].append(matrix)
        self.velocities = [nd.zeros_like(nd.stack(*stack)) for stack in self.stacks.values()]

    def arrays(self) -> Sequence[NDArray]:
        return [*self.matrices, *self.adamw.params]

    def step(self, scale: float, step: int) -> None:
        self.adamw.step(scale, step)
        lr = self.lr(step)
        for (shape, stack), velocity in zip(self.stacks.items(), self.velocities):
            grads = nd.stack(*(matrix.grad for matrix in stack)) * scale
            velocity *= MOMENTUM
            velocity += grads
            directions = orthogonalize(grads + MOMENTUM * velocity)
            size = 0.2 * max(shape) ** 0.5
            for matrix, direction in zip(stack, directions):
                nd.sgd_update(matrix, direction, lr=lr, rescale_grad=size, wd=self.wd, out=matrix)

    def state(self) -> dict[str, NDArray]:
        return self.adamw.state() | {f"velocity.{i}": v for i, v in enumerate(self.velocities)}
