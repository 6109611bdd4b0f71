"""One student's `results.json`, in the format of Gradescope's autograders."""

import json
from pathlib import Path

from d2lib.book.grading.results import Result
from d2lib.data.files import atomic_write
from d2lib.runtime.errors import InputError

START = '{"extra_data": {"grader": "d2lib"},'  # by this first line, earlier results are known
DEADLINE = 540  # seconds; by default Gradescope stops after 600, and then shows no result at all


def require_replaceable(path: Path) -> None:
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if file.read(len(START)) != START.encode():
                raise InputError(
                    f"{path} holds something other than these scores, and is never overwritten."
                )


def write_results(path: Path, result: Result) -> None:
    tests = [
        {
            "name": mark.exercise,
            "score": result.points_of(mark.exercise),
            "max_score": result.weights[mark.exercise],
            "status": "passed" if mark.score else "failed",
            "output": mark.report or f"{mark.status}. {mark.note}".strip(),
        }
        for mark in map(result.mark_of, result.weights)
    ]
    results = {
        "score": result.total,
        "output": "\n".join(result.notes),
        "output_format": "text",  # what a student's code raised must not be read as HTML
        "test_output_format": "text",
        "tests": tests,
    }
    with atomic_write(path) as file:
        file.write(f"{START}{json.dumps(results, indent=1)[1:]}\n".encode())
