"""Compare and print results by their content, whichever containers hold it."""

import math
import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from numbers import Number
from typing import Any

import numpy as np
from mxnet import MXNetError
from mxnet.ndarray import NDArray

LONGEST_TEXT = 600  # characters of one printed value


@dataclass(frozen=True)
class Raised:
    """The result of a function that raised an error of the class `kind`."""

    kind: str
    reason: str
    error: BaseException | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of(cls, error: BaseException) -> "Raised":
        reason = str(error).strip()
        if isinstance(error, MXNetError):  # between a C++ stack trace and the operator's manual
            reason = re.sub(r"(?s).*(MXNetError: |, line \d+\n)", "", reason)
            reason = reason.partition(", Possible Arguments")[0]
        reason = " ".join(reason.split())[:LONGEST_TEXT]
        # Of autograd's long lectures, one sentence is enough: the report adds its own advice.
        reason = re.sub(r"^Check failed: !?AGInfo.*?\): (.*?\.) .*", r"\1", reason)
        return cls(type(error).__name__, reason, error)


class Single(list):
    """The content of an array of shape (1,). MXNet's sums have it, so it is as good as a number."""

    def __repr__(self) -> str:
        return f"Single({list(self)})"


def content(value: Any) -> Any:
    """A copy of `value` in which all sequences and arrays are lists of Python numbers.

    Reading an array also brings out any error that MXNet has deferred.
    """
    if isinstance(value, NDArray):
        value = value.asnumpy()
    if isinstance(value, np.ndarray | np.generic):
        return Single(value.tolist()) if value.shape == (1,) else value.tolist()
    if isinstance(value, Mapping):
        return {key: content(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | Iterator):
        return (Single if isinstance(value, Single) else list)(map(content, value))
    return set(value) if isinstance(value, Set) else value


def agree(expected: Any, actual: Any, rtol: float, atol: float) -> bool:
    """Whether two results of `content` are equal, up to rounding."""
    if isinstance(expected, Raised) and isinstance(actual, Raised):
        return expected.kind == actual.kind
    if isinstance(expected, dict) and isinstance(actual, dict):
        return expected.keys() == actual.keys() and all(
            agree(expected[key], actual[key], rtol, atol) for key in expected
        )
    if isinstance(expected, list) and isinstance(actual, list):
        return len(expected) == len(actual) and all(
            agree(a, b, rtol, atol) for a, b in zip(expected, actual)
        )
    expected, actual = _scalar(expected), _scalar(actual)
    if isinstance(expected, Number) and isinstance(actual, Number):
        return _close(expected, actual, rtol, atol)
    return type(expected) is type(actual) and bool(expected == actual)


def _close(expected: Any, actual: Any, rtol: float, atol: float) -> bool:
    if isinstance(expected, int) or not np.isfinite(expected):  # counts and ids are exact
        rtol = 0
    both_nan = expected != expected and actual != actual
    return both_nan or expected == actual or abs(expected - actual) <= atol + rtol * abs(expected)


def _scalar(value: Any) -> Any:
    return value[0] if isinstance(value, Single) else value


def is_usable(result: Any) -> bool:
    """Whether a result of `content` is neither an error nor holds NaN or an infinity."""
    if isinstance(result, dict | list):
        return all(map(is_usable, result.values() if isinstance(result, dict) else result))
    return math.isfinite(result) if isinstance(result, float) else not isinstance(result, Raised)


def shape_of(value: Any) -> tuple[int, ...] | None:
    """The shape of a number or of evenly nested lists of numbers, else None."""
    if isinstance(value, Number):
        return ()
    if not isinstance(value, list):
        return None
    shapes = {shape_of(item) for item in value} or {()}
    inner = shapes.pop()
    return None if shapes or inner is None else (len(value), *inner)


def show(value: Any) -> str:
    """`value` on one line. A parameter is shown with its gradient."""
    text = _text(value)
    return text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + " ..."


def _text(value: Any) -> str:
    if isinstance(value, NDArray) and value.grad is not None:
        return f"{_text(content(value))} with .grad {_text(value.grad)}"
    if isinstance(value, NDArray | np.ndarray | np.generic):
        return _text(content(value))
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(_text, value))
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {_text(item)}" for key, item in value.items()) + "}"
    if callable(value) and hasattr(value, "__name__"):
        return f"the function {value.__name__}"
    return " ".join(repr(value).splitlines())
