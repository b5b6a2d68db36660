"""The gradient boosting engine against the textbook, on data that binning leaves exact."""

import numpy as np
import pytest

from fastens import GradientBoostingClassifier, GradientBoostingRegressor
from fastens.boosting.gradient import layout
from tests.naive.gradient import boost

RNG = np.random.default_rng(0)
N = 240
X = np.column_stack([RNG.integers(0, n, N) for n in (40, 25, 3, 2, 4, 6)]).astype(float)
SIGNAL = np.sin(X[:, 0] / 6) + X[:, 1] * X[:, 3] / 20 + X[:, 2] / 3 + (X[:, 5] % 3 == 1)
Y = SIGNAL + RNG.standard_t(4, N) / 2
WEIGHTS = RNG.uniform(0.2, 2, N)
HOLED = np.where(RNG.random(X.shape) < 0.15 * (Y[:, None] > 1.5), np.nan, X)
TARGETS = {
    "binomial": (Y > 1.2).astype(int),
    "multinomial": np.digitize(Y, [0.7, 1.8]),
    "poisson": RNG.poisson(np.exp(SIGNAL / 2)),
}


def assert_agrees(X, y, weights, loss, quantile=None, l2=0.0, leaves=7, depth=4, categorical=()):
    tree = {"max_leaves": leaves, "max_depth": depth, "min_leaf": 9, "categorical": categorical}
    ones = np.ones(len(y)) if weights is None else weights
    scores, losses = boost(X, y, ones, loss, 4, 0.5, quantile, l2, **tree)
    settings = {
        "learning_rate": 0.5,
        "max_leaf_nodes": leaves,
        "max_depth": depth,
        "min_samples_leaf": 9,
        "l2_regularization": l2,
        "categorical_features": list(categorical) or None,
    }
    if loss.endswith("nomial"):
        model = GradientBoostingClassifier(4, **settings).fit(X, y, weights)
    else:
        model = GradientBoostingRegressor(4, loss=loss, quantile=quantile, **settings)
        model.fit(X, y, weights)
    np.testing.assert_allclose(model.ensemble_.predict(X), scores, rtol=1e-9, atol=1e-12 * y.std())
    n_comparable = 1 if loss == "huber" else 4  # The model keeps the first width for its losses.
    np.testing.assert_allclose(model.train_loss_[:n_comparable], losses[:n_comparable])
    return model


@pytest.mark.parametrize(
    ("loss", "quantile"),
    [
        ("squared_error", None),
        ("absolute_error", None),
        ("huber", 0.8),
        ("quantile", 0.3),
        ("poisson", None),
        ("binomial", None),
        ("multinomial", None),
    ],
)
@pytest.mark.parametrize(("features", "l2"), [(X, 0.0), (HOLED, 3.0)], ids=["plain", "holed"])
def test_each_loss_equals_the_textbook(loss, quantile, features, l2):
    assert_agrees(features, TARGETS.get(loss, Y), WEIGHTS, loss, quantile, l2)


@pytest.mark.parametrize(("leaves", "depth"), [(2, 9), (12, 9), (100, 3)])
def test_unweighted_trees_equal_the_textbook(leaves, depth):
    assert_agrees(HOLED, Y, None, "squared_error", leaves=leaves, depth=depth)


def test_categories_equal_the_textbook():
    assert_agrees(X, Y, WEIGHTS, "squared_error", leaves=2, categorical=(4, 5))
    assert_agrees(X[:, [3, 5]], Y, None, "squared_error", leaves=3, categorical=(1,))


def test_features_that_share_a_byte_equal_the_textbook():
    X = np.random.default_rng(1).integers(0, [2, 3, 5, 1, 4, 2, 3], (3000, 7)).astype(float)
    y = X[:, 0] * X[:, 2] - X[:, 4] + X[:, 6] + np.random.default_rng(2).normal(size=3000)
    X[y > 5, 1] = np.nan
    assert_agrees(X, y, None, "squared_error")


@pytest.mark.parametrize("depth", [2, 9])
def test_a_root_that_is_carried_over_equals_the_textbook(depth):
    rows = np.arange(2500) % N
    y = Y[rows] + np.random.default_rng(1).normal(size=len(rows))
    assert_agrees(HOLED[rows], y, None, "squared_error", depth=depth)


@pytest.mark.parametrize("loss", ["squared_error", "binomial"])
def test_nodes_that_list_their_rows_equal_the_textbook(loss, monkeypatch):
    monkeypatch.setattr(layout, "_MAX_BIT_LEAVES", 0)
    assert_agrees(HOLED, TARGETS.get(loss, Y), WEIGHTS, loss)


def test_histograms_that_are_not_kept_are_summed_again(monkeypatch):
    monkeypatch.setattr(layout, "_HISTOGRAM_BYTES", 30_000)
    assert_agrees(X, Y, WEIGHTS, "squared_error", leaves=12, depth=9)


@pytest.mark.parametrize("unit", [1e-90, 1e-6, 1e9, 1e90])
def test_the_size_of_y_loses_nothing(unit):
    assert_agrees(X, Y * unit, WEIGHTS, "squared_error")
