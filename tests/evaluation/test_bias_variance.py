import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastens import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestRegressor,
    Spans,
    bias_variance,
)
from fastens._data.dataset import Dataset
from fastens.evaluation.bias_variance import decompose
from fastens.resampling.plan import Draw

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(1200, 3))
TRUTH = X[:, 0] + X[:, 1] ** 2
Y = TRUTH + GENERATOR.normal(size=1200)
LABELS, TRUE_LABELS = np.digitize(Y, [0, 2]), np.digitize(TRUTH, [0, 2])
BAGS = GENERATOR.integers(200, size=(6, 200))


def split(y, X=X):
    return X[:200], y[:200], X[200:], y[200:]


def by_plan(estimator, y, loss, truth):
    rounds = np.array([estimator.fit(X[bag], y[bag]).predict(X[200:]) for bag in BAGS])
    plan = [Draw(bag) for bag in BAGS]
    return rounds, decompose(estimator, Dataset(X, y), plan, X[200:], y[200:], loss, truth[200:])


def test_squared_parts_follow_their_definitions():
    rounds, result = by_plan(LinearRegression(), Y, "squared", TRUTH)
    assert_allclose(result.loss, np.mean((rounds - Y[200:]) ** 2))
    assert_allclose(result.bias, np.mean((rounds.mean(axis=0) - TRUTH[200:]) ** 2))
    assert_allclose(result.variance, rounds.var(axis=0).mean())
    assert_allclose(result.noise, np.mean((Y - TRUTH)[200:] ** 2))


def test_zero_one_parts_follow_their_definitions():
    rounds, result = by_plan(KNeighborsClassifier(1), LABELS, "0-1", TRUE_LABELS)
    main = np.array([np.bincount(column).argmax() for column in rounds.T])
    assert_allclose(result.loss, np.mean(rounds != LABELS[200:]))
    assert_allclose(result.bias, np.mean(main != TRUE_LABELS[200:]))
    assert_allclose(result.variance, np.mean(rounds != main))
    assert_allclose(result.noise, np.mean((LABELS != TRUE_LABELS)[200:]))


@pytest.mark.parametrize(
    ("tree", "y"),
    [
        (DecisionTreeRegressor(), Y),
        (DecisionTreeRegressor(), X),
        (DecisionTreeClassifier(), LABELS),
    ],
)
def test_without_truth_bias_includes_noise_and_the_parts_add_up(tree, y):
    result = bias_variance(tree, *split(y), n_rounds=10, random_state=0)
    assert result.noise is None
    assert "includes noise" in repr(result)
    assert_allclose(result.bias + result.net_variance, result.loss)


def test_counts_as_weights_give_a_tree_the_same_parts_as_repeated_rows():
    class Repeating(DecisionTreeRegressor):
        pass

    by_weights, by_repeats = (
        bias_variance(tree(max_depth=2), *split(Y, X.round(1)), n_rounds=5, random_state=0)
        for tree in (DecisionTreeRegressor, Repeating)
    )
    assert_allclose([by_weights.bias, by_weights.variance], [by_repeats.bias, by_repeats.variance])


def test_bagging_removes_variance_and_leaves_bias():
    tree, forest = (
        bias_variance(learner, *split(Y), n_rounds=20, truth=TRUTH[200:], random_state=0)
        for learner in (DecisionTreeRegressor(), RandomForestRegressor(30))
    )
    assert forest.variance < tree.variance / 2
    assert forest.bias == pytest.approx(tree.bias, rel=0.3)


def test_blocks_of_time_recover_the_variance_of_a_mean_of_overlapping_labels():
    days = np.arange(20_000)
    y = np.convolve(np.random.default_rng(0).normal(size=20_009), np.ones(10), "valid")
    inputs = DummyRegressor(), days[:, None], y, [[0]], [0.0]
    by_rows = bias_variance(*inputs, random_state=0)
    by_blocks = bias_variance(*inputs, spans=Spans(days, days + 9), random_state=0)
    assert by_rows.variance == pytest.approx(10 / 20_000, rel=0.25)
    assert by_blocks.variance == pytest.approx(100 / 20_000, rel=0.25)


@pytest.mark.parametrize(
    "labels",
    [LABELS - 1, LABELS * 1e3, LABELS[:, None], pd.Series(np.array(["a", "b", "c"])[LABELS])],
)
def test_label_type_and_threads_change_nothing(labels):
    tree, settings = DecisionTreeClassifier(max_features=1), {"n_rounds": 5, "random_state": 0}
    expected = bias_variance(tree, *split(LABELS), n_jobs=1, **settings)
    assert bias_variance(tree, *split(labels, pd.DataFrame(X)), **settings) == expected


def test_rare_and_unseen_classes():
    y_train, y_test = ["a"] * 19 + ["b"], ["a", "a", "c", "d"]
    inputs = LogisticRegression(C=1e-6), X[:20], y_train, X[:4], y_test
    result = bias_variance(*inputs, n_rounds=10, truth=["a", "a", "c", "c"], random_state=0)
    assert (result.loss, result.bias, result.variance, result.noise) == (0.5, 0.5, 0, 0.25)


def test_inputs_stay_intact_and_rows_of_no_weight_are_absent():
    rows, settings = X.copy(), {"n_rounds": 4, "random_state": 0}
    model = make_pipeline(StandardScaler(copy=False), LinearRegression())
    expected = bias_variance(model, *split(Y, rows), **settings)
    weights = np.arange(1200) < 200
    result = bias_variance(model, rows, Y, rows[200:], Y[200:], sample_weight=weights, **settings)
    assert_allclose([result.loss, result.variance], [expected.loss, expected.variance])
    assert_array_equal(rows, X)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_rounds": 1}, "n_rounds must be at least 2"),
        ({"n_rounds": 10**6}, "n_rounds times the size of y_test"),
        ({"spans": Spans([0] * 200, [5] * 200)}, "all start together"),
        ({"loss": "mse"}, "loss must be one of"),
        ({"truth": TRUTH}, "X_test and truth: lengths differ"),
        ({"y_test": np.full(1000, np.inf)}, "y_test: y contains NaN or infinity at row 0"),
        ({"y_test": X[200:]}, "same number of columns"),
        ({"X_train": X[:0], "y_train": Y[:0]}, "X_train and y_train: X must have from 1"),
        ({"loss": "0-1", "n_rounds": 2}, "predicts the classes"),
        ({"loss": "0-1", "y_test": ["a"] * 1000}, "labels like 0, but the test rows 'a'"),
    ],
)
def test_bad_input(arguments, message):
    inputs = dict(zip(["X_train", "y_train", "X_test", "y_test"], split(LABELS), strict=True))
    with pytest.raises(ValueError, match=message):
        bias_variance(LinearRegression(), **inputs | arguments)


def test_test_rows_may_be_a_dask_collection():
    import dask.array

    lazy, in_memory = (
        bias_variance(LinearRegression(), rows, Y, rows, Y, n_rounds=3, random_state=0)
        for rows in (dask.array.from_array(X, (500, 2)), X)
    )
    assert lazy == in_memory


def test_precomputed_distances_are_refused():
    distances, learner = np.abs(Y[:50, None] - Y[:50]), KNeighborsClassifier(metric="precomputed")
    with pytest.raises(ValueError, match="cannot be resampled by row"):
        bias_variance(learner, distances, Y[:50] > 0, distances, Y[:50] > 0)
