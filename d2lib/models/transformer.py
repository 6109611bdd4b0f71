"""The Transformer of Vaswani et al. (2017), as an encoder, a decoder, and the two together."""

import math
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import mxnet as mx
from mxnet import gluon, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.models.block import TransformerBlock
from d2lib.models.encoder_decoder import Decoder, Encoder, require_same_batch
from d2lib.models.kv_cache import KVCache
from d2lib.models.layers import CachingBlock, linear, make_norm
from d2lib.models.masking import additive_mask, checked_ids, length_mask, pad_steps
from d2lib.models.positions import PositionalEncoding
from d2lib.runtime.engine.contexts import dtype_of
from d2lib.runtime.engine.gluon_internals import eager
from d2lib.runtime.engine.operators import add, as_type
from d2lib.runtime.errors import InputError, whole_number
from d2lib.runtime.graphs.graph import guard, mapped
from d2lib.runtime.limits import layer_count, layer_width


class Stack(CachingBlock):
    """What encoder and decoder share: embeddings, positional encoding, blocks and a last norm."""

    def __init__(
        self,
        vocab_size: int,
        units: int,
        ffn_units: int,
        num_heads: int,
        num_layers: int,
        dropout: float,
        *,
        shared_mask: bool = False,
        pre_norm: bool = True,
        norm: str = "layer",
        **options: Any,
    ) -> None:
        super().__init__()
        self.vocab_size = whole_number("The vocabulary's size", vocab_size)
        self.units = units = layer_width("The model's width", units)
        options |= {"shared_mask": shared_mask, "pre_norm": pre_norm, "norm": norm}
        with self.name_scope():
            start = mx.init.Normal(units**-0.5)
            self.embedding = nn.Embedding(self.vocab_size, units, weight_initializer=start)
            self.positions = PositionalEncoding(units, dropout, shared_mask=shared_mask)
            self.blocks = nn.HybridSequential()
            for _ in range(layer_count("The number of layers", num_layers)):
                self.blocks.add(TransformerBlock(units, num_heads, ffn_units, dropout, **options))
            # A post-norm block ends in a norm already.
            self.norm = make_norm(norm, units) if pre_norm else nn.HybridSequential()

    def hybrid_forward(
        self,
        F: Any,
        ids: Any,
        mask: Any,
        memory: Any = None,
        memory_mask: Any = None,
        start: Any = 0,
        caches: list[Any] | None = None,
    ) -> Any:
        """Ids (batch, steps) at the positions from `start` on, to (batch, steps, units).

        In the masks, 1 is "may attend". `caches` has each block's `memory_cache` and `cache`.
        """
        X = self.positions(self.embedding(ids) * math.sqrt(self.units), start)
        masks = additive_mask(mask), memory, None if memory is None else additive_mask(memory_mask)
        for block, both in zip(self.blocks, caches or repeat(())):
            X = block(X, *masks, None, *both)
        return self.norm(X)


class TransformerEncoder(Encoder):
    """`encoder(X, valid_length=None)` maps ids (batch, steps) to (batch, steps, units).

    The `options` are `TransformerBlock`'s, such as `pre_norm`, `norm` and `shared_mask`. A third
    argument, a mask (batch, 1, steps), takes the place of the lengths.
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

    def forward(self, X: Any, valid_length: Any = None, mask: Any = None) -> Any:
        ids = checked_ids(X, self.vocab_size, "The source")
        mask = length_mask(X, valid_length).expand_dims(1) if mask is None else mask
        return self.stack(ids, mask)

    def self_attention_weights(self, X: NDArray, valid_length: NDArray | None = None) -> NDArray:
        """Where each source token looks, (batch, layers, heads, steps, steps)."""
        with eager():
            self(X, valid_length)
        return nd.stack(*(b.self_attention.attention_weights for b in self.stack.blocks), axis=1)


class DecoderState(NamedTuple):
    memory: NDArray  # the encoder's output, (batch, source steps, units)
    memory_mask: NDArray  # (batch, 1, source steps)
    cache: KVCache | None  # of the target so far. With None, the whole target comes in one call
    memory_caches: Sequence[Sequence[NDArray]] = ()  # each block's keys and values of the memory
    mask: NDArray | None = None  # of a whole target, in place of the causal one


class TransformerDecoder(Decoder):
    """Causal self-attention, and cross-attention to the encoder. Its state holds the KV cache.

    It takes `TransformerEncoder`'s arguments. With `tie`, the output layer shares the
    embedding's weights.
    """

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

    def init_state(self, enc_outputs: Any, valid_length: Any = None, *args: Any) -> DecoderState:
        mask = length_mask(enc_outputs, valid_length).expand_dims(1)
        return DecoderState(enc_outputs, mask, KVCache())

    def pad_source(self, state: DecoderState) -> DecoderState:
        return DecoderState(pad_steps(state.memory, 1), pad_steps(state.memory_mask, 2), KVCache())

    def select(self, state: DecoderState, rows: Any) -> DecoderState:
        source = mapped(lambda array: array.take(rows), [*state[:2], state.memory_caches])
        return DecoderState(source[0], source[1], KVCache(state.cache or []).take(rows), source[2])

    def forward(self, X: Any, state: DecoderState) -> tuple[Any, DecoderState]:
        features, state = self.run(X, state)
        return self.dense(features), state

    def features(self, X: Any, state: DecoderState) -> Any:
        """What `dense` turns into logits, (batch, steps, features)."""
        return self.run(X, state)[0]

    def run(self, X: Any, state: DecoderState) -> tuple[Any, DecoderState]:
        """`forward` without the output layer."""
        X, cache = checked_ids(X, self.vocab_size, "The target"), KVCache(state.cache or [])
        _require_width(state.memory, self.stack.units)
        positions, mask = cache.positions_and_mask(X)
        if state.cache is None:
            return self.stack(X, mask if state.mask is None else state.mask, *state[:2]), state
        layers = cache.layers(len(self.stack.blocks))
        sources = [list(both) for both in state.memory_caches or [()] * len(layers)]
        start = as_type(positions.slice_axis(0, 0, 1), dtype_of(self))
        features = self.stack(X, mask, *state[:2], start, list(zip(sources, layers)))
        return features, DecoderState(*state[:2], KVCache.after(positions, layers), sources)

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

    def begin(self, src: Any, src_mask: Any = None) -> DecoderState:
        """Encode the source. `model.decoder(ids, state)` goes on from the state returned."""
        ids = checked_ids(src, self.encoder.vocab_size, "src")
        if src_mask is None:
            src_mask = length_mask(ids, None).expand_dims(1)
        _require_mask("src_mask", src_mask, src, False)
        mask = add(as_type(src_mask, "float32"), ids.zeros_like().expand_dims(1))  # for each row
        return DecoderState(self.encoder(ids, mask.sum(axis=(1, 2)), mask), mask, KVCache())

    def forward(self, src: Any, trg: Any, src_mask: Any = None, trg_mask: Any = None) -> Any:
        state = self.begin(src, src_mask)
        checked_ids(trg, self.decoder.vocab_size, "trg")
        require_same_batch(src, trg)
        if trg_mask is not None:
            _require_mask("trg_mask", trg_mask, trg, True)
        logits, _ = self.decoder(trg, state._replace(cache=None, mask=trg_mask))
        return logits.log_softmax()


@guard
def _require_mask(name: str, mask: NDArray, ids: NDArray, is_square: bool) -> None:
    shape = len(ids), ids.shape[1] if is_square else 1, ids.shape[1]
    if mask.shape not in (shape, (1, *shape[1:])):
        raise InputError(f"{name} must have the shape {shape}, not {mask.shape}. See Batch.")


@guard
def _require_width(memory: NDArray, units: int) -> None:
    if memory.shape[2] != units:
        sizes = f"The encoder is {memory.shape[2]} wide and the decoder {units}."
        raise InputError(f"{sizes} Give both the same width.")
