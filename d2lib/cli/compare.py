"""`d2lib compare`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import d2lib
from d2lib.cli.options import require_new
from d2lib.runtime.console import say

app = typer.Typer()


@app.command()
def compare(
    runs: Annotated[list[Path], Argument(help="The folders of saved runs.")],
    plot: Annotated[Path | None, Option(help="Save their curves as this new picture.")] = None,
    csv: Annotated[Path | None, Option(help="Save every epoch's figures in this new file.")] = None,
) -> None:
    """Print a table of runs: the settings that differ, their sizes, times and held-out losses."""
    from d2lib.plot.lines import check_figure_path, save_figure

    check_figure_path(plot)
    require_new(plot, csv)
    comparison = d2lib.compare_runs(runs)
    say(repr(comparison))
    if csv:
        comparison.to_csv(csv)
    if plot:
        save_figure(comparison.plot(), plot)
