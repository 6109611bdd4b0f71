"""The steps of a project, which build on each other: finding one, and standing in for one."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import CodeType
from typing import Any

from d2lib.exercises.exercise import Exercise, Function, Goal
from d2lib.exercises.finding import all_exercises, find_exercise
from d2lib.exercises.watching import functions_in
from d2lib.runtime.errors import InputError

PROJECTS = "d2lib.exercises.projects."


def _project_of(exercise: Exercise | Goal | None) -> str | None:
    """The module of its project's solutions, or None if it belongs to no project."""
    module = getattr(exercise and exercise.solution, "__module__", None) or ""
    return module if module.startswith(PROJECTS) else None


def find_step(name: str, checked: Sequence[str]) -> Exercise | Goal:
    """By its name in `check`, or by its stub's. The last ones `checked` tell the project."""
    exercises = all_exercises()
    steps = [e for e in exercises.values() if _project_of(e) and e.solution.__name__ == name]
    project = next(filter(None, (_project_of(exercises.get(n)) for n in reversed(checked))), None)
    # A chapter's exercise may have the same name as a stub, as adamw has.
    steps = [step for step in steps if _project_of(step) == project] or (
        [] if name in exercises else steps
    )
    if len(steps) > 1:
        names = " or ".join(repr(step.name) for step in steps)
        raise InputError(f"Several projects have a {name}. Say which you mean: {names}.")
    return steps[0] if steps else find_exercise(name)


def _names_of(answer: Function) -> dict[str, Any]:
    """The notebook's variables, as `answer` sees them."""
    return next((function.__globals__ for function in functions_in(answer)), {})


def earlier_steps(
    exercise: Exercise | Goal,
    answer: Function,
    called: Collection[CodeType],
    failing: Mapping[str, Function],
) -> dict[str, Function]:
    """The learner's other answers that `answer` has `called`, by the names of their exercises."""
    names, parts, project = _names_of(answer), dict(failing), _project_of(exercise)
    for step in all_exercises().values():  # a step need not have been checked since its last edit
        if project and _project_of(step) == project and step.solution.__name__ in names:
            parts[step.name] = names[step.solution.__name__]
    return {
        name: part
        for name, part in parts.items()
        if name != exercise.name and part is not answer
        if any(function.__code__ in called for function in functions_in(part))
    }


@contextmanager
def with_reference(answer: Function, parts: Mapping[str, Function]) -> Iterator[None]:
    """Inside, `answer` finds the reference solutions in place of the learner's `parts`."""
    names = _names_of(answer)
    own = {key: (name, v) for key, v in names.items() for name in parts if v is parts[name]}
    names.update({key: find_exercise(name).solution for key, (name, _) in own.items()})
    try:
        yield
    finally:
        names.update({key: part for key, (_, part) in own.items()})
