"""Checks of the KV cache, and of generation with it."""

import traceback
from collections.abc import Iterator
from typing import Any

import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.exercises.exercise import Case, Exercise, Function, WrongAnswer, normal, variant
from d2lib.exercises.gradients import build_block
from d2lib.exercises.projects.gpt.solutions import GPT, KVCache, generate
from d2lib.exercises.values import content
from d2lib.exercises.watching import LIBRARY, author_of_frame

VOCAB_SIZE = 10


def or_refusal(function: Function, *arguments: Any) -> Any:
    """What `function` returns now, where a ValueError of its own may be the right answer."""
    try:
        return content(function(*arguments))
    except ValueError as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if author_of_frame(frame) == LIBRARY:  # an accident, whose line the learner needs to see
            raise
        return "a ValueError"


def cache_cases(rng: np.random.Generator) -> Iterator[Case]:
    def tokens(*values: float) -> NDArray:
        return nd.array(values).reshape(1, 1, -1, 1)

    yield {"capacity": 4, "calls": [(tokens(1, 2), tokens(10, 20)), (tokens(3), tokens(30))]}
    for capacity, sizes in (3, [1, 1, 1, 1]), (6, [3, 4, 2, 1]), (2, [3, 2]):  # some do not fit
        calls = [(normal(rng, 2, 3, new, 4), normal(rng, 2, 3, new, 4)) for new in sizes]
        yield {"capacity": capacity, "calls": calls}


def run_cache(
    make: Function, capacity: int, calls: list[tuple[NDArray, NDArray]]
) -> dict[str, Any]:
    cache, buffers = make(capacity), []
    parts = {"capacity and length at first": [cache.capacity, cache.length]}
    for number, (K, V) in enumerate(calls, 1):
        parts[f"the result of call {number}"] = result = or_refusal(cache.extend, K, V)
        parts[f"length after call {number}"] = cache.length
        if not isinstance(result, str):
            buffers.append(cache.keys)
            parts[f"keys and values after call {number}"] = content([cache.keys, cache.values])
    return parts | {"whether keys stays the same array": all(b is buffers[0] for b in buffers)}


class RecordingGPT(GPT):
    """Notes what each call reads: how many tokens were cached, and the new ids."""

    def __init__(self, context: int) -> None:
        super().__init__(VOCAB_SIZE, context, width=4, num_heads=1, num_layers=1)
        self.calls: tuple[dict[str, Any], ...] = ()

    def forward(self, ids: NDArray, caches: list[KVCache] | None = None) -> NDArray:
        if not isinstance(ids, NDArray) or ids.ndim != 2:
            raise WrongAnswer("The model takes an MXNet array of ids with the shape (1, steps).")
        self.calls += ({"cached": caches[0].length if caches else None, "ids": content(ids)},)
        return super().forward(ids, caches)


def generation_cases(rng: np.random.Generator) -> Iterator[Case]:
    for context, prompt_length, num_tokens, temperature in [
        (4, 2, 2, 0),
        (4, 1, 0, 1),
        (6, 3, 4, 0.5),  # the cache is filled exactly
        (4, 3, 5, 1),
        (5, 7, 6, 2),  # the prompt is too long, and half the context is rounded down
        (6, 6, 3, 0),
    ]:
        yield {
            "model.context": context,
            "prompt": rng.integers(VOCAB_SIZE, size=prompt_length).tolist(),
            "num_tokens": num_tokens,
            "temperature": temperature,
            "the seed of rng": int(rng.integers(100)),
        }


def run_generation(
    function: Function,
    context: int,
    prompt: list[int],
    num_tokens: int,
    temperature: float,
    seed: int,
) -> dict[str, Any]:
    model = build_block(RecordingGPT, {"context": context}, nd.zeros((1, 1)))
    model.calls = ()
    written = content(function(model, prompt, num_tokens, temperature, np.random.default_rng(seed)))
    if not isinstance(written, list):
        raise WrongAnswer(f"Return a list of ids. You returned {written!r:.80}.")
    if any(isinstance(token, float | list) for token in written):  # no list could be indexed by it
        raise WrongAnswer(
            "Return the ids as Python's whole numbers. MXNet's argmax gives an array of floats, so "
            "write int(x.asscalar())."
        )
    parts = {"the number of ids returned": len(written), "prompt afterwards": prompt}
    # In the order of events, so that the first difference is the cause. A last call whose logits
    # are never used does no harm, and is left out.
    for number, (call, token) in enumerate(zip(model.calls[:num_tokens], written), 1):
        parts |= {f"what the model read in call {number}": call, f"new token {number}": token}
    return parts


EXERCISES = [
    Exercise(
        name="gpt_cache",
        solution=KVCache,
        cases=cache_cases,
        run=run_cache,
        compared="one KVCache(capacity), after extend(K, V) on each pair of `calls` in turn",
        mistakes={
            "extend returns the empty slots too, and attention would give them weight. Return "
            "only the first `length`.": variant(
                KVCache, "self.keys[:, :, :end], self.values[:, :, :end]", "self.keys, self.values"
            ),
            "extend returns only the new keys and values. Return the earlier ones too.": variant(
                KVCache, "self.keys[:, :, :end], self.values[:, :, :end]", "K, V"
            ),
            "The earlier tokens are lost. Make the two arrays in the first call only.": variant(
                KVCache, "if start == 0:", "if True:"
            ),
            "The cache refuses tokens that would fill it exactly. It holds `capacity`.": variant(
                KVCache, "end > self.capacity", "end >= self.capacity"
            ),
            "A refused call changed `length`. Test for room before you change anything.": variant(
                KVCache, "if end > self", "self.length = end\n        if end > self"
            ),
            "`keys` and `values` are one array, so one overwrites the other. Make two.": variant(
                KVCache, "nd.zeros_like(self.keys)", "self.keys"
            ),
        },
    ),
    Exercise(
        name="gpt_generate",
        solution=generate,
        cases=generation_cases,
        run=run_generation,
        compared="the calls that a small GPT received, and the ids that you return",
        forbidden=("generate", "decode", "Sampler"),
        mistakes={
            "You return the prompt too. Return only the new ids.": variant(
                generate, "ids[len(prompt) :]", "ids"
            ),
            "The model gets no caches, and reads the whole window for each token. Pass it the "
            "caches and the unread tokens.": variant(
                generate, "nd.array([unread]), caches", "nd.array([ids[-model.context :]])"
            ),
            "You use the logits of the first token that was read. Use those of the last.": variant(
                generate, "[0, -1]", "[0, 0]"
            ),
            "You multiply the logits by the temperature. Divide by it.": variant(
                generate, "logits / temperature", "logits * temperature"
            ),
            "The model ran out of positions. When the caches are full, start new ones.": variant(
                generate, "caches[0].length == model.context", "False"
            ),
            "New caches get a whole context of tokens, so they are full again at once. Give them "
            "the last context // 2.": variant(generate, "(model.context // 2)", "model.context"),
        },
    ),
]
