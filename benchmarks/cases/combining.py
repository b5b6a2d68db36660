"""Combination weights, stacking and backtests."""

import numpy as np
import pandas as pd

from benchmarks.case import OURS, Gauge, Race
from benchmarks.memory import with_peak_bytes

WINDOW, LEAD = 30, 7


def errors(n_rows, n_models):
    def make():
        rng = np.random.default_rng(0)
        table = rng.standard_normal((n_rows, n_models))
        table *= rng.uniform(0.5, 2, n_models)
        table += rng.standard_normal((n_rows, 1))
        return table

    return make


def our_weights(method):
    def contender(table):
        from fastens import combination_weights

        return lambda: combination_weights(table, method)

    return contender


def numpy_precision(table):
    def call():
        precision = 1 / np.mean(table**2, axis=0)
        return precision / precision.sum()

    return call


def scipy_simplex(table):
    from scipy.optimize import minimize

    def call():
        moments, n = table.T @ table / len(table), table.shape[1]
        return minimize(
            lambda w: w @ moments @ w,
            np.full(n, 1 / n),
            jac=lambda w: 2 * moments @ w,
            bounds=[(0, 1)] * n,
            constraints={"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like},
        ).x

    return call


def combined_mse(table, weights):
    return np.mean((table @ weights) ** 2)


def covariance_megabytes():
    call = our_weights("covariance")(errors(5_000, 10_000)())
    return with_peak_bytes(call)[1] / 1e6


def series(n_origins, n_features, n_assets=1, frame=False):
    def make():
        rng = np.random.default_rng(0)
        n_days = n_origins + WINDOW + LEAD - 1
        X = rng.standard_normal((n_days * n_assets, n_features))
        y = X.sum(axis=1) + rng.standard_normal(len(X))
        days = pd.date_range("2000-01-01", periods=n_days).repeat(n_assets)
        return (pd.DataFrame(X).add_prefix("x"), pd.Series(y), days) if frame else (X, y, days)

    return make


def our_backtest(learner):
    def contender(data):
        from sklearn import linear_model

        from fastens import rolling_backtest

        X, y, days = data
        model = getattr(linear_model, learner)()
        options = {"times": days, "window": WINDOW, "lead": LEAD, "n_jobs": 1}
        return lambda: (rolling_backtest(model, X, y, **options)["error"] ** 2).mean()

    return contender


def sklearn_backtest(learner):
    def contender(data):
        from sklearn import linear_model
        from sklearn.model_selection import cross_validate

        from fastens import RollingSplit

        X, y, days = data
        model = getattr(linear_model, learner)()
        options = {
            "cv": list(RollingSplit(WINDOW, LEAD).split(X, times=days)),
            "scoring": "neg_mean_squared_error",
        }
        return lambda: -cross_validate(model, X, y, **options)["test_score"].mean()

    return contender


def backtest_race(id, title, data, learner, quick=False):
    contenders = {OURS: our_backtest(learner), "scikit-learn": sklearn_backtest(learner)}
    return Race(id, title, data, contenders, score=lambda _, mse: mse, metric="MSE", quick=quick)


def classification(n_rows):
    def make():
        from sklearn.datasets import make_classification

        X, y = make_classification(n_rows + 5_000, 30, n_informative=10, random_state=0)
        return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]

    return make


def forest_stack(package):
    def contender(data):
        from importlib import import_module

        library = import_module(package)
        options = {"n_estimators": 20, "n_jobs": 1, "random_state": 0}
        members = [
            ("deep", library.RandomForestClassifier(min_samples_leaf=5, **options)),
            ("shallow", library.RandomForestClassifier(max_depth=8, **options)),
        ]
        return lambda: library.StackingClassifier(members, n_jobs=1).fit(*data[:2])

    return contender


def linear_stack(package):
    def contender(data):
        from importlib import import_module

        from sklearn.linear_model import LogisticRegression, RidgeClassifier

        members = [("logit", LogisticRegression()), ("ridge", RidgeClassifier())]
        stack = import_module(package).StackingClassifier
        return lambda: stack(members).fit(*data[:2])

    return contender


CASES = [
    Race(
        "precision-weights",
        "Precision weights, 5,000 rows x 10,000 models",
        errors(5_000, 10_000),
        {OURS: our_weights("precision"), "numpy": numpy_precision},
        target=1.0,
        score=combined_mse,
        metric="MSE",
        quick=True,
    ),
    Race(
        "precision-weights-tall",
        "Precision weights, 1,000,000 rows x 3 models",
        errors(1_000_000, 3),
        {OURS: our_weights("precision"), "numpy": numpy_precision},
        score=combined_mse,
        metric="MSE",
    ),
    Race(
        "simplex-weights",
        "Simplex weights, 2,000 rows x 200 models",
        errors(2_000, 200),
        {OURS: our_weights("simplex"), "scipy": scipy_simplex},
        score=combined_mse,
        metric="MSE",
    ),
    Gauge(
        "covariance-weights-memory",
        "Covariance weights, 5,000 rows x 10,000 models: extra memory (their matrix is 800 MB)",
        covariance_megabytes,
        "MB",
        at_most=80,
    ),
    backtest_race(
        "backtest-linear",
        "Backtest of a linear regression, 5,000 origins",
        series(5_000, 3),
        "LinearRegression",
    ),
    backtest_race(
        "backtest-panel-frame",
        "Backtest of a ridge regression, 500 origins, DataFrame of 20 assets x 10 features",
        series(500, 10, 20, frame=True),
        "Ridge",
        quick=True,
    ),
    Race(
        "stack-forests",
        "Stack of two 20-tree forests, 5 folds, 20,000 x 30",
        classification(20_000),
        {OURS: forest_stack("fastens"), "scikit-learn": forest_stack("sklearn.ensemble")},
        target=10.0,
        score=lambda data, model: model.score(*data[2:]),
        metric="accuracy",
    ),
    Race(
        "stack-linear-small",
        "Stack of two scikit-learn linear models, whose fits take nearly all the time, 150 x 30",
        classification(150),
        {OURS: linear_stack("fastens"), "scikit-learn": linear_stack("sklearn.ensemble")},
        target=None,
        score=lambda data, model: model.score(*data[2:]),
        metric="accuracy",
    ),
]
