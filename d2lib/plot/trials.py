"""Figures of optimizers' trials, in which a diverged run must not flatten the others."""

from collections.abc import Mapping
from typing import Any

from d2lib.plot.lines import plot_lines
from d2lib.trials import TrialResult


def plot_trials(results: Mapping[str, TrialResult], floor: float | None, **where: Any) -> None:
    """Loss against epoch; or, given the least-squares `floor`, the loss above it on a log axis."""
    curves = {
        f"{label} (diverged)" if result.diverged else label: (
            result.epochs,
            [loss - (floor or 0) for loss in result.losses],
        )
        for label, result in results.items()
    }
    healthy = [ys for (_, ys), r in zip(curves.values(), results.values()) if not r.diverged]
    some_diverged = len(healthy) < len(results)
    ylim = None
    if healthy and some_diverged:
        lowest = min((y for ys in healthy for y in ys if y > 0), default=0)
        ylim = (lowest / 2, 10 * max(map(max, healthy))) if lowest else None
    if floor is None:
        for result in results.values():
            if held_out := result.valid_losses:
                curves["held out"] = list(range(1, len(held_out) + 1)), held_out
    ylabel = "loss" if floor is None else "loss above least squares"
    yscale = "log" if some_diverged or floor is not None else "linear"
    plot_lines(curves, "epoch", ylabel, yscale=yscale, ylim=ylim, **where)


def plot_sweep(results: Mapping[float, TrialResult], floor: float, **where: Any) -> None:
    """The final loss against the learning rate. The title names the rates that diverged."""
    rates = sorted(lr for lr, result in results.items() if not result.diverged)
    diverged = ", ".join(f"{lr:g}" for lr in sorted(results) if lr not in rates)
    plot_lines(
        {"final loss": (rates, [results[lr].losses[-1] for lr in rates])},
        "learning rate",
        "loss",
        title=f"Diverged at {diverged}" if diverged else None,
        xscale="log" if rates else "linear",
        yscale="log" if rates else "linear",
        levels={"least squares": floor},
        marker="o",
        **where,
    )
