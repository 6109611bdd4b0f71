"""The look that all figures share."""

from collections.abc import Iterable
from typing import Any

from d2lib.runtime.console import printable

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", ":")


def line_style(index: int) -> dict[str, Any]:
    """Colour and dashes for the `index`-th curve, so that a grey print still tells them apart."""
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[index % len(DASHES)]}


def plain(text: object) -> str:
    """A user's text as a label: matplotlib would read what is between two `$` as maths.

    A control code would spoil an SVG file, so it is spelled out.
    """
    return printable(str(text)).replace("$", r"\$")


def add_legend(axes: Any, lines: Iterable[Any], labels: Iterable[object], **options: Any) -> None:
    """A legend of users' labels. Before 3.10, matplotlib drops one that starts with `_`."""
    lines = list(lines)
    legend = axes.legend(lines, ["label"] * len(lines), fontsize="small", **options)
    for text, label in zip(legend.get_texts(), labels):
        text.set_text(plain(label))
