"""A mend for MXNet's own CPU kernels of the fused RNN and GRU, which run where oneDNN's do not.

They carry the gradient back through time only while they also compute that of the weights. With
frozen weights, or when only the input's gradient is asked for, the result is silently wrong. That
is so for every type on Windows, and for float64 everywhere.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np


def mend_rnn_gradients(mx: Any) -> None:
    has_onednn = mx.runtime.Features().is_enabled("MKLDNN")
    for operators in mx.nd, mx.sym:
        operators.RNN = _always_through_weights(operators.RNN, operators, has_onednn)


def _always_through_weights(
    rnn: Callable[..., Any], F: Any, has_onednn: bool
) -> Callable[..., Any]:
    @wraps(rnn)
    def mended(*inputs: Any, **options: Any) -> Any:
        if len(inputs) < 3 or options.get("mode") == "lstm":
            return rnn(*inputs, **options)
        X, weights, state, *others = inputs
        if not has_onednn or _type_of(weights) == np.float64:
            # Adding a zero that depends on X and the state makes their gradients need the weights'.
            first_x, first_state = (a.reshape(-1).slice_axis(0, 0, 1) for a in (X, state))
            zeros = F.broadcast_add(F.zeros_like(weights), 0 * (first_x + first_state))
            weights = weights + zeros  # by a plain sum, Gluon can still infer the weights' shapes
        return rnn(X, weights, state, *others, **options)

    return mended


def _type_of(weights: Any) -> Any:
    """Of an array, or of a symbol, whose type follows from those of the parameters in it."""
    if hasattr(weights, "dtype"):
        return weights.dtype
    _, outputs, _ = weights.infer_type_partial()
    return outputs[0] if outputs else None  # a bare variable has no type yet
