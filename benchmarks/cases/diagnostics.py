"""Bias and variance, permutation importance and the audit."""

import time
from functools import partial

import numpy as np
import pandas as pd
from sklearn import tree
from sklearn.datasets import make_classification, make_friedman1
from sklearn.linear_model import Ridge

from benchmarks.case import OURS, Gauge, Race


def halves(maker, n_train, n_features):
    X, y = maker(n_train + n_train // 4, n_features, random_state=0)
    return X[:n_train], y[:n_train], X[n_train:], y[n_train:]


def bias_variance_race(id, title, data, learner, n_rounds, target):
    def ours(data):
        import fastens

        call = partial(fastens.bias_variance, getattr(fastens, learner)(), *data, n_rounds=n_rounds)
        return lambda: call(random_state=0, n_jobs=1).loss

    def mlxtend(data):
        from mlxtend.evaluate import bias_variance_decomp

        loss = "mse" if learner.endswith("Regressor") else "0-1_loss"
        return lambda: bias_variance_decomp(getattr(tree, learner)(), *data, loss, n_rounds, 0)[0]

    contenders = {OURS: ours, "mlxtend": mlxtend}
    return Race(id, title, data, contenders, target, lambda _, loss: loss, "expected loss")


def importance_race(id, title, container, n_rows):
    def data():
        X, y = make_friedman1(n_rows, 20, random_state=0)
        return container(X), y

    def ours(data):
        from fastens import permutation_importance

        return lambda: permutation_importance(Ridge(), *data, n_jobs=1).importances_mean

    def scikit_learn(data):
        from sklearn.inspection import permutation_importance
        from sklearn.model_selection import KFold
        from sklearn.utils import _safe_indexing

        def fold(*train_and_test):
            train, test = ([_safe_indexing(part, rows) for part in data] for rows in train_and_test)
            return permutation_importance(Ridge().fit(*train), *test).importances_mean

        return lambda: np.mean([fold(*split) for split in KFold().split(data[0])], axis=0)

    contenders = {OURS: ours, "scikit-learn": scikit_learn}
    return Race(id, title, data, contenders, 2.0, lambda _, falls: falls.max(), "top importance")


def audit_seconds():
    from fastens import RandomForestClassifier, audit
    from fastens.datasets import load_ecb_panel

    data = load_ecb_panel()
    audit(RandomForestClassifier(5), data.X[:3000], data.y[:3000], spans=data.spans[:3000])
    started = time.perf_counter()
    audit(RandomForestClassifier(), data.X, data.y, spans=data.spans, n_jobs=2)
    return time.perf_counter() - started


CASES = [
    bias_variance_race(
        "bias-variance",
        "Bias and variance of a classification tree, 20,000 x 20, 20 rounds",
        partial(halves, make_classification, 20_000, 20),
        "DecisionTreeClassifier",
        n_rounds=20,
        target=10,
    ),
    bias_variance_race(
        "bias-variance-regression",
        "Bias and variance of a regression tree, 20,000 x 10, 20 rounds",
        partial(halves, make_friedman1, 20_000, 10),
        "DecisionTreeRegressor",
        n_rounds=20,
        target=10,
    ),
    bias_variance_race(
        "bias-variance-small",
        "Bias and variance of a classification tree, 200 x 5, 200 rounds",
        partial(halves, make_classification, 200, 5),
        "DecisionTreeClassifier",
        n_rounds=200,
        target=2,
    ),
    importance_race(
        "importance", "Permutation importance of a ridge, 50,000 x 20, 5 folds", np.asarray, 50_000
    ),
    importance_race(
        "importance-frame",
        "Permutation importance of a ridge, DataFrame of 2,000 x 20",
        pd.DataFrame,
        2000,
    ),
    importance_race(
        "importance-small", "Permutation importance of a ridge, 200 x 20", np.asarray, 200
    ),
    Gauge("audit", "Audit of 100 trees on the currency panel", audit_seconds, "s", threads=2),
]
