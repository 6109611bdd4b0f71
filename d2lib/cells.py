"""RNN, GRU and LSTM from scratch, as the three functions that `train_and_predict_rnn` takes.

A weight matrix is (outputs, inputs), and the gates are stacked in it in Gluon's order. One product
then serves all gates, and the weights can be copied to and from Gluon's layers.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import mxnet as mx
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.runtime.engine.operators import (
    affine,
    operators,
    sigmoid,
    split_gates,
    split_steps,
    tanh,
)
from d2lib.runtime.errors import InputError, one_of, whole_number
from d2lib.runtime.limits import layer_width, require_memory

State = tuple[NDArray, ...]
Arrays = Sequence[NDArray]
Forward = Callable[[Arrays, State, Arrays], tuple[Arrays, State]]
InitState = Callable[[int, int, mx.Context], State]
Cell = Callable[[NDArray, NDArray, State], State]


def rnn_cell(from_input: NDArray, from_state: NDArray, state: State) -> State:
    """One step. `from_input` is X W_x^T + b_x and `from_state` is H W_h^T + b_h."""
    return (tanh(from_input + from_state),)


def gru_cell(from_input: NDArray, from_state: NDArray, state: State) -> State:
    """One step, from two arrays (batch, 3 * hidden): reset, update, candidate."""
    (H,) = state
    x_reset, x_update, x_new = split_gates(from_input, 3)
    h_reset, h_update, h_new = split_gates(from_state, 3)
    reset = sigmoid(x_reset + h_reset)
    update = sigmoid(x_update + h_update)
    candidate = tanh(x_new + reset * h_new)
    return (candidate + update * (H - candidate),)  # update * H + (1 - update) * candidate


def lstm_cell(from_input: NDArray, from_state: NDArray, state: State) -> State:
    """One step, from two arrays (batch, 4 * hidden): input, forget, candidate, output."""
    _, C = state  # the hidden state and the cell state
    write, forget, candidate, read = split_gates(from_input + from_state, 4)
    C = sigmoid(forget) * C + sigmoid(write) * tanh(candidate)
    return sigmoid(read) * tanh(C), C


def unroll(cell: Cell, inputs: Arrays, state: State, params: Arrays) -> tuple[Arrays, State]:
    """Run `cell` over `steps` inputs (batch, vocab). Returns `steps` logits (batch, vocab)."""
    W_x, b_x, W_h, b_h, W_out, b_out = params
    F = operators(W_x)
    # Only the recurrence must go step by step. The other two products are done once for all steps.
    from_inputs = affine(F.concat(*inputs, dim=0), W_x, b_x)  # (steps * batch, gates * hidden)
    hiddens = []
    for from_input in split_steps(from_inputs, len(inputs)):
        state = cell(from_input, affine(state[0], W_h, b_h), state)
        hiddens.append(state[0])
    outputs = affine(F.concat(*hiddens, dim=0), W_out, b_out)  # (steps * batch, vocab)
    return split_steps(outputs, len(inputs)), state


class ScratchModel(NamedTuple):
    rnn: Forward
    get_params: Callable[[], list[NDArray]]
    init_rnn_state: InitState


# The cell, its number of gates, and the number of arrays in its state.
CELLS = {"rnn": (rnn_cell, 1, 1), "gru": (gru_cell, 3, 1), "lstm": (lstm_cell, 4, 2)}


def scratch_model(
    kind: str, vocab_size: int, num_hiddens: int, ctx: mx.Context | None = None
) -> ScratchModel:
    """`(rnn, get_params, init_rnn_state)` for the kind "rnn", "gru" or "lstm".

    The parameters are `[W_x, b_x, W_h, b_h, W_out, b_out]`. The matrices are normal, with the
    standard deviations 1, 0.01 and 1 / sqrt(num_hiddens). The biases are 0.
    """
    cell, gates, state_size = CELLS[one_of("kind", kind, CELLS)]
    V, H = whole_number("vocab_size", vocab_size), layer_width("num_hiddens", num_hiddens)

    require_memory(2 * (gates * H * (V + H) + V * H), "The weights and their gradients")

    def get_params() -> list[NDArray]:
        params = []
        # With 0.01 everywhere, the state hardly depends on the text: SGD crawls, and Adam drives
        # tanh into saturation. A one-hot input picks a single column of W_x, hence its scale of 1.
        for shape, scale in ((gates * H, V), 1), ((gates * H, H), 0.01), ((V, H), H**-0.5):
            params += [nd.random.normal(0, scale, shape, ctx=ctx), nd.zeros(shape[0], ctx)]
        for param in params:
            param.attach_grad()
        return params

    def init_rnn_state(batch_size: int, num_hiddens: int, ctx: mx.Context) -> State:
        return tuple(nd.zeros((batch_size, num_hiddens), ctx) for _ in range(state_size))

    def rnn(inputs: Arrays, state: State, params: Arrays) -> tuple[Arrays, State]:
        if len(params) != 6 or len(state) != state_size:
            raise InputError(
                f"This {kind} takes the 6 parameters of its own get_params and a state of "
                f"{state_size}, not {len(params)} and {len(state)}."
            )
        return unroll(cell, inputs, state, params)

    return ScratchModel(rnn, get_params, init_rnn_state)
