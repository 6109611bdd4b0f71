"""`decode` as a graph that holds the model, the sampler and several tokens.

For one sequence, an operator's work takes less time than calling it from Python does.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from mxnet import autograd, gluon, nd
from mxnet.ndarray import NDArray

from d2lib.decoding.sampling import Sampler, Step, ban, collect, decode
from d2lib.runtime.engine.gluon_internals import named_blocks
from d2lib.runtime.engine.operators import add
from d2lib.runtime.graphs.compiling import Compiled
from d2lib.runtime.graphs.quicker_graphs import for_one_token

# (F, ids (batch, 1), state, *constants) -> logits (batch, vocab) and a state of the same shapes
OneStep = Callable[..., tuple[Any, Sequence[Any]]]


def can_unroll() -> bool:
    return Compiled.enabled and not (autograd.is_recording() or autograd.is_training())


class Unrolled:
    """`steps` rounds of `one_step` and a sampler, compiled. `model` owns any parameters."""

    def __init__(self, one_step: OneStep, steps: int, model: gluon.Block | None = None) -> None:
        self.one_step, self.steps, self.layers = one_step, steps, _layers_of(model)
        self.graph = Compiled(self._write, model, for_one_token)
        self.single = Compiled(self._step, model, for_one_token)
        read_source = getattr(model, "read_source", None)
        self.read_source = read_source and Compiled(read_source, model, for_one_token)

    @classmethod
    def of(cls, owner: Any, one_step: OneStep, steps: int) -> "Unrolled":
        """The one that is kept with `owner`, a model or a function, unless its layers changed."""
        model = owner if isinstance(owner, gluon.Block) else None
        if not hasattr(owner, "unrolled") or owner.unrolled.layers != _layers_of(model):
            owner.unrolled = cls(one_step, steps, model)
        return owner.unrolled

    def generate(
        self,
        tokens: NDArray,
        state: Sequence[NDArray],
        constants: Sequence[NDArray],
        vocab_size: int,
        num_tokens: int,
        sampler: Sampler,
        stop: int | None = None,
    ) -> list[list[int]]:
        """What `generate` gives after `tokens` (batch, 1), from the same random numbers."""
        penalties = ban(nd.zeros((len(tokens), vocab_size), tokens.context), sampler.banned)
        options = {"sampler": replace(sampler, banned=()), "state_size": len(state)}

        def choices(tokens: NDArray, state: Sequence[NDArray]) -> Iterator[Any]:
            queued: list[NDArray] = []
            for done in range(self.steps, num_tokens + self.steps, self.steps):
                written, tokens, *state = self.graph(
                    tokens, penalties, *state, *constants, **options
                )
                queued.append(written)
                # Where the next call is sure to be needed, it is made while this one runs.
                ahead = 1 if stop is None and done < num_tokens else 0
                while len(queued) > ahead:
                    yield from queued.pop(0).asnumpy().tolist()

        return collect(choices(tokens, state), len(tokens), num_tokens, stop)

    def begin(self, decoder: Any, state: Any, max_len: int) -> tuple[list[NDArray], list[NDArray]]:
        """A decoder's first state and its constants, as its `one_step` takes them."""
        state, source = decoder.fixed_state(state, max(max_len, 1))
        return state, self.read_source(*source) if self.read_source else source

    def as_step(self, constants: Sequence[NDArray]) -> Step:
        """`one_step` alone as a graph, for a search that chooses in its own way."""

        def step(tokens: NDArray, state: Sequence[NDArray]) -> tuple[NDArray, Any]:
            logits, *state = self.single(tokens, *state, *constants, state_size=len(state))
            return logits, state

        return step

    def _step(self, F: Any, tokens: Any, *arrays: Any, state_size: int) -> list[Any]:
        logits, state = self.one_step(F, tokens, arrays[:state_size], *arrays[state_size:])
        return [logits, *state]

    def _write(
        self, F: Any, tokens: Any, penalties: Any, *arrays: Any, sampler: Sampler, state_size: int
    ) -> list[Any]:
        """The ids (steps, batch), the last of them as the next input, and the state."""
        state, constants = list(arrays[:state_size]), arrays[state_size:]

        def step(X: Any, state: Any) -> tuple[Any, Any]:
            return self.one_step(F, X, state, *constants)

        def choose(logits: Any, new_state: Any) -> tuple[Any, Any]:
            state[:] = new_state
            return sampler.draw(add(logits, penalties)), new_state

        chosen = list(islice(decode(step, tokens, state, choose), self.steps))
        return [F.stack(*chosen), chosen[-1].reshape((-1, 1)), *state]


def _layers_of(model: gluon.Block | None) -> list[gluon.Block]:
    return [block for _, block in named_blocks(model)] if model is not None else []
