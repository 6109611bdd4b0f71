"""A course's `exercises.py` for students: the solutions' results stand in for their code."""

import ast
import inspect
from pathlib import Path

from d2lib.book.slicing import Program
from d2lib.data.files import read_text
from d2lib.exercises.exercise import SEEDS, Exercise, Function, Goal, Recorded
from d2lib.exercises.finding import own_exercises
from d2lib.exercises.watching import unwrapped
from d2lib.runtime.errors import InputError

ENDING = """

# The solutions and the known mistakes are left out. These are their results on the cases.
from dataclasses import replace
from math import inf, nan

from d2lib.exercises.exercise import Recorded
from d2lib.exercises.values import Raised, Single

RECORDED = {recorded!r}
EXERCISES = [replace(exercise, **RECORDED[exercise.name]) for exercise in EXERCISES]
"""
# Where the fields stand among the arguments. A known mistake is often the solution but for a slip.
WITHHELD = {"Exercise": {"solution": 1, "mistakes": 3}, "Goal": {"solution": 1}}


def without_solutions(path: Path) -> str:
    """The file's source with only what its cases need. It gives the same verdicts."""
    exercises, tree = own_exercises(path).values(), ast.parse(read_text(path))
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        for field, place in WITHHELD.get(ast.unparse(call.func).split(".")[-1], {}).items():
            call.args[place : place + 1] = [ast.Constant(None)] * (place < len(call.args))
            for keyword in call.keywords:
                keyword.value = ast.Constant(None) if keyword.arg == field else keyword.value
    program = Program([ast.unparse(tree), "EXERCISES"])
    kept = [program.statements[i] for i in program.slice([len(program.statements) - 1])[:-1]]
    source = "\n\n".join(statement.source for statement in kept)

    remaining = {ast.dump(node) for node in ast.walk(ast.parse(source))}
    for exercise in exercises:
        if remaining & _definitions_of(exercise.solution, path):
            raise InputError(
                f"{path} uses the solution of {exercise.name} elsewhere than in `solution=`, so "
                "it cannot be left out. Give the cases and `run` functions of their own."
            )
    return source + ENDING.format(recorded={e.name: _recorded(e) for e in exercises})


def _definitions_of(solution: Function, path: Path) -> set[str]:
    """The solution's syntax tree, if it is written in the file."""
    solution = unwrapped(solution)
    if getattr(solution, "__module__", "") != "d2lib.exercises.own":
        return set()
    name = getattr(solution, "__name__", "")
    line = solution.__code__.co_firstlineno if inspect.isfunction(solution) else 0
    return {
        ast.dump(node)
        for node in ast.walk(ast.parse(read_text(path)))
        if (isinstance(node, ast.Lambda) and name == "<lambda>" and node.lineno == line)
        or (isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name)
    }


def _recorded(exercise: Exercise | Goal) -> dict[str, object]:
    if isinstance(exercise, Goal):
        return {"solution": Recorded([])}

    def results(function: Function) -> Recorded:
        return Recorded([exercise.results_of(function, [seed]) for seed in SEEDS])

    mistakes = {message: results(function) for message, function in exercise.mistakes.items()}
    return {"solution": results(exercise.solution), "mistakes": mistakes}
