"""Try a learner's answer, and say what is wrong with it."""

import dis
import inspect
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import mxnet as mx

from d2lib.exercises.diagnosis import advice_on, misplaced_parameters, recognise
from d2lib.exercises.exercise import Exercise, Function, Goal, Recorded, WrongAnswer
from d2lib.exercises.finding import find_exercise
from d2lib.exercises.habits import habit_behind
from d2lib.exercises.reporting import crash_lines, describe, explain, last_own_line
from d2lib.exercises.statuses import BORROWED, FAILED, NO_MARK, NOT_ATTEMPTED, PASSED
from d2lib.exercises.steps import earlier_steps, find_step, with_reference
from d2lib.exercises.values import Raised, agree
from d2lib.exercises.watching import LEARNER, Calls, author_of, unwrapped, watch
from d2lib.runtime.console import listed
from d2lib.runtime.engine.contexts import own_random_numbers, set_seed
from d2lib.runtime.errors import InputError
from d2lib.runtime.loading.numpy_mode import refuse_numpy_mode


@dataclass(frozen=True)
class Verdict:
    """What `check` found. It is true if the answer passed."""

    name: str
    status: str
    report: str
    mistake: str | None = None
    error: str | None = None  # what the answer raised on its smallest failing input

    def __bool__(self) -> bool:
        return self.status == PASSED

    def __repr__(self) -> str:
        return f"<{self.name}: {self.status}>"

    def _ipython_display_(self) -> None:
        """Show nothing at the end of a cell: `check` has printed the report."""


# `d2lib grade` adds to these two: a listener is told of every verdict, and a seed gives new inputs.
listeners: list[Callable[[Function, Verdict], None]] = []
seeds = [0]

_borrowed: set[str] = set()
_checked: list[str] = []
_failing: dict[str, Function] = {}  # the answers whose last check failed


def check(name: str, answer: Function) -> Verdict:
    """Try `answer`, a function or a class, on the exercise `name`, and print how it did.

    A wrong answer gets the smallest input on which it fails, the expected and the actual result,
    and the name of its mistake if that is a known one. No answer makes `check` raise, so a
    notebook runs to its end.

    >>> def clip(params, theta):
    ...     raise NotImplementedError
    >>> verdict = check("grad_clipping", clip)
    grad_clipping: not attempted. Write your answer in the stub, and run the cell again.
    """
    refuse_numpy_mode()  # or the solution would fail too, and any answer would agree with it
    exercise = find_exercise(name)
    if not callable(answer):
        raise InputError(f'Pass the function itself, without calling it: check("{name}", answer).')
    _failing.pop(name, None)
    _checked.append(name)
    with _notebook_context(sys._getframe(1).f_globals):  # noqa: SLF001
        verdict = judge(exercise, answer, seeds)
    if verdict.status == FAILED:
        _failing[name] = answer
    elif name in _borrowed and answer is exercise.solution:
        advice = "Later steps can use it, and it earns its mark once you write your own."
        figures = f"\n{verdict.report.partition('. ')[2]}" if isinstance(exercise, Goal) else ""
        verdict = Verdict(name, BORROWED, f"{name}: borrowed. {advice}{figures}")
    print(verdict.report + (f" {NO_MARK}" if verdict and not is_own_work(answer) else ""))
    for listener in listeners:
        listener(answer, verdict)
    return verdict


def borrow(name: str | Function) -> Function:
    """The reference solution of a project's step, to go on with when you are stuck.

    `name` is the step's name in `check`, or the stub's own. Assign the result to the stub's name,
    above the `check`. The step then counts as borrowed, not passed.
    """
    exercise = find_step(getattr(name, "__name__", str(name)), _checked)
    if isinstance(exercise.solution, Recorded):
        raise InputError(f"{name} was handed out without its solution, so it cannot be borrowed.")
    _borrowed.add(exercise.name)
    return exercise.solution


def is_own_work(answer: Function) -> bool:
    return author_of(getattr(unwrapped(answer), "__module__", None) or "") == LEARNER


def _notebook_context(names: dict[str, Any]) -> mx.Context:
    """The caller's `ctx`. An answer may make its arrays there, so the inputs must be there too."""
    ctx = names.get("ctx")
    return mx.Context(ctx if isinstance(ctx, mx.Context) else mx.current_context())


def judge(exercise: Exercise | Goal, answer: Function, seeds: Sequence[int] = (0,)) -> Verdict:
    """The verdict on `answer`, without printing it. Each of the `seeds` draws a set of inputs."""
    name = exercise.name
    if _is_stub(answer):
        return _not_attempted(name)
    if isinstance(exercise, Goal):
        verdict, calls = _judge_goal(exercise, answer)
    else:
        verdict, calls = _judge_cases(exercise, answer, seeds)
    if calls.forbidden and answer is not exercise.solution:
        mistake = f"Your answer calls {calls.forbidden}. Write that part yourself."
        return Verdict(name, FAILED, f"{name}: failed. {mistake}", mistake)
    if verdict.status != FAILED:
        return verdict
    return _blame_earlier(exercise, answer, seeds, calls, verdict)


def _blame_earlier(
    exercise: Exercise | Goal, answer: Function, seeds: Sequence[int], calls: Calls, found: Verdict
) -> Verdict:
    """A step may be right, and fail through another of the learner's answers that it calls."""
    used = earlier_steps(exercise, answer, calls.own, _failing)
    wrong = {name: part for name, part in used.items() if _fails_alone(name, part, seeds, used)}
    if not wrong:
        return found
    if isinstance(exercise, Exercise):  # a goal takes too long to try again
        with with_reference(answer, wrong):
            if _judge_cases(exercise, answer, seeds)[0]:
                mistake = (
                    f"This step is right, and fails only through your answer to {listed(wrong)}. "
                    "Mend that one, or borrow it."
                )
                return Verdict(
                    exercise.name, FAILED, f"{exercise.name}: failed. {mistake}", mistake
                )
    advice = f"It uses your answer to {listed(wrong)}, which has not passed. Start there."
    headline, *rest = found.report.split("\n")
    return replace(found, report="\n".join([headline, advice, *rest]), mistake=advice)


def _fails_alone(
    name: str, part: Function, seeds: Sequence[int], used: dict[str, Function]
) -> bool:
    """Whether `part` fails its own check, even with the reference for the other `used` steps."""
    exercise = find_exercise(name)
    with with_reference(part, {other: used[other] for other in used if other != name}):
        return isinstance(exercise, Exercise) and not _judge_cases(exercise, part, seeds)[0]


def _judge_cases(
    exercise: Exercise, answer: Function, seeds: Sequence[int]
) -> tuple[Verdict, Calls]:
    name = exercise.name
    with watch(exercise) as calls:
        actual = exercise.results_of(answer, seeds)
    with watch(exercise) if calls.lookalikes else nullcontext(Calls()) as usual:
        expected = exercise.results_of(exercise.solution, seeds)
    if all(isinstance(result, Raised) for result in expected):  # then any broken answer would agree
        raise InputError(f"The solution of {name} itself {describe(expected[0])}")
    pairs = enumerate(zip(expected, actual))
    wrong = [i for i, (a, b) in pairs if not agree(a, b, exercise.rtol, exercise.atol)]
    if not wrong:
        return Verdict(name, PASSED, f"{name}: passed all {len(expected)} cases."), calls
    first = wrong[0]
    if all(_is_unwritten(actual[i]) for i in wrong):
        return _not_attempted(name, actual[first]), calls

    result, headline = actual[first], f"{name}: failed {len(wrong)} of {len(expected)} cases."
    habit = habit_behind(result) if isinstance(result, Raised) else None
    is_about_names = habit and isinstance(result.error, AttributeError | TypeError)
    mistake = (
        recognise(exercise, answer)
        or (None if is_about_names else _lookalike(calls, usual))  # it spoils the later shapes
        or habit
        or misplaced_parameters(expected[first], result)
    )
    details = explain(exercise, exercise.fresh_cases(seeds)[first], expected[first], result)
    return _failure(name, headline, result, mistake, details), calls


def _lookalike(calls: Calls, usual: Calls) -> str | None:
    """A learner's call that means something else in MXNet, unless the solution has it too."""
    own = (advice for advice, caller in calls.lookalikes.items() if caller == LEARNER)
    return next((advice for advice in own if advice not in usual.lookalikes), None)


def _failure(
    name: str, headline: str, result: Any, mistake: str | None, details: Sequence[str] = ()
) -> Verdict:
    """The error and its cause come first, where the learner will read them."""
    lines, error = [headline], None
    if isinstance(result, Raised) and isinstance(result.error, WrongAnswer):
        lines.append(result.reason)
    elif isinstance(result, Raised):
        lines, error = lines + crash_lines(result), describe(result)
    if mistake:
        lines.append(f"Likely mistake: {mistake}")
    elif error and (advice := advice_on(result)):
        lines.append(advice)
    elif isinstance(result, Raised) and not error:
        mistake = result.reason
    return Verdict(name, FAILED, "\n".join([*lines, *details]), mistake, error)


@own_random_numbers()
def _judge_goal(goal: Goal, answer: Function) -> tuple[Verdict, Calls]:
    name, data, start = goal.name, goal.data(), time.monotonic()
    set_seed(0)  # the same answer gets the same verdict, for the learner and for the grader
    with watch(goal) as calls:
        try:
            figure = float(goal.measure(answer, data))
        except WrongAnswer as error:
            return Verdict(name, FAILED, f"{name}: failed. {error}", str(error)), calls
        except (Exception, SystemExit) as error:
            raised = Raised.of(error)
            if _is_unwritten(raised):
                return _not_attempted(name, raised), calls
            return _failure(name, f"{name}: failed.", raised, habit_behind(raised)), calls
    reached = figure >= goal.target if goal.higher_is_better else figure <= goal.target
    status, bound = PASSED if reached else FAILED, "least" if goal.higher_is_better else "most"
    figures = (
        f"The {goal.measured} is {figure:.4g} after {time.monotonic() - start:.0f} s, "
        f"and the target is at {bound} {goal.target:g}."
    )
    return Verdict(
        name, status, f"{name}: {status}. {figures}", None if reached else figures
    ), calls


def _not_attempted(name: str, raised: Raised | None = None) -> Verdict:
    advice = "Write your answer in the stub, and run the cell again."
    if place := raised and last_own_line(raised):
        advice = f"`{place.name}` is not written yet. Write it, and run its cell again."
    return Verdict(name, NOT_ATTEMPTED, f"{name}: not attempted. {advice}")


def _is_unwritten(result: Any) -> bool:
    """Not a subclass, such as the error of `input()` where nobody can type."""
    return isinstance(result, Raised) and type(result.error) is NotImplementedError


def _is_stub(answer: Function) -> bool:
    """Whether the body is only `raise NotImplementedError`, `pass`, `...` or a docstring."""
    return inspect.isfunction(answer) and all(
        step.opname in ("RESUME", "NOP", "RETURN_VALUE", "RAISE_VARARGS")
        or (step.opname in ("LOAD_CONST", "RETURN_CONST") and step.argval is None)
        or step.argval == "NotImplementedError"
        for step in dis.get_instructions(answer)
    )
