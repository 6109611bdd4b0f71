"""`check`, `show_source` and `draw_diagram`, as a learner meets them."""

import sys
from collections import Counter
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from mxnet import autograd, nd
from mxnet.gluon import nn

import d2lib
from d2lib.exercises.checking import judge
from d2lib.exercises.exercise import Exercise, Goal, WrongAnswer, normal, variant
from d2lib.exercises.finding import find_exercise
from d2lib.exercises.gradients import run_block, with_gradients
from d2lib.exercises.values import agree, content

ROW_SUMS = Exercise(
    name="row_sums",
    solution=lambda X: X.sum(axis=1),
    cases=lambda rng: ({"X": normal(rng, size, size + 1)} for size in (1, 2, 3, 9)),
    mistakes={"columns": lambda X: X.sum(axis=0), "means": lambda X: X.mean(axis=1)},
)


def destroys_its_input(X):
    sums = X.sum(axis=1)
    X[:] = 0
    return sums


@pytest.mark.parametrize(
    "answer",
    [
        lambda X: nd.dot(X, nd.ones(X.shape[1])),
        lambda X: X.asnumpy().astype("float64").sum(1),
        lambda X: [row.sum() for row in X],
        lambda X: (sum(row) for row in X.asnumpy().tolist()),
        destroys_its_input,
    ],
)
def test_any_correct_answer_passes(answer):
    assert judge(ROW_SUMS, answer)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda X: X.sum(axis=1) + 0.01, "failed 4 of 4"),
        (lambda X: X.sum(axis=1) * np.nan, "Actual:   [nan]"),
        (lambda X: X.sum(axis=1, keepdims=True)[:, :, None], "should be (1,), and is (1, 1, 1)"),
        (lambda X: X.sum(axis=1, keepdims=True), "should be (1,), and is (1, 1)"),
        (lambda X: X.shape and None, "Is a `return` missing?"),
        (lambda X: "passed", "Actual:   'passed'"),
        (lambda: 0, "raised TypeError"),
        (lambda X: nd.dot(X, X), "dot shape error"),
        (lambda X: sys.exit(), "raised SystemExit"),
        (lambda X: X.total(), "X.total()"),
    ],
)
def test_an_unknown_mistake_is_explained_and_not_named(answer, words):
    verdict = judge(ROW_SUMS, answer)
    assert (verdict.status, verdict.mistake) == ("failed", None)
    assert words in verdict.report


def test_the_report_shows_the_smallest_failing_input():
    report = judge(ROW_SUMS, lambda X: X.sum(axis=1) * (len(X) == 1)).report
    X = ROW_SUMS.fresh_cases()[1]["X"].asnumpy().astype(float).round(2)
    assert f"X = {X.tolist()}\nExpected: {X.sum(1).round(2).tolist()}\nActual:" in report


def test_a_mistake_is_named_in_other_words_and_beside_a_second_flaw():
    def answer(X):
        assert len(X) > 1
        return [sum(row) / len(row) for row in X.asnumpy()]

    assert judge(ROW_SUMS, answer).mistake == "means"


def test_a_mistake_that_explains_only_some_results_is_not_named():
    verdict = judge(ROW_SUMS, lambda X: X.mean(axis=1) if len(X) < 9 else X.max(axis=1))
    assert (verdict.status, verdict.mistake) == ("failed", None)


def test_a_forbidden_function_fails_by_any_route_unless_the_check_handed_it_in():
    strict = replace(ROW_SUMS, forbidden=("sum", "Dense"))
    for answer in lambda X: X.sum(axis=1), lambda X: [nd.sum(row) for row in X]:
        assert "calls `sum`" in judge(strict, answer).report
    assert "calls `Dense`" in judge(strict, lambda X: nn.Dense(1)).report

    def sum_by_hand(X):
        return nd.dot(X, nd.ones(X.shape[1]))

    assert judge(strict, sum_by_hand) and sys.gettrace() is None
    descent = replace(find_exercise("descend_with_autograd"), forbidden=("sum",))
    assert "calls" not in judge(descent, lambda f, x, *rest: [f(x), x][1]).report


def test_a_stored_generator_cannot_be_passed_on_and_a_broken_solution_is_reported():
    def rows(X):
        yield from X.sum(axis=1)

    names = {"__name__": "d2lib.exercises.own"}
    stored = type(rows)(rows.__code__, names)
    verdict = judge(replace(ROW_SUMS, solution=stored), lambda X: stored(X))
    assert "the stored solution" in verdict.report
    with pytest.raises(d2lib.InputError, match="itself raised ZeroDivisionError"):
        judge(replace(ROW_SUMS, solution=lambda X: 1 / 0), lambda X: 2 / 0)


def test_a_borrowed_generator_passes_whatever_else_runs_meanwhile():
    """Another library's finalizer or callback may run at any moment, and is not the answer."""
    exercise = find_exercise("gpt_windows")

    def run(*arguments):  # this module's code counts as a learner's, as that library's would
        return exercise.run(*arguments)

    assert judge(replace(exercise, run=run), exercise.solution)


class Gate(nn.Block):
    def __init__(self, units):
        super().__init__()
        self.dense = nn.Dense(units)

    def forward(self, X):
        return X * self.dense(X).sigmoid()


GATE = Exercise(
    name="gate",
    solution=variant(Gate),
    cases=lambda rng: ({"sizes": {"units": n}, "X": normal(rng, 2, n)} for n in (1, 3)),
    mistakes={"detached": variant(Gate, "self.dense(X)", "self.dense(X.detach())")},
    run=run_block,
)


def test_a_block_is_compared_by_its_parameters_its_output_and_its_gradients():
    assert judge(GATE, Gate)
    detached = judge(GATE, variant(Gate, "(X).sigmoid", "(nd.stop_gradient(X)).sigmoid"))
    assert detached.mistake == "detached" and "the gradient for argument 1" in detached.report
    unbiased = judge(GATE, variant(Gate, "Dense(units)", "Dense(units, use_bias=False)"))
    assert "First difference: the parameters and their shapes" in unbiased.report
    assert "must inherit from nn.Block" in judge(GATE, lambda units: print).report


def test_an_answer_that_leaves_the_graph_is_told_so():
    exercise = replace(ROW_SUMS, run=with_gradients)
    assert "MXNet arrays all the way" in judge(exercise, lambda X: nd.array([0])).report
    assert "Return MXNet arrays" in judge(exercise, lambda X: [0]).report


def updates_while_recording(X):
    X.attach_grad()
    with autograd.record():
        X -= (X * X).sum()


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (updates_while_recording, "Record only the forward pass"),
        (lambda X: X - 0.1 * X.grad, "without attach_grad()"),
        (lambda X: X + X.asnumpy(), "Convert with nd.array"),
        (lambda X: max(X, X), "nd.maximum"),
        (lambda X: nd.dot(X, X), "shapes do not fit"),
        (lambda X: X + X.astype("int32"), "different types"),
    ],
)
def test_the_usual_errors_are_explained(answer, words):
    assert words in judge(ROW_SUMS, answer).report


def test_a_goal_goes_by_the_measured_figure():
    def measure(answer, data):
        if answer(data) is None:
            raise WrongAnswer("Return the model.")
        return answer(data)

    goal = Goal("goal", min, lambda: [2, 3], measure, "loss", target=2.5)
    assert judge(goal, lambda data: data[0])
    assert "loss is 3 after" in judge(goal, lambda data: data[1]).mistake
    assert judge(replace(goal, higher_is_better=True), lambda data: data[1])
    assert not judge(goal, lambda data: float("nan"))
    assert judge(goal, lambda data: print()).mistake == "Return the model."
    assert "IndexError" in judge(goal, lambda data: data[2]).report


def test_a_failed_answer_points_to_an_earlier_one_that_it_uses():
    def first(X):
        return X

    def unwritten(X):
        raise NotImplementedError

    d2lib.check("softmax_rows", first)
    assert "your answer to softmax_rows" in judge(ROW_SUMS, lambda X: first(X)).report
    assert "`unwritten` is not written yet" in judge(ROW_SUMS, lambda X: unwritten(X)).report


def test_an_empty_body_is_not_attempted():
    def passes(X):
        pass

    def only_says(X):
        """Sum the rows."""

    for stub in passes, only_says:
        assert judge(ROW_SUMS, stub).status == "not attempted"


@pytest.mark.parametrize(
    ("expected", "actual", "same"),
    [
        ({("a", "b"): 2}, Counter([("a", "b")] * 2), True),
        ({"a": 1}, {"a": 1, "b": 1}, False),
        (2.5, nd.array([2.5]), True),
        (nd.ones(3), nd.ones((3, 1)), False),
        (nd.ones((3, 1)), nd.ones(3), False),
        (nd.ones(3), [nd.ones(1)] * 3, True),
        (100_000, 100_001, False),
        (-np.inf, -np.inf, True),
        (np.inf, 1.0, False),
        (["a", "b"], "ab", False),
        ([], None, False),
    ],
)
def test_results_are_compared_by_content(expected, actual, same):
    assert agree(content(expected), content(actual), 1e-4, 1e-5) == same


def test_checking_leaves_the_random_state_alone():
    def draws():
        return np.random.rand(), nd.random.uniform().asscalar()

    before = draws()
    d2lib.set_seed(0)
    d2lib.check("grad_clipping", d2lib.grad_clipping)
    assert draws() == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("grad_cliping", print), "Did you mean 'grad_clipping'"),
        (("grad_clipping", 3.0), "without calling it"),
        ((print, "grad_clipping"), "name comes first"),
    ],
)
def test_a_wrong_call_says_how_to_call(arguments, words):
    with pytest.raises(d2lib.InputError, match=words):
        d2lib.check(*arguments)


def test_show_source_prints_outside_a_notebook(capsys):
    d2lib.show_source(d2lib.try_gpu, d2lib.Vocab.to_tokens)
    out = capsys.readouterr().out
    assert out.startswith("def try_gpu(") and "\ndef to_tokens(" in out
    with pytest.raises(d2lib.InputError, match="no Python source for len"):
        d2lib.show_source(len)


def test_a_diagram_fits_its_boxes_around_their_labels():
    boxes = {"a": (0, 0, "a rather long label"), "b": (2, 1, "$h_t$\nnext", "green")}
    axes = d2lib.draw_diagram(boxes, [("a", "b", "$W$"), ("b", "a", "", 0.3)])
    axes.figure.canvas.draw()
    assert len(axes.patches) == 4
    for patch, text in zip(axes.patches[:2], axes.texts):
        box = patch.get_window_extent()
        assert all(box.contains(*corner) for corner in text.get_window_extent().corners())
        assert all(axes.figure.bbox.contains(*corner) for corner in box.corners())
    plt.close(axes.figure)
    with pytest.raises(d2lib.InputError, match="must be one of a, b, not 'c'"):
        d2lib.draw_diagram(boxes, [("a", "c")])
