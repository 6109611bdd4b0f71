"""What a training shows while it runs: a progress bar, and the curve of its loss."""

import io
import time
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from tqdm import tqdm

from d2lib.plot.style import line_style
from d2lib.runtime.console import in_notebook
from d2lib.training.history import History

SECONDS_BETWEEN_DRAWINGS = 2.0


def is_report_epoch(epoch: int, num_epochs: int, period: int) -> bool:
    """True every `period` epochs, and always for the last."""
    return epoch % max(period, 1) == 0 or epoch == num_epochs


def epoch_line(
    history: History,
    num_epochs: int | None = None,
    *,
    measure: Callable[[float], str] = "loss {:.3f}".format,
    figures: Sequence[str] | None = None,
    decimals: int = 1,
    ends_held_out: bool = False,
) -> str:
    """What every trainer prints after an epoch.

    Args:
        num_epochs: Shown after the epoch's number.
        measure: Writes a loss, with its name.
        figures: Come before the time, in place of the held-out loss.
        decimals: Of the seconds.
        ends_held_out: Put the held-out loss after the time, as the lessons do.

    >>> epoch_line(History([2.0], [2.5], [7.0]), 3)
    'epoch 1/3, loss 2.000, held-out loss 2.500, time 7.0 sec'
    """
    if figures is None:
        figures = [f"held-out {measure(loss)}" for loss in history.valid_losses[-1:]]
    epoch = f"epoch {history.epochs}" + (f"/{num_epochs}" if num_epochs else "")
    seconds = f"time {history.seconds[-1]:.{decimals}f} sec"
    ending = [seconds, *figures] if ends_held_out else [*figures, seconds]
    return ", ".join([epoch, measure(history.losses[-1]), *ending])


def progress_bar(label: str, total: int | None) -> tqdm:
    # disable=None shows the bar on a terminal, and keeps it out of log files.
    return tqdm(None, label, total, leave=False, disable=None if total else True)


def history_figure(history: History) -> Figure:
    """The training and held-out curves. It is made without pyplot, so it needs no display."""
    figure = Figure(figsize=(5, 3), layout="constrained")
    axes = figure.subplots()
    curves = {"training": history.losses, "held out": history.valid_losses}
    for i, (label, losses) in enumerate(curves.items()):
        if losses:
            marker = "o" if len(losses) <= 30 else None
            epochs = range(1, len(losses) + 1)
            axes.plot(epochs, losses, label=label, marker=marker, markersize=3, **line_style(i))
    axes.set(xlabel="epoch", ylabel="loss")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


class LiveCurve:
    """Redraws one output in place, so the saved notebook holds a single figure.

    With `keep=False` it is wiped at the end, for a trainer that then draws a figure of its own.
    """

    def __init__(self, history: History, enabled: bool = True, *, keep: bool = True) -> None:
        self.keep = keep
        self.history, self.enabled = history, enabled and in_notebook()
        self.output: Any = None
        self.drawn_at = time.monotonic()

    def __enter__(self) -> "LiveCurve":
        return self

    def __exit__(self, *exception: object) -> None:
        if self.keep:
            self._draw()
        elif self.output is not None:
            self.output.update({"text/plain": ""}, raw=True)

    def update(self) -> None:
        if time.monotonic() - self.drawn_at >= SECONDS_BETWEEN_DRAWINGS:
            self._draw()

    def _draw(self) -> None:
        if not (self.enabled and self.history.epochs):
            return
        from IPython.display import Image, display

        png = io.BytesIO()
        history_figure(self.history).savefig(png, format="png", dpi=200)
        image = Image(png.getvalue(), retina=True, alt="Loss against epoch")
        if self.output is None:
            self.output = display(image, display_id=True)
        else:
            self.output.update(image)
        self.drawn_at = time.monotonic()
