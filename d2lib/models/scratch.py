"""A network written from scratch, behind `RNNModel`'s interface."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from d2lib.data.batches.windows import to_onehot
from d2lib.runtime.engine.operators import shape_of
from d2lib.runtime.errors import InputError, whole_number
from d2lib.runtime.graphs.compiling import TAKES_SYMBOLS
from d2lib.runtime.limits import layer_width
from d2lib.runtime.quick_operators import quick_operators


def run_scratch(
    rnn: Callable, params: Sequence[NDArray], vocab_size: int, X: NDArray, state: Any
) -> tuple[NDArray, Any]:
    """`rnn` on the ids X (batch, steps): the logits (steps * batch, vocab), and the new state."""
    outputs, state = rnn(to_onehot(X, vocab_size), state, params)
    wanted = (X.shape[0], vocab_size)
    if len(outputs) != X.shape[1] or outputs[0].shape != wanted:
        raise InputError(
            f"rnn must return {X.shape[1]} arrays of shape {wanted}, one for each step, and "
            f"then the state. It returned {len(outputs)} of shape {outputs[0].shape}."
        )
    return nd.concat(*outputs, dim=0), state


@dataclass
class BoundNetwork:
    """`function(inputs, state, params)` with its weights, to be called as an `RNNModel` is."""

    function: Callable
    weights: Sequence[NDArray]
    vocab_size: int
    tokens_at_once = 32  # in the graph that writes a long text

    def __call__(self, X: NDArray, state: Any) -> tuple[NDArray, Any]:
        with quick_operators(self.weights) if mx.autograd.is_recording() else nullcontext():
            return run_scratch(self.function, self.weights, self.vocab_size, X, state)

    @property
    def is_traceable(self) -> bool:
        """Whether the function also takes symbols, as that of `scratch_model` does."""
        return (
            any(self.function is known for known in TAKES_SYMBOLS)
            and self.weights[0].dtype == np.float32
        )

    @property
    def one_step(self) -> Callable:
        """It holds no weights, so the graph that is kept with the function serves for any."""
        function = self.function

        def step(F: Any, X: Any, state: Any, *weights: Any) -> tuple[Any, Any]:
            size = shape_of(weights[-1])[0]  # the logits' bias
            [logits], state = function([F.one_hot(X.reshape(-1), size)], state, weights)
            return logits, state

        return step


class ScratchBlock(gluon.Block):
    """The three functions of `train_and_predict_rnn` as a Gluon block, to train and save as a run.

    Its parameters start as the arrays from `get_params()`, and are named `param0`, `param1`, ...

    >>> from d2lib import scratch_model
    >>> model = ScratchBlock(*scratch_model("gru", 5, 8), num_hiddens=8, vocab_size=5)
    >>> model(nd.zeros((2, 3)), model.begin_state(2))[0].shape
    (6, 5)
    """

    def __init__(
        self,
        rnn: Callable,
        get_params: Callable[[], Sequence[NDArray]],
        init_rnn_state: Callable,
        num_hiddens: int,
        vocab_size: int,
    ) -> None:
        super().__init__()
        self.rnn, self.init_rnn_state = rnn, init_rnn_state
        self.num_hiddens = layer_width("num_hiddens", num_hiddens)
        self.vocab_size = whole_number("vocab_size", vocab_size)
        for i, array in enumerate(get_params()):
            param = self.params.get(f"param{i}", shape=array.shape)
            param.initialize(mx.init.Zero(), array.context)
            param.set_data(array)
            setattr(self, f"param{i}", param)

    def begin_state(self, batch_size: int, ctx: mx.Context | None = None) -> Any:
        """What `init_rnn_state` gives."""
        return self.init_rnn_state(batch_size, self.num_hiddens, ctx)

    def forward(self, X: NDArray, state: Any) -> tuple[NDArray, Any]:
        params = [param.data(X.context) for param in self.params.values()]
        return run_scratch(self.rnn, params, self.vocab_size, X, state)
