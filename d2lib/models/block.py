"""The one Transformer block, which encoders, decoders and the GPT all stack."""

from collections.abc import Callable, Sequence
from typing import Any

from mxnet import gluon

from d2lib.models.attention import MultiHeadAttention, Rotate
from d2lib.models.layers import PositionWiseFFN, make_norm, sequence_dropout
from d2lib.runtime.engine.operators import add
from d2lib.runtime.errors import InputError, require_filled

Sublayer = Callable[[Any], Any]


class TransformerBlock(gluon.HybridBlock):
    """Self-attention, then cross-attention to an encoder if `cross`, then a feed-forward network.

    Each of these sublayers sits in a residual connection. `block(X, mask)` maps (batch, steps,
    units) to the same shape, given an `additive_mask` or None. `run` does so with a KV cache.

    Args:
        dropout: Of each sublayer's output.
        pre_norm: Normalise a sublayer's input, which trains more easily. Otherwise the sum is
            normalised, as in Vaswani et al. (2017).
        norm: "layer" for layer normalization, "rms", or "rms-gain" for one that learns a gain.
        norm_eps: The norm's epsilon, if not its usual one.
        activation: See `PositionWiseFFN`.
        use_bias: In the dense layers.
        num_kv_heads: Of the self-attention: see `MultiHeadAttention`.
        empty_rows: See `MultiHeadAttention`.
        attention: A subclass of `MultiHeadAttention` with its own `scores` or `mix`, to serve as
            the self-attention.
    """

    def __init__(
        self,
        units: int,
        num_heads: int,
        ffn_units: int,
        dropout: float = 0.0,
        *,
        cross: bool = False,
        pre_norm: bool = True,
        norm: str = "layer",
        norm_eps: float | None = None,
        activation: str = "relu",
        use_bias: bool = True,
        num_kv_heads: int | None = None,
        empty_rows: bool = True,
        attention: type[MultiHeadAttention] = MultiHeadAttention,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not (isinstance(attention, type) and issubclass(attention, MultiHeadAttention)):
            raise InputError(
                "attention must be a subclass of MultiHeadAttention: the class itself."
            )
        self.cross, self.pre_norm = cross, pre_norm
        with self.name_scope():
            self.self_attention = attention(
                units,
                num_heads,
                use_bias=use_bias,
                num_kv_heads=num_kv_heads,
                empty_rows=empty_rows,
            )
            self.self_norm = make_norm(norm, units, norm_eps)
            if cross:
                self.cross_attention = MultiHeadAttention(units, num_heads, use_bias=use_bias)
                self.cross_norm = make_norm(norm, units, norm_eps)
            self.ffn = PositionWiseFFN(units, ffn_units, activation=activation, use_bias=use_bias)
            self.ffn_norm = make_norm(norm, units, norm_eps)
            self.dropout = sequence_dropout(dropout)

    def sublayers(self, X: Any, self_attention: Sublayer, cross_attention: Sublayer) -> Any:
        """The block's equations. X is (batch, steps, units) throughout."""
        X = self.residual(X, self_attention, self.self_norm)  # 1. look at the other steps
        if self.cross:
            X = self.residual(X, cross_attention, self.cross_norm)  # 2. look at the source
        return self.residual(X, self.ffn, self.ffn_norm)  # 3. work on each step alone

    def residual(self, X: Any, sublayer: Sublayer, norm: Sublayer) -> Any:
        if self.pre_norm:
            return add(X, self.dropout(sublayer(norm(X))))
        return norm(add(X, self.dropout(sublayer(X))))

    def hybrid_forward(
        self, F: Any, X: Any, mask: Any = None, memory: Any = None, memory_mask: Any = None
    ) -> Any:
        require_filled(X=X)
        return self.run(F, X, mask, memory=memory, memory_mask=memory_mask)[0]

    def run(
        self,
        F: Any,
        X: Any,
        mask: Any = None,
        *,
        cache: Sequence[Any] | None = None,
        memory: Any = None,
        memory_mask: Any = None,
        rotate: Rotate | None = None,
        only_new: bool = False,
    ) -> tuple[Any, list[Any]]:
        """The output, and the KV cache for the steps that follow. `F` is `mx.nd` or `mx.sym`.

        Args:
            mask: Additive; its keys are the cached steps and then X's.
            cache: The keys and values (batch, heads, steps, depth) of the earlier steps, and
                then those of the memory. It is not changed.
            memory: The encoder's output (batch, source steps, units); unused once it is cached.
            rotate: Applied to the queries and keys of X's own steps.
            only_new: Return only X's keys and values, for a cache that is written in place.
        """
        cache, kept = cache or [], []

        def self_attention(H: Any) -> Any:
            keys, values = new = self.self_attention.keys_and_values(H, H, rotate)
            if cache:
                keys, values = F.concat(cache[0], keys, dim=2), F.concat(cache[1], values, dim=2)
            kept.extend(new if only_new else [keys, values])
            return self.self_attention.attend(H, keys, values, mask, rotate)

        def cross_attention(H: Any) -> Any:
            keys, values = cache[2:] or self.cross_attention.keys_and_values(memory, memory)
            kept.extend([keys, values])
            return self.cross_attention.attend(H, keys, values, memory_mask)

        return self.sublayers(X, self_attention, cross_attention), kept
