"""Gradient boosting against LightGBM, XGBoost, scikit-learn and CatBoost, at equal settings."""

import time
from functools import partial

import numpy as np
from sklearn import datasets
from sklearn.base import is_classifier
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_score

from benchmarks.case import OURS, Gauge, Race
from benchmarks.cases.boosting import N_TEST, Problem, fitting, problem
from benchmarks.cases.forest_categories import LEVELS, ROWS, table

QUANTISED = "lightgbm, quantised"
PREDICTORS = "lightgbm", "xgboost-cpu"


def held_out_loss(data, model):
    if data.classify:
        return log_loss(data.y_test, model.predict_proba(data.X_test))
    return np.mean((model.predict(data.X_test) - data.y_test) ** 2)


def contenders(rounds, threads, rate=0.1, leaves=31, depth=None, share=None):
    """Best-first trees with 20 rows a leaf and no penalty. `share` of the features go to a tree."""
    common = {"n_estimators": rounds, "learning_rate": rate, "n_jobs": threads, "random_state": 0}
    ours = {"max_leaf_nodes": leaves, "max_depth": depth}
    light = common | {"num_leaves": leaves, "max_depth": depth or -1, "verbose": -1}
    light |= {"colsample_bytree": share or 1.0}
    x = {"grow_policy": "lossguide", "max_leaves": leaves, "max_depth": depth or 0, "reg_lambda": 0}

    def xgboost(data):
        # It bounds a leaf's Hessian and not its rows, and a row's is about 0.2 under a log loss.
        least = {"min_child_weight": 4 if data.classify else 20, "colsample_bytree": share or 1.0}
        return fitting("xgboost", "XGB", **common, **x, **least)(data)

    return {
        OURS: fitting("fastens", "GradientBoosting", max_features_per_tree=share, **common, **ours),
        "lightgbm": fitting("lightgbm", "LGBM", **light),
        QUANTISED: fitting("lightgbm", "LGBM", use_quantized_grad=True, **light),
        "xgboost-cpu": xgboost,
        "scikit-learn": fitting(
            "sklearn.ensemble",
            "HistGradientBoosting",
            max_iter=rounds,
            learning_rate=rate,
            early_stopping=False,
            **ours,
        ),
        "catboost": fitting(
            "catboost",
            "CatBoost",
            iterations=rounds,
            learning_rate=rate,
            depth=5,
            thread_count=threads,
            verbose=False,
            allow_writing_files=False,
        ),
    }


def race(name, shape, rounds=100, peers=("lightgbm", "xgboost-cpu", "scikit-learn"), **options):
    """`shape` holds the arguments of `problem`."""
    n_rows, n_features, n_classes = (*shape, None)[:3]
    task = f"{n_classes} classes" if n_classes else "regression"
    everyone = contenders(rounds, options.get("threads", 1))
    return Race(
        f"gradient-{name}",
        f"Gradient boosting, {rounds} rounds of 31 leaves, {n_rows:,} x {n_features}, {task}",
        partial(problem, *shape),
        {name: everyone[name] for name in (OURS, *peers)},
        score=held_out_loss,
        metric="log loss" if n_classes else "squared error",
        **{"target": 3} | options,
    )


def five_valued(n_rows=20_000, n_features=1000):
    """Ranks in fifths, of which fifty carry a weak signal."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 5, (n_rows + N_TEST, n_features)).astype(np.float32) / 4
    y = X[:, :50] @ rng.normal(size=50) / 5 + rng.normal(size=len(X))
    return Problem(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], False)


def long_and_thin(name, peer, target):
    everyone = contenders(2000, 1, rate=0.01, leaves=64, depth=6, share=0.1)
    return Race(
        f"gradient-{name}",
        "Gradient boosting, 2,000 rounds of depth 6 on a tenth of 1,000 five-valued features, "
        "20,000 rows",
        five_valued,
        {name: everyone[name] for name in (OURS, *peer)},
        target=target,
        score=held_out_loss,
        metric="squared error",
    )


def with_categories(levels):
    """On the forests' table with "few" or "many" levels."""
    everyone, largest = contenders(100, 1), LEVELS[levels][-1]
    return Race(
        f"gradient-categories-{levels}",
        f"Gradient boosting, 100 rounds of 31 leaves, {ROWS:,} x 10, regression, categories of up "
        f"to {largest:,} levels",
        lambda: Problem(*table(levels, False), False),
        {name: everyone[name] for name in (OURS, "lightgbm", "xgboost-cpu")},
        target=3,
        score=held_out_loss,
        metric="squared error",
    )


def prediction(name, fit):
    def predicting(contender, data):
        model = contender(data)()
        method = model.predict_proba if data.classify else model.predict
        return lambda: method(data.X)

    calls = {name: partial(predicting, each) for name, each in fit.contenders.items()}
    title = f"Predict the training rows: {fit.title}"
    return Race(f"gradient-{name}", title, fit.data, calls, target=3)


def second_thread(shape, rounds):
    data, seconds = problem(*shape), {1: [], 2: []}
    for threads in 1, 2, 1, 2:
        fit, started = contenders(rounds, threads)[OURS](data), time.perf_counter()
        fit()
        seconds[threads].append(time.perf_counter() - started)
    return min(seconds[1]) / min(seconds[2])


def scaling(name, shape, rounds):
    title = f"Gradient boosting on two threads against one, {shape[0]:,} x {shape[1]}"
    measure = partial(second_thread, shape, rounds)
    return Gauge(f"gradient-{name}", title, measure, "times", at_least=1.7, threads=2)


def real_data():
    from statsmodels import datasets as more

    for name in "breast_cancer", "digits", "wine", "iris":
        yield *getattr(datasets, f"load_{name}")(return_X_y=True), True
    yield *datasets.load_diabetes(return_X_y=True), False
    for source, classify in (more.randhie, False), (more.fair, False), (more.anes96, True):
        table = source.load_pandas()
        yield table.exog.to_numpy(), table.endog.to_numpy(), classify


def losses_over_lightgbm():
    """The geometric mean, over real data sets, of the ratio of cross-validated losses."""
    from lightgbm import LGBMClassifier, LGBMRegressor

    from fastens import GradientBoostingClassifier, GradientBoostingRegressor

    def loss(model, X, y):
        scoring = "neg_log_loss" if is_classifier(model) else "neg_mean_squared_error"
        folds = KFold(3, shuffle=True, random_state=0)
        return -cross_val_score(model, X, y, cv=folds, scoring=scoring).mean()

    ratios = []
    for X, y, classify in real_data():
        ours = GradientBoostingClassifier if classify else GradientBoostingRegressor
        theirs = LGBMClassifier if classify else LGBMRegressor
        ratios.append(loss(ours(n_jobs=1), X, y) / loss(theirs(n_jobs=1, verbose=-1), X, y))
    return float(np.exp(np.log(ratios).mean()))


CASES = [
    race("tiny", (200, 10), target=1, quick=True),
    race("small", (20_000, 10), quick=True),
    race("binary", (200_000, 10, 2)),
    race("five-classes", (20_000, 30, 5)),
    race("wide", (20_000, 500), 20),
    race("tall", (5_000_000, 10), 20),
    race("two-threads", (200_000, 30, 2, True), threads=2),
    race("quantised", (100_000, 30), peers=[QUANTISED], target=2.5),
    race("quantised-binary", (100_000, 30, 2), peers=[QUANTISED], target=2.5),
    race("catboost", (100_000, 30), peers=["catboost"], target=None),
    long_and_thin("thin", ["lightgbm"], 3),
    *map(with_categories, LEVELS),
    prediction("predict", race("", (20_000, 30), 100, PREDICTORS)),
    prediction("predict-classes", race("", (20_000, 30, 5), 20, PREDICTORS)),
    *(prediction(f"predict-categories-{levels}", with_categories(levels)) for levels in LEVELS),
    scaling("scaling", (1_000_000, 30), 30),
    scaling("scaling-small", (20_000, 30), 100),
    Gauge(
        "gradient-accuracy",
        "Gradient boosting's held-out loss over LightGBM's, with defaults, on eight real data sets",
        losses_over_lightgbm,
        "times",
        at_most=1.02,
    ),
]
