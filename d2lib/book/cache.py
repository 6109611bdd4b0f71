"""Keep each chapter's outputs until its code or the library changes."""

import hashlib
import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from d2lib.book.chapters import PACKAGE, code_cells
from d2lib.runtime.loading import cuda
from d2lib.runtime.loading.installing import installed


def digest_of(folder: Path, skip: Iterable[str] = ()) -> str:
    """A hash of the names and contents of the files in `folder`, but for the subfolders `skip`."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        if path.is_file() and parts[0] not in skip and "__pycache__" not in parts:
            digest.update(repr((parts, path.stat().st_size)).encode() + path.read_bytes())
    return digest.hexdigest()


class OutputCache:
    """One file a chapter, in `folder`. Prose is not part of the key, so editing it runs nothing."""

    def __init__(self, folder: Path, library: Path = PACKAGE, files: Iterable[Path] = ()) -> None:
        self.folder = folder
        self.environment = [
            digest_of(library, skip=("book", "chapters", "docs", "projects")),
            [(path.name, hashlib.sha256(path.read_bytes()).hexdigest()) for path in files],
            sys.version,  # the default text comes from the standard library
            os.environ.get("D2LIB_DATA"),
            installed("mxnet", cuda.BUILD, "numpy", "matplotlib"),
        ]

    def _key(self, notebook: NotebookNode) -> str:
        code = [cell.source for cell in code_cells(notebook)]
        return hashlib.sha256(json.dumps([self.environment, code]).encode()).hexdigest()

    def restore(self, name: str, notebook: NotebookNode) -> bool:
        """Put the stored outputs into `notebook`, if they are still current."""
        try:
            stored = json.loads((self.folder / f"{name}.json").read_bytes())
        except (FileNotFoundError, ValueError):  # none yet, or cut short by Ctrl-C
            return False
        if stored["key"] != self._key(notebook):
            return False
        for cell, outputs in zip(code_cells(notebook), stored["outputs"]):
            cell.outputs = nbformat.from_dict(outputs)
        return True

    def store(self, name: str, notebook: NotebookNode) -> None:
        outputs = [cell.outputs for cell in code_cells(notebook)]
        self.folder.mkdir(parents=True, exist_ok=True)
        stored = json.dumps({"key": self._key(notebook), "outputs": outputs})
        (self.folder / f"{name}.json").write_text(stored, "utf-8")
