"""Watch which functions an answer calls, to see whether it does the work itself."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import CodeType, FrameType
from typing import Any

from d2lib.exercises.exercise import Exercise, Function, Goal
from d2lib.exercises.finding import all_exercises
from d2lib.exercises.lookalikes import LOOKALIKES, lookalike_in

LIBRARIES = {"d2lib", "mxnet", "numpy", "scipy", "sacrebleu", "safetensors", "tokenizers", "torch"}
LEARNER, LIBRARY, CHECK = "learner", "library", "check"


def author_of(module: str) -> str:
    """Whose code a module is. The check's own includes the stored solutions."""
    package = module.partition(".")[0]
    if module.startswith("d2lib.exercises"):
        return CHECK
    return LIBRARY if package in LIBRARIES or package in sys.stdlib_module_names else LEARNER


def author_of_frame(frame: FrameType) -> str:
    return author_of(frame.f_globals.get("__name__") or "")


def unwrapped(function: Any) -> Any:
    return unwrapped(function.func) if isinstance(function, partial) else function


def functions_in(answer: Function) -> list[Any]:
    """A function itself, or the methods that a class defines."""
    answer = unwrapped(answer)
    members = vars(answer).values() if inspect.isclass(answer) else [answer]
    return [member for member in members if inspect.isfunction(member)]


def _stored_code(exercise: Exercise | Goal) -> set[CodeType]:
    """The solution, with the helpers that it has beside it. Other steps' solutions may be used."""
    others = {id(other.solution) for other in all_exercises().values()}
    found: set[CodeType] = set()
    waiting = functions_in(exercise.solution)
    while waiting:
        function = waiting.pop()
        if function.__code__ not in found:
            found.add(function.__code__)
            for helper in map(function.__globals__.get, function.__code__.co_names):
                is_stored = inspect.isfunction(helper) and author_of(helper.__module__) == CHECK
                if is_stored and id(helper) not in others:
                    waiting.append(helper)
    return found


@dataclass
class Calls:
    """What ran: the learner's own functions, and what they should have done without."""

    own: set[CodeType] = field(default_factory=set)
    forbidden: str = ""
    lookalikes: dict[str, str] = field(default_factory=dict)  # the advice, and whose call it was


def _caller_of(frame: FrameType | None) -> str:
    """The author of the nearest code above `frame` that is not a library's."""
    while frame and (frame := frame.f_back) and author_of_frame(frame) == LIBRARY:
        pass
    return author_of_frame(frame) if frame else LIBRARY


def _forbidden_name(frame: FrameType, forbidden: set[str]) -> str:
    """The name of the library's function or class that runs in `frame`, if it is forbidden."""
    is_function = frame.f_code.co_flags & inspect.CO_NEWLOCALS  # not a class body, on import
    names = [frame.f_code.co_name] if is_function else []
    if frame.f_code.co_varnames[:1] == ("self",) and not frame.f_globals["__name__"].startswith(
        ("mxnet.ndarray", "mxnet.context", "mxnet.base")  # these run too often to look into
    ):
        classes = type(frame.f_locals.get("self")).__mro__
        names += [kind.__name__ for kind in classes if author_of(kind.__module__) == LIBRARY]
    return next((name for name in names if name in forbidden), "")


@contextmanager
def watch(exercise: Exercise | Goal) -> Iterator[Calls]:
    """Note the calls inside the block. Under a debugger, which needs the same hook, none are."""
    calls, stored, forbidden = Calls(), _stored_code(exercise), set(exercise.forbidden)
    authors: dict[str, str] = {}

    def on_call(frame: FrameType, event: str, argument: Any) -> None:
        module = frame.f_globals.get("__name__") or ""
        author = authors.get(module) or authors.setdefault(module, author_of(module))
        name = _forbidden_name(frame, forbidden) if author == LIBRARY and forbidden else ""
        is_suspect = author == LIBRARY and frame.f_code.co_name in LOOKALIKES
        if is_suspect and (advice := lookalike_in(frame)):
            calls.lookalikes[advice] = _caller_of(frame)
        if author == LEARNER:
            calls.own.add(frame.f_code)
        elif (name or frame.f_code in stored) and not calls.forbidden:  # noqa: SIM102
            # A generator that the learner only passes on runs later, when the check reads it.
            is_passed_on = not name and frame.f_code.co_flags & inspect.CO_GENERATOR and calls.own
            if is_passed_on or _caller_of(frame) == LEARNER:
                own_name = f"`{name or frame.f_code.co_name}`"
                calls.forbidden = own_name if author == LIBRARY else "the stored solution"

    if sys.gettrace() is None:
        sys.settrace(on_call)
    try:
        yield calls
    finally:
        if sys.gettrace() is on_call:
            sys.settrace(None)
