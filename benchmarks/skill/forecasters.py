"""The contenders. Each takes training rows, spans and a seed, and forecasts the test rows.

The score for classes is the Brier score, so the peers fit classes as 0/1 by squared error.
"""

from functools import partial

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastens

TRIALS = 20
MOST_ROUNDS = 500


def ours(family, X, y, spans, X_test, seed, **settings):
    classes = y.dtype.kind == "i"
    kind = getattr(fastens, family + ("Classifier" if classes else "Regressor"))
    model = kind(n_jobs=1, random_state=seed, **settings).fit(X, y, spans=spans)
    return model.predict_proba(X_test)[:, 1] if classes else model.predict(X_test)


def full_bag_forest(X, y, spans, X_test, seed):
    """Without spans a forest keeps scikit-learn's defaults."""
    return ours("RandomForest", X, y, None, X_test, seed)


def ridge(X, y, spans, X_test, seed):
    folds = list(fastens.PurgedKFold(3).split(X, spans=spans))
    search = RidgeCV(np.logspace(0, 6, 7), cv=folds, scoring="neg_mean_squared_error")
    return make_pipeline(StandardScaler(), search).fit(X, y).predict(X_test)


def default_lightgbm(X, y, spans, X_test, seed):
    from lightgbm import LGBMRegressor

    model = LGBMRegressor(n_jobs=1, random_state=seed, verbose=-1)
    return model.fit(X, y).booster_.predict(X_test, num_threads=1)


def catboost(X, y, spans, X_test, seed):
    from catboost import CatBoostRegressor

    model = CatBoostRegressor(
        thread_count=1, random_seed=seed, verbose=0, allow_writing_files=False
    )
    return model.fit(X, y).predict(X_test, thread_count=1)


def tuned_lightgbm(X, y, spans, X_test, seed):
    """Optuna searches five settings on three purged folds, and early stopping sets the rounds."""
    import lightgbm
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    folds = list(fastens.PurgedKFold(3).split(X, spans=spans))
    common = {"learning_rate": 0.05, "subsample_freq": 1, "feature_pre_filter": False}
    common |= {"num_threads": 1, "verbose": -1, "seed": seed}
    rows = lightgbm.Dataset(X, y.astype(float), params=common, free_raw_data=False)
    rounds = []

    def held_out_error(trial):
        settings = common | {
            "num_leaves": trial.suggest_int("num_leaves", 3, 63, log=True),
            "min_child_samples": trial.suggest_int("min_child_samples", 20, 2_000, log=True),
            "subsample": trial.suggest_float("subsample", 0.1, 1),
            "colsample_bytree": trial.suggest_float("colsample_bytree", 0.2, 1),
            "reg_lambda": trial.suggest_float("reg_lambda", 0.01, 1_000, log=True),
        }
        patience = [lightgbm.early_stopping(30, verbose=False)]
        errors = lightgbm.cv(settings, rows, MOST_ROUNDS, folds, callbacks=patience)
        rounds.append(len(errors["valid l2-mean"]))
        return errors["valid l2-mean"][-1]

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(held_out_error, TRIALS)
    model = lightgbm.train(common | study.best_params, rows, rounds[study.best_trial.number])
    return model.predict(X_test, num_threads=1)


OURS = {
    "forest": partial(ours, "RandomForest"),
    "booster": partial(ours, "GradientBoosting"),
    "average": partial(ours, "WeightedAverage"),
}
PEERS = {
    "tuned LightGBM": tuned_lightgbm,
    "LightGBM": default_lightgbm,
    "CatBoost": catboost,
    "ridge": ridge,
    "full-bag forest": full_bag_forest,
}
