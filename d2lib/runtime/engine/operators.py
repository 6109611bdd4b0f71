"""Plain operations by their quickest route on a CPU. Most take arrays or traced symbols."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray


def operators(X: Any) -> Any:
    """`mx.nd` for an array, or `mx.sym` for the symbol that stands in for it while tracing."""
    return mx.nd if isinstance(X, NDArray) else mx.sym


def shape_of(X: Any) -> tuple[int, ...]:
    """The shape of an array, or of one of a traced function's arguments."""
    return X.shape if isinstance(X, NDArray) else X.infer_shape()[1][0]


def affine(X: NDArray, W: NDArray, b: NDArray) -> NDArray:
    """X W^T + b. Twice to six times as fast on a CPU as `nd.dot`."""
    return operators(X).FullyConnected(X, W, b, num_hidden=shape_of(W)[0])


def add(X: Any, Y: Any) -> Any:
    """X + Y, with broadcasting. A symbol's `+` calls oneDNN, which is slow to set up."""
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


def spread(constant: Any, X: Any) -> Any:
    """`constant` in X's shape. `broadcast_like` takes ten times as long on a CPU."""
    F = operators(X)
    return F.stop_gradient(F.broadcast_add(F.zeros_like(X), constant))


def multiplier(constant: Any, same_shapes: bool = True) -> Callable[[Any], Any]:
    """The function X * constant. For many X of one shape, it broadcasts the constant only once."""
    if not same_shapes:
        return lambda X: operators(X).broadcast_mul(X, constant)
    kept: list[Any] = []

    def multiply(X: Any) -> Any:
        if not kept:
            kept.append(spread(constant, X))
        return X * kept[0]

    return multiply


def layer_norm(X: Any, gamma: Any, beta: Any, units: int, eps: float) -> Any:
    """`LayerNorm` of the last axis, whose backward pass takes three times as long as this one's.

    MXNet is slow to sum along an axis. So the mean and each broadcast are products with ones.
    """
    F, rows = operators(X), X.reshape((-1, units))

    def outer(column: Any, row: Any) -> Any:
        return F.FullyConnected(column, row.reshape((-1, 1)), num_hidden=units, no_bias=True)

    ones = F.stop_gradient(F.ones_like(gamma))
    minus_mean = F.FullyConnected(rows, ones.reshape((1, -1)) / -units, num_hidden=1, no_bias=True)
    unit_rows = F.L2Normalization(rows + outer(minus_mean, ones), eps=eps * units)
    each_row = F.stop_gradient(F.ones_like(minus_mean))
    scaled = unit_rows * outer(each_row, gamma * math.sqrt(units))
    return F.reshape_like(scaled + outer(each_row, beta), X)


def half_rotation(features: Any, depth: int) -> Callable[[Any], Any]:
    """The function that takes the halves (a, b) of a last axis to (-b, a).

    `features` is 0, 1, ..., depth - 1. A product with a signed permutation matrix is quicker than
    slicing and joining.
    """
    F, half = operators(features), depth // 2
    signs = (2 * (features >= half) - 1).reshape((-1, 1))
    matrix = F.broadcast_mul(F.one_hot((features + half) % depth, depth), signs)
    # Through `F.op`, where `summarize` does not count it: this only moves numbers.
    return lambda X: F.op.FullyConnected(X, matrix, num_hidden=depth, no_bias=True, flatten=False)


def as_one_product(linear_map: Callable[[Any], Any], features: Any, depth: int) -> Callable:
    """`linear_map` of the last of four axes, as a single product in place of its own operators.

    `features` is 0, 1, ..., depth - 1. The map's matrix is what it makes of the unit vectors.
    """
    F = operators(features)
    units = F.one_hot(features, depth).reshape((1, depth, 1, depth))
    matrix = linear_map(units).reshape((depth, depth)).transpose()
    return lambda X: F.op.FullyConnected(X, matrix, num_hidden=depth, no_bias=True, flatten=False)


def fill_with_zeros(arrays: Sequence[NDArray]) -> None:
    if _alike(arrays):  # then one call does it for all of them
        nd.reset_arrays(*arrays, num_arrays=len(arrays))
    else:
        for array in arrays:
            nd.zeros_like(array, out=array)


def sum_of_squares(arrays: Sequence[NDArray]) -> float:
    """Of all the entries of all the arrays."""
    if len(arrays) <= 2 and all(type(array) is NDArray and array.size <= 64 for array in arrays):
        # Reading so few numbers is quicker than waiting for an operator.
        return sum(x * x for array in arrays for x in array.asnumpy().ravel().tolist())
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
