"""The exercises on vocabularies and on cutting a text into tokens."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from d2lib.data.tokens.bpe import merge_pair
from d2lib.data.tokens.merging import Pair
from d2lib.data.tokens.vocab import Vocab
from d2lib.exercises.exercise import Case, Exercise, Function, variant

Costs = dict[str, int]


def vocabulary_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"tokens": list("abb"), "min_freq": 1}
    yield {"tokens": list("bca"), "min_freq": 1}  # a tie, in an order that is sorted neither way
    yield {"tokens": list("abbccc"), "min_freq": 2}
    yield {"tokens": [], "min_freq": 1}
    yield {"tokens": ["to", "the", "a", "tea", "of", "those", "be"], "min_freq": 1}
    for size in 12, 30:
        yield {"tokens": rng.choice(list("abcdefgh"), size).tolist(), "min_freq": size // 10 + 1}


def vocabulary(tokens: list[str], min_freq: int) -> list[str]:
    return Vocab(tokens, min_freq).idx_to_token


def with_ties_in_order(order: Function, tokens: list[str], min_freq: int) -> list[str]:
    counts = Counter(tokens)
    ranked = sorted(order(counts), key=lambda token: -counts[token])
    return ["<unk>", *(token for token in ranked if counts[token] >= min_freq)]


def rarest_first(tokens: list[str], min_freq: int) -> list[str]:
    return ["<unk>", *sorted(sorted(vocabulary(tokens, min_freq)[1:]), key=tokens.count)]


def merge_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"tokens": list("abc"), "pair": ("a", "b")}
    yield {"tokens": list("abab"), "pair": ("a", "b")}
    yield {"tokens": list("aaa"), "pair": ("a", "a")}  # occurrences overlap
    yield {"tokens": ["ca", "b"], "pair": ("a", "b")}  # the pair is only a part of the tokens
    yield {"tokens": ["a", "bc"], "pair": ("a", "b")}
    yield {"tokens": ["a", "bc", "ab", "c"], "pair": ("ab", "c")}  # the same letters, another pair
    yield {"tokens": list("a b c"), "pair": (" ", "b")}  # a space is a token too
    yield {"tokens": ["a"], "pair": ("a", "b")}
    yield {"tokens": [], "pair": ("a", "b")}
    for pair in ("b", "a"), ("b", "b"):
        yield {"tokens": rng.choice(list("ab"), 14).tolist(), "pair": pair}


def run_merge(merge: Function, tokens: list[str], pair: Pair) -> dict[str, Any]:
    return {"the result": merge(tokens, pair), "`tokens` after the call": tokens}


def first_occurrence_only(tokens: list[str], pair: Pair) -> list[str]:
    pairs = list(zip(tokens, tokens[1:]))
    end = pairs.index(pair) + 2 if pair in pairs else 0
    return merge_pair(tokens[:end], pair) + tokens[end:]


def from_the_right(tokens: list[str], pair: Pair) -> list[str]:
    mirrored = merge_pair([token[::-1] for token in tokens[::-1]], (pair[1][::-1], pair[0][::-1]))
    return [token[::-1] for token in mirrored[::-1]]


def last_token_lost(tokens: list[str], pair: Pair) -> list[str]:
    merged = merge_pair(tokens, pair)
    return merged[:-1] if merged[-1:] == tokens[-1:] else merged


def second_token_kept(tokens: list[str], pair: Pair) -> list[str]:
    return [a + b if (a, b) == pair else a for a, b in zip(tokens, [*tokens[1:], ""])]


def by_replacement(glue: str, cut: str | None, tokens: list[str], pair: Pair) -> list[str]:
    return glue.join(tokens).replace(glue.join(pair), "".join(pair)).split(cut)


def in_place(tokens: list[str], pair: Pair) -> list[str]:
    tokens[:] = merge_pair(tokens, pair)
    return tokens


def by_joined_text(tokens: list[str], pair: Pair) -> list[str]:
    if len(tokens) < 2:
        return tokens
    size = 2 if tokens[0] + tokens[1] == "".join(pair) else 1
    return ["".join(tokens[:size]), *by_joined_text(tokens[size:], pair)]


def split_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield {"text": "ab", "costs": {"a": 1, "b": 1, "ab": 3}}
    yield {"text": "ab", "costs": {"a": 2, "b": 2, "ab": 3}}
    yield {"text": "abc", "costs": {"a": 2, "ab": 1, "bc": 2, "c": 5}}  # a cheap start costs more
    yield {"text": "abc", "costs": {"a": 2, "ab": 1, "bc": 2}}  # or leads nowhere
    yield {"text": "abc", "costs": {"a": 1, "c": 1}}
    yield {"text": "", "costs": {"a": 1}}
    yield {"text": "unhappiness", "costs": {"un": 2, "happi": 4, "ness": 2, "happiness": 5}}
    for length in 5, 7, 9:
        totals: list[int] = []
        while len(totals) < 2 or totals[0] == totals[1]:  # until one split is the cheapest
            text = "".join(rng.choice(list("abcd"), length))
            parts = {text[i : i + rng.integers(2, 5)] for i in range(length)}
            costs = {token: int(rng.integers(1, 10)) for token in sorted({*text, *parts})}
            totals = sorted(sum(costs[token] for token in way) for way in splits(text, costs))
        yield {"text": text, "costs": costs}


def splits(text: str, costs: Costs) -> Iterator[list[str]]:
    """Every way to spell `text` from the tokens. The cases are short enough to try them all."""
    if not text:
        yield []
    for token in filter(text.startswith, costs):
        yield from ([token, *rest] for rest in splits(text[len(token) :], costs))


def cheapest_split(text: str, costs: Costs) -> list[str] | None:
    return min(splits(text, costs), key=lambda way: sum(costs[t] for t in way), default=None)


def longest_first(text: str, costs: Costs) -> list[str] | None:
    tokens = []
    while text:
        token = max(filter(text.startswith, costs), key=len, default=None)
        if token is None:
            return None
        tokens.append(token)
        text = text[len(token) :]
    return tokens


def backwards(text: str, costs: Costs) -> list[str] | None:
    tokens = cheapest_split(text, costs)
    return tokens and tokens[::-1]


REPLACED = (
    "Replacing in a joined string also finds the pair inside longer tokens, as `a b` in `ca b`."
)

EXERCISES = [
    Exercise(
        name="build_vocabulary",
        solution=vocabulary,
        cases=vocabulary_cases,
        forbidden=("Vocab",),
        mistakes={
            'There is no "<unk>". It takes id 0.': lambda t, least: vocabulary(t, least)[1:],
            "Equally common tokens are in the order they came, so shuffling the text would "
            "change their ids. Break ties alphabetically.": partial(with_ties_in_order, list),
            "Equally common tokens are in reverse alphabetical order. Reversing a sort reverses "
            "its ties too, so sort by (-count, token).": (
                partial(with_ties_in_order, partial(sorted, reverse=True))
            ),
            "Equally common tokens are in the reverse of the order they came in. Break ties "
            "alphabetically.": partial(with_ties_in_order, reversed),
            "You kept the tokens that are rarer than min_freq.": lambda t, least: vocabulary(t, 1),
            "You dropped the tokens seen exactly min_freq times. They stay.": (
                lambda tokens, least: vocabulary(tokens, least + 1)
            ),
            "The rarest token comes first. Sort by falling count.": rarest_first,
        },
    ),
    Exercise(
        name="merge_pair",
        solution=merge_pair,
        cases=merge_cases,
        run=run_merge,
        forbidden=("merge_pair", "BytePairEncoder"),
        mistakes={
            "You merged only the first occurrence of the pair.": first_occurrence_only,
            "You merged from the right. Where occurrences overlap, the left one wins.": (
                from_the_right
            ),
            "The last token is lost unless it is merged. Your loop ends one early.": (
                last_token_lost
            ),
            "The pair's second token is still there after the merge. Skip it.": second_token_kept,
            f"{REPLACED} Compare whole tokens.": partial(by_replacement, "|", "|"),
            f"{REPLACED} And split() loses the spaces. Compare whole tokens.": (
                partial(by_replacement, " ", None)
            ),
            f"{REPLACED} And a token may hold a space. Compare whole tokens.": (
                partial(by_replacement, " ", " ")
            ),
            "You compared the joined text, but `a bc` is another pair than `ab c`. Compare both "
            "tokens.": by_joined_text,
            "You changed the list that you were given. Build a new one.": in_place,
        },
    ),
    Exercise(
        name="cheapest_split",
        solution=cheapest_split,
        cases=split_cases,
        mistakes={
            "You always take the longest token that fits. That can cost more, or lead to a dead "
            "end. Keep the cheapest split of every prefix.": longest_first,
            "You always take the cheapest token that fits. What is left may then be dear, or "
            "impossible. Keep the cheapest split of every prefix.": (
                variant(longest_first, "key=len", "key=lambda token: -costs[token]")
            ),
            "That is the dearest split. These are costs, so lower is better.": (
                variant(cheapest_split, "min(", "max(")
            ),
            "Your tokens are in reverse order. If you trace them back from the end, turn the list "
            "round.": backwards,
            "A text that cannot be split gives None. The empty list is the split of the empty "
            "text.": variant(cheapest_split, "default=None", "default=[]"),
        },
    ),
]
