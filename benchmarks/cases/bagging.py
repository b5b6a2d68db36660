"""Bagging and cross-validation of scikit-learn's learners."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn import ensemble, model_selection
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import fastens
from benchmarks.case import OURS, Race

LIBRARIES = {OURS: fastens, "scikit-learn": ensemble}


def curved(n_rows, seed=0, n_classes=2):
    """Twenty features, and classes with curved, noisy boundaries."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 20))
    signal = X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * (X[:, 3] ** 2 - 1) + 0.5 * rng.normal(size=n_rows)
    edges = [0] if n_classes == 2 else np.linspace(-2.5, 2.5, n_classes - 1)
    return X, np.digitize(signal, edges)


@cache
def unseen():
    return curved(20_000, seed=1)


def bagger(library, learner, max_samples, n_estimators=10, **options):
    kind = library.BaggingRegressor if isinstance(learner, Ridge) else library.BaggingClassifier
    return kind(learner, n_estimators, max_samples=max_samples, n_jobs=1, random_state=0, **options)


def fitting(*settings, **options):
    def contender(library):
        return lambda data: lambda: bagger(library, *settings, **options).fit(*data)

    return {name: contender(library) for name, library in LIBRARIES.items()}


def predicting(*settings, n_rows=20_000, **options):
    def contender(library):
        def prepare(data):
            model = bagger(library, *settings, **options).fit(*data)
            return lambda: model.predict(unseen()[0][:n_rows])

        return prepare

    return {name: contender(library) for name, library in LIBRARIES.items()}


def label_accuracy(_, labels):
    return np.mean(labels == unseen()[1])


def out_of_bag_score(_, model):
    return model.oob_score_


def model_accuracy(_, model):
    X, y = unseen()
    return model.score(X[:5000], y[:5000])


def as_frame(X, y):
    return pd.DataFrame(X), pd.Series(y)


CASES = [
    Race(
        "bagging-logistic",
        "Bagged logistic regression, ten 2% bags of 1,000,000 x 20",
        lambda: curved(1_000_000),
        fitting(LogisticRegression(), 20_000),
        target=20,
        score=model_accuracy,
        metric="accuracy",
        quick=True,
    ),
    Race(
        "bagging-logistic-frame",
        "Bagged logistic regression, ten 2% bags of a 200,000 x 20 DataFrame",
        lambda: as_frame(*curved(200_000)),
        fitting(LogisticRegression(), 4000),
        score=model_accuracy,
        metric="accuracy",
    ),
    Race(
        "bagging-logistic-small",
        "Bagged logistic regression, ten full bags of 200 x 20 (scikit-learn's own fits dominate)",
        lambda: curved(200),
        fitting(LogisticRegression(), 200),
        target=None,
        score=model_accuracy,
        metric="accuracy",
    ),
    Race(
        "bagging-logistic-oob",
        "Bagged logistic regression with weights and an out-of-bag score, 50,000 x 20",
        lambda: (*curved(50_000), np.linspace(0.5, 1.5, 50_000)),
        fitting(LogisticRegression(), 1000, 20, oob_score=True),
        score=out_of_bag_score,
        metric="out-of-bag accuracy",
    ),
    Race(
        "bagging-trees-oob-small",
        "500 bagged trees with an out-of-bag score, 200 x 20",
        lambda: curved(200),
        fitting(None, 200, 500, oob_score=True),
        score=out_of_bag_score,
        metric="out-of-bag accuracy",
    ),
    Race(
        "bagging-logistic-predict",
        "Bagged logistic regression, 100 members predict 20,000 rows",
        lambda: curved(2000),
        predicting(LogisticRegression(), 1000, 100),
        score=label_accuracy,
        metric="accuracy",
    ),
    Race(
        "bagging-ridge-predict",
        "Bagged ridge, 100 members with half the features predict 200 rows",
        lambda: curved(2000),
        predicting(Ridge(), 1000, 100, n_rows=200, max_features=0.5),
    ),
    Race(
        "bagging-pipeline-predict",
        "Bagged scaler and logistic regression, ten members predict 20,000 rows",
        lambda: curved(2000),
        predicting(make_pipeline(StandardScaler(), LogisticRegression()), 1000),
        score=label_accuracy,
        metric="accuracy",
    ),
    Race(
        "bagging-bayes-predict",
        "Bagged naive Bayes, ten members predict 20,000 rows (their own predictions dominate)",
        lambda: curved(2000),
        predicting(GaussianNB(), 1000),
        target=None,
        score=label_accuracy,
        metric="accuracy",
    ),
    Race(
        "bagging-svc-predict-classes",
        "Bagged RBF SVC with 50 classes, three members predict 2,000 rows",
        lambda: curved(5000, n_classes=50),
        predicting(SVC(), 1000, 3, n_rows=2000),
    ),
    Race(
        "bagging-svc-fit",
        "Bagged RBF SVC, fit ten bags of 2,000 from 1,000,000 x 20",
        lambda: curved(1_000_000),
        fitting(SVC(), 2000),
        target=3,
    ),
    Race(
        "bagging-svc-predict",
        "Bagged RBF SVC, ten members predict 20,000 rows",
        lambda: curved(1_000_000),
        predicting(SVC(), 2000),
        target=10,
        score=label_accuracy,
        metric="accuracy",
    ),
    Race(
        "cross-validate-logistic",
        "Five-fold `cross_validate` of logistic regression, 100,000 x 20 (its fits dominate)",
        lambda: curved(100_000),
        {
            name: lambda data, library=library: (
                lambda: library.cross_validate(LogisticRegression(), *data, n_jobs=1)
            )
            for name, library in {OURS: fastens, "scikit-learn": model_selection}.items()
        },
        target=None,
        score=lambda _, result: result["test_score"].mean(),
        metric="accuracy",
    ),
]
