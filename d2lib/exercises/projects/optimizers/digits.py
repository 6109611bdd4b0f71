"""The project's goal: tune and train a network that is hard to train, on a budget of updates."""

import math
from typing import Any

import numpy as np
from mxnet import autograd, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.data.shipped.digits import load_digits
from d2lib.exercises.exercise import Function, Goal, WrongAnswer
from d2lib.exercises.projects.optimizers.ready_made import LOADERS, LOOPS, RULES, SCHEDULES
from d2lib.exercises.projects.optimizers.solutions import tune_and_train

MAX_UPDATES = 400  # for each network
MIN_RUNS = 3


class DigitNet(nn.Block):
    """Images (batch, 8, 8) -> logits (batch, 10). It counts the updates that it is used for.

    Sigmoids shrink the gradient at every layer. With ReLUs, plain SGD would come close to the
    other rules, and the goal would say little about the optimizer.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.updates = 0
        self.layers = nn.HybridSequential()
        for _ in range(3):
            self.layers.add(nn.Dense(64, activation="sigmoid", in_units=64))
        self.layers.add(nn.Dense(10, in_units=64))
        self.initialize("zeros")
        rng = np.random.default_rng(seed)
        for layer in self.layers:
            shape = layer.weight.shape
            layer.weight.set_data(nd.array(rng.normal(0, math.sqrt(2 / sum(shape)), shape)))
        self.hybridize()

    def forward(self, X: NDArray) -> NDArray:
        self.updates += autograd.is_recording()
        if self.updates > MAX_UPDATES:
            raise WrongAnswer(
                f"One network was called more than {MAX_UPDATES} times inside autograd.record(). "
                "Train for fewer epochs, and call make_net() anew for every run."
            )
        return self.layers(X)


def held_out_loss(answer: Function, data: Any) -> float:
    (X, y), (X_test, y_test) = data
    seed, made = np.random.randint(2**31 - 1), []

    def make_net() -> DigitNet:
        made.append(DigitNet(seed))
        return made[-1]

    net = answer(make_net, X, y, MAX_UPDATES)
    if not any(net is other for other in made):
        raise WrongAnswer("Return one of the networks that make_net() gave you, and nothing else.")
    if not net.updates:
        raise WrongAnswer("The network that you returned was never trained.")
    if sum(other.updates > 0 for other in made) < MIN_RUNS:
        raise WrongAnswer(
            f"Fewer than {MIN_RUNS} networks were trained. Find the rate with a sweep inside your "
            "function, with a new network for each rate."
        )
    logits = net(X_test)
    right = int((logits.argmax(axis=1) == y_test).sum().asscalar())
    print(f"After {net.updates} updates, {right} of the {len(y_test)} test digits are right.")
    return -nd.pick(nd.log_softmax(logits), y_test).mean().asscalar()


EXERCISES = [
    Goal(
        name="opt_digits",
        solution=tune_and_train,
        data=load_digits,
        measure=held_out_loss,
        measured="test loss",
        target=0.15,
        forbidden=(*RULES, *SCHEDULES, *LOADERS, *LOOPS, "load_digits"),
    )
]
