import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastens.tree import shap
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.shap import expected_value, tree_shap
from fastens.tree.structure import Tree
from tests.naive.shap import expectation, shapley


def random_tree(rng, n_splits, n_features, width, chain=False):
    """Feature 0 is categorical. A chain always splits its newest leaf, on the next feature."""
    links, open_nodes = np.zeros(2 * n_splits + 1, int), [0]
    for split in range(n_splits):
        links[open_nodes.pop(-1 if chain else rng.integers(len(open_nodes)))] = split
        open_nodes += [2 * split + 1, 2 * split + 2]
    links[open_nodes] = ~np.arange(n_splits + 1)
    features = rng.integers(n_features, size=n_splits)
    thresholds = rng.choice([-np.inf, -0.5, 0, 0.5, 1], n_splits)
    if chain:
        features, thresholds = 1 + np.arange(n_splits) % (n_features - 1), np.full(n_splits, -2.5)
    levels = [np.flatnonzero(rng.random(5) < 0.5) for _ in features[features == 0]]
    return Tree(
        *(links, features, np.where(features == 0, np.nan, thresholds), rng.random(n_splits) < 0.5),
        *(np.ones(n_splits + 1, int), np.exp(3 * rng.normal(size=n_splits + 1))),
        *(
            np.full(n_splits + 1, -1),
            rng.normal(size=(n_splits + 1, width)),
            np.zeros(n_splits + 1),
        ),
        level_counts=np.array([len(each) for each in levels], int),
        levels=np.concatenate([np.empty(0, int), *levels]),
    )


def random_rows(rng, n_rows, n_features):
    X = rng.choice([np.nan, -np.inf, -1, -0.5, 0, 0.25, 1, np.inf], (n_rows, n_features))
    X[:, 0] = rng.choice([np.nan, 0, 1, 2, 3, 4, 9], n_rows)
    return X


@given(st.integers(0, 10**6), st.integers(0, 14), st.integers(1, 4), st.sampled_from([1, 2, 10]))
def test_values_equal_the_definition(seed, n_splits, n_features, width):
    rng = np.random.default_rng(seed)
    trees = [random_tree(rng, size, n_features, width) for size in (n_splits, 0, 3)]
    ensemble, X = TreeEnsemble(trees, averages=True), random_rows(rng, 70, n_features)
    got = tree_shap(ensemble, X)
    for row in 0, 17, 69:
        values, base = shapley(
            lambda known, x=X[row]: np.mean([expectation(t, t.values, x, known) for t in trees], 0),
            n_features,
        )
        assert_allclose(got[row], values, atol=1e-12)
    assert_allclose(expected_value(ensemble), base, atol=1e-12)


@pytest.mark.parametrize(("depth", "n_features"), [(60, 5), (60, 61), (400, 401)])
def test_values_add_up_to_the_prediction_in_deep_trees(depth, n_features):
    rng = np.random.default_rng(0)
    tree, X = random_tree(rng, depth, n_features, 1, chain=True), rng.normal(size=(40, n_features))
    ensemble = TreeEnsemble([tree])
    assert tree.depth() == depth
    sums = expected_value(ensemble) + tree_shap(ensemble, X).sum(axis=1)
    assert_allclose(sums, ensemble.predict(X), atol=1e-11)


def test_fewer_points_for_very_long_paths_lose_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    ensemble = TreeEnsemble([random_tree(rng, 300, 301, 1, chain=True)])
    X = rng.normal(size=(16, 301))
    got = tree_shap(ensemble, X)
    monkeypatch.setattr(shap, "_rule", lambda n: shap.roots_sh_legendre(n))
    assert_allclose(got, tree_shap(ensemble, X), atol=1e-11)


def test_a_rows_bits_depend_on_nothing_else(monkeypatch):
    rng = np.random.default_rng(0)
    ensemble = TreeEnsemble([random_tree(rng, 40, 6, 2) for _ in range(5)])
    X = random_rows(rng, 300, 6)
    whole = tree_shap(ensemble, X)
    monkeypatch.setattr(shap, "_THREAD_VISITS", 1)
    assert_array_equal(tree_shap(ensemble, X, n_jobs=3), whole)
    assert_array_equal(tree_shap(ensemble, X[77:78]), whole[77:78])
    assert_array_equal(tree_shap(ensemble, sparse.csr_array(X)), whole)
    assert_array_equal(tree_shap(ensemble, np.asfortranarray(X, np.float32)), whole)
    monkeypatch.setattr(shap, "_LEAF_VALUES_A_BATCH", 100)
    assert_allclose(tree_shap(ensemble, X), whole, atol=1e-13)


def test_too_narrow_an_x_never_reaches_the_kernel():
    tree = random_tree(np.random.default_rng(0), 9, 4, 1, chain=True)
    with pytest.raises(ValueError, match="X has 2 features"):
        tree_shap(TreeEnsemble([tree]), np.zeros((1, 2)))
