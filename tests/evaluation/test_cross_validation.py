import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score, log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastens import (
    CombinatorialPurgedKFold,
    PurgedKFold,
    RollingSplit,
    Spans,
    audit,
    cross_val_predict,
    cross_validate,
    permutation_importance,
)
from fastens.evaluation.cross_validation import cross_val_paths
from tests.samples import fixed_spans, planted
from tests.toy_learners import Recorder, Unweighted

X, y = planted(n_classes=3)


def test_without_spans_scores_equal_scikit_learns():
    options = {"scoring": ["accuracy", "neg_log_loss"], "return_train_score": True}
    ours = cross_validate(LogisticRegression(), X, y, **options)
    theirs = model_selection.cross_validate(LogisticRegression(), X, y, **options)
    for key in "test_accuracy", "test_neg_log_loss", "train_accuracy":
        assert_allclose(ours[key], theirs[key])
    assert_allclose(ours["baseline_neg_log_loss"], -np.log(3))


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_without_spans_predictions_equal_scikit_learns(method):
    assert_allclose(
        cross_val_predict(LogisticRegression(), X, y, method=method),
        model_selection.cross_val_predict(LogisticRegression(), X, y, method=method),
    )


def test_a_number_of_folds_purges_and_passes_spans_and_weights_on():
    rows = np.arange(10.0)
    result = cross_validate(
        Recorder(),
        rows[:, None],
        rows,
        cv=2,
        spans=fixed_spans(10, 2),
        sample_weight=rows + 1,
        return_estimator=True,
    )
    second = result["estimator"][1]
    assert second.X_[:, 0].tolist() == second.spans_.first.tolist() == [0, 1, 2]
    assert second.weights_.tolist() == [1, 2, 3]


def test_weights_reach_a_pipelines_last_step_and_the_scorer():
    weights, train, test = 1.0 + 9 * (y == 1), np.arange(200), np.arange(200, 300)
    model = make_pipeline(StandardScaler(), LogisticRegression())
    result = cross_validate(model, X, y, cv=[(train, test)], sample_weight=weights)
    model.fit(X[train], y[train], logisticregression__sample_weight=weights[train])
    expected = accuracy_score(y[test], model.predict(X[test]), sample_weight=weights[test])
    assert result["test_score"] == pytest.approx([expected])


def test_repeated_tests_are_averaged_and_untested_rows_are_nan():
    folds = [([0], [2, 3]), ([1], [3])]
    predicted = cross_val_predict(Unweighted(), X[:4], [10.0, 20, 0, 0], cv=folds)
    assert_array_equal(predicted, [np.nan, np.nan, 10, 15])


def test_untested_rows_are_nan_among_text_labels():
    labels = np.array(["a", "b", "c"])[y]
    cv = model_selection.TimeSeriesSplit(2)
    predicted = cross_val_predict(LogisticRegression(), X, labels, cv=cv)
    assert np.isnan(predicted[:100].astype(float)).all()
    assert np.mean(predicted[100:] == labels[100:]) > 0.6


def test_a_class_missing_from_a_fold_gets_probability_zero():
    folds = [(np.flatnonzero(y != 1), np.flatnonzero(y == 1))]
    shares = cross_val_predict(LogisticRegression(), X, y, cv=folds, method="predict_proba")
    assert (shares[y == 1, 1] == 0).all()
    assert_allclose(shares[y == 1].sum(axis=1), 1)


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (KNeighborsClassifier(), {"sample_weight": y + 1}, "takes no weights"),
        (LinearRegression(), {"cv": PurgedKFold()}, "spans"),
        (LinearRegression(), {"cv": 1}, "cv must be at least 2"),
        (LinearRegression(), {"cv": []}, "no folds"),
        (LinearRegression(), {"cv": [([0], [300])]}, "test set 0 must hold row positions"),
        (LinearRegression(), {"cv": [([], [1])]}, "training set 0 is empty"),
        (LinearRegression(), {"spans": fixed_spans(300, 300)}, "nothing to train on"),
    ],
)
def test_bad_input_is_named(estimator, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cross_validate(estimator, X, y, **options)


SPANS = fixed_spans(len(y), 5)


def test_a_step_that_works_in_place_spoils_no_later_metric():
    scaled, in_place = (
        cross_validate(
            make_pipeline(StandardScaler(copy=copy), LogisticRegression()),
            5 * X + 3,
            y,
            scoring=["accuracy", "f1_macro"],
        )
        for copy in (True, False)
    )
    assert_allclose(in_place["test_f1_macro"], scaled["test_f1_macro"])


@pytest.mark.parametrize("wrap", [lambda search: search, make_pipeline])
@pytest.mark.parametrize(
    "options",
    [
        {"scoring": "neg_log_loss"},
        {"scoring": ["accuracy", "neg_log_loss"], "refit": "neg_log_loss"},
        {"scoring": {"loss": "neg_log_loss"}, "refit": "loss"},
    ],
)
def test_a_search_and_its_baseline_are_scored_by_the_searchs_metric(wrap, options):
    search = model_selection.GridSearchCV(LogisticRegression(), {"C": [1.0]}, cv=2, **options)
    shared = {"cv": 2, "sample_weight": np.linspace(1, 2, len(y))}
    result = cross_validate(wrap(search), X, y, **shared)
    expected = cross_validate(LogisticRegression(), X, y, scoring="neg_log_loss", **shared)
    for key in "test_score", "baseline_score":
        assert_allclose(result[key], expected[key])


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_log_loss_allows_folds_that_lack_a_class():
    # The first fold tests as many classes as it trained on, but not the same ones.
    labels = np.where(y == 0, "flat", np.where(np.arange(len(y)) < 100, "down", "up"))
    shared = {"cv": 3, "spans": SPANS}
    model = LogisticRegression()
    shares = cross_val_predict(model, X, labels, method="predict_proba", **shared)
    expected = [
        -log_loss(labels[test], shares[test], labels=["down", "flat", "up"])
        for _, test in PurgedKFold(3).split(X, spans=SPANS)
    ]
    shared["scoring"] = "neg_log_loss"
    assert_allclose(cross_validate(model, X, labels, **shared)["test_score"], expected)
    assert_allclose(permutation_importance(model, X, labels, **shared).scores, expected)
    assert_allclose(audit(model, X, labels, **shared).scores["purged_kfold"], np.mean(expected))


def test_a_training_fold_of_one_class_predicts_that_class():
    labels = np.arange(len(y)) >= 200
    result = cross_validate(LogisticRegression(), X, labels, cv=3, spans=SPANS)
    assert result["test_score"][-1] == 0
    result = cross_validate(LogisticRegression(), X, labels, cv=3, spans=SPANS, scoring="f1")
    assert result["test_score"][-1] == 0


def test_a_search_that_refits_by_no_one_metric_needs_scoring():
    search = model_selection.GridSearchCV(LogisticRegression(), {}, scoring=["f1"], refit=len)
    with pytest.raises(ValueError, match="scoring must be given"):
        cross_validate(search, X, y)


def test_folds_that_time_decay_leaves_without_weight_are_left_out():
    weights = SPANS.time_decay(last=-0.5)
    result = cross_validate(LogisticRegression(), X, y, spans=SPANS, sample_weight=weights)
    assert len(result["test_score"]) == 3
    assert (result["test_score"] > result["baseline_score"]).all()


DAYS = pd.date_range("2020", periods=len(y) + 5, tz="Asia/Tokyo")
T1S = {
    "dates": pd.Series(DAYS[5:], DAYS[:-5]),
    "integers": pd.Series(np.arange(len(y)) + 5),
    "panel": pd.Series(DAYS[5:], [["a"] * len(y), DAYS[:-5]]),
}


@pytest.mark.parametrize("kind", T1S)
@pytest.mark.parametrize("cv", [3, PurgedKFold(3), RollingSplit(100, horizon=100, step=100)])
def test_a_t1_series_given_as_groups_is_spans(cv, kind):
    result = cross_validate(Recorder(), X, y, cv=cv, groups=T1S[kind], return_estimator=True)
    expected = [95, 95] if isinstance(cv, RollingSplit) else [195, 190, 195]
    assert [len(model.spans_) for model in result["estimator"]] == expected


def test_dates_stay_groups_for_a_splitter_of_groups_alone():
    options = {"groups": T1S["dates"], "return_estimator": True}
    for cv, spans in (
        (model_selection.GroupKFold(2), False),
        (model_selection.TimeSeriesSplit(2), True),
    ):
        with warnings.catch_warnings(action="ignore"):
            model = cross_validate(Recorder(), X, y, cv=cv, **options)["estimator"][0]
        assert (model.spans_ is not None) == spans


@pytest.mark.parametrize("cv", [PurgedKFold(3), RollingSplit(100)])
def test_splitters_refuse_rows_in_another_order(cv):
    t1 = T1S["dates"]
    backwards = pd.DataFrame(X, t1.index)[::-1]
    for features, target in (backwards, None), (X, backwards[0]):
        with pytest.raises(ValueError, match="another order"):
            next(cv.split(features, target, t1))
    with pytest.raises(ValueError, match="another order"):
        next(RollingSplit().split(backwards, times=t1.index))


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_paths_join_the_predictions_of_separate_fits(method):
    cv, labels = CombinatorialPurgedKFold(4, 2, embargo=3), np.array(["a", "b", "c"])[y]
    paths = cross_val_paths(LogisticRegression(), X, labels, spans=SPANS, cv=cv, method=method)
    assert paths.shape[:2] == (3, len(y))
    sources = cv.backtest_paths(SPANS)
    for split, (train, _) in enumerate(cv.split(X, spans=SPANS)):
        expected = getattr(LogisticRegression().fit(X[train], labels[train]), method)(X)
        path, row = np.nonzero(sources == split)
        (assert_array_equal if method == "predict" else assert_allclose)(
            paths[path, row], expected[row]
        )
    with pytest.raises(TypeError, match="CombinatorialPurgedKFold"):
        cross_val_paths(LogisticRegression(), X, y, spans=SPANS, cv=5)


@pytest.mark.parametrize("study", [cross_validate, cross_val_predict])
def test_expanding_windows_are_not_all_held_at_once(study):
    days = np.arange(30_000) // 500
    options = {"cv": RollingSplit(5, expanding=True), "spans": Spans(days, days + 1), "n_jobs": 1}
    tracemalloc.start()
    study(DummyRegressor(), days[:, None], days, sample_weight=days != 30, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6  # The 55 training sets alone would take 7 MB.


def test_stratified_folds_of_a_dask_array():
    import dask.array

    result = cross_validate(LogisticRegression(), dask.array.from_array(X, (70, 5)), y)
    assert_allclose(result["test_score"], cross_validate(LogisticRegression(), X, y)["test_score"])


def test_a_frame_sorted_without_its_t1_is_refused():
    days = pd.date_range("2020", periods=len(y) + 5)
    frame, t1 = pd.DataFrame(X, days[:-5]), pd.Series(days[5:], days[:-5])
    with pytest.raises(ValueError, match=r"another order.*row 0"):
        cross_validate(LogisticRegression(), frame[::-1], y[::-1], spans=t1)
    backwards = cross_val_predict(LinearRegression(), frame[::-1], y[::-1], spans=t1[::-1])
    assert_allclose(backwards[::-1], cross_val_predict(LinearRegression(), frame, y, spans=t1))


@pytest.mark.parametrize("labels", [y, y > 0])
def test_whole_numbers_and_booleans_may_be_held_as_objects(labels):
    predicted = cross_val_predict(LogisticRegression(), X, labels.astype(object))
    assert_array_equal(predicted, cross_val_predict(LogisticRegression(), X, labels), strict=True)


def test_labels_take_no_memory_for_each_class():
    n_rows, n_classes = 5000, 500
    tracemalloc.start()
    cross_val_predict(DummyClassifier(), np.zeros((n_rows, 1)), np.arange(n_rows) % n_classes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n_rows * n_classes
