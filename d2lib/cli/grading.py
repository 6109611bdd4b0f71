"""`d2lib grade`."""

import math
import time
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from d2lib.cli.book import needs_extra
from d2lib.runtime.errors import D2libError, positive_number, refuse_unused
from d2lib.runtime.loading.tuning import usable_cores

app = typer.Typer()


@app.command()
def grade(
    notebook: Annotated[
        list[Path], Argument(help="A download from Canvas or Moodle, folders, or notebooks.")
    ],
    assignment: Annotated[
        list[str] | None,
        Option(help="A chapter or notebook that was set; repeatable. By default, recognised."),
    ] = None,
    exercises: Annotated[Path | None, Option(help="The file of your own exercises.")] = None,
    seed: Annotated[int | None, Option(help="Also try unseen inputs, drawn from this.")] = None,
    roster: Annotated[
        Path | None, Option(help="The LMS's export. A file to import is written beside it.")
    ] = None,
    column: Annotated[str | None, Option(help="The roster's column for these marks.")] = None,
    encoding: Annotated[str | None, Option(help="The roster's, if it is not UTF-8.")] = None,
    feedback: Annotated[Path | None, Option(help="A folder for a page for each student.")] = None,
    gradebook: Annotated[Path | None, Option(help="Write or update each student's row.")] = None,
    csv: Annotated[Path | None, Option(help="Write or update a row for each mark.")] = None,
    gradescope: Annotated[Path | None, Option(help="Write one student's results.json.")] = None,
    weight: Annotated[
        list[str] | None, Option(help="NAME=POINTS; repeatable. By default, 1.")
    ] = None,
    timeout: Annotated[float, Option(help="Seconds that one notebook may take.")] = 300,
    check_timeout: Annotated[float, Option(help="Seconds that one check may take.")] = 30,
    deadline: Annotated[
        float | None, Option(help="Seconds after which --gradescope gives what it has (540).")
    ] = None,
    jobs: Annotated[
        int | None, Option(min=1, help="Notebooks side by side. By default, one for each core.")
    ] = None,
) -> None:
    """Score the exercises in notebooks. Their code runs with your permissions."""
    start = time.monotonic()
    with needs_extra("notebooks"):
        from d2lib.book.grading.course import Course
        from d2lib.book.grading.grade_class import grade_class
        from d2lib.book.grading.gradescope import DEADLINE
        from d2lib.book.grading.marking import Grader
        from d2lib.book.grading.outputs import Outputs
        from d2lib.book.grading.roster import Roster

    outputs = Outputs(csv, gradebook, gradescope, feedback)
    outputs.roster = Roster(roster, column, encoding) if roster else None
    outputs.check(notebook)
    outputs.tell_gradescope("The grader was stopped before it had finished.")
    try:
        if not roster:
            refuse_unused("without a --roster", column=column, encoding=encoding)
        if gradescope:
            refuse_unused("with --gradescope, which grades one student", roster=roster)
            deadline = positive_number("--deadline", DEADLINE if deadline is None else deadline)
        else:
            refuse_unused("without --gradescope", deadline=deadline)
        course = Course(exercises)
        assigned = [name for chapter in assignment or () for name in course.assigned(chapter)]
        limits = timeout, check_timeout, seed, start + (deadline or math.inf)
        grader = Grader(course, list(dict.fromkeys(assigned)) or None, *limits)
        report = partial(print, flush=True)
        grade_class(notebook, grader, outputs, weight or [], jobs or usable_cores(), report)
    except (D2libError, OSError) as error:
        outputs.tell_gradescope(f"The grader could not run. Please tell your teacher: {error}")
        raise
