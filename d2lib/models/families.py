"""GPT-2, Llama and BERT: three settings of the one Transformer block."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mxnet as mx
from mxnet import gluon, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.models.block import TransformerBlock
from d2lib.models.classifiers import masked_mean
from d2lib.models.kv_cache import KVCache
from d2lib.models.layers import linear, make_dropout, make_norm
from d2lib.models.masking import additive_mask, checked_ids, length_mask
from d2lib.models.positions import Rotary
from d2lib.runtime.engine.contexts import dtype_of
from d2lib.runtime.engine.operators import add, as_type, operators
from d2lib.runtime.errors import InputError
from d2lib.runtime.graphs.graph import guard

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

    def blocks(self, dropout: float = 0.0, shared_mask: bool = False) -> nn.HybridSequential:
        """The stack of blocks, not yet initialised."""
        options: dict[str, Any] = {"activation": self.activation, "norm_eps": self.norm_eps}
        options |= {"num_kv_heads": self.num_kv_heads, "empty_rows": False, **FAMILIES[self.family]}
        sizes, blocks = (self.width, self.num_heads, self.ffn_width), nn.HybridSequential()
        for _ in range(self.num_layers):
            blocks.add(TransformerBlock(*sizes, dropout, shared_mask=shared_mask, **options))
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

    def begin_state(self, batch_size: int, ctx: mx.Context | None = None) -> KVCache:
        """An empty KV cache."""
        return KVCache()

    def forward(self, X: Any, state: Sequence[Any] | None) -> tuple[Any, KVCache | None]:
        H, cache = self.read(X, state)
        return self.dense(H.transpose((1, 0, 2)).reshape((-3, 0))), cache

    def features(self, X: NDArray) -> NDArray:
        """What `dense` turns into logits, (batch, steps, width), for ids X (batch, steps)."""
        return self.read(X, None)[0]

    def read(self, X: Any, state: Sequence[Any] | None) -> tuple[Any, KVCache | None]:
        """`features` of the tokens that follow those in the cache, and the cache with them."""
        ids = checked_ids(X, self.vocab_size, "X")
        _require_room(self.architecture, X, state[0] if state else None)
        return self.read_vectors(self.embedding(ids), state)

    def read_vectors(self, H: Any, state: Sequence[Any] | None) -> tuple[Any, KVCache | None]:
        """`read` for tokens that are embedded already, (batch, steps, width)."""
        cache, rotation = KVCache(state or []), None
        positions, allowed = cache.positions_and_mask(H)
        if self.positions is None:
            base = self.architecture.rope_base
            rope = Rotary(operators(H), positions, self.depth, base, dtype=dtype_of(self))
            rotation = rope.cos, rope.sin
        else:
            H = add(H, self.positions(as_type(positions, "float32").expand_dims(0)))
        mask, layers = additive_mask(allowed), cache.layers(len(self.blocks))
        for block, layer in zip(self.blocks, layers):
            H = block(H, mask, None, None, rotation, None, None if state is None else layer)
        return self.norm(H), None if state is None else KVCache.after(positions, layers)


@guard
def _require_room(architecture: Architecture, X: NDArray, position: NDArray | None) -> None:
    architecture.require_room(X.shape[1] + (0 if position is None else int(position.asscalar())))


class BERT(gluon.Block):
    """`bert(X, valid_length=None)` maps ids (batch, steps) to hidden states (batch, steps, width).

    Every token attends to every real one, on both sides. All are in the first segment.
    """

    def __init__(
        self, architecture: Architecture, dropout: float = 0.0, *, shared_mask: bool = False
    ) -> None:
        super().__init__()
        self.architecture = a = architecture
        self.vocab_size = a.vocab_size
        with self.name_scope():
            self.embedding = nn.Embedding(a.vocab_size, a.width)
            self.positions = nn.Embedding(a.context, a.width)
            self.segments = nn.Embedding(a.num_segments, a.width)
            self.norm, self.dropout = a.norm(), make_dropout(dropout, shared_mask)
            self.blocks = a.blocks(dropout, shared_mask)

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
    """BERT's summary of a text, (batch, 1, width): a dense layer on its first token's state.

    With `mean_weight`, that many times the mean of all the tokens' states is added first, and the
    sum is normalised. A model of sentence embeddings keeps what it knows in that mean.
    """

    def __init__(self, bert: BERT, mean_weight: float = 0) -> None:
        super().__init__()
        self.bert, self.mean_weight, width = bert, mean_weight, bert.architecture.width
        with self.name_scope():
            self.pooler = linear(width, width, activation="tanh")
            if mean_weight:
                self.norm = nn.LayerNorm(center=False, scale=False, in_channels=width)

    def forward(self, X: NDArray, valid_length: NDArray | None = None) -> NDArray:
        H = self.bert(X, valid_length)
        summary = H.slice_axis(1, 0, 1)
        if self.mean_weight:
            mean = masked_mean(H, valid_length).expand_dims(1)
            summary = self.norm(summary + self.mean_weight * mean)
        return self.pooler(summary)
