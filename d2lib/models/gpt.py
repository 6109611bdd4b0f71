"""A small GPT: the Transformer's blocks with a causal mask, RoPE and RMS normalization."""

from functools import partial
from typing import Any

import mxnet as mx
from mxnet import gluon, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.models.attention import MultiHeadAttention
from d2lib.models.block import TransformerBlock
from d2lib.models.layers import RMSNorm, linear
from d2lib.models.masking import checked_ids
from d2lib.models.positions import rope
from d2lib.models.sliding_window import SlidingWindow
from d2lib.runtime.errors import InputError, whole_number
from d2lib.runtime.graphs.compiling import Compiled
from d2lib.runtime.limits import MAX_CONTEXT, layer_count, layer_width


class GPT(gluon.Block):
    """A language model in which each token attends to the last `context` tokens, itself included.

    It has `RNNModel`'s interface. Its state is a position and a KV cache of the latest keys
    and values, which slides along, so a text of any length costs the same per token.
    `model(X, None)` keeps no cache, as in training.

    Args:
        tie: The output layer shares the embedding's weights.
        attention: See `TransformerBlock`. With one of your own the model is not compiled, so your
            code gets arrays, and may use all of `nd`.
    """

    tokens_at_once = 4  # in the graph that writes a long text

    def __init__(
        self,
        vocab_size: int,
        num_hiddens: int = 128,
        num_layers: int = 2,
        num_heads: int = 4,
        context: int = 64,
        *,
        dropout: float = 0.0,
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
        self.attention, style["attention"] = attention, attention or MultiHeadAttention
        with self.name_scope():
            self.embedding = nn.Embedding(self.vocab_size, width)
            self.blocks = nn.Sequential()
            for _ in range(layer_count("num_layers", num_layers)):
                self.blocks.add(TransformerBlock(width, num_heads, 4 * width, dropout, **style))
            self.norm = RMSNorm(width)
            self.dense = linear(
                width, self.vocab_size, params=self.embedding.params if tie else None
            )
        self.compiled = Compiled(self.run, self)

    def begin_state(self, batch_size: int, ctx: mx.Context | None = None) -> list[NDArray]:
        """The position 0, then empty keys and values (batch, heads, context - 1, depth)."""
        shape = (batch_size, self.num_heads, self.context - 1, self.depth)
        caches = [nd.zeros(shape, ctx) for _ in range(2 * len(self.blocks))]
        return [nd.zeros(1, ctx, "float64"), *caches]

    def forward(self, X: NDArray, state: list[NDArray] | None) -> tuple[NDArray, Any]:
        run = partial(self.run, nd) if self.attention else self.compiled
        logits, *state = run(checked_ids(X, self.vocab_size, "X"), *(state or []))
        return logits, state or None

    def run(self, F: Any, X: Any, *state: Any, one_step: bool = False) -> list[Any]:
        """The logits (steps * batch, vocab), then the new state. `F` is `mx.nd` or `mx.sym`."""
        window = SlidingWindow(F, X, self.context, len(self.blocks), state)
        rotate = rope(F, window.positions, self.depth, one_step=one_step)
        H = self.embedding(X)  # (batch, steps, width)
        for block, cache in zip(self.blocks, window.caches):
            H, cache[:] = block.run(F, H, window.mask, cache=cache, rotate=rotate)
        logits = self.dense(self.norm(H))  # (batch, steps, vocab)
        return [logits.transpose((1, 0, 2)).reshape((-3, 0)), *window.next_state()]

    @property
    def is_traceable(self) -> bool:
        """Whether `one_step` does what a call does. A subclass may have changed that."""
        return type(self) is GPT and self.attention is None

    def one_step(self, F: Any, X: Any, state: Any) -> tuple[Any, list[Any]]:
        """A call on ids (batch, 1), for the graph that writes."""
        logits, *state = self.run(F, X, *state, one_step=True)
        return logits, state
