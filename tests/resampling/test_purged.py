import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from fastens import CombinatorialPurgedKFold, PurgedKFold, Spans
from fastens.resampling.time_blocks import time_blocks
from tests.naive.spans import overlaps


def folds(cv, spans):
    return [(list(train), list(test)) for train, test in cv.split(spans, spans=spans)]


def staggered(n, length):
    return Spans(range(n), range(length, n + length))


@given(st.integers(0, 2**32), st.integers(0, 5), st.integers(1, 3))
def test_exactly_the_overlapping_rows_are_purged_in_any_row_order(seed, embargo, n_tested):
    rng = np.random.default_rng(seed)
    start = rng.integers(0, 100, 70)
    end = start + rng.integers(0, 6, 70)
    order = rng.permutation(70)
    cv = (
        PurgedKFold(7, embargo) if n_tested == 1 else CombinatorialPurgedKFold(7, n_tested, embargo)
    )
    splits, shuffled = folds(cv, Spans(start, end)), folds(cv, Spans(start[order], end[order]))
    assert len(splits) == cv.get_n_splits()
    for (train, test), (other_train, other_test) in zip(splits, shuffled, strict=True):
        assert_array_equal(train, np.flatnonzero(~overlaps(start, end, test, embargo)))
        assert sorted(order[other_train]) == train
        assert sorted(order[other_test]) == test


@given(st.lists(st.integers(1, 30), min_size=2, max_size=12), st.data())
def test_blocks_are_whole_dates_in_order_and_never_empty(rows_per_date, data):
    n_blocks = data.draw(st.integers(1, len(rows_per_date)))
    dates = np.repeat(range(len(rows_per_date)), rows_per_date)
    blocks = time_blocks(Spans(dates, dates), n_blocks)
    assert set(blocks) == set(range(n_blocks))
    assert (np.diff(blocks) >= 0).all()
    assert not np.diff(blocks)[np.diff(dates) == 0].any()


def test_labels_that_never_overlap_give_ordinary_folds():
    assert folds(PurgedKFold(5), staggered(23, 0)) == [
        (list(train), list(test)) for train, test in KFold(5).split(range(23))
    ]


def test_training_labels_stop_before_the_test_period():
    assert folds(PurgedKFold(2), staggered(10, 2))[1] == ([0, 1, 2], [5, 6, 7, 8, 9])


def test_a_long_early_test_label_is_purged_around():
    assert folds(PurgedKFold(2), Spans([0, 1, 3, 7], [5, 2, 4, 8]))[0] == ([3], [0, 1])


@pytest.mark.parametrize("embargo", [3, 0.15, "3D", pd.Timedelta(days=3), np.timedelta64(80, "h")])
def test_embargo_runs_from_the_latest_end(embargo):
    days = pd.date_range("2024-06-01", periods=22, tz="America/New_York")
    t1 = pd.Series(days[2:], days[:-2])
    assert folds(PurgedKFold(4, embargo), t1)[1][0] == [0, 1, 2, 15, 16, 17, 18, 19]


def test_paths_use_every_test_prediction_once():
    spans, cv = (
        staggered(30, 1)[np.random.default_rng(0).permutation(30)],
        CombinatorialPurgedKFold(),
    )
    predictions = [
        [(split, row) for row in test] for split, (_, test) in enumerate(folds(cv, spans))
    ]
    paths = cv.assemble_paths(predictions, spans)
    assert paths.shape == (cv.n_paths, 30, 2) == (5, 30, 2)
    assert_array_equal(paths[:, :, 0], cv.backtest_paths(spans))
    assert_array_equal(paths[:, :, 1], np.tile(range(30), (5, 1)))
    assert len(np.unique(paths.reshape(-1, 2), axis=0)) == 150


@pytest.mark.parametrize("route", ["spans", "routed groups", "groups"])
@pytest.mark.parametrize("as_t1", [False, True])
def test_nested_search_purges_both_levels(route, as_t1):
    X, spans = np.random.default_rng(0).normal(size=(60, 3)), staggered(60, 4)
    y = X.sum(axis=1)
    expected = []
    for train, test in folds(PurgedKFold(3), spans):
        inner = GridSearchCV(Ridge(), {"alpha": [1, 9]}, cv=folds(PurgedKFold(2), spans[train]))
        inner.fit(X[train], y[train])
        expected.append(inner.best_score_ + inner.score(X[test], y[test]))
    if as_t1:
        spans = pd.Series(spans.end, spans.start)
    with sklearn.config_context(enable_metadata_routing=route != "groups"):
        scores = cross_val_score(
            GridSearchCV(Ridge(), {"alpha": [1, 9]}, cv=PurgedKFold(2)),
            *(X, y),
            cv=PurgedKFold(3),
            scoring=lambda search, X, y: search.best_score_ + search.score(X, y),
            groups=spans if route == "groups" else None,
            params={route.split()[-1]: spans},
        )
    assert_array_equal(scores, expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: next(PurgedKFold().split(range(9))), "needs the labels' spans"),
        (lambda: next(PurgedKFold().split(range(9), groups=np.arange(9))), "groups must be Spans"),
        (lambda: next(PurgedKFold().split(range(8), spans=staggered(9, 1))), "lengths differ"),
        (lambda: folds(PurgedKFold(2), staggered(9, 20)), "nothing to train on in split 0"),
        (lambda: folds(PurgedKFold(3), Spans([0, 0, 5], [1, 1, 6])), "distinct start times"),
        (
            lambda: folds(PurgedKFold(2), Spans([0, 1, 5, 9], [1, None, 6, 9])),
            "longest of them is row 1, which covers 9 bars",
        ),
        (lambda: PurgedKFold(1), "n_splits must be at least 2"),
        (lambda: PurgedKFold(embargo=[1]), "embargo must be an int, a float or a timedelta"),
        (lambda: PurgedKFold(embargo="5"), "embargo='5' is not a length of time .* no unit"),
        (lambda: PurgedKFold(embargo=pd.Timedelta(-1)), "non-negative timedelta"),
        (lambda: CombinatorialPurgedKFold(4, 4), "n_test_splits must be at most 3"),
        (lambda: CombinatorialPurgedKFold(10**6, 500_000), "more than 1,000,000 splits"),
        (lambda: CombinatorialPurgedKFold().assemble_paths([], staggered(9, 0)), "for 15 splits"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_series_of_group_numbers_is_refused_for_what_it_is():
    with pytest.raises(ValueError, match="groups, a Series of ends indexed by starts: end is"):
        PurgedKFold(2).split(range(6), groups=pd.Series([0, 0, 0, 1, 1, 1]))
