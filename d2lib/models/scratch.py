"""A network written from scratch, behind `RNNModel`'s interface."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import mxnet as mx
from mxnet import gluon
from mxnet.ndarray import NDArray

from d2lib.models.masking import checked_ids
from d2lib.runtime.engine.contexts import dtype_of
from d2lib.runtime.engine.operators import as_type, operators, shape_of, split_steps, value_of
from d2lib.runtime.errors import InputError, whole_number
from d2lib.runtime.graphs.graph import mapped
from d2lib.runtime.limits import layer_width


class BoundNetwork(NamedTuple):
    """`function(inputs, state, params)` with its weights, to be called as an `RNNModel` is."""

    function: Callable
    weights: Sequence[Any]
    vocab_size: int

    def __call__(self, X: Any, state: Any) -> tuple[Any, Any]:
        """Ids (batch, steps) to the logits (steps * batch, vocab), and the new state."""
        F, ids = operators(X), checked_ids(X, self.vocab_size, "X")
        (rows, steps), dtype = shape_of(X), getattr(next(iter(self.weights), 0), "dtype", "float32")
        one_hot = F.one_hot(ids.transpose(), self.vocab_size, dtype=dtype)
        inputs = split_steps(one_hot.reshape((-3, 0)), steps)
        outputs, state = self.function(inputs, state, self.weights)
        if len(outputs) != steps or shape_of(outputs[0]) != (rows, self.vocab_size):
            raise InputError(
                f"rnn must return {steps} arrays of shape {(rows, self.vocab_size)}, one for each "
                f"step, and then the state. It returned {len(outputs)} of shape {outputs[0].shape}."
            )
        return F.concat(*outputs, dim=0), state


class ScratchBlock(gluon.Block):
    """The three functions of `train_and_predict_rnn` as a Gluon block, to train and save as a run.

    Its parameters start as the arrays from `get_params()`, and are named `param0`, `param1`, ...

    >>> from mxnet import nd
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
        state = self.init_rnn_state(batch_size, self.num_hiddens, ctx)
        return mapped(lambda part: as_type(part, dtype_of(self)), state, NDArray)

    def forward(self, X: NDArray, state: Any) -> tuple[NDArray, Any]:
        params = [value_of(param, X) for param in self.params.values()]
        return BoundNetwork(self.rnn, params, self.vocab_size)(X, state)
