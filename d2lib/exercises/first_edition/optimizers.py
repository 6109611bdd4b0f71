"""The limit of gradient descent's learning rate, and AdamW."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.exercises.chapters.update_rules import (
    AFTER_THE_STEPS,
    NOT_IN_PLACE,
    States,
    one_weight,
    rule_cases,
    take_steps,
)
from d2lib.exercises.exercise import Case, Exercise, normal, variant
from d2lib.optimizers.hyperparams import Params


def feature_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"X": nd.array([[2, 0], [-2, 0], [0, 1], [0, -1]])}
    for rows, columns in (3, 2), (6, 3), (20, 5):
        yield {"X": normal(rng, rows, columns) + normal(rng, rows, 1)}


def largest_stable_rate(X: NDArray) -> float:
    hessian = nd.dot(X.T, X).asnumpy() / len(X)
    return float(2 / np.linalg.eigvalsh(hessian)[-1])


def adamw_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield from rule_cases(rng, lr=0.1, wd=0.5)
    yield one_weight(1e-8, lr=0.1, wd=0.5)  # as small as epsilon, which halves the step


def init_moments(params: Params) -> States:
    return [{"m": nd.zeros_like(param), "s": nd.zeros_like(param), "t": 0} for param in params]


def adamw(params: Params, states: States, hyperparams: dict[str, float]) -> None:
    lr, wd = hyperparams["lr"], hyperparams["wd"]
    for param, state in zip(params, states):
        grad = param.grad
        t = state["t"] = state["t"] + 1
        m = state["m"] = 0.9 * state["m"] + 0.1 * grad
        s = state["s"] = 0.999 * state["s"] + 0.001 * grad**2
        m_hat, s_hat = m / (1 - 0.9**t), s / (1 - 0.999**t)
        step = lr * m_hat / (s_hat.sqrt() + 1e-8)
        param -= step + lr * wd * param


EXERCISES = [
    Exercise(
        name="largest_stable_rate",
        solution=largest_stable_rate,
        cases=feature_cases,
        mistakes={
            "1 / curvature lands on the minimum. Divergence starts at twice that.": (
                variant(largest_stable_rate, "2 /", "1 /")
            ),
            "You took the smallest eigenvalue. The steepest direction diverges first.": (
                variant(largest_stable_rate, "[-1]", "[0]")
            ),
            "The loss is a mean, so divide X.T X by the number of rows.": (
                variant(largest_stable_rate, " / len(X)", "")
            ),
            "You added a column of ones, but this model has no bias.": (
                lambda X: largest_stable_rate(nd.concat(X, nd.ones((len(X), 1)), dim=1))
            ),
            "You took the curvatures along the axes, which are the Hessian's diagonal. The "
            "steepest direction is an eigenvector.": (
                variant(
                    largest_stable_rate, "np.linalg.eigvalsh(hessian)", "sorted(np.diag(hessian))"
                )
            ),
        },
    ),
    Exercise(
        name="adamw",
        solution=adamw,
        cases=adamw_cases,
        run=partial(take_steps, init_moments),
        compared=AFTER_THE_STEPS,
        mistakes={
            "You added the decay to the gradient, where Adam rescales it. Subtract it from the "
            "weights directly.": (
                variant(adamw, " + lr * wd * param", "", "param.grad", "param.grad + wd * param")
            ),
            "The decay is lr * wd * param: it follows the learning rate.": (
                variant(adamw, "lr * wd", "wd")
            ),
            "Divide m and s by 1 - beta**t before you use them.": (
                variant(adamw, "m / (1 - 0.9**t), s / (1 - 0.999**t)", "m, s")
            ),
            "t is 1 at every step. Store the new count in the state.": (
                variant(adamw, 't = state["t"] = ', "t = ")
            ),
            "You decayed the weights after Adam's step. Decay the old ones.": (
                variant(adamw, "wd * param", "wd * (param - step)")
            ),
            "You stored the corrected moments, so they are corrected again at each step. The "
            "state keeps the uncorrected ones.": (
                variant(adamw, "m_hat, s_hat =", 'm_hat, s_hat = state["m"], state["s"] =')
            ),
            "Your epsilon is inside the root, where it acts like 1e-4 and stalls weights with "
            "small gradients. Add it after the root.": (
                variant(adamw, "(s_hat.sqrt() + 1e-8)", "(s_hat + 1e-8).sqrt()")
            ),
            "You added epsilon to the root of the uncorrected s, which makes it 32 times as large "
            "in the first step. Correct s first.": (
                variant(adamw, "1e-8", "1e-8 / (1 - 0.999**t) ** 0.5")
            ),
            NOT_IN_PLACE: variant(adamw, "param -= ", "_ = "),
        },
        forbidden=("adam", "adamw", "FusedAdamW", "Adam", "adam_update", "adamw_update"),
    ),
]
