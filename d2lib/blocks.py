"""The parts of a Transformer: positions, norms, and the block that is stacked."""

import math
from typing import Any

from mxnet import gluon
from mxnet.gluon import nn

from d2lib.attention import MultiHeadAttention, Rotate, linear, spread
from d2lib.errors import fraction, one_of, whole_number

__all__ = ["PositionalEncoding", "PositionWiseFFN", "RMSNorm", "TransformerBlock"]


class PositionalEncoding(gluon.HybridBlock):
    r"""Adds waves of many lengths to X (batch, steps, units), so that order can be seen.

    .. math:: P_{t,2i} = \sin(t / 10000^{2i/d}), \quad P_{t,2i+1} = \cos(t / 10000^{2i/d})

    `encoding(X, start)` counts the steps from `start`, as decoding one token at a time must.
    Any number of steps works, and so does an odd width.

    >>> from mxnet import nd
    >>> PositionalEncoding(3)(nd.zeros((1, 1, 3))).asnumpy().tolist()
    [[[0.0, 1.0, 0.0]]]
    """

    def __init__(self, units: int, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = whole_number("The model's width", units)
        self.dropout = sequence_dropout(dropout)

    def hybrid_forward(self, F: Any, X: Any, start: int = 0) -> Any:
        steps = F.contrib.arange_like(X, axis=1).reshape((1, -1, 1)) + start
        columns = F.contrib.arange_like(X, axis=2).reshape((1, 1, -1))
        odd = columns % 2
        angles = F.broadcast_mul(steps, F.exp((odd - columns) * (math.log(10000) / self.units)))
        waves = F.sin(F.broadcast_add(angles, odd * (math.pi / 2)))  # a quarter turn on is cos
        return self.dropout(X + spread(F, waves, X))


class RMSNorm(gluon.HybridBlock):
    r"""Scales each vector to a root mean square of 1 (Zhang and Sennrich, 2019).

    .. math:: x / \sqrt{\operatorname{mean}(x^2) + \epsilon}

    It learns no gain, since the dense layer that follows can learn the same. On a CPU its
    backward pass is several times quicker than `LayerNorm`'s.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = whole_number("units", units)

    def hybrid_forward(self, F: Any, X: Any) -> Any:
        rows = F.L2Normalization(X.reshape((-1, self.units)), eps=1e-6 * self.units)
        return F.reshape_like(rows * math.sqrt(self.units), X)


def make_norm(kind: str, units: int) -> gluon.HybridBlock:
    """A "layer" or an "rms" norm over the last axis."""
    if one_of("norm", kind, ("layer", "rms")) == "rms":
        return RMSNorm(units)
    return nn.LayerNorm(in_channels=units)


def sequence_dropout(rate: float) -> gluon.HybridBlock:
    """Dropout for (batch, steps, units) with one mask for all steps: drawing masks is slow."""
    if fraction("dropout", rate) == 0:
        return nn.HybridSequential()  # does nothing, where Dropout(0) would copy its input
    return nn.Dropout(rate, axes=(1,))


class PositionWiseFFN(gluon.HybridBlock):
    """Two dense layers, applied to each step alone. `activation` is "relu" or "gelu"."""

    def __init__(
        self,
        units: int,
        ffn_units: int,
        *,
        activation: str = "relu",
        use_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        ffn_units = whole_number("The feed-forward width", ffn_units)
        one_of("activation", activation, ("relu", "gelu"))
        with self.name_scope():
            self.expand = linear(units, ffn_units, use_bias)
            self.activation = nn.GELU() if activation == "gelu" else nn.Activation("relu")
            self.contract = linear(ffn_units, units, use_bias)

    def hybrid_forward(self, F: Any, X: Any) -> Any:
        return self.contract(self.activation(self.expand(X)))


class TransformerBlock(gluon.HybridBlock):
    """Self-attention, then attention to an encoder if `cross`, then a feed-forward network.

    Each of them is a branch that is added to X. `block(X, mask)` maps (batch, steps, units) to
    the same shape, given an `additive_mask` or None. `run` does so with a cache.

    Args:
        dropout: Of each branch's output.
        pre_norm: `X + f(norm(X))`, which trains more easily. Otherwise `norm(X + f(X))`, as in
            Vaswani et al. (2017).
        norm: "layer" or "rms".
        activation: See `PositionWiseFFN`.
        use_bias: In the dense layers.
        empty_rows: See `MultiHeadAttention`.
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
        activation: str = "relu",
        use_bias: bool = True,
        empty_rows: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.cross, self.pre_norm = cross, pre_norm
        with self.name_scope():
            self.self_attention = MultiHeadAttention(
                units, num_heads, use_bias=use_bias, empty_rows=empty_rows
            )
            self.self_norm = make_norm(norm, units)
            if cross:
                self.cross_attention = MultiHeadAttention(units, num_heads, use_bias=use_bias)
                self.cross_norm = make_norm(norm, units)
            self.ffn = PositionWiseFFN(units, ffn_units, activation=activation, use_bias=use_bias)
            self.ffn_norm = make_norm(norm, units)
            self.dropout = sequence_dropout(dropout)

    def run(
        self,
        F: Any,
        X: Any,
        mask: Any = None,
        *,
        cache: list[Any] | None = None,
        memory: Any = None,
        memory_mask: Any = None,
        rotate: Rotate | None = None,
    ) -> tuple[Any, list[Any]]:
        """The output, and the cache for the steps that follow. `F` is `mx.nd` or `mx.sym`.

        Args:
            mask: Additive; its keys are the cached steps and then X's.
            cache: The keys and values (batch, heads, steps, depth) of the earlier steps, and
                then those of the memory. It is not changed.
            memory: The encoder's output (batch, source steps, units); unused once it is cached.
            rotate: Applied to the queries and keys of X's own steps.
        """
        H = self._branch_input(self.self_norm, X)
        keys, values = self.self_attention.keys_and_values(H, H, rotate)
        if cache:
            keys, values = F.concat(cache[0], keys, dim=2), F.concat(cache[1], values, dim=2)
        X = self._add(
            self.self_norm, X, self.self_attention.attend(F, H, keys, values, mask, rotate)
        )
        kept = [keys, values]

        if self.cross:
            keys, values = (
                cache[2:] if cache else self.cross_attention.keys_and_values(memory, memory)
            )
            H = self._branch_input(self.cross_norm, X)
            X = self._add(
                self.cross_norm, X, self.cross_attention.attend(F, H, keys, values, memory_mask)
            )
            kept += [keys, values]

        H = self._branch_input(self.ffn_norm, X)
        return self._add(self.ffn_norm, X, self.ffn(H)), kept

    def hybrid_forward(
        self, F: Any, X: Any, mask: Any = None, memory: Any = None, memory_mask: Any = None
    ) -> Any:
        return self.run(F, X, mask, memory=memory, memory_mask=memory_mask)[0]

    def _branch_input(self, norm: gluon.HybridBlock, X: Any) -> Any:
        return norm(X) if self.pre_norm else X

    def _add(self, norm: gluon.HybridBlock, X: Any, branch: Any) -> Any:
        X = X + self.dropout(branch)
        return X if self.pre_norm else norm(X)
