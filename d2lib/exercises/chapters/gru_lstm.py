"""The exercises on gated networks: the steps of the GRU and the LSTM, a bias, and gradients."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from d2lib.exercises.exercise import Case, Exercise, normal, variant

SIZES = (1, 1), (1, 2), (2, 2), (3, 4)  # batch and hidden


def gate_cases(names: tuple[str, ...], rng: np.random.Generator) -> Iterator[Case]:
    for size in SIZES:
        yield {name: normal(rng, *size) for name in names}


def gru_step(
    H: NDArray, reset: NDArray, update: NDArray, from_input: NDArray, from_state: NDArray
) -> NDArray:
    r, z = nd.sigmoid(reset), nd.sigmoid(update)
    return z * H + (1 - z) * nd.tanh(from_input + r * from_state)


def lstm_step(
    C: NDArray, write: NDArray, forget: NDArray, candidate: NDArray, read: NDArray
) -> tuple[NDArray, NDArray]:
    new = nd.sigmoid(forget) * C + nd.sigmoid(write) * nd.tanh(candidate)
    return nd.sigmoid(read) * nd.tanh(new), new


def half_life_cases(rng: np.random.Generator) -> Iterator[Case]:
    for steps in 2, 1, 10, int(rng.integers(11, 50)), int(rng.integers(50, 200)):
        yield {"steps": steps}


def bias_for_half_life(steps: int) -> float:
    gate = 0.5 ** (1 / steps)
    return math.log(gate / (1 - gate))


def cell_gradient_cases(rng: np.random.Generator) -> Iterator[Case]:
    for size in SIZES:
        arrays = {name: normal(rng, *size) for name in ("grad_H", "grad_C", "C")}
        yield arrays | {name: normal(rng, *size).sigmoid() for name in ("forget", "output")}


def cell_gradient(
    grad_H: NDArray, grad_C: NDArray, C: NDArray, forget: NDArray, output: NDArray
) -> NDArray:
    through_hidden = grad_H * output * (1 - C.tanh() ** 2)
    return forget * (grad_C + through_hidden)


def sequence_cases(rng: np.random.Generator) -> Iterator[Case]:
    W_h = nd.array([[-4], [2], [3]])  # the chapter's example
    yield {
        "inputs": [nd.array([[1, 1, -1]])],
        "H": nd.array([[0.5]]),
        "W_h": W_h,
        "grad": nd.ones((1, 1)),
    }
    for steps, batch, hidden in (2, 1, 1), (1, 2, 2), (4, 2, 3):
        yield {
            "inputs": [normal(rng, batch, 3 * hidden) for _ in range(steps)],
            "H": normal(rng, batch, hidden, scale=0.5),
            "W_h": normal(rng, 3 * hidden, hidden),
            "grad": normal(rng, batch, hidden),
        }


def gru_backward(
    inputs: list[NDArray], H: NDArray, W_h: NDArray, grad: NDArray
) -> tuple[NDArray, NDArray]:
    saved = []
    for from_input in inputs:
        x_reset, x_update, x_candidate = nd.split(from_input, 3)
        h_reset, h_update, h_candidate = nd.split(nd.dot(H, W_h.T), 3)
        r, z = nd.sigmoid(x_reset + h_reset), nd.sigmoid(x_update + h_update)
        candidate = nd.tanh(x_candidate + r * h_candidate)
        new = z * H + (1 - z) * candidate
        saved.append((H, r, z, candidate, h_candidate))
        H = new
    grad_W = nd.zeros_like(W_h)
    for old, r, z, candidate, h_candidate in reversed(saved):
        G_candidate = grad * (1 - z) * (1 - candidate**2)
        G_update = grad * (old - candidate) * z * (1 - z)
        G_reset = G_candidate * h_candidate * r * (1 - r)
        G = nd.concat(G_reset, G_update, G_candidate * r, dim=1)
        grad_W += nd.dot(G.T, old)
        grad = grad * z + nd.dot(G, W_h)
    return grad, grad_W


EXERCISES = [
    Exercise(
        name="gru_update",
        solution=gru_step,
        cases=partial(gate_cases, ("H", "reset", "update", "from_input", "from_state")),
        mistakes={
            "Your update gate weighs the candidate. Some papers write it so, but here, as in "
            "Gluon, 1 keeps the old state.": variant(gru_step, "(update)", "(-update)"),
            "You did not use the reset gate. It multiplies from_state.": (
                variant(gru_step, "r * from_state", "from_state")
            ),
            "Your reset gate also scales the input. It applies to from_state alone.": (
                variant(gru_step, "from_input + ", "r * from_input + ")
            ),
            "Your reset gate multiplies H itself. It multiplies from_state, the product of H with "
            "its weights.": variant(gru_step, "r * from_state", "r * H"),
            "You used the gates as they came. Take their sigmoid first.": (
                variant(gru_step, "nd.sigmoid(reset), nd.sigmoid(update)", "reset, update")
            ),
        },
        forbidden=("gru_cell", "GRUCell"),
    ),
    Exercise(
        name="lstm_update",
        solution=lstm_step,
        cases=partial(gate_cases, ("C", "write", "forget", "candidate", "read")),
        mistakes={
            "Your output reads the old cell state. Update C first.": (
                variant(lstm_step, "tanh(new)", "tanh(C)")
            ),
            "Your output is unbounded. Take tanh of the cell state before the output gate.": (
                variant(lstm_step, "nd.tanh(new)", "new")
            ),
            "You passed on the cell state after its tanh, so it can never grow. That tanh is for "
            "the output alone.": variant(lstm_step, ", new", ", nd.tanh(new)"),
            "The candidate went through a sigmoid, so nothing negative can be written. "
            "Use tanh.": variant(lstm_step, "tanh(candidate)", "sigmoid(candidate)"),
            "You multiplied the cell state by 1 - forget. Despite its name, a forget gate of "
            "1 keeps everything.": variant(lstm_step, "(forget)", "(-forget)"),
            "You returned (C, H). The output H comes first.": lambda *a: lstm_step(*a)[::-1],
        },
        forbidden=("lstm_cell", "LSTMCell"),
    ),
    Exercise(
        name="gate_bias_for_half_life",
        solution=bias_for_half_life,
        cases=half_life_cases,
        mistakes={
            "That is the gate. Return the bias whose sigmoid it is.": (
                lambda steps: 0.5 ** (1 / steps)
            ),
            "The sign is wrong. A gate near 1 keeps the state, and needs a positive bias.": (
                lambda steps: -bias_for_half_life(steps)
            ),
            "You took the gate's logarithm. The inverse of the sigmoid is log(z / (1 - z)).": (
                variant(bias_for_half_life, " / (1 - gate)", "")
            ),
            "You shared the loss of one half evenly among the steps. Each step multiplies by the "
            "gate, so solve z**steps = 0.5.": (
                variant(bias_for_half_life, "0.5 ** (1 / steps)", "1 - 0.5 / steps")
            ),
        },
    ),
    Exercise(
        name="lstm_cell_gradient",
        solution=cell_gradient,
        cases=cell_gradient_cases,
        mistakes={
            "You followed only the path to the next cell state. The hidden state depends on C "
            "too, so grad_H adds a term.": variant(cell_gradient, " + through_hidden", ""),
            "You left out the forget gate. It multiplies both terms.": (
                variant(cell_gradient, "forget * ", "")
            ),
            "Your forget gate multiplies only grad_C. The gradient from the hidden state also "
            "passes through it.": (
                variant(cell_gradient, "(grad_C + through_hidden)", "grad_C + through_hidden")
            ),
            "C is the input of tanh, not its output: the slope is 1 - tanh(C)**2.": (
                variant(cell_gradient, "C.tanh()", "C")
            ),
            "You took the sigmoid of the gates, but they have been through it already.": variant(
                cell_gradient, "forget *", "forget.sigmoid() *", "output *", "output.sigmoid() *"
            ),
        },
        forbidden=("record", "backward"),
    ),
    Exercise(
        name="gru_backward",
        solution=gru_backward,
        cases=sequence_cases,
        mistakes={
            "You left out the direct path. The old state also gets grad * z, with no matrix in "
            "the way.": variant(gru_backward, "grad * z + ", ""),
            "You treated the gates as constants. They are computed from the old state and W_h "
            "too, so each adds a term.": (
                variant(gru_backward, "(G_reset, G_update,", "(0 * G_reset, 0 * G_update,")
            ),
            "The update gate appears twice, as z and as 1 - z. Its gradient has the factor old "
            "state minus candidate.": variant(gru_backward, "(old - candidate)", "old"),
            "The reset gate stands between h_candidate and the tanh, so it also multiplies the "
            "gradient on its way back.": variant(gru_backward, "G_candidate * r,", "G_candidate,"),
            "You left out the slope of the sigmoids. For a gate z it is z * (1 - z).": (
                variant(gru_backward, " * z * (1 - z)", "", " * r * (1 - r)", "")
            ),
            "You saved the state after each step. The gates and W_h met the one before it.": (
                variant(gru_backward, "append((H,", "append((new,")
            ),
            "Your gradient of W_h has only one step's term. Add up those of all steps.": (
                variant(gru_backward, "grad_W +=", "grad_W =")
            ),
        },
        atol=1e-4,
        forbidden=("record", "backward"),
    ),
]
