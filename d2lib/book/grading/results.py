"""One student's marks, from all the notebooks that they handed in."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from d2lib.book.grading.archives import File
from d2lib.book.grading.marking import Grade, Mark
from d2lib.book.grading.students import Student, Submission, own_name
from d2lib.runtime.console import listed
from d2lib.runtime.errors import InputError

NOT_HANDED_IN, MARKED_EARLIER = "not handed in", "marked earlier"
Weights = Mapping[str, float]  # the points of each exercise that is due, in order


def parse_weights(options: Iterable[str], usual: Weights) -> Weights:
    """The `usual` points of each exercise, unless one of the `options` is NAME=POINTS."""
    weights = dict(usual)
    for option in options:
        name, _, points = option.partition("=")
        if name not in weights:
            raise InputError(f"--weight names {name!r}, and what is due is {listed(weights, 20)}.")
        try:
            weights[name] = float(points)
        except ValueError:
            weights[name] = math.nan
        if not 0 <= weights[name] < math.inf:
            raise InputError(f"--weight takes a name and 0 or more points, as in {name}=2.5.")
    return weights


@dataclass
class Result:
    student: Student
    weights: Weights
    marks: dict[str, Mark] = field(default_factory=dict)  # of the exercises that were handed in
    notes: list[str] = field(default_factory=list)
    is_late: bool = False
    is_absent: bool = False
    earlier: dict[str, float] = field(default_factory=dict)  # a gradebook's points, for the others

    def mark_of(self, name: str) -> Mark:
        if name in self.marks:
            return self.marks[name]
        if name in self.earlier:
            return Mark(name, MARKED_EARLIER, "This mark is from an earlier submission.")
        return Mark(name, NOT_HANDED_IN, "No notebook that could be read has this exercise.")

    def points_of(self, name: str) -> float:
        if name in self.marks:
            return self.marks[name].score * self.weights[name]
        return self.earlier.get(name, 0)

    @property
    def total(self) -> float:
        return sum(map(self.points_of, self.weights))

    @property
    def possible(self) -> float:
        return sum(self.weights.values())


def result_of(submission: Submission, grades: Mapping[File, Grade], weights: Weights) -> Result:
    """Each exercise counts in the newest version that tries it, or in the best of the newest."""
    result = Result(submission.student, weights, is_late=submission.is_late)
    if not submission.files:
        result.is_absent, result.notes = True, ["Nothing was handed in."]
        return result

    def rank(found: tuple[File, Mark]) -> tuple:
        file, mark = found
        return mark.is_tried, submission.age_of(file), mark.score

    used: dict[File, None] = {}
    for name in weights:
        versions = [
            (f, m) for f, grade in grades.items() for m in grade.marks if m.exercise == name
        ]
        if versions:
            file, result.marks[name] = max(versions, key=rank)
            if result.marks[name].is_tried:
                used[file] = None
    used = used or {f: None for f in grades if any(m.exercise in weights for m in grades[f].marks)}
    result.notes = _notes(submission, grades, list(used), weights)
    return result


def _notes(
    submission: Submission, grades: Mapping[File, Grade], used: Sequence[File], weights: Weights
) -> list[str]:
    notes = [file.problem for file in submission.files if file.problem]
    if not grades and not notes:
        names = listed(own_name(file.name) for file in submission.files)
        notes.append(f"No notebook was handed in, only {names}. Hand in the .ipynb file.")
    for file, grade in grades.items():
        name = own_name(file.name)
        if file in used or not grade.marks:
            notes += [f"{name}: {grade.problem}"] * bool(grade.problem)
        elif any(mark.exercise in weights for mark in grade.marks):
            counted = listed(own_name(other.name) for other in used)
            notes.append(f"{name} is another version, and {counted} counts.")
        else:
            notes.append(f"{name} has none of the exercises that are due.")
    return notes
