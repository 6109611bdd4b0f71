"""Runs inside a student's kernel: writes each verdict of `check` to a file for the grader."""

import json
from pathlib import Path

from d2lib.exercises import checking
from d2lib.exercises.checking import Verdict, is_own_work
from d2lib.exercises.exercise import Function
from d2lib.exercises.statuses import BORROWED, FAILED, NOT_ATTEMPTED

ASKS_FOR_INPUT = "input(), which nobody answers during grading"
WITHOUT_MISTAKE = {
    FAILED: "The answer gives a wrong result.",
    BORROWED: "It is the reference solution, from borrow().",
    NOT_ATTEMPTED: "The stub, or a part that it uses, is not written yet.",
}


def record_verdicts(path: str, seed: int | None) -> None:
    """From now on, append a line `[exercise, status, note, report]` to `path` for every check.

    With a `seed`, answers are also tried on the inputs that it draws.
    """

    def record(answer: Function, verdict: Verdict) -> None:
        status, note = verdict.status, verdict.mistake or ""
        if verdict.error and "StdinNotImplementedError" in verdict.error:
            note = f"The answer calls {ASKS_FOR_INPUT}."
        elif verdict.error and not note:
            note = f"The answer {verdict.error[:200]}"
        report = verdict.report[:5000] if status == FAILED else ""
        if verdict and not is_own_work(answer):
            status, note = FAILED, "The answer is the library's own function."
        line = [verdict.name, status, note or WITHOUT_MISTAKE.get(status, ""), report]
        with Path(path).open("a", encoding="utf-8") as file:
            print(json.dumps(line), file=file)

    checking.listeners.append(record)
    checking.seeds += [seed] if seed else []
