"""The Transformer of Vaswani et al. (2017), as an encoder, a decoder, and the two together."""

import math
from contextlib import nullcontext
from itertools import chain
from typing import Any, NamedTuple

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.models.attention import MultiHeadAttention
from d2lib.models.block import TransformerBlock
from d2lib.models.encoder_decoder import Decoder, Encoder
from d2lib.models.layers import linear, make_norm
from d2lib.models.masking import (
    additive_mask,
    checked_ids,
    length_mask,
    pad_steps,
    rounded_up,
    subsequent_mask,
)
from d2lib.models.positions import PositionalEncoding
from d2lib.models.sliding_window import SlidingWindow
from d2lib.runtime.engine.operators import shape_of
from d2lib.runtime.errors import InputError, whole_number
from d2lib.runtime.limits import layer_count, layer_width


class Stack(gluon.HybridBlock):
    """What encoder and decoder share: embeddings, positional encoding, blocks and a last norm.

    A call runs it as one compiled graph, for speed. `run(nd, ...)` goes an operator at a time, with
    the KV cache. After either, each attention has the `attention_weights` of that call.
    """

    def __init__(
        self,
        vocab_size: int,
        units: int,
        ffn_units: int,
        num_heads: int,
        num_layers: int,
        dropout: float,
        *,
        pre_norm: bool = True,
        norm: str = "layer",
        **options: Any,
    ) -> None:
        super().__init__()
        self.vocab_size = whole_number("The vocabulary's size", vocab_size)
        self.units = units = layer_width("The model's width", units)
        options |= {"pre_norm": pre_norm, "norm": norm}
        with self.name_scope():
            start = mx.init.Normal(units**-0.5)
            self.embedding = nn.Embedding(self.vocab_size, units, weight_initializer=start)
            self.positions = PositionalEncoding(units, dropout)
            self.blocks = nn.HybridSequential()
            for _ in range(layer_count("The number of layers", num_layers)):
                self.blocks.add(TransformerBlock(units, num_heads, ffn_units, dropout, **options))
            # A post-norm block ends in a norm already.
            self.norm = make_norm(norm, units) if pre_norm else nn.HybridSequential()
        self.hybridize()

    @property
    def attentions(self) -> list[MultiHeadAttention]:
        cross = [block.cross_attention for block in self.blocks if block.cross]
        return [block.self_attention for block in self.blocks] + cross

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        super().hybridize(active, **kwargs)
        for child in (
            self.embedding,
            self.positions,
            self.blocks,
            self.norm,
        ):  # `run` calls these directly
            child.hybridize(False)

    def embed(self, ids: Any, start: Any) -> Any:
        """The tokens' vectors, with the encoding of their positions from `start` on."""
        return self.positions(self.embedding(ids) * math.sqrt(self.units), start)

    def run(
        self,
        F: Any,
        ids: Any,
        mask: Any,
        memory: Any = None,
        memory_mask: Any = None,
        caches: list[Any] | None = None,
    ) -> tuple[Any, list[Any]]:
        """Ids (batch, steps) to (batch, steps, units) and each block's cache. 1 is "may attend"."""
        start = caches[0][0].shape[2] if caches else 0
        X = self.embed(ids, start)
        mask = additive_mask(mask)
        memory_mask = None if memory_mask is None else additive_mask(memory_mask)
        kept = []
        for block, cache in zip(self.blocks, caches or [None] * len(self.blocks)):
            X, cache = block.run(F, X, mask, cache=cache, memory=memory, memory_mask=memory_mask)
            kept.append(cache)
        return self.norm(X), kept

    def hybrid_forward(self, F: Any, *inputs: Any) -> list[Any]:
        # The one graph is traced as for training, whichever kind of call comes first.
        with nullcontext() if F is nd else autograd.record():
            X, _ = self.run(F, *inputs)
        return [X, *(a.attention_weights if F is nd else a.traced_weights for a in self.attentions)]

    def __call__(self, *inputs: NDArray) -> NDArray:
        X, *weights = super().__call__(*inputs)
        for attention, found in zip(self.attentions, weights):
            attention.attention_weights = found.detach()
        return X


class TransformerEncoder(Encoder):
    """`encoder(X, valid_length=None)` maps ids (batch, steps) to (batch, steps, units).

    The `options` are `TransformerBlock`'s: `pre_norm`, `norm`, `activation` and `use_bias`.
    """

    def __init__(
        self,
        vocab_size: int,
        units: int,
        ffn_units: int,
        num_heads: int,
        num_layers: int,
        dropout: float = 0.0,
        **options: Any,
    ) -> None:
        super().__init__()
        with self.name_scope():
            self.stack = Stack(
                vocab_size, units, ffn_units, num_heads, num_layers, dropout, **options
            )
        self.vocab_size = self.stack.vocab_size

    def forward(self, X: NDArray, valid_length: NDArray | None = None, *args: Any) -> NDArray:
        X = checked_ids(X, self.vocab_size, "The source")
        return self.stack(X, length_mask(X, valid_length).expand_dims(1))

    def self_attention_weights(self, X: NDArray, valid_length: NDArray | None = None) -> NDArray:
        """Where each source token looks, (batch, layers, heads, steps, steps)."""
        self(X, valid_length)
        return nd.stack(*(b.self_attention.attention_weights for b in self.stack.blocks), axis=1)


class DecoderState(NamedTuple):
    memory: NDArray  # the encoder's output, (batch, source steps, units)
    memory_mask: NDArray  # (batch, 1, source steps)
    caches: list[list[NDArray]]  # each block's keys and values; empty before the first step


class TransformerDecoder(Decoder):
    """Causal self-attention, and cross-attention to the encoder. Its state holds the KV cache.

    It takes `TransformerEncoder`'s arguments. With `tie`, the output layer shares the
    embedding's weights.
    """

    has_cache = True  # so its `fixed_state` grows with the longest target

    def __init__(
        self,
        vocab_size: int,
        units: int,
        ffn_units: int,
        num_heads: int,
        num_layers: int,
        dropout: float = 0.0,
        *,
        tie: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        sizes = vocab_size, units, ffn_units, num_heads, num_layers
        with self.name_scope():
            self.stack = Stack(*sizes, dropout, cross=True, **options)
            self.vocab_size = self.stack.vocab_size
            shared = self.stack.embedding.params if tie else None
            use_bias = options.get("use_bias", True)
            self.dense = linear(self.stack.units, self.vocab_size, use_bias, params=shared)

    def init_state(
        self, enc_outputs: NDArray, valid_length: NDArray | None = None, *args: Any
    ) -> DecoderState:
        if enc_outputs.shape[2] != self.stack.units:
            raise InputError(
                f"The encoder is {enc_outputs.shape[2]} wide and the decoder {self.stack.units}. "
                "Give both the same width."
            )
        return DecoderState(enc_outputs, length_mask(enc_outputs, valid_length).expand_dims(1), [])

    def select(self, state: DecoderState, rows: NDArray) -> DecoderState:
        caches = [[part.take(rows) for part in cache] for cache in state.caches]
        return DecoderState(state.memory.take(rows), state.memory_mask.take(rows), caches)

    def forward(self, X: NDArray, state: DecoderState) -> tuple[NDArray, DecoderState]:
        X = checked_ids(X, self.vocab_size, "The target")
        past = state.caches[0][0].shape[2] if state.caches else 0
        mask = subsequent_mask(past + X.shape[1], ctx=X.context)[:, past:]
        features, caches = self.stack.run(nd, X, mask, *state)
        return self.dense(features), state._replace(caches=caches)

    @property
    def is_traceable(self) -> bool:
        """Whether `one_step` does what a call does. Another class may have changed that."""
        is_usual = all(type(attention) is MultiHeadAttention for attention in self.stack.attentions)
        return type(self) is TransformerDecoder and is_usual

    def fixed_state(self, state: DecoderState, max_len: int) -> tuple[list[NDArray], list[NDArray]]:
        """A first state as `one_step` takes it, an empty `SlidingWindow`, and the padded source."""
        blocks, (rows, steps, _), ctx = self.stack.blocks, state.memory.shape, state.memory.context
        mask = state.memory_mask.broadcast_to((rows, 1, steps))
        source = [pad_steps(state.memory, 1), pad_steps(mask, 2)]
        attention = blocks[0].self_attention
        empty = nd.zeros((rows, attention.num_kv_heads, rounded_up(max_len), attention.depth), ctx)
        return [nd.zeros(1, ctx, "float64"), *[empty] * 2 * len(blocks)], source

    def read_source(self, F: Any, memory: Any, mask: Any) -> list[Any]:
        """`one_step`'s constants: the additive mask, and each block's keys and values."""
        both = (b.cross_attention.keys_and_values(memory, memory) for b in self.stack.blocks)
        return [additive_mask(mask), *chain(*both)]

    def one_step(
        self, F: Any, X: Any, state: Any, memory_mask: Any, *source: Any
    ) -> tuple[Any, list[Any]]:
        """A call on ids (batch, 1) whose state keeps its shapes, for the graph that writes."""
        stack, slots = self.stack, shape_of(state[1])[2]
        window = SlidingWindow(F, X, slots + 1, len(stack.blocks), state)
        H = stack.embed(X, state[0].astype("float32"))
        for i, (block, cache) in enumerate(zip(stack.blocks, window.caches)):
            known = [*cache, *source[2 * i : 2 * i + 2]]
            H, kept = block.run(F, H, window.mask, cache=known, memory_mask=memory_mask)
            cache[:] = kept[:2]
        return self.dense(stack.norm(H)).reshape((0, -1)), window.next_state()

    def features(self, X: NDArray, state: DecoderState) -> NDArray:
        """What `dense` turns into logits, (batch, steps, units), for a whole target."""
        X = checked_ids(X, self.vocab_size, "The target")
        mask = subsequent_mask(X.shape[1], ctx=X.context)
        return self.stack(X, mask, state.memory, state.memory_mask)

    @property
    def attention_weights(self) -> NDArray | None:
        """Where each step of the last call looked, (batch, layers, heads, steps, source steps)."""
        layers = [block.cross_attention.attention_weights for block in self.stack.blocks]
        return None if layers[0] is None else nd.stack(*layers, axis=1)


class Transformer(gluon.Block):
    """`model(src, trg, src_mask, trg_mask)` gives log-probabilities (batch, steps, vocab).

    The masks are those of `Batch`. `EncoderDecoder(model.encoder, model.decoder)` is the same
    network, taking lengths in place of masks.
    """

    def __init__(self, encoder: TransformerEncoder, decoder: TransformerDecoder) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder, decoder

    def begin(self, src: NDArray, src_mask: NDArray | None = None) -> DecoderState:
        """Encode the source. `model.decoder(ids, state)` goes on from the state returned."""
        src = checked_ids(src, self.encoder.vocab_size, "src")
        if src_mask is None:
            src_mask = nd.ones_like(src).expand_dims(1)
        src_mask = _checked_mask("src_mask", src_mask, len(src), 1, src.shape[1])
        return DecoderState(self.encoder.stack(src, src_mask), src_mask, [])

    def forward(
        self,
        src: NDArray,
        trg: NDArray,
        src_mask: NDArray | None = None,
        trg_mask: NDArray | None = None,
    ) -> NDArray:
        memory, src_mask, _ = self.begin(src, src_mask)
        trg = checked_ids(trg, self.decoder.vocab_size, "trg")
        if len(src) != len(trg):
            raise InputError(f"src has {len(src)} rows but trg has {len(trg)}.")
        if trg_mask is None:
            trg_mask = subsequent_mask(trg.shape[1], ctx=trg.context)
        trg_mask = _checked_mask("trg_mask", trg_mask, *trg.shape, trg.shape[1])
        features = self.decoder.stack(trg, trg_mask, memory, src_mask)
        return nd.log_softmax(self.decoder.dense(features))


def _checked_mask(name: str, mask: NDArray, *shape: int) -> NDArray:
    if mask.shape not in (shape, (1, *shape[1:])):
        raise InputError(f"{name} must have the shape {shape}, not {mask.shape}. See Batch.")
    return mask.astype("float32", copy=False)
