"""The lesson on optimizers: write an update rule, hand it to `train_ch7`, and see its curve.

A rule is `rule(params, states, hyperparams)`. It reads each `param.grad`, and changes the
parameters and the states in place. The nine in `d2lib.rules` work on any list of arrays.
"""

import statistics
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import mxnet as mx
from matplotlib.axes import Axes
from mxnet import gluon, nd

from d2lib.data.files import Source
from d2lib.data.regression import get_data_ch7 as get_data_ch7
from d2lib.errors import InputError, one_of, positive_number
from d2lib.linear import least_squares_loss, linreg
from d2lib.plot.contours import show_trace_2d as show_trace_2d
from d2lib.plot.lines import check_figure_path
from d2lib.plot.trials import plot_sweep, plot_trials
from d2lib.rules.adaptive import (
    adadelta,
    adagrad,
    init_adadelta_states,
    init_adagrad_states,
    init_rmsprop_states,
    rmsprop,
)
from d2lib.rules.binding import as_update
from d2lib.rules.checks import Hyperparams, InitStates, Rule, checked, require_mapping
from d2lib.rules.descent import (
    init_minibatch_sgd_states,
    init_momentum_states,
    init_nesterov_states,
    minibatch_sgd,
    momentum,
    nesterov,
)
from d2lib.rules.moments import (
    adam,
    adamw,
    init_adam_states,
    init_adamw_states,
    init_muon_states,
    muon,
)
from d2lib.rules.orthogonal import orthogonalize
from d2lib.schedules import CosineSchedule as CosineSchedule
from d2lib.schedules import NoamSchedule as NoamSchedule
from d2lib.schedules import StepSchedule as StepSchedule
from d2lib.schedules import WarmupSchedule as WarmupSchedule
from d2lib.surfaces import train_2d as train_2d
from d2lib.training import say
from d2lib.trials import Trial, TrialResult, draw_seed
from d2lib.updaters import RuleUpdater, TrainerUpdater

__all__ = [
    "adadelta",
    "adagrad",
    "adam",
    "adamw",
    "as_update",
    "compare_optimizers",
    "init_adadelta_states",
    "init_adagrad_states",
    "init_adam_states",
    "init_adamw_states",
    "init_minibatch_sgd_states",
    "init_momentum_states",
    "init_muon_states",
    "init_nesterov_states",
    "init_rmsprop_states",
    "minibatch_sgd",
    "momentum",
    "muon",
    "nesterov",
    "orthogonalize",
    "rmsprop",
    "sweep_learning_rate",
    "train_ch7",
    "train_gluon_ch7",
]


def train_ch7(
    trainer_fn: Rule,
    states: Any,
    hyperparams: Hyperparams,
    features: Any,
    labels: Any,
    batch_size: int = 10,
    num_epochs: int = 2,
    *,
    valid: tuple[Any, Any] | None = None,
    seed: int | None = None,
    ctx: mx.Context | None = None,
    plot: bool = True,
    path: Source | None = None,
) -> TrialResult:
    """Fit a linear model with an update rule, print the final loss, and plot the curve.

    The weights start from N(0, 0.01^2) and the bias from 0. A run that diverges is plotted as
    far as it is finite, and says so.

    Args:
        trainer_fn: Called as `trainer_fn([w, b], states, hyperparams)` after each shuffled batch,
            with the gradients of the batch's mean loss. w is (features, 1) and b is (1,).
        states: The rule's states, or a function that makes them, such as `init_adam_states`.
        hyperparams: The rule gets a copy, in which a schedule is replaced by its current value.
        features: (examples, features), best standardised, as `get_data_ch7` returns them.
        labels: (examples,).
        valid: Held-out (features, labels), scored after each epoch.
        seed: Fixes the first weights and the batches' order.
        ctx: By default, where the features are.
        plot: False draws nothing.
        path: Save the figure to this file, and do not show it.

    Returns:
        `.params`, and `.losses` on all the data: at the start, about every 100 examples (at most
        about 200 times an epoch) and at the end. Also `.epochs`, `.valid_losses` and `.diverged`.
    """
    if isinstance(trainer_fn, gluon.Block):
        raise InputError(
            "d2lib.train_ch7 tries an update rule on linear regression. "
            "To train an encoder-decoder model, call d2lib.seq2seq.train_ch7."
        )
    check_figure_path(path)
    update = as_update(trainer_fn, states if callable(states) else lambda _: states, hyperparams)
    trial = Trial(features, labels, batch_size, num_epochs, valid, seed, ctx)
    return _report(_run(trial, update, live=plot), num_epochs, plot, path)


def _run(trial: Trial, update: Any, live: bool = False) -> TrialResult:
    w, b = trial.w.copy(), nd.zeros(1, trial.w.context)
    for param in w, b:
        param.attach_grad()
    result = trial.run(lambda X: linreg(X, w, b), RuleUpdater([w, b], update), live)
    if (w == trial.w).min() and b == 0 and w.grad.abs().max() > 0:
        warnings.warn(
            "The rule never changed the weights. Write `param[:] = ...` or `param -= ...`: "
            "`param = ...` only gives the name to a new array.",
            stacklevel=3,
        )
    result.params = [w, b]
    return result


def train_gluon_ch7(
    trainer_name: str,
    trainer_hyperparams: Hyperparams,
    features: Any,
    labels: Any,
    batch_size: int = 10,
    num_epochs: int = 2,
    *,
    valid: tuple[Any, Any] | None = None,
    seed: int | None = None,
    ctx: mx.Context | None = None,
    plot: bool = True,
    path: Source | None = None,
) -> TrialResult:
    """`train_ch7` with one of MXNet's optimizers, as `("adam", {"learning_rate": 0.01}, ...)`.

    `"learning_rate"` may be a schedule. The same `seed` gives the start and the batches that
    `train_ch7` has. The result holds the `.model`, a `Dense` layer.
    """
    check_figure_path(path)
    optimizer = _gluon_optimizer(trainer_name, trainer_hyperparams)
    trial = Trial(features, labels, batch_size, num_epochs, valid, seed, ctx)
    model = gluon.nn.Dense(1, in_units=len(trial.w))
    model.initialize(mx.init.Zero(), trial.w.context)
    model.weight.set_data(trial.w.T)
    trainer = gluon.Trainer(model.collect_params(), optimizer)
    result = trial.run(model, TrainerUpdater(trainer), live=plot)
    result.model = model
    return _report(result, num_epochs, plot, path)


def _gluon_optimizer(name: str, hyperparams: Hyperparams) -> mx.optimizer.Optimizer:
    known = sorted(set(mx.optimizer.Optimizer.opt_registry) - {"test"})
    name = one_of("The optimizer's name", str(name).lower(), known)
    require_mapping(hyperparams)
    options = dict(hyperparams)
    if callable(options.get("learning_rate")):
        options["lr_scheduler"] = options.pop("learning_rate")
    if "lr_scheduler" in options:  # or Adam's default rate would overwrite the scheduler's
        options.setdefault("learning_rate", None)
    for key in ("learning_rate", "wd", "momentum", "rho", "beta1", "beta2"):
        if options.get(key) is not None:
            checked(key, options[key])
    try:
        return mx.optimizer.create(name, **options)
    except TypeError as error:
        raise InputError(
            f"MXNet's {name} does not take {list(options)}: {error}. "
            "Its names for lr and gamma are 'learning_rate' and 'gamma1'."
        ) from None


def _report(result: TrialResult, num_epochs: int, plot: bool, path: Source | None) -> TrialResult:
    if result.diverged:
        ending = "" if result.history.epochs == num_epochs else ", and then stopped being finite"
        say(
            f"diverged: the loss went from {result.losses[0]:.3g} to {result.losses[-1]:.3g} in "
            f"{result.epochs[-1]:.3g} epochs{ending}. Try a lower learning rate."
        )
    else:
        seconds = statistics.mean(result.history.seconds)
        held_out = "".join(f", held-out loss: {loss:f}" for loss in result.valid_losses[-1:])
        say(f"loss: {result.losses[-1]:f}, {seconds:f} sec per epoch{held_out}")
    if plot or path:
        plot_trials({"training": result}, None, path=path)
    return result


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
    updates = {label: as_update(*entry) for label, entry in optimizers.items()}
    setup = features, labels, batch_size, num_epochs, valid, draw_seed(seed), ctx
    results = {label: _run(Trial(*setup), update) for label, update in updates.items()}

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
    updates = {lr: as_update(rule, init_states, {**others, "lr": lr}) for lr in rates}
    setup = features, labels, batch_size, num_epochs, None, draw_seed(seed), ctx
    results = {lr: _run(Trial(*setup), update) for lr, update in updates.items()}
    plot_sweep(results, least_squares_loss(features, labels), axes=axes, path=path)
    return results
