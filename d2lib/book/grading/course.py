"""The exercises and chapters of a course, and which of them a handed-in notebook has."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from nbformat import NotebookNode

from d2lib.book.chapters import (
    chapter_paths,
    code_cells,
    companions,
    exercises_in,
    project_paths,
    select_chapters,
    title_of,
)
from d2lib.book.notebooks import read_notebook
from d2lib.exercises import OWN_FILE
from d2lib.exercises.finding import all_exercises, own_exercises
from d2lib.runtime.console import listed
from d2lib.runtime.errors import InputError

NAME_THEIR_FILE = "If those are your own exercises, name their file with --exercises."
ANSWER = re.compile(r"""\bcheck\(\s*["']([^"']+)["']\s*,\s*([\w.]+)\s*,?\s*\)""")


def answers_in(notebook: NotebookNode) -> dict[str, str]:
    """The name that each exercise's last `check` is given, even where that is commented out."""
    return dict(ANSWER.findall("\n".join(cell.source for cell in code_cells(notebook))))


class Course:
    """The book, and with an instructor's file of exercises, those and the chapters beside it."""

    def __init__(self, own_file: Path | None = None) -> None:
        self.exercises = all_exercises() | (own_exercises(own_file) if own_file else {})
        self.own_chapters: list[Path] = []
        self.files: dict[str, Path] = {}  # what a notebook finds in its folder
        if own_file and (folder := own_file.resolve().parent).name == "chapters":
            self.own_chapters, self.files = chapter_paths(folder.parent), companions(folder)
        self.files |= {OWN_FILE: own_file} if own_file else {}
        self.answers: dict[str, str] = {}  # for each exercise, its stub's name
        self.chapters = list(self._known_chapters())

    def _known_chapters(self) -> Iterator[tuple[str, str, list[str]]]:
        """The file name, title and exercises of each chapter."""
        for path in *self.own_chapters, *chapter_paths(), *project_paths():
            chapter = read_notebook(path)
            self.answers = answers_in(chapter) | self.answers
            yield path.stem, title_of(chapter), exercises_in(chapter)

    def assigned(self, assignment: str) -> list[str]:
        """The exercises of a chapter, or of a notebook that the instructor handed out."""
        path, book = Path(assignment), [*chapter_paths(), *project_paths()]
        if not path.is_file():
            matches = select_chapters([assignment], [*self.own_chapters, *book])
            path = next((match for match in matches if match in self.own_chapters), matches[0])
        names = exercises_in(chapter := read_notebook(path))
        self.answers |= answers_in(chapter)
        if not names:
            raise InputError(f"{path} checks no exercises, so it cannot be the assignment.")
        if unknown := [name for name in names if name not in self.exercises]:
            raise InputError(f"{path} checks {listed(unknown)}. {NAME_THEIR_FILE}")
        return names

    def due_in(
        self, name: str, notebook: NotebookNode, assigned: Sequence[str] | None = None
    ) -> list[str]:
        """The `assigned` exercises of the chapter that the file `name` is a copy of.

        Those that were deleted from the copy count too, and so do any others that it answers.
        """
        own = [exercise for exercise in exercises_in(notebook) if exercise in self.exercises]
        best, due = (False, 0, False), own
        for stem, title, names in self.chapters:
            likeness = title == title_of(notebook), len(set(names) & set(own)), stem in name
            if likeness > best:
                best, due = likeness, names
        if assigned is None:
            return due
        code = "\n".join(cell.source for cell in code_cells(notebook))
        defined = [] if due else re.findall(r"(?m)^(?:def|class) (\w+)", code)
        return [e for e in assigned if e in (*due, *own) or self.answers.get(e) in defined]
