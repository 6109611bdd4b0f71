"""Whose each file is: by the names that Canvas and Moodle give, or else by folder or file name."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from d2lib.book.grading.archives import File
from d2lib.exercises import OWN_FILE

# As in smithbob_LATE_4021_98311_hw.ipynb. The second number counts up with every upload.
CANVAS = re.compile(
    r"(?:(?P<name>[\w-]*?)_)??(?P<late>LATE_|late_)?(?P<id>\d+|anon_\w{5})_"
    r"(?:(?P<upload>[1-9]\d\d+)_(?P<file>.+)|(?:text|link)\.html)"
)
# As in Bob Smith_4021_assignsubmission_file, which is a folder or the start of a file's name.
MOODLE = re.compile(r"(?P<name>.+?)_(?P<id>\d+)_assignsubmission_[a-z]+_?(?P<file>.*)")
SUFFIX = re.compile(r"(?i)\.(ipynb.*|zip)$")
# What browsers, Jupyter and people add to the name of a later version.
VERSION = re.compile(r"(?i)( ?\(\d+\)|[ _-]+(copy ?\d*|v\d+|final|new|old|fixed|solved))+$")
# These name the work, and not a student.
NOBODY = re.compile(
    r"(?i)((w(ee)?k|hw|homework|lab|assignment|exercises?|sheet|section|chapters?|projects?|late|"
    r"(re)?submissions?|handed.in|in|untitled|notebooks?|final|draft|copy|mine|my.book|solutions?|"
    r"answers?|work|archive|downloads)?[\s\d_.()-]*)"
)
MANY_NAMES = 3  # a folder with so many differently named notebooks is a class's, not a student's


@dataclass(frozen=True)
class Student:
    name: str
    id: str = ""

    @property
    def key(self) -> tuple[str, str]:
        return self.name.casefold(), self.id


@dataclass
class Submission:
    """All that one student handed in."""

    student: Student
    files: list[File] = field(default_factory=list)
    is_late: bool = False

    def modules_for(self, notebook: File) -> dict[str, Path]:
        """The student's Python files, under the names that `notebook` imports them by."""
        found, folder = {}, notebook.parts[:-1]
        for file in sorted((f for f in self.files if f.is_python), key=self.age_of):
            if file.parts[: len(folder)] == folder:
                *packages, name = map(own_name, file.parts[len(folder) :])
                # Canvas and browsers number a file that comes a second time.
                parts = [*packages, re.sub(r"(-\d+| ?\(\d+\))?\.py$", "", name)]
                is_taken = parts[0] in {*sys.stdlib_module_names, "d2lib", "mxnet", "numpy"}
                if all(map(str.isidentifier, parts)) and not is_taken and name != OWN_FILE:
                    found["/".join(parts) + ".py"] = file.path
        return found

    def age_of(self, file: File) -> float:
        """Larger for a newer file. Files that were copied or zipped together are of one age."""
        if all(map(_upload_of, self.files)):
            return _upload_of(file)
        return max(f.modified for f in self.files if f.modified <= file.modified + 60)


def find_student(student: Student, known: Iterable[Student]) -> Student | None:
    """By the id where both have one, and otherwise by a name that only one has."""
    found = [
        other
        for other in known
        if (other.id == student.id if other.id and student.id else other.key[0] == student.key[0])
    ]
    same = [other for other in found if other.key == student.key] or found
    return same[0] if len(same) == 1 else None


def own_name(name: str) -> str:
    """A file's name without what Canvas or Moodle put before it."""
    match = CANVAS.fullmatch(name) or MOODLE.fullmatch(name)
    return (match and match["file"]) or name


def _named_by_lms(file: File) -> re.Match[str] | None:
    for i, part in enumerate(file.parts[1:], 1):
        # Canvas's pattern could be anybody's, so it counts only at the top of a download.
        is_top = i == file.given or (i > file.given and "submissions" in file.parts[i - 1].lower())
        if match := MOODLE.fullmatch(part) or (is_top and CANVAS.fullmatch(part)):
            return match
    return None


def _upload_of(file: File) -> int:
    match = _named_by_lms(file)
    return int((match and match.groupdict().get("upload")) or 0)


def group_by_student(files: Sequence[File], chapters: Sequence[str]) -> list[Submission]:
    """`chapters` are the file names that were handed out, which are nobody's name."""
    submissions: dict[tuple[str, str], Submission] = {}
    plain = [file for file in files if not _named_by_lms(file)]
    names = _names_by_place(plain, files, chapters)
    for file in files:
        match = _named_by_lms(file)
        student = Student(match["name"] or match["id"], match["id"]) if match else names[file]
        submission = submissions.setdefault(student.key, Submission(student))
        submission.files.append(file)
        submission.is_late |= bool(match and match.groupdict().get("late"))
    # Python files that lie loose among the notebooks of a class are nobody's, and so are data.
    return [
        submission
        for _, submission in sorted(submissions.items())
        if submission.student.id or any(map(_is_work, submission.files))
    ]


def _is_work(file: File) -> bool:
    is_in_own_folder = len(file.parts) > file.given + 1
    is_export = file.name.lower().endswith((".pdf", ".docx", ".rar", ".7z"))
    return file.is_notebook or bool(file.problem) or (is_in_own_folder and is_export)


def _names_by_place(
    plain: Sequence[File], files: Sequence[File], chapters: Sequence[str]
) -> dict[File, Student]:
    """The first name on a file's path that can be a student's."""
    top = len(os.path.commonprefix([file.parts[: file.given] for file in files]))
    handed_out = re.compile("|".join(map(re.escape, sorted(chapters, key=len, reverse=True))), re.I)

    def person(part: str) -> str:
        name = VERSION.sub("", handed_out.sub("", SUFFIX.sub("", part))).strip(" _-")
        is_number = name.isdigit() and len(name) > 3  # a student's, where 07 is a chapter's
        return "" if NOBODY.fullmatch(name) and not is_number else name

    inside = defaultdict(set)
    for file in plain:
        if file.is_notebook and person(file.name):
            inside[file.parts[:-1]].add(person(file.name).casefold())
    # The folder that was given is a student's, if it has just one name among its notebooks.
    has_one_name = len(set().union(*inside.values())) == 1
    # Several numbers side by side are students too, where the path has no name for them.
    numbers = set(filter(str.isdigit, (SUFFIX.sub("", file.parts[top]) for file in plain)))

    def student_of(file: File) -> Student:
        parts = file.parts
        folders = [i for i in range(len(parts) - 1) if len(inside[parts[: i + 1]]) < MANY_NAMES]
        own = [len(parts) - 1] * (file.is_notebook or file.is_zip)
        below, given = [i for i in folders if i >= top], [i for i in folders if i == top - 1]
        is_theirs = has_one_name and not file.is_named
        order = below + (given + own if is_theirs else own + given)
        names = (person(parts[i]) for i in order)
        number, has_name = SUFFIX.sub("", parts[top]), any(person(parts[i]) for i in below + own)
        if len(numbers) > 1 and number in numbers and not has_name:
            return Student(number)
        return Student(next(filter(None, names), SUFFIX.sub("", parts[-1])))

    return {file: student_of(file) for file in plain}
