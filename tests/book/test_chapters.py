"""What must hold for every chapter, short of executing it."""

import ast
import re
from collections import Counter

import nbformat
import pytest

from d2lib.book.chapters import CHECK_CALL, chapter_paths
from d2lib.exercises import checking
from d2lib.exercises.exercise import all_exercises

CHAPTERS = {path.stem: nbformat.read(path, 4) for path in chapter_paths()}
STUBS = [
    pytest.param(notebook, i, name, id=f"{stem}-{name}")
    for stem, notebook in CHAPTERS.items()
    for i, cell in enumerate(notebook.cells)
    if cell.cell_type == "code" and "raise NotImplementedError" in cell.source
    for name in CHECK_CALL.findall(cell.source)
]
SOLUTION = re.compile(r"<summary>Solution</summary>\n\n.*?```python\n(.*?)```", re.DOTALL)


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
    stub, folded = notebook.cells[index : index + 2]
    assert folded.cell_type == "markdown"
    assert "<details><summary>Hint</summary>\n\n" in folded.source
    assert folded.source.count("<details>") == folded.source.count("\n\n</details>")

    namespace = imports_of(notebook)
    exec(stub.source, namespace)
    exec(SOLUTION.search(folded.source)[1], namespace)
    exec(ast.unparse(ast.parse(stub.source).body[-1]), namespace)
    assert [(v.name, v.status) for v in verdicts] == [
        (name, "not attempted"),
        (name, "passed"),
    ], verdicts[-1].report


@pytest.mark.parametrize("stem", CHAPTERS)
def test_a_chapter_has_a_title_two_exercises_and_no_outputs(stem):
    notebook = CHAPTERS[stem]
    nbformat.validate(notebook)
    assert notebook.cells[0].source.startswith("# ")
    assert sum(stub.values[0] is notebook for stub in STUBS) >= 2
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code)


@pytest.mark.parametrize("stem", CHAPTERS)
def test_an_untouched_chapter_earns_no_mark(stem):
    """A chapter may demonstrate `check`, but a grade goes by the last check of each exercise."""
    code = [cell.source for cell in CHAPTERS[stem].cells if cell.cell_type == "code"]
    last = {name: source for source in code for name in CHECK_CALL.findall(source)}
    assert all("raise NotImplementedError" in source for source in last.values())


def test_every_exercise_is_set_in_one_chapter():
    assert Counter(stub.values[2] for stub in STUBS) == Counter(all_exercises().keys())
