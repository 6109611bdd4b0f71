"""The lines that show a learner where their answer goes wrong."""

import traceback
from types import FrameType
from typing import Any

from d2lib.exercises.exercise import Case, Exercise, WrongAnswer, call
from d2lib.exercises.values import Raised, agree, shape_of, show
from d2lib.exercises.watching import LEARNER, author_of_frame


def explain(exercise: Exercise, case: Case, expected: Any, actual: Any) -> list[str]:
    """One failed case: its input, and the two results if the answer gave one."""
    lines = ["Smallest failing input:"]
    lines += [f"    {argument} = {show(value)}" for argument, value in case.items()]
    if isinstance(actual, Raised):
        return lines
    if exercise.compared:
        lines.append(f"Compared: {exercise.compared}")
    are_parts = exercise.run is not call and isinstance(expected, dict) and isinstance(actual, dict)
    for part in expected if are_parts else ():
        if part in actual and not agree(expected[part], actual[part], exercise.rtol, exercise.atol):
            lines.append(f"First difference: {part}")
            expected, actual = expected[part], actual[part]
            break
    lines += [f"Expected: {describe(expected)}", f"Actual:   {describe(actual)}"]
    wanted, got = shape_of(expected), shape_of(actual)
    if actual is None:
        lines.append("Your function returned nothing. Is a `return` missing?")
    elif wanted is not None and got is not None and wanted != got:
        lines.append(f"The shape should be {wanted}, and is {got}.")
    return lines


def describe(result: Any) -> str:
    if isinstance(result, Raised) and result.kind == WrongAnswer.__name__:
        return f"was refused: {result.reason}"
    if isinstance(result, Raised):
        return f"raised {result.kind}: {result.reason}".rstrip(": ")
    return show(result)


def frames_of(result: Raised) -> list[tuple[FrameType, int]]:
    return list(traceback.walk_tb(result.error.__traceback__ if result.error else None))


def last_own_line(result: Raised) -> traceback.FrameSummary | None:
    """The last line of the learner's own code that ran before the error."""
    for frame, number in reversed(frames_of(result)):
        if author_of_frame(frame) == LEARNER:
            return traceback.FrameSummary(frame.f_code.co_filename, number, frame.f_code.co_name)
    return None


def crash_lines(result: Raised) -> list[str]:
    """An error, and where it arose."""
    lines = [f"Your answer {describe(result)}"]
    if place := last_own_line(result):
        lines.append(f"    in {place.name}, line {place.lineno}: {place.line}".rstrip(": "))
    return lines
