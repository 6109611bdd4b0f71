"""One text that a pretrained model is writing, with the KV cache of all that it has read."""

import math
from collections.abc import Iterator
from os.path import commonprefix
from typing import Any

from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.decoding.sampling import Sampler, decode
from d2lib.decoding.text import last_logits
from d2lib.decoding.unrolled import step_in_slots
from d2lib.models.families import CausalTransformer
from d2lib.models.kv_cache import KVCache
from d2lib.runtime.engine.contexts import context_of
from d2lib.runtime.engine.operators import arange_like, operators, value_of
from d2lib.runtime.graphs.compiling import Graphs

PROMPT_STEPS = 128  # a long prompt is read in pieces, so that memory does not grow with it
FIRST_SLOTS = 128  # of the cache. They double when they are full, and each size is a new graph


class Writer:
    """Each chat or stream has its own, so none reads another's cache."""

    def __init__(self, model: CausalTransformer) -> None:
        self.model, self.ctx = model, context_of(model)
        self.graphs, self.cache = Graphs(model, quickest=True), KVCache()
        self.ids: list[int] = []  # those in the cache

    def write(self, ids: list[int], sampler: Sampler) -> Iterator[int]:
        """The ids that follow `ids`, without end. Those that the cache starts with are not read."""
        known = len(commonprefix([self.ids, ids[:-1]]))  # type: ignore[type-var]
        self.cache = self.cache.without_last(len(self.ids) - known) if known else KVCache()
        self.ids, prompt = ids[:known], nd.array([ids[known:]], self.ctx)
        chosen = decode(self._step, prompt, None, lambda logits, _: (sampler(logits), None))
        return (int(token.asscalar()) for token in chosen)

    def _step(self, X: NDArray, _: None) -> tuple[NDArray, None]:
        for piece in (X[:, i : i + PROMPT_STEPS] for i in range(0, X.shape[1], PROMPT_STEPS)):
            ids = self.ids + piece.asnumpy()[0].astype(int).tolist()
            if not self.graphs:
                logits, cache = last_logits(self.model)(piece, self.cache)
            elif X.shape[1] == 1 and self.cache:
                slots = max(FIRST_SLOTS, 2 ** len(self.ids).bit_length())
                state = self.cache.resized(slots)
                logits, cache = self.graphs.run(step_in_slots, self.model, X, state, slots)
            else:  # of a prompt, only the last token's logits are needed
                H, cache = self.model.read(piece, self.cache)
                logits = self.model.dense(H[:, -1])
            self.ids, self.cache = ids, cache
        return logits, None

    def fingerprint(self) -> object:
        """Equal for two writers if they may share a cache. A learner's code leaves that unknown."""
        if not self.graphs:
            return object()
        sums = self.graphs.run(self._row_sums, nd.zeros(1, self.ctx))
        return self.graphs.version, sums.asnumpy().tobytes()

    def _row_sums(self, like: Any) -> Any:
        """A sum for each row of weights. Its terms have uneven factors, so any change shows."""
        sums = []
        for param in self.graphs.params.values():
            W = value_of(param, like).reshape((-1, param.shape[-1]))
            factors = (1 + arange_like(W, 1, param.dtype)).sin().reshape((1, -1))
            sums.append(
                operators(like).FullyConnected(factors, W, None, math.prod(param.shape[:-1]), True)
            )
        return operators(like).concat(*sums, dim=1)
