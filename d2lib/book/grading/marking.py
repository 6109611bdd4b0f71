"""Run what a handed-in notebook's answers need, and mark its exercises."""

import json
import math
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from d2lib.book.chapters import code_cells, exercises_in
from d2lib.book.execution import NotebookError, OutOfTime, execute
from d2lib.book.grading.course import NAME_THEIR_FILE, Course, answers_in
from d2lib.book.grading.recording import ASKS_FOR_INPUT
from d2lib.book.notebooks import read_notebook
from d2lib.book.slicing import Program, Statement
from d2lib.exercises.exercise import Goal, Recorded
from d2lib.exercises.statuses import FAILED, NOT_ATTEMPTED, PASSED
from d2lib.runtime.console import listed
from d2lib.runtime.errors import InputError, positive_number, whole_number

NOT_CHECKED = "not checked"
GOAL_STEPS = 10  # a project's last step trains a model, and gets as long as this many others


@dataclass(frozen=True)
class Mark:
    exercise: str
    status: str
    note: str = ""  # why it is no pass, in a line
    report: str = ""  # all that the check said of a failed answer

    @property
    def score(self) -> int:
        return int(self.status == PASSED)

    @property
    def is_tried(self) -> bool:
        return self.status not in (NOT_ATTEMPTED, NOT_CHECKED)


@dataclass(frozen=True)
class Grade:
    """One notebook's marks. `problem` says why it did not run to its end, if it did not."""

    notebook: str
    marks: list[Mark]
    problem: str = ""

    def __str__(self) -> str:
        score = sum(mark.score for mark in self.marks)
        lines = [f"{self.notebook}: {score}/{len(self.marks)}  {self.problem}"]
        width = max((len(mark.exercise) for mark in self.marks), default=0)
        lines += [f"  {m.exercise:{width}}  {m.score}  {m.status}  {m.note}" for m in self.marks]
        return "\n".join(one_line(line.rstrip()) for line in lines)


def one_line(text: str) -> str:
    """A file's name may hold line ends or terminal escapes, which could forge a line of output."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


@dataclass
class Grader:
    """Marks notebooks. Only the last verdict of a real `check` counts, not what cells print.

    Attributes:
        course: The exercises and chapters that exist.
        assigned: The exercises that are due. By default, those of each notebook's chapter.
        seconds: The time limit of one notebook, apart from a project's last step.
        step_seconds: That of one check, or of one other statement.
        seed: Draws further inputs, which the students have not seen.
        deadline: When all must be done, as a time of `time.monotonic`.
    """

    course: Course = field(default_factory=Course)
    assigned: Sequence[str] | None = None
    seconds: float = 300
    step_seconds: float = 30
    seed: int | None = None
    deadline: float = math.inf

    def __post_init__(self) -> None:
        positive_number("The time limit", self.seconds)
        positive_number("The time limit of a check", self.step_seconds)
        if self.seed is not None:
            whole_number("The seed", self.seed)  # 0 gives the inputs that everybody has seen
            if any(isinstance(e.solution, Recorded) for e in self.course.exercises.values()):
                raise InputError("--seed needs your own file of exercises, not the handout's.")

    def due_in(self, path: Path, name: str) -> Sequence[str]:
        try:
            return self.course.due_in(name, read_notebook(path), self.assigned)
        except InputError:  # `grade` reports it
            return []

    def grade(
        self,
        path: Path,
        label: str | None = None,
        modules: Mapping[str, Path] | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> Grade:
        """`label` is the notebook's name, and `modules` are the student's own Python files."""
        label = label or str(path)
        try:
            notebook = read_notebook(path)
        except InputError:
            return Grade(label, [], "It is not a Jupyter notebook, or is damaged.")
        due = self.course.due_in(Path(label).name, notebook, self.assigned)
        unknown = [name for name in exercises_in(notebook) if name not in self.course.exercises]
        run = _Run(self, {**(modules or {}), **self.course.files}, environment or {}, due)
        if unknown:
            run.problems.append(f"It checks {listed(unknown)}. {NAME_THEIR_FILE}")
        elif not due:
            run.problems.append("It has none of the exercises that are due.")
        marks = run.mark(notebook) if due else []
        return Grade(label, marks, " ".join(dict.fromkeys(run.problems)))


class _Run:
    """The marking of one notebook, which may take several kernels."""

    def __init__(
        self,
        grader: Grader,
        files: Mapping[str, Path],
        environment: Mapping[str, str],
        due: Sequence[str],
    ) -> None:
        self.grader, self.files, self.environment, self.due = grader, files, environment, due
        self.seconds = grader.seconds + GOAL_STEPS * grader.step_seconds * self._count_goals(due)
        self.left, self.problems = self.seconds, list[str]()

    def mark(self, notebook: NotebookNode) -> list[Mark]:
        """Run the notebook's checks. Then try what has not passed as it stands at the end."""
        cells = [cell.source for cell in code_cells(notebook)]
        program = Program(cells)
        marks = self._check(program, program.checks_of(self.due))
        answers = self.grader.course.answers | answers_in(notebook)
        again = {
            name: f"import d2lib as _d2l\n_d2l.check({name!r}, {answers[name]})"
            for name in self.due
            if name in answers and not (name in marks and marks[name].score)
            if _has_changed_since(cells, name, answers[name])
        }
        if again:
            longer = Program([*cells, *again.values()])
            last = [i for i in longer.checks_of(list(again)) if i >= len(program.statements)]
            for name, mark in self._check(longer, last).items():
                # A chapter may reuse a helper's name further down, so a new failure says little.
                is_open = name not in marks or not marks[name].is_tried
                if name in again and (mark.score or is_open):
                    marks[name] = mark
        reason = "The notebook has no `check` of it and no answer under its stub's name."
        reason = reason if self.left > 0 else "The time ran out before its check."
        return [marks.get(name, Mark(name, NOT_CHECKED, reason)) for name in self.due]

    def _check(self, program: Program, waiting: list[int]) -> dict[str, Mark]:
        """A statement that hangs or kills its kernel is dropped, and a new kernel does the rest."""
        dropped, marks = set(), dict[str, Mark]()
        while waiting and self.left > 0:
            plan = [index for index in program.slice(waiting) if index not in dropped]
            statements = [program.statements[index] for index in plan]
            try:
                self._execute(statements, marks)
                break
            except NotebookError as error:
                position = max(error.index - 1, 0)  # the grader's own cell comes first
                stopped, reason = statements[position], error.reason
                if isinstance(error, OutOfTime):
                    reason = f"the time limit of {self.seconds:g} s ran out"
                if time.monotonic() >= self.grader.deadline:
                    reason = "the grader reached its --deadline, perhaps on a busy machine"
                if isinstance(error, OutOfTime) or not error.index:
                    self.left = 0
                self.problems.append(f"Stopped in code cell {stopped.cell}: {reason}.")
                for name in stopped.checks if error.index else ():
                    marks[name] = Mark(name, FAILED, f"The check did not finish: {reason}.")
                dropped.add(plan[position])
                waiting = [index for index in waiting if index > plan[position]]
        return marks

    def _count_goals(self, names: Sequence[str]) -> int:
        return sum(isinstance(self.grader.course.exercises.get(name), Goal) for name in names)

    def _execute(self, statements: list[Statement], marks: dict[str, Mark]) -> None:
        """Run `statements` in one kernel. The verdicts reach `marks` even if it then stops."""
        new_cell = nbformat.v4.new_code_cell
        cells = [new_cell(statement.source) for statement in statements]
        for cell, statement in zip(cells, statements):
            steps = GOAL_STEPS if self._count_goals(statement.checks) else 1
            cell.metadata.seconds = steps * self.grader.step_seconds
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "verdicts")
            log.touch()
            listen = "import d2lib.book.grading.recording as _grader\n"
            listen += f"_grader.record_verdicts({str(log)!r}, {self.grader.seed})"
            run = nbformat.v4.new_notebook(cells=[new_cell(listen), *cells])
            try:
                execute(
                    run,
                    self.left,
                    files=self.files,
                    grading=True,
                    environment=self.environment,
                    deadline=self.grader.deadline,
                )
            finally:
                self.left -= run.metadata.get("used", 0)
                try:
                    # What follows the last line end was cut short when the kernel was stopped.
                    lines = log.read_text("utf-8").split("\n")[:-1]
                    found = [Mark(*map(str, json.loads(line))) for line in lines]
                    marks |= {mark.exercise: mark for mark in found}
                except (OSError, ValueError, TypeError):
                    self.problems.append("The notebook damaged the record of its checks.")
                _note_errors(statements, run.cells[1:], marks, self.problems)


def _has_changed_since(cells: list[str], exercise: str, answer: str) -> bool:
    """Whether `answer`, or anything that it uses, is written after the exercise's last check."""
    program = Program([*cells, answer])
    *statements, _ = program.statements
    last = max((i for i, s in enumerate(statements) if exercise in s.checks), default=-1)
    return any(statement.writes & program.uses[-1] for statement in statements[last + 1 :])


def _note_errors(
    statements: list[Statement],
    cells: list[NotebookNode],
    marks: dict[str, Mark],
    problems: list[str],
) -> None:
    """An error in a check's own statement explains its mark. Any other may be why one failed."""
    for statement, cell in zip(statements, cells):
        if raised := cell.metadata.get("error"):
            asks = raised.startswith("StdinNotImplementedError")
            reason = f"Code cell {statement.cell} " + (
                f"calls {ASKS_FOR_INPUT}." if asks else f"raised {raised}"
            )
            for name in statement.checks:
                marks.setdefault(name, Mark(name, NOT_CHECKED, reason))
            if not statement.checks:
                problems.append(reason)
