from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import d2lib
from d2lib import InputError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
DAYS = pd.date_range("2021-03-01", periods=40)
ROWS = [f"{day:%Y-%m-%d},{i * i}" for i, day in enumerate(DAYS)]
SQUARES = [i * i for i in range(40)]


def saved(rows, header="date,sales"):
    Path("sales.csv").write_text("\n".join([header, *rows]), "utf-8")
    return "sales.csv"


def test_rows_are_put_in_the_order_of_their_dates():
    for rows in ROWS[::-1], np.random.permutation(ROWS):
        assert d2lib.load_series(saved(rows)).tolist() == SQUARES


@pytest.mark.parametrize(
    "extra, said",
    [(["Total,20540"], "totals"), (ROWS[3:9], "same as an earlier"), (["Source: us"], "below")],
)
def test_rows_that_are_no_data_are_left_out_and_named(extra, said):
    with pytest.warns(UserWarning, match=f"lines? 42.*{said}"):
        assert d2lib.load_series(saved(ROWS + extra)).tolist() == SQUARES


def test_a_day_without_a_row_is_a_missing_value():
    series = d2lib.load_series(saved(ROWS[:4] + ROWS[6:]))
    np.testing.assert_equal(series, [*SQUARES[:4], np.nan, np.nan, *SQUARES[6:]])


@pytest.mark.parametrize(
    "freq, form, season",
    [
        *(("D", form, 7) for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%Y%m%d")),
        *(("D", form, 7) for form in ('"%B %d, %Y"', "%a %d %b %Y", "%Y年%m月%d日")),
        *(("MS", form, 12) for form in ("%Y-%m", "%b-%y", "%B %Y", "%d/%m/%Y", "%m/%d/%Y", "%Y%m")),
        *(("h", form, 24) for form in ("%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p")),
        ("15min", "%Y-%m-%d %H:%M", 96),
        ("B", "%Y-%m-%d", 5),
        ("W-MON", "%Y-%m-%d", 52),
        ("W-MON", "%G-W%V", 52),
        ("ME", "%Y-%m-%d", 12),
        ("BME", "%Y-%m-%d", 12),
        ("QS", "%Y-%m-%d", 4),
        ("YS", "%Y", 1),
    ],
)
def test_the_spacing_and_the_season_come_from_the_dates(freq, form, season):
    dates = pd.date_range("2021-03-15", periods=41, freq=freq)
    rows = [f"{date.strftime(form)},{i}" for i, date in enumerate(dates[:-1]) if i != 9]
    found = d2lib.load_series_set(saved(rows[::-1]))
    [series] = found.series.values()
    assert found.season == season and list(series.index.tz_localize(None)) == list(dates[:-1])
    assert series.isna().tolist() == [i == 9 for i in range(40)]
    assert series.index[-1].tz_localize(None) + found.spacing.step == dates[-1]


@pytest.mark.parametrize(
    "header, row, season",
    [
        ("year,month,n", lambda i: f"{2001 + i // 12},{i % 12 + 1},{i}", 12),
        ("Year,Quarter,n", lambda i: f"{2001 + i // 4},Q{i % 4 + 1},{i}", 4),
        ("period,n", lambda i: f"Q{i % 4 + 1} {2001 + i // 4},{i}", 4),
        ("date,time,n", lambda i: f"2021-01-0{1 + i // 24},{i % 24}:00,{i}", 24),
        ("date,n", lambda i: f"{44200 + i},{i}", 7),
        ("timestamp,n", lambda i: f"{1_600_000_000 + 3600 * i},{i}", 24),
        ("n,date", lambda i: f"{i},{DAYS[i]:%F}", 7),
        ("week,n", lambda i: f"{i + 1},{i}", 12),
        ("at,n", lambda i: f"{DAYS[i]:%F} 08:{i * 7 % 13:02},{i}", 7),
        ("at,n", lambda i: f"{DAYS[i].tz_localize('Europe/Paris').isoformat()},{i}", 7),
    ],
)
def test_other_ways_to_say_when(header, row, season):
    found = d2lib.load_series_set(saved([row(i) for i in reversed(range(40))], header))
    assert (found.series["n"].tolist(), found.season) == (list(range(40)), season)


def test_each_store_and_each_column_is_a_series():
    rows = [
        f"{day:%F},{shop},{i + k},{k}" for i, day in enumerate(DAYS) for k, shop in enumerate("AB")
    ]
    path = saved(rows, "date,shop,sales,returns")
    with pytest.raises(InputError, match="lines 2 and 3 .* --by shop"):
        d2lib.load_series(path, column="sales")
    found = d2lib.load_series_set(path, columns=["sales", "returns"], by="shop").series
    assert list(found) == ["A sales", "A returns", "B sales", "B returns"]
    assert found["B sales"].tolist() == list(range(1, 41))


@pytest.mark.parametrize(
    "rows, message, option",
    [
        (
            [f"01/{m:02}/2021,{m}" for m in range(1, 13)],
            "--date-format",
            {"date_format": "%d/%m/%Y"},
        ),
        ([*ROWS, "2021-03-05,1"], "lines 6 and 42 differ", {"ignore_dates": True}),
        ([*ROWS, "soon,1"], "line 42, column 1: 'soon'", {"ignore_dates": True}),
        ([*ROWS, "2021-02-30,1"], "line 42, column 1", {"ignore_dates": True}),
        ([*ROWS, "2121-03-05,1"], "not evenly spaced", {"ignore_dates": True}),
    ],
)
def test_what_is_unclear_is_refused_and_an_option_settles_it(rows, message, option):
    with pytest.raises(InputError, match=message):
        d2lib.load_series(saved(rows))
    assert len(d2lib.load_series(saved(rows), **option)) == len(rows)


def test_labels_that_are_no_dates_are_pointed_out():
    with pytest.warns(UserWarning, match="found no dates"):
        assert d2lib.load_series(saved(["janvier,2", "février,1"])).tolist() == [2, 1]


@pytest.mark.parametrize("code", ["-999", "-9999.0", "-99.9", "99999"])
def test_a_code_for_a_missing_value_is_not_data(code):
    path = saved([*ROWS[:5], f"{DAYS[5]:%F},{code}", *ROWS[6:]])
    with pytest.warns(UserWarning, match="code for a missing value, 1 time"):
        np.testing.assert_equal(d2lib.load_series(path), [*SQUARES[:5], np.nan, *SQUARES[6:]])
    assert d2lib.load_series(path, missing=["NA"])[5] == float(code)


@pytest.mark.parametrize("value", [999, -1])
def test_a_value_among_its_like_is_data(value):
    assert d2lib.load_series(saved([*ROWS[:5], f"{DAYS[5]:%F},{value}", *ROWS[6:]]))[5] == value


def test_missing_names_numbers_and_words():
    path = saved([*ROWS[:5], f"{DAYS[5]:%F},M", *ROWS[6:]])
    assert np.isnan(d2lib.load_series(path, missing=["M", "4.0"])).nonzero()[0].tolist() == [2, 5]


def test_one_store_in_several_spellings_is_one_series():
    spellings = ["Zürich", "ZURICH", "Zürich", "zu\u0308rich "]
    rows = [f"{day:%F},{spellings[i % 4]},{i}" for i, day in enumerate(DAYS)]
    rows += [f"{day:%F},{grade},1" for day in DAYS for grade in "aA"]  # these share their dates
    with pytest.warns(UserWarning, match="'ZURICH' as 'Zürich'"):
        found = d2lib.load_series_set(saved(rows, "date,shop,n"), by="shop").series
    assert list(found) == ["A", "Zürich", "a"] and found["Zürich"].tolist() == list(range(40))


def test_a_column_is_guessed_aloud_among_two_and_never_among_more():
    with pytest.warns(UserWarning, match="took 'b'"):
        assert d2lib.load_series(saved([f"{row},7" for row in ROWS], "date,a,b"))[3] == 7
    with pytest.raises(InputError, match="3 columns of numbers: 'a', 'b', 'c'.*--column"):
        d2lib.load_series(saved([f"{row},7,8" for row in ROWS], "date,a,b,c"))


def test_the_values_of_a_table_can_be_written_to():
    values = d2lib.read_table(saved(["1,2", "3,4"], "a,b")).values
    values -= 1
    assert values.tolist() == [[0, 1], [2, 3]]
