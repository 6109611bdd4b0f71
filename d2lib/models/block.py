"""The one Transformer block, which encoders, decoders and the GPT all stack."""

from collections.abc import Callable
from typing import Any

from d2lib.models.attention import MultiHeadAttention
from d2lib.models.layers import CachingBlock, PositionWiseFFN, make_dropout, make_norm
from d2lib.runtime.errors import InputError, require_filled

Sublayer = Callable[[Any], Any]


class TransformerBlock(CachingBlock):
    """Self-attention, then cross-attention to an encoder if `cross`, then a feed-forward network.

    Each of these sublayers sits in a residual connection. `block(X, mask)` maps (batch, steps,
    units) to the same shape, given an `additive_mask` or None. `hybrid_forward` has the rest.

    Args:
        dropout: Of each sublayer's output.
        shared_mask: Drop the same units at every step, which is quicker than the paper's way.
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
        shared_mask: bool = False,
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
            self.dropout = make_dropout(dropout, shared_mask)

    def sublayers(self, X: Any, self_attention: Sublayer, cross_attention: Sublayer) -> Any:
        """The block's equations. X is (batch, steps, units) throughout."""
        X = self.residual(X, self_attention, self.self_norm)  # 1. look at the other steps
        if self.cross:
            X = self.residual(X, cross_attention, self.cross_norm)  # 2. look at the source
        return self.residual(X, self.ffn, self.ffn_norm)  # 3. work on each step alone

    def residual(self, X: Any, sublayer: Sublayer, norm: Sublayer) -> Any:
        if self.pre_norm:
            return X + self.dropout(sublayer(norm(X)))
        return norm(X + self.dropout(sublayer(X)))

    def hybrid_forward(
        self,
        F: Any,
        X: Any,
        mask: Any = None,
        memory: Any = None,
        memory_mask: Any = None,
        rotation: Any = None,
        memory_cache: list[Any] | None = None,
        cache: list[Any] | None = None,
    ) -> Any:
        """`memory` is the encoder's output. For the last three, see `MultiHeadAttention`."""
        require_filled(X=X)
        source = None if memory_cache else memory  # it is projected only once
        return self.sublayers(
            X,
            lambda H: self.self_attention(H, H, H, None, mask, rotation, cache),
            lambda H: self.cross_attention(
                H, source, source, None, memory_mask, None, memory_cache
            ),
        )
