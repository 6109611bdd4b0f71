"""The one decoding loop, and the ways to pick a token from a model's logits."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

import mxnet as mx
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.data.tokens.vocab import as_ids
from d2lib.runtime.engine.operators import operators
from d2lib.runtime.errors import InputError, positive_number, require_filled, whole_number

# New tokens (batch, steps) and the state -> logits of the next token (batch, vocab), new state.
Step = Callable[[NDArray, Any], tuple[NDArray, Any]]
# Those logits and that state -> the chosen tokens (batch,), and the state to go on from.
Choose = Callable[[NDArray, Any], tuple[NDArray, Any]]


def decode(step: Step, tokens: NDArray, state: Any, choose: Choose) -> Iterator[NDArray]:
    """Feed `tokens` (batch, steps), then feed each choice back. Yields (batch,) without end."""
    while True:
        logits, state = step(tokens, state)
        chosen, state = choose(logits, state)
        yield chosen
        tokens = chosen.reshape((-1, 1))


@dataclass(frozen=True)
class Sampler:
    """Picks the next token.

    Args:
        temperature: Divides the logits. 0 always takes the best token.
        top_k: Keep only this many of the likeliest tokens.
        top_p: Then keep the fewest likeliest tokens whose probabilities reach this sum.
        banned: Ids that are never picked, such as `<unk>`.
    """

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None
    banned: Sequence[int] = ()

    def __post_init__(self) -> None:
        if self.temperature != 0:
            positive_number("temperature (or 0, for the best token)", self.temperature)
        if self.top_k is not None:
            whole_number("top_k", self.top_k)
        if self.top_p is not None and positive_number("top_p", self.top_p) > 1:
            raise InputError(f"top_p must be at most 1, not {self.top_p}.")

    def probabilities(self, logits: NDArray) -> NDArray:
        """Logits (batch, vocab) to the distribution that is sampled from, (batch, vocab)."""
        logits = ban(logits, self.banned)
        if self._is_greedy:
            return nd.one_hot(logits.argmax(axis=1), logits.shape[1])
        probs, order = self._kept(logits)
        if order is None:
            return probs
        rows = nd.arange(probs.shape[0], ctx=probs.context).reshape(-1, 1).broadcast_like(order)
        return nd.scatter_nd(probs, nd.stack(rows, order), shape=probs.shape)  # undo the sorting

    def __call__(self, logits: NDArray) -> NDArray:
        """Logits (batch, vocab) to ids (batch,)."""
        return self.draw(ban(logits, self.banned))

    def draw(self, logits: Any) -> Any:
        """Ids (batch,) from logits that `ban` has been applied to. It can be traced."""
        if self._is_greedy:
            return logits.argmax(axis=1)
        probs, order = self._kept(logits)
        drawn = operators(logits).random.multinomial(probs, dtype="float32")
        drawn = drawn if isinstance(drawn, NDArray) else drawn[0]  # a symbol has a second output
        return drawn if order is None else order.pick(drawn)

    def _kept(self, logits: Any) -> tuple[Any, Any]:
        """The probabilities, and None; or after a cut, the likeliest first, and their ids."""
        F = operators(logits)
        probs = F.softmax(logits, temperature=float(self.temperature))
        if self.top_k is None and self.top_p is None:
            return probs, None
        ranked, order = F.topk(probs, k=0, ret_typ="both")  # 0 asks for all of them
        if self.top_k is not None:
            ranks = F.contrib.arange_like(ranked, axis=1).reshape((1, -1))
            ranked = _normalised(F.broadcast_mul(ranked, ranks < self.top_k))
        if self.top_p is not None and self.top_p < 1:
            likelier = F.cumsum(ranked, axis=1) - ranked  # 0 for the best, which always stays
            ranked = _normalised(ranked * (likelier <= self.top_p * (1 - 1e-6)))
        return ranked, order

    @property
    def _is_greedy(self) -> bool:
        return self.temperature < 1e-30  # dividing by less would overflow float32


def _normalised(weights: Any) -> Any:
    return operators(weights).broadcast_div(weights, weights.sum(axis=1, keepdims=True))


def ban(logits: NDArray, banned: Sequence[int]) -> NDArray:
    """Logits (batch, vocab) with minus infinity for the `banned` ids."""
    require_filled(logits=logits)
    if not len(banned):
        return logits
    return logits + _penalties(tuple(banned), logits.shape[1], logits.context, logits.dtype)


@lru_cache(maxsize=8)  # writing into an array for each token would take longer than a small model
def _penalties(banned: tuple[int, ...], size: int, ctx: mx.Context, dtype: Any) -> NDArray:
    as_ids(banned, size, "banned")
    return nd.array([[-math.inf if i in banned else 0 for i in range(size)]], ctx, dtype)


GREEDY = Sampler(temperature=0)


def generate(
    step: Step,
    prefix: NDArray,
    state: Any,
    num_tokens: int,
    sampler: Sampler = GREEDY,
    *,
    stop: int | None = None,
) -> list[list[int]]:
    """The `num_tokens` ids that follow each row of `prefix` (batch, steps), up to `stop`."""
    require_filled(prefix=prefix)
    choices = decode(step, prefix, state, lambda logits, state: (sampler(logits), state))
    return collect((chosen.asnumpy() for chosen in choices), prefix.shape[0], num_tokens, stop)


def collect(
    choices: Iterator[Any], num_rows: int, num_tokens: int, stop: int | None
) -> list[list[int]]:
    """Each row's ids, from one id for each row at a time, until all have reached `stop`."""
    rows: list[list[int]] = [[] for _ in range(num_rows)]
    writing = list(range(len(rows)))
    for tokens in islice(choices, whole_number("The length", num_tokens, least=0)):
        writing = [i for i in writing if tokens[i] != stop]
        for i in writing:
            rows[i].append(int(tokens[i]))
        if not writing:
            break
    return rows
