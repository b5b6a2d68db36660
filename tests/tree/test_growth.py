"""Splits against an exhaustive search. Features have few values, so bins lose nothing."""

from types import SimpleNamespace

import numpy as np
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal

from fastens import DecisionTreeClassifier, DecisionTreeRegressor
from fastens.tree import workspace
from fastens.tree.bins import bin_features
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.grower import Grower
from fastens.tree.rules import make_rules
from tests.naive import trees as naive

TASKS = {
    "regression": ("squared_error", lambda z: z),
    "two_outputs": ("squared_error", lambda z: np.c_[z, z**2]),
    "two_classes": ("gini", lambda z: z > 0),
    "many_classes": ("gini", lambda z: np.floor(z)),
    "entropy": ("entropy", lambda z: np.floor(z)),
    "two_labels": ("gini", lambda z: np.c_[z > 0, np.floor(z / 2)]),
    "two_labels_entropy": ("entropy", lambda z: np.c_[z > 0, np.floor(z / 2)]),
}
every_task = pytest.mark.parametrize("task", TASKS)


def problem(task, n_rows, n_values, n_features=3):
    rng = np.random.default_rng(n_rows)
    X = rng.integers(n_values, size=(n_rows, n_features)).astype(float)
    X[rng.random(X.shape) < 0.1 * (np.arange(n_features) % 3)] = np.nan
    z = np.nan_to_num(X / n_values - 0.5, nan=0.3) @ rng.normal(2, 1, n_features)
    return X, TASKS[task][1](z + rng.normal(size=n_rows)), rng.uniform(0.1, 2, n_rows)


def problem_for_scikit_learn(*arguments):
    """With NaN, the nodes of scikit-learn 1.7 disagree with the exhaustive search."""
    X, y, weights = problem(*arguments)
    return np.nan_to_num(X, nan=-1) if sklearn.__version__.startswith("1.7.") else X, y, weights


def tree_for(task, library=None, **parameters):
    criterion = TASKS[task][0]
    kind = DecisionTreeRegressor if criterion == "squared_error" else DecisionTreeClassifier
    kind = kind if library is None else getattr(library, kind.__name__)
    return kind(criterion=criterion, random_state=0, **parameters)


@every_task
@pytest.mark.parametrize(
    ("n_rows", "n_values", "n_features", "min_rows", "share"),
    # With many features, a small node stops at a split that none of the others could beat.
    [(30, 30, 3, 1, 0), (150, 6, 3, 4, 0.03), (40, 30, 13, 1, 0)],
)
def test_every_node_takes_the_best_split(task, n_rows, n_values, n_features, min_rows, share):
    X, y, weights = problem(task, n_rows, n_values, n_features)
    model = tree_for(task, min_samples_leaf=min_rows, min_weight_fraction_leaf=share)
    nodes, criterion = model.fit(X, y, weights).tree_, model.criterion
    stored = 2**-23 if criterion == "squared_error" else 0  # Leaf variances are float32.
    for node, rows in naive.visit(nodes, X):
        here = y[rows], weights[rows]
        best = naive.best_gain(X[rows], *here, criterion, min_rows, share * weights.sum())
        assert nodes.n_node_samples[node] == len(rows)
        assert nodes.weighted_n_node_samples[node] == pytest.approx(weights[rows].sum())
        impurity = naive.impurity(*here, criterion)
        assert nodes.impurity[node] == pytest.approx(impurity, rel=stored, abs=1e-12)
        if nodes.children_left[node] < 0:
            assert best is None or (y[rows] == y[rows[0]]).all()
        else:
            left = naive.goes_left(nodes, node, X[rows])
            assert naive.gain(*here, left, criterion) == pytest.approx(best, abs=1e-12)


@every_task
@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 5, "min_samples_leaf": 20},
        {"min_samples_leaf": 0.004},
        {"min_samples_split": 200, "min_samples_leaf": 20},
        {"max_leaf_nodes": 60, "min_samples_leaf": 20},
        {"min_impurity_decrease": 0.002, "min_samples_leaf": 20},
    ],
    ids=lambda limits: next(iter(limits)),
)
def test_parameters_mean_what_they_do_in_scikit_learn(task, limits):
    """Nodes stay large, since tied splits in small ones make correct trees disagree."""
    X, y, weights = problem_for_scikit_learn(task, 4000, 250, 5)
    ours = tree_for(task, **limits).fit(X, y, weights)
    theirs = tree_for(task, sklearn.tree, **limits).fit(X, y, weights)
    method = "predict_proba" if hasattr(ours, "classes_") else "predict"
    answers = [np.hstack(getattr(model, method)(X)) for model in (ours, theirs)]
    assert_allclose(*answers, atol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("max_leaf_nodes", [1300, None])
def test_large_trees_match_scikit_learn(monkeypatch, max_leaf_nodes):
    monkeypatch.setattr(workspace, "_FIRST_LEAF_VALUES", 1000)  # So that the buffers grow.
    X, y, weights = problem_for_scikit_learn("regression", 40_000, 250)
    limits = {"max_leaf_nodes": max_leaf_nodes, "min_samples_leaf": 5}
    ours = tree_for("regression", **limits).fit(X, y, weights)
    theirs = tree_for("regression", sklearn.tree, **limits).fit(X, y, weights)
    assert ours.get_n_leaves() == theirs.get_n_leaves()
    assert ours.get_depth() == theirs.get_depth()
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9)


@pytest.mark.parametrize("task", ["regression", "many_classes"])
def test_a_tree_depends_on_its_rows_and_not_on_their_positions(task):
    """The table is large enough for the grower to copy codes, and then copy the copy."""
    X, y, weights = problem(task, 150_000, 250, 64)
    y, rows = y - y.min(), np.arange(0, len(X), 8)
    n_classes = () if task == "regression" else (int(y.max()) + 1,)
    binned, model = bin_features(X), tree_for(task, max_features=40, min_samples_leaf=2)
    rules = make_rules(model, SimpleNamespace(n_features_in_=64), len(X), n_classes)
    whole = Grower(binned, rules).grow(y, weights[rows], rows, seed=3)
    part = Grower(binned.take_rows(rows), rules).grow(y[rows], weights[rows], seed=3)
    for name in "links", "features", "thresholds", "missing_left", "values":
        assert_array_equal(getattr(whole, name), getattr(part, name))
    reached = TreeEnsemble([whole]).apply(X[rows])[:, 0]
    assert_array_equal(np.bincount(reached), whole.n_rows)


def test_growing_reports_the_leaf_of_every_row():
    X, y, weights = problem("regression", 500, 20)
    weights[::3] = 0
    leaves = np.empty(len(X), np.int32)
    tree = tree_for("regression", max_depth=4).grower(X).grow(y, weights, leaves=leaves)
    assert_array_equal(leaves, TreeEnsemble([tree]).apply(X)[:, 0])


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1, 1e9), (1e-200, 0), (1e200, 0)])
@pytest.mark.parametrize("task", ["regression", "two_outputs"])
def test_scale_and_offset_change_nothing(task, scale, offset):
    X, y, _ = problem(task, 2000, 1000)
    y = np.round(y * 1024) / 1024  # So that adding the offset rounds nothing.
    plain = tree_for(task).fit(X, y)
    moved = tree_for(task).fit(X * scale + offset, y * scale + offset)
    assert_array_equal(moved.tree_.feature, plain.tree_.feature)
    assert_allclose(
        (moved.predict(X * scale + offset) - offset) / scale, plain.predict(X), atol=1e-6
    )
    assert_allclose(moved.feature_importances_, plain.feature_importances_, atol=1e-6)


@every_task
@pytest.mark.parametrize("scale", [1e-300, 1e305])
def test_the_scale_of_the_weights_changes_nothing(task, scale):
    X, y, weights = problem(task, 300, 20)
    plain, scaled = (tree_for(task, max_depth=3).fit(X, y, weights * s) for s in (1, scale))
    assert_allclose(scaled.predict(X), plain.predict(X))


@pytest.mark.parametrize("spoiled", ["weights", "targets"])
def test_a_dominant_row_does_not_drown_the_others(spoiled):
    """Subtracting histograms would leave only its rounding errors."""
    X, y, weights = problem("regression", 5000, 50)
    X[0, 0], y[0] = 99, 1e14 if spoiled == "targets" else 1e6
    weights[0] = 1e9 if spoiled == "weights" else 1
    with_it = tree_for("regression", max_depth=4).fit(X, y, weights)
    without = tree_for("regression", max_depth=3).fit(X[1:], y[1:], weights[1:])
    assert_allclose(with_it.predict(X[1:]), without.predict(X[1:]))


def test_features_are_drawn_until_one_splits():
    X = np.zeros((50, 200))
    X[:, 137] = y = np.arange(50)
    assert_array_equal(DecisionTreeRegressor(max_features=1).fit(X, y).predict(X), y)


def test_features_are_drawn_evenly():
    X, y, _ = problem("regression", 50, 20, 6)
    grower = DecisionTreeRegressor(max_features=1, max_depth=1).grower(X)
    counts = np.bincount([grower.grow(y, seed=seed).features[0] for seed in range(1200)])
    assert abs(counts - 200).max() < 50


def test_unseen_missing_values_follow_the_larger_side():
    X = np.arange(10.0)[:, None]
    for cut in 2, 7:
        model = DecisionTreeClassifier().fit(X, X[:, 0] > cut)
        assert model.predict([[np.nan]])[0] == (cut == 2)


@pytest.mark.parametrize("scale", [1.0, 1e-6])
def test_values_between_the_two_sides_go_to_the_nearer_one(scale):
    X = np.array([[-100], [-60], [-50], [-3], [-2], [-1], [0]]) * scale
    model, ends = DecisionTreeRegressor(), np.array([0, 6])
    tree = model.grower(X).grow(X[:, 0], rows=ends)
    assert_array_equal(model.with_tree(tree, 1).predict(X), X[[0, 0, 0, 6, 6, 6, 6], 0])


@pytest.mark.parametrize(
    "task", ["regression", pytest.param("many_classes", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(
    "options",
    [{}, {"max_features": 2}, pytest.param({"splitter": "random"}, marks=pytest.mark.slow)],
)
def test_a_tree_cut_at_a_depth_is_the_tree_grown_to_that_depth(task, options):
    X, y, weights = problem(task, 3000, 400, 4)
    X[:, 0], y = X[:, 0] % 9, y - y.min()
    n_classes = () if task == "regression" else (int(y.max()) + 1,)
    columns = SimpleNamespace(n_features_in_=4, categories_={0: range(9)})

    def grow(max_depth, depths=()):
        rules = make_rules(
            tree_for(task, max_depth=max_depth, **options), columns, len(X), n_classes
        )
        binned = bin_features(X, n_levels=rules.n_levels)
        return Grower(binned, rules, depths).grow(y, weights, seed=5)

    for depth, cut in grow(None, (1, 4, 9, 99)).views["cuts"].items():
        assert_array_equal(*(TreeEnsemble([tree]).predict(X) for tree in (cut, grow(depth))))
