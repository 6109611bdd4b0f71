"""A page of feedback for each student, and a summary of the class for the teacher."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from html import escape
from pathlib import Path

from d2lib.book.grading.marking import Mark, one_line
from d2lib.book.grading.results import Result, Weights
from d2lib.book.grading.students import Student, find_student
from d2lib.data.files import atomic_write, read_text
from d2lib.exercises.statuses import FAILED
from d2lib.runtime.console import printable
from d2lib.runtime.errors import InputError

# The students' pages have a folder of their own, so that the summary is not sent along with them.
PAGES, SUMMARY, RECORD = "students", "summary.html", "marks.json"
START = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { max-width: 48rem; margin: 2rem auto; padding: 0 1rem; font: 1rem/1.5 system-ui, sans-serif; }
body, pre { overflow-wrap: anywhere; }
table { border-collapse: collapse; }
td, th { padding: 0.25rem 1.2rem 0.25rem 0; border-bottom: 1px solid #ccc; text-align: left; }
table { overflow-wrap: break-word; }
td { vertical-align: top; }
pre { padding: 0.8rem; background: #f4f4f4; white-space: pre-wrap; }
h2 { margin-top: 2rem; font-size: 1.2rem; }
</style>"""


class Feedback:
    """A folder of pages. It keeps a record of them, so that a later grading can add to it."""

    def __init__(self, folder: Path, weights: Weights) -> None:
        self.folder, self.results = folder, dict[str, Result]()  # by the names of their pages
        if (folder / RECORD).is_file():
            self.results = _read_record(folder / RECORD, weights)
        elif folder.exists() and (not folder.is_dir() or any(folder.glob("[!.]*"))):
            raise InputError(f"{folder} holds other things than feedback. Name a new folder.")

    def add(self, result: Result) -> None:
        pages = {earlier.student: page for page, earlier in self.results.items()}
        known = find_student(result.student, pages)
        if known and result.is_absent:
            return
        page = pages[known] if known else self._new_name(result.student)
        if known:  # what was not handed in again keeps its mark
            result.marks = self.results[page].marks | result.marks
            result.marks = {n: m for n, m in result.marks.items() if _stands(m, result)}
        self.results[page] = result
        (self.folder / PAGES).mkdir(parents=True, exist_ok=True)
        record = {page: asdict(result) for page, result in self.results.items()}
        _write(self.folder / RECORD, json.dumps(record, indent=1))
        _write(self.folder / PAGES / page, student_page(result))
        _write(self.folder / SUMMARY, summary_page(list(self.results.values())))

    def _new_name(self, student: Student) -> str:
        stem = re.sub(r"[\W_]+", "-", f"{student.name[:60]} {student.id}").strip("-").lower()
        names = (f"{stem}-feedback{n if n > 1 else ''}.html" for n in range(1, 10**6))
        return next(name for name in names if name not in self.results).lstrip("-")


def _stands(mark: Mark, result: Result) -> bool:
    """An old mark gives way to points that the teacher has since changed in the gradebook."""
    points = mark.score * result.weights[mark.exercise]
    return result.earlier.get(mark.exercise, points) == points


def _read_record(path: Path, weights: Weights) -> dict[str, Result]:
    results = {}
    try:
        for page, fields in json.loads(read_text(path)).items():
            if fields["weights"].keys() != weights.keys():
                raise KeyError(page)
            marks = {name: Mark(**mark) for name, mark in fields["marks"].items()}
            parts = {"student": Student(**fields["student"]), "marks": marks, "weights": weights}
            results[Path(page).name] = Result(**fields | parts)
    except (ValueError, TypeError, LookupError, AttributeError):
        raise InputError(
            f"{path.parent} holds the feedback on other exercises. Name a new folder."
        ) from None
    return results


def _write(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode("utf-8", "backslashreplace"))


def _tag(name: str, text: object) -> str:
    """Every word on a page passes through here, so that a student's text stays text."""
    return f"<{name}>{escape(printable(str(text)))}</{name}>"


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["".join(_tag("th", cell) for cell in header)]
    lines += ["".join(_tag("td", cell) for cell in row) for row in rows]
    return "<table>" + "\n".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def student_page(result: Result) -> str:
    """Each exercise's mark, and for each 0 what the check found. It has no solution."""
    title, marks = f"Feedback for {result.student.name}", list(map(result.mark_of, result.weights))
    late = " The work was handed in late, which this total leaves aside." * result.is_late
    parts = [START, _tag("title", title), _tag("h1", title)]
    parts.append(_tag("p", f"You have {result.total:g} of {result.possible:g} points.{late}"))
    parts += [_tag("p", note) for note in result.notes]
    rows = [
        (
            m.exercise,
            f"{result.points_of(m.exercise):g} of {result.weights[m.exercise]:g}",
            m.status,
        )
        for m in marks
    ]
    parts.append(_table(["Exercise", "Points", "Result"], rows))
    for mark in (mark for mark in marks if not mark.score and result.marks):
        parts.append(_tag("h2", mark.exercise))
        parts.append(_tag("pre", mark.report) if mark.report else _tag("p", mark.note))
    return "\n".join(parts)


def _tally(results: Sequence[Result]) -> list[tuple[str, int, list[tuple[str, int]]]]:
    """For each exercise: how many passed, and the commonest reasons of the others."""
    found = []
    for name in results[0].weights:
        marks = [result.mark_of(name) for result in results if not result.is_absent]
        reasons = Counter(m.note if m.status == FAILED else m.status for m in marks if not m.score)
        found.append((name, sum(mark.score for mark in marks), reasons.most_common(3)))
    return found


def _headline(results: Sequence[Result]) -> str:
    present = [result for result in results if not result.is_absent]
    mean = sum(result.total for result in present) / (len(present) or 1)
    return (
        f"{len(present)} of {len(results)} students handed in, {sum(r.is_late for r in present)} "
        f"of them late. Their mean is {mean:.1f} of {results[0].possible:g} points."
    )


def summary_text(results: Sequence[Result]) -> str:
    lines, width = [_headline(results)], max(map(len, results[0].weights), default=0)
    for name, passed, reasons in _tally(results):
        lines.append(f"  {name:{width}}  {passed} passed")
        lines += [f"      {count} x {reason}" for reason, count in reasons]
    return "\n".join(map(one_line, lines))


def summary_page(results: Sequence[Result]) -> str:
    title = "The class"
    parts = [START, _tag("title", title), _tag("h1", title), _tag("p", _headline(results))]
    for name, passed, reasons in _tally(results):
        parts.append(_tag("h2", f"{name}: {passed} passed"))
        if reasons:
            parts.append(_table(["Students", "Why not"], [(n, why) for why, n in reasons]))
    rows = [
        (r.student.name, f"{r.total:g}", " ".join(["Late."] * r.is_late + r.notes)) for r in results
    ]
    return "\n".join([*parts, _tag("h2", "Students"), _table(["Student", "Points", "Notes"], rows)])
