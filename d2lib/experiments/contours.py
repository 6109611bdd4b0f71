"""Optimizers' paths on a contour map, still or moving."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from d2lib.data.files import Source, atomic_write
from d2lib.experiments.surfaces import Point, Surface
from d2lib.plot.lines import check_figure_path, drawing
from d2lib.plot.movie import FRAMES_PER_SECOND, Movie
from d2lib.plot.style import add_legend, line_style, plain
from d2lib.runtime.errors import InputError, whole_number

Traces = Sequence[Point] | Mapping[str, Sequence[Point]]
Window = tuple[float, float, float, float]  # left, right, bottom, top


def show_trace_2d(
    f: Surface,
    res: Traces,
    *,
    window: Window | None = None,
    title: str | None = None,
    axes: Axes | None = None,
    path: Source | None = None,
) -> None:
    """Draw a path from `train_2d` or `trace_2d`, or `{label: path}`, on the contours of `f`.

    Args:
        f: `f(x1, x2)`. It is called with numbers.
        window: (left, right, bottom, top). By default it holds the paths and the origin, but does
            not follow a path that runs away.
        axes: Draw on these, as one panel of a figure that you show yourself.
        path: Save to this file, and show nothing.
    """
    traces = _as_traces(res)
    with drawing(axes, path) as axes:
        _draw(axes, f, traces, window, title)


def animate_trace_2d(
    f: Surface,
    res: Traces,
    *,
    frames: int = 30,
    window: Window | None = None,
    title: str | None = None,
    path: Source | None = None,
) -> Movie:
    """`show_trace_2d` as a film of at most `frames` pictures. `path` names a .gif file to save."""
    check_figure_path(path, (".gif",))
    traces, frames = _as_traces(res), whole_number("frames", frames, least=2)
    figure = Figure(figsize=(6.5, 3.3), layout="constrained")
    axes = figure.subplots()
    lines = _draw(axes, f, traces, window, "step")
    # Beside the map, the legend neither hides a path nor jumps about as they grow.
    add_legend(axes, lines, traces, loc="upper left", bbox_to_anchor=(1, 1))
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # or the map would shift from picture to picture

    def show_step(step: int) -> list[Line2D]:
        for line, points in zip(lines, traces.values()):
            line.set_data(*points[: step + 1].T)
        axes.set_title(f"{plain(title)}, step {step}" if title else f"step {step}")
        return lines

    last = max(map(len, traces.values())) - 1
    steps = np.unique(np.linspace(0, last, frames).round().astype(int))
    with tempfile.TemporaryDirectory() as folder:  # matplotlib writes films only to files
        file = Path(folder) / "trace.gif"
        film = FuncAnimation(figure, show_step, steps.tolist())
        film.save(file, "pillow", fps=FRAMES_PER_SECOND, dpi=100)
        movie = Movie(file.read_bytes())
    if path is not None:
        with atomic_write(Path(path).expanduser()) as gif:
            gif.write(movie.gif)
    return movie


def _as_traces(res: Traces) -> dict[str, np.ndarray]:
    named: Any = res if isinstance(res, Mapping) else {"path": res}
    problem = InputError("A path must be a list of (x1, x2) points, as train_2d returns.")
    try:
        traces = {label: np.array(points, dtype="float64") for label, points in named.items()}
    except (TypeError, ValueError):
        raise problem from None
    if not traces or any(
        p.shape[1:] != (2,) or not np.isfinite(p[0]).all() for p in traces.values()
    ):
        raise problem
    return traces


def _draw(
    axes: Axes, f: Surface, traces: dict[str, np.ndarray], window: Window | None, title: str | None
) -> list[Line2D]:
    if window is not None and not (
        len(window) == 4 and window[0] < window[1] and window[2] < window[3]
    ):
        raise InputError(f"window must be (left, right, bottom, top), not {window!r}.")
    left, right, bottom, top = window or _window_around(list(traces.values()))
    x1, x2 = np.meshgrid(np.linspace(left, right, 120), np.linspace(bottom, top, 120))
    heights = np.ma.masked_invalid(np.vectorize(f, otypes=[float])(x1, x2))
    # Levels at quantiles show the floor of a valley as well as its walls.
    levels = np.unique(np.quantile(heights.compressed(), np.linspace(0.08, 0.97, 11) ** 2))
    axes.contour(x1, x2, heights, levels, colors="0.7", linewidths=0.7, linestyles="solid")
    lines = []
    for i, points in enumerate(traces.values()):
        dots: dict = (
            {"markersize": 3} if len(points) <= 61 else {"markersize": 5, "markevery": [-1]}
        )
        # The renderer cannot draw a line that ends astronomically far outside.
        reach = 1e3 * max(abs(left), abs(right), abs(bottom), abs(top))
        points[np.logical_or.accumulate(~(np.abs(points).max(axis=1) < reach))] = np.nan
        lines += axes.plot(*points.T, marker="o", linewidth=1.3, **dots, **line_style(i))
        axes.plot(*points[0], "ks", markersize=5)
    axes.set(xlabel="x1", ylabel="x2", xlim=(left, right), ylim=(bottom, top))
    axes.set_title(plain(title or ""))
    add_legend(axes, lines, traces)
    return lines


def _window_around(traces: list[np.ndarray]) -> Window:
    reach = 4 * max(1.0, *(np.abs(points[0]).max() for points in traces))
    points = np.concatenate([*traces, np.zeros((1, 2))])
    points = points[np.abs(points).max(axis=1) <= reach]
    low, high = points.min(axis=0), points.max(axis=0)
    margin = np.maximum(0.15 * (high - low), 0.5)
    (left, bottom), (right, top) = low - margin, high + margin
    return left, right, bottom, top
