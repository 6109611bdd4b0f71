"""The class list that Canvas or Moodle exports, and the file of marks that it imports again."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from d2lib.book.grading.results import Result
from d2lib.book.grading.sheets import Row, Sheet, earlier_sheet, number_in, read_sheet
from d2lib.book.grading.students import Student, Submission
from d2lib.runtime.console import listed, spreadsheet_text, warn
from d2lib.runtime.errors import InputError

WHOLE_NAME = "Student", "Full name", "Name"
FIRST_NAME, LAST_NAME = ("FirstName", "First name"), ("LastName", "Last name", "Surname")
LOGINS = "SIS Login ID", "SIS User ID", "Email address", "Username", "ID number"
# The names of the columns that hold an assignment's marks: Canvas's, and Moodle's two kinds.
ASSIGNMENT = re.compile(r"(?i).+ \(\d+\)|Grade|(?!.* total \(Real\)).+ \(Real\)")
NO_STUDENT = "Points Possible", "Student, Test", "Test Student"  # rows that Canvas adds


def _is_roster(sheet: Sheet) -> bool:
    has_name = any(sheet.find(*names) is not None for names in (WHOLE_NAME, LAST_NAME))
    return has_name or sheet.find("Identifier") is not None


def _words(name: str) -> list[str]:
    bare = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return re.findall(r"[^\W_]+", bare.casefold())


class Roster:
    """A gradebook export of Canvas or Moodle, or Moodle's grading worksheet."""

    def __init__(self, path: Path, column: str | None, encoding: str | None) -> None:
        sheet = read_sheet(path, encoding, _is_roster)
        if sheet is None:
            raise InputError(
                f"{path} has no column of names, such as Student or Full name. Export Canvas's "
                "gradebook, or the assignment's grading worksheet from Moodle, as CSV."
            )
        sheet.header = [name.strip() for name in sheet.header]
        self.path, self.sheet, self.column = path, sheet, _marks_column(path, sheet, column)
        self.upload = path.with_name(f"{path.stem}-graded.csv")
        self.rows = _students_in(sheet)
        possible = [row for row in sheet.rows if NO_STUDENT[0] in map(str.strip, row)]
        self.canvas_points = sheet.get(possible[0], self.column) if possible else ""
        self.has_strangers = False  # some work is by nobody on the list
        if not self.rows:
            raise InputError(f"{path} lists no students.")
        self._earlier_upload()

    def match(self, submissions: Sequence[Submission]) -> list[Submission]:
        """The submissions under the roster's names, and an empty one for each absent student."""
        known = {student: Submission(student) for student, _ in self.rows}
        strangers = []
        for submission in submissions:
            if student := self._find(submission.student):
                known[student].files += submission.files
                known[student].is_late |= submission.is_late
            else:
                strangers.append(submission)
        for student, row in self.rows:  # as in "Submitted for grading - 2 hours late"
            known[student].is_late |= bool(re.search(r"\blate\b", self.sheet.get(row, "Status")))
        if strangers:
            self.has_strangers = True
            warn(
                f"Not found in {self.path}, or found twice: "
                f"{listed((s.student.name for s in strangers), 50)}. {self.upload.name} lacks "
                "their marks, and gives no 0 to the absent. Name their work as the roster does."
            )
        return [*known.values(), *strangers]

    def _find(self, student: Student) -> Student | None:
        written, found = "".join(_words(student.name)), []
        for known, row in self.rows:
            words = _words(known.name)
            if known.id and student.id:  # a group's number may equal some student's
                is_same = known.id == student.id and (
                    student.name == student.id or any(word in written for word in words)
                )
            else:
                logins = [self.sheet.get(row, name).partition("@")[0] for name in LOGINS]
                names = ["".join(words[i:] + words[:i]) for i in range(len(words))]
                is_same = written in filter(None, [*names, *("".join(_words(x)) for x in logins)])
                is_same |= bool(known.id) and known.id == student.name
            found += [known] * is_same
        return found[0] if len(found) == 1 else None

    def _kept_columns(self) -> list[int]:
        """All but the other assignments' marks, which may have changed since the export."""
        sheet = self.sheet
        last = sheet.find("Section")  # Canvas has nothing but marks and notes after it
        is_others = re.compile(r".* \((Real|Percentage|Letter|Feedback)\)").fullmatch
        return [
            i
            for i, name in enumerate(sheet.header)
            if name == self.column or (not is_others(name) if last is None else i <= last)
        ]

    def _earlier_upload(self) -> Sheet:
        header = [self.sheet.header[i] for i in self._kept_columns()]
        return earlier_sheet(self.upload, lambda sheet: sheet.header == header)

    def _maximum(self, row: Row) -> str:
        """What the assignment is worth in the LMS, if the export says."""
        return self.canvas_points or self.sheet.get(row, "Maximum Grade")

    def describe(self) -> str:
        worth = self._maximum(self.rows[0][1])
        scale = f"scaled to its {worth} points" if number_in(worth) else "with unscaled points"
        return f"Import {self.upload}, which fills {self.column!r}, {scale}."

    def write_upload(self, results: Sequence[Result]) -> None:
        """The roster with this assignment's marks, scaled to the points that the LMS gives it."""
        sheet = replace(self.sheet, rows=[list(row) for row in self.sheet.rows], titles=[])
        before = self._earlier_upload()
        earlier = {student: before.get(row, self.column) for student, row in _students_in(before)}
        # A fresh export has what the teacher has changed in the LMS since the last import.
        is_fresh = bool(earlier) and self.path.stat().st_mtime > self.upload.stat().st_mtime
        graded = {result.student: result for result in results}
        for student, row in _students_in(sheet):
            result, maximum = graded.get(student), self._maximum(row)
            cells = [sheet.get(row, self.column), earlier.get(student, "")]
            cells = [cell for cell in cells if cell not in ("", "-")]  # Moodle's sign for no mark
            cell = "" if not cells else cells[0] if is_fresh else cells[-1]
            has_work = result and (result.marks or result.earlier)
            is_graded = result and result.marks
            if cell and (number_in(cell) is None or not is_graded):  # such as EX, for excused
                row[sheet.column(self.column)] = cell
            elif result and not (result.is_absent and not has_work and self.has_strangers):
                scale = (number_in(maximum) or result.possible) / (result.possible or 1)
                sheet.set(row, self.column, result.total * scale)
                if "," in maximum:  # Moodle reads numbers in the teacher's language
                    row[sheet.column(self.column)] = sheet.get(row, self.column).replace(".", ",")
            for names in WHOLE_NAME, FIRST_NAME, LAST_NAME:  # a student chooses their own
                if (i := sheet.find(*names)) is not None:
                    row[i] = spreadsheet_text(row[i])
        kept = self._kept_columns()
        header, *rows = ([row[i] for i in kept] for row in (sheet.header, *sheet.rows))
        Sheet(header, rows, separator=sheet.separator).write(self.upload)


def _students_in(sheet: Sheet) -> list[tuple[Student, Row]]:
    found = []
    for row in sheet.rows:
        in_parts = f"{sheet.get(row, *FIRST_NAME)} {sheet.get(row, *LAST_NAME)}".strip()
        # With anonymous marking, Moodle has only its "Participant 4021".
        name = sheet.get(row, *WHOLE_NAME) or in_parts or sheet.get(row, "Identifier")
        name = re.sub(r'^="(.*)"$', r"\1", name)  # as Canvas keeps a name from being a formula
        number = re.search(r"\d+", sheet.get(row, "ID", "Identifier"))
        # Where students have ids, a row without one is a total or a remark.
        if name and name not in NO_STUDENT and (number or sheet.find("ID", "Identifier") is None):
            found.append((Student(name, number[0] if number else ""), row))
    return found


def _marks_column(path: Path, sheet: Sheet, chosen: str | None) -> str:
    usual = [name for name in sheet.header if ASSIGNMENT.fullmatch(name)]
    if chosen is not None:
        exact = [name for name in sheet.header if name.casefold() == chosen.casefold()]
        bare = [name for name in usual if _words(chosen) == _words(name.rpartition(" (")[0])]
        found = exact or bare or [name for name in usual if chosen.casefold() in name.casefold()]
    elif not (found := usual):  # a plain list of names
        return sheet.header[sheet.column("Grade")]
    if len(found) != 1:
        raise InputError(
            f"Say with --column which column of {path} gets the marks: "
            f"{listed(map(repr, found or usual or sheet.header), 30)}."
        )
    return found[0]
