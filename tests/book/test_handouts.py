"""`d2lib chapters`, `projects` and `progress`."""

import re
from pathlib import Path

import nbformat

from d2lib.book.chapters import book_root, chapter_paths, exercises_in, project_paths
from d2lib.book.notebooks import read_notebook
from d2lib.exercises.statuses import NO_MARK


def test_chapters_never_overwrites_a_learners_work(cli):
    first, second, *_ = chapter_paths()
    Path("mine").mkdir()
    Path("mine", first.name).write_text("my work")
    status, out, _ = cli("chapters", "mine")
    assert status == 0 and f"copied {len(chapter_paths()) - 1} " in out and "kept 1 " in out
    assert Path("mine", first.name).read_text() == "my work"
    assert Path("mine", second.name).read_text("utf-8") == second.read_text("utf-8").replace(
        "../docs", "docs"
    )


def test_every_link_works_in_the_folder_that_jupyterlab_serves(cli):
    """That is the project's folder for `make lab`, and the copy after `d2lib chapters`."""
    cli("chapters", "mine")
    cli("projects", "mine")
    for root, chapters in (book_root(), "[cp]*/*.ipynb"), (Path("mine").resolve(), "*.ipynb"):
        pages = [*root.glob(chapters), *root.glob("docs/*.md")]
        links = [(page, link) for page in pages for link in local_links(page)]
        assert len(links) > 100
        assert {"11_adam", "P2_optimizers"} <= {
            page.stem for page, link in links if re.search("P2_|11_adam", link)
        }
        for page, link in links:
            target = (page.parent / link).resolve()
            assert target.is_file() and target.is_relative_to(root), (page.name, link)


def local_links(page):
    if page.suffix == ".md":
        text = page.read_text("utf-8")
    else:
        text = "\n".join(c.source for c in read_notebook(page).cells if c.cell_type == "markdown")
    prose = re.sub(r"(?s)(`+).*?\1|\$.*?\$", "", text)
    return re.findall(r"\]\((?!https?:)([^)#]+)", prose)


def test_chapters_can_leave_out_the_solutions(cli):
    assert cli("chapters", "course/week 1", "--no-solutions")[0] == 0
    for chapter in chapter_paths():
        copy = Path("course/week 1", chapter.name)
        text = copy.read_text("utf-8")
        assert not re.search("<summary>(Solution|Answer)", text) and "<summary>Hint" in text
        assert not re.search(r"\b(worked|the|a) solution\b", text)
        assert exercises_in(read_notebook(copy)) == exercises_in(read_notebook(chapter))


def test_chosen_chapters_go_without_hints_and_with_no_dead_link(cli):
    assert cli("chapters", "week", "6", "bptt", "--no-solutions", "--no-hints")[0] == 0
    assert cli("projects", "week", "P1")[0] == 0
    notebooks = sorted(Path("week").glob("*.ipynb"))
    assert [path.stem[:2] for path in notebooks] == ["06", "07", "P1"]
    assert "<details>" not in notebooks[0].read_text("utf-8") + notebooks[1].read_text("utf-8")
    assert "07_bptt.ipynb" in local_links(notebooks[0])
    for page in *notebooks, *Path("week/docs").glob("*.md"):
        assert all((page.parent / link).is_file() for link in local_links(page)), page


def test_the_answer_key_earns_full_marks(cli):
    assert cli("chapters", "key", "6", "--solved")[0] == 0
    [path] = Path("key").glob("*.ipynb")
    assert "NotImplementedError" not in path.read_text("utf-8")
    count = len(exercises_in(read_notebook(path)))
    assert f": {count}/{count}\n" in cli("grade", path, "--seed", 3)[1]


def save_verdicts(path, **verdicts):
    notebook = nbformat.read(path, 4)
    for cell in notebook.cells:
        for name, verdict in verdicts.items():
            if cell.cell_type == "code" and f'check("{name}"' in cell.source:
                cell.outputs = [nbformat.v4.new_output("stream", text=f"{name}: {verdict}\n")]
    nbformat.write(notebook, path)


def test_progress_reads_the_saved_verdicts(cli, notebook):
    cli("chapters", "mine", "1", "7")
    cli("projects", "mine/projects")
    assert "passed 0 of" in cli("progress", "mine")[1]
    project = next(Path("mine/projects").glob("P1*"))
    first, second, *_ = exercises_in(read_notebook(project))
    save_verdicts(project, **{first: "borrowed. Later", second: "passed all 3 cases."})
    save_verdicts(
        "mine/07_bptt.ipynb",
        grad_clipping="passed all 8 cases.",
        power_iteration="failed 1 of 4 cases.",
        carry_gradient_back=f"passed all 4 cases. {NO_MARK}",
    )
    notebook("# Copy", 'd2l.check("grad_clipping", f)', path=Path("mine/stale copy.ipynb"))
    notebook("# Ours", 'd2l.check("own", f)', path=Path("mine/week1.ipynb"))
    Path("mine/cut.ipynb").write_text("{")
    status, out, errors = cli("progress")
    bptt, project_line, waiting, total = out.splitlines()
    assert status == 0 and "cut.ipynb" in errors
    assert re.match(r"07_bptt +1/\d +failed: carry_gradient_back, power_iteration", bptt)
    assert f"borrowed: {first}; open: " in project_line
    assert waiting.startswith("Not started: 1, 2, 3, 4, 5, 6, 8,") and waiting.endswith("P4, week1")
    count = sum(len(exercises_in(read_notebook(p))) for p in chapter_paths() + project_paths())
    assert total == f"You have passed 2 of {count + 1}, and borrowed 1."
    assert "not a folder" in cli("progress", "nowhere")[2]
