"""Executing, caching, copying and publishing. test_site.py looks at the pages."""

import os
import time
from pathlib import Path

import psutil
import pytest

from d2lib import D2libError, InputError
from d2lib.book.building import build_book, run_chapter
from d2lib.book.cache import OutputCache
from d2lib.book.chapters import chapter_paths, exercises_in, select_chapters
from d2lib.book.execution import NotebookError, execute
from d2lib.book.notebooks import read_notebook
from d2lib.book.publishing import publish


def test_a_chapter_runs_again_only_if_its_code_or_the_library_changed(notebook, tmp_path):
    library = tmp_path / "library"
    library.mkdir()
    (library / "model.py").write_text("1")
    code = "import os; open('litter', 'x'); print(os.getpid())"
    first, lines = notebook("# Title", code), []
    run_chapter("01_a", first, OutputCache(tmp_path / "cache", library), 60, lines.append)
    assert not Path("litter").exists()

    reworded = notebook("# Another title", "## And a section", code)
    run_chapter("01_a", reworded, OutputCache(tmp_path / "cache", library), 60, lines.append)
    assert lines[0].startswith("01_a: ran") and lines[1] == "01_a: unchanged"
    assert reworded.cells[2].outputs == first.cells[1].outputs
    assert int(first.cells[1].outputs[0].text) != os.getpid()

    assert not OutputCache(tmp_path / "cache", library).restore("01_a", notebook(code + ";"))
    (library / "model.py").write_text("2")
    assert not OutputCache(tmp_path / "cache", library).restore("01_a", reworded)


def test_a_failed_cell_names_chapter_and_cell_and_writes_no_site(notebook, tmp_path):
    notebook("# Title", "x = 0", "y = 1 / x\nprint(y)", path=tmp_path / "chapters/03_bad.ipynb")
    message = r"Chapter 03_bad failed in cell 3 \(`y = 1 / x`\): ZeroDivisionError"
    with pytest.raises(D2libError, match=message):
        build_book([], Path("site"), seconds=60, report=print, root=tmp_path)
    assert not Path("site").exists() and not Path("build/book/outputs").exists()


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_timeout_leaves_neither_the_kernel_nor_its_children(notebook):
    start = "import os, subprocess, time; print(os.getpid(), subprocess.Popen(['sleep', '99']).pid)"
    endless = notebook(start, "time.sleep(99)")
    with pytest.raises(NotebookError, match="time limit of 3 s") as caught:
        execute(endless, 3)
    assert caught.value.index == 1
    time.sleep(0.1)
    pids = endless.cells[0].outputs[0].text.split()
    assert [is_running(int(pid)) for pid in pids] == [False, False]


def write(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def contents(folder):
    return {path.name: path.read_text() for path in folder.glob("[!.]*")}


def test_publishing_replaces_only_what_a_build_wrote(tmp_path):
    out = write(tmp_path / "out", notes="mine")
    publish(write(tmp_path / "first", page="1", dropped="1"), out)
    publish(write(tmp_path / "second", page="2"), out)
    assert contents(out) == {"notes": "mine", "page": "2"}
    with pytest.raises(InputError, match="notes was not written by d2lib"):
        publish(write(tmp_path / "third", page="3", notes="3"), out)
    assert contents(out) == {"notes": "mine", "page": "2"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["99"], "no chapter '99'"),
        (["--out", "."], "index.html was not written by d2lib"),
        (["--out", "index.html"], "is a file"),
        (["--out", "build/book/html"], "the build's own files"),
        (["--timeout", "0"], "above 0"),
    ],
)
def test_build_refuses_before_any_work(cli, arguments, words):
    Path("index.html").write_text("mine")
    status, _, errors = cli("build", *arguments)
    assert status == 1 and words in errors and errors.count("\n") == 1
    assert os.listdir() == ["index.html"]


@pytest.mark.parametrize("name", ["5", "05", "bptt", "05_bptt", "chapters/05_bptt.ipynb"])
def test_a_chapter_has_several_names(name):
    chapters = [Path("05_bptt.ipynb"), Path("15_transformer.ipynb")]
    assert select_chapters([name], chapters) == chapters[:1]


def test_chapters_never_overwrites_a_learners_work(cli):
    first, second, *_ = chapter_paths()
    write(Path("mine"), **{first.name: "my work"})
    status, out, _ = cli("chapters", "mine")
    assert status == 0 and f"copied {len(chapter_paths()) - 1} " in out and "kept 1 " in out
    assert Path("mine", first.name).read_text() == "my work"
    assert Path("mine", second.name).read_bytes() == second.read_bytes()


def test_chapters_can_leave_out_the_solutions(cli):
    assert cli("chapters", "course/week 1", "--no-solutions")[0] == 0
    for chapter in chapter_paths():
        copy = Path("course/week 1", chapter.name)
        text = copy.read_text("utf-8")
        assert "<summary>Solution" not in text and "<summary>Hint" in text
        assert exercises_in(read_notebook(copy)) == exercises_in(read_notebook(chapter))
