"""SHAP values, forest quantiles and the model file.

In the SHAP races every library explains the same forest, or its own booster of the same size. The
peers' explainers are built before the clock starts, and ours inside it.
"""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification, make_friedman1

from benchmarks.case import OURS, Gauge, Race

LEVELS = np.array([0.05, 0.5, 0.95])


@cache
def table(n_classes=0, n_rows=25_000):
    """The first 20,000 rows are for fitting."""
    if n_classes:
        X, y = make_classification(
            n_rows, 20, n_informative=10, n_classes=n_classes, random_state=0
        )
    else:
        X, y = make_friedman1(n_rows, 20, noise=1, random_state=0)
    return X.astype(np.float32), y


def mean_size(_, values):
    """Equal for libraries that agree, whichever way they lay the values out."""
    return np.abs(values).mean()


def forest_race(id, title, n_rows, n_classes=0, **shape):
    def data():
        import fastens

        kind = fastens.RandomForestClassifier if n_classes else fastens.RandomForestRegressor
        X, y = table(n_classes)
        return kind(10, n_jobs=1, random_state=0, **shape).fit(X[:20_000], y[:20_000]), X[-n_rows:]

    def ours(data):
        from fastens import shap_values

        return lambda: shap_values(*data).values

    def shap(data):
        from shap import TreeExplainer

        explainer = TreeExplainer(data[0].to_sklearn())
        return partial(explainer.shap_values, data[1], check_additivity=False)

    def shapiq(data):
        from shapiq import TreeExplainer

        # It explains one class at a time. Of two, the other's values are the opposite.
        forest, X = data[0].to_sklearn(), data[1]
        classes = range(n_classes) if n_classes > 2 else [None]
        explainers = [TreeExplainer(forest, class_index=index) for index in classes]
        for explainer in explainers:
            explainer.explain(X[0])

        def explain():
            batches = [explainer.explain_X(X) for explainer in explainers]
            unused = np.zeros(len(X))
            return [[each.values.get((j,), unused) for j in range(20)] for each in batches]

        return explain

    title = f"SHAP, 10 trees, {title}, {n_rows:,} rows"
    contenders = {OURS: ours, "shap": shap, "shapiq": shapiq}
    return Race(f"shap-{id}", title, data, contenders, 8.0, mean_size, "mean absolute value")


@cache
def booster(library, n_classes=0):
    """100 rounds of 31 leaves."""
    X, y = (part[:20_000] for part in table(n_classes))
    task = "Classifier" if n_classes else "Regressor"
    if library == OURS:
        import fastens

        return getattr(fastens, f"GradientBoosting{task}")(n_jobs=1).fit(X, y)
    if library == "lightgbm":
        import lightgbm

        return getattr(lightgbm, f"LGBM{task}")(n_jobs=1, verbose=-1).fit(X, y).booster_
    import xgboost

    shape = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide", "learning_rate": 0.1}
    return getattr(xgboost, f"XGB{task}")(n_jobs=1, **shape).fit(X, y).get_booster()


def booster_race(id, title, n_rows, n_classes=0):
    def ours(X):
        from fastens import shap_values

        model = booster(OURS, n_classes)
        return lambda: shap_values(model, X).values

    def lightgbm(X):
        model = booster("lightgbm", n_classes)
        return lambda: model.predict(X, pred_contrib=True, num_threads=1).reshape(-1, 21)[:, :-1]

    def xgboost(X):
        from xgboost import DMatrix

        model = booster("xgboost", n_classes)
        return lambda: model.predict(DMatrix(X, nthread=1), pred_contribs=True)[..., :-1]

    return Race(
        f"shap-{id}",
        f"SHAP, 100 boosted rounds of 31 leaves, {title}, {n_rows:,} rows",
        lambda: table(n_classes)[0][-n_rows:],
        {OURS: ours, "lightgbm": lightgbm, "xgboost": xgboost},
        *(5.0, mean_size, "mean absolute value"),
    )


def fanning_out():
    """Targets whose spread depends on the features: 5,000 rows to fit and 5,000 to predict."""
    X, y = make_friedman1(10_000, 10, random_state=0)
    y = y + (0.5 + 4 * X[:, 0]) * np.random.default_rng(0).standard_t(5, len(y))
    return X[:5000], y[:5000], X[5000:], y[5000:]


def pinball(data, predicted):
    errors = data[3][:, None] - predicted
    return np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean()


def quantile_race(id, title, **shape):
    options = {"n_jobs": 1, "random_state": 0, **shape}

    def ours(data):
        from fastens import RandomForestRegressor

        forest = RandomForestRegressor(**options)
        return lambda: forest.fit(*data[:2]).predict_quantiles(data[2], LEVELS)

    def quantile_forest(data):
        from quantile_forest import RandomForestQuantileRegressor

        forest = RandomForestQuantileRegressor(**options)
        return lambda: forest.fit(*data[:2]).predict(data[2], LEVELS.tolist())

    title = f"Forest quantiles, fit and prediction, 100 trees, {title}, 5,000 x 10"
    contenders = {OURS: ours, "quantile-forest": quantile_forest}
    return Race(f"quantiles-{id}", title, fanning_out, contenders, 10.0, pinball, "pinball loss")


@cache
def folder():
    return tempfile.TemporaryDirectory()


def saved_booster(library, n_classes):
    path, model = Path(folder().name, f"{library}-{n_classes}"), booster(library, n_classes)
    (model.save if library == OURS else model.save_model)(path)
    return path


def load_race(id, title, n_classes):
    def ours(_):
        from fastens import load

        return partial(load, saved_booster(OURS, n_classes))

    def lightgbm(_):
        from lightgbm import Booster

        return partial(Booster, model_file=saved_booster("lightgbm", n_classes))

    title = f"Loading 100 boosted rounds of 31 leaves, {title}"
    return Race(f"model-file-{id}", title, lambda: None, {OURS: ours, "lightgbm": lightgbm})


def size_ratio():
    ours, theirs = (saved_booster(library, 0).stat().st_size for library in (OURS, "lightgbm"))
    return ours / theirs


CASES = [
    forest_race("full", "fully grown", 64),
    forest_race("leaves", "leaves of 50", 2000, min_samples_leaf=50),
    forest_race("depth", "depth 6", 5000, max_depth=6),
    forest_race("classes", "5 classes, leaves of 20", 500, 5, min_samples_leaf=20),
    booster_race("boosted", "regression", 2000),
    booster_race("boosted-classes", "3 classes", 1000, 3),
    quantile_race("full", "fully grown"),
    quantile_race("leaves", "leaves of 5", min_samples_leaf=5),
    quantile_race("depth", "depth 6", max_depth=6),
    load_race("load", "regression", 0),
    load_race("load-classes", "3 classes", 3),
    Gauge("model-file-size", "A boosted model's file, over LightGBM's", size_ratio, "x", at_most=1),
]
