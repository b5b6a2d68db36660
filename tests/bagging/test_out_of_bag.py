import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.metrics import balanced_accuracy_score, r2_score

from fastens import (
    BaggingClassifier,
    BaggingRegressor,
    RandomForestClassifier,
    Spans,
    cross_validate,
)
from tests.samples import fixed_spans, planted, random_walk
from tests.toy_learners import Unweighted


class OverlapDetector(Unweighted):
    """X holds each row's span. Predicts 1 for a row too near one that it was trained on."""

    def __init__(self, embargo=0):
        self.embargo = embargo

    def predict(self, X):
        trained_start, trained_end = self.X_.T
        near = (trained_start <= X[:, 1:] + self.embargo) & (trained_end >= X[:, :1])
        return near.any(axis=1).astype(float)


@given(st.integers(0, 2**32), st.integers(0, 5), st.sampled_from(["auto", "uniform"]))
def test_no_member_trains_on_a_row_that_overlaps_one_it_scores(seed, embargo, sampler):
    rng = np.random.default_rng(seed)
    start = rng.integers(0, 300, 200)
    end = start + rng.geometric(0.15, 200) - 1
    model = BaggingRegressor(
        OverlapDetector(embargo), 5, sampler=sampler, embargo=embargo, oob_score=True
    )
    model.set_params(random_state=seed, max_samples=1000)
    model.fit(np.column_stack([start, end]), start, spans=Spans(start, end))
    assert model.oob_coverage_ == 1
    assert (model.oob_prediction_ == 0).all()


def test_without_spans_rows_are_scored_by_the_members_that_did_not_draw_them():
    X, y = planted(20_001)  # More than one chunk, and not whole bytes of marks.
    model = BaggingRegressor(LinearRegression(), 4, oob_score=True, random_state=0).fit(X, y)
    drawn = [np.isin(np.arange(len(y)), rows) for rows in model.estimators_samples_]
    expected = np.ma.array([m.predict(X) for m in model], mask=drawn).mean(axis=0).filled(np.nan)
    covered = ~np.isnan(expected)
    assert_allclose(model.oob_prediction_, expected, atol=1e-12)
    assert model.oob_coverage_ == covered.mean() < 0.9
    assert model.oob_score_ == pytest.approx(r2_score(y[covered], expected[covered]))


def test_rows_never_held_out_do_not_spoil_the_score():
    y = np.arange(100.0, 106.0)
    model = BaggingRegressor(n_estimators=1, oob_score=True, random_state=1).fit(y[:, None], y)
    assert set(np.flatnonzero(np.isnan(model.oob_prediction_))) == set(model.estimators_samples_[0])
    assert model.oob_score_ > -20


def test_a_metric_of_ones_own_is_averaged_over_blocks():
    X, y = planted(100)
    model = BaggingClassifier(n_estimators=5, oob_score=lambda truth, _: len(truth))
    assert model.fit(X, y, spans=fixed_spans(100, 1)).oob_score_ == pytest.approx(10)


def test_members_from_before_the_score_was_asked_for_score_nothing():
    X, y = planted(100)
    spans = fixed_spans(100, 1)
    model = BaggingClassifier(n_estimators=9, warm_start=True).fit(X, y, spans=spans)
    model.set_params(n_estimators=10, oob_score=True).fit(X, y, spans=spans)
    assert model.oob_coverage_ == pytest.approx(0.2)


NOISE = np.random.default_rng(0).normal(size=(1000, 3))
RARE = np.arange(1000) % 50 == 0


@pytest.mark.parametrize(
    ("model", "weights"),
    [
        (RandomForestClassifier(20, class_weight="balanced"), None),
        (RandomForestClassifier(20, class_weight={False: 1, True: 1e6}), None),
        (RandomForestClassifier(20, class_weight="balanced"), 1.0 * (np.arange(1000) != 1)),
        (BaggingClassifier(n_estimators=20), 1 + 19.0 * RARE),
    ],
)
def test_rows_of_great_weight_are_scored_too(model, weights):
    model.set_params(oob_score=balanced_accuracy_score, random_state=0).fit(NOISE, RARE, weights)
    assert not np.isnan(model.oob_decision_function_[RARE]).any()
    assert model.oob_score_ == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("options", [{}, {"bootstrap": False, "max_samples": 0.95}])
def test_heavy_rows_sit_out_one_turn_in_five_and_keep_their_share(options):
    weights = 1 + 48.0 * RARE  # Half of all the weight.
    model = BaggingRegressor(Unweighted(), 10, oob_score=True, random_state=0, **options)
    model.fit(NOISE, 1.0 * RARE, weights)
    left_out = sum(~np.isin(np.flatnonzero(RARE), rows) for rows in model.estimators_samples_)
    assert left_out.min() == 2
    assert model.predict(NOISE[:1]) == pytest.approx(0.5, abs=0.03)


def test_members_that_drew_every_heavy_row_give_no_score():
    model = RandomForestClassifier(10, warm_start=True, random_state=0)
    model.fit(NOISE, RARE, 1 + 49.0 * RARE).set_params(oob_score=True)
    with pytest.warns(UserWarning, match="too few members held out the rows of most weight"):
        assert np.isnan(model.fit(NOISE, RARE, 1 + 49.0 * RARE).oob_score_)


def test_blocks_without_the_rare_class_do_not_raise_a_balanced_score():
    y = np.isin(np.arange(1000), [250, 260, 770])
    model = RandomForestClassifier(10, oob_score=balanced_accuracy_score, random_state=0)
    model.fit(NOISE, y, spans=fixed_spans(1000, 1))
    assert model.oob_score_ == pytest.approx(0.5, abs=0.01)


def bagger(seed, **options):
    return BaggingClassifier(n_estimators=100, random_state=seed, **options)


def test_random_walks_score_as_chance_where_the_naive_score_sees_skill():
    naive, leak_free = [], []
    for seed in range(6):
        X, y, spans = random_walk(1500, seed)
        naive.append(bagger(seed, oob_score=True).fit(X, y).oob_score_)
        leak_free.append(bagger(seed, oob_score=True).fit(X, y, spans=spans).oob_score_)
    assert np.mean(naive) > 0.8
    assert 0.44 < np.mean(leak_free) < 0.54


def test_a_planted_signal_scores_as_in_purged_folds_and_costs_little_later():
    gaps, costs = [], []
    for seed in range(4):
        X, y, spans = random_walk(12_000, seed, signal=0.4)
        past, later = slice(2000), slice(2100, None)
        scored, plain = (
            bagger(seed, oob_score=asked).fit(X[past], y[past], spans=spans[past])
            for asked in (True, False)
        )
        folds = cross_validate(bagger(seed), X[past], y[past], spans=spans[past])
        assert scored.oob_score_ > 0.6
        gaps.append(scored.oob_score_ - folds["test_score"].mean())
        costs.append(plain.score(X[later], y[later]) - scored.score(X[later], y[later]))
    assert abs(np.mean(gaps)) < 0.03
    assert np.mean(costs) < 0.01
