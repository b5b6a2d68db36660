"""What learns from out-of-fold predictions is not misled by folds' means, nor by units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier

from fastens import (
    Spans,
    StackingClassifier,
    StackingRegressor,
    WeightedAverageRegressor,
    combination_weights,
    cross_val_predict,
)

DAYS, ASSETS, HORIZON = 600, 20, 40
TIMES = np.repeat(np.arange(DAYS), ASSETS)
SPANS = Spans(TIMES, TIMES + HORIZON)


def weak_panel(seed):
    """A faint effect of x, under a slow market that makes the folds' means differ."""
    rng = np.random.default_rng(seed)
    market = np.convolve(rng.normal(size=DAYS + HORIZON - 1), np.ones(HORIZON), "valid")
    x = rng.normal(size=len(TIMES))
    return x[:, None], 0.07 * x + market[TIMES] / HORIZON**0.5 + rng.normal(size=len(x))


@pytest.mark.parametrize("top", [None, LinearRegression()], ids=repr)
def test_a_stack_keeps_a_weak_signal(top):
    for seed in range(5):
        stack = StackingRegressor([("line", Ridge())], top).fit(*weak_panel(seed), spans=SPANS)
        assert 0.7 < stack.final_estimator_.coef_[0] < 1.2


@pytest.mark.parametrize("member", [LogisticRegression(), RidgeClassifier()], ids=repr)
def test_a_classifier_keeps_a_weak_signal(member):
    for seed in range(5):
        X, y = weak_panel(seed)
        stack = StackingClassifier([("m", member)]).fit(X, y > 0, spans=SPANS)
        low, high = stack.predict_proba([[-1], [1]])[:, 1]
        assert high > low


def test_weights_do_not_favour_a_member_for_having_no_intercept():
    X, y = weak_panel(0)
    members = [("line", Ridge()), ("zero", DummyRegressor(strategy="constant", constant=0))]
    average = WeightedAverageRegressor(members, "simplex").fit(X, y - y.mean(), spans=SPANS)
    pooled = [cross_val_predict(m, X, y - y.mean(), spans=SPANS) for _, m in members]
    errors = np.column_stack(pooled) - (y - y.mean())[:, None]
    assert combination_weights(errors, "simplex")[0] < 0.5 < average.weights_[0]


def test_a_member_that_explains_the_folds_means_is_left_alone():
    X = TIMES[:, None] / DAYS
    stack = StackingRegressor([("line", LinearRegression())], LinearRegression())
    assert_allclose(stack.fit(X, 3 * X[:, 0], spans=SPANS).final_estimator_.coef_, 1)


@pytest.mark.parametrize("passthrough", [False, True])
def test_the_default_stack_does_not_depend_on_units(passthrough):
    X, y = weak_panel(0)
    y, weights = y + X[:, 0], 1.0 + TIMES % 3
    members = [("line", LinearRegression()), ("mean", DummyRegressor())]
    stack = StackingRegressor(members, passthrough=passthrough)
    usual = stack.fit(X, y, weights, SPANS).predict(X)
    assert_allclose(
        stack.fit(X, y * 1e-6, weights * 1e-9, SPANS).predict(X) * 1e6, usual, atol=1e-6
    )
    assert np.corrcoef(usual, y)[0, 1] > 0.5
