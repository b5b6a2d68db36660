import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, RandomizedSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import fastens
from fastens import PurgedKFold, RandomForestRegressor, Spans, cross_validate
from fastens.evaluation.search import PurgedSearchCV
from tests.toy_learners import Recorder

rng = np.random.default_rng(0)
DAYS = np.arange(600) // 4
SPANS = Spans(DAYS, DAYS + 2)
X = rng.normal(size=(600, 3))
Y = X[:, 0] + rng.normal(size=600)
ALPHAS = {"alpha": [0.1, 1.0, 1e4]}


class Column(RegressorMixin, BaseEstimator):
    """Predicts one column of X."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        return self

    def predict(self, X):
        return X[:, self.column]


def assert_same_results(ours, theirs):
    for key, expected in theirs.cv_results_.items():
        if key.startswith("param"):
            assert list(ours.cv_results_[key]) == list(expected)
        elif not key.endswith("_time"):
            assert_allclose(ours.cv_results_[key], expected, atol=1e-12)
    assert set(theirs.cv_results_) <= set(ours.cv_results_)
    assert (ours.best_params_, ours.best_index_) == (theirs.best_params_, theirs.best_index_)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert ours.score(X, Y) == pytest.approx(theirs.score(X, Y))


def test_a_grid_equals_scikit_learns_on_purged_folds():
    model = Pipeline([("scale", "passthrough"), ("ridge", Ridge())])
    grid = [{"ridge__alpha": [1, 1e3]}, {"ridge__fit_intercept": [False], "ridge__alpha": [50]}]
    options = {
        "scoring": ["r2", "neg_max_error"],
        "refit": "neg_max_error",
        "return_train_score": True,
    }
    ours = PurgedSearchCV(model, grid, cv=3, **options).fit(X, Y, spans=SPANS)
    assert_same_results(
        ours, GridSearchCV(model, grid, cv=PurgedKFold(3), **options).fit(X, Y, groups=SPANS)
    )


def test_random_candidates_equal_scikit_learns_without_spans():
    options, space = {"n_iter": 4, "random_state": 3}, {"alpha": stats.loguniform(1, 1e4)}
    ours = PurgedSearchCV(Ridge(), space, **options).fit(X, Y)
    assert_same_results(ours, RandomizedSearchCV(Ridge(), space, **options).fit(X, Y))


def test_spans_given_once_reach_the_folds_the_candidates_and_the_refit():
    def unpurged(model, X, y):
        return np.isin(model.spans_.last, DAYS[y.astype(int)]).sum()

    search = PurgedSearchCV(Recorder(), {}, scoring=unpurged, cv=3)
    outer = {"spans": SPANS, "cv": 2, "scoring": "r2", "return_estimator": True}
    nested = cross_validate(search, X, np.arange(600), **outer)
    assert [inner.best_score_ for inner in nested["estimator"]] == [0, 0]
    assert [len(inner.best_estimator_.spans_) for inner in nested["estimator"]] == [292, 292]


def test_it_tells_a_worse_candidate_and_the_baseline_from_the_best():
    search = PurgedSearchCV(Ridge(), ALPHAS).fit(X, Y, spans=SPANS)
    assert search.tied_.tolist() == [True, True, False]
    assert search.beats_baseline_
    folds = cross_validate(Ridge(), X, Y, spans=SPANS)
    assert search.baseline_score_ == pytest.approx(folds["baseline_score"].mean())
    results = search.cv_results_
    assert_allclose(results["difference"], search.best_score_ - results["mean_test_score"])
    assert not PurgedSearchCV(Ridge(), ALPHAS).fit(X[:, 1:], Y, spans=SPANS).beats_baseline_


def test_with_one_block_a_fold_the_error_is_the_paired_one():
    spans = Spans(DAYS, DAYS + 10)
    results = PurgedSearchCV(Column(), {"column": [0, 1]}).fit(X, Y, spans=spans).cv_results_
    first, second = np.array([results[f"split{fold}_test_score"] for fold in range(5)]).T
    assert results["std_error"][1] == pytest.approx(stats.sem(first - second))
    assert results["p_value"][1] == pytest.approx(stats.ttest_rel(first, second).pvalue)


@pytest.mark.slow
@pytest.mark.parametrize("n_candidates", [2, 12])
def test_equally_good_candidates_are_all_tied(n_candidates):
    rng, days = np.random.default_rng(0), np.arange(1500)
    search = PurgedSearchCV(Column(), {"column": range(n_candidates)}, refit=False, n_jobs=1)
    tied = []
    for _ in range(100):
        walk = rng.normal(size=(1520, n_candidates + 1)).cumsum(axis=0)
        moves = walk[20:] - walk[:-20]
        tied.append(search.fit(moves, moves[:, -1], spans=Spans(days, days + 20)).tied_.all())
    assert np.mean(tied) >= 0.9


def test_a_failing_candidate_is_reported_and_loses_no_other():
    with pytest.warns(FitFailedWarning, match="1 of 3 candidates failed.*alpha"):
        search = PurgedSearchCV(Ridge(), {"alpha": [-1, 1, 1e4]}).fit(X, Y, spans=SPANS)
    table = pd.DataFrame(search.cv_results_)
    assert table["rank_test_score"].tolist() == [3, 1, 2]
    assert table["tied"].tolist() == [False, True, False]
    assert table["error"].str.contains("alpha").tolist() == [True, False, False]
    with pytest.raises(ValueError, match="alpha") as raised:
        search.set_params(params={"alpha": [-1, -2]}).fit(X, Y)
    assert "All 2 candidates failed" in raised.value.__notes__[-1]
    assert search.best_params_ == {"alpha": 1}


def test_a_fold_without_a_score_is_left_out_for_all():
    labels = np.where((Y > 0) & (DAYS >= 30), "up", "down")
    search = PurgedSearchCV(GaussianNB(), {"var_smoothing": [1e-9, 1]}, scoring="roc_auc")
    with pytest.warns(UserWarning, match=r"undefined on the folds \[0\]"):
        search.fit(X, labels, spans=SPANS)
    assert search.best_score_ > 0.7
    assert is_classifier(search)
    assert search.classes_.tolist() == ["down", "up"]
    assert not hasattr(search, "decision_function")


def test_refit_may_choose_among_the_tied_or_be_off():
    def most_shrunk(results):
        return int(np.flatnonzero(results["tied"])[-1])

    assert PurgedSearchCV(Ridge(), ALPHAS, refit=most_shrunk).fit(X, Y).best_estimator_.alpha == 1
    search = PurgedSearchCV(Ridge(), ALPHAS, refit=False)
    with pytest.raises(NotFittedError):
        search.predict(X)
    with pytest.raises(AttributeError, match="refit=True"):
        search.fit(X, Y).predict(X)


def test_a_dask_frame_is_searched_scored_and_predicted_lazily():
    import dask.dataframe

    frame = pd.DataFrame(X, columns=list("abc"))
    lazy = dask.dataframe.from_pandas(frame, 3)
    ours, expected = (PurgedSearchCV(Ridge(), ALPHAS, cv=2).fit(rows, Y) for rows in (lazy, frame))
    assert ours.score(lazy, Y) == pytest.approx(expected.score(frame, Y))
    assert_allclose(ours.predict(lazy).compute(), expected.predict(frame))


def test_groups_weights_frames_and_estimators_as_values():
    frame, weights = pd.DataFrame(X, columns=list("abc")), np.abs(X[:, 1])
    model, steps = Pipeline([("scale", None), ("ridge", Ridge())]), [None, StandardScaler()]
    shared = {"sample_weight": weights, "groups": DAYS % 7}
    search = PurgedSearchCV(model, {"scale": steps}, cv=GroupKFold(3)).fit(frame, Y, **shared)
    expected = cross_validate(Ridge(), X, Y, cv=GroupKFold(3), **shared)["test_score"]
    assert search.cv_results_["mean_test_score"][0] == pytest.approx(expected.mean())
    assert not hasattr(steps[1], "mean_")
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(frame), search.predict(frame))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"params": {"alpha": stats.uniform()}}, "unless n_iter is given"),
        ({"params": {"alfa": [1]}}, "alfa"),
        ({"params": dict.fromkeys("abcdefghijklmnopqrst", range(10))}, "number of candidates"),
        ({"params": []}, "number of candidates"),
        ({"n_iter": 0}, "n_iter must be at least 1"),
        ({"refit": "mae"}, "refit must be"),
        ({"refit": lambda results: 3}, "result of refit must be at most 2"),
        ({"cv": PurgedKFold()}, "spans"),
    ],
)
def test_bad_input_names_the_cause(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        PurgedSearchCV(**{"estimator": Ridge(), "params": ALPHAS} | options).fit(X, Y)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("model", "grid"), [(Ridge(), {"alpha": [1, 2]}), (GaussianNB(), {"var_smoothing": [1e-9]})]
)
def test_scikit_learns_checks(model, grid):
    repeats = "folds of repeated rows differ from folds of weighted ones"
    failing = {
        f"check_sample_weight_equivalence_on_{kind}_data": repeats for kind in ("dense", "sparse")
    }
    check_estimator(PurgedSearchCV(model, grid, cv=2), expected_failed_checks=failing)


@pytest.mark.slow
def test_identical_on_any_backend(client):
    import dask.array

    forest = RandomForestRegressor(6, max_samples=100)
    grid = {"max_depth": [2, None], "min_samples_leaf": [0, 5]}
    search = PurgedSearchCV(forest, grid, cv=3, scoring="rank_ic", random_state=0)

    def outcome(features, n_jobs=None):
        with pytest.warns(FitFailedWarning):
            fitted = clone(search).set_params(n_jobs=n_jobs).fit(features, Y, spans=SPANS)
        return np.r_[fitted.cv_results_["std_error"], fitted.best_score_, fitted.predict(X)]

    serial = outcome(X, 1)
    assert_array_equal(outcome(X, 3), serial)
    with fastens.use_dask(client):
        for features in X, dask.array.from_array(X, (250, 3)):
            assert_array_equal(outcome(features), serial)
