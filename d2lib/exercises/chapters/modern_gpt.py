"""The exercises of the chapter on RoPE, RMS norm and the KV cache."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from mxnet import autograd, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.exercises.exercise import Case, Exercise, Function, normal, variant
from d2lib.exercises.gradients import run_block


def turn_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"X": nd.array([[1, 2]]), "angles": nd.array([[np.pi / 2]])}
    for steps, half in (1, 2), (3, 2), (4, 5):
        yield {"X": normal(rng, steps, 2 * half), "angles": normal(rng, steps, half)}


def turn(X: NDArray, angles: NDArray) -> NDArray:
    a, b = X.split(2)
    new_a = a * angles.cos() - b * angles.sin()
    return nd.concat(new_a, a * angles.sin() + b * angles.cos())


def interleaved(X: NDArray) -> NDArray:
    return nd.stack(*X.split(2), axis=2).reshape(X.shape)


def window_cases(rng: np.random.Generator) -> Iterator[Case]:
    for cached, new, context in (0, 2, 5), (0, 3, 2), (2, 1, 5), (2, 2, 3), (4, 3, 2), (1, 2, 1):
        yield {"cached": cached, "new": new, "context": context}
    for cached, new, context in rng.integers(1, 9, (3, 3)).tolist():
        yield {"cached": cached, "new": new, "context": context}


def window_mask(cached: int, new: int, context: int) -> NDArray:
    keys = nd.arange(cached + new).reshape(1, -1)
    age = nd.arange(cached, cached + new).reshape(-1, 1) - keys
    return (age >= 0) * (age < context)


def pairing_cases(rng: np.random.Generator) -> Iterator[Case]:
    # With four features the reordering is its own inverse, so the later heads have more.
    for num_heads, depth in (1, 4), (2, 4), (1, 6):
        yield {"W": nd.arange(num_heads * depth).reshape(-1, 1), "num_heads": num_heads}
    for num_heads, depth, inputs in (2, 6, 3), (3, 8, 2):
        yield {"W": normal(rng, num_heads * depth, inputs), "num_heads": num_heads}


def convert_pairs(W: NDArray, num_heads: int) -> NDArray:
    pairs = W.reshape(num_heads, -1, 2, W.shape[1])
    return nd.concat(pairs[:, :, 0], pairs[:, :, 1], dim=1).reshape(W.shape)


def ring_cases(rng: np.random.Generator) -> Iterator[Case]:
    for count, slots in (2, 2), (1, 3), (4, 3), (0, 2), (6, 3), (9, 4):
        yield {"count": count, "slots": slots}
    for slots in 5, 8:
        yield {"count": int(rng.integers(20, 200)), "slots": slots}


def ring_positions(count: int, slots: int) -> list[int]:
    return [max(range(slot, count, slots), default=-1) for slot in range(slots)]


def expert_cases(rng: np.random.Generator) -> Iterator[Case]:
    # With one token, some experts get no rows. X is not rounded, so that no two logits tie.
    for tokens, width, num_experts, k in (1, 2, 3, 2), (3, 3, 2, 1), (5, 4, 4, 3):
        sizes = {"width": width, "hidden": 6, "num_experts": num_experts, "k": k}
        yield {"sizes": sizes, "X": nd.array(rng.standard_normal((tokens, width)))}


class MixtureOfExperts(nn.Block):
    def __init__(self, width: int, hidden: int, num_experts: int, k: int) -> None:
        super().__init__()
        self.k = k
        self.router = nn.Dense(num_experts, in_units=width, use_bias=False)
        self.experts = nn.Sequential()
        for _ in range(num_experts):
            expert = nn.Sequential()
            expert.add(nn.Dense(hidden, "relu", in_units=width), nn.Dense(width, in_units=hidden))
            self.experts.add(expert)

    def forward(self, X: NDArray) -> NDArray:
        logits = self.router(X)
        chosen = nd.topk(logits, k=self.k, ret_typ="mask")
        gates = nd.softmax(logits - 1e9 * (1 - chosen))
        Y = nd.zeros_like(X)
        for e, expert in enumerate(self.experts):
            rows = np.flatnonzero(chosen[:, e].asnumpy())
            if len(rows):
                select = nd.one_hot(nd.array(rows, X.context), len(X))
                Y = Y + gates[:, e : e + 1] * nd.dot(select.T, expert(nd.dot(select, X)))
        return Y


def run_and_count_rows(make: Function, sizes: dict[str, int], X: NDArray) -> dict[str, Any]:
    rows = []

    def count(expert: nn.Block, inputs: tuple[NDArray, ...]) -> None:
        if autograd.is_recording():  # and so not in the call that only settles the shapes
            rows.append(inputs[0].size // sizes["width"])

    def make_counted(*arguments: int) -> nn.Block:
        block = make(*arguments)
        for expert in block.experts:
            expert.register_forward_pre_hook(count)
        return block

    results = run_block(make_counted, sizes, X)
    return results | {"the number of rows that the experts were called on": sum(rows)}


GATES = "nd.softmax(logits - 1e9 * (1 - chosen))"

EXERCISES = [
    Exercise(
        name="rotary_turn",
        solution=turn,
        cases=turn_cases,
        mistakes={
            "You rotated the other way. The minus goes with b sin(angle), in the first half.": (
                lambda X, angles: turn(X, -angles)
            ),
            "You paired neighbouring features. Pair feature i with i + depth/2.": (
                lambda X, angles: interleaved(turn(nd.concat(X[:, ::2], X[:, 1::2]), angles))
            ),
            "The numbers are right, but each b stands next to its a. Join the two halves.": (
                lambda X, angles: interleaved(turn(X, angles))
            ),
            "A minus sign is missing, so the vectors change their length.": (
                variant(turn, "- b", "+ b")
            ),
            "You computed the new b from the new a. Both come from the old pair.": (
                variant(turn, "a * angles.sin()", "new_a * angles.sin()")
            ),
        },
    ),
    Exercise(
        name="window_mask",
        solution=window_mask,
        cases=window_cases,
        mistakes={
            "Your queries start at position 0. They come after the cached keys.": (
                variant(window_mask, "arange(cached, cached + new)", "arange(new)")
            ),
            "Your window is one too long. The context includes the token itself.": (
                variant(window_mask, "age < context", "age <= context")
            ),
            "Your mask is causal, but it never forgets. Also require age < context.": (
                variant(window_mask, " * (age < context)", "")
            ),
            "All your windows start where the last query's does. Each query has its own.": (
                variant(window_mask, "age < context", "age[new - 1 :] < context")
            ),
        },
    ),
    Exercise(
        name="convert_rope_pairs",
        solution=convert_pairs,
        cases=pairing_cases,
        mistakes={
            "You reordered the whole matrix as one head, so rows moved into other heads. Reorder "
            "each head's rows among themselves.": lambda W, num_heads: convert_pairs(W, 1),
            "You converted the other way, from our pairs to neighbours. Put a head's even rows "
            "first, and then its odd ones.": lambda W, num_heads: (
                W.reshape(num_heads, 2, -1, W.shape[1]).swapaxes(1, 2).reshape(W.shape)
            ),
            "Each b stands where its a should, so the pairs would turn the other way. The even "
            "rows come first.": (
                variant(convert_pairs, "0], pairs[:, :, 1]", "1], pairs[:, :, 0]")
            ),
            "The rows are in their old order. A reshape alone moves nothing: swap two axes before "
            "you reshape back.": lambda W, num_heads: W,
        },
    ),
    Exercise(
        name="ring_positions",
        solution=ring_positions,
        cases=ring_cases,
        mistakes={
            "You listed the tokens from old to new. Token t stays in slot t % slots.": (
                lambda count, slots: sorted(ring_positions(count, slots))
            ),
            "You wrote one token too many. The last one has the position count - 1.": (
                lambda count, slots: ring_positions(count + 1, slots)
            ),
            "Your slots keep their first token. A later one overwrites it.": (
                lambda count, slots: ring_positions(min(count, slots), slots)
            ),
            "Your empty slots count on below 0. Each of them holds -1.": (
                variant(ring_positions, "default=-1", "default=slot - slots")
            ),
        },
    ),
    Exercise(
        name="mixture_of_experts",
        solution=MixtureOfExperts,
        cases=expert_cases,
        run=run_and_count_rows,
        compared="the block's output and gradients, and how much work its experts do",
        atol=1e-4,
        mistakes={
            "Your gates come from a softmax over all experts, so those of the chosen ones do not "
            "add up to 1. Take it over the k chosen logits.": (
                variant(MixtureOfExperts, GATES, "nd.softmax(logits)")
            ),
            "You set the other experts' logits to 0, which still gives them a share of the "
            "softmax. Make them hugely negative.": (
                variant(MixtureOfExperts, GATES, "nd.softmax(logits * chosen)")
            ),
            "You took the plain mean of the chosen experts. Weigh each by its gate.": (
                variant(MixtureOfExperts, GATES, "chosen / self.k")
            ),
            "The output is right, but the router gets no gradient. Keep the gates in MXNet, and "
            "use NumPy only to find the rows.": variant(
                MixtureOfExperts, GATES, f"{GATES}.detach()"
            ),
            "You chose the experts with the lowest logits. Choose the highest.": (
                variant(MixtureOfExperts, "nd.topk(logits", "nd.topk(-logits")
            ),
            "The results are right, but every expert works on every token, which saves nothing. "
            "Call each only on the rows that chose it.": variant(
                MixtureOfExperts, "np.flatnonzero(chosen[:, e].asnumpy())", "np.arange(len(X))"
            ),
        },
    ),
]
