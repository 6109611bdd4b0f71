"""Grade a class: find each student's notebooks, mark them side by side, and write the results."""

import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from d2lib.book.chapters import book_root
from d2lib.book.execution import kernel_pool
from d2lib.book.grading.archives import File, list_files
from d2lib.book.grading.feedback import summary_text
from d2lib.book.grading.marking import Grader, one_line
from d2lib.book.grading.outputs import Outputs
from d2lib.book.grading.results import parse_weights, result_of
from d2lib.book.grading.students import Student, Submission, group_by_student, own_name
from d2lib.runtime.console import listed, warn
from d2lib.runtime.errors import InputError
from d2lib.runtime.loading.tuning import threads_of_children


def grade_class(
    paths: Sequence[Path],
    grader: Grader,
    outputs: Outputs,
    weight_options: Sequence[str],
    jobs: int,
    report: Callable[[str], None],
) -> None:
    """`paths` are notebooks, folders or zips. `jobs` notebooks run side by side."""
    with tempfile.TemporaryDirectory(prefix="d2lib-") as scratch:
        files = [f for f in list_files(paths, Path(scratch)) if not outputs.is_own(f.path)]
        submissions = _submissions(paths, files, grader, outputs)
        held = {f: grader.due_in(f.path, own_name(f.name)) for f in files if f.is_notebook}
        earlier = outputs.earlier_weights(grader.course.exercises)
        found = {name for names in held.values() for name in names}
        goes_on = earlier if not found or found & earlier.keys() else None  # as for a late student
        due = grader.assigned or goes_on or _usual_exercises(submissions, held)
        weights = parse_weights(weight_options, {name: earlier.get(name, 1.0) for name in due})
        if weight_options and not outputs.shows_points():
            raise InputError("--weight needs an output that shows points, such as --gradebook.")
        outputs.start(weights, earlier)

        threads = threads_of_children(1) if min(jobs, len(held)) > 1 else {}
        with kernel_pool(jobs) as submit:
            tasks = {
                file: submit(
                    partial(grader.grade, file.path, file.label, s.modules_for(file), threads)
                )
                for s in submissions
                for file in s.files
                if file in held
            }
            for submission in submissions:  # each is saved at once, so Ctrl-C loses no score
                grades = {file: tasks[file].result() for file in submission.files if file in held}
                result = result_of(submission, grades, weights)
                outputs.add(result, grades.values())
                for grade in grades.values():
                    report(str(grade))
                if not grades and not result.is_absent:
                    report(one_line(f"{result.student.name}: {' '.join(result.notes)}"))
    if absent := [result.student.name for result in outputs.whole_class() if result.is_absent]:
        report(one_line(f"Nothing from: {'; '.join(absent)}"))
    if weights and len(outputs.whole_class()) > 1:
        report(f"\n{summary_text(outputs.whole_class())}")
    for line in outputs.describe():
        report(one_line(line))


def _submissions(
    paths: Sequence[Path], files: list[File], grader: Grader, outputs: Outputs
) -> list[Submission]:
    if outputs.gradescope:  # whatever it is called, it is all by one student
        return [Submission(Student("The student"), files)]
    if not any(file.is_notebook or file.problem for file in files):
        raise InputError(f"There are no notebooks in {listed(paths)}.")
    unused = [f for f in files if not (f.is_notebook or f.is_python or f.problem or _is_doc(f))]
    if unused:
        warn(f"Not graded, as they are not named .ipynb: {listed((f.label for f in unused), 50)}")
    submissions = group_by_student(files, [stem for stem, _, _ in grader.course.chapters])
    return outputs.roster.match(submissions) if outputs.roster else submissions


def _is_doc(file: File) -> bool:
    """`d2lib chapters` copies the docs, and a student may hand the whole folder back."""
    return file.parts[-2] == "docs" and file.name in (p.name for p in book_root().glob("docs/*"))


def _usual_exercises(
    submissions: Sequence[Submission], held: Mapping[File, Sequence[str]]
) -> list[str]:
    """Without an assignment, what most students have handed in is due. Nobody's extra work is."""
    each = [dict.fromkeys(name for f in s.files for name in held.get(f, ())) for s in submissions]
    counts = Counter(name for names in each for name in names)
    enough = min(sum(map(bool, each)) // 2 + 1, max(counts.values(), default=0))
    if rare := [name for name, count in counts.items() if count < enough]:
        warn(f"Few handed in {listed(rare)}, so those are not in the totals. See --assignment.")
    return [name for name, count in counts.items() if count >= enough]
