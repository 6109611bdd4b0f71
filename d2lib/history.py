"""What a training leaves behind."""

from dataclasses import dataclass, field
from typing import Any

__all__ = ["History", "TrainResult"]


@dataclass
class History:
    """One entry an epoch in each list. Losses are means, for a token or an example."""

    losses: list[float] = field(default_factory=list)
    valid_losses: list[float] = field(default_factory=list)  # empty if nothing is held out
    seconds: list[float] = field(default_factory=list)  # spent training, without evaluation
    counts: list[float] = field(default_factory=list)  # tokens or examples trained on
    metrics: dict[str, list[float]] = field(default_factory=dict)
    steps: int = 0  # updates so far

    @property
    def epochs(self) -> int:
        return len(self.losses)


@dataclass(repr=False)
class TrainResult:
    """What every trainer returns: `.losses`, and `.params` or `.model`."""

    losses: list[float]
    history: History
    params: Any = None
    model: Any = None

    @property
    def valid_losses(self) -> list[float]:
        return self.history.valid_losses

    def __repr__(self) -> str:
        parts = [f"epochs={self.history.epochs}"]
        parts += [f"loss={loss:.4f}" for loss in self.losses[-1:]]
        parts += [f"valid_loss={loss:.4f}" for loss in self.valid_losses[-1:]]
        return f"{type(self).__name__}({', '.join(parts)})"
