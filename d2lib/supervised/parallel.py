"""One optimizer for all the copies of a network, on several contexts and several workers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.optimizers.clipping import gradients_of
from d2lib.optimizers.updaters import Updater
from d2lib.runtime.engine.gluon_internals import (
    from_numpy,
    named_parameters,
    option,
    set_update_count,
    trainer_params,
)
from d2lib.runtime.errors import InputError, positive_number
from d2lib.supervised.workers import Workers
from d2lib.training.step import weights_of


class ParallelUpdater(Updater):
    """Adds every gradient onto the first context, steps there, and copies the weights back.

    It drives the trainer's own optimizer. `Trainer.step` would sum and update in one go, which
    leaves no moment to clip the sum, and it refuses a context that got no example.
    """

    def __init__(
        self,
        net: gluon.Block,
        trainer: gluon.Trainer,
        workers: Workers,
        schedule: Callable[[int], float] | None = None,
    ) -> None:
        self.trainer, self.optimizer, self.workers = trainer, trainer.optimizer, workers
        self.schedule, self.rule = schedule, option(trainer, "updaters")[0]
        self.names = {param: name for name, param in named_parameters(net).items()}
        self.everything = list(
            dict.fromkeys([*net.collect_params().values(), *trainer_params(trainer)])
        )
        # The optimizer numbers the parameters by names that depend on what else the process has
        # built ("dense10" comes before "dense9"). Keep them in the network's order.
        numbers = {
            param: i for i, param in enumerate(trainer_params(trainer)) if param.grad_req != "null"
        }
        self.numbered = {numbers[param]: param for param in self.everything if param in numbers}
        self.params = list(self.numbered.values())
        if not set(self.params) & set(net.collect_params().values()):
            raise InputError(
                "The trainer holds no trainable parameter of this network. "
                "Make it from net.collect_params()."
            )
        if schedule is not None and not callable(schedule):
            raise InputError("schedule must be a function from the step to the learning rate.")
        if schedule is not None and self.optimizer.lr_scheduler is not None:
            raise InputError("The trainer has an lr_scheduler. Give that or schedule, not both.")

    def forget(self) -> None:
        """Empty the optimizer's state, which belongs to weights that are gone."""
        self.rule.states.clear()
        self.optimizer.num_update = self.optimizer.begin_num_update

    @contextmanager
    def ready(self) -> Iterator[None]:
        """Prepare the state, once all shapes are known. Hand the trainer back after."""
        for i, weight in zip(self.numbered, weights_of(self.params)):
            # Gluon makes a state at the first step. A checkpoint needs it there from the start.
            if i not in self.rule.states:
                self.rule.states[i] = self.optimizer.create_state_multi_precision(i, weight)
            self.rule.states[i] = self.rule.sync_state_context(self.rule.states[i], weight.context)
            self.rule.states_synced[i] = True
        self.clock = nd.array(self._read_clock(), mx.cpu(), "float64")
        lr = self.optimizer.lr
        try:
            yield
        finally:
            self.optimizer.lr = lr

    def combine(self, loss: float, count: float) -> tuple[float, float]:
        loss, everyones = self.workers.total(loss, count)
        totals = []
        for param in self.params:
            total, *others = param.list_grad()
            for grad in others:
                nd.elemwise_add(total, grad.as_in_context(total.context), out=total)
            if count != everyones:  # each worker has the mean over its own examples
                total *= count / everyones
            totals.append(total)
        self.workers.add_up(totals)
        return loss, everyones

    def step(self, number: int) -> None:
        if self.schedule is not None:
            lr = self.schedule(number)
            self.optimizer.lr = 0.0 if lr == 0 else positive_number(f"schedule({number})", lr)
        self.optimizer.rescale_grad = option(self.trainer, "scale")
        order = sorted(self.numbered)  # the trainer's, on which Nadam's first steps depend
        weights = weights_of(self.numbered[i] for i in order)
        self.rule(order, gradients_of(weights), weights)
        from_numpy(np.array(self._read_clock()), self.clock.context, "float64").copyto(self.clock)
        for param in self.params:
            _copy_to_other_contexts(param)

    def state(self) -> dict[str, NDArray]:
        # `Trainer.save_states` writes a pickle, and loading a pickle can run any code.
        arrays = {"clock": self.clock}
        for i, param in self.numbered.items():
            arrays.update(_flatten(self.names.get(param, f"outside.{i}"), self.rule.states[i]))
        return arrays

    def synchronise(self) -> None:
        """Make every copy equal to the first worker's first: weights, statistics and state."""
        weights = [param.list_data()[0] for param in self.everything]
        self.workers.copy_from_first([*weights, *self.state().values()])
        for param in self.everything:
            _copy_to_other_contexts(param)
        updates, product = self.clock.asnumpy().tolist()
        set_update_count(self.optimizer, self.numbered, int(updates), self.params[0].list_ctx()[0])
        if hasattr(self.optimizer, "m_schedule"):
            self.optimizer.m_schedule = product

    def _read_clock(self) -> list[float]:
        """The state that an optimizer keeps outside arrays: its step, and Nadam's product."""
        return [self.optimizer.num_update, getattr(self.optimizer, "m_schedule", 1.0)]


def _copy_to_other_contexts(param: gluon.Parameter) -> None:
    first, *others = param.list_data()
    for other in others:
        first.copyto(other)


def _flatten(name: str, state: Any) -> Iterator[tuple[str, NDArray]]:
    """An optimizer's state is None, an array, or a nest of tuples of them."""
    if isinstance(state, NDArray):
        yield name, state
    elif isinstance(state, list | tuple):
        for i, part in enumerate(state):
            yield from _flatten(f"{name}.{i}", part)
