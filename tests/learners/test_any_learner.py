import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from fastens import BaggingClassifier, BaggingRegressor, cross_validate
from fastens.learners.renumbered import Renumbered
from tests.samples import fixed_spans, planted

X, y = planted()
COLUMNS = [{}, {"max_features": 4, "bootstrap_features": True}]


def mean_of_members(model, method, X):
    members = zip(model.estimators_, model.estimators_features_, strict=True)
    return np.mean([getattr(member, method)(X[:, columns]) for member, columns in members], axis=0)


@pytest.mark.parametrize("columns", COLUMNS)
@pytest.mark.parametrize("n_classes", [2, 5])
def test_logistic_members_together_give_their_own_probabilities(n_classes, columns):
    X, y = planted(n_classes=n_classes)
    model = BaggingClassifier(LogisticRegression(), 7, random_state=0, **columns).fit(X, y)
    rows = np.vstack([np.tile(X, (40, 1)), 30 * X, 1e6 * X])
    expected = mean_of_members(model, "predict_proba", rows)
    assert_allclose(model.predict_proba(rows), expected, rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize("columns", COLUMNS)
@pytest.mark.parametrize("outputs", [0, slice(2)])
@pytest.mark.parametrize(
    "learner", [LinearRegression(fit_intercept=False), Ridge(), Lasso(0.1), ElasticNet(0.1)]
)
def test_linear_members_together_give_their_own_predictions(learner, outputs, columns):
    model = BaggingRegressor(learner, 4, random_state=0, **columns).fit(X, X[:, outputs] + 3)
    assert_allclose(model.predict(X), mean_of_members(model, "predict", X), atol=1e-12)


@pytest.mark.parametrize("columns", COLUMNS)
def test_scaled_linear_members_lose_nothing_to_a_large_offset(columns):
    rows = X * [1, 1e-3, 1e6, 0, 1] + 1e9
    learner = make_pipeline(StandardScaler(), LogisticRegression())
    model = BaggingClassifier(learner, 7, random_state=0, **columns).fit(rows, y)
    expected = mean_of_members(model, "predict_proba", rows)
    assert_allclose(model.predict_proba(rows), expected, rtol=1e-12)
    with pytest.raises(ValueError, match="infinity"):
        model.predict(rows * np.inf)


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_documents_reach_a_vectoriser(container):
    documents = container(np.where(y, "prices rose", "prices fell").tolist())
    learner = make_pipeline(CountVectorizer(), LogisticRegression())
    model = BaggingClassifier(learner, 5, oob_score=True, random_state=0)
    assert model.fit(documents, y, spans=fixed_spans(len(y), 3)).oob_score_ == 1
    assert_array_equal(model.predict(documents), y)


@pytest.mark.parametrize(
    "picker",
    [make_column_transformer(("passthrough", ["a"])), FunctionTransformer(lambda X: X[["a"]])],
)
def test_a_search_may_pick_numeric_columns_by_name(picker):
    frame = pd.DataFrame(X, columns=list("abcde"))
    search = GridSearchCV(make_pipeline(picker, Ridge()), {"ridge__alpha": [1e-9]}, cv=2)
    assert_allclose(BaggingRegressor(search, 2).fit(frame, frame.a).predict(frame), frame.a)


class Consecutive(LogisticRegression):
    """Refuses class numbers with a gap, as XGBoost does."""

    def fit(self, X, y, sample_weight=None):
        assert_array_equal(np.unique(y), np.arange(y.max() + 1))
        return super().fit(X, y, sample_weight)


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_xgboost_may_miss_a_class_or_get_any_labels(monkeypatch, voting):
    monkeypatch.setattr(Consecutive, "__module__", "xgboost.sklearn")
    labels = np.r_[1, 2 * y[1:]]
    strict, lenient = (
        BaggingClassifier(learner, 8, voting=voting, random_state=0).fit(X, labels)
        for learner in (Consecutive(), LogisticRegression())
    )
    assert any(isinstance(member, Renumbered) for member in strict)
    assert_allclose(strict.predict_proba(X), lenient.predict_proba(X))
    scores = [
        cross_validate(learner, X, 2 * y - 1, scoring="roc_auc")["test_score"]
        for learner in (Consecutive(), LogisticRegression())
    ]
    assert_allclose(*scores)


@pytest.mark.parametrize("learner", [None, Ridge()])
def test_members_keep_their_columns_through_pruning_and_warm_starts(learner):
    options = {"max_features": 2, "random_state": 0}
    whole = BaggingRegressor(learner, 8, **options).fit(X, y)
    expected = list(whole.member_predictions(X))
    assert_allclose(np.mean(expected, axis=0).ravel(), whole.predict(X))

    model = BaggingRegressor(learner, 6, warm_start=True, **options).fit(X, y)
    del model.estimators_[:2]
    assert_allclose(list(model.member_predictions(X)), expected[2:6])
    with pytest.raises(ValueError, match="members as they were fitted"):
        model.set_params(oob_score=True).fit(X, y)
    model.set_params(oob_score=False).fit(X, y)
    assert_allclose(list(model.member_predictions(X)), expected[2:])
    assert_array_equal(model.estimators_features_, whole.estimators_features_[2:])


def test_out_of_bag_folds_are_what_the_members_drew_from_and_scored():
    model = BaggingClassifier(n_estimators=5, oob_score=True, random_state=0)
    with pytest.raises(ValueError, match="oob_score=True and spans"):
        model.fit(X, y).out_of_bag_folds()
    folds = model.fit(X, y, spans=fixed_spans(len(y), 5)).out_of_bag_folds()
    members = zip(folds, model.estimators_samples_, model.member_predictions(X), strict=True)
    for (train, test), bag, shares in members:
        assert np.isin(bag, train).all()
        assert_array_equal(model.oob_decision_function_[test], shares[test])
    assert len(cross_validate(LogisticRegression(), X, y, cv=folds)["test_score"]) == 5
