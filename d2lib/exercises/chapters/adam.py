"""The exercises on Adam and its relatives: AdamW, Lion, a schedule, bias correction, Adafactor."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from mxnet import nd

from d2lib.exercises.chapters.update_rules import (
    AFTER_THE_STEPS,
    NOT_IN_PLACE,
    States,
    one_weight,
    rule_cases,
    take_steps,
)
from d2lib.exercises.exercise import Case, Exercise, Function, normal, variant
from d2lib.optimizers.hyperparams import Params
from d2lib.optimizers.schedules import CosineSchedule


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


def lion_cases(rng: np.random.Generator) -> Iterator[Case]:
    # After a gradient of 10, m is 0.1, and the next step turns round at a gradient of -0.9.
    for grads in [2], [0], [10, -0.85], [10, -0.95]:
        yield one_weight(*grads, lr=0.1, wd=0.5)
    for count in 3, 6:
        start = [normal(rng, 3, 2), normal(rng, 2)]
        # Not rounded, so that no blend is 0 but for rounding, where its sign would be arbitrary.
        steps = [[nd.array(rng.standard_normal(p.shape)) for p in start] for _ in range(count)]
        yield {"start": start, "gradients": steps, "hyperparams": {"lr": 0.05, "wd": 0.2}}


def run_lion(rule: Function, start: Params, steps: Any, hyperparams: Any) -> dict[str, Any]:
    """A sign hides most errors in m, so that is compared too."""
    states = [{"m": nd.zeros_like(param)} for param in start]
    take_steps(lambda _: states, rule, start, steps, hyperparams)
    return {"the parameters": start, "each m": [state["m"] for state in states]}


def lion(params: Params, states: States, hyperparams: dict[str, float]) -> None:
    lr, wd = hyperparams["lr"], hyperparams["wd"]
    for param, state in zip(params, states):
        m, grad = state["m"], param.grad
        new = 0.99 * m + 0.01 * grad
        direction = nd.sign(0.9 * m + 0.1 * grad)
        param -= lr * direction + lr * wd * param
        state["m"] = new


def schedule_cases(rng: np.random.Generator) -> Iterator[Case]:
    for step in 1, 2, 3, 4, 6, 9:
        yield {"step": step, "lr": 1.0, "warmup": 2, "total_steps": 6}
    lr, warmup = round(rng.uniform(0.1, 0.9), 2), int(rng.integers(6, 30))
    for step in 5, 50, 90, 150:
        yield {"step": step, "lr": lr, "warmup": warmup, "total_steps": 100}


def library_rate(step: int, lr: float, warmup: int, total_steps: int) -> float:
    return CosineSchedule(lr, total_steps, warmup=warmup)(step)


def cosine_rate(step: int, lr: float, warmup: int, total_steps: int) -> float:
    if step <= warmup:
        return lr * step / warmup
    p = (step - warmup) / (total_steps - warmup)
    wave = math.cos(math.pi * min(p, 1))
    return lr * (1 + wave) / 2


def average_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"values": [2.0], "betas": [0.9]}
    yield {"values": [2.0, -1.0], "betas": [0.9, 0.9]}
    yield {"values": [3.0, 3.0, 3.0], "betas": [0.5, 0.8, 0.9]}
    for size in 3, 5, 8:
        values, betas = rng.normal(size=size), rng.uniform(0.5, 0.99, size)
        yield {"values": values.round(2).tolist(), "betas": betas.round(2).tolist()}


def corrected_average(values: Sequence[float], betas: Sequence[float]) -> list[float]:
    m, corrected = 0.0, []
    for t, (value, beta) in enumerate(zip(values, betas), 1):
        m = beta * m + (1 - beta) * value
        corrected.append(m / (1 - math.prod(betas[:t])))
    return corrected


def adafactor_cases(rng: np.random.Generator) -> Iterator[Case]:
    for grads in [2], [2, -1], [1, 4], [1e-6]:  # the third is clipped, and the last meets epsilon
        yield one_weight(*grads, lr=0.1)
    for grad in [[1, 2], [3, 6]], [[1, 2, 0], [0, 0, 0]]:  # an exact product, and a silent row
        steps = [[nd.array(grad)]]
        yield {"start": [nd.ones_like(steps[0][0])], "gradients": steps, "hyperparams": {"lr": 0.1}}
    for shape, scales in ((3, 3), (1, 0.3, 3)), ((4, 2), (1, 3, 0.5, 1)):
        start = [normal(rng, *shape), normal(rng, 3)]
        steps = [[normal(rng, *param.shape, scale=scale) for param in start] for scale in scales]
        yield {"start": start, "gradients": steps, "hyperparams": {"lr": 0.2}}


def init_factors(params: Params) -> States:
    return [
        {"t": 0, "R": nd.zeros((len(param), 1)), "C": nd.zeros((1, param.shape[1]))}
        if param.ndim == 2
        else {"t": 0, "s": nd.zeros_like(param)}
        for param in params
    ]


def adafactor(params: Params, states: States, hyperparams: dict[str, float]) -> None:
    for param, state in zip(params, states):
        t = state["t"] = state["t"] + 1
        beta = 1 - t**-0.8
        squares = param.grad**2 + 1e-12
        if param.ndim == 1:
            s = state["s"] = beta * state["s"] + (1 - beta) * squares
        else:
            R = state["R"] = beta * state["R"] + (1 - beta) * squares.mean(axis=1, keepdims=True)
            C = state["C"] = beta * state["C"] + (1 - beta) * squares.mean(axis=0, keepdims=True)
            s = R * C / R.mean()
        D = param.grad / s.sqrt()
        rms = (D**2).mean().sqrt().asscalar()
        param -= hyperparams["lr"] * D / max(1, rms)


EXERCISES = [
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
    Exercise(
        name="lion",
        solution=lion,
        cases=lion_cases,
        run=run_lion,
        compared="the parameters and their m after one call for each step's gradients",
        mistakes={
            "You updated m before you blended it with the gradient. The step uses the old m.": (
                variant(lion, "0.9 * m", "0.9 * new")
            ),
            "You stepped along the sign of the new m. The step has a blend of its own, with 0.9 "
            "and 0.1.": variant(lion, "0.9 * m + 0.1 * grad", "new"),
            "You stored the step's blend as m. The state has a slower average, with 0.99 and "
            "0.01.": variant(lion, "0.99 * m + 0.01", "0.9 * m + 0.1"),
            "m stays 0, so each step follows its own gradient alone. Store it in the state.": (
                variant(lion, 'state["m"] = new', "pass")
            ),
            "The decay is lr * wd * param: it follows the learning rate.": (
                variant(lion, "lr * wd", "wd")
            ),
            "You added the decay to the gradient, where the sign hides its size. Subtract it from "
            "the weights directly.": (
                variant(lion, " + lr * wd * param", "", "param.grad", "param.grad + wd * param")
            ),
            "You decayed the weights after the step. Decay the old ones.": (
                variant(lion, "wd * param", "wd * (param - lr * direction)")
            ),
            NOT_IN_PLACE: variant(lion, "param -= ", "_ = "),
        },
    ),
    Exercise(
        name="cosine_schedule",
        solution=library_rate,
        cases=schedule_cases,
        mistakes={
            "The cosine starts where the warm-up ends, or the rate jumps there.": (
                variant(
                    cosine_rate, "(step - warmup) / (total_steps - warmup)", "step / total_steps"
                )
            ),
            "The rate rises again after total_steps. Cap the progress at 1.": (
                variant(cosine_rate, "min(p, 1)", "p")
            ),
            "A bare cosine falls to -1. Use (1 + cos) / 2.": (
                variant(cosine_rate, "(1 + wave) / 2", "wave")
            ),
            "Your cosine is too slow to reach 0 at total_steps. It has only total_steps - warmup "
            "steps to fall in.": variant(cosine_rate, "(total_steps - warmup)", "total_steps"),
        },
        forbidden=("CosineSchedule", "CosineScheduler"),
    ),
    Exercise(
        name="corrected_average",
        solution=corrected_average,
        cases=average_cases,
        mistakes={
            "These averages are still biased towards 0. Divide by the weights' sum.": (
                variant(corrected_average, "math.prod(betas[:t])", "0")
            ),
            "1 - beta**t is the weights' sum only if beta never changes.": (
                variant(corrected_average, "math.prod(betas[:t])", "beta**t")
            ),
            "You corrected every average with the product of all the betas. Use those so far.": (
                variant(corrected_average, "betas[:t]", "betas")
            ),
            "You carried the corrected average on, so it is corrected again at each step. Keep "
            "the uncorrected one.": variant(corrected_average, "append(m /", "append(m := m /"),
        },
    ),
    Exercise(
        name="adafactor",
        solution=adafactor,
        cases=adafactor_cases,
        run=partial(take_steps, init_factors),
        compared=AFTER_THE_STEPS,
        mistakes={
            "R * C has the size of a gradient's fourth power. Divide it by the mean of R.": (
                variant(adafactor, " / R.mean()", "")
            ),
            "You divided by the sum of R. Since R and C are means, divide by its mean.": (
                variant(adafactor, "R.mean()", "R.sum()")
            ),
            "You never shorten the step. Divide D by its root mean square where that is above 1.": (
                variant(adafactor, " / max(1, rms)", "")
            ),
            "You clipped by the norm of D, which grows with its size. Take the mean of the squares "
            "before the root.": variant(adafactor, "(D**2).mean()", "(D**2).sum()"),
            "You also lengthened the steps whose root mean square is below 1. Divide by "
            "max(1, rms).": variant(adafactor, "max(1, rms)", "rms"),
            "Each step forgets the earlier gradients. Store the new t and the new averages in the "
            "state.": variant(adafactor, 't = state["t"] = ', "t = "),
            "R and C stay 0 in the state, so a matrix forgets its earlier gradients. Store them.": (
                variant(adafactor, 'R = state["R"] = ', "R = ", 'C = state["C"] = ', "C = ")
            ),
            "A gradient of 0 gave 0 / 0. Add epsilon to every square before you average.": (
                variant(adafactor, " + 1e-12", "")
            ),
            NOT_IN_PLACE: variant(adafactor, "param -= ", "_ = "),
        },
    ),
]
