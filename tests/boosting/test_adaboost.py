import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, ensemble, tree
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR

from fastens import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
)
from tests.naive.boosting import adaboost_r2, weighted_median

X, LABELS = datasets.make_moons(200, noise=0.3, random_state=0)
TARGETS = X[:, 0] * X[:, 1] + np.random.default_rng(0).normal(0, 0.3, 200)


class Neighbours(KNeighborsClassifier):
    def fit(self, X, y):
        self.seen_ = X, y
        return super().fit(X, y)


class Contrarian(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.inner_ = LogisticRegression().fit(X, 1 - y)
        return self

    def predict(self, X):
        return self.inner_.predict(X)


@pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:sklearn")
@pytest.mark.parametrize(
    "load", [datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer]
)
@pytest.mark.parametrize(("rate", "weighted"), [(1.0, False), (0.3, True)])
def test_equals_scikit_learn_with_its_stump(load, rate, weighted):
    X, y = load(return_X_y=True)
    X, y, X_test = X[::2], y[::2], X[1::2]
    weights = np.arange(len(y)) % 4 * 0.7 if weighted else None
    settings = {"n_estimators": 25, "learning_rate": rate, "random_state": 3}
    stump = tree.DecisionTreeClassifier(max_depth=1)
    ours = AdaBoostClassifier(stump, resample=False, **settings).fit(X, y, weights)
    theirs = ensemble.AdaBoostClassifier(stump, **settings).fit(X, y, weights)
    for name in "estimator_weights_", "estimator_errors_", "feature_importances_":
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-10)
    for name in "predict", "predict_proba", "decision_function":
        for method in name, f"staged_{name}":
            actual, expected = (list(getattr(model, method)(X_test)) for model in (ours, theirs))
            np.testing.assert_allclose(actual, expected, atol=1e-12)
    assert list(ours.staged_score(X, y)) == list(theirs.staged_score(X, y))


@pytest.mark.parametrize("make", [Ridge, lambda: DecisionTreeRegressor(max_depth=3)])
def test_regressor_is_adaboost_r2(make):
    members, weights, rows = adaboost_r2(make, X, TARGETS, 15, 0.5)
    model = AdaBoostRegressor(make(), 15, 0.5).fit(X, TARGETS)
    each = np.column_stack([member.predict(X) for member in members])
    np.testing.assert_allclose(model.estimator_weights_, weights)
    np.testing.assert_allclose(model.sample_weight_, rows)
    np.testing.assert_allclose(model.predict(X), [weighted_median(row, weights) for row in each])
    np.testing.assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))
    model.set_params(voting="uniform").fit(X, TARGETS)
    np.testing.assert_allclose(model.predict(X), each.mean(axis=1))


@pytest.mark.parametrize(
    ("loss", "shape"), [("square", np.square), ("exponential", lambda r: 1 - np.exp(-r))]
)
def test_other_regression_losses(loss, shape):
    model = AdaBoostRegressor(n_estimators=1, loss=loss).fit(X, TARGETS)
    errors = np.abs(model.predict(X) - TARGETS)
    assert model.estimator_errors_[0] == pytest.approx(shape(errors / errors.max()).mean())


@pytest.mark.parametrize("voting", ["weighted", "uniform"])
@pytest.mark.parametrize("resample", [False, True])
def test_packed_trees_vote_as_their_members_do(voting, resample):
    X, y = datasets.load_wine(return_X_y=True)
    X[::7, 0], y = np.nan, np.array(["c", "a", "b"])[y]
    model = AdaBoostClassifier(None, 12, resample=resample, voting=voting, random_state=0).fit(X, y)
    ballots = [member.predict(X)[:, None] == model.classes_ for member in model.estimators_]
    shares = np.average(ballots, axis=0, weights=model.estimator_weights_)
    np.testing.assert_allclose(model.decision_function(X), shares - (1 - shares) / 2, atol=1e-12)
    np.testing.assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    assert model.score(X, y) > 0.9
    if voting == "uniform":
        np.testing.assert_allclose(model.predict_proba(X), np.mean(ballots, axis=0))


def test_resampling_lets_any_learner_boost():
    X, y = datasets.make_moons(2000, noise=0.3, random_state=0)
    model = AdaBoostClassifier(Neighbours(15), 2, random_state=0).fit(X, y)
    first, second = model.estimators_
    assert len(second.seen_[1]) == 2000
    assert first.score(X, y) > 0.85
    assert first.score(*second.seen_) == pytest.approx(0.5, abs=0.04)  # Its mistakes fill half.
    with pytest.raises(ValueError, match=r"Neighbours\.fit does not take"):
        model.set_params(resample=False).fit(X, y)


def test_rejected_members_are_redrawn_until_the_bound():
    model = AdaBoostClassifier(resample=True, threshold=0.66, max_rejections=7, random_state=0)
    with pytest.warns(ConvergenceWarning, match="7 redrawn members in a row did not beat"):
        model.fit(X, LABELS)
    assert model.n_rejected_ >= 7
    assert 0 < len(model.estimators_) < 50
    assert (model.estimator_errors_ < 0.34).all()


def test_without_resampling_a_rejection_ends_the_fit():
    model = AdaBoostClassifier(threshold=0.7).fit(X, LABELS)
    assert model.n_rejected_ == 1
    assert "did not beat the threshold of 0.7" in model.stop_reason_
    assert (model.estimator_errors_ < 0.3).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"threshold": 0.99}, "kept 0 of 50 members.*threshold of 0.99"),
        ({"estimator": Contrarian(), "max_rejections": 3}, "kept 0 of 50 members"),
        ({"threshold": 0.4}, "below chance, 0.5"),
        ({"threshold": 1.0}, "threshold must be"),
        ({"resample": "yes"}, "resample"),
        ({"voting": "soft"}, "voting"),
        ({"estimator": Ridge()}, "must be a classifier"),
    ],
)
def test_refusals_say_why(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        AdaBoostClassifier(**settings).fit(X, LABELS)


def test_a_perfect_member_is_the_last():
    model = AdaBoostClassifier().fit(X, X[:, 0] > 0.5)
    assert model.estimator_weights_.tolist() == [1.0]
    assert model.score(X, X[:, 0] > 0.5) == 1
    assert AdaBoostRegressor().fit(X, np.full(200, 0.1)).predict(X) == pytest.approx(0.1)


def test_constant_features_give_one_member_and_a_warning():
    with pytest.warns(ConvergenceWarning, match="used alone"):
        model = AdaBoostRegressor().fit(np.ones((200, 2)), LABELS)
    assert model.predict(X) == pytest.approx(0.5)
    with pytest.warns(ConvergenceWarning, match="used alone"):
        assert AdaBoostClassifier().fit(np.ones((200, 2)), LABELS).score(X, LABELS) == 0.5


@pytest.mark.parametrize("resample", [False, True])
def test_final_weights_point_at_a_mislabelled_row_unless_it_has_no_weight(resample):
    y, weights = X[:, 0] > 0.5, np.ones(200)
    y[[3, 4]], weights[4] = ~y[[3, 4]], 0
    model = AdaBoostClassifier(None, 1, resample=resample, random_state=0).fit(X, y, weights)
    assert model.sample_weight_.argmax() == 3
    assert model.sample_weight_[4] == 0
    assert model.sample_weight_.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "learner", [LogisticRegression(), make_pipeline(StandardScaler(), LogisticRegression())]
)
def test_a_learner_that_refuses_nan_has_the_column_named(learner):
    clean = pd.DataFrame(X, columns=["price", "volume"])
    holed = clean.copy()
    holed.loc[5, "volume"] = np.nan
    model = AdaBoostClassifier(learner, 3).fit(clean, LABELS)
    for call in (
        model.predict,
        lambda frame: next(model.staged_predict(frame)),
        lambda frame: model.fit(frame, LABELS),
    ):
        with pytest.raises(ValueError, match=r"contains NaN.*at row 5, column 'volume'"):
            call(holed)


def test_pipelines_get_frames_and_cannot_change_them():
    frame = pd.DataFrame({"side": np.where(X[:, 1] > 0.2, "up", "down"), "x": X[:, 0]})
    columns = make_column_transformer((OneHotEncoder(), ["side"]), remainder="passthrough")
    model = AdaBoostClassifier(make_pipeline(columns, tree.DecisionTreeClassifier(max_depth=1)), 5)
    assert model.fit(frame, LABELS).score(frame, LABELS) > 0.8
    given = X.copy()
    in_place = make_pipeline(StandardScaler(copy=False), Ridge())
    AdaBoostRegressor(in_place, 3).fit(given, TARGETS).predict(given)
    np.testing.assert_array_equal(given, X)


def test_class_weights_of_our_tree_are_honoured():
    stump = DecisionTreeClassifier(max_depth=1, class_weight={0: 1, 1: 4})
    model = AdaBoostClassifier(stump, 1).fit(X, LABELS)
    np.testing.assert_array_equal(model.predict(X), stump.fit(X, LABELS).predict(X))


@pytest.mark.parametrize(
    ("kind", "learner", "y"),
    [
        (AdaBoostRegressor, Ridge(), TARGETS),
        (AdaBoostRegressor, SVR(), TARGETS),
        (AdaBoostClassifier, SVC(), LABELS),
    ],
)
def test_a_penalised_learner_keeps_its_strength(kind, learner, y):
    present = np.arange(200) % 4 > 0
    model = kind(learner, 5).fit(X, y, 7.0 * present)
    alone = learner.fit(X[present], y[present])
    np.testing.assert_allclose(model.estimators_[0].predict(X), alone.predict(X), atol=1e-9)
    assert model.score(X, y) > alone.score(X, y) - 0.05


def test_members_that_are_pruned_or_refitted_count():
    X = np.random.default_rng(0).normal(size=(80, 2))
    model = AdaBoostRegressor(n_estimators=4, random_state=0).fit(X, X[:, 0])
    shorter = AdaBoostRegressor(n_estimators=2, random_state=0).fit(X, X[:, 0])
    assert model.score(X, X[:, 0]) > 0.8
    assert np.array_equal(model._first(2).predict(X), shorter.predict(X))
    for member in model.estimators_:
        member.fit(X, -X[:, 0])
    assert model.score(X, -X[:, 0]) > 0.8
    del model.estimators_[0]
    with pytest.raises(ValueError, match="estimator_weights_ has 4 rows but estimators_ has 3"):
        model.predict(X)
