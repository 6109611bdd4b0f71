"""Grade each project's answer key, which trains it to its target: `make test-projects`."""

import os
from pathlib import Path

import pytest

from d2lib.book.chapters import project_paths
from d2lib.book.grading.marking import Grader

DATA = os.environ.get("D2LIB_DATA")


@pytest.mark.parametrize("project", [path.stem for path in project_paths()])
def test_the_reference_solutions_reach_the_target(project, cli, monkeypatch):
    if DATA:
        monkeypatch.setenv("D2LIB_DATA", DATA)
    cli("projects", "key", project, "--solved")
    grade = Grader(seed=1).grade(Path("key", f"{project}.ipynb"))
    *steps, goal = grade.marks
    assert len(steps) >= 8 and all(mark.score for mark in steps), str(grade)
    if "DownloadError" in goal.note and not DATA:
        pytest.skip("Its data set cannot be downloaded.")
    assert goal.score, str(grade)
