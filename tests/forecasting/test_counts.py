"""Counts, floors, and the dates that a forecast is given."""

import csv
import math
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from mxnet import nd

import d2lib
from d2lib.forecasting.distributions import NegativeBinomial


def rare_sales(length, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.random(length) < 0.25) * rng.integers(1, 7, length)


def forecast(cli, rows, *options, header="when,units"):
    Path("a.csv").write_text("\n".join([header, *rows]), "utf-8")
    status, out, err = cli("forecast", "a.csv", "--horizon", 3, "--epochs", 1, *options)
    assert status == 0, err
    return list(csv.DictReader(out.splitlines())), err


def test_the_negative_binomial_has_its_probabilities_and_draws_by_them():
    counts = np.arange(200)
    distribution = NegativeBinomial(nd.full(200, 3), nd.full(200, 0.5))
    wanted = [math.comb(k + 1, k) * 0.4**2 * 0.6**k for k in range(200)]
    np.testing.assert_allclose(
        np.exp(-distribution.nll(nd.array(counts)).asnumpy()), wanted, 1e-3, 1e-9
    )
    draws = np.concatenate([distribution.sample().asnumpy() for _ in range(100)]).astype(int)
    np.testing.assert_allclose(np.bincount(draws)[:8] / len(draws), wanted[:8], atol=0.012)


def test_the_default_model_learns_counts_and_is_still_one_of_counts_when_loaded(ctx):
    series, model = rare_sales(500).astype(float), d2lib.DeepAR()
    series[100:103] = np.nan
    d2lib.train_forecaster(model, series[:400], 3, ctx=ctx)
    score = d2lib.backtest(model, series, 400, 4)
    assert np.mean(score.coverage) > 0.8 and np.mean(score.widths) < 6 and score.beats_baseline
    model.save_parameters("model.params")
    loaded = d2lib.DeepAR()
    loaded.load_parameters("model.params")
    paths = d2lib.sample_paths(loaded, series, 4, 2000).asnumpy()
    assert paths.min() == 0 and not (paths % 1).any() and 0.6 < np.mean(paths == 0) < 0.85
    with pytest.raises(d2lib.InputError, match="counts 0, 1, 2"):
        d2lib.train_forecaster(loaded, series + 0.5, 1)


def test_the_command_forecasts_counts_as_whole_numbers(cli):
    days = pd.date_range("2022-01-01", periods=300)
    found, err = forecast(
        cli, [f"{d:%F},{n}" for d, n in zip(days, rare_sales(300))], "--epochs", 3
    )
    assert all(row["p10"] == row["median"] == "0" and int(row["p90"]) >= 1 for row in found)
    assert "Values from 'units'" in err


def test_what_is_never_negative_is_not_forecast_below_zero_unless_that_is_asked_for():
    rain = {"rain": rare_sales(120) * 0.37, "anomaly": rare_sales(120) * 0.37 - 0.01}
    found = d2lib.forecast(rain, 4, 1, epochs=1)
    assert found["rain"].paths.min() == 0 and found["anomaly"].paths.min() < -0.01
    assert d2lib.forecast(rain, 4, 1, epochs=1, minimum=-math.inf)["rain"].paths.min() < 0


HOURS = pd.date_range("2023-10-28 18:00", periods=14, freq="h", tz="Europe/Paris")
MONTHS = pd.date_range("2022-01-01", periods=13, freq="MS")


@pytest.mark.parametrize(
    ("dates", "options", "following"),
    [
        ([t.isoformat() for t in HOURS], [], ["2023-10-29 07:00:00+01:00"]),
        (
            [f"{t:%d.%m.%Y %H%M %z}" for t in HOURS],
            ["--date-format", "%d.%m.%Y %H%M %z"],
            ["2023-10-29 07:00:00+01:00"],
        ),
        ([f"2023-01-01T{h:02}:00-08:00" for h in range(13)], [], ["2023-01-01 13:00:00-08:00"]),
        (
            [f"{m:%Y-%m}-{min(30, m.days_in_month)}" for m in MONTHS],
            [],
            ["2023-02-28", "2023-03-30", "2023-04-30"],
        ),
        ([f"{m:%Y-%m}-{15 + 2 * (m.month == 5)}" for m in MONTHS], [], ["2023-02-15"]),
        ([f"{year}-01-01" for year in range(2248, 2262)], [], ["2262-01-01", "2263-01-01"]),
    ],
)
def test_the_dates_go_on_as_they_were(cli, dates, options, following):
    rows = [f"{date},{i + 0.5}" for i, date in enumerate(dates)]
    found, _ = forecast(cli, rows, "--plot", "a.png", *options)
    assert [row["date"] for row in found][: len(following)] == following


def test_many_series_show_progress_and_their_names_stay_text(cli):
    days = pd.date_range("2022-01-01", periods=12)
    rows = [f"{day:%F},\x1b[3{k}m,5" for day in days for k in range(20)]
    found, err = forecast(cli, rows, "--by", "shop", "--plot", "a.svg", header="date,shop,units")
    assert len(found) == 60 and "forecasting 20 series" in err and "\x1b" not in err
    assert ElementTree.parse("a.svg").getroot().tag.endswith("svg")
