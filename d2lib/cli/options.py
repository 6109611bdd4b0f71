"""The options that several commands share."""

import csv
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from d2lib.runtime.errors import InputError

Folder = Annotated[Path, Argument(help="The folder of a saved run.")]
RunOrModel = Annotated[
    str, Argument(metavar="RUN", help="A saved run, or a pretrained model's name or folder.")
]
OwnModel = Annotated[str | None, Option(help="For a run of your own model, its FILE.py:FUNCTION.")]
Encoding = Annotated[str | None, Option(help="The file's encoding, if it is not UTF-8.")]
Device = Annotated[str | None, Option(help="cpu or gpu. By default a GPU if there is one.")]
Header = Annotated[bool | None, Option(help="Whether the first row names the columns.")]
Columns = Annotated[
    str | None,
    Option(help="A text's column and its translation's or label's: names, or from 1 as in 2,4."),
]


def column_choice(columns: str | None) -> list[int | str] | None:
    """`--columns 2,stars` as the library takes it, [1, "stars"]."""
    if columns is None:
        return None
    parts = [part.strip() for part in next(csv.reader([columns]), [])]
    if len(parts) != 2 or any(re.fullmatch(r"0*|-\d+", part) for part in parts):
        raise InputError(
            f"--columns takes two names, or two numbers from 1 on, such as 2,4, not {columns!r}."
        )
    return [int(part) - 1 if part.isdecimal() else part for part in parts]


def require_new(*paths: Path | None) -> None:
    for path in paths:
        if path and path.expanduser().exists():
            raise InputError(f"{path} already exists, and is never overwritten.")


def context(device: str | None) -> Any:
    """`--device` as the library's `ctx`. This loads MXNet."""
    from d2lib.runtime.engine.contexts import device_context

    return device_context(device)
