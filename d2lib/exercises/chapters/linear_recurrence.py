"""The exercises of the chapter on linear recurrences."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from mxnet import nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.exercises.exercise import Case, Exercise, normal, variant
from d2lib.exercises.gradients import run_block
from d2lib.models.mingru import sequential_scan


def merge_cases(rng: np.random.Generator) -> Iterator[Case]:
    names = "a1", "b1", "a2", "b2"
    yield {name: nd.array([value]) for name, value in zip(names, (0.5, 1, 0.25, 3))}
    for shape in (2,), (5,), (2, 3):
        yield {name: normal(rng, *shape) for name in names}


def merge(a1: NDArray, b1: NDArray, a2: NDArray, b2: NDArray) -> tuple[NDArray, NDArray]:
    return a2 * a1, a2 * b1 + b2


def mingru_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"z": nd.array([[0.25], [0.25]]), "candidates": nd.array([[4], [8]]), "h": nd.array([1])}
    for steps, width in (1, 2), (3, 2), (6, 4):
        z = normal(rng, steps, width).sigmoid()
        yield {"z": z, "candidates": normal(rng, steps, width), "h": normal(rng, width)}
    # The product of all the 1 - z is too small for float32, so an answer must not divide by it.
    yield {"z": nd.full((25, 1), 0.99), "candidates": normal(rng, 25, 1), "h": normal(rng, 1)}


def mingru_states(z: NDArray, candidates: NDArray, h: NDArray) -> list[NDArray]:
    return [h := (1 - z_t) * h + z_t * candidate for z_t, candidate in zip(z, candidates)]


def document_cases(rng: np.random.Generator) -> Iterator[Case]:
    for starts in [0, 1], [0, 0, 0], [1, 0, 1, 0], [0, 0, 1, 1, 0, 0]:
        shape = len(starts), 2
        a, b = normal(rng, *shape).sigmoid(), normal(rng, *shape)
        yield {"a": a, "b": b, "starts": nd.array(starts)}


def restart(a: NDArray, b: NDArray, starts: NDArray) -> tuple[NDArray, NDArray]:
    return a * (1 - starts.reshape(-1, 1)), b


def backward_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"a": nd.array([[0.5], [0.25]]), "d_h": nd.array([[1], [8]])}
    for steps, width in (1, 2), (3, 2), (6, 3):
        yield {"a": normal(rng, steps, width).sigmoid(), "d_h": normal(rng, steps, width)}


def from_zero(a: NDArray, b: NDArray) -> NDArray:
    return sequential_scan(a, b, nd.zeros_like(b[0]))


def from_the_end(a: NDArray, b: NDArray) -> NDArray:
    return from_zero(a.flip(axis=0), b.flip(axis=0)).flip(axis=0)


def one_later(X: NDArray) -> NDArray:
    return nd.concat(X, nd.zeros_like(X[:1]), dim=0)[1:]


def scan_gradient(a: NDArray, d_h: NDArray) -> NDArray:
    return from_the_end(one_later(a), d_h)


def state_space_cases(rng: np.random.Generator) -> Iterator[Case]:
    for steps, batch, width, num_states in (1, 1, 1, 1), (2, 1, 2, 2), (5, 2, 3, 4):
        yield {
            "sizes": {"width": width, "num_states": num_states},
            "U": normal(rng, steps, batch, width),
            "h": normal(rng, batch, width, num_states),
        }


class SelectiveSSM(nn.Block):
    def __init__(self, width: int, num_states: int) -> None:
        super().__init__()
        self.duration = nn.Dense(width, in_units=width, flatten=False)
        self.write = nn.Dense(num_states, in_units=width, flatten=False)
        self.read = nn.Dense(num_states, in_units=width, flatten=False)

    def forward(self, U: NDArray, h: NDArray) -> tuple[NDArray, NDArray]:
        A = -nd.arange(1, h.shape[2] + 1, ctx=h.context)
        delta = nd.Activation(self.duration(U), "softrelu").expand_dims(3)
        B, C = self.write(U).expand_dims(2), self.read(U).expand_dims(2)
        a = (delta * A).exp()
        b = (a - 1) / A * B * U.expand_dims(3)
        H = sequential_scan(a, b, h)
        return (C * H).sum(axis=3), H[-1]


EXERCISES = [
    Exercise(
        name="merge_steps",
        solution=merge,
        cases=merge_cases,
        mistakes={
            "You applied the second step first. Step 2 scales b1; step 1 never sees b2.": (
                lambda a1, b1, a2, b2: merge(a2, b2, a1, b1)
            ),
            "b1 has to pass through the second step, which multiplies it by a2.": (
                variant(merge, "a2 * b1", "b1")
            ),
            "You multiplied b1 by a1. Step 1 adds b1 after its own factor, so only a2 scales it.": (
                variant(merge, "a2 * b1", "a1 * b1")
            ),
        },
    ),
    Exercise(
        name="mingru_states",
        solution=mingru_states,
        cases=mingru_cases,
        mistakes={
            "Your gate keeps the old state. In minGRU, z weighs the candidate.": (
                lambda z, candidates, h: mingru_states(1 - z, candidates, h)
            ),
            "You started from zeros. Start from h.": (
                lambda z, candidates, h: mingru_states(z, candidates, 0 * h)
            ),
            "Every step starts from the first h. Carry the new state on.": (
                lambda z, candidates, h: (1 - z) * h + z * candidates
            ),
            "Every row is the last state. If you change h in place, a list of the states holds "
            "one array many times: make a new one in each step.": (
                lambda z, candidates, h: mingru_states(z, candidates, h)[-1:] * len(z)
            ),
        },
    ),
    Exercise(
        name="restart_scan",
        solution=restart,
        cases=document_cases,
        mistakes={
            "You erased b too, so a document's first token is lost. Only the old state must go.": (
                lambda a, b, starts: (restart(a, b, starts)[0], restart(b, a, starts)[0])
            ),
            "You kept the state only where a document starts. That is where it must go.": (
                lambda a, b, starts: restart(a, b, 1 - starts)
            ),
            "You left step 0 as it was. A document that starts there must also forget the state "
            "before the row.": (
                lambda a, b, starts: restart(a, b, starts * (nd.arange(len(a)) > 0))
            ),
        },
    ),
    Exercise(
        name="scan_gradient",
        solution=scan_gradient,
        cases=backward_cases,
        forbidden=("backward", "record", "grad"),
        mistakes={
            "You used a[t]. The state h[t] reaches h[t + 1] through a[t + 1].": from_the_end,
            "You ran forwards. A gradient goes from later steps to earlier ones.": from_zero,
            "That is only the direct effect. b[t] also changes all the later states.": (
                lambda a, d_h: d_h
            ),
            "You looked only one step ahead. What comes back from h[t + 1] is its whole gradient, "
            "and not just d_h[t + 1].": lambda a, d_h: d_h + one_later(a * d_h),
            "The gradients are right, but the last step's comes first. Reverse them.": (
                lambda a, d_h: scan_gradient(a, d_h).flip(axis=0)
            ),
        },
    ),
    Exercise(
        name="selective_ssm",
        solution=SelectiveSSM,
        cases=state_space_cases,
        run=partial(run_block, of=(0, 1)),
        compared="the block's parameters, its output (Y, last state) and its gradients",
        rtol=1e-3,
        atol=1e-3,
        mistakes={
            "Your duration is a sigmoid, and so never above 1. Use the softplus, ln(1 + exp(s)).": (
                variant(SelectiveSSM, '"softrelu"', '"sigmoid"')
            ),
            "Your rates are positive, so the states grow. A is -1, -2, and so on.": (
                variant(SelectiveSSM, "-nd.arange", "nd.arange")
            ),
            "The input's factor is 1 - a, which is right only for A = -1. Use (a - 1) / A.": (
                variant(SelectiveSSM, "(a - 1) / A", "(1 - a)")
            ),
            "The input's factor is the duration, which is close only for a short one. Use "
            "(a - 1) / A.": variant(SelectiveSSM, "(a - 1) / A", "delta"),
            "The input u is missing from what a step adds. B only shares it among the states.": (
                variant(SelectiveSSM, " * U.expand_dims(3)", "")
            ),
            "You started from zeros. Start from h, so that a text can be read in pieces.": (
                variant(SelectiveSSM, "(a, b, h)", "(a, b, 0 * h)")
            ),
            "B and C are swapped. `write` gives B, and `read` gives C.": (
                variant(SelectiveSSM, "B, C =", "C, B =")
            ),
        },
    ),
]
