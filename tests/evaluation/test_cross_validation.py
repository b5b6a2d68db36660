import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastens import PurgedKFold, cross_val_predict, cross_validate
from tests.learners import Recorder, Unweighted
from tests.samples import fixed_spans, planted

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
