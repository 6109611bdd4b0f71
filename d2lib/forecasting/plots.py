"""The fan chart of a forecast."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from mxnet import nd

from d2lib.data.arrays import as_finite, as_series
from d2lib.data.files import Source
from d2lib.forecasting.backtesting import path_quantiles
from d2lib.plot.lines import drawing, save_figure
from d2lib.plot.style import COLOURS, plain
from d2lib.runtime.errors import InputError

SHADES = {0.95: 0.15, 0.8: 0.25, 0.5: 0.4}  # an interval's probability, and its opacity


def fan_chart(
    history: Any,
    paths: Any,
    actual: Any = None,
    *,
    start: float = 0,
    step: float = 1,
    xlabel: str = "step",
    ylabel: str = "value",
    axes: Axes | None = None,
    path: Source | None = None,
) -> None:
    """Draw `history`, then the median and the 50%, 80% and 95% intervals of the sampled `paths`.

    Args:
        history: The values before the forecast, as many as you want to see.
        paths: (num_paths, horizon).
        actual: What really followed.
        start: The time of the first forecast value.
        step: The time between two values.
        axes: Draw on these.
        path: Save to this file, and show nothing.
    """
    history, paths = as_series(history, "The history"), as_finite("paths", paths, "float64")
    actual = None if actual is None else as_series(actual, "actual")
    if paths.ndim != 2 or not paths.size:
        raise InputError(f"paths must have the shape (num_paths, horizon), not {paths.shape}.")

    paths = nd.array(paths, dtype="float64")

    def curve(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Times and values, from the last known value on."""
        values = np.concatenate([history[-1:], values])
        return start + step * (np.arange(len(values)) - len(history[-1:])), values

    with drawing(axes, path, (6.5, 3.3)) as axes:
        times = start + step * np.arange(-len(history), 0)
        axes.plot(times, history, color="black", linewidth=1, label="history")
        for level, opacity in SHADES.items():
            low, high = (
                q.asnumpy() for q in path_quantiles(paths, 0.5 - level / 2, 0.5 + level / 2)
            )
            style: dict[str, Any] = {"color": COLOURS[0], "alpha": opacity, "linewidth": 0}
            axes.fill_between(*curve(low), curve(high)[1], label=f"{level:.0%}", **style)
        axes.plot(*curve(path_quantiles(paths, 0.5)[0].asnumpy()), color=COLOURS[0], label="median")
        if actual is not None:
            axes.plot(*curve(actual), color=COLOURS[1], linestyle="--", linewidth=1, label="actual")
        axes.set(xlabel=plain(xlabel), ylabel=plain(ylabel))
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def save_fan_charts(forecasts: Mapping[str, tuple[Any, Any]], step: Any, path: Source) -> None:
    """A panel for each `{name: (pandas series, Forecast)}`. `step` is None without dates."""
    from d2lib.data.series.spacing import dates_from  # pandas is slow to import

    figure = Figure(figsize=(7, 0.6 + 2.5 * len(forecasts)), layout="constrained")
    panels = figure.subplots(len(forecasts), squeeze=False)[:, 0]
    for axes, (name, (series, result)) in zip(panels, forecasts.items()):
        horizon = result.paths.shape[1]
        history, label = series.iloc[-8 * horizon :], "steps ahead" if step is None else ""
        fan_chart(history, result.paths, start=1, xlabel=label, ylabel=name, axes=axes)
        axes.set_title(f"{result.method} forecast", fontsize="medium")
        if step is not None:  # label the steps with their dates
            dates = dates_from(history.index[0], step, len(history) + horizon)
            ticks = np.linspace(0, len(dates) - 1, 5).round().astype(int)
            axes.set_xticks(
                ticks - len(history) + 1,
                [text.replace(" ", "\n") for text in dates.astype(str)[ticks]],
            )
    save_figure(figure, path)
