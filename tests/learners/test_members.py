"""What a learner accepts alone, it accepts as a member, a top learner or in a fold."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

import fastens
from fastens.learners.predictions import predict_member
from fastens.learners.renumbered import Renumbered

rng = np.random.default_rng(0)
INDEX = pd.MultiIndex.from_product([pd.bdate_range("2020", periods=30), list("abcd")])
FRAME = pd.DataFrame({"size": rng.normal(size=120), "sector": rng.integers(4, size=120)}, INDEX)
Y = (FRAME["size"] + FRAME["sector"] % 2).rename("return")


class NeedsLabels(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        assert X.index.equals(y.index)
        assert (X.index.nlevels, y.name) == (2, "return")
        self.dtypes_ = X.dtypes
        return self

    def predict(self, X):
        assert X.dtypes.equals(self.dtypes_)
        return X["size"].to_numpy()


WRAPPED = {
    "bagging": lambda learner: fastens.BaggingRegressor(learner, 2, random_state=0),
    "boosting": lambda learner: fastens.AdaBoostRegressor(learner, 2, random_state=0),
    "member": lambda learner: fastens.StackingRegressor([("m", learner)], cv=2),
    "top": lambda learner: fastens.StackingRegressor(
        [("m", Ridge())], learner, 2, passthrough=True
    ),
}


@pytest.mark.parametrize("role", WRAPPED)
def test_a_learner_keeps_names_categories_and_the_index(role):
    X = FRAME.astype({"sector": "category"})
    assert WRAPPED[role](NeedsLabels()).fit(X, Y).score(X, Y) > 0.5


@pytest.mark.parametrize("frame", [FRAME, pl.from_pandas(FRAME)], ids=["pandas", "polars"])
@pytest.mark.parametrize("role", WRAPPED)
def test_settings_may_name_columns(role, frame):
    learner = HistGradientBoostingRegressor(
        max_iter=8, learning_rate=0.5, min_samples_leaf=3, monotonic_cst={"size": 1}
    )
    if not hasattr(Ridge().fit(frame, Y), "feature_names_in_"):
        pytest.skip("this scikit-learn sees no names in this Polars")
    assert WRAPPED[role](learner).fit(frame, Y).score(frame, Y) > 0.7


# The first rows hold every "rare" label, so the first fold and many bags lack it.
LABELS = np.where(np.arange(120) < 2, "rare", np.where(FRAME["size"] > 0, "up", "down"))
BY_CLASS = {
    "class_weight": LogisticRegression(class_weight={"rare": 5.0}),
    "priors": GaussianNB(priors=[0.4, 0.2, 0.4]),
    "decisions": SVC(class_weight={"rare": 2.0, "up": 1.5}),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", BY_CLASS)
def test_settings_by_class_survive_a_missing_class(name):
    X, learner = FRAME.to_numpy(), BY_CLASS[name]
    bagged = fastens.BaggingClassifier(learner, 8, max_samples=40, random_state=0).fit(X, LABELS)
    assert min(len(member.classes_) for member in bagged) == 2
    stack = fastens.StackingClassifier([("m", learner), ("line", Ridge())], cv=KFold(3))
    assert min(bagged.score(X, LABELS), stack.fit(X, LABELS).score(X, LABELS)) > 0.8


def test_a_setting_keeps_the_label_that_it_names():
    y = np.arange(120) % 3 - 1  # As a position, 1 would be the label 0.
    learner = DummyClassifier(strategy="constant", constant=1)
    assert set(fastens.BaggingClassifier(learner, 2).fit(FRAME, y).predict(FRAME)) == {1}


def test_an_unseen_class_gets_the_lowest_decision():
    X = FRAME.to_numpy()[2:]
    member = SVC().fit(X, LABELS[2:])
    decisions = predict_member(member, X, "decision_function", np.unique(LABELS))
    assert_allclose(decisions[:, 2], member.decision_function(X))
    assert_array_equal(decisions.argmin(axis=1), 1)


def test_a_renumbered_member_shows_its_attributes():
    member = Renumbered(LogisticRegression()).fit(FRAME, LABELS)
    assert member.coef_ is member.member.coef_
    assert_array_equal(member.classes_, ["down", "rare", "up"])
