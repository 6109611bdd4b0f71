"""A curve that grows in a notebook while the model trains."""

import io
import sys
import time
from typing import Any

from d2lib.history import History
from d2lib.plot.curves import history_figure

SECONDS_BETWEEN_DRAWINGS = 2.0


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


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
