"""The exercises on testing a model's wiring."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.exercises.exercise import Case, Exercise, Function, WrongAnswer, variant

Layer = Callable[[NDArray], NDArray]
Decoder = Callable[[NDArray, list[NDArray]], tuple[NDArray, list[NDArray]]]
Batch = list[list[int]]
Test = Callable[[Batch], bool]


def length_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"lengths": nd.array([3]), "num_heads": 2}
    yield {"lengths": nd.array([3, 1]), "num_heads": 2}
    yield {"lengths": nd.array([2, 5, 4]), "num_heads": 4}
    yield {"lengths": nd.array(rng.integers(1, 20, 4)), "num_heads": 3}


def running_sum(X: NDArray) -> NDArray:
    return nd.cumsum(X, axis=0)


def next_value(X: NDArray) -> NDArray:
    return nd.concat(X[1:], X[-1:], dim=0)


def previous_value(X: NDArray) -> NDArray:
    return nd.concat(0 * X[:1], X[:-1], dim=0)


def minus_the_mean(X: NDArray) -> NDArray:
    return X - X.mean()


def first_two_swapped(X: NDArray) -> NDArray:
    return nd.concat(X[1:2], X[:1], X[2:], dim=0)


def zeros_and_then_the_last(X: NDArray) -> NDArray:
    return nd.concat(0 * X[:-1], X[-1:], dim=0)


def the_last_and_minus_the_last(X: NDArray) -> NDArray:
    return nd.concat(X[-1:], -X[-1:], X[2:], dim=0)


def next_value_if_over_4(X: NDArray) -> NDArray:
    return nd.relu(next_value(X) - 4)


@dataclass(frozen=True)
class OneLink:
    """A layer with one output that is not 0: that at `output` is `weight * X[reads]`."""

    output: int
    reads: int
    weight: float = 1.0

    def __call__(self, X: NDArray) -> NDArray:
        return (nd.arange(len(X), ctx=X.context) == self.output) * X[self.reads] * self.weight


def leak_cases(rng: np.random.Generator) -> Iterator[Case]:
    layers: list[Layer] = [running_sum, next_value, previous_value, minus_the_mean, nd.square]
    layers += [first_two_swapped, zeros_and_then_the_last, the_last_and_minus_the_last]
    layers += [next_value_if_over_4, OneLink(0, 3), OneLink(1, 2, 1.3e-5), OneLink(1, 2, 7e-6)]
    layers += [OneLink(*rng.integers(4, size=2).tolist()) for _ in range(8)]
    for layer in layers:
        yield {"layer": layer, "X": nd.array([1, 2, 3, 4])}


def sees_the_future(layer: Layer, X: NDArray) -> bool:
    before = layer(X)
    for t in range(1, len(X)):
        changed = X.copy()
        changed[t] += 1
        moves = (layer(changed) - before)[:t]
        if moves.abs().max() > 1e-5:
            return True
    return False


@dataclass(frozen=True)
class Summing:
    """A decoder with two logits: 0, and a hundredth of the sum of the row's ids so far.

    In a call that starts at the position `wrong_from` or later, the last row's logits are off by
    `errors`. One pass starts at 0, and so never meets the fault.
    """

    wrong_from: int = 1
    errors: tuple[float, float] = (0, 0)

    def __call__(self, ids: NDArray, state: list[NDArray]) -> tuple[NDArray, list[NDArray]]:
        if ids.ndim != 2:
            raise WrongAnswer(f"The decoder takes ids (batch, steps), and was given {ids.shape}.")
        start = sum(part.shape[1] for part in state)
        sums = nd.concat(*state, ids, dim=1).asnumpy().cumsum(axis=1)[:, start:] / 100
        logits = np.stack([0 * sums, sums], axis=2)
        if start >= self.wrong_from:
            logits[-1] += self.errors
        return nd.array(logits, ids.context), [*state, ids]


def stepwise_cases(rng: np.random.Generator) -> Iterator[Case]:
    decoders = [Summing(), Summing(1, (0, 1)), Summing(2, (0, -1)), Summing(3, (1, -1))]
    for decoder in *decoders, Summing(2, (1.3e-4, 0)), Summing(2, (7e-5, 7e-5)):
        yield {"decoder": decoder, "ids": nd.array([[1, 2, 3, 4]]), "state": []}
    for _ in range(3):
        decoder = Summing(int(rng.integers(2, 7)), (0.5, 0))
        ids, past = (nd.array(rng.integers(1, 10, (2, steps))) for steps in (6, 1))
        yield {"decoder": decoder, "ids": ids, "state": [past]}


def first_difference(decoder: Decoder, ids: NDArray, state: list[NDArray]) -> int | None:
    whole, _ = decoder(ids, state)
    for t in range(ids.shape[1]):
        logits, state = decoder(ids[:, t : t + 1], state)
        differences = logits[:, 0] - whole[:, t]
        if differences.abs().max() > 1e-4:
            return t
    return None


def two_lengths(batch: Batch) -> bool:
    return len({len(row) for row in batch}) > 1


def a_token_twice_in_one_row(batch: Batch) -> bool:
    return any(len(set(row)) < len(row) for row in batch)


def a_token_below_the_one_before(batch: Batch) -> bool:
    return any(a > b for row in batch for a, b in zip(row, row[1:]))


def a_sum_over_12(batch: Batch) -> bool:
    return sum(map(sum, batch)) > 12


def an_odd_sum(batch: Batch) -> bool:
    return sum(map(sum, batch)) % 2 == 1


def always(batch: Batch) -> bool:
    return True


def shrink_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"fails": always, "batch": [[2, 3]]}
    yield {"fails": two_lengths, "batch": [[4, 2, 7], [5], [3, 3]]}
    yield {"fails": a_token_twice_in_one_row, "batch": [[4, 6, 4], [5, 5]]}
    yield {"fails": a_token_twice_in_one_row, "batch": [[1, 4, 6, 4]]}
    yield {"fails": a_token_below_the_one_before, "batch": [[3, 8, 5]]}
    yield {"fails": an_odd_sum, "batch": [[3, 5, 7]]}
    yield {"fails": a_sum_over_12, "batch": [[5, 4], [3, 2]]}
    yield {"fails": a_sum_over_12, "batch": [[2, 6, 2], [6]]}
    for lengths in (3, 2, 4), (2, 2, 3, 2), (5, 4):
        yield {"fails": a_sum_over_12, "batch": [rng.integers(2, 7, n).tolist() for n in lengths]}


def shrink(fails: Test, batch: Batch) -> Batch:
    def simpler(batch: Batch) -> Iterator[Batch]:
        places = [(b, t) for b, row in enumerate(batch) for t in range(len(row))]
        for b in range(len(batch)):
            if len(batch) > 1:
                yield batch[:b] + batch[b + 1 :]
        for b, t in places:
            if len(batch[b]) > 1:
                yield [*batch[:b], batch[b][:t] + batch[b][t + 1 :], *batch[b + 1 :]]
        for b, t in places:
            if batch[b][t] != 1:
                yield [*batch[:b], [*batch[b][:t], 1, *batch[b][t + 1 :]], *batch[b + 1 :]]

    while found := next(filter(fails, simpler(batch)), None):
        batch = found
    return batch


def run_shrink(function: Function, fails: Test, batch: Batch) -> Any:
    """Refuses the inputs that a real model would, and ends a search that goes round in circles."""
    calls = iter(range(3000))

    def guarded(candidate: Batch) -> bool:
        if not candidate:
            raise WrongAnswer("You called `fails` on a batch with no rows.")
        if not all(candidate):
            raise WrongAnswer("You called `fails` on a batch with an empty row.")
        if next(calls, None) is None:
            raise WrongAnswer("Your search does not end.")
        return fails(candidate)

    return function(guarded, batch)


EXERCISES = [
    Exercise(
        name="lengths_for_heads",
        solution=lambda lengths, num_heads: lengths.repeat(num_heads),
        cases=length_cases,
        mistakes={
            "You tiled: 3, 1, 3, 1. The rows go sample by sample, so they need 3, 3, 1, 1.": (
                lambda lengths, num_heads: lengths.tile(num_heads)
            ),
            "On an array, `*` multiplies the values. Repeat them.": (
                lambda lengths, num_heads: lengths * num_heads
            ),
        },
    ),
    Exercise(
        name="sees_the_future",
        solution=sees_the_future,
        cases=leak_cases,
        mistakes={
            "You changed only the last input. A leak can come from any step.": (
                variant(sees_the_future, "range(1, len(X))", "[len(X) - 1]")
            ),
            "You compared the changed step's own output too. That one may move.": (
                variant(sees_the_future, "[:t]", "[: t + 1]")
            ),
            "You compared the outputs from the changed step on too. Only the earlier ones must "
            "stay as they are.": variant(sees_the_future, "[:t]", ""),
            "You found no leak in any layer. If you changed X itself, both calls got the same "
            "input. Change X.copy(): neither `= X` nor `X[:]` makes a copy.": (
                variant(sees_the_future, "X.copy()", "X", "- before", "- layer(X)")
            ),
            "Your changes pile up, so the earlier inputs differ too. Start from a new X.copy() "
            "for each step.": variant(sees_the_future, "X.copy()", "X"),
            "You missed an output that moves down. Take the absolute value.": (
                variant(sees_the_future, ".abs()", "")
            ),
            "Two moves cancelled in your sum. Look at the largest absolute move.": (
                variant(sees_the_future, ".abs().max()", ".sum().abs()")
            ),
            "You looked only at the output just before the change. A leak can reach further.": (
                variant(sees_the_future, "[:t]", "[t - 1]")
            ),
        },
    ),
    Exercise(
        name="stepwise_audit",
        solution=first_difference,
        cases=stepwise_cases,
        mistakes={
            "You report step 1 even for a sound decoder. Hand on the state that each step "
            "returns, and compare step t with position t of the one pass.": (
                variant(first_difference, "logits, state =", "logits, _ =")
            ),
            "You report step 0 even for a sound decoder. Start the steps from the state that you "
            "were given, and compare step t with position t only.": (
                variant(first_difference, "whole, _ =", "whole, state =")
            ),
            "You missed a logit that is too low in the steps. Take the absolute value.": (
                variant(first_difference, ".abs()", "")
            ),
            "You missed a logit that is too high in the steps. Take the absolute value.": (
                variant(first_difference, "differences.abs()", "(-differences)")
            ),
            "You looked only at the first row. A fault may show in any sample.": (
                variant(first_difference, "differences.abs()", "differences[0].abs()")
            ),
        },
    ),
    Exercise(
        name="shrink_input",
        solution=shrink,
        cases=shrink_cases,
        run=run_shrink,
        mistakes={
            "You stopped after one simplification. Start again from the simpler batch.": (
                variant(shrink, "while found", "if found")
            ),
            "You try a batch with no rows. Leave out a row only if there is another.": (
                variant(shrink, "len(batch) > 1", "True")
            ),
            "You try a batch with an empty row. Leave out a token only if its row has another.": (
                variant(shrink, "len(batch[b]) > 1", "True")
            ),
            "Your search never ends. Setting a 1 to 1 changes nothing, so skip those tokens.": (
                variant(shrink, "batch[b][t] != 1", "True")
            ),
            "No token ever becomes 1. Try that when nothing more can be left out.": (
                variant(shrink, "batch[b][t] != 1", "False")
            ),
            "You kept the last simpler batch that fails. Start again from the first.": (
                variant(shrink, "fails, simpler(batch))", "fails, [*simpler(batch)][::-1])")
            ),
        },
    ),
]
