"""A small GPT: the Transformer's blocks with a causal mask, RoPE and RMS normalization."""

from collections.abc import Sequence
from typing import Any

import mxnet as mx
from mxnet import gluon, nd
from mxnet.gluon import nn

from d2lib.models.attention import MultiHeadAttention
from d2lib.models.block import TransformerBlock
from d2lib.models.kv_cache import KVCache
from d2lib.models.layers import RMSNorm, linear
from d2lib.models.masking import additive_mask, checked_ids
from d2lib.models.positions import Rotary
from d2lib.runtime.engine.contexts import dtype_of
from d2lib.runtime.engine.operators import operators
from d2lib.runtime.errors import InputError, whole_number
from d2lib.runtime.limits import MAX_CONTEXT, layer_count, layer_width


class GPT(gluon.Block):
    """A language model in which each token attends to the last `context` tokens, itself included.

    It has `RNNModel`'s interface. Its state is a `KVCache` of the latest tokens, which slides
    along, so a text of any length costs the same per token. `model(X, None)` keeps no cache, as in
    training.

    Args:
        tie: The output layer shares the embedding's weights.
        shared_mask, attention: See `TransformerBlock`.
    """

    def __init__(
        self,
        vocab_size: int,
        num_hiddens: int = 128,
        num_layers: int = 2,
        num_heads: int = 4,
        context: int = 64,
        *,
        dropout: float = 0.0,
        shared_mask: bool = False,
        tie: bool = False,
        attention: type[MultiHeadAttention] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.vocab_size = whole_number("vocab_size", vocab_size)
        self.context = whole_number("context", context, least=2, most=MAX_CONTEXT)
        self.num_heads = whole_number("num_heads", num_heads)
        width = layer_width("num_hiddens", num_hiddens)
        if width % (2 * self.num_heads):
            raise InputError(
                f"num_hiddens must be a multiple of {2 * self.num_heads}, not {width}: "
                f"each of the {num_heads} heads rotates its features in pairs (RoPE)."
            )
        self.depth = width // self.num_heads
        style: dict[str, Any] = {"norm": "rms", "use_bias": False, "empty_rows": False}
        style |= {"shared_mask": shared_mask, "attention": attention or MultiHeadAttention}
        with self.name_scope():
            self.embedding = nn.Embedding(self.vocab_size, width)
            self.blocks = nn.Sequential()
            for _ in range(layer_count("num_layers", num_layers)):
                self.blocks.add(TransformerBlock(width, num_heads, 4 * width, dropout, **style))
            self.norm = RMSNorm(width)
            self.dense = linear(
                width, self.vocab_size, params=self.embedding.params if tie else None
            )

    def begin_state(self, batch_size: int, ctx: mx.Context | None = None) -> KVCache:
        """The position 0, then empty keys and values (batch, heads, context - 1, depth)."""
        shape = (batch_size, self.num_heads, self.context - 1, self.depth)
        empty = [nd.zeros(shape, ctx, dtype_of(self)) for _ in range(2 * len(self.blocks))]
        return KVCache([nd.zeros(1, ctx, "float64"), *empty])

    def forward(self, X: Any, state: Sequence[Any] | None) -> tuple[Any, KVCache | None]:
        X, cache = checked_ids(X, self.vocab_size, "X"), KVCache(state or [])
        positions, allowed = cache.positions_and_mask(X, window=self.context)
        rope = Rotary(operators(X), positions, self.depth, dtype=dtype_of(self))
        mask, layers = additive_mask(allowed), cache.layers(len(self.blocks))
        H = self.embedding(X)  # (batch, steps, width)
        for block, layer in zip(self.blocks, layers):
            H = block(H, mask, None, None, (rope.cos, rope.sin), None, layer if state else None)
        logits = self.dense(self.norm(H)).transpose((1, 0, 2)).reshape((-3, 0))
        return logits, KVCache.after(positions, layers).latest(self.context - 1) if state else None
