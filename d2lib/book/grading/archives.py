"""List the files in folders and zips, and unpack those that grading needs.

A name in a zip never becomes a path on disk. Each file is unpacked under a number, so neither
`../` nor a link can reach outside the scratch folder.
"""

import re
import time
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from shutil import copyfileobj

from d2lib.data.files import MAX_FILE_BYTES
from d2lib.runtime.errors import InputError

MOST_FILES, MOST_BYTES, MOST_NESTED = 50_000, 2_000_000_000, 3
# A damaged, encrypted or unusually packed zip raises any of these.
UNREADABLE = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError


@dataclass(frozen=True)
class File:
    parts: tuple[str, ...]  # its absolute path, in which a zip counts as a folder
    given: int  # how many of those parts name the folder or zip that the teacher gave
    label: str  # how the output names it
    path: Path  # where its bytes are, if it is a notebook or Python
    modified: float
    problem: str = ""  # why it could not be unpacked
    is_named: bool = False  # the teacher gave this very file

    @property
    def name(self) -> str:
        return self.parts[-1]

    @property
    def is_python(self) -> bool:
        return self.name.endswith(".py") and not self.problem

    @property
    def is_zip(self) -> bool:
        return self.name.lower().endswith(".zip")

    @property
    def is_notebook(self) -> bool:
        """Browsers and mail programs add a suffix of their own, as in bob.ipynb.json."""
        has_suffix = bool(re.search(r"(?i)\.ipynb(\.(json|txt)|-\d+| ?\(\d+\))?$", self.name))
        return not self.problem and (has_suffix or (self.is_named and not self.is_python))


def _is_litter(parts: Sequence[str]) -> bool:
    """Jupyter's checkpoints, and what macOS and Python leave behind."""
    return any(
        p.startswith(".") or p in ("__MACOSX", "__pycache__", "site-packages") for p in parts
    )


def list_files(paths: Sequence[Path], scratch: Path) -> list[File]:
    """Every file in `paths`, and in their folders and zips."""
    unpacker, found = _Unpacker(scratch), dict[tuple[str, ...], File]()
    for given in paths:
        if not given.exists():
            raise InputError(f"There is no file {given}.")
        is_folder, root = given.is_dir(), Path(given).resolve().parts
        for path in sorted(given.rglob("*")) if is_folder else [given]:
            below = path.relative_to(given).parts
            if not path.is_file() or _is_litter(below):
                continue
            file = File((*root, *below), len(root), str(path), path, path.stat().st_mtime)
            if not file.is_zip:
                inside = [file if is_folder else replace(file, given=len(root) - 1, is_named=True)]
            else:
                inside = unpacker.leniently(file, 1) if is_folder else unpacker.unpack(file, 1)
            found |= {file.parts: file for file in inside}
    return list(found.values())


class _Unpacker:
    def __init__(self, scratch: Path) -> None:
        self.places: Iterator[Path] = (scratch / str(number) for number in count())
        self.files_left, self.bytes_left = MOST_FILES, MOST_BYTES

    def leniently(self, archive: File, depth: int) -> list[File]:
        """One student's bad zip must not stop the class."""
        try:
            return self.unpack(archive, depth)
        except InputError as error:
            return [replace(archive, problem=str(error).replace(archive.label, archive.name))]

    def unpack(self, archive: File, depth: int) -> list[File]:
        if depth > MOST_NESTED:
            raise InputError(f"{archive.label} lies in too many zips. The limit is {MOST_NESTED}.")
        try:
            with zipfile.ZipFile(archive.path) as packed:
                members = self._members(archive, packed.infolist())
                files = [self._extract(packed, member, file) for member, file in members]
        except InputError:
            raise
        except UNREADABLE:
            raise InputError(f"{archive.label} is not a zip file, or is damaged.") from None
        # Once the outer zip is out, a student's inner one cannot use up its share of the limits.
        return [
            inner
            for file in files
            for inner in (
                self.leniently(file, depth + 1) if file.is_zip and not file.problem else [file]
            )
        ]

    def _members(
        self, archive: File, members: list[zipfile.ZipInfo]
    ) -> list[tuple[zipfile.ZipInfo, File]]:
        found = []
        for member in members:
            parts = [p for p in re.split(r"[/\\]", member.filename) if p not in ("", ".", "..")]
            if parts and not member.is_dir() and not _is_litter(parts):
                label, date = "/".join([archive.label, *parts]), (*member.date_time, 0, 0, -1)
                place = next(self.places), time.mktime(date)
                file = File((*archive.parts, *parts), archive.given, label, *place)
                if _is_needed(file) and member.file_size > MAX_FILE_BYTES:
                    limit = MAX_FILE_BYTES // 10**6
                    file = replace(file, problem=f"{file.name} is over the limit of {limit} MB.")
                found.append((member, file))
        # zipfile reads no more than the size that a member declares.
        size = sum(member.file_size for member, file in found if _is_needed(file))
        if len(found) > self.files_left or size > self.bytes_left:
            raise InputError(
                f"{archive.label} holds too much. The limits are {MOST_FILES:,} files in all, and "
                f"{MOST_BYTES // 10**9} GB of notebooks, Python files and zips."
            )
        self.files_left, self.bytes_left = self.files_left - len(found), self.bytes_left - size
        return found

    def _extract(self, packed: zipfile.ZipFile, member: zipfile.ZipInfo, file: File) -> File:
        if not _is_needed(file):
            return file
        try:
            with packed.open(member) as source, file.path.open("wb") as target:
                copyfileobj(source, target)
        except UNREADABLE:
            return replace(file, problem=f"{file.name} is damaged, or needs a password.")
        return file


def _is_needed(file: File) -> bool:
    return not file.problem and (file.is_notebook or file.is_python or file.is_zip)
