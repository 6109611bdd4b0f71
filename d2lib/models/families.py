"""GPT-2, Llama and BERT: three settings of the one Transformer block."""

from dataclasses import dataclass
from typing import Any

import mxnet as mx
from mxnet import gluon, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.models.block import TransformerBlock
from d2lib.models.kv_cache import KVCache, positions_and_mask
from d2lib.models.layers import linear, make_norm, sequence_dropout
from d2lib.models.masking import additive_mask, checked_ids, length_mask
from d2lib.models.positions import rope
from d2lib.runtime.engine.gluon_internals import named_blocks
from d2lib.runtime.errors import InputError
from d2lib.runtime.graphs.compiling import Compiled

# Where each family's block differs from `TransformerBlock`'s defaults.
FAMILIES: dict[str, dict[str, Any]] = {
    "gpt2": {},
    "llama": {"norm": "rms-gain", "use_bias": False},
    "bert": {"pre_norm": False},
}


@dataclass(frozen=True)
class Architecture:
    """The sizes and choices of a pretrained network."""

    family: str
    vocab_size: int
    width: int
    num_layers: int
    num_heads: int
    num_kv_heads: int
    ffn_width: int
    context: int  # the most tokens that it can read
    activation: str
    norm_eps: float
    rope_base: float = 0  # without RoPE, positions have learned embeddings
    tie: bool = True
    num_segments: int = 0  # BERT's token types

    def blocks(self, dropout: float = 0.0) -> nn.HybridSequential:
        """The stack of blocks, not yet initialised."""
        options: dict[str, Any] = {
            "activation": self.activation,
            "norm_eps": self.norm_eps,
            "empty_rows": False,
        }
        options |= {"num_kv_heads": self.num_kv_heads, **FAMILIES[self.family]}
        blocks = nn.HybridSequential()
        for _ in range(self.num_layers):
            blocks.add(
                TransformerBlock(self.width, self.num_heads, self.ffn_width, dropout, **options)
            )
        return blocks

    def norm(self) -> gluon.HybridBlock:
        """A norm like those in the blocks."""
        return make_norm(FAMILIES[self.family].get("norm", "layer"), self.width, self.norm_eps)

    def require_room(self, num_tokens: int) -> None:
        """Refuse more tokens than the context holds."""
        if num_tokens > self.context:
            raise InputError(
                f"That takes {num_tokens:,} tokens, and the model's context is {self.context:,}."
            )


class CausalTransformer(gluon.Block):
    """A GPT-2 or a Llama, with `RNNModel`'s interface. Its state is a `KVCache`, or None."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = a = architecture
        self.vocab_size, self.depth = a.vocab_size, a.width // a.num_heads
        with self.name_scope():
            self.embedding = nn.Embedding(a.vocab_size, a.width)
            self.positions = None if a.rope_base else nn.Embedding(a.context, a.width)
            self.blocks, self.norm = a.blocks(), a.norm()
            shared = self.embedding.params if a.tie else None
            self.dense = linear(a.width, a.vocab_size, use_bias=False, params=shared)
        self.one_token, self.traced = Compiled(self._step, self), frozenset[gluon.Block]()

    def run(
        self, F: Any, H: Any, start: Any = None, *cache: Any, one_step: bool = False
    ) -> tuple[Any, list[Any]]:
        """Embedded tokens (batch, steps, width) to what `dense` reads, and their keys and values.

        `start` (1,) is the position of the first token, and `cache` holds the tokens before it.
        """
        positions, mask = positions_and_mask(F, H, start, cache)
        rotate: Any = None
        kept = []
        if self.positions is None:
            base = self.architecture.rope_base
            rotate = rope(F, positions, self.depth, base, one_step=one_step, grouped=True)
        else:
            H = F.broadcast_add(H, self.positions(positions.expand_dims(0)))
        for i, block in enumerate(self.blocks):
            own = cache[2 * i : 2 * i + 2]
            H, both = block.run(F, H, mask, cache=own, rotate=rotate, only_new=True)
            kept += both
        return self.norm(H), kept

    def features(self, X: NDArray) -> NDArray:
        """What `dense` turns into logits, (batch, steps, width), for ids X (batch, steps)."""
        X = checked_ids(X, self.vocab_size, "X")
        self.architecture.require_room(X.shape[1])
        return self.run(nd, self.embedding(X))[0]

    def begin_state(self, batch_size: int, ctx: mx.Context | None = None) -> KVCache:
        """An empty KV cache."""
        a = self.architecture
        return KVCache.empty(a.num_layers, batch_size, a.num_kv_heads, self.depth, ctx)

    def forward(self, X: NDArray, state: KVCache | None) -> tuple[NDArray, KVCache | None]:
        H, state = (self.features(X), None) if state is None else self.read(X, state)
        return self.dense(H.swapaxes(0, 1).reshape(-3, 0)), state

    def read(self, X: NDArray, cache: KVCache) -> tuple[NDArray, KVCache]:
        """`features` of the tokens that follow those in `cache`, and the cache with them."""
        X, steps = checked_ids(X, self.vocab_size, "X"), X.shape[1]
        self.architecture.require_room(cache.length + steps)
        if steps > 1 or not cache.length:  # layers may have been swapped since, as for LoRA
            layers = frozenset(block for _, block in named_blocks(self.blocks))
            if layers != self.traced:
                self.one_token, self.traced = Compiled(self._step, self), layers
        inputs = X, nd.full(1, cache.length, X.context), *cache.layers
        # Only the step that writing repeats is worth compiling.
        H, new = self.one_token(*inputs) if steps == 1 else self._step(nd, *inputs, steps=steps)
        return H, cache.extended(new)

    def _step(self, F: Any, X: Any, *state: Any, steps: int = 1) -> list[Any]:
        H, kept = self.run(F, self.embedding(X), *state, one_step=steps == 1)
        return [H, F.stack(*kept)]


class BERT(gluon.Block):
    """`bert(X, valid_length=None)` maps ids (batch, steps) to hidden states (batch, steps, width).

    Every token attends to every real one, on both sides. All are in the first segment.
    """

    def __init__(self, architecture: Architecture, dropout: float = 0.0) -> None:
        super().__init__()
        self.architecture = a = architecture
        self.vocab_size = a.vocab_size
        with self.name_scope():
            self.embedding = nn.Embedding(a.vocab_size, a.width)
            self.positions = nn.Embedding(a.context, a.width)
            self.segments = nn.Embedding(a.num_segments, a.width)
            self.norm, self.dropout, self.blocks = (
                a.norm(),
                sequence_dropout(dropout),
                a.blocks(dropout),
            )

    def forward(self, X: NDArray, valid_length: NDArray | None = None) -> NDArray:
        X = checked_ids(X, self.vocab_size, "X")
        self.architecture.require_room(X.shape[1])
        places = nd.arange(X.shape[1], ctx=X.context).reshape(1, -1).broadcast_like(X)
        H = self.embedding(X) + self.positions(places) + self.segments(nd.zeros_like(X))
        H = self.dropout(self.norm(H))
        mask = additive_mask(length_mask(X, valid_length).expand_dims(1))
        for block in self.blocks:
            H = block(H, mask)
        return H


class PooledBERT(gluon.Block):
    """BERT's summary of a text, (batch, 1, width): a dense layer on its first token's state."""

    def __init__(self, bert: BERT) -> None:
        super().__init__()
        self.bert, width = bert, bert.architecture.width
        with self.name_scope():
            self.pooler = linear(width, width, activation="tanh")

    def forward(self, X: NDArray, valid_length: NDArray | None = None) -> NDArray:
        return self.pooler(self.bert(X, valid_length).slice_axis(1, 0, 1))
