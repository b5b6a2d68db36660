import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from fastens import (
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastens.tree.leaf_targets import LeafTargets, QuantileTable
from tests.naive.shap import pooled_quantiles

LEVELS = [0, 0.05, 0.25, 0.5, 0.77, 0.95, 1]


def fanning_out(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n_rows, 3))
    return X, 3 * X[:, 0] + (0.2 + X[:, 1]) * rng.normal(size=n_rows)


X, Y = fanning_out(120)


@pytest.mark.parametrize(
    "forest",
    [
        RandomForestRegressor(),
        RandomForestRegressor(min_samples_leaf=4),
        RandomForestRegressor(max_leaf_nodes=25),
        RandomForestRegressor(min_samples_leaf=2, monotonic_cst=[1, 0, -1]),
        ExtraTreesRegressor(min_samples_leaf=3, bootstrap=True),
    ],
)
@pytest.mark.parametrize("y", [Y, Y.round(), Y * 1e200], ids=["real", "tied", "huge"])
def test_quantiles_are_those_of_the_bags_rows_in_the_same_leaves(forest, y):
    forest.set_params(n_estimators=3, random_state=0).fit(X, y)
    rows, trained = fanning_out(15, seed=1)[0], forest.apply(X)
    for leaves, got in zip(forest.apply(rows), forest.predict_quantiles(rows, LEVELS), strict=True):
        bags = enumerate(forest.estimators_samples_)
        groups = [y[bag[trained[bag, tree] == leaves[tree]]] for tree, bag in bags]
        assert_allclose(got, pooled_quantiles(groups, LEVELS), rtol=1e-13)


@given(st.data())
def test_the_table_equals_sorting_everything(data):
    values = st.sampled_from([-1e300, 0.0, 5e-324, 1.0, 1e300]) | st.floats(-3, 3)
    groups = data.draw(st.lists(st.lists(values, min_size=1, max_size=8), min_size=1, max_size=30))
    levels = np.array(data.draw(st.lists(st.integers(0, 40), min_size=1, max_size=6))) / 40
    table = QuantileTable(
        [LeafTargets(np.array([len(g)]), np.array(g)[:, None], np.zeros((1, 1))) for g in groups]
    )
    got = table.quantiles(np.zeros((1, len(groups)), np.intp), levels)[0, 0]
    assert_allclose(got, pooled_quantiles(groups, levels), rtol=1e-13, atol=1e-14)


@pytest.mark.parametrize("options", [{"min_samples_leaf": 40}, {"max_depth": 3}])
def test_sampled_leaves_lose_little_against_all_their_rows_and_never_cross(options):
    X, y = fanning_out(6000)
    forest = RandomForestRegressor(100, random_state=0, **options).fit(X, y)
    rows, levels = fanning_out(100, seed=1)[0], np.array([0.05, 0.5, 0.95])
    draws = np.array([np.bincount(bag, minlength=len(y)) for bag in forest.estimators_samples_])
    trained, ranks = forest.apply(X).T, []
    for leaves, got in zip(forest.apply(rows), forest.predict_quantiles(rows, levels), strict=True):
        weights = draws * (trained == leaves[:, None])
        ranks.append((weights / weights.sum(axis=1)[:, None]).mean(axis=0) @ (y[:, None] <= got))
    assert_allclose(np.mean(ranks, axis=0), levels, atol=0.005)
    assert (np.std(ranks, axis=0) < 0.015).all()
    assert (np.diff(forest.predict_quantiles(rows, np.linspace(0, 1, 101))) >= 0).all()


@pytest.mark.parametrize("bootstrap", [False, True])
def test_weights_count(bootstrap):
    y = np.arange(6000.0)
    weights = np.where(y < 1000, 0, np.where(y < 5000, 0.25, 1.0))
    forest = RandomForestRegressor(40, bootstrap=bootstrap, random_state=0)
    forest.fit(np.zeros((len(y), 1)), y, sample_weight=weights)
    least, *others = forest.predict_quantiles([[0]], [0, 0.25, 0.75])[0]
    assert least >= 1000
    assert_allclose(others, [3000, 5500], atol=60)


def test_shapes_outputs_and_order():
    forest = RandomForestRegressor(5, min_samples_leaf=5, random_state=0).fit(X, np.c_[Y, -2 * Y])
    both = forest.predict_quantiles(X, [0.9, 0.1])
    assert both.shape == (len(X), 2, 2)
    assert_allclose(both[:, 1], -2 * both[:, 0, ::-1])
    assert_array_equal(forest.predict_quantiles(X, 0.1), both[:, :, 1])
    assert forest.fit(X, Y).predict_quantiles(X, 0.5).shape == (len(X),)


def test_quantiles_survive_warm_starts_pickling_pruning_and_changes_to_the_data():
    frame, y = pd.DataFrame(X, copy=True).assign(kind=list("abc") * 40), Y.copy()
    frame.columns = list("pqrs")
    options = {"min_samples_leaf": 6, "random_state": 0}
    whole = RandomForestRegressor(6, **options).fit(frame, y)
    warm = RandomForestRegressor(2, warm_start=True, n_jobs=1, **options).fit(frame, y)
    rows = frame.copy()
    first, expected = warm.predict_quantiles(rows), whole.predict_quantiles(rows)
    warm.set_params(n_estimators=6).fit(frame, y)
    frame.iloc[:, :3], y[:] = 0.0, 0
    assert_array_equal(pickle.loads(pickle.dumps(warm)).predict_quantiles(rows), expected)
    del whole.estimators_[2:]
    assert_array_equal(whole.predict_quantiles(rows), first)


def test_a_dask_x_gives_the_same_quantiles_lazily():
    lazy, forest = da.from_array(X, chunks=(50, 3)), RandomForestRegressor(4, max_depth=2)
    expected = forest.set_params(random_state=0).fit(X, Y).predict_quantiles(X, LEVELS)
    got = forest.fit(lazy, Y).predict_quantiles(lazy, LEVELS)
    assert got.shape == expected.shape
    assert_array_equal(got.compute(), expected)


def test_a_fully_grown_forest_keeps_no_samples():
    forest = RandomForestRegressor(3).fit(*fanning_out(2000))
    assert sum(len(tree.leaf_targets_.samples) for tree in forest) == 0


@pytest.mark.parametrize("quantiles", [[5, 95], [], [np.nan], "median", [[0.5]], True, None, -0.1])
def test_bad_quantiles_are_refused(quantiles):
    with pytest.raises(ValueError, match="quantiles must be a number from 0 to 1"):
        RandomForestRegressor(1).fit(X, Y).predict_quantiles(X, quantiles)


def test_forests_that_cannot_answer_say_why():
    assert not hasattr(RandomForestClassifier(), "predict_quantiles")
    with pytest.raises(NotFittedError):
        RandomForestRegressor().predict_quantiles(X)
    forest = RandomForestRegressor(2).fit(X, Y)
    forest.estimators_[1] = DecisionTreeRegressor().fit(X, Y)
    with pytest.raises(ValueError, match=r"estimators_\[1\] has no sample"):
        forest.predict_quantiles(X)
