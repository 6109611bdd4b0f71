"""Texts from wherever a user keeps them: files, folders, or standard input."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from d2lib.data.files import STANDARD_INPUT, Source, read_standard_input, require_size
from d2lib.data.texts.cleaning import clean_text
from d2lib.data.texts.corpus import TEXTS, load_text
from d2lib.runtime.console import listed, warn
from d2lib.runtime.errors import InputError

Sources = Source | Sequence[Source]

NAMES = (*TEXTS, STANDARD_INPUT)  # the sources that are not paths
TEXT_SUFFIXES = (".txt", ".text", ".md", ".rst")


def load_texts(
    sources: Sources, *, encoding: str | None = None, as_written: bool = False
) -> list[str]:
    """`load_text` of each source. A folder stands for its text files, and "-" for standard input.

    A file that is named twice is read once.
    """
    found: dict[Source, Source] = {}
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        if source in NAMES:
            found[source] = source
        else:
            path = Path(source).expanduser()
            for file in text_files(path) if path.is_dir() else [path]:
                found.setdefault(file.resolve(), file)
    if not found:
        raise InputError("Name at least one source.")
    if len(found) > 1:
        files = (file for file in found if isinstance(file, Path) and file.exists())
        require_size("All the files together, the text", sum(file.stat().st_size for file in files))
    texts, size = [], 0
    for source in found.values():
        if source == STANDARD_INPUT:
            text = read_standard_input(encoding)
            texts.append(text if as_written else clean_text(text, "Standard input"))
        else:
            texts.append(load_text(source, encoding=encoding, as_written=as_written))
        require_size("The text", size := size + len(texts[-1]))  # packed files have grown by now
    return texts


def text_files(folder: Path) -> list[Path]:
    """The `.txt`, `.md` and like files in `folder` and below it, in the order of their names."""
    files = sorted(visible_files(folder), key=lambda file: file.parts)
    texts = [f for f in files if f.name.lower().removesuffix(".gz").endswith(TEXT_SUFFIXES)]
    if not texts:
        raise InputError(
            f"{folder} holds no file whose name ends in {', '.join(TEXT_SUFFIXES)}. "
            f"Name other files one by one, as in {folder / '*.py'}."
        )
    if others := sorted(set(files).difference(texts)):
        warn(f"{folder}: left out {listed(file.name for file in others)}, not named as texts.")
    return texts


def visible_files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    for place, folders, names in os.walk(folder, onerror=refuse):
        # Editors and archivers leave copies in hidden folders, as Jupyter does of every file.
        folders[:] = [name for name in folders if not name.startswith((".", "__"))]
        if "checkpoint.zip" not in names:  # a run is no part of the data
            yield from (Path(place, name) for name in names if not name.startswith((".", "~$")))
