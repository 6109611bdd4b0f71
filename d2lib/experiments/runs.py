"""Saved runs side by side: what `d2lib compare` prints, plots and exports."""

import codecs
import csv
import errno
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from d2lib.data.files import Source, atomic_write
from d2lib.plot.style import add_legend, line_style
from d2lib.runtime.console import spreadsheet_text, table, warn
from d2lib.runtime.errors import InputError
from d2lib.training.checkpoint import Checkpoint, load_checkpoint
from d2lib.training.history import History


@dataclass(repr=False)
class RunComparison:
    """Prints as a Markdown table. Each run has one of the `rows`, and of the `histories`."""

    rows: list[dict[str, Any]]
    histories: list[History]

    def __repr__(self) -> str:
        formats = {"parameters": ",", "seconds": ".1f", "held-out loss": ".4f", "perplexity": ".3f"}
        cells = [
            [
                "" if value is None else format(value, formats.get(key, ""))
                for key, value in row.items()
            ]
            for row in self.rows
        ]
        return table([list(self.rows[0]), *cells])

    def plot(self) -> Figure:
        """Each run's held-out loss against epochs and against seconds, or its training loss."""
        figure = Figure(figsize=(7, 3.4 + 0.17 * len(self.rows)), layout="constrained")
        by_epoch, by_time = figure.subplots(1, 2, sharey=True)
        lines, names = [], []
        for i, (row, history) in enumerate(zip(self.rows, self.histories)):
            losses = history.valid_losses or history.losses
            style = line_style(i) | {"marker": "o", "markersize": 3}
            lines += by_epoch.plot(range(1, len(losses) + 1), losses, **style)
            by_time.plot(np.cumsum(history.seconds), losses, **style)
            names.append(row["run"] + ("" if history.valid_losses else " (training)"))
        by_epoch.set(xlabel="epoch", ylabel="held-out loss")
        by_epoch.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        by_time.set(xlabel="seconds of training", xlim=(0, None))
        for axes in by_epoch, by_time:
            axes.grid(alpha=0.3)
        add_legend(by_epoch, lines, names, loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
        return figure

    def to_csv(self, path: Source) -> None:
        """Write a new file with a line for each epoch: the run's row, then that epoch's figures."""
        path = Path(path).expanduser()
        if path.exists():
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))
        with atomic_write(path) as file:
            writer = csv.writer(codecs.getwriter("utf-8-sig")(file))
            names = [*self.rows[0], "epoch", "epoch loss", "epoch held-out loss", "epoch seconds"]
            writer.writerow(map(spreadsheet_text, names))
            for row, history in zip(self.rows, self.histories):
                cells = [spreadsheet_text(v) if isinstance(v, str) else v for v in row.values()]
                columns = history.losses, history.valid_losses, history.seconds
                epochs = zip_longest(range(1, max(history.epochs, 1) + 1), *columns)
                writer.writerows([*cells, *epoch] for epoch in epochs)


def compare_runs(folders: Sequence[Source]) -> RunComparison:
    """The settings in which saved runs differ, their sizes, times and best held-out losses."""
    folders = [folders] if isinstance(folders, str | Path) else list(folders)
    if not folders:
        raise InputError("Name at least one run.")
    settings, results, histories, scales = [], [], [], set()
    for folder in folders:  # one at a time, as each holds its weights
        saved = load_checkpoint(folder)
        source = saved.data.get("source")
        settings.append({"kind": saved.kind, "source": source and str(source), **saved.config})
        results.append(_results(saved))
        histories.append(saved.history)
        scales.add(repr([saved.kind, saved.data.get("digest"), _tokens(saved)]))
    if len(scales) > 1:
        warn("These runs differ in their data or their tokens, so their losses do not compare.")
    names = dict.fromkeys(name for found in settings for name in found)
    differing = [n for n in names if len({repr(found[n]) for found in settings if n in found}) > 1]
    rows = [
        {"run": str(folder), **{name: _cell(found.get(name)) for name in differing}, **result}
        for folder, found, result in zip(folders, settings, results)
    ]
    filled = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    return RunComparison([{name: row[name] for name in filled} for row in rows], histories)


def _tokens(saved: Checkpoint) -> Any:
    """What a loss is a mean over. Fewer words make an easier test too: the rest are one `<unk>`."""
    vocabs, base = saved.vocabs, saved.vocabs.get("base", {})
    if saved.kind == "classifier":  # its loss is for each text, whatever the tokens
        return vocabs.get("labels")
    if base:
        return base.get("settings", {}).get("tokenizer.json") or base.get("revision")
    words = vocabs.get("tokens") if saved.config.get("words") else vocabs.get("target")
    settings = [saved.config.get(key) or 0 for key in ("words", "lines")]
    return settings, vocabs.get("merges") or [], words and len(words)


def _cell(value: Any) -> Any:
    return value if value is None or isinstance(value, int | float) else str(value)


def _results(saved: Checkpoint) -> dict[str, Any]:
    history, best = saved.history, min(saved.history.valid_losses, default=None)
    is_language = best is not None and saved.kind in ("language-model", "fine-tune")
    return {
        "parameters": _count_parameters(saved),
        "seconds": sum(history.seconds),
        "best epoch": history.best_epoch,
        "held-out loss": best,
        "perplexity": math.exp(min(best or 0, 700)) if is_language else None,
    }


def _count_parameters(saved: Checkpoint) -> int:
    """A tied matrix is saved under each of its names, and counts once."""
    arrays = [array for name, array in saved.weights.items() if not name.startswith("baseline.")]
    varied = {(a.shape, hash(a.tobytes())): a.size for a in arrays if a.size and np.ptp(a)}
    return sum(varied.values()) + sum(a.size for a in arrays if a.size and not np.ptp(a))
