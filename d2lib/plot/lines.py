"""Line plots with pyplot: they appear in Jupyter, open from a script, or go to a file."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from d2lib.data.arrays import as_numpy
from d2lib.data.files import Source, atomic_write
from d2lib.plot.style import add_legend, line_style, plain
from d2lib.runtime.console import in_notebook
from d2lib.runtime.errors import InputError, positive_number

Size = tuple[float, float]

PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def use_svg_display() -> None:
    """Show a notebook's figures as SVG. Elsewhere this does nothing."""
    if in_notebook():
        from matplotlib_inline.backend_inline import set_matplotlib_formats

        plt.switch_backend(plt.get_backend())  # starting the backend later would reset the format
        set_matplotlib_formats("svg")


def set_figsize(figsize: Size = (3.5, 2.5)) -> None:
    """Set the size of later figures, in inches, and show them as SVG in a notebook."""
    use_svg_display()
    plt.rcParams["figure.figsize"] = _checked_size(figsize)


def _checked_size(figsize: Size) -> Size:
    if np.shape(figsize) != (2,):
        raise InputError(f"figsize must be (width, height) in inches, not {figsize!r}.")
    return positive_number("The width", figsize[0]), positive_number("The height", figsize[1])


def check_figure_path(path: Source | None, suffixes: Sequence[str] = PICTURES) -> None:
    """Refuse a file that cannot be saved, before the work that the figure shows."""
    if path is None:
        return
    path = Path(path).expanduser()
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"A figure's path must name a {' or '.join(suffixes)} file, not {path}.")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} to save the figure in.")


def save_figure(figure: Any, path: Source) -> None:
    """A figure that fails to draw or to fit on the disk leaves no half of a file."""
    path = Path(path).expanduser()
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=200)


@contextmanager
def drawing(
    axes: Axes | None = None, path: Source | None = None, figsize: Size | None = None
) -> Iterator[Axes]:
    """Axes to draw on. A new figure is then shown, or saved to `path`.

    Given `axes`, showing is left to their owner. Without a display the figure stays current, so
    `plt.savefig` can follow.
    """
    check_figure_path(path)
    is_new = axes is None
    if axes is None:
        if figsize is None and plt.rcParams["figure.figsize"] == [6.4, 4.8]:  # nobody chose one
            figsize = (5.5, 3.3)
        size = None if figsize is None else _checked_size(figsize)
        axes = plt.subplots(figsize=size, layout="constrained")[1]
    figure: Any = axes.figure
    yield axes
    if path is not None:
        save_figure(figure, path)
        if is_new:
            plt.close(figure)
    elif is_new:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*non-interactive")
            plt.show()


def plot_lines(
    curves: Mapping[Any, Any],
    xlabel: str,
    ylabel: str,
    *,
    x: Any = None,
    title: str | None = None,
    xscale: str = "linear",
    yscale: str = "linear",
    ylim: tuple[float | None, float | None] | None = None,
    levels: Mapping[str, float] | None = None,
    marker: str | None = None,
    axes: Axes | None = None,
    path: Source | None = None,
    figsize: Size | None = None,
) -> None:
    """Draw labelled curves, each in its own colour and dashes.

    Args:
        curves: `{label: ys}` or `{label: (xs, ys)}`, of lists, NumPy or MXNet arrays. The label
            None stays out of the legend. All text is drawn as it is, never as maths.
        x: The xs of the curves that bring none. By default 1, 2, 3, ...
        levels: `{label: y}` for grey horizontal lines, such as a baseline.
        marker: Marks each point, as "o" does.
        axes: Draw on these, as one panel of a figure that you show yourself.
        path: Save to this file, and show nothing.
    """
    points = [_points(label, curve, x) for label, curve in curves.items()]
    with drawing(axes, path, figsize) as axes:
        entries = []
        for i, (label, (xs, ys)) in enumerate(zip(curves, points)):
            mark = marker or ("o" if len(ys) == 1 else None)
            (line,) = axes.plot(xs, ys, marker=mark, markersize=4, **line_style(i))
            entries.append((line, label))
        for i, (label, y) in enumerate((levels or {}).items()):
            dashes = (0, (1 + 4 * i, 2))
            entries.append((axes.axhline(y, color="0.35", linestyle=dashes, linewidth=1), label))
        axes.set(xlabel=plain(xlabel), ylabel=plain(ylabel), title=plain(title or ""))
        axes.set(xscale=xscale, yscale=yscale)
        if ylim is not None:
            axes.set_ylim(*ylim)
        if xscale == "linear" and all(np.all(xs == np.round(xs)) for xs, _ in points):
            axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        axes.grid(alpha=0.3)
        if named := [(line, label) for line, label in entries if label is not None]:
            add_legend(axes, *zip(*named))


def _points(label: Any, curve: Any, x: Any) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(curve, tuple) and len(curve) == 2 and hasattr(curve[0], "__len__"):
        x, curve = curve
    ys = _as_array(curve)
    xs = np.arange(1.0, len(ys) + 1) if x is None else _as_array(x)
    if len(xs) != len(ys):
        name = "The curve" if label is None else f"The curve {label!r}"
        raise InputError(f"{name} has {len(xs)} x values, but {len(ys)} y values.")
    return xs, ys


def _as_array(values: Any) -> np.ndarray:
    if isinstance(values, list | tuple):
        values = [value.asscalar() if hasattr(value, "asscalar") else value for value in values]
    return np.atleast_1d(as_numpy(values, "float64").squeeze())


def semilogy(
    x_vals: Any,
    y_vals: Any,
    x_label: str,
    y_label: str,
    x2_vals: Any = None,
    y2_vals: Any = None,
    legend: Sequence[str] | None = None,
    figsize: Size = (3.5, 2.5),
    *,
    path: Source | None = None,
) -> None:
    """One curve or two on a logarithmic y axis. `legend` has a name for each."""
    pairs = [(x_vals, y_vals)]
    if y2_vals is not None:
        pairs.append((x_vals if x2_vals is None else x2_vals, y2_vals))
    default: list[Any] = [None] if len(pairs) == 1 else ["first", "second"]
    labels = [legend] if isinstance(legend, str) else list(legend or default)[: len(pairs)]
    if len(set(labels)) != len(pairs):
        raise InputError(f"legend needs {len(pairs)} different names, not {legend!r}.")
    plot_lines(dict(zip(labels, pairs)), x_label, y_label, yscale="log", figsize=figsize, path=path)
