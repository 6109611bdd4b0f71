"""The shapes and the stopwatch that all contenders share. It imports no framework.

A workload is a function that prepares, and returns `work(size)`, which is what gets timed.
"""

import json
import random
import resource
import sys
import time
from contextlib import redirect_stdout
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

# Character models. Speed does not depend on the text, so the ids are random.
VOCAB, BATCH_SIZE, NUM_STEPS = 27, 32, 35
RECURRENT = {"rnn": 512, "gru": 256, "lstm": 256}


class Recipe(NamedTuple):
    """The shape of nanoGPT's recipe for a CPU."""

    vocab: int = 65
    layers: int = 4
    heads: int = 4
    width: int = 128
    context: int = 64
    batch_size: int = 12


RECIPE = Recipe()
WORDS, SENTENCE = 1000, 12  # a Transformer's vocabulary, and the tokens of a sentence
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "Explain how a rainbow forms, step by step."
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


@cache
def random_ids(count: int, vocab_size: int = VOCAB, least: int = 0) -> list[int]:
    return random.Random(0).choices(range(least, vocab_size), k=count)


@cache
def generated_text(size: int, spaced: bool = True) -> str:
    """Generated words with Zipf's frequencies: in Latin letters, or unspaced Chinese characters."""
    rng = random.Random(0)
    letters = "etaoinshrdlucmfwypvbgkjqxz" if spaced else [chr(0x4E00 + i) for i in range(3000)]

    def draw(items: Any, count: int) -> list[str]:
        weights = list(accumulate(1 / rank for rank in range(1, len(items) + 1)))
        return rng.choices(items, cum_weights=weights, k=count)

    lengths = [rng.randint(2, 9) if spaced else rng.randint(1, 3) for _ in range(20_000)]
    stream = iter(draw(letters, sum(lengths)))
    words = ["".join(next(stream) for _ in range(length)) for length in lengths]
    gaps = rng.choices([" "] * 9 + [",\n"] if spaced else [""] * 7 + ["，"], k=size)
    return "".join(map(str.__add__, draw(words, size), gaps))[:size]


@cache
def generated_examples(count: int) -> list[tuple[str, str]]:
    """Texts of 5 to 25 generated words. More of them hardly add to the vocabulary."""
    rng, words = random.Random(0), generated_text(30_000).split()
    return [(" ".join(rng.choices(words, k=rng.randint(5, 25))), "ab"[i % 2]) for i in range(count)]


def serve(functions: dict[str, Any]) -> None:
    """Answer each line `[workload, arguments, size]` with its seconds, result and peak memory."""
    prepared = cache(lambda name, *arguments: functions[name](*arguments))
    for line in sys.stdin:
        name, arguments, size = json.loads(line)
        with redirect_stdout(None):
            work, start = prepared(name, *arguments), time.perf_counter()
            result = work(size)
        answer = {"seconds": time.perf_counter() - start}
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        answer["MB"] = peak / (1e6 if sys.platform == "darwin" else 1e3)
        print(json.dumps(answer | (result if type(result) is dict else {})), flush=True)
