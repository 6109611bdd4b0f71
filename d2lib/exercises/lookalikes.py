"""Calls that are written as in PyTorch, raise no error, and do something else in MXNet."""

from collections.abc import Callable
from types import FrameType
from typing import Any

from mxnet.gluon import nn

from d2lib.runtime.engine.gluon_internals import option

Arguments = dict[str, Any]


def _flattens(call: Arguments) -> bool:
    layer, shape = call.get("self"), getattr(call.get("x"), "shape", ())
    return isinstance(layer, nn.Dense) and option(layer, "flatten") and len(shape) > 2


def _is_batched(call: Arguments) -> bool:
    return all(getattr(call.get(side), "ndim", 0) > 2 for side in ("lhs", "rhs"))


def _reverses_batches(call: Arguments) -> bool:
    has_order = isinstance(call.get("axes"), tuple | list)
    return getattr(call.get("data"), "ndim", 0) > 2 and not has_order


def _is_unshaped(call: Arguments) -> bool:
    first, second = (call.get(a, call.get(b)) for a, b in (("loc", "low"), ("scale", "high")))
    is_sizes = isinstance(first, int) and isinstance(second, int) and first > 1
    return is_sizes and not isinstance(call.get("shape"), tuple | list)


def _has_width_for_axis(call: Arguments) -> bool:
    axis = call.get("axis")
    return isinstance(call.get("self"), nn.LayerNorm) and isinstance(axis, int) and axis > 2


NO_SHAPE = "nd.random's first two arguments set the distribution. Give the sizes as shape=(a, b)."
# By the name of MXNet's function: a test of its arguments, and what the learner should know.
LOOKALIKES: dict[str, tuple[Callable[[Arguments], bool], str]] = {
    "hybrid_forward": (
        _flattens,
        "nn.Dense joins all axes but the first into one, unlike nn.Linear. Pass flatten=False, so "
        "that it acts on the last axis alone.",
    ),
    "dot": (
        _is_batched,
        "nd.dot does not pair up the matrices of two batches, as PyTorch's matmul does. Use "
        "nd.batch_dot.",
    ),
    "transpose": (
        _reverses_batches,
        ".T reverses all the axes, the batch's too. To swap the last two, use .swapaxes.",
    ),
    "normal": (_is_unshaped, NO_SHAPE),
    "uniform": (_is_unshaped, NO_SHAPE),
    "__init__": (
        _has_width_for_axis,
        "The first argument of nn.LayerNorm is an axis, not the width. Write nn.LayerNorm().",
    ),
}


def lookalike_in(frame: FrameType) -> str | None:
    """What to say about the call of MXNet's that starts in `frame`, if it is one of these."""
    name, module = frame.f_code.co_name, frame.f_globals["__name__"]
    if not module.startswith("mxnet.gluon.nn" if name == "__init__" else "mxnet"):
        return None  # arrays are made too often to look into each
    applies, advice = LOOKALIKES[name]
    return advice if applies(frame.f_locals) else None
