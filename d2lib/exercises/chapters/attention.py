"""The exercises on attention's scores, its mask and its gradient, and on copying with it."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from mxnet import nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.exercises.exercise import Case, Exercise, normal, variant
from d2lib.exercises.gradients import run_block
from d2lib.models.masking import length_mask


def additive_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"queries": nd.array([[1]]), "keys": nd.array([[-1], [1]]), "v": nd.array([2])}
    for count, units in (2, 2), (3, 4):
        queries, keys = normal(rng, count, units), normal(rng, count + 1, units)
        yield {"queries": queries, "keys": keys, "v": normal(rng, units)}


def additive_scores(queries: NDArray, keys: NDArray, v: NDArray) -> NDArray:
    q, k = queries.expand_dims(1), keys.expand_dims(0)
    return nd.dot(nd.tanh(q + k), v)


def gradient_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"weights": nd.array([0.5, 0.5]), "values": nd.array([[1], [3]]), "grad": nd.array([1])}
    for count, width in (3, 2), (4, 4), (5, 3):
        weights = nd.softmax(normal(rng, count))
        yield {"weights": weights, "values": normal(rng, count, width), "grad": normal(rng, width)}


def score_gradient(weights: NDArray, values: NDArray, grad: NDArray) -> NDArray:
    return weights * nd.dot(values - nd.dot(weights, values), grad)


def softmax_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"scores": nd.array([[1, 1, 5]]), "lengths": nd.array([2])}
    yield {"scores": nd.array([[1, 2]]), "lengths": nd.array([0])}
    yield {"scores": nd.array([[0, 1, 200]]), "lengths": nd.array([2])}  # padding takes it all
    yield {"scores": nd.array([[-1e10, 3]]), "lengths": nd.array([1])}
    for lengths in [1, 3], [4, 0, 2]:
        yield {"scores": normal(rng, len(lengths), 4), "lengths": nd.array(lengths)}


def softmax_of_valid(scores: NDArray, lengths: NDArray) -> NDArray:
    return nd.softmax(scores, length=lengths.astype("int32"), use_length=True)


def softmax_filled(scores: NDArray, lengths: NDArray, fill: float, zeroed: bool = False) -> NDArray:
    """With `fill` for the padding's scores, and if `zeroed`, with 0 for its weights."""
    mask = length_mask(scores, lengths)
    weights = nd.softmax(nd.where(mask, scores, nd.full(scores.shape, fill)))
    return weights * mask if zeroed else weights


def masked_late(scores: NDArray, lengths: NDArray) -> NDArray:
    return nd.softmax(scores) * length_mask(scores, lengths)


def renormalised(scores: NDArray, lengths: NDArray) -> NDArray:
    weights = masked_late(scores, lengths)
    return weights / (weights.sum(axis=1, keepdims=True) + 1e-12)


def pointer_cases(rng: np.random.Generator) -> Iterator[Case]:
    for vocab_size, queries, width, source, lengths in [
        (3, 1, 1, [[2, 1]], [2]),
        (4, 1, 2, [[3, 1, 3]], [3]),  # a token that occurs twice
        (5, 2, 3, [[4, 2, 0, 0], [1, 3, 3, 2]], [2, 4]),
        (6, 3, 4, [[5, 0], [1, 4], [2, 0]], [1, 2, 1]),
    ]:
        yield {
            "sizes": {"vocab_size": vocab_size},
            "H": normal(rng, len(source), queries, width),
            "memory": normal(rng, len(source), len(source[0]), width),
            "source": nd.array(source),
            "lengths": nd.array(lengths),
        }


class PointerGenerator(nn.Block):
    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self.output = nn.Dense(vocab_size, flatten=False)
        self.gate = nn.Dense(1, flatten=False)

    def forward(self, H: NDArray, memory: NDArray, source: NDArray, lengths: NDArray) -> NDArray:
        scores = nd.batch_dot(H, memory, transpose_b=True) / math.sqrt(H.shape[2])
        mask = length_mask(source, lengths).expand_dims(1)
        weights = nd.softmax(scores - 1e30 * (1 - mask))
        U = nd.concat(H, nd.batch_dot(weights, memory), dim=2)
        generated = nd.softmax(self.output(U))
        tokens = nd.one_hot(source, generated.shape[2])
        copied = nd.batch_dot(weights, tokens)
        g = nd.sigmoid(self.gate(U))
        return g * generated + (1 - g) * copied


EXERCISES = [
    Exercise(
        name="additive_scores",
        solution=additive_scores,
        cases=additive_cases,
        forbidden=("MLPAttention",),
        mistakes={
            "You applied tanh before the sum. The query then adds the same to each key's score, "
            "and the softmax cancels it.": (
                variant(additive_scores, "nd.tanh(q + k)", "q.tanh() + k.tanh()")
            ),
            "The tanh is missing, so the query cancels in the softmax.": (
                variant(additive_scores, "nd.tanh(q + k)", "q + k")
            ),
            "You applied tanh last. It comes before the product with v.": (
                variant(additive_scores, "nd.tanh(q + k), v)", "q + k, v).tanh()")
            ),
            "Your rows are keys. Give each query a row.": (
                lambda queries, keys, v: additive_scores(keys, queries, v)
            ),
        },
    ),
    Exercise(
        name="attention_score_gradient",
        solution=score_gradient,
        cases=gradient_cases,
        forbidden=("backward", "record"),
        mistakes={
            "That is the gradient of the weights. Take it back through the softmax too.": (
                lambda weights, values, grad: nd.dot(values, grad)
            ),
            "You treated the softmax's denominator as a constant. It holds every score.": (
                lambda weights, values, grad: weights * nd.dot(values, grad)
            ),
            "You followed each score to its own weight only. It also lowers all the others.": (
                lambda weights, values, grad: weights * (1 - weights) * nd.dot(values, grad)
            ),
            "You subtracted the plain mean. The derivative has the mean under the weights.": (
                variant(score_gradient, "nd.dot(weights, values)", "values.mean(axis=0)")
            ),
        },
    ),
    Exercise(
        name="masked_softmax",
        solution=softmax_of_valid,
        cases=softmax_cases,
        forbidden=("masked_softmax",),
        mistakes={
            "You masked after the softmax, so the weights no longer add up to 1.": masked_late,
            "A score of 0 is not a weight of 0, since exp(0) is 1.": partial(
                softmax_filled, fill=0
            ),
            "Your stand-in for minus infinity is too high: a real score can be lower. A row of "
            "length 0 must also give zeros.": partial(softmax_filled, fill=-1e9),
            "Your stand-in for minus infinity is too high. It must lie far below the lowest real "
            "score.": partial(softmax_filled, fill=-1e9, zeroed=True),
            "A row of length 0 attends to all its padding. Multiply the weights by the mask too.": (
                partial(softmax_filled, fill=-1e38)
            ),
            "A row of length 0 gives NaN, and NaN times 0 is still NaN. Keep minus infinity and "
            "0 / 0 out of that row.": partial(softmax_filled, fill=-math.inf),
            "The real weights were rounded to 0 beside a high score of padding, and rescaling "
            "cannot bring them back. Mask before the softmax.": renormalised,
        },
    ),
    Exercise(
        name="pointer_generator",
        solution=PointerGenerator,
        cases=pointer_cases,
        run=partial(run_block, of=(0, 1)),
        mistakes={
            "You did not divide the scores by the square root of the width.": (
                variant(PointerGenerator, " / math.sqrt(H.shape[2])", "")
            ),
            "The padding gets attention, so <pad> can be copied. Mask it before the softmax.": (
                variant(PointerGenerator, " - 1e30 * (1 - mask)", "")
            ),
            "You masked after the softmax, so the probabilities no longer add up to 1.": (
                variant(PointerGenerator, " - 1e30 * (1 - mask))", ") * mask")
            ),
            "You mixed logits with probabilities. Take the softmax of the output layer first.": (
                variant(PointerGenerator, "nd.softmax(self.output(U))", "self.output(U)")
            ),
            "Your gate is the wrong way round. It is the probability of generating.": (
                variant(PointerGenerator, "g = nd.sigmoid", "g = 1 - nd.sigmoid")
            ),
            "Your gate is no probability. Pass it through a sigmoid.": (
                variant(PointerGenerator, "nd.sigmoid(self.gate(U))", "self.gate(U)")
            ),
            "You joined the context and the state in the other order. The state comes first.": (
                variant(
                    PointerGenerator, "concat(H, ", "concat(", "memory), dim", "memory), H, dim"
                )
            ),
            "The probabilities are right, but the copied part passes no gradient back to the "
            "attention. Compute it with nd operators, as a product with one-hot rows.": (
                variant(PointerGenerator, "(weights, tokens)", "(weights.detach(), tokens)")
            ),
        },
    ),
]
