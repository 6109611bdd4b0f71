"""How far back through time a gradient reaches."""

from typing import Any

from mxnet import autograd, nd
from mxnet.ndarray import NDArray

from d2lib.data.tokens.vocab import as_ids
from d2lib.metrics.perplexity import Model, token_losses
from d2lib.rnn import detach
from d2lib.runtime.errors import InputError, require_filled, whole_number


def gradient_by_distance(
    model: Model, state: Any, X: NDArray, Y: NDArray, *, detach_every: int | None = None
) -> list[float]:
    r"""How much the last step's loss depends on the state 1, 2, ... `steps` steps before it.

    Entry `k - 1` is :math:`\lVert \partial \ell_T / \partial h_{T-k} \rVert`, averaged over the
    rows of the batch. All arrays of the state, such as an LSTM's two, count as one vector. Dropout
    is on, as in training. The weights do not change, but their `.grad` is overwritten.

    Args:
        model: `model(X, state)` returns logits (steps * batch, vocab) and the new state, as
            `RNNModel` does.
        state: The first state, a list of arrays (batch, hidden) or (layers, batch, hidden).
        X: Ids (batch, steps).
        Y: The next ids (batch, steps). Only the last column is scored.
        detach_every: Cut the graph after every so many steps, as training on windows does.
    """
    require_filled(X=X)
    if X.ndim != 2 or X.shape != Y.shape:
        raise InputError(f"X and Y must both be (batch, steps), not {X.shape} and {Y.shape}.")
    if not isinstance(state, list | tuple) or not all(isinstance(s, NDArray) for s in state):
        raise InputError("state must be a list or a tuple of arrays, as begin_state returns.")
    for name, ids in ("X", X), ("Y", Y):
        as_ids(ids, getattr(model, "vocab_size", None), name)
    num_steps = X.shape[1]
    window = num_steps if detach_every is None else whole_number("detach_every", detach_every)

    # Autograd keeps gradients only for the graph's inputs, and a state is in its middle. So add
    # zeros to each state: they change no value, and receive exactly that state's gradient.
    probes = [[nd.zeros_like(part) for part in state] for _ in range(num_steps)]
    for step_probes in probes:
        for probe in step_probes:
            probe.attach_grad()

    with autograd.record():  # in training mode: a fused layer has no backward pass in the other
        for t, step_probes in enumerate(probes):
            state = detach(state) if t % window == 0 else state
            state = type(state)(part + probe for part, probe in zip(state, step_probes))
            logits, state = model(X[:, t : t + 1], state)
        loss = token_losses(logits, Y[:, -1:])
    loss.backward()
    return [_mean_norm([probe.grad for probe in step_probes]) for step_probes in reversed(probes)]


def _mean_norm(grads: list[NDArray]) -> float:
    # In float32 the square of a gradient below 1e-23 is 0, and of one above 1e19 is infinite.
    squares = [(g.astype("float64") ** 2).sum(axis=g.ndim - 2, exclude=True) for g in grads]
    return float(nd.add_n(*squares).sqrt().mean().asscalar())  # each is (batch,)
