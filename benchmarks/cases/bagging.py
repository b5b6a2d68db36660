"""Bagging and cross-validation of scikit-learn's learners."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn import ensemble, model_selection
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import fastens
from benchmarks.case import OURS, Race

LIBRARIES = {OURS: fastens, "scikit-learn": ensemble}


def curved(n_rows, seed=0):
    """Twenty features, and two classes with a curved, noisy boundary."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 20))
    signal = X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * (X[:, 3] ** 2 - 1)
    return X, (signal + 0.5 * rng.normal(size=n_rows) > 0).astype(int)


@cache
def unseen():
    return curved(20_000, seed=1)


def bagger(library, learner, max_samples):
    return library.BaggingClassifier(learner, 10, max_samples=max_samples, n_jobs=1, random_state=0)


def fitting(learner, max_samples):
    def contender(library):
        return lambda data: lambda: bagger(library, learner, max_samples).fit(*data)

    return {name: contender(library) for name, library in LIBRARIES.items()}


def predicting(learner, max_samples):
    def contender(library):
        def prepare(data):
            model = bagger(library, learner, max_samples).fit(*data)
            return lambda: model.predict(unseen()[0])

        return prepare

    return {name: contender(library) for name, library in LIBRARIES.items()}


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
        score=lambda _, labels: np.mean(labels == unseen()[1]),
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
