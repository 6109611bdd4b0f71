"""A small GPT: the Transformer's blocks with a causal mask, rotary positions and RMS norm."""

import math
from typing import Any

import mxnet as mx
from mxnet import gluon, nd
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from d2lib.attention import linear, spread
from d2lib.blocks import RMSNorm, TransformerBlock
from d2lib.compiling import Compiled
from d2lib.errors import InputError, whole_number
from d2lib.masking import additive_mask

__all__ = ["GPT", "Rotary"]


class Rotary:
    r"""Rotary positions (Su et al., 2021): turns pairs of features by an angle for each step.

    Features i and i + depth/2 at position t turn by :math:`t \cdot 10000^{-2i/d}`. The product of a
    turned query and a turned key then depends only on how far apart they are.

    `Rotary(F, positions, depth)(X)` takes positions (steps,) and X (batch, heads, steps, depth).
    """

    def __init__(self, F: Any, positions: Any, depth: int) -> None:
        self.F, self.depth = F, depth
        half = depth // 2
        feature = F.contrib.arange_like(positions.slice_axis(0, 0, 1).tile(depth)).astype("float32")
        # In float64, as late in a long text float32 could not tell neighbouring angles apart.
        speeds = F.exp((feature % half).astype("float64") * (-math.log(10000) / half))
        times = positions.astype("float64").reshape((1, 1, -1, 1))
        angles = F.broadcast_mul(times, speeds.reshape((1, 1, 1, -1)))
        self.waves = [angles.cos().astype("float32"), angles.sin().astype("float32")]
        self.spread_waves: list[Any] = []
        # The matrix that takes the halves (a, b) to (-b, a): a product is quicker than slicing.
        signs = (2 * (feature >= half) - 1).reshape((-1, 1))
        self.quarter_turn = F.broadcast_mul(F.one_hot((feature + half) % depth, depth), signs)

    def __call__(self, X: Any) -> Any:
        if not self.spread_waves:  # to X's shape, once for the queries and keys of all layers
            self.spread_waves = [spread(self.F, wave, X) for wave in self.waves]
        cos, sin = self.spread_waves
        turned = self.F.FullyConnected(
            X, self.quarter_turn, num_hidden=self.depth, no_bias=True, flatten=False
        )
        return X * cos + turned * sin


class GPT(gluon.Block):
    """A language model in which each token attends to the last `context` tokens, itself included.

    It has `RNNModel`'s interface. Its state is a position and a cache of the latest keys and
    values, which slides along, so a text of any length costs the same for each token.
    `model(X, None)` keeps no cache, as in training.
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
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.vocab_size = whole_number("vocab_size", vocab_size)
        self.context = whole_number("context", context, least=2)
        self.num_heads = whole_number("num_heads", num_heads)
        width = whole_number("num_hiddens", num_hiddens)
        if width % (2 * self.num_heads):
            raise InputError(
                f"num_hiddens must be a multiple of {2 * self.num_heads}, not {width}: "
                f"each of the {num_heads} heads turns its features in pairs."
            )
        self.depth = width // self.num_heads
        style: dict[str, Any] = {"norm": "rms", "use_bias": False, "empty_rows": False}
        with self.name_scope():
            self.embedding = nn.Embedding(self.vocab_size, width)
            self.blocks = nn.Sequential()
            for _ in range(whole_number("num_layers", num_layers)):
                self.blocks.add(TransformerBlock(width, num_heads, 4 * width, dropout, **style))
            self.norm = RMSNorm(width)
            self.dense = linear(width, self.vocab_size)
        self.compiled = Compiled(self.run, self)

    def begin_state(self, batch_size: int, ctx: mx.Context | None = None) -> list[NDArray]:
        """The position 0, then empty keys and values (batch, heads, context - 1, depth)."""
        shape = (batch_size, self.num_heads, self.context - 1, self.depth)
        caches = [nd.zeros(shape, ctx) for _ in range(2 * len(self.blocks))]
        return [nd.zeros(1, ctx, "float64"), *caches]

    def forward(self, X: NDArray, state: list[NDArray] | None) -> tuple[NDArray, Any]:
        logits, *state = self.compiled(X, *(state or []))
        return logits, state or None

    def run(self, F: Any, X: Any, start: Any = None, *caches: Any) -> list[Any]:
        """The scores (steps * batch, vocab), then the new state. `F` is `mx.nd` or `mx.sym`."""
        queries = keys = F.contrib.arange_like(X, axis=1).astype("float64")  # their positions
        if caches:
            keys = queries = F.broadcast_add(queries, start)
            cached = F.contrib.arange_like(caches[0], axis=2).astype("float64") - (self.context - 1)
            keys = F.concat(F.broadcast_add(cached, start), queries, dim=0)
        keys = keys.reshape((1, 1, -1))
        age = F.broadcast_sub(queries.reshape((1, -1, 1)), keys)
        # Not the future, not past the context, and not a slot of the cache that is still empty.
        allowed = F.broadcast_mul((age >= 0) * (age < self.context), keys >= 0)
        mask = additive_mask(allowed.astype("float32"))
        rotate = Rotary(F, queries, self.depth)

        H = self.embedding(X)  # (batch, steps, width)
        state = [queries.slice_axis(axis=0, begin=-1, end=None) + 1] if caches else []
        for i, block in enumerate(self.blocks):
            H, kept = block.run(F, H, mask, cache=list(caches[2 * i : 2 * i + 2]), rotate=rotate)
            if caches:
                state += [part.slice_axis(2, 1 - self.context, None) for part in kept]
        logits = self.dense(self.norm(H))  # (batch, steps, vocab)
        return [logits.transpose((1, 0, 2)).reshape((-3, 0)), *state]
