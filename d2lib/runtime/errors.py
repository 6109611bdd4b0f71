"""The errors that d2lib raises on purpose, and the argument checks that raise them."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any


class D2libError(Exception):
    """A problem that the user can mend. The commands print it as one line."""


class InputError(D2libError, ValueError):
    """An argument, a file or a saved run that cannot be used."""


class MXNetLoadError(D2libError, ImportError):
    """MXNet is missing, or its native library does not load."""


class DivergenceError(D2libError, ArithmeticError):
    """Training blew up. The training loop fills in the update's number, `step`, and its `epoch`."""

    def __init__(self, symptom: str, step: int | None = None, epoch: int | None = None) -> None:
        super().__init__(symptom)
        self.symptom, self.step, self.epoch = symptom, step, epoch

    def __str__(self) -> str:
        when = "" if self.step is None else f" at step {self.step} (epoch {self.epoch})"
        return f"Training diverged{when}: {self.symptom}. Try a lower learning rate."


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """Return `value` as an int from `least` to `most`. A whole float such as 1e3 is accepted."""
    if not _is_number(value) or value != int(value) or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    if value > most:
        raise InputError(f"{name} must be at most {most:,}, not {int(value):,}.")
    return int(value)


def positive_number(name: str, value: Any) -> float:
    """Return `value` as a finite float above 0."""
    if not _is_number(value) or value <= 0:
        raise InputError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)


def fraction(name: str, value: Any) -> float:
    """Return `value` as a float in [0, 1), as a dropout rate must be."""
    if not _is_number(value) or not 0 <= value < 1:
        raise InputError(f"{name} must be at least 0 and below 1, not {value!r}.")
    return float(value)


def one_of(name: str, value: str, choices: Collection[str]) -> str:
    """Return `value` if it is among `choices`."""
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    return value


def require_filled(**arrays: Any) -> None:
    """To MXNet an axis of length 0 is one of unknown length, and its error does not say so."""
    for name, array in arrays.items():
        if getattr(array, "size", None) == 0:
            raise InputError(f"{name} is empty: its shape is {array.shape}.")


def refuse_unused(why: str, **options: Any) -> None:
    """Refuse any of `options` that was given: to ignore it would mislead. None is not given."""
    for name in (name for name, value in options.items() if value is not None):
        flag = "--" + name.replace("_", "-")
        raise InputError(f"{flag} ({name}= in Python) has no effect {why}. Leave it out.")
