"""The exercises on perplexity and on smoothing counts."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from d2lib.exercises.exercise import Case, Exercise, variant
from d2lib.models.ngram import count_ngrams


def continuation_cases(rng: np.random.Generator) -> Iterator[Case]:
    for text in "ab", "abab", "abcb", "aa", "a":
        yield {"tokens": list(text)}
    yield {"tokens": []}
    yield {"tokens": ["a", "no", "an", "o"]}  # two pairs with the same letters
    for size in 12, 20:
        yield {"tokens": rng.choice(list("abcde"), size).tolist()}


def probability_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"probs": [0.25]}
    yield {"probs": [0.5, 0.125]}
    yield {"probs": [1.0, 1.0]}
    yield {"probs": [1e-12, 1.0]}  # no small number may be added to a probability
    yield {"probs": rng.uniform(0.05, 1, 8).round(2).tolist()}
    yield {"probs": [0.1] * 400}  # their product is below the smallest float


def perplexity_of(probs: list[float]) -> float:
    return math.exp(-sum(map(math.log, probs)) / len(probs))


def discount_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"counts": [3, 1], "shorter": [0.25, 0.75], "d": 0.5}
    yield {"counts": [2, 0], "shorter": [0.25, 0.75], "d": 0.5}
    yield {"counts": [0, 0], "shorter": [0.25, 0.75], "d": 0.5}  # an unseen context
    yield {"counts": [1, 0], "shorter": [0.25, 0.75], "d": 1.0}  # nothing is kept
    for size in 3, 6:
        counts = [0, *rng.integers(1, 6, size - 1).tolist()]
        yield {"counts": counts, "shorter": rng.dirichlet([2] * size).tolist(), "d": 0.75}


def mixed(kept: list[float], released: float, counts: list[int], shorter: list) -> list[float]:
    if not any(counts):
        return shorter
    return [(own + released * p) / sum(counts) for own, p in zip(kept, shorter)]


def interpolate(counts: list[int], shorter: list[float], d: float) -> list[float]:
    kept = [max(count - d, 0) for count in counts]
    return mixed(kept, sum(counts) - sum(kept), counts, shorter)


def releasing_for_all(counts: list[int], shorter: list[float], d: float) -> list[float]:
    return mixed([max(count - d, 0) for count in counts], d * len(counts), counts, shorter)


def negative_counts(counts: list[int], shorter: list[float], d: float) -> list[float]:
    return mixed([count - d for count in counts], d * sum(map(bool, counts)), counts, shorter)


def dividing_by_zero(counts: list[int], shorter: list[float], d: float) -> list[float]:
    return interpolate(counts, shorter, d) if any(counts) else [d / sum(counts)]


def reading_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"text": "aab", "order": 1, "V": 2}
    yield {"text": "abab", "order": 2, "V": 2}
    yield {"text": "aaaa", "order": 3, "V": 4}
    for length, order in (12, 3), (20, 4):
        yield {"text": "".join(rng.choice(list("aabc"), length)), "order": order, "V": 5}


def predict_while_reading(text: str, order: int, V: int) -> list[float]:
    after: dict[str, Counter[str]] = defaultdict(Counter)
    probs = []
    for t, w in enumerate(text):
        tables = [after[text[t - k : t]] for k in range(min(order - 1, t) + 1)]
        p = 1 / V
        for counts in tables:
            kinds = len(counts)
            if kinds:
                p = (counts[w] + kinds * p) / (counts.total() + kinds)
        probs.append(p)
        for table in tables:
            table[w] += 1
    return probs


EXERCISES = [
    Exercise(
        name="continuation_counts",
        solution=lambda tokens: Counter(token for _, token in count_ngrams(tokens, 2)),
        cases=continuation_cases,
        run=lambda count, tokens: {token: n for token, n in dict(count(tokens)).items() if n},
        compared="the counts above 0",
        mistakes={
            "You counted every occurrence of a pair. Count each different pair once.": (
                lambda tokens: Counter(tokens[1:])
            ),
            "You let the last token come before the first: index -1 wraps round. The first token "
            "has nothing before it.": (
                lambda tokens: Counter(w for _, w in set(zip(tokens[-1:] + tokens, tokens)))
            ),
            "You counted the different tokens after each token. Count those before it.": (
                lambda tokens: Counter(token for token, _ in count_ngrams(tokens, 2))
            ),
        },
    ),
    Exercise(
        name="perplexity",
        solution=perplexity_of,
        cases=probability_cases,
        mistakes={
            "That is the loss in nats. Perplexity is its exponential.": (
                lambda probs: math.log(perplexity_of(probs))
            ),
            "You averaged the probabilities. Average their logarithms.": (
                lambda probs: len(probs) / sum(probs)
            ),
            "You averaged 1 / p. Take the mean of the logarithms first, and exp last.": (
                lambda probs: sum(1 / p for p in probs) / len(probs)
            ),
            "You mixed two bases. exp undoes the natural logarithm, and 2 ** undoes log2.": (
                lambda probs: 2 ** math.log(perplexity_of(probs))
            ),
            "A minus sign is missing: perplexity is at least 1.": lambda p: 1 / perplexity_of(p),
            "The product of many probabilities underflows to 0. Add logarithms instead.": (
                lambda probs: math.prod(probs) ** (-1 / len(probs))
            ),
        },
    ),
    Exercise(
        name="absolute_discounting",
        solution=interpolate,
        cases=discount_cases,
        mistakes={
            "You released d for every token, so the sum is above 1. Only tokens with a count "
            "have anything to give.": releasing_for_all,
            "You took d from counts of 0 too. Use max(count - d, 0).": negative_counts,
            "You discounted, but did not hand what you took to the shorter context.": (
                lambda counts, shorter, d: mixed(
                    [max(c - d, 0) for c in counts], 0, counts, shorter
                )
            ),
            "An unseen context has a total of 0. Return the shorter context's "
            "distribution for it.": dividing_by_zero,
            "An unseen context got the uniform distribution. Return the shorter context's.": (
                lambda counts, shorter, d: (
                    interpolate(counts, shorter, d)
                    if any(counts)
                    else [1 / len(counts)] * len(counts)
                )
            ),
        },
    ),
    Exercise(
        name="predict_while_reading",
        solution=predict_while_reading,
        cases=reading_cases,
        forbidden=("KneserNey",),
        mistakes={
            "You counted each character before you predicted it, so the model had seen the "
            "answer. Predict first.": variant(
                predict_while_reading,
                "kinds = len(counts)",
                "counts[w] += 1; kinds = len(counts)",
                "table[w] += 1",
                "pass",
            ),
            "Your longest context has `order` characters. It should have order - 1.": (
                variant(predict_while_reading, "order - 1", "order")
            ),
            "You mixed from the longest context to the shortest. Start from 1 / V and the empty "
            "context, so that the longest has the last word.": (
                variant(predict_while_reading, "counts in tables", "counts in tables[::-1]")
            ),
            "You counted each character only after its longest context. Count it after every "
            "shorter one too.": (
                variant(predict_while_reading, "table in tables", "table in tables[-1:]")
            ),
            "Near the start you asked for more characters than there are, and a slice with a "
            "negative start gave the empty context again. Stop at the length that exists.": (
                variant(predict_while_reading, "min(order - 1, t) + 1", "order")
            ),
            "Every context backs off straight to 1 / V. Mix in the next shorter context's "
            "probability.": variant(predict_while_reading, "kinds * p", "kinds / V"),
        },
    ),
]
