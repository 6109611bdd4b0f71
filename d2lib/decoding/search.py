"""Finding a likely translation: greedy search and beam search, for a batch at once."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.data.tokens.vocab import as_ids
from d2lib.decoding.sampling import Sampler, Step, ban, decode, generate
from d2lib.decoding.unrolled import Unrolled, can_unroll
from d2lib.runtime.engine.contexts import size_of
from d2lib.runtime.engine.gluon_internals import from_numpy
from d2lib.runtime.engine.threads import threads_for
from d2lib.runtime.errors import InputError, positive_number, require_filled, whole_number

# Rows, times the tokens of a KV cache. Past this, a graph costs more than it saves.
SMALL_SEARCH = 1024
MAX_BEAM = 10_000
MAX_LENGTH_PENALTY = 10


class Hypothesis(NamedTuple):
    """A translation that beam search found."""

    ids: list[int]  # without <bos> and <eos>
    log_prob: float  # of those tokens, and of <eos> if it was reached
    score: float  # log_prob after the length penalty


def next_token_logits(decoder: gluon.Block) -> Step:
    """A `Decoder` as a step of `decode`."""

    def step(tokens: NDArray, state: Any) -> tuple[NDArray, Any]:
        logits, state = decoder(tokens, state)
        return logits.reshape(0, -1), state  # it is fed one step at a time

    return step


def greedy_search(
    model: gluon.Block,
    X: NDArray,
    X_valid_len: NDArray | None,
    max_len: int,
    *,
    bos: int = 1,
    eos: int = 2,
    banned: Sequence[int] = (),
) -> list[list[int]]:
    """For each source in X (batch, steps), the likeliest token at each step, up to `<eos>`.

    `model` is an `EncoderDecoder`. It writes at most `max_len` tokens, none of them `banned`.
    """
    require_filled(X=X)
    max_len = whole_number("max_len", max_len)
    start = from_numpy(np.full((len(X), 1), bos), X.context)
    with threads_to_search(model.decoder, start, max_len):
        state = model.begin(X, X_valid_len)
        return write_greedily(model.decoder, start, state, max_len, banned, eos)


def write_greedily(
    decoder: Any,
    start: NDArray,
    state: Any,
    max_len: int,
    banned: Sequence[int] = (),
    stop: int | None = None,
) -> list[list[int]]:
    """`generate` from a decoder's first state. For a few sentences, a graph does it."""
    best, unrolled = Sampler(temperature=0, banned=banned), _graphs(decoder, start, max_len)
    if not unrolled:
        return generate(next_token_logits(decoder), start, state, max_len, best, stop=stop)
    state, source = unrolled.begin(decoder, state, max_len)
    return unrolled.generate(start, state, source, decoder.vocab_size, max_len, best, stop)


def threads_to_search(decoder: Any, start: NDArray, max_len: int) -> AbstractContextManager:
    """A graph gains from more threads at smaller sizes, since Python does not keep a core busy."""
    rows = len(start) * (10 if _suits_graphs(decoder, start, max_len) else 1)
    return threads_for(size_of(decoder), rows, start.context)


def _suits_graphs(decoder: Any, start: NDArray, max_len: int) -> bool:
    slots = max_len if getattr(decoder, "has_cache", False) else 1
    is_small = len(start) * slots <= SMALL_SEARCH
    return is_small and getattr(decoder, "is_traceable", False) and can_unroll()


def _graphs(decoder: Any, start: NDArray, max_len: int) -> Unrolled | None:
    """The decoder's graphs, if it can be traced and the search is small enough to gain by them."""
    if not _suits_graphs(decoder, start, max_len):
        return None
    as_ids(start, decoder.vocab_size, "The target")
    return Unrolled.of(decoder, decoder.one_step, 4)


def _take_rows(state: Sequence[NDArray], rows: NDArray) -> list[NDArray]:
    """`select` for a `fixed_state`. Its arrays have the batch first, but for the one position."""
    return [part.take(rows) if part.ndim > 1 else part for part in state]


def beam_search(
    model: gluon.Block,
    X: NDArray,
    X_valid_len: NDArray | None,
    max_len: int,
    beam_size: int = 4,
    *,
    length_penalty: float = 1.0,
    bos: int = 1,
    eos: int = 2,
    banned: Sequence[int] = (),
) -> list[list[Hypothesis]]:
    r"""For each source, up to `beam_size` translations, the best first.

    Each step extends the `beam_size` likeliest hypotheses by every token, and keeps as many. One
    that has ended keeps its place for as long as it is among the likeliest. At the end they are
    ranked by :math:`\log p / L^\alpha`, where :math:`L` counts `<eos>` and :math:`\alpha` is
    `length_penalty`: at 0, short translations win too often. The rest is as in `greedy_search`.
    """
    require_filled(X=X)
    max_len, size = whole_number("max_len", max_len), checked_beam(beam_size, length_penalty)
    decoder, copies = model.decoder, nd.arange(len(X), repeat=size, ctx=X.context)
    start = from_numpy(np.full((len(copies), 1), bos), X.context)
    with threads_to_search(decoder, start, max_len):
        state = decoder.select(model.begin(X, X_valid_len), copies)
        step, select = next_token_logits(decoder), decoder.select
        if graphs := _graphs(decoder, start, max_len):
            state, source = graphs.begin(decoder, state, max_len)
            step, select = graphs.as_step(source), _take_rows
        beams = Beams(select, len(X), size, eos, banned, X.context)
        for _ in islice(decode(step, start, state, beams.extend), max_len):
            if beams.ended.asnumpy().all():
                break

    found: list[list[Hypothesis]] = [[] for _ in range(len(X))]
    rows = zip(beams.tokens.asnumpy().astype(int).tolist(), beams.log_probs.asnumpy().tolist())
    for i, (row, log_prob) in enumerate(rows):
        if log_prob > -math.inf:  # a beam can be wider than the number of translations
            ids = row[1 : row.index(eos, 1) if eos in row[1:] else None]
            length = min(len(ids) + 1, max_len)
            found[i // size].append(Hypothesis(ids, log_prob, log_prob / length**length_penalty))
    return [sorted(beam, key=lambda hypothesis: -hypothesis.score) for beam in found]


class Beams:
    """The hypotheses that are kept: `size` rows in a run for each source."""

    def __init__(
        self,
        select: Callable[[Any, NDArray], Any],
        batch_size: int,
        size: int,
        eos: int,
        banned: Sequence[int],
        ctx: Any,
    ) -> None:
        self.select, self.size, self.eos, self.banned = select, size, eos, banned
        # The rows of a source start alike. Only one may count, or all would pick the same token.
        self.log_probs = nd.array(([0] + [-math.inf] * (size - 1)) * batch_size, ctx)
        self.tokens = nd.zeros((batch_size * size, 1), ctx)  # the first column stands for <bos>
        self.ended = nd.zeros(batch_size * size, ctx)
        self.first_rows = nd.arange(batch_size, ctx=ctx).reshape(-1, 1) * size
        self.only_eos: NDArray | None = None

    def extend(self, logits: NDArray, state: Any) -> tuple[NDArray, Any]:
        """Logits (rows, vocab) to the next token of each row kept, and those rows' state."""
        vocab_size = logits.shape[1]
        if self.only_eos is None:  # after <eos> comes only <eos>, at no cost
            as_ids([self.eos], vocab_size, "eos")
            self.only_eos = nd.full(logits.shape, -math.inf, logits.context)
            self.only_eos[:, self.eos] = 0
        steps = ban(nd.log_softmax(logits), self.banned)
        totals = self.log_probs.reshape(-1, 1) + nd.where(self.ended, self.only_eos, steps)

        candidates = totals.reshape(-1, self.size * vocab_size)  # a row for each source
        best, places = nd.topk(candidates, k=self.size, ret_typ="both", dtype="int32")
        rows = ((places / vocab_size).astype("float32") + self.first_rows).reshape(-1)
        chosen = (places % vocab_size).astype("float32").reshape(-1)

        self.log_probs = best.reshape(-1)
        self.tokens = nd.concat(self.tokens.take(rows), chosen.reshape(-1, 1), dim=1)
        self.ended = nd.logical_or(chosen == self.eos, self.log_probs == -math.inf)
        return chosen, self.select(state, rows)


def checked_beam(beam_size: int, length_penalty: float) -> int:
    if length_penalty != 0:
        name = "length_penalty (or 0, for none)"
        if positive_number(name, length_penalty) > MAX_LENGTH_PENALTY:
            raise InputError(
                f"length_penalty must be at most {MAX_LENGTH_PENALTY}, not {length_penalty:g}."
            )
    return whole_number("The beam size", beam_size, most=MAX_BEAM)
