import math
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from mxnet import nd

import d2lib
from d2lib import InputError

WAVE = np.sin(np.arange(300) * 2 * np.pi / 7) + 0.1 * np.random.RandomState(0).randn(300)


def small(series=WAVE, ctx=None, **options):
    d2lib.set_seed(0)
    model = d2lib.DeepAR(8, lags=(1, 7), context=7, **options)
    return d2lib.train_forecaster(model, series, 1, horizon=7, lr=0.05, ctx=ctx).model


@pytest.fixture(scope="module")
def model():
    return small()


@pytest.mark.parametrize(
    "make, density_at_one, upper_decile",
    [
        (d2lib.Gaussian, math.exp(-0.5) / math.sqrt(2 * math.pi), 1.2816),
        (lambda m, s: d2lib.StudentT(m, s, m * 0 + 3), 3 * math.sqrt(3) / (8 * math.pi), 1.6377),
    ],
)
def test_distributions_match_their_tables(make, density_at_one, upper_decile, ctx):
    distribution = make(nd.full(40_000, 5, ctx), nd.full(40_000, 2, ctx))
    nll = distribution.nll(nd.full(40_000, 7, ctx))[0].asscalar()
    assert math.exp(-nll) == pytest.approx(density_at_one / 2, rel=1e-5)
    draws = distribution.sample()
    assert draws.context == ctx
    deciles = np.quantile((draws.asnumpy() - 5) / 2, [0.1, 0.9])
    assert deciles == pytest.approx([-upper_decile, upper_decile], abs=0.06)


def test_quantiles_match_numpy():
    paths = np.random.randn(2, 11, 3)
    ours = d2lib.path_quantiles(nd.array(paths, dtype="float64"), 0, 0.13, 0.5, 1)
    np.testing.assert_allclose(nd.stack(*ours).asnumpy(), np.quantile(paths, [0, 0.13, 0.5, 1], 1))


def test_stepwise_sampling_equals_one_pass_over_the_path(model, monkeypatch):
    # Each draw lands one scale above its mean, so the path can be checked in a single pass.
    monkeypatch.setattr(d2lib.StudentT, "sample", lambda self: self.mean + self.scale)
    path = d2lib.sample_paths(model, WAVE, 10, num_paths=2)[1:]
    history = nd.array(WAVE[None, -model.history_length :], dtype="float64")
    centre, spread, size = model.scaling(history)
    values = ((nd.concat(history, path, dim=1) - centre) / spread).astype("float32")
    predicted, _ = model(values[:, :-1], size)
    np.testing.assert_allclose(
        predicted.sample()[:, -10:].asnumpy(), values[:, -10:].asnumpy(), atol=1e-4
    )


def test_units_and_offset_do_not_matter(model, ctx):
    d2lib.set_seed(1)
    plain = d2lib.sample_paths(model, WAVE, 7, 2000).asnumpy()
    shifted = 1e9 + 3 * WAVE
    paths = d2lib.sample_paths(small(shifted, ctx), shifted, 7, 2000)
    assert paths.context == ctx and paths.shape == (2000, 7)
    medians = np.median((paths.asnumpy() - 1e9) / 3, axis=0)
    np.testing.assert_allclose(medians, np.median(plain, axis=0), atol=0.04)


def test_a_floor_holds_and_a_flat_history_is_fine(model):
    assert d2lib.sample_paths(model, WAVE, minimum=0.1).min().asscalar() == 0.1
    assert np.isfinite(d2lib.sample_paths(model, np.zeros(20)).asnumpy()).all()


def test_backtest_never_sees_the_values_that_it_scores(model):
    def score(last):
        d2lib.set_seed(0)
        return d2lib.backtest(model, [*WAVE[:100], 50, last], 100, 2)

    near, far = score(100), score(300)
    assert near.num_forecasts == 1 and near.widths == far.widths and near.coverage == [0, 0]
    assert far.errors[1] - near.errors[1] == pytest.approx(200)
    assert near.naive_errors == pytest.approx([50 - WAVE[99], 100 - WAVE[99]])


def test_intervals_on_a_random_walk_grow_as_a_root_and_cover():
    walk = np.random.randn(3000).cumsum()
    model = d2lib.DeepAR(8, lags=(1,), context=8, distribution="gaussian")
    d2lib.train_forecaster(model, walk[:2000], 3, horizon=4)
    score = d2lib.backtest(model, walk, 2000, 4, stride=2)
    assert score.widths == pytest.approx(2 * 1.2816 * np.sqrt([1, 2, 3, 4]), rel=0.12)
    assert score.coverage == pytest.approx([0.8] * 4, abs=0.07)


def test_sunspots_twelve_months_ahead_beat_the_naive_forecast():
    series = d2lib.load_series("sunspots")
    model = d2lib.DeepAR()
    d2lib.train_forecaster(model, series[:-600], 4)
    score = d2lib.backtest(model, series, len(series) - 600, stride=3, num_paths=100, minimum=0)
    assert score.errors[11] < 0.85 * score.naive_errors[11]
    assert 0.65 < score.coverage[11] < 0.9


def test_fan_chart_nests_its_bands_and_keeps_text_plain(model):
    axes = Figure().subplots()
    paths = d2lib.sample_paths(model, WAVE, 5)
    d2lib.fan_chart(WAVE[-9:], paths, WAVE[:5], start=10, ylabel=r"$\nosuch$", axes=axes)
    axes.figure.savefig("fan.png")
    wide, middle, narrow = (band.get_paths()[0].get_extents() for band in axes.collections)
    assert wide.y0 < middle.y0 < narrow.y0 and (wide.x0, wide.x1) == (9, 14)


def test_command_forecasts_a_column_of_a_table(cli):
    rows = [f"day {i};{100 + 10 * value:.2f};x".replace(".", ",") for i, value in enumerate(WAVE)]
    Path("sales.csv").write_text("\n".join(["date;sales;note", *rows[:70]]))
    command = "forecast sales.csv --column sales --season 7 --horizon 3 --epochs 2 --plot f.png"
    status, output, errors = cli(*command.split())
    assert status == 0 and "naive" in errors and Path("f.png").exists()
    table = np.loadtxt(output.splitlines(), delimiter=",", skiprows=1, usecols=range(4))
    assert table[:, 2] == pytest.approx(100 + 10 * np.sin(np.arange(3) * 2 * np.pi / 7), abs=3)
    assert "never overwritten" in cli(*command.split())[2]
    assert "too few" in cli("forecast", "sales.csv", "--column", "sales", "--horizon", 80)[2]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda m: small([1, 2, 3]), "needs 20"),
        (lambda m: small([5] * 99), "never changes"),
        (lambda m: small([1, math.inf] * 50), "position 1"),
        (lambda m: small("sales.csv"), "load_series"),
        (lambda m: small(distribution="normal"), "gaussian"),
        (lambda m: d2lib.DeepAR(lags=(0, 1)), "Each lag"),
        (lambda m: d2lib.sample_paths(d2lib.DeepAR(), WAVE), "not trained"),
        (lambda m: d2lib.sample_paths(m, WAVE[:5]), "needs 13"),
        (lambda m: d2lib.backtest(m, WAVE, 295), "there are 5"),
        (lambda m: d2lib.backtest(m, WAVE, 200, level=80), "level"),
        (lambda m: d2lib.load_series("sunspot"), "named series"),
    ],
)
def test_mistakes_are_named(call, message, model):
    with pytest.raises(InputError, match=message):
        call(model)


def test_floored_draws_are_exactly_the_floor_so_intervals_hold_the_zeros():
    counts = np.random.poisson(0.15, 400) * 3.0
    model = small(counts[:300])
    for end in range(300, 320):
        paths = d2lib.sample_paths(model, counts[:end], 1, 200, minimum=0).asnumpy()
        assert not ((paths > 0) & (paths < 1e-6)).any()
    assert min(d2lib.backtest(model, counts, 300, 3, minimum=0).coverage) > 0.7


def test_the_baseline_is_the_better_of_naive_and_seasonal_naive(model):
    weekly = d2lib.backtest(model, np.tile([9.0, 1, 1, 5, 1, 1, 1], 9), 30, 7)
    assert weekly.baseline_errors == [0] * 7 and not weekly.beats_baseline
    assert "(seasonal naive 0)" in repr(weekly)
    assert d2lib.backtest(model, np.arange(60), 30, 3).baseline_errors == [1, 2, 3]


def test_a_missing_value_is_not_scored(model):
    score = d2lib.backtest(model, [*np.zeros(20), 3, math.nan, 4], 20, 1)
    assert score.naive_errors == [2]  # from 0 to 3, and from 3 to 4


def test_a_missing_value_is_not_in_the_loss():
    series = np.where(np.arange(20) < 17, WAVE[:20], math.nan)  # its one window predicts 7 values
    history = d2lib.train_forecaster(
        d2lib.DeepAR(4, lags=(1, 7), context=7), series, 1, horizon=7
    ).history
    assert history.counts == [50 * 32 * 4] and math.isfinite(history.losses[0])


def test_a_forecaster_follows_its_training_and_is_its_lstm(ctx):
    model, series = d2lib.DeepAR(4, lags=(1, 3), context=4), np.sin(np.arange(60))
    values, size = nd.random.normal(shape=(2, 7), ctx=ctx), nd.array([[1], [2]], ctx)
    inputs = nd.stack(values[:, 2:], values[:, :-2], size.tile((1, 5)), axis=2)
    for _ in range(2):
        d2lib.train_forecaster(model, series, 1, horizon=2, ctx=ctx)
        change = model.head(model.lstm(inputs))[:, :, 0]
        expected = (values[:, 2:] + change).asnumpy()
        np.testing.assert_allclose(model(values, size)[0].mean.asnumpy(), expected, atol=1e-4)
