"""A rule with its states and hyperparameters, as one function of the parameters."""

from collections.abc import Callable
from itertools import count
from typing import Any

from d2lib.optimizers.hyperparams import (
    Hyperparams,
    InitStates,
    Params,
    Rule,
    missing,
    require_mapping,
)
from d2lib.runtime.errors import InputError


def as_update(
    rule: Rule, init_states: InitStates | None, hyperparams: Hyperparams
) -> Callable[[Params], None]:
    """Make the `update(params)` that `train_and_predict_rnn` and `RuleUpdater` take.

    Args:
        rule: `rule(params, states, hyperparams)`: one of `d2lib.optim`, or your own.
        init_states: `init_states(params)`, or None for a rule without states. It is called at the
            first update, and again whenever other arrays arrive: those are a new run.
        hyperparams: A value that is a function of the step, such as a schedule, is called.

    >>> from mxnet import nd
    >>> from d2lib import optim
    >>> w = nd.zeros(1)
    >>> w.attach_grad()
    >>> w.grad[:] = 1
    >>> update = as_update(optim.minibatch_sgd, None, {"lr": optim.StepSchedule(1.0, every=1)})
    >>> for _ in range(3):
    ...     update([w])
    >>> print(w.asnumpy())  # 1 + 1/2 + 1/4
    [-1.75]
    """
    scheduled(rule, hyperparams)  # so that a mistake is named now, not at the first update
    run: tuple[Params, Rule, Any, Any] = ([], rule, None, None)

    def update(params: Params) -> None:
        nonlocal run
        params = list(params)
        if list(map(id, params)) != list(map(id, run[0])):
            states = first_states(init_states, params)
            # A copy, so that a rule which counts its steps in the dict starts each run afresh.
            run = params, scheduled(rule, hyperparams), states, dict(hyperparams)
        _, step, states, current = run
        step(params, states, current)

    return update


def first_states(init_states: InitStates | None, params: Params) -> Any:
    if init_states is not None and not callable(init_states):
        raise InputError("init_states must be the function that makes the states, or None.")
    return init_states(params) if init_states else None


def scheduled(rule: Rule, hyperparams: Hyperparams) -> Rule:
    """`rule` for one run. Each call first writes every schedule's next value into its dict."""
    if not callable(rule):
        raise InputError(
            f"The rule must be a function of (params, states, hyperparams), not {rule!r}. "
            "For an optimizer's name, use train_gluon_ch7."
        )
    require_mapping(hyperparams)
    schedules = {name: value for name, value in hyperparams.items() if callable(value)}
    numbers = count(1)

    def step(params: Params, states: Any, current: dict[str, Any]) -> None:
        number = next(numbers)
        current.update({name: schedule(number) for name, schedule in schedules.items()})
        try:
            rule(params, states, current)
        except KeyError as error:
            if error.args and isinstance(error.args[0], str) and error.args[0] not in current:
                raise missing(error.args[0], current) from error
            raise

    return step
