"""Forests on categorical columns, against the two libraries whose forests take them.

LightGBM draws 63.2% of the rows without replacement in place of a bootstrap.
"""

from functools import cache, partial

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score, roc_auc_score

from benchmarks.case import OURS, Race

ROWS, TREES, LEAF_ROWS = 50_000, 10, 20
LEVELS = {"few": (5, 11, 30), "many": (11, 300, 3_000)}


@cache
def table(levels, classifies):
    """Training and held-out rows: seven numbers, and three categories with effects of their own."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((2 * ROWS, 7), np.float32)).add_prefix("x")
    y = X["x0"] + X["x1"] * X["x2"] + rng.standard_normal(len(X))
    for n_levels in LEVELS[levels]:
        codes = rng.integers(n_levels, size=len(X))
        X[f"c{n_levels}"] = pd.Categorical.from_codes(codes, [f"l{i}" for i in range(n_levels)])
        level, slope = rng.normal(size=(2, n_levels))
        y += 0.7 * level[codes] + 0.3 * slope[codes] * X["x3"]
    y = (y > y.median()).to_numpy(int) if classifies else y.to_numpy()
    return X[:ROWS], y[:ROWS], X[ROWS:], y[ROWS:]


def tried_features(classifies):
    return 3 if classifies else 10


def ours(classifies, data):
    import fastens

    kind = fastens.RandomForestClassifier if classifies else fastens.RandomForestRegressor
    model = kind(TREES, min_samples_leaf=LEAF_ROWS, n_jobs=1, random_state=0)

    def fit():
        model.fit(*data[:2])
        return (lambda X: model.predict_proba(X)[:, 1]) if classifies else model.predict

    return fit


def lightgbm(classifies, data):
    import lightgbm

    settings = {
        "boosting": "rf",
        "bagging_fraction": 0.632,
        "bagging_freq": 1,
        "feature_fraction_bynode": tried_features(classifies) / 10,
        "num_leaves": ROWS // LEAF_ROWS,
        "min_data_in_leaf": LEAF_ROWS,
        "num_threads": 1,
        "verbose": -1,
    }
    return lambda: partial(
        lightgbm.train(settings, lightgbm.Dataset(*data[:2]), TREES).predict, num_threads=1
    )


def ydf(classifies, data):
    import ydf

    learner = ydf.RandomForestLearner(
        label="y",
        task=ydf.Task.CLASSIFICATION if classifies else ydf.Task.REGRESSION,
        num_trees=TREES,
        max_depth=-1,
        min_examples=LEAF_ROWS,
        num_candidate_attributes=tried_features(classifies),
        winner_take_all=False,
        compute_oob_performances=False,
        max_vocab_count=-1,
        num_threads=1,
    )
    as_text = dict.fromkeys(data[0].select_dtypes("category"), object)
    frame = data[0].astype(as_text).assign(y=data[1])

    def fit():
        model = learner.train(frame, verbose=0)
        return lambda X: model.predict(X.astype(as_text), num_threads=1)

    return fit


def score(classifies, data, predict):
    return (roc_auc_score if classifies else r2_score)(data[3], predict(data[2]))


def predicting(library, data):
    predict = library(False, data)()
    return lambda: predict(data[2])


LIBRARIES = {OURS: ours, "lightgbm": lightgbm, "ydf": ydf}
CASES = [
    Race(
        f"forest_categories_{levels}_{'classes' if classifies else 'regression'}",
        f"Forest fit: {TREES} trees, {ROWS:,} x 10, leaves of {LEAF_ROWS}, "
        f"{'2 classes' if classifies else 'regression'}, categories of up to {counts[-1]:,} levels",
        partial(table, levels, classifies),
        {name: partial(library, classifies) for name, library in LIBRARIES.items()},
        score=partial(score, classifies),
        metric="AUC" if classifies else "R²",
    )
    for levels, counts in LEVELS.items()
    for classifies in (True, False)
] + [
    Race(
        f"forest_categories_{levels}_prediction",
        f"Forest prediction: {TREES} trees, {ROWS:,} x 10, leaves of {LEAF_ROWS}, regression, "
        f"categories of up to {counts[-1]:,} levels",
        partial(table, levels, False),
        {name: partial(predicting, library) for name, library in LIBRARIES.items()},
    )
    for levels, counts in LEVELS.items()
]
