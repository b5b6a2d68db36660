"""Every route through the tree kernels, on inputs small enough for `NUMBA_DISABLE_JIT=1`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastens import DecisionTreeClassifier, DecisionTreeRegressor
from fastens.tree import bins
from fastens.tree.features import level_counts
from tests.naive import trees as naive

# Random streams wrap around, and bins without an end have steps of NaN. Compiled code never warns.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

TARGETS = {
    "regression": (DecisionTreeRegressor, {}, lambda z: z),
    "two_outputs": (DecisionTreeRegressor, {}, lambda z: np.c_[z, -z]),
    "two_classes": (DecisionTreeClassifier, {"criterion": "entropy"}, lambda z: z > 0),
    "many_classes": (DecisionTreeClassifier, {}, lambda z: z.clip(-1, 1).round()),
}


def problem(n_rows, dtype=np.float64):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 8)).astype(dtype)
    X[:, 0], X[:, 1] = rng.integers(5, size=n_rows), rng.integers(40, size=n_rows)
    z = X[:, 0] % 2 + X[:, 1] % 2 + X[:, 2] + 9 * (abs(X[:, 3]) < 0.005) - 1
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, z


def assert_routes_agree(model, X):
    """The grower's counts, and prediction from values, codes and single rows."""
    trees, leaves = model.ensemble_, model.ensemble_.apply(X)[:, 0]
    assert_array_equal(np.bincount(leaves), model.structure_.n_rows)
    assert_array_equal(
        trees.apply(bins.bin_features(X, n_levels=level_counts(model)))[:, 0], leaves
    )
    for rows in X, X[:20], X[:2]:
        assert_array_equal(trees.predict(rows), trees.leaf_values(0)[leaves[: len(rows)]])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "options",
    [{}, {"splitter": "random"}, {"max_leaf_nodes": 12}, {"categorical_features": [0, 1]}],
    ids=str,
)
def test_growing_and_predicting_agree(target, options):
    (kind, settings, make_y), (X, z) = TARGETS[target], problem(200, np.float32)
    model = kind(max_features=3, random_state=0, **settings, **options).fit(X, make_y(z))
    assert model.get_n_leaves() > 4
    if "categorical_features" in options:
        X[:, :2] = np.c_[*(levels.get_indexer(X[:, k]) for k, levels in model.categories_.items())]
        X[:, :2][X[:, :2] < 0] = np.nan
    else:
        assert_array_equal(model.apply(X), naive.leaves(model.tree_, X))
    assert_routes_agree(model, X)


def test_a_constrained_tree_on_even_steps(monkeypatch):
    monkeypatch.setattr(bins, "_UNREPEATED_CELLS", 0)
    X, z = problem(1200)
    model = DecisionTreeRegressor(max_depth=4, monotonic_cst={2: 1}).fit(X, z)
    assert_routes_agree(model, X)
    line = X[[0] * 40]
    line[:, 2] = np.linspace(-3, 3, 40)
    assert np.diff(model.predict(line)).min() == 0 < np.ptp(model.predict(line))
