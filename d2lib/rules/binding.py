"""A rule with its states and hyperparameters, as one function of the parameters."""

from collections.abc import Callable
from typing import Any

from d2lib.errors import InputError
from d2lib.rules.checks import Hyperparams, InitStates, Params, Rule, missing, require_mapping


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
    if not callable(rule):
        raise InputError(
            f"The rule must be a function of (params, states, hyperparams), not {rule!r}. "
            "For an optimizer's name, use train_gluon_ch7."
        )
    if init_states is not None and not callable(init_states):
        raise InputError("init_states must be the function that makes the states, or None.")
    require_mapping(hyperparams)
    return BoundRule(rule, init_states, hyperparams)


class BoundRule:
    def __init__(
        self, rule: Rule, init_states: InitStates | None, hyperparams: Hyperparams
    ) -> None:
        self.rule, self.init_states, self.hyperparams = rule, init_states, hyperparams
        self.schedules = {name: value for name, value in hyperparams.items() if callable(value)}
        self._start([], None)

    def _start(self, params: Params, states: Any) -> None:
        self.params, self.states, self.steps = params, states, 0
        # A copy, so that a rule which counts its steps in the dict starts each run afresh.
        self.current = dict(self.hyperparams)

    def __call__(self, params: Params) -> None:
        params = list(params)
        if list(map(id, params)) != list(map(id, self.params)):
            self._start(params, self.init_states(params) if self.init_states else None)
        self.steps += 1
        for name, schedule in self.schedules.items():
            self.current[name] = schedule(self.steps)
        try:
            self.rule(params, self.states, self.current)
        except KeyError as error:
            if error.args and isinstance(error.args[0], str) and error.args[0] not in self.current:
                raise missing(error.args[0], self.current) from error
            raise
