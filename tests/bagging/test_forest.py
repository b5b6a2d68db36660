import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import dask.array
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator

from fastens import (
    BaggingClassifier,
    DecisionTreeClassifier,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    Spans,
    use_dask,
)
from fastens.tree import bins

rng = np.random.default_rng(0)
X = rng.normal(size=(1000, 6))
Z = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=len(X))
Y = np.digitize(Z, [-1, 1.5])
X[rng.random(X.shape) < 0.05] = np.nan


def forest(n_estimators=6, **parameters):
    return RandomForestClassifier(n_estimators, random_state=0, **parameters)


@pytest.mark.parametrize(
    "kind",
    [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor],
)
def test_scikit_learn_conventions(kind):
    names = (f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse"))
    failures = dict.fromkeys(names, "weights are draw probabilities")
    check_estimator(
        kind(5), expected_failed_checks=failures if kind().bootstrap else {}, on_skip=None
    )


def test_scikit_learns_default_parameters_are_accepted_and_missing_options_raise():
    defaults = sklearn.ensemble.RandomForestClassifier(2).get_params()
    assert len(RandomForestClassifier(**defaults).fit(X, Y)) == 2
    for name, value in {"ccp_alpha": 0.1, "criterion": "poisson"}.items():
        with pytest.raises(ValueError, match=name):
            RandomForestRegressor(**{name: value}).fit(X, Z)


@pytest.mark.parametrize("voting", ["soft", "hard"])
@pytest.mark.parametrize("bagging", [False, True])
def test_predictions_and_out_of_bag_scores_average_the_members(voting, bagging):
    options = {"voting": voting, "oob_score": True, "random_state": 0}
    model = RandomForestClassifier(8, max_depth=6, **options)
    if bagging:
        tree = DecisionTreeClassifier(max_depth=6)
        model = BaggingClassifier(tree, 8, max_features=4, bootstrap_features=True, **options)
    model.fit(X, Y)
    columns = getattr(model, "estimators_features_", [slice(None)] * 8)
    ballots = np.array(
        [tree.predict_proba(X[:, c]) for tree, c in zip(model, columns, strict=True)]
    )
    if voting == "hard":
        ballots = np.eye(3)[ballots.argmax(axis=2)]
    assert_allclose(model.predict_proba(X), ballots.mean(axis=0))
    unseen = np.array([~np.isin(np.arange(len(X)), rows) for rows in model.estimators_samples_])
    with np.errstate(invalid="ignore"):
        expected = (ballots * unseen[..., None]).sum(axis=0) / unseen.sum(axis=0)[:, None]
    assert_allclose(model.oob_decision_function_, expected)


def test_threads_and_warm_starts_change_no_bit():
    many = np.tile(X, (30, 1))
    expected = forest(min_samples_leaf=3, n_jobs=1).fit(X, Y).predict_proba(many)
    model = forest(2, min_samples_leaf=3, n_jobs=3, warm_start=True).fit(X, Y)
    model.set_params(n_estimators=6).fit(X, Y)
    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(model.predict_proba, [many] * 3):
            assert_array_equal(result, expected)


@pytest.mark.slow
def test_a_cluster_and_partitions_change_no_bit(client, monkeypatch):
    monkeypatch.setattr(bins, "_SAMPLE_BYTES", 20_000)
    options = {"max_samples": 0.3, "min_samples_leaf": 0.01, "oob_score": True}
    weights = np.arange(len(X)) % 4
    expected = forest(**options).fit(X, Y, weights)
    with use_dask(client):
        for table in X, dask.array.from_array(X, (300, 6)):
            model = forest(**options).fit(table, Y, weights)
            assert_array_equal(model.predict_proba(table), expected.predict_proba(X))
            assert_array_equal(model.apply(table), expected.apply(X))
            assert_array_equal(model.oob_decision_function_, expected.oob_decision_function_)


def misaligned(values):
    copy = np.frombuffer(b"." + values.tobytes(), offset=1).reshape(values.shape)
    assert not copy.flags.aligned
    return copy


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        misaligned,
        np.ndarray.tolist,
        sparse.csc_array,
        pl.DataFrame,
        lambda X: np.ma.array(np.nan_to_num(X), mask=np.isnan(X)),
        lambda X: X.astype(">f8"),
        lambda X: X[::-1].copy()[::-1],
        lambda X: pd.DataFrame(X).add_prefix("x"),
        lambda X: pd.DataFrame(X).add_prefix("x").astype("Float64"),
        lambda X: pd.DataFrame(X).add_prefix("x").astype("double[pyarrow]"),
    ],
)
def test_every_container_gives_the_same_forest(convert):
    model = forest().fit(convert(X), Y)
    assert_array_equal(model.predict_proba(convert(X)), forest().fit(X, Y).predict_proba(X))


def test_columns_are_checked_by_name():
    frame = pd.DataFrame(X).add_prefix("x")
    model = forest().fit(frame, Y)
    assert model.feature_names_in_.tolist() == list(frame)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_column_of_dates_is_named(frame):
    days = np.array(["2020-01-01", "2020-01-02"], "M8[ms]")
    with pytest.raises(ValueError, match="column 'day' has dtype"):
        forest().fit(frame({"asset": ["USD", "JPY"], "day": days}), [0, 1])


def test_weightless_rows_are_as_good_as_absent():
    padded = np.r_[X, X[:200] * 9], np.r_[Y, Y[200:400]], np.arange(len(X) + 200) < len(X)
    models = (forest(min_samples_leaf=0.01).fit(*data) for data in (padded, (X, Y)))
    assert_array_equal(*(model.predict_proba(X) for model in models))


@pytest.mark.parametrize(
    ("class_weight", "shares", "error"),
    [
        ("balanced", [1, 1, 1], 0.02),
        ("balanced_subsample", [1, 1, 1], 1e-12),
        ({0: 4}, np.bincount(Y) * [4, 1, 1], 0.02),
    ],
)
@pytest.mark.parametrize("spans", [None, Spans(np.arange(len(X)), np.arange(len(X)) + 5)])
def test_class_weights_set_the_shares_at_the_root(class_weight, shares, error, spans):
    model = forest(20, class_weight=class_weight, max_depth=1).fit(X, Y, spans=spans)
    roots = np.mean([tree.tree_.value[0, 0] for tree in model], axis=0)
    assert_allclose(roots, shares / np.sum(shares), atol=error)


def test_balancing_without_a_bootstrap_counts_the_weights():
    model = forest(bootstrap=False, class_weight="balanced_subsample")
    assert_allclose(
        model.fit(np.zeros((4, 1)), [0, 0, 1, 1], [1, 1, 3, 3]).predict_proba([[0]]), 0.5
    )


def test_pruning_the_trees_changes_the_predictions():
    model = forest().fit(X, Y)
    model.estimators_ = model.estimators_[2:3]
    assert_array_equal(model.predict_proba(X), model[0].predict_proba(X))
    assert_array_equal(model.apply(X)[:, 0], model[0].apply(X))


def test_pickle_and_joblib_keep_predictions_and_no_training_data():
    model, file = forest(max_depth=2).fit(np.tile(X, (20, 1)), np.tile(Y, 20)), io.BytesIO()
    joblib.dump(model, file)
    file.seek(0)
    for copy in joblib.load(file), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
    assert len(pickle.dumps(model)) < 10_000


@pytest.mark.parametrize("side", [1, -1])
def test_a_class_defined_by_the_top_thousandth_of_a_feature_is_found(side):
    rng = np.random.default_rng(0)
    train, test = rng.normal(size=(2, 100_000, 5))
    model = forest(15).fit(train, side * train[:, 0] > 3.09)
    assert model.predict(test)[side * test[:, 0] > 3.09].mean() >= 0.9
