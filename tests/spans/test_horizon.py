import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from fastens import Spans

DAYS = pd.bdate_range("2024-01-04", periods=6)  # From a Thursday.
PANEL = pd.MultiIndex.from_product([DAYS, ["A", "B"]])[np.random.default_rng(0).permutation(12)]
DATES = PANEL.get_level_values(0)


@pytest.mark.parametrize(
    "times",
    [
        DATES,
        PANEL,
        DATES.to_numpy(),
        pd.Series(DATES),
        pl.Series(DATES.date.tolist()),
        pd.DataFrame({"x": 1.0}, PANEL),
        dd.from_pandas(pd.DataFrame({"x": 1.0}, DATES), 3, sort=False),
        dd.from_pandas(pd.Series(1.5, DATES), 3, sort=False),
        dd.from_pandas(pd.Series(DATES), 3),
        pd.Series(1, PANEL.swaplevel()),
        pd.Series(0.5, DATES.to_period("D")),
    ],
    ids=lambda times: type(times).__name__,
)
def test_a_horizon_in_bars_counts_distinct_times(times):
    spans = Spans.from_horizon(times, 2)
    assert_array_equal(spans.first, DAYS.get_indexer(DATES))
    assert_array_equal(spans.last, np.minimum(spans.first + 2, 5))
    assert_array_equal(spans.end.isna(), spans.first > 3)


@pytest.mark.parametrize("horizon", ["2D", pd.Timedelta(days=2), np.timedelta64(48, "h")])
def test_a_duration_is_added_to_each_start(horizon):
    assert (Spans.from_horizon(PANEL, horizon).end == DATES + pd.Timedelta(days=2)).all()


def test_given_bars_cover_dates_that_were_dropped():
    assert Spans.from_horizon(DAYS[[0, 3]], 2, bars=DAYS).end.tolist() == [DAYS[2], DAYS[5]]


def test_integers_are_bar_numbers():
    assert_array_equal(Spans.from_horizon([7, 0], 3).last, [10, 3])


def test_t1_may_have_a_panels_index():
    t1 = pd.Series(DATES + pd.Timedelta("1D"), PANEL.swaplevel())
    assert (Spans.from_t1(t1).start == DATES).all()


@pytest.mark.parametrize(
    ("times", "horizon", "message"),
    [
        (DAYS, -1, "horizon must be at least 0"),
        (DAYS, "-1D", "horizon must be a non-negative"),
        (DAYS, "5", "it has no unit"),
        (DAYS, 1.5, "horizon must be a number of bars or a length of time"),
        ([0, 1], "1D", "horizon must be a number of bars for integer times"),
        (DAYS.insert(1, pd.NaT), 1, "times is missing at row 1"),
        (pd.DataFrame({"x": [1, 2]}), 1, "without a dated index level"),
        (pl.DataFrame({"x": [1, 2]}), 1, "without a dated index level"),
        (pd.MultiIndex.from_arrays([DAYS, DAYS]), 1, "one index level of times, but 2"),
    ],
)
def test_bad_input_is_named(times, horizon, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Spans.from_horizon(times, horizon)
