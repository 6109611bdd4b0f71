"""Loss against epoch."""

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from d2lib.history import History
from d2lib.plot.style import line_style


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
