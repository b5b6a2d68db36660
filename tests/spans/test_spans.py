import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import train_test_split

from fastens import PurgedKFold, Spans, sequential_bootstrap
from fastens.spans import as_spans
from tests.naive import spans as naive

BOOK = Spans([0, 2, 4], [2, 3, 5])
CLOSE = np.array([100.0, 101.0, 99.5, 102.0, 103.0, 101.5])
BOOK_WEIGHTS = [0.2996638262950615, 2.1038941348360285, 0.59644203886891]
DAYS = pd.date_range("2024-03-08", periods=6)  # New York's clocks change on the 10th.

labels = st.lists(st.tuples(st.integers(0, 150), st.integers(0, 70)), min_size=1, max_size=25).map(
    lambda pairs: (np.array(pairs)[:, 0], np.array(pairs).sum(axis=1))
)


def test_book_example():
    assert_array_equal(BOOK.concurrency(), [1, 1, 2, 1, 1, 1])
    assert_allclose(BOOK.uniqueness(), [5 / 6, 3 / 4, 1])
    assert_allclose(BOOK.return_weights(CLOSE), BOOK_WEIGHTS)
    assert_array_equal(BOOK.time_decay(), 1)
    assert_allclose(BOOK.time_decay(0.5), [41 / 62, 50 / 62, 1])
    assert_allclose(BOOK.time_decay(-0.5), [0, 7 / 31, 1])


@given(labels, st.sampled_from([1, 40]))
def test_weights_match_the_dense_matrix(labels, stretch):
    start, end = labels[0] * stretch + 1, labels[1] * stretch + 1
    spans, matrix = Spans(start, end), naive.indicator_matrix(start, end, range(end.max() + 1))
    rng = np.random.default_rng(0)
    close, assets = rng.lognormal(size=(len(matrix), 3)), rng.integers(3, size=len(start))
    assert_array_equal(spans.concurrency(), matrix.sum(axis=1))
    assert_allclose(spans.uniqueness(), naive.uniqueness(matrix))
    assert_allclose(spans.return_weights(close[:, 0]), naive.return_weights(matrix, close[:, 0]))
    expected = naive.return_weights(matrix, close[:, assets])
    assert_allclose(spans.return_weights(close, assets), expected)
    names = np.array(["c", "a", "b"])
    assert_allclose(
        spans.return_weights(pd.DataFrame(close, columns=names), names[assets]), expected
    )


@given(labels, st.integers(0, 20), st.data())
def test_overlaps_match_all_pairs(labels, embargo, data):
    held_out = data.draw(st.lists(st.integers(0, len(labels[0]) - 1)))
    expected = naive.overlaps(*labels, held_out, embargo)
    assert_array_equal(Spans(*labels).overlaps(held_out, embargo), expected)
    days = [pd.Timestamp("2020") + pd.to_timedelta(times, "D") for times in labels]
    assert_array_equal(Spans(*days).overlaps(held_out, pd.Timedelta(days=embargo)), expected)


@given(labels, st.floats(-0.9, 1))
def test_time_decay_follows_rows_when_shuffled(labels, last):
    spans = Spans(*labels)
    order = np.random.default_rng(0).permutation(len(spans))
    assert_allclose(spans[order].time_decay(last), spans.time_decay(last)[order], atol=1e-12)
    assert spans.time_decay(last)[labels[0].argmax()] == 1


def test_fractional_embargo_counts_the_labels_own_timeline():
    spans = Spans(range(5000, 5100), range(5000, 5100))
    assert spans.overlaps([0], 0.29).sum() == 30


def test_uniqueness_is_exact_after_a_very_long_label():
    far = 10**17
    spans = Spans([0, far + 1, far + 1, far + 1], [far, far + 1, far + 1, far + 2])
    assert_allclose(spans.uniqueness(), [1, 1 / 3, 1 / 3, 2 / 3], rtol=1e-14)


def test_counts_do_not_wrap():
    spans = Spans(np.zeros(70_000, int), np.ones(70_000, int))
    assert_array_equal(spans.concurrency(), 70_000)
    assert_allclose(spans.uniqueness(), 1 / 70_000)


def test_shared_starts_are_separate_labels():
    assert_allclose(Spans.from_t1(pd.Series([1, 3], [0, 0])).uniqueness(), [0.5, 0.75])


def test_a_weekend_end_does_not_reach_monday():
    bars = pd.bdate_range("2024-01-04", "2024-01-09")
    spans = Spans(["2024-01-04", "2024-01-08"], ["2024-01-06", "2024-01-09"], bars)
    assert_array_equal(spans.concurrency(), [1, 1, 1, 1])
    assert_array_equal(spans.overlaps([0]), [True, False])


def test_bars_with_one_timestamp_each_count():
    spans = Spans(DAYS[[0, 1]], DAYS[[1, 2]], bars=DAYS[[0, 1, 1, 2]])
    assert_array_equal(spans.concurrency(), [1, 2, 2, 1])


FORMS = {
    "list": list,
    "days": lambda times: times.to_numpy("M8[D]"),
    "nanoseconds": lambda times: times.as_unit("ns"),
    "dates": lambda times: times.date,
    "strings": lambda times: times.strftime("%Y-%m-%d"),
    "periods": lambda times: times.to_period("D"),
    "categories": lambda times: pd.Series(times, dtype="category"),
    "arrow-backed": lambda times: pd.Series(times, dtype="timestamp[ms][pyarrow]"),
    "arrow dates": lambda times: pd.Series(times.date, dtype="date32[pyarrow]"),
    "arrow": pa.array,
    "polars": lambda times: pl.Series(times.to_numpy()),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_timestamp_agrees(form):
    spans = Spans(form(DAYS[[0, 2, 4]]), DAYS[[2, 3, 5]].as_unit("s"), form(DAYS))
    assert_allclose(spans.uniqueness(), BOOK.uniqueness())
    assert list(spans.start) == list(DAYS[[0, 2, 4]])


@pytest.mark.parametrize(
    "form",
    [
        lambda times: times.tz_convert("Asia/Tokyo"),
        lambda times: [time.isoformat() for time in times],
        lambda times: pl.from_pandas(times.to_series()),
        lambda times: pd.Series(pa.array(times), dtype=pd.ArrowDtype(pa.array(times).type)),
    ],
)
def test_zones_are_compared_as_instants(form):
    days = DAYS.tz_localize("America/New_York")
    spans = Spans(days[[0, 2, 4]], form(days[[2, 3, 5]]), days)
    assert_allclose(spans.uniqueness(), BOOK.uniqueness())
    pd.testing.assert_index_equal(spans.end, days[[2, 3, 5]], exact=False)


@pytest.mark.parametrize(
    "end", [[2, 3, None], [2, 3, np.nan], [2, 3, pd.NA], pd.array([2, 3, None], "Int64")]
)
def test_a_missing_end_is_open_to_the_last_bar(end):
    spans = Spans([0, 2, 4], end, bars=range(8))
    assert_array_equal(spans.last, [2, 3, 7])
    assert_array_equal(spans.end.isna(), [False, False, True])


def test_open_timestamps():
    assert_array_equal(Spans(DAYS[[0, 4]], [pd.NaT, DAYS[5]]).last, [2, 2])
    assert_array_equal(Spans(DAYS[:2], [None, None], DAYS).last, [5, 5])


def test_slices_keep_type_and_grid():
    spans = Spans(DAYS[[0, 2, 4]], DAYS[[2, 3, 5]], DAYS)
    train, _ = train_test_split(spans, test_size=1, shuffle=False)
    for part in (train, spans[:2], spans[[True, True, False]], pickle.loads(pickle.dumps(train))):
        assert_array_equal(part.concurrency(), [1, 1, 2, 1, 0, 0])
        assert list(part) == [(DAYS[0], DAYS[2]), (DAYS[2], DAYS[3])]
    assert spans[[]].uniqueness().shape == spans[[]].time_decay(0.5).shape == (0,)


def test_later_changes_to_the_input_do_not_reach_the_spans():
    start = np.array([0, 2])
    spans = Spans(start, start)
    start[1] = 10**9
    assert_array_equal(spans.last, [0, 2])


def test_prices_are_matched_by_time():
    close = pd.Series(CLOSE, DAYS)
    longer = pd.concat([close, pd.Series([1.0], [pd.Timestamp("2025")])])[::-1]
    for bars in (DAYS, None):
        spans = Spans(DAYS[[0, 2, 4]], DAYS[[2, 3, 5]], bars)
        assert_allclose(spans.return_weights(close), BOOK_WEIGHTS)
        assert_allclose(spans.return_weights(longer), BOOK_WEIGHTS)
    assert_allclose(BOOK.return_weights(close), BOOK_WEIGHTS)


def test_an_asset_may_lack_prices_outside_its_labels():
    close = np.column_stack([CLOSE, [np.nan] * 4 + [1, 2]])
    expected = naive.return_weights(
        naive.indicator_matrix([0, 2, 4], [2, 3, 5], range(6)),
        np.nan_to_num(close, nan=1)[:, [0, 0, 1]],
    )
    assert_allclose(BOOK.return_weights(close, [0, 0, 1]), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Spans([0, 5], [1, 4]), "end is before its start at row 1"),
        (lambda: Spans([0, None], [1, 4]), "start is missing at row 1"),
        (lambda: Spans([0, -1], [1, 4]), "negative bar number at row 1"),
        (lambda: Spans([0, 1.5], [1, 4]), "not a whole number at row 1"),
        (lambda: Spans([0, 1], [1, np.inf]), "end is infinite .* at row 1"),
        (lambda: Spans([0, 1], [1, 10**30]), "beyond 2..62 at row 1"),
        (lambda: Spans([0, 1], [1]), "lengths differ"),
        (lambda: Spans([[0]], [[1]]), "one-dimensional"),
        (lambda: Spans([True], [True]), "integers or timestamps"),
        (lambda: Spans([0, 3], [2, 4], bars=[0, 5]), "covers no bar at row 1"),
        (lambda: Spans([0], [2], bars=[0, 2, 1]), "bars must be sorted.* row 2"),
        (lambda: Spans(DAYS, DAYS.tz_localize("UTC")), "naive .* zone-aware"),
        (lambda: Spans([DAYS[0], DAYS[1].tz_localize("UTC")], DAYS[:2]), "mixes .* at row 1"),
        (lambda: Spans(["2024-01-02", "1/2/24"], DAYS[:2]), "ISO 8601 string at row 1"),
        (lambda: Spans(range(6), DAYS), "start holds integers but end holds naive"),
        (lambda: Spans([0], [10**12]).concurrency(), "bars to list must be at most"),
        (lambda: as_spans(BOOK, 4), "spans has 3 rows but X has 4"),
        (lambda: as_spans([1, 2]), "spans must be Spans or a pandas Series"),
        (lambda: BOOK.return_weights([1, 2, 0, 1, 1, 1]), "non-positive .* at row 2"),
        (lambda: BOOK.return_weights([1, 2, 1, np.nan, 1, 1]), "missing .* label at row 1"),
        (lambda: BOOK.return_weights(CLOSE[:5]), "lengths differ"),
        (lambda: BOOK.return_weights(np.ones(6)), "return of zero"),
        (lambda: BOOK.return_weights(np.ones((6, 2))), "assets must name"),
        (lambda: BOOK.return_weights(np.ones((6, 2)), [0, 2, 1]), "no column of close at row 1"),
        (lambda: Spans(DAYS, DAYS, DAYS).return_weights(pd.Series(1, DAYS[1:])), "close lacks"),
        (lambda: BOOK.time_decay(-1), "last must be"),
        (lambda: BOOK.overlaps([0], -1), "embargo must be at least 0"),
        (lambda: BOOK.overlaps([0], 5.0), "fraction of the timeline"),
        (lambda: BOOK.overlaps([0], datetime.timedelta(1)), "times are integers"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


hostile = st.sampled_from(
    [0, 1, 7, -1, 2**31, 2**62 - 1, 2**63, -(2**63), 0.5, np.inf, np.nan, None]
)


@given(st.lists(st.tuples(hostile, hostile), max_size=3), hostile)
def test_hostile_times_give_an_answer_or_an_error(pairs, embargo):
    try:
        spans = Spans([pair[0] for pair in pairs], [pair[1] for pair in pairs])
        assert ((spans.uniqueness() > 0) & (spans.uniqueness() <= 1)).all()
        assert set(sequential_bootstrap(spans, 50, random_state=0)) <= set(range(len(pairs)))
        for train, test in PurgedKFold(2, embargo).split(pairs, spans=spans):
            assert not naive.overlaps(spans.first, spans.last, test)[train].any()
    except (ValueError, TypeError) as error:
        assert any(word in str(error) for word in ("start", "end", "spans", "embargo"))
