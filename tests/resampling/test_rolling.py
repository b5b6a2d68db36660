import datetime

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from fastens import RollingSplit, Spans

DAY = pd.Timedelta(days=1)


def folds(splitter, n_rows, **when):
    pairs = [(a.tolist(), b.tolist()) for a, b in splitter.split(np.empty(n_rows), **when)]
    assert splitter.get_n_splits(np.empty(n_rows), **when) == len(pairs)
    return pairs


def plain_loop(start, end, window, lead, horizon, step, expanding):
    """Folds on integer times, where each integer is a period."""
    pairs = []
    for origin in range(start.min() + window - 1, start.max() - lead - horizon + 2, step):
        train = (expanding | (start > origin - window)) & (end <= origin)
        test = (start >= origin + lead) & (start < origin + lead + horizon)
        if train.any() and test.any():
            pairs.append((set(np.flatnonzero(train)), set(np.flatnonzero(test))))
    return pairs


def test_rows_are_periods_without_times():
    pairs = folds(RollingSplit(window=30, lead=7), 40)
    assert pairs == [(list(range(i, i + 30)), [i + 36]) for i in range(4)]


def test_expanding_windows_equal_scikit_learns():
    expected = [(a.tolist(), b.tolist()) for a, b in TimeSeriesSplit(3, gap=2).split(range(40))]
    assert folds(RollingSplit(8, lead=3, horizon=10, step=10, expanding=True), 40) == expected


@given(
    labels=st.lists(st.tuples(st.integers(0, 25), st.integers(-1, 4)), min_size=8, max_size=40),
    lengths=st.tuples(st.integers(1, 9), st.integers(1, 4), st.integers(1, 4), st.integers(1, 3)),
    as_timedelta=st.tuples(*[st.booleans()] * 4),
    expanding=st.booleans(),
    zone=st.sampled_from([None, "America/New_York", "Australia/Sydney"]),
)
def test_any_mix_of_lengths_equals_a_plain_loop(labels, lengths, as_timedelta, expanding, zone):
    start, duration = np.array([(0, 0), (1, 0), *labels]).T
    end = np.where(duration < 0, np.nan, start + duration)
    expected = plain_loop(start, end, *lengths, expanding)
    assume(expected)
    days = pd.date_range("2021-03-10", periods=30, tz=zone)  # Summer time changes in both zones.
    dated = Spans(days[start], days[start + duration].where(duration >= 0))
    mixed = [n * DAY if timed else n for n, timed in zip(lengths, as_timedelta, strict=True)]
    for spans, sizes in (Spans(start, end), lengths), (dated, mixed):
        pairs = folds(RollingSplit(*sizes, expanding, period="calendar"), len(start), spans=spans)
        assert [(set(train), set(test)) for train, test in pairs] == expected
        assert not any(spans.overlaps(test)[train].any() for train, test in pairs)


def test_whole_dates_stay_together_in_any_row_order():
    times = np.array([1, 1, 1, 2, 2, 3, 3, 3, 7, 7])
    assert folds(RollingSplit(2), 10, times=times) == [
        ([0, 1, 2, 3, 4], [5, 6, 7]),
        ([3, 4, 5, 6, 7], [8, 9]),
    ]
    order = np.random.default_rng(0).permutation(10)
    shuffled = folds(RollingSplit(2), 10, times=times[order])
    assert [(sorted(order[a]), sorted(order[b])) for a, b in shuffled] == folds(
        RollingSplit(2), 10, times=times
    )


def test_a_label_that_ends_later_in_the_origins_day_is_unknown():
    days = pd.date_range("2024-01-01 09:00", periods=5)
    spans = Spans(days, days + pd.Timedelta(hours=7))
    assert folds(RollingSplit(3), 5, spans=spans) == [([0, 1], [3]), ([1, 2], [4])]


CALENDARS = {
    "daily": pd.date_range("2021-03-01", periods=40),
    "seconds unit": pd.date_range("2021-03-01", periods=40, unit="s"),
    "summer time": pd.date_range("2021-03-01 16:00", periods=40, tz="America/New_York"),
    "UTC dates elsewhere": pd.date_range("2021-03-01", periods=40, tz="UTC").tz_convert("CET"),
    "early closes": pd.date_range("2021-03-01 16:00", periods=40)
    - pd.to_timedelta(3 * (np.arange(40) % 7 == 3), "h"),
    "hourly, clocks go back": pd.date_range("2021-11-06 12:00", periods=40, freq="h", tz="EST5EDT"),
    "five minutes": pd.date_range("2021-03-01 09:31", periods=40, freq="5min"),
    "weekly": pd.date_range("2021-01-01", periods=40, freq="W-FRI"),
    "weekly with holidays": pd.date_range("2021-01-01", periods=40, freq="W-FRI")
    - pd.to_timedelta(1 * (np.arange(40) % 9 == 0), "D"),
    "four-weekly": pd.date_range("2021-01-01", periods=40, freq="28D"),
    "month starts": pd.date_range("2019-01-01", periods=40, freq="MS"),
    "month ends": pd.date_range("2019-01-01", periods=40, freq="ME", tz="Europe/London"),
    "business month ends": pd.date_range("2019-01-01", periods=40, freq="BME"),
    "quarters": pd.period_range("2001Q1", periods=40, freq="Q"),
    "years": pd.date_range("1950-06-30", periods=40, freq="YE-JUN"),
    "third Fridays": pd.date_range("2019-01-01", periods=40, freq="WOM-3FRI"),
    "first trading days": pd.date_range("2019-01-01", periods=40, freq="BMS"),
    "months, some a day late": pd.date_range("2019-01-01", periods=40, freq="ME")
    + pd.to_timedelta(1 * (np.arange(40) % 6 == 1), "D"),
    "any day of each month": pd.date_range("2019-01-01", periods=40, freq="MS")
    + pd.to_timedelta(np.arange(40) * 11 % 28, "D"),
    "midnights in UTC": pd.date_range("2021-03-10", periods=40, tz="Europe/London").tz_convert(
        "UTC"
    ),
    "month starts in UTC": pd.date_range(
        "2019", periods=40, freq="MS", tz="Europe/London"
    ).tz_convert("UTC"),
    "around midnight": pd.date_range("2021-03-01", periods=40)
    + pd.to_timedelta(np.arange(40) * 7 % 11 - 5, "min"),
    "business quarter ends": pd.date_range("2001", periods=40, freq="BQE"),
    "fortnights with holidays": pd.date_range("2021-01-01", periods=40, freq="14D")
    - pd.to_timedelta(1 * (np.arange(40) % 9 == 0), "D"),
    "date objects": pd.Index(pd.date_range("2021-03-01", periods=40).date),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_the_calendar_counts_missing_periods(name):
    present = np.delete(np.arange(40), [4, 11, 12, 20, 33])
    pairs = folds(RollingSplit(6, 3, period="calendar"), 35, times=CALENDARS[name][present])
    expected = plain_loop(present, present, 6, 3, 1, 1, False)
    assert [(set(train), set(test)) for train, test in pairs] == expected


def stamps(freq, periods=40, start="2021-03-01", **options):
    return pd.date_range(start, periods=periods, freq=freq, **options)


def closes(*places):
    return [
        stamps("D", start=f"2021-03-01 {hour}", tz=zone).tz_convert("UTC") for hour, zone in places
    ]


PANELS = {
    "month ends and last trading days": [stamps("ME"), stamps("BME")],
    "quarter ends and last trading days": [stamps("QE"), stamps("BQE")],
    "Thursdays and Fridays": [stamps("W-THU"), stamps("W-FRI")],
    "closes an hour apart": closes(("15:00", "UTC"), ("16:00", "UTC")),
    "midnights of two zones": closes(("00:00", "Europe/London"), ("00:00", "Europe/Berlin")),
    "three exchanges": closes(
        ("15:00", "Asia/Tokyo"), ("16:30", "Europe/London"), ("16:00", "America/New_York")
    ),
}


@pytest.mark.parametrize("name", PANELS)
def test_a_panels_assets_share_periods_though_their_stamps_differ(name):
    first, *others = PANELS[name]
    times, numbers = first.append(others), np.tile(np.arange(40), 1 + len(others))
    pairs = folds(RollingSplit(6, 3, period="calendar"), len(times), times=times)
    expected = plain_loop(numbers, numbers, 6, 3, 1, 1, False)
    assert [(set(train), set(test)) for train, test in pairs] == expected


@pytest.mark.parametrize(("freq", "days"), [("ME", 15), ("QE", 40), ("W-FRI", 4), ("10D", 5)])
def test_a_last_row_in_mid_period_starts_a_period(freq, days):
    times = stamps(freq, 39)
    times = times.insert(39, times[-1] + days * DAY)
    assert folds(RollingSplit(6, period="calendar"), 40, times=times) == folds(RollingSplit(6), 40)


def test_a_second_row_on_one_date_leaves_the_data_daily():
    times = stamps("D").insert(40, pd.Timestamp("2021-04-09 11:23"))
    pairs = folds(RollingSplit(6, 7, period="calendar"), 41, times=times)
    assert pairs[-1] == (list(range(27, 33)), [39, 40])


@pytest.mark.parametrize("times", [stamps("SME"), stamps("ME", 20, "2019").append(stamps("D", 20))])
def test_an_ambiguous_period_is_refused_where_lengths_count_it(times):
    with pytest.raises(ValueError, match="period is ambiguous"):
        folds(RollingSplit(6, period="calendar"), 40, times=times)
    assert folds(RollingSplit("90D", "1D", "30D", "30D"), 40, times=times)


def test_days_stay_days_across_closed_seasons():
    times = stamps("D", 2000)
    times = times[times.month == 7]
    train, test = folds(RollingSplit(6, 3, period="calendar"), len(times), times=times)[0]
    assert (train, test) == (list(range(6)), [8])


def test_a_partial_horizon_tests_the_last_rows():
    whole = folds(RollingSplit(4, horizon=3, step=3), 11)
    assert folds(RollingSplit(4, horizon=3, step=3, partial_horizon=True), 11) == [
        *whole,
        ([6, 7, 8, 9], [10]),
    ]


def test_business_days_by_observation_by_calendar_and_by_frequency():
    days = pd.bdate_range("2024-01-01", periods=15).delete(7)  # Wednesday the 10th is a holiday.

    def tested(period):
        return [
            (days[train[-1]].day, days[test[0]].day)
            for train, test in folds(RollingSplit(5, 3, period=period), 14, times=days)
        ][:3]

    assert tested("observed") == [(5, 11), (8, 12), (9, 15)]
    assert tested("calendar") == [(5, 8), (5, 9), (8, 11)]
    assert tested("B") == [(8, 11), (9, 12), (9, 15)]


def test_monthly_periods_on_intraday_rows():
    times = pd.date_range("2024-01-01", "2024-04-30 23:00", freq="7h", tz="Asia/Tokyo")
    pairs = folds(RollingSplit(2, period="ME"), len(times), times=times)
    months = [np.flatnonzero(times.month == month).tolist() for month in (1, 2, 3, 4)]
    assert pairs == [(months[0] + months[1], months[2]), (months[1] + months[2], months[3])]


def test_hourly_periods_on_irregular_rows():
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta([5, 50, 61, 119, 130, 250], "min")
    expected = [([0, 1], [2, 3]), ([2, 3], [4])]
    assert folds(RollingSplit(1, period="h"), 6, times=times) == expected


def test_timedeltas_on_irregular_rows_tile_the_test_windows():
    seconds = np.sort(np.random.default_rng(0).choice(36_000, 500, replace=False))
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s")
    pairs = folds(RollingSplit("2h", "10min", "1h", "1h"), 500, times=times)
    tested = np.concatenate([test for _, test in pairs])
    assert len(pairs) == 7
    assert (np.diff(tested) == 1).all()
    for train, test in pairs:
        assert seconds[test[0]] - seconds[train[-1]] >= 600
        assert np.ptp(seconds[train]) < 7200


def test_chosen_origins():
    assert folds(RollingSplit(3, 2, origins=[7, 4]), 10) == [([2, 3, 4], [6]), ([5, 6, 7], [9])]
    days = pd.bdate_range("2024-01-01", periods=10)
    assert folds(RollingSplit(2, origins=["2024-01-06"]), 10, times=days) == [([3, 4], [5])]


def test_an_origin_inside_a_period_tests_only_what_follows_it():
    days = pd.date_range("2024-01-01", "2024-03-31")
    [(train, test)] = folds(RollingSplit(1, origins=["2024-02-10"], period="ME"), 91, times=days)
    assert (days[train[-1]].day, days[test[0]].day, days[test[-1]].day) == (10, 11, 29)


def test_groups_stand_for_spans_or_times():
    days = pd.date_range("2024-01-01", periods=12).repeat(2)
    t1, splitter = pd.Series(days + 2 * DAY, index=days), RollingSplit(5)
    by_spans, by_times = folds(splitter, 24, spans=t1), folds(splitter, 24, times=days)
    assert by_spans != by_times
    assert folds(splitter, 24, groups=t1) == folds(splitter, 24, groups=Spans.from_t1(t1))
    assert folds(splitter, 24, groups=t1) == by_spans
    assert folds(splitter, 24, groups=days) == folds(splitter, 24, groups=pd.Series(days))
    assert folds(splitter, 24, groups=days) == by_times


@pytest.mark.parametrize("name", ["groups", "spans", "times"])
def test_in_a_grid_search(name):
    X, start = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) // 2
    search = GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=RollingSplit(8, horizon=4, step=4))
    with sklearn.config_context(enable_metadata_routing=name != "groups"):
        search.fit(X, X[:, 0], **{name: start if name == "times" else Spans(start, start + 2)})
    assert search.n_splits_ == 3


DAYS = pd.date_range("2024-01-01", periods=10)


@pytest.mark.parametrize(
    ("options", "when", "message"),
    [
        ({"window": 11}, {}, "window=11 is longer than the data, which has 10"),
        ({"window": 11 * DAY}, {"times": DAYS}, "longer than the data"),
        ({"window": datetime.timedelta(10**6)}, {"times": DAYS.as_unit("ns")}, "longer than"),
        ({"window": 10}, {}, "together are longer than the data"),
        ({"lead": 10**5 * DAY}, {"times": DAYS.as_unit("ns")}, "together are longer"),
        ({"window": 0}, {}, "window must be at least 1"),
        ({"lead": 0}, {}, "lead must be at least 1"),
        ({"lead": -DAY}, {}, "lead must be a non-negative timedelta"),
        ({"lead": 0 * DAY}, {}, "lead must be longer than zero"),
        ({"window": "30"}, {}, "window='30' is not a length of time .* no unit"),
        ({"lead": np.timedelta64(1, "M")}, {}, "lead=.* is not a length of time"),
        ({"step": 2**70}, {}, "step must be at most"),
        ({"horizon": 1.5}, {}, "horizon must be a number of periods or a timedelta"),
        ({"lead": DAY}, {}, "lead is a timedelta, but the times are integers"),
        ({"lead": "1ms"}, {"times": DAYS.as_unit("s")}, "below the times' unit"),
        ({"step": "1ns"}, {"times": DAYS.as_unit("ns")}, "the limit is"),
        ({"period": "calendar"}, {"times": np.arange(10) * 2**50}, "the limit is"),
        ({"period": "fortnight"}, {}, "period must be"),
        ({"period": "D"}, {}, "needs timestamps"),
        ({}, {"spans": Spans(range(10), range(5, 15))}, "longer than the labels"),
        ({}, {"times": DAYS[:9]}, "times has 9 rows but X has 10"),
        ({}, {"times": DAYS.insert(3, pd.NaT)[:10]}, "times is missing at row 3"),
        ({}, {"times": DAYS + DAY, "spans": Spans(DAYS, DAYS)}, "differs from the start"),
        ({"origins": [9]}, {}, "origins holds 9, which has no row to test"),
        ({"origins": [-5]}, {}, "origins holds -5, which has no known label"),
        ({"origins": []}, {}, "origins is empty"),
        ({"origins": [4]}, {"times": DAYS}, "origins holds integers but"),
        ({"origins": [4], "step": 2}, {}, "origins or step"),
    ],
)
def test_bad_input_names_the_cause(options, when, message):
    with pytest.raises((ValueError, TypeError), match=message):
        folds(RollingSplit(**{"window": 3} | options), 10, **when)


def test_no_rows():
    with pytest.raises(ValueError, match="no rows"):
        folds(RollingSplit(), 0)
