import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    Ridge,
    RidgeClassifier,
    RidgeCV,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fastens import BaggingRegressor, RollingSplit, Spans, StackingClassifier, StackingRegressor

X, y = make_friedman1(150, 5, noise=1, random_state=0)
MEMBERS = [("ridge", Ridge()), ("tree", DecisionTreeRegressor(max_depth=4, random_state=0))]
TREE = DecisionTreeClassifier(max_depth=3, random_state=0)


def dense(values):
    return values.toarray() if sparse.issparse(values) else values


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(
    "options",
    [{}, {"passthrough": True}, {"cv": 3, "final_estimator": DecisionTreeRegressor(max_depth=1)}],
    ids=repr,
)
def test_the_regressor_equals_scikit_learns(options, container):
    features, weights = container(X), 1 + np.arange(150) % 3
    members, options = [*MEMBERS, ("gone", "drop")], {"final_estimator": RidgeCV()} | options
    ours = StackingRegressor(members, **options).fit(features, y, sample_weight=weights)
    theirs = ensemble.StackingRegressor(members, **options).fit(features, y, sample_weight=weights)
    assert_allclose(ours.predict(features), theirs.predict(features))
    assert_allclose(dense(ours.transform(features)), dense(theirs.transform(features)))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("other", "options"),
    [
        (LogisticRegression(), {}),
        (RidgeClassifier(), {"passthrough": True}),
        (LogisticRegression(), {"stack_method": "predict"}),
        (Ridge(), {}),
    ],
    ids=repr,
)
def test_the_classifier_equals_scikit_learns(n_classes, other, options):
    features, codes = make_classification(
        150, 6, n_informative=4, n_classes=n_classes, random_state=0
    )
    labels = np.array(["up", "down", "flat"])[codes]
    members = [("tree", TREE), ("other", other)]
    ours = StackingClassifier(members, **options).fit(features, labels)
    theirs = ensemble.StackingClassifier(members, **options).fit(features, labels)
    for method in ("predict_proba", "decision_function", "transform"):
        assert_allclose(getattr(ours, method)(features), getattr(theirs, method)(features))
    assert_array_equal(ours.predict(features), theirs.predict(features))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    assert ours.stack_method_ == theirs.stack_method_


def test_prefit_equals_scikit_learns():
    fitted = [(name, clone(member).fit(X[:90], y[:90])) for name, member in MEMBERS]
    ours = StackingRegressor(fitted, RidgeCV(), cv="prefit").fit(X[90:], y[90:])
    theirs = ensemble.StackingRegressor(fitted, RidgeCV(), cv="prefit").fit(X[90:], y[90:])
    assert_allclose(ours.predict(X), theirs.predict(X))


def test_rolling_folds_fit_the_top_learner_on_the_rows_they_test():
    splitter = RollingSplit(50, horizon=25, step=25)
    predictions = [
        np.column_stack([clone(m).fit(X[a], y[a]).predict(X[b]) for _, m in MEMBERS])
        for a, b in splitter.split(X)
    ]
    expected = LinearRegression().fit(np.c_[np.vstack(predictions), X[50:]], y[50:])
    model = StackingRegressor(MEMBERS, LinearRegression(), splitter, passthrough=True).fit(X, y)
    assert_allclose(model.final_estimator_.coef_, expected.coef_)


def test_the_top_learner_gets_the_spans_of_its_rows():
    top = BaggingRegressor(Ridge(), n_estimators=3, sampler="sequential", max_samples=None)
    model = StackingRegressor(MEMBERS, top, RollingSplit(50, horizon=50, step=50))
    model.fit(X, y, spans=Spans(range(150), range(4, 154)))
    assert len(model.final_estimator_.estimators_samples_[0]) == 100


@pytest.mark.parametrize("cv", [5, RollingSplit(100, horizon=50, step=50)], ids=repr)
def test_a_tree_on_a_mean_only_member_finds_no_skill_in_noise(cv):
    noise = np.random.default_rng(0).normal(size=(1000, 2))
    model = StackingRegressor([("mean", DummyRegressor())], DecisionTreeRegressor(), cv)
    model.fit(noise[:500, :1], noise[:500, 1])
    assert np.ptp(model.predict(noise[500:, :1])) == 0
    assert -0.2 < model.score(noise[500:, :1], noise[500:, 1]) <= 0


def test_methods_follow_the_top_learner():
    assert not hasattr(StackingClassifier([("a", TREE)], RidgeClassifier()), "predict_proba")
    assert not hasattr(StackingClassifier([("a", TREE)], TREE), "decision_function")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"final_estimator": Ridge()}, "final_estimator must be a classifier"),
        ({"stack_method": "decision_function"}, "'a' has no such method"),
        ({"stack_method": "vote"}, "stack_method must be one of"),
        ({"passthrough": "no"}, "passthrough must be True or False"),
        ({"cv": "fitted"}, "cv"),
    ],
)
def test_bad_settings_name_the_cause(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        StackingClassifier([("a", TREE)], **options).fit(X, y > 14)
