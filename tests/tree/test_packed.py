import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastens import RandomForestClassifier, RandomForestRegressor
from fastens.tree import packed
from fastens.tree.bins import bin_features
from fastens.tree.ensemble import TreeEnsemble
from tests.naive import trees as naive


def fitted(n_classes=3, offset=0, **parameters):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4)) + offset
    y = rng.integers(n_classes, size=len(X))
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, RandomForestClassifier(4, random_state=0, **parameters).fit(X, y).estimators_


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("depth", [2, 7, None])
@pytest.mark.parametrize("offset", [0, 1e7])
@pytest.mark.parametrize("setting", [{}, {"_LINKS": 1}, {"_CACHE_BYTES": 1, "_CHUNK_CELLS": 999}])
def test_rows_reach_the_right_leaves_even_beside_a_threshold(
    monkeypatch, dtype, depth, offset, setting
):
    for name, value in setting.items():
        monkeypatch.setattr(packed, name, value)
    X, members = fitted(max_depth=depth, offset=offset)
    thresholds = members[0].structure_.thresholds[:60]
    near = thresholds[np.isfinite(thresholds)].astype(dtype)
    near = np.r_[near, np.nextafter(near, np.inf), np.nextafter(near, -np.inf), np.finfo(dtype).max]
    X = np.r_[X.astype(dtype), np.random.default_rng(0).choice(near.astype(dtype), (1000, 4))]
    expected = np.column_stack([naive.leaves(member.tree_, X) for member in members])
    trees = TreeEnsemble([member.structure_ for member in members])
    assert_array_equal(trees.nodes(X), expected)
    assert_array_equal(trees.nodes(X[-3:]), expected[-3:])


@pytest.mark.parametrize("n_classes", [1, 2, 5, 6])
def test_sums_add_the_wanted_leaves_in_tree_order(n_classes):
    X, members = fitted(n_classes, min_samples_split=4)
    trees = TreeEnsemble([member.structure_ for member in members])
    terms = np.array(
        [t.leaf_values()[at] for t, at in zip(trees.trees, trees.apply(X).T, strict=True)]
    )
    wanted = np.random.default_rng(0).random(terms.shape[:2]) < 0.4
    assert_array_equal(trees.sum(X), sum(terms))
    assert_array_equal(trees.sum(X, wanted), sum(terms * wanted[..., None]))
    assert_array_equal(trees.sum(bin_features(X)), sum(terms))


def test_predicting_does_not_enlarge_the_pickle():
    X, (member, *_) = fitted()
    before = len(pickle.dumps(member))
    member.predict(X), member.tree_
    assert len(pickle.dumps(member)) == before


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_features", [8, 13, 100, 300])
@pytest.mark.parametrize("n_rows", [37, 259, 300])
def test_every_memory_layout_reaches_the_same_leaves(dtype, n_features, n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features)).astype(dtype)
    X[rng.random(X.shape) < 0.1] = np.nan
    members = RandomForestClassifier(4, random_state=0).fit(X, rng.integers(2, size=n_rows))
    expected = np.column_stack([naive.leaves(member.tree_, X) for member in members])
    trees = TreeEnsemble([member.structure_ for member in members])
    for order in "CF":
        taller, wider = (np.asarray(X.repeat(2, axis), order=order) for axis in (0, 1))
        backward = np.asarray(X[::-1, ::-1], order=order)[::-1, ::-1]
        for same in np.asarray(X, order=order), taller[::2], wider[:, ::2], backward:
            assert_array_equal(trees.nodes(same), expected)


def leaf_node(tree, row):
    sets = np.split(tree.levels, np.cumsum(tree.level_counts, dtype=int))
    set_of_split, node = np.isnan(tree.thresholds).cumsum() - 1, 0
    while (split := int(tree.links[node])) >= 0:
        value, threshold = row[tree.features[split]], tree.thresholds[split]
        left = value in sets[set_of_split[split]] if np.isnan(threshold) else value <= threshold
        node = 2 * split + 2 - int(tree.missing_left[split] if np.isnan(value) else left)
    return node


@pytest.mark.parametrize("depth", [2, 4, None])
@pytest.mark.parametrize("setting", [{}, {"_LINKS": 1}, {"_CHUNK_CELLS": 99}])
def test_rows_reach_the_right_leaves_among_categories(monkeypatch, depth, setting):
    for name, value in setting.items():
        monkeypatch.setattr(packed, name, value)
    rng, n_levels = np.random.default_rng(0), np.array([3, 900, 0, 0])
    X = np.c_[np.arange(9000) % 3, np.arange(9000) // 10, rng.normal(size=(9000, 2)) + 1e7]
    y = X[:, 0] + rng.normal(size=900).repeat(10) + X[:, 2] + X[:, 3]
    X[rng.random(X.shape) < 0.1] = np.nan
    forest = RandomForestRegressor(
        6, max_depth=depth, max_features=2, categorical_features=[0, 1], random_state=0
    )
    trees, binned = forest.fit(X, y).ensemble_, bin_features(X, n_levels=n_levels)
    assert [len(levels) for levels in forest.categories_.values()] == [3, 900]
    rows = rng.choice(len(X), 300)  # In float32, most of their numbers tie with a threshold.
    expected = [[leaf_node(tree, row) for tree in trees.trees] for row in X[rows]]
    assert_array_equal(trees.nodes(X[rows]), expected)
    assert_array_equal(trees.nodes(binned.take_rows(rows)), expected)
