"""Finding a likely translation: greedy search and beam search, for a batch at once."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.data.tokens.vocab import as_ids
from d2lib.decoding.sampling import Sampler, ban, collect, decode, generate
from d2lib.decoding.unrolled import choices_after, step_in_slots
from d2lib.models.masking import checked_ids, rounded_up
from d2lib.models.transformer import TransformerDecoder
from d2lib.runtime.engine.contexts import size_of
from d2lib.runtime.engine.gluon_internals import from_numpy
from d2lib.runtime.engine.threads import threads_for
from d2lib.runtime.errors import InputError, positive_number, require_filled, whole_number
from d2lib.runtime.graphs.compiling import Graphs

# Rows, times the tokens of a KV cache. Past this, fixed shapes cost more than they save.
SMALL_SEARCH = 1024
TOKENS_AT_ONCE = 4  # in one graph; those after the last <eos> are wasted
MAX_BEAM = 10_000
MAX_LENGTH_PENALTY = 10


class Hypothesis(NamedTuple):
    """A translation that beam search found."""

    ids: list[int]  # without <bos> and <eos>
    log_prob: float  # of those tokens, and of <eos> if it was reached
    score: float  # log_prob after the length penalty


class Search:
    """A decoder on `rows` rows. A small search keeps its shapes fixed, for the quickest graphs."""

    def __init__(self, model: Any, rows: int, max_len: int, ctx: Any) -> None:
        self.model, self.graphs = model, Graphs(model, quickest=True)
        size = rows * (max_len if isinstance(model.decoder, TransformerDecoder) else 1)
        self.slots = rounded_up(max_len) if self.graphs and size <= SMALL_SEARCH else 0
        # Such graphs gain from more threads at smaller sizes, as Python does not keep a core busy.
        self.threads = threads_for(size_of(model.decoder), rows * (10 if self.slots else 1), ctx)

    def begin(self, X: NDArray, valid_length: Any) -> Any:
        """The decoder's first state."""
        if not isinstance(valid_length, NDArray | None):
            valid_length = nd.array(valid_length, X.context)
        state = self.graphs.run(self.model.begin, X, valid_length, any_shape=True)
        return self.model.decoder.pad_source(state) if self.slots else state

    def step(self, tokens: NDArray, state: Any, rows: NDArray | None = None) -> tuple[NDArray, Any]:
        """A step of `decode`, which first selects these `rows` of the state."""

        def step(tokens: Any, state: Any, rows: Any, slots: int) -> tuple[Any, Any]:
            state = state if rows is None else self.model.decoder.select(state, rows)
            return step_in_slots(self.model.decoder, tokens, state, slots)

        return self.graphs.run(step, tokens, state, rows, self.slots, any_shape=not self.slots)


def greedy_search(
    model: gluon.Block,
    X: NDArray,
    X_valid_len: NDArray | None,
    max_len: int,
    *,
    bos: int = 1,
    eos: int | None = 2,
    banned: Sequence[int] = (),
) -> list[list[int]]:
    """For each source in X (batch, steps), the likeliest token at each step, up to `<eos>`.

    `model` is an `EncoderDecoder`. It writes at most `max_len` tokens, none of them `banned`.
    """
    require_filled(X=X)
    max_len = whole_number("max_len", max_len)
    start, best = from_numpy(np.full((len(X), 1), bos), X.context), Sampler(0, banned=banned)
    search = Search(model, len(X), max_len, X.context)
    with search.threads:
        state = search.begin(X, X_valid_len)
        if not search.slots:
            return generate(search.step, start, state, max_len, best, stop=eos)
        first = checked_ids(start, model.decoder.vocab_size, "The target").reshape(-1)
        graphs, sizes = search.graphs, (TOKENS_AT_ONCE, search.slots)
        choices = choices_after(graphs, model.decoder, first, state, best, *sizes)
        return collect(choices, len(X), max_len, eos)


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
    copies = nd.arange(len(X), repeat=size, ctx=X.context)
    start = from_numpy(np.full((len(copies), 1), bos), X.context)
    search = Search(model, len(copies), max_len, X.context)
    beams = Beams(len(X), size, eos, banned, X.context)
    with search.threads:
        first = search.begin(X, X_valid_len), copies  # a state, and the rows of it that go on
        steps = decode(lambda tokens, both: search.step(tokens, *both), start, first, beams.extend)
        for _ in islice(steps, max_len):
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
        self, batch_size: int, size: int, eos: int, banned: Sequence[int], ctx: Any
    ) -> None:
        self.size, self.eos, self.banned = size, eos, banned
        # The rows of a source start alike. Only one may count, or all would pick the same token.
        self.log_probs = nd.array(([0] + [-math.inf] * (size - 1)) * batch_size, ctx)
        self.tokens = nd.zeros((batch_size * size, 1), ctx)  # the first column stands for <bos>
        self.ended = nd.zeros(batch_size * size, ctx)
        self.first_rows = nd.arange(batch_size, ctx=ctx).reshape(-1, 1) * size
        self.only_eos: NDArray | None = None

    def extend(self, logits: NDArray, state: Any) -> tuple[NDArray, Any]:
        """Logits (rows, vocab) to each kept row's next token, and the state with those rows."""
        vocab_size = logits.shape[1]
        if self.only_eos is None:  # after <eos> comes only <eos>, at no cost
            as_ids([self.eos], vocab_size, "eos")
            self.only_eos = nd.full(logits.shape, -math.inf, logits.context)
            self.only_eos[:, self.eos] = 0
        steps = ban(nd.log_softmax(logits).astype("float32", copy=False), self.banned)
        totals = self.log_probs.reshape(-1, 1) + nd.where(self.ended, self.only_eos, steps)

        candidates = totals.reshape(-1, self.size * vocab_size)  # a row for each source
        best, places = nd.topk(candidates, k=self.size, ret_typ="both", dtype="int32")
        rows = ((places / vocab_size).astype("float32") + self.first_rows).reshape(-1)
        chosen = (places % vocab_size).astype("float32").reshape(-1)

        self.log_probs = best.reshape(-1)
        self.tokens = nd.concat(self.tokens.take(rows), chosen.reshape(-1, 1), dim=1)
        self.ended = nd.logical_or(chosen == self.eos, self.log_probs == -math.inf)
        return chosen, (state, rows)


def checked_beam(beam_size: int, length_penalty: float) -> int:
    if length_penalty != 0:
        name = "length_penalty (or 0, for none)"
        if positive_number(name, length_penalty) > MAX_LENGTH_PENALTY:
            raise InputError(
                f"length_penalty must be at most {MAX_LENGTH_PENALTY}, not {length_penalty:g}."
            )
    return whole_number("The beam size", beam_size, most=MAX_BEAM)
