"""One job through each kind of input, to show what a frame or a cluster adds to its time."""

import timeit
from functools import partial

import numpy as np
import pandas as pd

import fastens
from benchmarks.case import Table
from tests.clusters import loopback_client

SIZES = (1_500, 12), (120_000, 25)
ASSETS, HORIZON, EXPLAINED_ROWS = 10, 10, 1_000
SETTINGS = {"n_jobs": 1, "random_state": 0}


def fit_and_predict(model, X, y, spans):
    return lambda: np.asarray(model.fit(X, y, spans=spans).predict(X))


def forest():
    return fastens.RandomForestRegressor(30, **SETTINGS)


def search(X, y, spans):
    model = fastens.PurgedSearchCV(forest(), {"max_depth": [3, 6]}, cv=3, n_jobs=1)
    return lambda: model.fit(X, y, spans=spans)


def importance(X, y, spans):
    return lambda: fastens.permutation_importance(forest(), X, y, cv=3, spans=spans, **SETTINGS)


def shap(X, y, spans):
    model = fastens.GradientBoostingRegressor(max_samples=None, **SETTINGS).fit(X, y)
    return lambda: np.asarray(fastens.shap_values(model, X[:EXPLAINED_ROWS]).values)


def quantiles(X, y, spans):
    model = forest().fit(X, y, spans=spans)
    return lambda: np.asarray(model.predict_quantiles(X, [0.05, 0.95]))


JOBS = {
    "Extra trees": partial(fit_and_predict, fastens.ExtraTreesRegressor(30, **SETTINGS)),
    "Gradient boosting": partial(fit_and_predict, fastens.GradientBoostingRegressor(**SETTINGS)),
    "Weighted average": partial(fit_and_predict, fastens.WeightedAverageRegressor(**SETTINGS)),
    "Search": search,
    "Permutation importance": importance,
    "SHAP values": shap,
    "Quantiles": quantiles,
}


def seconds(call):
    first = timeit.timeit(call, number=1)
    return min(first, *timeit.repeat(call, number=1, repeat=1 if first > 0.5 else 3))


def times(job, n_rows, n_features, client):
    import dask.array
    import polars

    rng, days = np.random.default_rng(0), np.arange(n_rows) // ASSETS
    X, spans = rng.standard_normal((n_rows, n_features)), fastens.Spans(days, days + HORIZON)
    y = 0.5 * X[:, 0] * (X[:, 1] > 0) + rng.standard_normal(n_rows)
    frame = pd.DataFrame(X).add_prefix("x")
    plain = seconds(job(X, y, spans))
    row = {"Array, seconds": plain}
    for name, given in {"pandas": frame, "Polars": polars.from_pandas(frame)}.items():
        row[name] = seconds(job(given, y, spans)) / plain
    with fastens.use_dask(client):
        row["Dask array"] = seconds(job(dask.array.from_array(X, (n_rows // 4, -1)), y, spans))
    return row | {"Dask array": row["Dask array"] / plain}


def by_interface():
    with loopback_client(1) as client:
        return {
            f"{name}, {n_rows:,} x {n_features}": times(job, n_rows, n_features, client)
            for name, job in JOBS.items()
            for n_rows, n_features in SIZES
        }


CASES = [
    Table(
        "interfaces",
        "Time on a NumPy array, and each other input's as a multiple of it. Models are fitted with "
        "spans and then predict. The Dask array has four partitions, on one worker process",
        by_interface,
    )
]
