"""Plain operations by their quickest route on a CPU. Most take arrays or traced symbols."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray


def operators(X: Any) -> Any:
    """`mx.nd` for an array, or `mx.sym` for the symbol that stands in for it while tracing."""
    return mx.nd if isinstance(X, NDArray) else mx.sym


def shape_of(X: Any) -> tuple[int, ...]:
    """The shape of an array or a symbol. It is empty in a graph that serves any shape."""
    with suppress(mx.MXNetError):
        return X.shape if isinstance(X, NDArray) else X.infer_shape_partial()[1][0] or ()
    return ()


def value_of(param: mx.gluon.Parameter, X: Any) -> Any:
    """The parameter's array on X's context, or its symbol if X is one."""
    return param.data(X.context) if isinstance(X, NDArray) else param.var()


def affine(X: NDArray, W: NDArray, b: NDArray | None) -> NDArray:
    """X W^T + b. Twice to six times as fast on a CPU as `nd.dot`."""
    return operators(X).FullyConnected(X, W, b, num_hidden=shape_of(W)[0], no_bias=b is None)


def add(X: Any, Y: Any) -> Any:
    """X + Y with broadcasting, which a symbol's `+` lacks."""
    return operators(X).broadcast_add(X, Y)


def tanh(X: NDArray) -> NDArray:
    """`Activation` runs vectorised kernels. `nd.tanh` takes ten times as long."""
    return operators(X).Activation(X, act_type="tanh")


def sigmoid(X: NDArray) -> NDArray:
    """1 / (1 + exp(-X)), by the same quick route."""
    return operators(X).Activation(X, act_type="sigmoid")


def split_gates(X: NDArray, gates: int) -> Sequence[NDArray]:
    """(batch, gates * hidden) to `gates` arrays (batch, hidden). Whole rows are copied quickly."""
    return X.reshape((0, gates, -1)).split(gates, squeeze_axis=True)


def split_steps(X: NDArray, num_steps: int) -> list[NDArray]:
    """(steps * batch, features) to `steps` arrays (batch, features)."""
    return list(X.split(num_steps, axis=0)) if num_steps > 1 else [X]


def spread(constant: Any, X: Any) -> Any:
    """`constant`, ready to be added to X or multiplied by it: arrays broadcast, but not symbols."""
    if isinstance(X, NDArray):
        return constant
    return mx.sym.stop_gradient(add(mx.sym.zeros_like(X), constant))  # broadcast_like is slower


def as_type(X: Any, dtype: Any) -> Any:
    return X.astype(dtype, copy=False) if isinstance(X, NDArray) else X.astype(dtype)


def arange_like(X: Any, axis: int, dtype: Any = "float32") -> Any:
    """0, 1, 2, ... for the length of X along `axis`."""
    return as_type(operators(X).contrib.arange_like(X, axis=axis), dtype)


def fill_with_zeros(arrays: Sequence[NDArray]) -> None:
    if _alike(arrays):  # then one call does it for all of them
        nd.reset_arrays(*arrays, num_arrays=len(arrays))
    else:
        for array in arrays:
            nd.zeros_like(array, out=array)


def sum_of_squares(arrays: Sequence[NDArray]) -> float:
    """Of all the entries of all the arrays."""
    if _alike(arrays):
        total = sum(float(part.asnumpy().sum(dtype=float)) for part in _squared_norms(arrays))
        if not math.isinf(total):
            return total
    # Squares overflow float32 from 1e19 on, and clipping by an infinite norm would zero everything.
    return sum(float(array.astype("float64").square().sum().asscalar()) for array in arrays)


def _squared_norms(arrays: Sequence[NDArray]) -> list[NDArray]:
    """One call serves all the small arrays. For a large one, a dot product is far quicker."""
    small, norms = [], []
    for array in arrays:
        if array.size < 100_000 or array.dtype == np.float16:
            small.append(array)
        else:
            flat = array.reshape(-1)
            norms.append(nd.dot(flat, flat))
    return [*norms, nd.multi_sum_sq(*small, num_arrays=len(small))] if small else norms


def _alike(arrays: Sequence[NDArray]) -> bool:
    kinds = {(array.context, array.dtype, array.stype) for array in arrays}
    return len(kinds) == 1 and arrays[0].stype == "default"
