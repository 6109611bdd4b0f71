"""The lesson on optimizers: write an update rule, hand it to `train_ch7`, and see its curve.

A rule is `rule(params, states, hyperparams)`. It reads each `param.grad`, and changes the
parameters and the states in place. The nine at the end of this file work on any list of arrays.
"""

import warnings
from functools import partial
from typing import Any

import mxnet as mx
from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.data.files import Source
from d2lib.models.linear import linreg, squared_loss
from d2lib.optimizers.binding import first_states, scheduled
from d2lib.optimizers.hyperparams import Hyperparams, InitStates, Params, Rule, gluon_optimizer
from d2lib.plot.lines import check_figure_path
from d2lib.runtime.errors import InputError
from d2lib.training.step import train_step
from d2lib.training.trials import Trial, TrialResult, report_trial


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
    init_states = states if callable(states) else lambda _: states
    trial = Trial(features, labels, batch_size, num_epochs, valid, seed, ctx)
    result = try_rule(trial, trainer_fn, init_states, hyperparams, live=plot)
    return report_trial(result, num_epochs, plot, path)


def try_rule(
    trial: Trial,
    rule: Rule,
    init_states: InitStates | None,
    hyperparams: Hyperparams,
    live: bool = False,
) -> TrialResult:
    """For each batch of the trial: the gradient of its mean loss, and then the rule."""
    params = w, b = [trial.w.copy(), nd.zeros(1, trial.w.context)]
    for param in params:
        param.attach_grad()
    rule, states = scheduled(rule, hyperparams), first_states(init_states, params)
    current = dict(hyperparams)  # a copy, since a rule may count its steps in it

    def loss(batch: tuple[NDArray, NDArray]) -> tuple[NDArray, int]:
        X, y = batch
        return squared_loss(linreg(X, w, b), y), len(y)

    def update(params: Params) -> None:
        rule(params, states, current)

    step = partial(train_step, loss, params, update)
    result = trial.run(lambda X: linreg(X, w, b), step, params, live)
    if (w == trial.w).min() and b == 0 and w.grad.abs().max() > 0:
        warnings.warn(
            "The rule never changed the weights. Write `param[:] = ...` or `param -= ...`: "
            "`param = ...` only gives the name to a new array.",
            stacklevel=3,
        )
    result.params = params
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
    optimizer = gluon_optimizer(trainer_name, trainer_hyperparams)
    trial = Trial(features, labels, batch_size, num_epochs, valid, seed, ctx)
    model = gluon.nn.Dense(1, in_units=len(trial.w))
    model.initialize(mx.init.Zero(), trial.w.context)
    model.weight.set_data(trial.w.T)
    params = [model.bias, model.weight]
    trainer = gluon.Trainer(params, optimizer)

    def loss(batch: tuple[NDArray, NDArray]) -> tuple[NDArray, int]:
        return squared_loss(model(batch[0]), batch[1]), len(batch[1])

    result = trial.run(
        model, partial(train_step, loss, params, lambda _: trainer.step(1)), params, plot
    )
    result.model = model
    return report_trial(result, num_epochs, plot, path)


# The rules and schedules are gathered here, so that `optim.adam` and the like are at hand.
# ruff: noqa: E402, F401
from d2lib.optimizers.adam import adam, adamw, init_adam_states, init_adamw_states
from d2lib.optimizers.adaptive import (
    adadelta,
    adagrad,
    init_adadelta_states,
    init_adagrad_states,
    init_rmsprop_states,
    rmsprop,
)
from d2lib.optimizers.binding import as_update
from d2lib.optimizers.muon import init_muon_states, muon, orthogonalize
from d2lib.optimizers.schedules import CosineSchedule, NoamSchedule, StepSchedule, WarmupSchedule
from d2lib.optimizers.sgd import (
    init_minibatch_sgd_states,
    init_momentum_states,
    init_nesterov_states,
    minibatch_sgd,
    momentum,
    nesterov,
)
