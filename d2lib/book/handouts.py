"""Copy chapters or projects for a learner, with or without their hints and solutions."""

import json
import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path, PurePosixPath
from typing import Any

from d2lib.book.chapters import (
    book_root,
    chapter_paths,
    companions,
    project_paths,
    read_json_notebook,
)
from d2lib.book.links import relinked
from d2lib.data.files import atomic_write, read_text
from d2lib.exercises import OWN_FILE
from d2lib.runtime.errors import InputError

FOLDED = r"(?is)\s*<details[^>]*>\s*<summary[^>]*>(<\w+>|[^\w<])*({}).*?</details>"


def hand_out(
    notebooks: Sequence[Path],
    folder: Path,
    *,
    hints: bool = True,
    solutions: bool = True,
    solved: bool = False,
) -> tuple[list[Path], list[Path]]:
    """Copy `notebooks` into `folder` with the files beside them, and the docs into `folder/docs`.

    With `solved`, the solutions stand in the stubs. Returns the new notebooks and companions, and
    those that were there. No file is replaced, except to link an untouched copy to the new ones.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the notebooks.")
    if solved and not solutions:
        raise InputError("--solved writes the solutions in, so it cannot go with --no-solutions.")
    before = {path.name for path in folder.glob("*.ipynb")}
    present = before | {path.name for path in notebooks}
    files = {path.name: _copy(path, present, hints, solutions, solved) for path in notebooks}
    for name, path in companions(notebooks[0].parent).items():
        files[name] = path.read_bytes()
        if name == OWN_FILE and not solutions:
            from d2lib.book.withholding import without_solutions  # this needs MXNet

            files[name] = without_solutions(path).encode()

    own_docs = notebooks[0].parent.parent / "docs"
    for page in filter(Path.is_file, (*own_docs.glob("[!.]*"), *book_root().glob("docs/[!.]*"))):
        _write_new(folder / "docs" / page.name, _copy(page, present))
    for page in (*chapter_paths(), *project_paths(), *book_root().glob("docs/*.md")):
        copy = folder / "docs" / page.name if page.suffix == ".md" else folder / page.name
        if before and present != before and copy.is_file():
            _link_to_new(page, copy, before, present)
    new = [folder / name for name, data in files.items() if _write_new(folder / name, data)]
    return new, [folder / name for name in files if folder / name not in new]


def _copy(
    path: Path, present: set[str], hints: bool = True, solutions: bool = True, solved: bool = False
) -> bytes:
    """A notebook or a page of the docs, for a folder in which these notebooks are `present`."""

    def flat(address: str, to_notebooks: str, to_docs: str) -> str | None:
        """JupyterLab opens nothing above the folder that it was started in, so links change."""
        name = PurePosixPath(address).name
        if name.endswith(".ipynb"):
            return to_notebooks + name if name in present else None
        return to_docs + name

    if path.suffix == ".md":
        return relinked(read_text(path), lambda address: flat(address, "../", "")).encode()
    if path.suffix != ".ipynb":
        return path.read_bytes()
    left_out = ["hint"] * (not hints) + ["solution", "answer"] * (not solutions)
    notebook = _without(left_out, path, solved)
    for cell in notebook["cells"]:
        text = cell["source"]
        if cell["cell_type"] == "markdown":
            text = relinked(text, lambda address: flat(address, "", "docs/"))
            text = text.replace("](../docs/", "](docs/")  # a course's own pages and pictures
        cell["source"] = text.splitlines(keepends=True)
    return (json.dumps(notebook, indent=1, ensure_ascii=False) + "\n").encode()


def _link_to_new(page: Path, copy: Path, before: set[str], present: set[str]) -> None:
    """Only a copy that is still, byte for byte, as it was handed out. So no work can be lost."""
    found = copy.read_bytes()
    for options in product([True, False], repeat=2):
        if found == _copy(page, before, *options):
            if (linked := _copy(page, present, *options)) != found:
                with atomic_write(copy) as file:
                    file.write(linked)
            return


def _without(left_out: Sequence[str], path: Path, solved: bool) -> dict[str, Any]:
    """The notebook at `path`, without its outputs and the folded parts that are `left_out`."""
    notebook = read_json_notebook(path)
    if solved:
        from d2lib.book.solutions import fill_in  # this needs MXNet

        fill_in(notebook["cells"])
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":  # an output may show the author's own answer at work
            cell.update(outputs=[], execution_count=None)
        elif left_out:
            cell["source"] = re.sub(FOLDED.format("|".join(left_out)), "", cell["source"])
    notebook["cells"] = [cell for cell in notebook["cells"] if cell["source"].strip()]
    return notebook


def _write_new(path: Path, data: bytes) -> bool:
    if path.exists():
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:  # half a notebook would be kept ever after
        file.write(data)
    return True
