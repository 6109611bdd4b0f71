"""What must hold for every chapter, short of executing it."""

import ast
import builtins
import re
import symtable
from collections import Counter

import nbformat
import pytest

from d2lib.book.chapters import CHECK_CALL, chapter_paths, exercises_in, project_paths
from d2lib.book.linking import entry_of
from d2lib.book.slicing import Program
from d2lib.book.solutions import PRINTED, fill_in, stubs_in
from d2lib.data.downloads import DOWNLOADS
from d2lib.exercises import checking
from d2lib.exercises.finding import all_exercises

CHAPTERS = {path.stem: nbformat.read(path, 4) for path in chapter_paths()}
STUBS = [
    pytest.param(notebook, i, name, id=f"{stem}-{name}")
    for stem, notebook in CHAPTERS.items()
    for i, cell in enumerate(notebook.cells)
    if cell.cell_type == "code" and "raise NotImplementedError" in cell.source
    for name in CHECK_CALL.findall(cell.source)
]
PROJECTS = {path.stem: nbformat.read(path, 4) for path in project_paths()}
NOTEBOOKS = CHAPTERS | PROJECTS


def imports_of(notebook):
    """A namespace with all that the chapter imports."""
    namespace = {"__name__": "chapter"}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            for node in ast.parse(re.sub(r"(?m)^%.*", "", cell.source)).body:
                if isinstance(node, ast.Import | ast.ImportFrom):
                    exec(ast.unparse(node), namespace)
    return namespace


@pytest.mark.parametrize(("notebook", "index", "name"), STUBS)
def test_the_stub_is_not_attempted_and_the_printed_solution_passes(
    notebook, index, name, monkeypatch
):
    verdicts = []
    monkeypatch.setattr(checking, "listeners", [lambda answer, verdict: verdicts.append(verdict)])
    monkeypatch.setattr(checking, "seeds", [0, 1, 2])
    stub, folded = notebook.cells[index : index + 2]
    assert folded.cell_type == "markdown"
    assert "<details><summary>Hint</summary>\n\n" in folded.source
    assert folded.source.count("<details>") == folded.source.count("\n\n</details>")

    namespace = imports_of(notebook)
    exec(stub.source, namespace)
    exec(PRINTED.search(folded.source)[1], namespace)
    exec(ast.unparse(ast.parse(stub.source).body[-1]), namespace)
    assert [(v.name, v.status) for v in verdicts] == [
        (name, "not attempted"),
        (name, "passed"),
    ], verdicts[-1].report


@pytest.mark.parametrize("stem", CHAPTERS)
def test_a_chapter_has_a_title_and_no_outputs(stem):
    notebook = CHAPTERS[stem]
    nbformat.validate(notebook)
    assert notebook.cells[0].source.startswith("# ")
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code)


def code_lines(source):
    """Without comments, docstrings or blank lines, and with one statement on each line."""
    code = "".join(ast.unparse(ast.parse(source)).split('"""')[::2])
    return [line.strip() for line in code.splitlines() if line.strip()]


@pytest.mark.parametrize("stem", CHAPTERS)
def test_a_chapter_has_three_new_exercises_a_substantial_one_and_one_on_paper(stem):
    cells = CHAPTERS[stem].cells
    solutions = [code_lines(code) for _, _, code in stubs_in(cells)]
    assert len(solutions) >= 3 and max(map(len, solutions)) >= 10
    printed = {line for cell in code_of(stem) for line in code_lines(cell.source)}
    for lines in solutions:
        assert not printed.issuperset(line for line in lines if not line.startswith("def "))
    on_paper = r"(?s)### Pencil and paper\n.*<details><summary>Answer</summary>\n\n.*</details>"
    assert any(re.search(on_paper, cell.source) for cell in cells)


@pytest.mark.parametrize("stem", CHAPTERS)
def test_grading_the_solutions_runs_none_of_the_chapters_own_work(stem):
    notebook = nbformat.from_dict(CHAPTERS[stem])
    fill_in(notebook.cells)
    program = Program(cell.source for cell in notebook.cells if cell.cell_type == "code")
    kept = [program.statements[i] for i in program.slice(program.checks_of(exercises_in(notebook)))]
    assert [s.source for s in kept if not (s.is_definition or s.is_constant or s.checks)] == []


@pytest.mark.parametrize("stem", CHAPTERS)
def test_an_untouched_chapter_earns_no_mark(stem):
    """A chapter may demonstrate `check`, but a grade goes by the last check of each exercise."""
    code = [cell.source for cell in CHAPTERS[stem].cells if cell.cell_type == "code"]
    last = {name: source for source in code for name in CHECK_CALL.findall(source)}
    assert all("raise NotImplementedError" in source for source in last.values())


def test_every_exercise_is_set_in_one_chapter():
    names = [name for notebook in NOTEBOOKS.values() for name, _, _ in stubs_in(notebook.cells)]
    assert Counter(names) == Counter(all_exercises().keys())


def code_of(stem):
    return [cell for cell in NOTEBOOKS[stem].cells if cell.cell_type == "code"]


@pytest.mark.parametrize("stem", NOTEBOOKS)
def test_every_library_name_that_a_chapter_uses_is_in_the_reference(stem):
    code = "\n".join(cell.source for cell in code_of(stem))
    names = re.findall(r"\b(?:d2l|optim)(?:\.\w+)+", code)
    for module, imported in re.findall(r"from (d2lib\S*) import (.*)", code):
        names += [f"{module}.{name}" for name in imported.split(", ")]
    assert [name for name in names if not entry_of(name)] == []
    assert "import d2lib" in code.partition("mxnet")[0]  # the order that a live kernel needs


@pytest.mark.parametrize("stem", CHAPTERS)
def test_a_chapter_says_how_long_it_takes_and_folds_its_diagrams(stem):
    cells = CHAPTERS[stem].cells
    assert "**Time:**" in cells[0].source
    assert any(re.search(r"(?m)^## In PyTorch", cell.source) for cell in cells)
    for cell in code_of(stem):
        is_folded = "hide-input" in cell.metadata.get("tags", ())
        assert is_folded == cell.metadata.get("jupyter", {}).get("source_hidden", False)
        assert is_folded or "draw_diagram(" not in cell.source


@pytest.mark.parametrize("stem", NOTEBOOKS)
def test_the_cells_without_the_tag_run_without_the_downloads(stem):
    offline = [c.source for c in code_of(stem) if "download" not in c.metadata.get("tags", ())]
    tree = ast.parse(code := "\n".join(offline))
    loads = [ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Call)]
    assert not [c for c in loads for name in DOWNLOADS if re.match(rf"d2l\.\w+\('{name}'", c)]
    module = symtable.symtable(code, stem, "exec")
    used = {symbol.get_name() for symbol in module.get_symbols() if not symbol.is_local()}
    assert used <= set(dir(builtins)) | {"display"}
