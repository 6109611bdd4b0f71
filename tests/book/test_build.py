"""Executing, caching, copying and publishing. test_site.py looks at the pages."""

import os
import socket
import time
import zipfile
from pathlib import Path

import psutil
import pytest

from d2lib import D2libError, InputError
from d2lib.book.building import build_book, run_chapter
from d2lib.book.cache import OutputCache
from d2lib.book.chapters import chapter_paths, select_chapters
from d2lib.book.execution import NotebookError, execute
from d2lib.book.pages import write_pages
from d2lib.book.publishing import publish
from d2lib.book.wheel import build_wheel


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


def test_chapters_run_side_by_side_on_one_thread_each_and_an_error_ends_all(
    notebook, tmp_path, monkeypatch
):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    note = f"import os, pathlib, time; note = pathlib.Path({str(tmp_path / 'note')!r})"
    endless = "note.write_text(f'{os.getpid()} {os.environ[\"OMP_NUM_THREADS\"]}'); time.sleep(600)"
    waiting = "while not (note.exists() and note.read_text()): time.sleep(0.05)"
    notebook("# A", note, endless, path=tmp_path / "chapters/01_a.ipynb")
    notebook("# B", note, waiting, "1 / 0", path=tmp_path / "chapters/02_b.ipynb")
    with pytest.raises(D2libError, match="02_b failed in cell 4"):
        build_book([], Path("site"), seconds=120, report=print, root=tmp_path, jobs=2)
    pid, threads = map(int, (tmp_path / "note").read_text().split())
    assert threads == 1 and not psutil.pid_exists(pid)


def test_without_a_download_its_cells_are_marked_and_the_rest_runs(notebook, tmp_path):
    # This data set is on a port of this machine that nothing serves.
    failing = """from d2lib.data import downloads
downloads.DOWNLOADS["x"] = downloads.Download("x.txt", "http://127.0.0.1:{}/x", "md5:0", "y")
path = downloads.fetch("x")"""
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        cells = "# Title", failing.format(unserved.getsockname()[1]), "path", "## Next", "1 + 1"
        chapter, lines = notebook(*cells), []
        for cell in chapter.cells[1:3]:
            cell.metadata.tags = ["download"]
        run_chapter("01_a", chapter, OutputCache(tmp_path / "cache"), 120, lines.append)
    assert "2 cells were not run. Cannot download 'x'" in lines[1]
    assert not (tmp_path / "cache").exists()
    assert chapter.cells[4].outputs[0].data["text/plain"] == "2"
    notebook(*cells, path=(path := tmp_path / "chapters/01_a.ipynb"))
    write_pages(tmp_path / "pages", tmp_path, {path: chapter}, (), "")
    page = (tmp_path / "pages/chapters/01_a.ipynb").read_text("utf-8")
    assert page.count("was not run") == 1


def test_the_wheel_holds_the_book_and_the_import_hook(tmp_path):
    with zipfile.ZipFile(build_wheel(tmp_path)) as wheel:
        names = set(wheel.namelist())
    assert {f"d2lib/chapters/{path.name}" for path in chapter_paths()} < names
    assert sum(name.startswith("d2lib/projects/P") for name in names) == 4
    assert {"d2lib_startup.pth", "d2lib/pyproject.toml", "d2lib/data/shipped/sunspots.csv"} < names
    assert not any("__pycache__" in name for name in names)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_timeout_leaves_neither_the_kernel_nor_its_children(notebook):
    start = """import os, subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(99)"])
print(os.getpid(), child.pid)"""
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


@pytest.mark.parametrize("name", ["A", "a", "speed", "A_speed"])
def test_so_has_an_appendix(name):
    assert [path.stem for path in select_chapters([name], chapter_paths())] == ["A_speed"]
