"""Update rules side by side, from one start and on the same batches."""

from collections.abc import Iterable, Mapping
from typing import Any

import mxnet as mx
from matplotlib.axes import Axes

from d2lib.data.files import Source
from d2lib.models.linear import least_squares_loss
from d2lib.optim import try_rule
from d2lib.optimizers.binding import as_update
from d2lib.optimizers.hyperparams import Hyperparams, InitStates, Rule, require_mapping
from d2lib.plot.lines import check_figure_path, plot_lines
from d2lib.runtime.console import say
from d2lib.runtime.engine.contexts import draw_seed
from d2lib.runtime.errors import InputError, positive_number
from d2lib.training.trials import Trial, TrialResult, plot_trials


def compare_optimizers(
    optimizers: Mapping[str, tuple[Rule, InitStates | None, Hyperparams]],
    features: Any,
    labels: Any,
    batch_size: int = 10,
    num_epochs: int = 2,
    *,
    valid: tuple[Any, Any] | None = None,
    seed: int | None = None,
    ctx: mx.Context | None = None,
    axes: Axes | None = None,
    path: Source | None = None,
) -> dict[str, TrialResult]:
    """Run `{label: (rule, init_states, hyperparams)}` from one start, on the same batches.

    It prints the final losses, and plots how far each curve is above the least-squares loss.
    `axes` makes that a panel of your own figure. The other arguments are `train_ch7`'s.
    """
    check_figure_path(path)
    entries = optimizers.values() if isinstance(optimizers, Mapping) else []
    if not entries or any(not isinstance(e, tuple | list) or len(e) != 3 for e in entries):
        raise InputError("optimizers must be {label: (rule, init_states, hyperparams), ...}.")
    for entry in entries:
        as_update(*entry)  # so that a mistake in the last one is named before the first one runs
    setup = features, labels, batch_size, num_epochs, valid, draw_seed(seed), ctx
    results = {label: try_rule(Trial(*setup), *entry) for label, entry in optimizers.items()}

    floor, width = least_squares_loss(features, labels), max(map(len, map(str, results)))
    for label, result in results.items():
        held_out = "".join(f", held out {loss:.4f}" for loss in result.valid_losses[-1:])
        outcome = "diverged" if result.diverged else f"loss {result.losses[-1]:.4f}{held_out}"
        say(f"{label!s:{width}}  {outcome}")
    say(f"least squares reaches {floor:.4f}")
    plot_trials(results, floor, axes=axes, path=path)
    return results


def sweep_learning_rate(
    rule: Rule,
    init_states: InitStates | None,
    rates: Iterable[float],
    features: Any,
    labels: Any,
    batch_size: int = 10,
    num_epochs: int = 2,
    *,
    hyperparams: Hyperparams | None = None,
    seed: int | None = None,
    ctx: mx.Context | None = None,
    axes: Axes | None = None,
    path: Source | None = None,
) -> dict[float, TrialResult]:
    """Run a rule at each of `rates` from one start, and plot the final loss against the rate.

    `hyperparams` holds what the rule takes beside `"lr"`. Returns `{rate: result}`.
    """
    check_figure_path(path)
    others = {} if hyperparams is None else hyperparams
    require_mapping(others)
    rates = [positive_number("lr", lr) for lr in rates] if isinstance(rates, Iterable) else []
    if not rates:
        raise InputError("rates must be a list of learning rates, such as [0.001, 0.01, 0.1].")
    setup = features, labels, batch_size, num_epochs, None, draw_seed(seed), ctx
    results = {lr: try_rule(Trial(*setup), rule, init_states, {**others, "lr": lr}) for lr in rates}
    plot_sweep(results, least_squares_loss(features, labels), axes=axes, path=path)
    return results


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
