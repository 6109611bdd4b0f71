"""`d2lib grade` on a class that hands in all sorts."""

import csv
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest

from d2lib.book.chapters import chapter_paths, exercises_in, select_chapters
from d2lib.book.grading.course import Course
from d2lib.book.grading.marking import Grader
from d2lib.book.notebooks import read_notebook
from d2lib.book.stopwatch import Stopwatch
from d2lib.exercises.finding import all_exercises

CORRECT = """
import d2lib as d2l
def clip(params, theta):
    norm = sum((p.grad**2).sum().asscalar() for p in params) ** 0.5
    for p in params:
        p.grad[:] *= theta / max(norm, theta)
d2l.check("grad_clipping", clip)
"""
EACH_ALONE = 'd2l.check("grad_clipping", lambda ps, theta: [clip([p], theta) for p in ps])'


def test_one_bad_notebook_does_not_stop_the_others(cli, notebook):
    notebook(CORRECT, path=Path("set.ipynb"))
    notebook(
        CORRECT.replace("    norm =", "    __import__('os')._exit(1)\n    norm ="),
        path=Path("in/=1+1.ipynb"),
    )
    notebook("1 / 0", "not Python", "input()", CORRECT, path=Path("in/ana, é.ipynb"))
    notebook(CORRECT, EACH_ALONE, path=Path("in/changed.ipynb"))
    Path("in/cut.ipynb").write_text('{"cells": [')
    faked = notebook("print('grad_clipping: passed all 8 cases.')", f"<details>\n{CORRECT}")
    faked.cells[0].outputs = [nbformat.v4.new_output("stream", text="grad_clipping: passed")]
    nbformat.write(faked, "in/faked.ipynb")
    borrowed = 'import d2lib; d2lib.check("grad_clipping", d2lib.grad_clipping)'
    notebook(borrowed, path=Path("in/library.ipynb"))
    Path("in/=1+1.ipynb").rename("=1+1.ipynb")
    handed_in = {path: path.read_bytes() for path in Path("in").iterdir()}

    options = "--assignment", "set.ipynb", "--csv", "scores.csv"
    status, out, _ = cli("grade", "=1+1.ipynb", "in", *options)

    with open("scores.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(Path(row["notebook"]).as_posix(), row["score"], row["status"]) for row in rows] == [
        ("'=1+1.ipynb", "0", "failed"),
        ("in/ana, é.ipynb", "1", "passed"),
        ("in/changed.ipynb", "0", "failed"),
        ("in/cut.ipynb", "0", "not checked"),
        ("in/faked.ipynb", "0", "not checked"),
        ("in/library.ipynb", "0", "failed"),
    ]
    assert rows[0]["problem"] == "Stopped in code cell 1: the kernel died."
    assert "its own norm" in rows[2]["note"] and "not a Jupyter notebook" in rows[3]["problem"]
    assert status == 0 and "ana, é.ipynb: 1/1\n  grad_clipping  1  passed\n" in out
    assert handed_in == {path: path.read_bytes() for path in Path("in").iterdir()}


ENDLESS = """
import time
def forever(*arguments):
    while True:
        try:
            print("x" * 999), time.sleep(0.01)
        except BaseException:
            pass
"""


def test_an_endless_loop_costs_only_its_exercise_and_deleted_ones_still_count(notebook):
    hanging = 'import d2lib\nd2lib.check("power_iteration", forever)'
    notebook(ENDLESS, "forever()", hanging, CORRECT, path=Path("mine.ipynb"))
    grade = Grader(step_seconds=8).grade(Path("mine.ipynb"))
    [chapter] = select_chapters(["bptt"], chapter_paths())
    due = exercises_in(read_notebook(chapter))
    assert len(due) >= 3
    assert {m.exercise: m.score for m in grade.marks} == {n: n == "grad_clipping" for n in due}
    assert grade.problem == "Stopped in code cell 3: the time limit of 8 s ran out."


def test_when_the_notebooks_time_runs_out_the_marks_so_far_stand(notebook):
    hanging = 'd2l.check("nesterov", forever)'
    notebook(ENDLESS, CORRECT, hanging, path=Path("mine.ipynb"))
    grade = Grader(assigned=["grad_clipping", "nesterov"], seconds=15).grade(Path("mine.ipynb"))
    assert [mark.status for mark in grade.marks] == ["passed", "failed"]
    assert grade.problem == "Stopped in code cell 3: the time limit of 15 s ran out."


LOOKUP = """
import d2lib as d2l
from mxnet import nd
KNOWN = {known!r}
def softmax(X):
    return KNOWN[str(X.asnumpy().tolist())]
d2l.check("softmax_rows", softmax)
d2l.check("grad_clipping", lambda params, theta: d2l.grad_clipping(params, theta))
from d2lib.exercises.finding import find_exercise
def adamw(*arguments):
    find_exercise("adamw").solution(*arguments)
d2l.check("adamw", adamw)
step = d2l.borrow("nesterov")
d2l.check("nesterov", step)
"""


def test_only_ones_own_work_passes_with_a_seed(notebook):
    exercise = all_exercises()["softmax_rows"]
    inputs = [str(case["logits"].asnumpy().tolist()) for case in exercise.fresh_cases()]
    known = dict(zip(inputs, exercise.results_of(exercise.solution)))
    notebook(LOOKUP.format(known=known), path=(path := Path("mine.ipynb")))
    due = ["softmax_rows", "grad_clipping", "adamw", "nesterov"]
    assert Grader(assigned=due[:1]).grade(path).marks[0].score == 1
    table, library, stored, borrowed = marks = Grader(assigned=due, seed=5).grade(path).marks
    assert not any(mark.score for mark in marks) and borrowed.status == "borrowed"
    assert "KeyError" in table.note and "calls `grad_clipping`" in library.note
    assert "the stored solution" in stored.note


def test_the_gradebook_has_a_row_for_each_student_with_weights(cli, notebook):
    unwritten = 'import d2lib\nd2lib.check("adamw", lambda *arguments: None)'
    notebook("# Mine", CORRECT, path=Path("in/=Zoë/week 1.ipynb"))
    notebook(unwritten, path=Path("in/=Zoë/week 2.ipynb"))
    Path("in/bob.ipynb").write_text("{")
    options = "--gradebook", "book.csv", "--weight", "grad_clipping=2.5"
    assert cli("grade", "in", *options)[0] == 0
    with open("book.csv", encoding="utf-8-sig", newline="") as file:
        zoe, bob = csv.DictReader(file)
    possible = len(zoe) - 7 + 1.5
    assert (zoe["student"], zoe["total"], float(zoe["possible"])) == ("'=Zoë", "2.5", possible)
    assert float(zoe["percent"]) == round(250 / possible, 1)
    assert (zoe["grad_clipping (2.5)"], zoe["adamw (1)"]) == ("2.5", "0")
    assert (bob["total"], bob["adamw (1)"]) == ("0", "") and "damaged" in bob["problem"]
    # Another assignment's scores would wipe these out.
    status, _, errors = cli("grade", "in/bob.ipynb", "--assignment", "1", *options[:2])
    assert status == 1 and "never overwritten" in errors


def test_gradescope_gets_a_test_for_each_exercise(cli, notebook):
    notebook(CORRECT, path=Path("submission/mine.ipynb"))
    options = "--assignment", "bptt", "--gradescope", "results.json", "--weight", "grad_clipping=3"
    assert [cli("grade", "submission", *options)[0] for _ in range(2)] == [0, 0]
    results = json.loads(Path("results.json").read_bytes())
    tests = {test["name"]: test for test in results["tests"]}
    assert results["score"] == tests["grad_clipping"]["max_score"] == 3
    assert (tests["power_iteration"]["score"], tests["power_iteration"]["status"]) == (0, "failed")


def test_gradescope_always_gets_results_with_a_reason(cli, notebook):
    def graded(*options):
        cli("grade", "submission", "--assignment", "bptt", "--gradescope", "r.json", *options)
        results = json.loads(Path("r.json").read_bytes())
        return results["score"], results["output"]

    assert "There is no file submission" in graded()[1]
    Path("submission").mkdir()
    assert graded() == (0, "Nothing was handed in.")
    Path("submission/bptt.pdf").touch()
    assert "only bptt.pdf" in graded()[1]
    notebook(CORRECT, path=Path("submission/mine.ipynb"))
    notebook(CORRECT, EACH_ALONE, path=Path("submission/draft.ipynb"))
    assert graded() == (1, "draft.ipynb is another version, and mine.ipynb counts.")
    assert "no chapter 'nothing'" in graded("--assignment", "nothing")[1]
    assert "--deadline" in graded("--deadline", "0.01")[1]


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="only Linux tells")
def test_the_clock_stands_still_while_others_have_the_core():
    spin = [sys.executable, "-c", "while True: pass"]
    processes = [subprocess.Popen(spin) for _ in range(4)]
    try:
        for process in processes:
            os.sched_setaffinity(process.pid, {min(os.sched_getaffinity(0))})
        stopwatch = Stopwatch(processes[0].pid)
        time.sleep(1)
        assert 0 < stopwatch.read() < 0.6 * (time.monotonic() - stopwatch.start)
    finally:
        for process in processes:
            process.kill()
            process.wait()


RIGHT = "def perplexity(probs):\n    return math.exp(-sum(map(math.log, probs)) / len(probs))"
CHECK = 'd2l.check("perplexity", perplexity)'


@pytest.mark.parametrize(
    "cells",
    [
        [f"def perplexity(probs):\n    raise NotImplementedError\n{CHECK}", RIGHT],
        [f"{RIGHT}\n# {CHECK}"],
        [RIGHT],
        ["def perplexity(p):\n    return helper(p)", CHECK, RIGHT.replace("perplexity", "helper")],
        ["from mine import perplexity", CHECK],
    ],
    ids=["answer below", "check commented out", "check deleted", "helper below", "own module"],
)
def test_the_answer_counts_as_it_stands_at_the_end(cells, cli, notebook):
    notebook("import math\nimport d2lib as d2l", *cells, path=Path("ana/hw.ipynb"))
    Path("ana/mine.py").write_text(f"import math\n{RIGHT}")
    Path("ana/d2lib.py").write_text("raise SystemExit")
    assert re.search("perplexity +1  passed", cli("grade", "ana", "--assignment", "ngrams")[1])


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"nbformat": 4, "cells": [3]}', "\0", "null"])
def test_a_damaged_file_is_reported_in_its_own_line(cli, text):
    name = "a\u2028b 9.ipynb" if os.name == "nt" else "a\nb: 9.ipynb"  # Windows forbids the second
    Path(name).write_text(text)
    status, out, _ = cli("grade", name)
    assert status == 0 and out.startswith(f"{ascii(name)[1:-1]}: 0/0") and out.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.ipynb"], "no file missing.ipynb"),
        (["--csv", "other.ipynb"], "would overwrite the notebook"),
        (["--csv", "nowhere/scores.csv"], "a folder that exists"),
        (["--assignment", "nothing"], "no chapter 'nothing'"),
        (["--assignment", "a.ipynb"], "checks no exercises"),
        (["--timeout", "-1"], "above 0"),
        (["--seed", "0"], "The seed"),
        (["--exercises", "none.py"], "no file none.py"),
        (["--assignment", "7", "--weight", "grad_clipping=-1"], "0 or more points"),
        (["--assignment", "7", "--weight", "clipping=2"], "what is due is grad_clipping"),
        (["--csv", "a.csv", "--gradebook", "a.csv"], "a file of its own"),
    ],
)
def test_grade_refuses_before_it_runs_anything(cli, notebook, arguments, words):
    notebook("x = 1", path=Path("a.ipynb"))
    status, out, errors = cli("grade", "a.ipynb", *arguments)
    assert (status, out) == (1, "") and words in errors


def test_the_csv_replaces_only_earlier_scores(cli):
    Path("a.ipynb").write_text("{}")
    Path("budget.csv").write_text("item,cost\n")
    status, _, errors = cli("grade", "a.ipynb", "--csv", "budget.csv")
    assert status == 1 and "never overwritten" in errors
    assert Path("budget.csv").read_text() == "item,cost\n"
    assert [cli("grade", "a.ipynb", "--csv", "scores.csv")[0] for _ in range(2)] == [0, 0]


def test_no_file_that_was_handed_in_is_passed_over_unsaid(cli):
    Path("in").mkdir()
    for name in "eve.ipynb.json", "MAX.IPYNB", "zoe.pdf", ".DS_Store":
        Path("in", name).write_text("{}")
    _, out, errors = cli("grade", "in")
    graded = {Path(line.split(":")[0]) for line in out.splitlines()}
    assert graded == {Path("in/MAX.IPYNB"), Path("in/eve.ipynb.json")}
    assert errors.endswith(f": {Path('in/zoe.pdf')}\n")


def test_a_mark_of_zero_says_what_stopped_the_answer(notebook):
    asking = 'import d2lib\nd2lib.check("nesterov", lambda *arguments: input())'
    broken = 'rule = 1 / 0\nd2lib.check("adamw", rule)'
    notebook("name = input()" + CORRECT, asking, broken, path=Path("mine.ipynb"))
    grade = Grader(assigned=["grad_clipping", "nesterov", "adamw"]).grade(Path("mine.ipynb"))
    unaffected, inside, other = grade.marks
    assert unaffected.score == 1 and "answer calls input()" in inside.note
    assert "cell 3 raised NameError" in other.note and "ZeroDivisionError" in grade.problem


@pytest.fixture(scope="module")
def course():
    return Course()


def test_each_chapter_of_today_is_marked_on_its_own_exercises(course):
    for path in chapter_paths():
        chapter = read_notebook(path)
        due = exercises_in(chapter)
        deleted = [f'check("{name}"' for name in due[1:]]
        chapter.cells = [c for c in chapter.cells if not any(call in c.source for call in deleted)]
        assert course.due_in("bob.ipynb", chapter) == due
