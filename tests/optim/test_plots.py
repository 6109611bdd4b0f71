import io
import subprocess
import sys

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
from mxnet import nd
from nbconvert.preprocessors import ExecutePreprocessor
from PIL import Image

import d2lib
from d2lib import InputError, optim


@pytest.fixture(autouse=True)
def fresh_pyplot():
    with plt.rc_context():
        yield
    plt.close("all")


def descent(lr):
    return lambda x1, x2, s1, s2: (x1 - lr * 0.2 * x1, x2 - lr * 4 * x2, s1, s2)


def test_train_2d_and_trace_2d_walk_the_same_path():
    path = d2lib.train_2d(descent(0.4))
    assert len(path) == 21 and path[0] == (-5, -2)
    assert path[-1] == pytest.approx((-5 * 0.92**20, -2 * 0.6**20))
    by_autograd = d2lib.trace_2d(d2lib.bowl, optim.minibatch_sgd, None, {"lr": 0.4})
    np.testing.assert_allclose(by_autograd, path, atol=1e-5)


def test_train_2d_carries_the_states():
    path = d2lib.train_2d(lambda x1, x2, s1, s2: (s1, s2, s1 + 1, s2 - 1))
    assert path[-1] == (19, -19)
    with pytest.raises(InputError, match="must return"):
        d2lib.train_2d(lambda x1, x2, s1, s2: (x1, x2))


def test_a_runaway_path_is_cut_and_does_not_take_the_map_along(capsys):
    paths = {
        "product": d2lib.train_2d(descent(1e30)),
        "power": d2lib.train_2d(lambda x1, x2, s1, s2: (x1**9, x2, s1, s2)),
        "rule": d2lib.trace_2d(d2lib.rosenbrock, optim.minibatch_sgd, None, {"lr": 1}),
    }
    assert capsys.readouterr().out.count("diverged") == 3
    assert all(np.isfinite(path).all() and len(path) < 21 for path in paths.values())
    d2lib.show_trace_2d(d2lib.bowl, paths)
    plt.gcf().canvas.draw()
    assert np.abs(plt.axis()).max() < 30


def test_the_map_shows_the_path():
    path = d2lib.train_2d(descent(0.4))
    d2lib.show_trace_2d(d2lib.bowl, path)
    axes = plt.gca()
    assert axes.lines[0].get_xydata().tolist() == [list(point) for point in path]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("x1", "x2") and axes.collections
    with pytest.raises(InputError, match="points"):
        d2lib.show_trace_2d(d2lib.bowl, [1, 2, 3])


def test_the_film_has_its_frames(tmp_path):
    movie = d2lib.animate_trace_2d(
        d2lib.saddle, d2lib.train_2d(descent(0.4)), frames=3, path="a.gif"
    )
    assert Image.open(io.BytesIO(movie.gif)).n_frames == 3
    assert (tmp_path / "a.gif").read_bytes() == movie.gif


def test_labels_stay_text_and_curves_differ():
    curves = {r"$\oops$": nd.array([1, 2]), "_b": ([5, 6], [nd.ones(1), 2]), None: (3, 4)}
    d2lib.plot_lines(curves, r"$\x$", "y", levels={"floor": 0})
    plt.gcf().canvas.draw()  # as maths, these labels would not parse
    axes = plt.gca()
    assert len(axes.get_legend().get_texts()) == 3
    assert [line.get_xdata().tolist() for line in axes.lines[:3]] == [[1, 2], [5, 6], [1, 2]]
    assert len({(line.get_color(), line.get_linestyle()) for line in axes.lines}) == 4
    with pytest.raises(InputError, match="'a' has 1 x values, but 2 y"):
        d2lib.plot_lines({"a": ([1], [1, 2])}, "x", "y")


def test_semilogy_and_set_figsize():
    d2lib.semilogy(range(2), [1, 9], "x", "y", np.arange(2), np.ones(2), ["train", "test"])
    assert plt.gca().get_yscale() == "log" and len(plt.gca().lines) == 2
    d2lib.set_figsize((4, 2))
    d2lib.plot_lines({"a": [1]}, "x", "y")
    assert plt.gcf().get_size_inches().tolist() == [4, 2]


def test_a_script_changes_no_setting_and_saves_without_a_display(tmp_path, monkeypatch):
    for name in "MPLBACKEND", "DISPLAY", "WAYLAND_DISPLAY":
        monkeypatch.delenv(name, raising=False)
    script = """
import matplotlib
settings = lambda: {k: v for k, v in dict.items(matplotlib.rcParams) if k != "backend"}
before = settings()
import d2lib
d2lib.train_ch7(d2lib.optim.minibatch_sgd, None, {"lr": 0.1}, [1, 2], [1, 2])
d2lib.plt.savefig("loss.svg")
assert settings() == before
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
    assert "epoch" in (tmp_path / "loss.svg").read_text()


def test_a_notebook_draws_live_and_keeps_one_figure_a_training(monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    cells = [
        """
import d2lib, d2lib.plot.live as live
live.SECONDS_BETWEEN_DRAWINGS = 0
drawn, draw = [], live.history_figure
live.history_figure = lambda history: drawn.append(history.epochs) or draw(history)
d2lib.set_figsize()
""",
        """
w = d2lib.optim.nd.ones(1)
w.attach_grad()
updater = d2lib.RuleUpdater([w], lambda params: d2lib.sgd(params, 0.1, 1))
d2lib.fit(lambda batch: (w * w, 1), lambda: [0], updater, 2, plot=True)
assert drawn[:2] == [1, 2]
drawn.clear()
""",
        """
d2lib.train_ch7(d2lib.optim.minibatch_sgd, None, {"lr": 0.1}, [1, 2], [1, 2])
assert drawn == [1, 2]
""",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    ExecutePreprocessor(timeout=300).preprocess(notebook)
    images = [
        [kind for output in cell.outputs for kind in output.get("data", ()) if "image" in kind]
        for cell in notebook.cells
    ]
    assert images == [[], ["image/png"], ["image/svg+xml"]]
