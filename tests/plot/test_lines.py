import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from mxnet import nd

import d2lib
from d2lib import InputError


@pytest.fixture(autouse=True)
def fresh_pyplot():
    with plt.rc_context():
        yield
    plt.close("all")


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
    if sys.platform == "linux":  # other systems always have a display, and would open a window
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


def test_a_figure_that_fails_to_draw_leaves_no_file(tmp_path):
    from d2lib.plot.lines import drawing

    with pytest.raises(ValueError), drawing(path="a.svg", figsize=(2, 2)) as axes:
        axes.figure.set_layout_engine("none")
        axes.set_title(r"$\nosuchsymbol$")
    assert list(tmp_path.iterdir()) == []
