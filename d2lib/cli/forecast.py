"""`d2lib forecast`."""

import csv
import sys
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from typer import Argument, Option

import d2lib
from d2lib.cli.options import Device, Encoding, Header, context, require_new
from d2lib.runtime.console import listed, printable, spreadsheet_text, warn

app = typer.Typer()

MOST_PANELS = 12


@app.command()
def forecast(
    source: Annotated[str, Argument(help="A table, or sunspots.")] = "sunspots",
    column: Annotated[
        list[str] | None, Option(help="One or more names; needed among three or more of numbers.")
    ] = None,
    by: Annotated[
        str | None, Option(help="A column, such as store, with a series for each value.")
    ] = None,
    horizon: Annotated[int, Option(min=1, help="Steps to forecast.")] = 12,
    season: Annotated[
        int | None, Option(min=1, help="Steps in a season; by default from the dates.")
    ] = None,
    minimum: Annotated[
        float | None, Option(help="A floor; 0 if no value is below, -inf for none.")
    ] = None,
    missing: Annotated[
        list[str] | None, Option(help="A code for a missing value, such as -999. May be repeated.")
    ] = None,
    plot: Annotated[Path | None, Option(help="Save a fan chart as this new picture.")] = None,
    epochs: Annotated[int, Option(min=1, help="Each has 50 batches.")] = 6,
    seed: Annotated[int, Option(help="The same seed gives the same forecast.")] = 0,
    date_column: Annotated[str | None, Option(help="By default the first with dates.")] = None,
    date_format: Annotated[str | None, Option(help="As in %d/%m/%Y, if it is unclear.")] = None,
    ignore_dates: Annotated[bool, Option("--ignore-dates", help="Take the rows in order.")] = False,
    header: Header = None,
    decimal: Annotated[str | None, Option(help="The decimal mark, if it is unclear.")] = None,
    encoding: Encoding = None,
    device: Device = None,
) -> None:
    """Score a forecaster on the last fifth of each series, then print their futures as CSV."""
    from d2lib.plot.lines import check_figure_path

    ctx = context(device)
    check_figure_path(plot)
    require_new(plot)
    found = d2lib.load_series_set(
        source,
        columns=column,
        by=by,
        date_column=date_column,
        date_format=date_format,
        ignore_dates=ignore_dates,
        missing=missing or None,
        header=header,
        decimal=decimal,
        encoding=encoding,
    )
    spacing, series = found.spacing, found.series
    if spacing:  # rows that wait to be filled in are the future, not gaps
        series = {name: part[: part.last_valid_index()] for name, part in series.items()}
    if season is None or (season == 7 and spacing and "business" in spacing.name):
        season = found.season  # a week has fewer than seven business days
    d2lib.set_seed(seed)
    if found.columns:
        print(printable(f"Values from {listed(map(repr, found.columns), 12)}."), file=sys.stderr)
    options: dict[str, Any] = {"minimum": minimum, "epochs": epochs, "ctx": ctx}
    results = d2lib.forecast(series, horizon, season, **options, progress=True)

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["step", "p10", "median", "p90", "date", "series"])
    for name, result in results.items():
        about = f"{name}: {_describe(series[name], spacing, season)}. {_verdict(result)}"
        print(printable(about), file=sys.stderr)
        between: Any = "linear" if (result.paths % 1).any() else "nearest"  # a count stays whole
        quantiles = np.quantile(result.paths, [0.1, 0.5, 0.9], axis=0, method=between).T + 0.0
        dates = _next_dates(series[name], spacing, horizon)
        for step, (row, date) in enumerate(zip(quantiles, dates), start=1):
            writer.writerow(
                [step, *(f"{value:.10g}" for value in row), date, spreadsheet_text(printable(name))]
            )
    if plot:
        from d2lib.forecasting.plots import save_fan_charts

        if len(results) > MOST_PANELS:
            warn(f"The chart shows the first {MOST_PANELS} of the {len(results)} series.")
        shown = {name: (series[name], results[name]) for name in list(results)[:MOST_PANELS]}
        save_fan_charts(shown, spacing.step if spacing else None, plot)


def _describe(series: Any, spacing: Any, season: int) -> str:
    gaps = f" ({series.isna().sum():,} missing)" if series.hasnans else ""
    return (
        f"{len(series):,} steps{gaps}, {spacing.name + ', ' if spacing else ''}a season of {season}"
    )


def _verdict(result: Any) -> str:
    if result.score is None:
        return "It is too short or too flat for the model, so this is the naive forecast, untested."
    verdict = f"The model on held-out values, {result.score}."
    if result.method != "DeepAR":
        return f"{verdict} The model loses, so this is the {result.method} forecast."
    if result.widened > 1:
        return f"{verdict} Its intervals are widened {result.widened:.1f} times to mend that."
    return verdict


def _next_dates(series: Any, spacing: Any, horizon: int) -> list[str]:
    from d2lib.data.series.spacing import dates_from

    if spacing is None:
        return [""] * horizon
    return list(dates_from(series.index[-1], spacing.step, horizon + 1).astype(str)[1:])
