"""The exercises on a recurrent network from scratch: its states, loss, joining and infilling."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.exercises.exercise import Case, Exercise, Function, WrongAnswer, normal, variant
from d2lib.exercises.values import content, shape_of
from d2lib.metrics.perplexity import token_losses
from d2lib.runtime.engine.operators import affine


def state_cases(rng: np.random.Generator) -> Iterator[Case]:
    for steps, (batch, hidden) in enumerate([(1, 1), (1, 2), (2, 2), (3, 4)], 1):
        yield {
            "inputs": [normal(rng, batch, hidden) for _ in range(steps)],
            "H": normal(rng, batch, hidden),
            "W_h": normal(rng, hidden, hidden),
        }


def run_states(inputs: list[NDArray], H: NDArray, W_h: NDArray) -> list[NDArray]:
    states = []
    for from_input in inputs:
        H = nd.tanh(from_input + nd.dot(H, W_h.T))
        states.append(H)
    return states


def loss_cases(rng: np.random.Generator) -> Iterator[Case]:
    for batch, steps, vocab in (1, 1, 2), (1, 2, 2), (2, 2, 4), (2, 3, 6):
        Y = nd.array(rng.permutation(batch * steps).reshape(batch, steps) % vocab)
        yield {"outputs": [normal(rng, batch, vocab) for _ in range(steps)], "Y": Y}
    # Both hold in float64 too: the target's probability rounds to 0, and then exp overflows.
    yield {"outputs": [nd.array([[0, -1000]])], "Y": nd.array([[1]])}
    yield {"outputs": [nd.array([[1000, 990]])], "Y": nd.array([[1]])}


def mean_loss(outputs: list[NDArray], Y: NDArray) -> NDArray:
    return token_losses(nd.concat(*outputs, dim=0), Y).mean()


def picked_loss(outputs: list[NDArray], Y: NDArray) -> NDArray:
    Z = nd.concat(*outputs, dim=0)
    return -nd.pick(nd.log_softmax(Z), Y.T.reshape(-1)).mean()


def shapes_of_params(vocab: int, hidden: int) -> list[tuple[int, ...]]:
    return [(hidden, vocab), (hidden,), (hidden, hidden), (hidden,), (vocab, hidden), (vocab,)]


def weights(rng: np.random.Generator, vocab: int, hidden: int) -> list[NDArray]:
    return [normal(rng, *shape, scale=0.8) for shape in shapes_of_params(vocab, hidden)]


def pair_cases(rng: np.random.Generator) -> Iterator[Case]:
    for vocab, m, n in (2, 1, 1), (2, 2, 2), (3, 1, 2), (4, 3, 2):
        yield {"first": weights(rng, vocab, m), "second": weights(rng, vocab, n)}


def join_networks(first: list[NDArray], second: list[NDArray]) -> list[NDArray]:
    W_x, b_x, b_h = (nd.concat(first[i], second[i], dim=0) for i in (0, 1, 3))
    W_h, n = nd.zeros((len(b_h), len(b_h))), len(first[2])
    W_h[:n, :n], W_h[n:, n:] = first[2], second[2]
    W_o = nd.concat(first[4], second[4], dim=1) / 2
    b_o = (first[5] + second[5]) / 2
    return [W_x, b_x, W_h, b_h, W_o, b_o]


def run_joined(function: Function, first: list[NDArray], second: list[NDArray]) -> dict[str, Any]:
    """Only the sum of the two hidden biases matters, so an answer may split it in any way."""
    expected = shapes_of_params(len(first[5]), len(first[2]) + len(second[2]))
    params = content(function(first, second))
    if not isinstance(params, list) or len(params) != len(expected):
        raise WrongAnswer("Return the six arrays W_x, b_x, W_h, b_h, W_o and b_o.")
    for name, param, shape in zip(["W_x", "b_x", "W_h", "b_h", "W_o", "b_o"], params, expected):
        if shape_of(param) != shape:
            raise WrongAnswer(f"Your {name} has the shape {shape_of(param)}, and needs {shape}.")
    W_x, b_x, W_h, b_h, W_o, b_o = params
    return {"W_x": W_x, "W_h": W_h, "b_x + b_h": np.add(b_x, b_h), "W_o": W_o, "b_o": b_o}


def gap_cases(rng: np.random.Generator) -> Iterator[Case]:
    small = [[1, -1]], [0], [[0.5]], [0], [[1], [-1]], [0, 0]
    for after in [], [1]:
        yield {"before": [0], "after": after, "params": [nd.array(array) for array in small]}
    for vocab, hidden, left, right in (3, 2, 2, 1), (3, 3, 1, 2), (5, 4, 3, 4):
        before, after = (rng.integers(vocab, size=size).tolist() for size in (left, right))
        yield {"before": before, "after": after, "params": weights(rng, vocab, hidden)}
    params = weights(rng, 3, 2)
    params[-1][2] = -40  # the probability of what follows is near exp(-120), which is 0 in float32
    yield {"before": [0, 1], "after": [2, 0, 2, 2], "params": params}


def fill_gap(before: list[int], after: list[int], params: list[NDArray]) -> NDArray:
    W_x, b_x, W_h, b_h, W_o, b_o = params
    vocab = len(b_o)

    def step(ids: Iterable[int], H: NDArray) -> tuple[NDArray, NDArray]:
        X = nd.one_hot(nd.array(list(ids)), vocab)
        H = nd.tanh(affine(X, W_x, b_x) + affine(H, W_h, b_h))
        return H, nd.log_softmax(affine(H, W_o, b_o))

    H = nd.zeros((1, len(b_h)))
    for token in before:
        H, log_probs = step([token], H)
    total = log_probs[0]
    H, ids = H.repeat(vocab, axis=0), list(range(vocab))
    for token in after:
        H, log_probs = step(ids, H)
        total = total + log_probs[:, token]
        ids = [token] * vocab
    return nd.softmax(total)


EXERCISES = [
    Exercise(
        name="rnn_states",
        solution=run_states,
        cases=state_cases,
        mistakes={
            "Every step starts from the first state. Pass each new state on to the next step.": (
                lambda inputs, H, W_h: [run_states([X], H, W_h)[0] for X in inputs]
            ),
            "The tanh is missing, so the network is linear.": variant(run_states, "nd.tanh", ""),
            "You multiplied the state by W_h. A row of W_h belongs to one output, so use "
            "its transpose.": variant(run_states, "W_h.T", "W_h"),
            "You started from zeros, which forgets the batch before. Start from H.": (
                lambda inputs, H, W_h: run_states(inputs, 0 * H, W_h)
            ),
            "Every entry of your list is the last state. `H[:] = ...` overwrites one array again "
            "and again, where `H = ...` makes a new one.": variant(run_states, "H = ", "H[:] = "),
            "You passed on the sum before its tanh. The next step reads the state after it.": (
                variant(run_states, "nd.tanh", "", "append(H)", "append(nd.tanh(H))")
            ),
            "Your list starts with the first state. Return only those after each step.": (
                variant(run_states, "states = []", "states = [H]")
            ),
        },
    ),
    Exercise(
        name="next_token_loss",
        solution=mean_loss,
        cases=loss_cases,
        mistakes={
            "Your logits are ordered by step and your targets by row, so they do not match. "
            "Transpose Y before you flatten it.": variant(picked_loss, "Y.T", "Y"),
            "You summed over the tokens. Take their mean.": variant(picked_loss, "mean", "sum"),
            "You picked raw logits. Turn them into log-probabilities with log_softmax first.": (
                variant(picked_loss, "nd.log_softmax(Z)", "Z")
            ),
            "That is the mean log-probability. The loss is its negative.": (
                variant(picked_loss, "-nd.pick", "nd.pick")
            ),
            "You took the log of a softmax. A tiny probability rounds to 0, and its log is -inf. "
            "nd.log_softmax does both at once, and stays finite.": (
                variant(picked_loss, "nd.log_softmax(Z)", "nd.softmax(Z).log()")
            ),
            "exp overflowed on large logits. Subtract each row's maximum first, or use "
            "nd.log_softmax.": variant(
                picked_loss, "nd.log_softmax(Z)", "Z - Z.exp().sum(axis=1, keepdims=True).log()"
            ),
            "Your probabilities overflow on large logits, and round to 0 on very low ones. Stay "
            "with logarithms, as nd.log_softmax does.": variant(
                picked_loss, "nd.log_softmax(Z)", "(Z.exp() / Z.exp().sum(1, keepdims=True)).log()"
            ),
        },
        forbidden=("token_losses",),
    ),
    Exercise(
        name="join_networks",
        solution=join_networks,
        cases=pair_cases,
        run=run_joined,
        compared="the joined network's parameters",
        mistakes={
            "Your logits are the sum of the two networks'. Halve W_o and b_o to get their mean.": (
                variant(join_networks, "dim=1) / 2", "dim=1)", "second[5]) / 2", "second[5])")
            ),
            "You averaged the output biases, but W_o still adds the two networks' terms. Halve "
            "it too.": variant(join_networks, "dim=1) / 2", "dim=1)"),
            "You added the two output biases. Take their mean.": (
                variant(join_networks, "second[5]) / 2", "second[5])")
            ),
            "You halved the hidden layer's parameters too, which changes the states. Only the "
            "output layer takes a mean.": lambda first, second: [
                param / 2 if i < 4 else param
                for i, param in enumerate(join_networks(first, second))
            ],
            "The logits are right, but the second network's units come first in your state.": (
                lambda first, second: join_networks(second, first)
            ),
        },
    ),
    Exercise(
        name="fill_gap",
        solution=fill_gap,
        cases=gap_cases,
        mistakes={
            "The tokens after the gap make no difference to your result. Each candidate has to be "
            "read into a state of its own, from which they are scored.": (
                variant(fill_gap, "in after:", "in []:")
            ),
            "You left out the candidate's own probability after `before`, the first factor.": (
                variant(fill_gap, "total = log_probs[0]", "total = 0 * log_probs[0]")
            ),
            "Only the first token after the gap counts in your result. The candidate stays in the "
            "state, and changes the later predictions too.": (
                variant(fill_gap, "in after:", "in after[:1]:")
            ),
            "You fed the candidates in at every step. After the gap, the input is the token that "
            "you have just scored.": variant(fill_gap, "ids = [token] * vocab", "pass"),
            "You read the candidates from a state of zeros. Go on from the state that `before` "
            "has left.": variant(fill_gap, "H.repeat(", "0 * H.repeat("),
            "You added up raw logits. Each row has its own normalising sum, so take log_softmax "
            "at every step.": variant(fill_gap, "nd.log_softmax", ""),
            "Your probabilities do not add up to 1. Divide them by their sum, which a softmax of "
            "their logarithms does.": variant(fill_gap, "nd.softmax(total)", "total.exp()"),
            "The products rounded to 0, and you divided 0 by 0. Add log-probabilities, and take "
            "one softmax at the end.": (
                variant(fill_gap, "nd.softmax(total)", "total.exp() / total.exp().sum()")
            ),
        },
        rtol=1e-3,
    ),
]
