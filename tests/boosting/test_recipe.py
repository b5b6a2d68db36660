"""What `max_samples="auto"` does to gradient boosting alone. See also test_defaults.py."""

import numpy as np
import pytest

from fastens import GradientBoostingRegressor
from tests.markets import fresh_rows, market, skill

GIVEN = {
    "n_estimators": 37,
    "learning_rate": 0.2,
    "max_leaf_nodes": 3,
    "min_samples_leaf": 70,
    "l2_regularization": 5.0,
    "max_features": 4,
    "random_thresholds": False,
}


@pytest.mark.parametrize("names", [*([name] for name in GIVEN), list(GIVEN)])
def test_given_settings_are_obeyed_and_the_others_suit_them(names):
    X, y, spans = market(1_500, horizon=5, strength=1)
    given = {name: GIVEN[name] for name in names}
    model = GradientBoostingRegressor(**given, random_state=0).fit(X, y, spans=spans)
    assert {name: getattr(model, f"{name}_") for name in names} == given
    X_new, y_new = fresh_rows(5, 1)
    assert skill(model.predict(X_new), y_new, y.mean()) > 0.45


def test_a_given_size_changes_nothing_else():
    X, y, spans = market(500)
    model = GradientBoostingRegressor(max_samples=0.5, random_state=0).fit(X, y, spans=spans)
    assert (model.n_estimators_, model.learning_rate_, model.min_samples_leaf_) == (100, 0.1, 20)
    assert (model.max_samples_, model.bag_rule_, model.shrinkage_) == (250, "given", 1)


def test_cv_still_chooses_the_rounds():
    X, y, spans = market(800, horizon=5, strength=0.5)
    model = GradientBoostingRegressor(cv=3, random_state=0).fit(X, y, spans=spans)
    assert model.bag_rule_ == "held-out blocks"
    assert model.n_estimators_ == model.cv_loss_.sum(axis=0).argmin() > 10


@pytest.mark.parametrize("quantile", [0.05, 0.9])
def test_quantiles_keep_their_coverage(quantile):
    X, y, spans = market(400, 10, horizon=5, strength=0.5)
    model = GradientBoostingRegressor(loss="quantile", quantile=quantile, random_state=0)
    X_new, y_new = fresh_rows(5, 0.5)
    predicted = model.fit(X, y, spans=spans).predict(X_new)
    assert np.mean(y_new < predicted) == pytest.approx(quantile, abs=0.03)
    assert np.corrcoef(predicted, y_new)[0, 1] > 0.6


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "poisson"])
def test_every_loss_finds_signal_and_resists_noise(loss):
    model = GradientBoostingRegressor(loss=loss, random_state=0)

    def median_shrinkage(strength):
        histories = (market(1_000, 1, 5, strength, seed) for seed in range(5))
        return np.median(
            [model.fit(X, np.exp(y / 10), spans=s).shrinkage_ for X, y, s in histories]
        )

    assert median_shrinkage(0) < 0.2
    assert median_shrinkage(0.5) > 0.8


def test_an_offset_that_holds_the_signal_leaves_nothing_to_learn():
    X, noise, spans = market(1_500)
    model = GradientBoostingRegressor(random_state=0)
    model.fit(X, noise + 9 * X[:, 0], spans=spans, offset=9 * X[:, 0])
    assert np.abs(model.predict(X, offset=0)).max() < 0.1 * noise.std()
