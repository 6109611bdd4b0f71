"""The tables of `--gradebook` and `--csv`. Grading changes only the rows that it has graded."""

import re
from collections.abc import Iterable
from pathlib import Path

from d2lib.book.grading.marking import NOT_CHECKED, Grade, Mark, one_line
from d2lib.book.grading.results import Result, Weights
from d2lib.book.grading.sheets import Row, Sheet, earlier_sheet, number_in
from d2lib.book.grading.students import Student, find_student
from d2lib.runtime.console import listed
from d2lib.runtime.errors import InputError

FIGURES = "total", "possible", "percent"
MARK_COLUMNS = "notebook", "exercise", "score", "status", "note", "problem"
EXERCISE = re.compile(r"(\S+) \(([\d.,e+-]+)\)")  # a column's name, with the exercise's points


def read_gradebook(path: Path) -> Sheet:
    return earlier_sheet(path, lambda sheet: None not in map(sheet.find, ("student", *FIGURES)))


def weights_in(sheet: Sheet, exercises: Iterable[str]) -> dict[str, float]:
    """The exercises that the gradebook has columns for, and their points."""
    columns = filter(None, (EXERCISE.fullmatch(cell.strip()) for cell in sheet.header))
    return {found[1]: number_in(found[2]) or 0 for found in columns if found[1] in exercises}


def require_same_work(path: Path, earlier: Weights, weights: Weights) -> None:
    if earlier and earlier.keys() != weights.keys():
        raise InputError(
            f"{path} has the scores of other exercises ({listed(earlier)}), and is never "
            "overwritten. Name another file, or the --assignment that it had."
        )


def _column_of(sheet: Sheet, name: str, weights: Weights) -> str:
    """An exercise's column. If the exercise is now worth other points, its marks are scaled."""
    title = f"{name} ({weights[name]:g})"
    for i, cell in enumerate(sheet.header):
        if (found := EXERCISE.fullmatch(cell.strip())) and found[1] == name:
            sheet.header[i], before = title, number_in(found[2])
            for row in sheet.rows if before != weights[name] else ():
                if (points := number_in(row[i])) is not None:
                    sheet.set(row, title, points * weights[name] / (before or 1))
    sheet.column(title)
    return title


def _add_up(sheet: Sheet, row: Row, columns: Iterable[str], possible: float) -> None:
    total = sum(number_in(sheet.get(row, column)) or 0 for column in columns)
    for name, figure in zip(FIGURES, (total, possible, round(100 * total / (possible or 1), 1))):
        if not sheet.get(row, name).startswith("="):  # the teacher's own formula
            sheet.set(row, name, figure)


def update_gradebook(path: Path, result: Result) -> None:
    """Write a student's row. The points that it keeps from before go into `result.earlier`."""
    sheet, weights = read_gradebook(path), result.weights
    is_reweighted = weights_in(sheet, weights) != weights
    for name in "student", *FIGURES:
        sheet.column(name)
    columns = {name: _column_of(sheet, name, weights) for name in weights}
    for name in "problem", "id", "late":
        sheet.column(name)
    rows = {Student(sheet.get(row, "student"), sheet.get(row, "id")): row for row in sheet.rows}
    for row in sheet.rows if is_reweighted else ():
        if number_in(sheet.get(row, "possible")) is not None:
            _add_up(sheet, row, columns.values(), result.possible)

    known = find_student(Student(one_line(result.student.name), result.student.id), rows)
    row = rows[known] if known else sheet.new_row()
    for name, column in columns.items():
        if name in result.marks:
            sheet.set(row, column, result.points_of(name))
        elif (points := number_in(sheet.get(row, column))) is not None:
            result.earlier[name] = points
    if not (known and result.is_absent):
        missing = [name for name in weights if name not in {*result.marks, *result.earlier}]
        notes = result.notes + [f"Not handed in: {listed(missing)}."] * bool(
            missing and result.marks
        )
        sheet.set(row, "student", result.student.name)
        sheet.set(row, "id", result.student.id or sheet.get(row, "id"))
        sheet.set(row, "late", "late" if result.is_late else sheet.get(row, "late"))
        sheet.set(row, "problem", " ".join(notes))
        _add_up(sheet, row, columns.values(), result.possible)
    sheet.write(path)


def read_marks(path: Path) -> Sheet:
    return earlier_sheet(path, lambda sheet: None not in map(sheet.find, MARK_COLUMNS[:4]))


def update_marks(path: Path, student: Student, grades: Iterable[Grade]) -> None:
    """A row for each notebook and exercise."""
    sheet = read_marks(path)
    for name in *MARK_COLUMNS, "student":
        sheet.column(name)
    rows = {(sheet.get(row, "notebook"), sheet.get(row, "exercise")): row for row in sheet.rows}
    for grade in grades:
        label = one_line(grade.notebook).strip()
        for mark in grade.marks or [Mark("", NOT_CHECKED)]:
            # A notebook that could not be read had a row without an exercise.
            row = rows.get((label, mark.exercise)) or rows.pop((label, ""), None) or sheet.new_row()
            cells: tuple = label, mark.exercise, mark.score, mark.status, mark.note, grade.problem
            for name, cell in zip((*MARK_COLUMNS, "student"), (*cells, student.name)):
                sheet.set(row, name, cell)
    sheet.write(path)
