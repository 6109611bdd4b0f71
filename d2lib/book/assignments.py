"""Which notebooks were handed in, who by, and which exercises are due in each."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from nbformat import NotebookNode

from d2lib.book.chapters import (
    book_root,
    chapter_paths,
    companions,
    exercises_in,
    project_paths,
    select_chapters,
    title_of,
)
from d2lib.book.notebooks import read_notebook
from d2lib.exercises import OWN_FILE
from d2lib.exercises.finding import all_exercises, own_exercises
from d2lib.runtime.console import listed, warn
from d2lib.runtime.errors import InputError

NAME_THEIR_FILE = "If those are your own exercises, name their file with --exercises."


def find_notebooks(paths: Iterable[Path]) -> list[Path]:
    """The files in `paths`, and the notebooks anywhere inside its folders."""
    found = []
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no file {path}.")
        files = [file for file in sorted(path.rglob("*")) if file.is_file()]
        files = [
            file
            for file in files
            if not any(part[0] == "." for part in file.relative_to(path).parts)
        ]
        # Browsers and mail programs add a suffix of their own, as in bob.ipynb.json.
        inside = [file for file in files if ".ipynb" in map(str.lower, file.suffixes)]
        if path.is_dir() and not inside:
            raise InputError(f"There are no notebooks in {path}.")
        if others := [file for file in files if file not in inside and not _was_handed_out(file)]:
            warn(f"Not graded, as they are not named .ipynb: {listed(others, 50)}")
        found += inside or [path]
    return list(dict.fromkeys(found))


def _was_handed_out(file: Path) -> bool:
    is_doc = file.parent.name == "docs" and (book_root() / "docs" / file.name).exists()
    return is_doc or file.name == OWN_FILE


class Course:
    """The book, and with an instructor's file of exercises, those and the chapters beside it."""

    def __init__(self, own_file: Path | None = None) -> None:
        self.exercises = all_exercises() | (own_exercises(own_file) if own_file else {})
        self.own_chapters: list[Path] = []
        self.files: dict[str, Path] = {}  # what a notebook finds in its folder
        if own_file and (folder := own_file.resolve().parent).name == "chapters":
            self.own_chapters, self.files = chapter_paths(folder.parent), companions(folder)
        self.files |= {OWN_FILE: own_file} if own_file else {}
        self.chapters = list(self._known_chapters())

    def _known_chapters(self) -> Iterator[tuple[str, str, list[str]]]:
        """The file name, title and exercises of each chapter."""
        for path in *self.own_chapters, *chapter_paths(), *project_paths():
            chapter = read_notebook(path)
            yield path.stem, title_of(chapter), exercises_in(chapter)

    def assigned(self, assignment: str) -> list[str]:
        """The exercises of a chapter, or of a notebook that the instructor handed out."""
        path, book = Path(assignment), [*chapter_paths(), *project_paths()]
        if not path.is_file():
            matches = select_chapters([assignment], [*self.own_chapters, *book])
            path = next((match for match in matches if match in self.own_chapters), matches[0])
        names = exercises_in(read_notebook(path))
        if not names:
            raise InputError(f"{path} checks no exercises, so it cannot be the assignment.")
        if unknown := [name for name in names if name not in self.exercises]:
            raise InputError(f"{path} checks {listed(unknown)}. {NAME_THEIR_FILE}")
        return names

    def due_in(self, path: Path, notebook: NotebookNode) -> list[str]:
        """All exercises of the chapter that `notebook` is a copy of, even those deleted from it."""
        own = [name for name in exercises_in(notebook) if name in self.exercises]
        best, due = (False, 0, False), own
        for stem, title, names in self.chapters:
            likeness = title == title_of(notebook), len(set(names) & set(own)), stem in path.stem
            if likeness > best:
                best, due = likeness, names
        return due


def students_of(due: Mapping[Path, Sequence[str]], given: Sequence[Path]) -> dict[Path, str]:
    """Each notebook's student: the folder that it lies in, or else its file's name.

    Nobody hands in an exercise twice, so the reading is chosen that has the fewest such clashes.
    Notebooks that still clash are not merged: each is named by its own path.
    """
    folders = [path.absolute() if path.is_dir() else path.absolute().parent for path in given]
    top = Path(os.path.commonpath([os.path.normpath(folder) for folder in folders]))
    places = {path: Path(os.path.relpath(path, top)) for path in due}

    def stem(name: str) -> str:
        return re.sub(r"(?i)\.ipynb.*", "", name)

    def clashing(students: Mapping[Path, str]) -> set[Path]:
        handed_in = defaultdict(list)
        for path, student in students.items():
            for name in due[path]:
                handed_in[student, name].append(path)
        return {path for paths in handed_in.values() if paths[1:] for path in paths}

    by_folder = {path: stem(place.parts[0]) for path, place in places.items()}
    by_file = {path: stem(place.name) for path, place in places.items()}
    students = min(by_folder, by_file, key=lambda reading: len(clashing(reading)))
    if twice := sorted(clashing(students)):
        warn(f"These have a student's exercises twice, so each gets its own row: {listed(twice)}")
    return students | {path: places[path].as_posix() for path in twice}
