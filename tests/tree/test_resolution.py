"""Bins must lose no accuracy, and splits must not rest on rounding noise."""

import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal

from fastens import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from fastens.tree.bins import bin_features


@pytest.mark.parametrize("n_ids", [500, 5000])
def test_irregular_asset_numbers_are_all_told_apart(n_ids):
    rng = np.random.default_rng(0)
    ids, effects = (
        rng.permutation(rng.geometric(0.01, n_ids).cumsum() ** 1.5),
        rng.normal(size=n_ids),
    )
    rows = rng.integers(n_ids, size=3 * n_ids)
    X = ids[rows, None]
    assert_allclose(DecisionTreeRegressor().fit(X, effects[rows]).predict(X), effects[rows])


def test_a_narrow_band_is_found_as_scikit_learn_finds_it():
    train, test = np.random.default_rng(0).uniform(size=(2, 50_000, 2))
    band = np.c_[np.linspace(0.5025, 0.5035, 1000), test[:1000, 1]]
    ours, theirs = (
        kind(15, random_state=0).fit(train, abs(train[:, 0] - 0.503) < 0.0005).predict(band).mean()
        for kind in (RandomForestClassifier, sklearn.ensemble.RandomForestClassifier)
    )
    assert ours >= theirs - 0.05 > 0.7


@pytest.mark.parametrize("seed", range(6))
def test_the_cut_beside_a_narrow_band_is_the_best_of_all_codes(seed):
    X = np.random.default_rng(seed).uniform(size=(50_000, 1))
    y = abs(X[:, 0] - 0.403) < 0.0005
    codes = bin_features(X).codes[0]
    rows, hits = np.bincount(codes).cumsum()[:-1], np.bincount(codes, y).cumsum()[:-1]
    gains = (hits - rows * y.mean()) ** 2 / np.maximum(rows * (len(y) - rows), 1)
    tree = DecisionTreeRegressor(max_depth=1).fit(X, y).tree_
    assert tree.n_node_samples[tree.children_left[0]] == rows[gains.argmax()]


def test_max_bins_limits_the_thresholds():
    X = np.random.default_rng(0).normal(size=(500, 1))
    assert DecisionTreeRegressor(max_bins=8).fit(X, X[:, 0]).get_n_leaves() == 8


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("digits", [2, 15], ids=["listed", "even"])
def test_codes_keep_the_order_and_predict_as_their_values_do(digits, offset):
    rng = np.random.default_rng(0)
    X, later = offset + rng.standard_t(2, (2, 1500, 50)).round(digits)
    X[rng.random(X.shape) < 0.05] = np.nan
    bins, present = bin_features(X).bins, ~np.isnan(X[:, 0])
    assert bins.even.all() == (digits == 15)
    codes = bins.encode(X).codes[0, present].astype(int)
    assert (np.diff(codes[X[present, 0].argsort()]) >= 0).all()
    assert len(np.unique(codes)) > 0.95 * len(np.unique(X[present, 0]))
    trees = DecisionTreeRegressor(max_features=2).fit(X, rng.normal(size=len(X))).ensemble_
    assert_array_equal(np.bincount(trees.apply(X)[:, 0]), trees.trees[0].n_rows)
    assert_array_equal(trees.apply(bins.encode(later)), trees.apply(later))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("price", [100, 60_000])
def test_price_changes_that_differ_by_rounding_are_one_value(price, order):
    rng = np.random.default_rng(0)
    prices = np.round(price + rng.integers(-3, 4, 800).cumsum() / 100, 2)
    X = np.diff(prices, order)[:, None]
    model = DecisionTreeRegressor().fit(X, rng.normal(size=len(X)))
    assert model.get_n_leaves() == len(np.unique(X.round(2)))
    assert_array_equal(model.to_sklearn().predict(X), model.predict(X))


@pytest.mark.parametrize("n_features", [2, 40], ids=["listed", "even"])
def test_an_export_agrees_on_float64_rows_that_crowd_float32(n_features):
    rng = np.random.default_rng(0)
    X, later = 300 + rng.normal(size=(2, 2000, n_features))
    forest = RandomForestRegressor(2, max_features=2, random_state=0)
    exported = forest.fit(X, rng.normal(size=len(X))).to_sklearn()
    for rows in X, later:
        assert_array_equal(exported.apply(rows), forest.apply(rows))
