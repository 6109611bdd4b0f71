"""Execute the chapters, and turn them into a static site."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import as_completed
from functools import partial
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock
from nbformat import NotebookNode

from d2lib.book.cache import OutputCache, digest_of
from d2lib.book.chapters import (
    PACKAGE,
    chapter_paths,
    companions,
    course_root,
    project_paths,
    select_chapters,
    title_of,
)
from d2lib.book.execution import NotebookError, execute, kernel_pool
from d2lib.book.notebooks import read_notebook
from d2lib.book.pages import write_pages
from d2lib.book.publishing import check_destination, publish
from d2lib.book.reference import write_reference
from d2lib.book.wheel import build_wheel
from d2lib.runtime.errors import D2libError, InputError, positive_number, whole_number
from d2lib.runtime.loading.tuning import threads_of_children, usable_cores

SITE_PACKAGES = ("sphinx", "myst-nb", "furo", "sphinx-copybutton", "sphinx-mathjax-offline")

WORK = Path("build/book")

Report = Callable[[str], None]


def build_book(
    names: Sequence[str],
    out: Path,
    *,
    seconds: float,
    report: Report,
    strict: bool = False,
    jobs: int | None = None,
    root: Path | None = None,
    work: Path = WORK,
) -> Path:
    """Run the chapters `names` (none means all), write the site to `out`, and return its index.

    Args:
        names: Chapters to run. The others appear with their cached outputs, or without any.
        out: The site's folder.
        seconds: The time limit of one chapter.
        report: Receives a line of progress at a time.
        strict: Fail on Sphinx's warnings, such as a broken link.
        jobs: How many chapters run side by side, on one thread each. By default, one for each core.
        root: The folder that holds `chapters/`, and perhaps `projects/` and `docs/`.
        work: Where the cache and the intermediate files go.
    """
    root = root or course_root()
    seconds = positive_number("The time limit", seconds)
    jobs = usable_cores() if jobs is None else whole_number("--jobs", jobs)
    tools = [version(package) for package in SITE_PACKAGES]  # a missing one shows before any work
    paths = chapter_paths(root) + project_paths(root)
    chosen = select_chapters(names, paths)
    check_destination(out)
    if out.resolve().is_relative_to(work.resolve()):
        raise InputError(f"{work} holds the build's own files. Name another folder with --out.")
    notebooks = {path: read_notebook(path) for path in paths}

    for path, notebook in notebooks.items():
        if not title_of(notebook):
            raise InputError(f"{path} has no title. Start it with a Markdown cell: # Title")

    work.mkdir(parents=True, exist_ok=True)
    files = companions(root / "chapters") | companions(root / "projects")
    with FileLock(work / "lock"):
        cache = OutputCache(work / "outputs", files=files.values())
        cached = {path for path in paths if cache.restore(path.stem, notebooks[path])}
        unrun = set(paths) - cached - set(chosen)
        # A chapter that runs alone may have all the threads.
        threads = threads_of_children(1) if min(jobs, len(set(chosen) - cached)) > 1 else {}
        run = partial(run_chapter, cache=cache, seconds=seconds, report=report, files=files)
        with kernel_pool(jobs) as submit:
            tasks = [partial(run, p.stem, notebooks[p], environment=threads) for p in chosen]
            for future in as_completed(map(submit, tasks)):
                future.result()

        source = work / "source"
        shutil.rmtree(source, ignore_errors=True)
        wheel = build_wheel(source / "extra" / "notebooks")
        write_pages(source, root, notebooks, unrun, wheel.name)
        write_reference(source / "api")
        warnings = _run_sphinx(work, repr([tools, digest_of(source), digest_of(PACKAGE)]), report)
        for warning in warnings:
            report(warning.removeprefix(f"{source.resolve()}{os.sep}"))
        if strict and warnings:
            raise D2libError(f"Sphinx gave {len(warnings)} lines of warnings, shown above.")
        publish(work / "html", out)
    return out / "index.html"


def run_chapter(
    name: str,
    notebook: NotebookNode,
    cache: OutputCache,
    seconds: float,
    report: Report,
    files: Mapping[str, Path] | None = None,
    environment: Mapping[str, str] | None = None,
) -> None:
    """Fill in the outputs of `notebook`, from the cache if it can."""
    if cache.restore(name, notebook):
        report(f"{name}: unchanged")
        return
    start = time.monotonic()
    try:
        execute(notebook, seconds, files=files, environment=environment)
    except NotebookError as error:
        first_line = notebook.cells[error.index].source.strip().partition("\n")[0]
        place = f"cell {error.index + 1} (`{first_line}`)"
        raise D2libError(f"Chapter {name} failed in {place}: {error.reason}") from None
    report(f"{name}: ran in {time.monotonic() - start:.0f} s")
    if reasons := [cell.metadata.skipped for cell in notebook.cells if "skipped" in cell.metadata]:
        report(f"{name}: {len(reasons)} cells were not run. {reasons[0]}")
    else:
        cache.store(name, notebook)


def _run_sphinx(work: Path, key: str, report: Report) -> list[str]:
    """Turn `work/source` into `work/html`, unless that was done for `key`. Returns the warnings.

    It always starts afresh: an incremental build keeps removed pages and forgets old warnings.
    """
    stamp, log, html = work / "html.key", work / "warnings.txt", work / "html"
    if not (html.is_dir() and log.exists() and stamp.exists() and stamp.read_text() == key):
        report("writing the site")
        stamp.unlink(missing_ok=True)
        for folder in html, work / "doctrees", work / "jupyter_execute":
            shutil.rmtree(folder, ignore_errors=True)
        command = [sys.executable, "-X", "utf8", "-m", "sphinx", "-q", "--no-color", "-b", "html"]
        command += ["-w", str(log), "-c", str(PACKAGE / "book"), "-d", str(work / "doctrees")]
        result = subprocess.run([*command, work / "source", html], capture_output=True)
        if result.returncode:
            report(result.stderr.decode(errors="replace"))
            raise D2libError("Sphinx failed, for the reason above.")
        stamp.write_text(key)
    return log.read_text("utf-8").splitlines()
