"""`decode` with the model, the sampler and several tokens in one graph.

For one sequence, an operator's work takes less time than calling it from Python does.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.decoding.sampling import Sampler, ban, decode
from d2lib.models.kv_cache import KVCache
from d2lib.runtime.engine.operators import add, as_type, operators
from d2lib.runtime.graphs.compiling import Graphs
from d2lib.runtime.graphs.graph import mapped


def step_in_slots(model: Any, tokens: Any, state: Any, slots: int = 0) -> tuple[Any, Any]:
    """Ids (batch, 1) to logits (batch, vocab), and a state with any `slots` in its KV cache."""
    logits, state = model(tokens, state)
    state = mapped(lambda cache: cache.resized(slots), state, KVCache) if slots else state
    return logits.reshape((0, -1)), state


def choices_after(
    graphs: Graphs,
    model: Any,
    chosen: NDArray,
    state: Any,
    sampler: Sampler,
    at_once: int,
    slots: int = 0,
    needed: int = 0,
) -> Iterator[list[float]]:
    """The choices that follow `chosen` (batch,), from the random numbers that `decode` would draw.

    A graph holds `at_once` tokens. At least `needed` tokens are sure to be read.
    """
    penalties = ban(nd.zeros((1, model.vocab_size), chosen.context), sampler.banned)
    constants, queued = (penalties, replace(sampler, banned=()), at_once, slots), []
    while True:
        written, chosen, state = graphs.run(_write, model, chosen, state, *constants)
        queued.append(written)
        needed -= at_once
        while len(queued) > (needed > 0):  # the next call is made while this one runs
            yield from queued.pop(0).asnumpy().tolist()


def _write(
    model: Any, chosen: Any, state: Any, penalties: Any, sampler: Sampler, count: int, slots: int
) -> tuple[Any, Any, Any]:
    """The next ids (count, batch), the last of them, and the state."""

    def choose(logits: Any, after: Any) -> tuple[Any, Any]:
        nonlocal state
        state = after
        return sampler.draw(add(as_type(logits, "float32"), penalties)), after

    step = partial(step_in_slots, model, slots=slots)
    written = list(islice(decode(step, chosen.reshape((-1, 1)), state, choose), count))
    return operators(chosen).stack(*written), written[-1], state
