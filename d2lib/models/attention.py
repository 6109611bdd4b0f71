"""Attention: each query takes an average of the values, weighted by how well their keys fit it."""

import math
from typing import Any

from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.models.layers import CachingBlock, linear
from d2lib.models.masking import FORBIDDEN, additive_mask, masked_softmax, within_length
from d2lib.models.positions import rotate
from d2lib.runtime.engine.contexts import dtype_of
from d2lib.runtime.engine.operators import add, as_type, operators, spread, tanh
from d2lib.runtime.errors import InputError, fraction, require_filled, whole_number
from d2lib.runtime.graphs.graph import for_the_record, guard
from d2lib.runtime.limits import layer_width


class Attention(gluon.Block):
    """`attention(query, key, value, valid_length=None)`. A subclass gives `scores`.

    The query is (batch, queries, features), the key (batch, keys, features) and the value
    (batch, keys, width); the result is (batch, queries, width). For the lengths, see
    `masked_softmax`. `.attention_weights` (batch, queries, keys) are those of the last call.
    """

    def __init__(self, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dropout = nn.Dropout(fraction("dropout", dropout))
        self.attention_weights: NDArray | None = None

    def scores(self, query: NDArray, key: NDArray) -> NDArray:
        """How well each key fits each query, (batch, queries, keys)."""
        raise NotImplementedError

    def forward(
        self, query: NDArray, key: NDArray, value: NDArray, valid_length: NDArray | None = None
    ) -> NDArray:
        require_filled(query=query, key=key, value=value)
        _require_fitting(query, key, value)
        weights = masked_softmax(self.scores(query, key), valid_length)
        self.attention_weights = for_the_record(weights)
        return operators(value).batch_dot(self.dropout(weights), value)


@guard
def _require_fitting(query: NDArray, key: NDArray, value: NDArray) -> None:
    three_axes = query.ndim == key.ndim == value.ndim == 3
    if not three_axes or key.shape[:2] != value.shape[:2] or len(query) != len(key):
        raise InputError(
            "query, key and value must each be (batch, steps, features), with a value for "
            f"each key, not {query.shape}, {key.shape} and {value.shape}."
        )


class DotProductAttention(Attention):
    r"""`Attention` with the score :math:`q^\top k / \sqrt{d}` (Vaswani et al., 2017).

    >>> keys, values = nd.ones((1, 3, 2)), nd.array([[[2], [4], [99]]])
    >>> DotProductAttention(0)(nd.ones((1, 1, 2)), keys, values, nd.array([2])).asnumpy()
    array([[[3.]]], dtype=float32)
    """

    def scores(self, query: NDArray, key: NDArray) -> NDArray:
        if query.shape[2] != key.shape[2]:
            raise InputError(
                f"A dot product needs queries and keys of one size, not {query.shape[2]} and "
                f"{key.shape[2]}. MLPAttention takes any two."
            )
        return nd.batch_dot(query, key, transpose_b=True) / math.sqrt(query.shape[2])


class MLPAttention(Attention):
    r"""`Attention` with the additive score :math:`v^\top \tanh(W_q q + W_k k)`.

    From Bahdanau et al. (2015). `units` is the size of :math:`v`. Without `in_units`, the size of
    both queries and keys, the weights take their shapes from the first call.
    """

    def __init__(
        self, units: int, dropout: float = 0.0, *, in_units: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(dropout, **kwargs)
        units = layer_width("units", units)
        with self.name_scope():
            self.W_q = linear(in_units, units, use_bias=False)
            self.W_k = linear(in_units, units, use_bias=False)
            self.v = linear(units, 1, use_bias=False)

    def scores(self, query: NDArray, key: NDArray) -> NDArray:
        # The sum comes first. With tanh on each part, the query would add the same number to
        # every key's score, and the softmax would cancel it.
        pairs = add(self.W_q(query).expand_dims(2), self.W_k(key).expand_dims(1))
        return self.v(tanh(pairs)).squeeze(axis=3)


class MultiHeadAttention(CachingBlock):
    """Several dot-product attentions side by side, each on its own projection of the inputs.

    It is called as `Attention` is, on arrays (batch, steps, units). Unless it is hybridized,
    `.attention_weights` (batch, heads, queries, keys) are those of the last call.

    Three more arguments may follow `valid_length`: an `additive_mask` in its place, RoPE's
    `(cos, sin)`, and a KV cache. The cache is a list, empty at first, that holds the keys and the
    values (batch, heads, steps, depth) of earlier calls. Those of this call are added to it.

    Args:
        units: The width of inputs and output. Each head gets `units / num_heads` of it.
        dropout: Of the attention weights.
        use_bias: In the projections. Keys never have one: the softmax would cancel it.
        num_kv_heads: Fewer heads of keys and values, each serving a group of the query heads. That
            is grouped-query attention (Ainslie et al., 2023), and shrinks the KV cache.
        empty_rows: Whether a mask may leave a query no key at all. Such a query gets weights of
            0. A causal mask always leaves one, and False saves the work.
    """

    def __init__(
        self,
        units: int,
        num_heads: int,
        dropout: float = 0.0,
        *,
        use_bias: bool = True,
        num_kv_heads: int | None = None,
        empty_rows: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        units = layer_width("The model's width", units)
        self.num_heads = whole_number("The number of heads", num_heads)
        if units % self.num_heads:
            raise InputError(f"A width of {units} cannot be split evenly among {num_heads} heads.")
        self.depth = units // self.num_heads
        self.num_kv_heads = whole_number("num_kv_heads", num_kv_heads or self.num_heads)
        if self.num_heads % self.num_kv_heads:
            raise InputError(f"{num_heads} heads cannot share {num_kv_heads} of keys and values.")
        self.dropout, self.empty_rows = fraction("dropout", dropout), empty_rows
        self.attention_weights: NDArray | None = None
        with self.name_scope():
            self.W_q = linear(units, units, use_bias)
            self.W_k = linear(units, self.num_kv_heads * self.depth, use_bias=False)
            self.W_v = linear(units, self.num_kv_heads * self.depth, use_bias)
            self.W_o = linear(units, units, use_bias)

    def hybrid_forward(
        self,
        F: Any,
        query: Any,
        key: Any,
        value: Any,
        valid_length: Any = None,
        mask: Any = None,
        rotation: Any = None,
        cache: list[Any] | None = None,
    ) -> Any:
        require_filled(query=query, key=key, value=value)
        if valid_length is not None:
            mask = additive_mask(within_length(key, valid_length))
        queries = self.split_heads(self.W_q(query), rotation)
        if cache and key is None:  # a source's keys and values are the same at every step
            keys, values = cache
        else:
            keys = self.split_heads(self.W_k(key), rotation)
            values = self.split_heads(self.W_v(value))
            if cache:
                keys, values = F.concat(cache[0], keys, dim=2), F.concat(cache[1], values, dim=2)
        if cache is not None:
            cache[:] = keys, values
        heads = self.mix(queries, keys, values, mask)
        return self.W_o(heads.transpose((0, 2, 1, 3)).reshape((0, 0, -1)))

    def split_heads(self, X: Any, rotation: Any = None) -> Any:
        """(batch, steps, units) to (batch, heads, steps, depth), rotated if there is RoPE."""
        heads = X.reshape((0, 0, -1, self.depth)).transpose((0, 2, 1, 3))
        return rotate(heads, rotation[0], rotation[1], self.depth) if rotation else heads

    def scores(self, queries: Any, keys: Any) -> Any:
        """Scaled dot products (batch, heads, queries, keys). A subclass may score otherwise."""
        return self._products(queries * self.depth**-0.5, keys, transpose_b=True)

    def mix(self, queries: Any, keys: Any, values: Any, mask: Any) -> Any:
        """Each head's weighted mean of its values, (batch, heads, queries, depth)."""
        F, scores = operators(queries), self.scores(queries, keys)
        if mask is not None:  # before the softmax, so that the weights left over still sum to 1
            mask = as_type(mask, dtype_of(self))
            mask = spread(mask, scores) if autograd.is_recording() else mask  # a quicker gradient
            scores = add(scores, mask)
        weights = F.softmax(scores)  # (batch, heads, queries, keys)
        if mask is not None and self.empty_rows:
            weights = F.broadcast_mul(weights, mask > FORBIDDEN / 2)
        self.attention_weights = for_the_record(weights)
        if self.dropout:
            weights = F.Dropout(weights, p=self.dropout)
        return self._products(weights, values)

    def _products(self, X: Any, shared: Any, **options: bool) -> Any:
        """`batch_dot` of each head's rows X with the keys or the values of its group."""
        F, group = operators(X), self.num_heads // self.num_kv_heads
        if group == 1:
            return F.batch_dot(X, shared, **options)
        # The heads of a group go one below the other, so that nothing shared has to be copied.
        stacked = X.reshape((0, -4, -1, group, -2)).reshape((0, 0, -3, 0))
        return (
            F.batch_dot(stacked, shared, **options)
            .reshape((0, 0, -4, group, -1, 0))
            .reshape((0, -3, -2))
        )
