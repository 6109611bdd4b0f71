"""Where the marks go. Each place is checked before any work, and written after each student."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from d2lib.book.grading import gradebook, gradescope
from d2lib.book.grading.feedback import PAGES, SUMMARY, Feedback
from d2lib.book.grading.marking import Grade
from d2lib.book.grading.results import Result, Weights
from d2lib.book.grading.roster import Roster
from d2lib.book.grading.students import Student
from d2lib.runtime.errors import InputError


@dataclass
class Outputs:
    csv: Path | None = None
    gradebook: Path | None = None
    gradescope: Path | None = None
    feedback: Path | None = None
    roster: Roster | None = None
    pages: Feedback | None = None
    results: list[Result] = field(default_factory=list)

    def _files(self) -> list[Path]:
        roster = [self.roster.path, self.roster.upload] if self.roster else []
        return [path for path in (self.csv, self.gradebook, self.gradescope, *roster) if path]

    def check(self, sources: Sequence[Path]) -> None:
        """Refuse a place that cannot take the scores, or where they would destroy work."""
        files = self._files()
        if len({path.resolve() for path in files}) < len(files):
            raise InputError(
                "Give each of --csv, --gradebook, --gradescope and --roster a file of its own."
            )
        for path in files:
            if path.suffix == ".ipynb" or path.resolve() in (s.resolve() for s in sources):
                raise InputError(f"That would overwrite the notebook {path}. Name another file.")
            if path.is_dir() or not path.parent.is_dir():
                raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")
        if self.csv:
            gradebook.read_marks(self.csv)
        if self.gradescope:
            gradescope.require_replaceable(self.gradescope)

    def shows_points(self) -> bool:
        return bool(self.gradebook or self.gradescope or self.roster or self.feedback)

    def is_own(self, path: Path) -> bool:
        """Whether `path` is one of these, which a teacher may keep among the submissions."""
        places = filter(None, [*self._files(), self.feedback])
        return any(path.resolve().is_relative_to(place.resolve()) for place in places)

    def earlier_weights(self, exercises: Iterable[str]) -> Weights:
        if not self.gradebook:
            return {}
        return gradebook.weights_in(gradebook.read_gradebook(self.gradebook), exercises)

    def start(self, weights: Weights, earlier: Weights) -> None:
        if self.gradebook:
            gradebook.require_same_work(self.gradebook, earlier, weights)
        self.pages = Feedback(self.feedback, weights) if self.feedback else None

    def add(self, result: Result, grades: Iterable[Grade]) -> None:
        if self.csv:
            gradebook.update_marks(self.csv, result.student, grades)
        if self.gradebook:
            gradebook.update_gradebook(self.gradebook, result)
        if self.pages:
            self.pages.add(result)
        self.results.append(result)
        if self.roster:
            self.roster.write_upload(self.results)
        if self.gradescope:
            gradescope.write_results(self.gradescope, result)

    def tell_gradescope(self, reason: str) -> None:
        """Without a results.json, a student would see only that the autograder failed."""
        if self.gradescope:
            gradescope.write_results(self.gradescope, Result(Student(""), {}, notes=[reason]))

    def whole_class(self) -> list[Result]:
        """With those that an earlier grading left in the feedback."""
        if self.pages:
            return list(self.pages.results.values())
        return [result for result in self.results if not (result.is_absent and result.earlier)]

    def describe(self) -> list[str]:
        lines = [f"The gradebook is {self.gradebook}."] if self.gradebook else []
        if self.roster:
            lines.append(self.roster.describe())
        if self.feedback:
            pages, summary = self.feedback / PAGES, self.feedback / SUMMARY
            lines.append(f"The students' pages are in {pages}, and yours is {summary}.")
        return lines
