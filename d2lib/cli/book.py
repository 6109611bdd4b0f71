"""`d2lib chapters`, `projects`, `progress`, `build` and `slides`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from d2lib.runtime.console import listed, say
from d2lib.runtime.errors import D2libError, InputError

app = typer.Typer()


def _report(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise D2libError(
            f"This command needs {error.name}, from the extra `{extra}`. "
            f'Install d2lib again with it, as in: pip install ".[{extra}]"'
        ) from None


Folder = Annotated[Path, Argument(help="Where to put them. Existing files are kept.")]
Chosen = Annotated[
    list[str] | None, Argument(help="Only these, such as 7, bptt or P1.", show_default=False)
]
Hints = Annotated[bool, Option(help="Keep the exercises' hints.")]
Solved = Annotated[bool, Option("--solved", help="Write the solutions into the stubs.")]


def _hand_out(paths: list[Path], names: list[str] | None, folder: Path, **options: bool) -> None:
    from d2lib.book.chapters import select_chapters
    from d2lib.book.handouts import hand_out

    new, kept = hand_out(select_chapters(names or [], paths), folder.expanduser(), **options)
    others = [path.name for path in new if path.suffix != ".ipynb"]
    line = f"copied {len(new) - len(others)} notebooks to {folder}"
    line += f", with {listed(others, 20)}" if others else ""
    if kept:
        line += f", and kept {len(kept)} that were already there: {listed(p.name for p in kept)}"
    say(line)


@app.command()
def chapters(
    folder: Folder,
    chapter: Chosen = None,
    solutions: Annotated[bool, Option(help="Keep the worked solutions and answers.")] = True,
    hints: Hints = True,
    solved: Solved = False,
    course: Annotated[
        Path | None, Option("--from", help="A course's folder, which has its own chapters/.")
    ] = None,
) -> None:
    """Copy the book's notebooks, to work through them or to hand them out."""
    from d2lib.book.chapters import chapter_paths

    if not (paths := chapter_paths(course and course.expanduser())):
        raise InputError(f"There are no notebooks in {Path(course or '', 'chapters')}.")
    _hand_out(paths, chapter, folder, hints=hints, solutions=solutions, solved=solved)


@app.command()
def projects(
    folder: Folder, project: Chosen = None, hints: Hints = True, solved: Solved = False
) -> None:
    """Copy the projects' notebooks, in which you build whole systems step by step."""
    from d2lib.book.chapters import project_paths

    _hand_out(project_paths(), project, folder, hints=hints, solved=solved)


@app.command()
def progress(
    folder: Annotated[Path, Argument(help="The folder with your notebooks.")] = Path("."),
) -> None:
    """Show which exercises your saved notebooks have passed, and which are open."""
    from d2lib.book.progress import progress_report

    say(progress_report(folder.expanduser()))


@app.command()
def build(
    chapter: Annotated[
        list[str] | None, Argument(help="Run only these, such as 7 or bptt.", show_default=False)
    ] = None,
    out: Annotated[Path, Option(help="The site's folder.")] = Path("site"),
    timeout: Annotated[float, Option(help="Seconds that one chapter may take.")] = 600,
    strict: Annotated[bool, Option("--strict", help="Fail on warnings, too.")] = False,
    jobs: Annotated[
        int | None,
        Option(min=1, help="Chapters to run side by side. By default, one for each core."),
    ] = None,
) -> None:
    """Execute the chapters that changed, and write a static site: of ./chapters, or of the book."""
    with needs_extra("book"):
        from d2lib.book.building import build_book

        out = out.expanduser()
        print(
            build_book(
                chapter or [], out, seconds=timeout, strict=strict, jobs=jobs, report=_report
            )
        )


@app.command()
def slides(
    chapter: Annotated[str, Argument(help="Such as 7 or bptt, or the path of a notebook.")],
    out: Annotated[Path | None, Option(help="By default, the chapter's name with .html.")] = None,
    timeout: Annotated[float, Option(help="Seconds that the chapter may take.")] = 600,
    solutions: Annotated[bool, Option("--solutions", help="Add the solutions, folded.")] = False,
) -> None:
    """Execute a chapter, and write it as slides in one HTML file that needs no network."""
    with needs_extra("book"):
        from d2lib.book.slides.page import export_slides

        out = out and out.expanduser()
        say(str(export_slides(chapter, out, solutions=solutions, seconds=timeout, report=_report)))
