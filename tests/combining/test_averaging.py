import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris, make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import TimeSeriesSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fastens import WeightedAverageClassifier, WeightedAverageRegressor, combination_weights
from fastens.combining.combination import METHODS

X, y = make_friedman1(150, noise=1, random_state=0)
MEMBERS = [("ridge", Ridge()), ("tree", DecisionTreeRegressor(max_depth=4, random_state=0))]


@pytest.mark.parametrize("method", METHODS)
def test_weights_come_from_out_of_fold_errors_and_members_from_all_rows(method):
    errors = np.column_stack([cross_val_predict(member, X, y) - y for _, member in MEMBERS])
    refitted = np.column_stack([clone(member).fit(X, y).predict(X) for _, member in MEMBERS])
    model = WeightedAverageRegressor(MEMBERS, method).fit(X, y)
    assert_allclose(model.weights_, combination_weights(errors, method))
    assert_allclose(model.predict(X), refitted @ model.weights_)


def test_each_member_is_fitted_once_a_fold_and_once_more():
    sizes = []

    class Counted(Ridge):
        def fit(self, X, y):
            sizes.append(len(X))
            return super().fit(X, y)

    WeightedAverageRegressor([("a", Counted()), ("b", Counted(9))], cv=3).fit(X, y)
    assert sizes == [100] * 6 + [150] * 2


def test_rows_that_no_fold_tests_are_left_out():
    errors = [
        np.column_stack([clone(m).fit(X[a], y[a]).predict(X[b]) - y[b] for _, m in MEMBERS])
        for a, b in TimeSeriesSplit(3).split(X)
    ]
    model = WeightedAverageRegressor(MEMBERS, cv=TimeSeriesSplit(3)).fit(X, y)
    assert_allclose(model.weights_, combination_weights(np.vstack(errors)))


def test_prefit_weights_come_from_the_weighted_holdout():
    fitted = [(name, clone(member).fit(X[:100], y[:100])) for name, member in MEMBERS]
    weights = np.arange(50.0)
    precision = [1 / (weights @ (m.predict(X[100:]) - y[100:]) ** 2) for _, m in fitted]
    model = WeightedAverageRegressor(fitted, cv="prefit").fit(X[100:], y[100:], weights)
    assert_allclose(model.weights_, precision / np.sum(precision))


def test_a_grid_with_a_mean_only_model_shrinks_an_overfitted_one():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(2060, 30))
    target = wide[:, 0] + rng.normal(size=2060)
    members = [("linear", LinearRegression()), ("mean", DummyRegressor())]
    model = WeightedAverageRegressor(members, "grid").fit(wide[:60], target[:60])
    later = wide[60:], target[60:]
    assert model.score(*later) > max(member.score(*later) for member in model.estimators_)


def test_grid_refuses_three_models_before_fitting_any():
    with pytest.raises(ValueError, match="exactly two models, got 3"):
        WeightedAverageRegressor([*MEMBERS, ("broken", Ridge(-1))], "grid").fit(X, y)


@pytest.mark.parametrize("method", ["precision", "covariance", "simplex"])
def test_a_classifier_uses_probability_residuals_and_no_negative_weights(method):
    features, codes = load_iris(return_X_y=True)
    features = (features - features.mean(axis=0)) / features.std(axis=0)
    labels = np.array(["c", "a", "b"])[codes]
    members = [("a", LogisticRegression(C=0.01)), ("b", LogisticRegression(C=1))]
    members.append(("c", GaussianNB()))
    truth = labels[:, None] == np.unique(labels)
    residuals = np.column_stack(
        [
            (cross_val_predict(member, features, labels, method="predict_proba") - truth).ravel()
            for _, member in members
        ]
    )
    assert combination_weights(residuals, "covariance").min() < 0
    model = WeightedAverageClassifier(members, method).fit(features, labels)
    assert_allclose(model.weights_, combination_weights(residuals, method, non_negative=True))
    assert model.weights_.min() >= 0
    shares = [member.predict_proba(features) for member in model.estimators_]
    assert_allclose(model.predict_proba(features), np.tensordot(model.weights_, shares, 1))
    assert model.score(features, labels) > 0.9


def test_a_member_without_probabilities_votes():
    labels = np.where(y > 14, "high", "low")
    model = WeightedAverageClassifier([("a", RidgeClassifier())]).fit(X, labels)
    assert_array_equal(model.predict_proba(X)[:, 1], model.estimators_[0].predict(X) == "low")


def test_a_members_class_weight_refers_to_the_labels():
    labels = np.where(y > 14, 1, 2)
    member = DecisionTreeClassifier(max_depth=1, class_weight={1: 50, 2: 1})
    model = WeightedAverageClassifier([("a", member)]).fit(X, labels)
    assert_array_equal(model.predict(X), clone(member).fit(X, labels).predict(X))
