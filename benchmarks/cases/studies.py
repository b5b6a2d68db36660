"""Whole studies of a forest on a panel of 1,500 days x 400 assets x 40 features.

Labels last 20 days, and each tree has a bag of 5,000 rows. The peer does the same study on the
same folds, with uniform bags; LightGBM's forest takes three times as long to fit, and is left out.
Gauges also time release 0.1, and check the statistics.
"""

import sys
import time
import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold
from threadpoolctl import threadpool_limits

from benchmarks.case import OURS, Gauge, Race
from benchmarks.released import speedup

DAYS, ASSETS, FEATURES, HORIZON, BAG = 1500, 400, 40, 20, 5000
TREES, FOLDS = 50, 3
FOREST = {
    "max_samples": BAG,
    "max_features": 0.3,
    "min_samples_leaf": 5,
    "n_jobs": 1,
    "random_state": 0,
}
GRID = {"max_depth": [4, 8, 16], "min_samples_leaf": [5, 50]}
WINDOW, STEP = 1200, 75


@dataclass(frozen=True)
class Panel:
    X: np.ndarray
    y: np.ndarray
    days: np.ndarray

    @classmethod
    def simulated(cls, n_assets=ASSETS):
        rng = np.random.default_rng(0)
        X = rng.standard_normal((DAYS * n_assets, FEATURES))
        y = 0.3 * X[:, 0] + 0.3 * X[:, 1] * (X[:, 2] > 0) + rng.standard_normal(len(X))
        return cls(X, y, np.arange(DAYS).repeat(n_assets))

    @property
    def spans(self):
        from fastens import Spans

        return Spans(self.days, self.days + HORIZON)

    def purged_folds(self):
        from fastens import PurgedKFold

        return list(PurgedKFold(FOLDS).split(self.X, spans=self.spans))

    def forward_fold(self, start, stop=DAYS):
        tested = (self.days >= start) & (self.days < stop)
        return np.flatnonzero(self.days + HORIZON < start), np.flatnonzero(tested)

    def score(self, model, fold):
        train, test = fold
        return model.fit(self.X[train], self.y[train]).score(self.X[test], self.y[test])


def our_forest():
    from fastens import RandomForestRegressor

    return RandomForestRegressor(TREES, **FOREST)


def intel_forest():
    from sklearnex.ensemble import RandomForestRegressor

    return RandomForestRegressor(TREES, **FOREST)


def our_search(panel):
    import fastens

    spans = panel.spans
    if hasattr(fastens, "PurgedSearchCV"):
        search = fastens.PurgedSearchCV(our_forest(), GRID, cv=FOLDS, n_jobs=1)
        return search.fit(panel.X, panel.y, spans=spans).best_score_
    search = GridSearchCV(our_forest(), GRID, cv=fastens.PurgedKFold(FOLDS))  # Release 0.1's way.
    return search.fit(panel.X, panel.y, groups=spans, spans=spans).best_score_


def peer_search(forest, panel):
    return GridSearchCV(forest, GRID, cv=panel.purged_folds()).fit(panel.X, panel.y).best_score_


def our_importance(panel):
    from fastens import permutation_importance

    options = {"cv": [panel.forward_fold(DAYS - 100)], "spans": panel.spans, "random_state": 0}
    result = permutation_importance(our_forest(), panel.X, panel.y, n_jobs=1, **options)
    return result.importances_mean[0]


def peer_importance(forest, panel):
    from sklearn.inspection import permutation_importance

    train, test = panel.forward_fold(DAYS - 100)
    forest.fit(panel.X[train], panel.y[train])
    return permutation_importance(forest, panel.X[test], panel.y[test]).importances_mean[0]


def our_backtest(panel):
    from fastens import rolling_backtest

    options = {"window": WINDOW, "lead": 1, "step": STEP, "horizon": STEP, "expanding": True}
    table = rolling_backtest(our_forest(), panel.X, panel.y, spans=panel.spans, n_jobs=1, **options)
    return r2_score(table["actual"], table["predicted"])


def peer_backtest(forest, panel):
    folds = [panel.forward_fold(start, start + STEP) for start in range(WINDOW, DAYS, STEP)]
    predicted = [forest.fit(panel.X[a], panel.y[a]).predict(panel.X[b]) for a, b in folds]
    return r2_score(panel.y[panel.days >= WINDOW], np.concatenate(predicted))


def our_audit(panel):
    from fastens import audit

    options = {"spans": panel.spans, "cv": FOLDS, "n_jobs": 1, "random_state": 0}
    return audit(our_forest(), panel.X, panel.y, **options).scores["purged_kfold"]


def peer_audit(forest, panel):
    """Four of the audit's six scores, without the out-of-bag ones or any standard error."""
    edges = np.linspace(0, DAYS, FOLDS + 2).astype(int)
    forward = map(panel.forward_fold, edges[1:-1], edges[2:])
    shuffled, plain = KFold(FOLDS, shuffle=True, random_state=0), KFold(FOLDS)
    for fold in *forward, *shuffled.split(panel.X), *plain.split(panel.X):
        panel.score(forest, fold)
    return np.mean([panel.score(forest, fold) for fold in panel.purged_folds()])


STUDIES = {  # Title, our call, a peer's, what it returns, and the target against release 0.1.
    "search": ("Search over 3 depths x 2 leaf sizes, 3 folds", our_search, peer_search, "R²", 4),
    "importance": (
        "Permutation importance on the last 100 days",
        our_importance,
        peer_importance,
        "top importance",
        5,
    ),
    "backtest": ("Backtest with 4 expanding windows", our_backtest, peer_backtest, "R²", 2),
    "audit": ("Audit with 3 folds", our_audit, peer_audit, "R²", 2),
}


def study_cases(name):
    title, ours, peers, metric, target = STUDIES[name]
    title = f"{title}, {TREES} trees, {DAYS * ASSETS:,} x {FEATURES}"
    contenders = {
        OURS: lambda panel: partial(ours, panel),
        "scikit-learn-intelex": lambda panel: partial(peers, intel_forest(), panel),
    }
    faster = partial(speedup, __name__, name)
    return [
        Race(f"study-{name}", title, Panel.simulated, contenders, 2, lambda _, x: x, metric),
        Gauge(
            f"study-{name}-release", f"{title}, against release 0.1", faster, "x", at_least=target
        ),
    ]


def moves(rng, n_days, horizon, width, volatility=1.0):
    """For `width` random walks, each day's sum of the next `horizon` steps."""
    walk = (rng.standard_normal((n_days + horizon, width)) * volatility).cumsum(axis=0)
    return walk[horizon:] - walk[:-horizon]


def coverage_of(X, y, since=None, **options):
    from sklearn.linear_model import Ridge

    from fastens import rolling_backtest, summarize_backtest

    windows = {"period": "observed", "window": 500, "lead": 1, "step": 20, "horizon": 20}
    table = rolling_backtest(Ridge(), X, y, coverage=0.9, **windows, **options)
    table = table if since is None else table[table["target"] >= since]
    return summarize_backtest(table)["coverage"].item()


def coverage_on_currencies(horizon):
    from fastens.datasets import load_ecb_panel

    panel = load_ecb_panel(horizon)
    return coverage_of(panel.X, panel.returns, spans=panel.spans, assets=panel.assets)


def coverage_across_a_jump():
    from fastens import Spans

    rng, days = np.random.default_rng(0), np.arange(2500).repeat(10)
    y = moves(rng, 2500, HORIZON, 10, np.where(np.arange(2520) < 1500, 1, 4)[:, None]).ravel()
    X = rng.standard_normal((len(y), 1))
    return coverage_of(X, y, spans=Spans(days, days + HORIZON), since=1500 - HORIZON)


def share_all_tied():
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import Pipeline

    from fastens import PurgedSearchCV, Spans

    rng, days, tied = np.random.default_rng(0), np.arange(1500), []
    columns = [make_column_transformer(("passthrough", [column])) for column in range(6)]
    model = Pipeline([("column", columns[0]), ("ridge", Ridge())])
    search = PurgedSearchCV(model, {"column": columns}, refit=False, n_jobs=1)
    for _ in range(100):
        X = moves(rng, len(days), HORIZON, 7)
        y = 0.2 * X[:, :6].sum(axis=1) + X[:, 6]
        tied.append(search.fit(X, y, spans=Spans(days, days + HORIZON)).tied_.all())
    return np.mean(tied)


def share_of_false_alarms():
    from fastens import compare_forecasts

    rng, days, alarms = np.random.default_rng(0), np.tile(np.arange(1000), 3), []
    table = pd.DataFrame({"model": np.arange(3).repeat(1000), "target": days, "actual": 0.0})
    for _ in range(500):
        errors = (moves(rng, 1000, HORIZON, 3) + moves(rng, 1000, HORIZON, 1)).T.ravel()
        result = compare_forecasts(
            table.assign(known=days + HORIZON, predicted=errors, error=errors)
        )
        alarms.append(result["p_value"].min() < 0.05)
    return np.mean(alarms)


def coverage_gauge(id, title, measure):
    return Gauge(id, f"Coverage of a 90% band, {title}", measure, "", at_least=0.87, at_most=0.93)


CASES = [
    *(case for name in STUDIES for case in study_cases(name)),
    *(
        coverage_gauge(
            f"band-{days}",
            f"currency panel, {days}-day labels",
            partial(coverage_on_currencies, days),
        )
        for days in (20, 40)
    ),
    coverage_gauge(
        "band-jump", "1,000 days from a fourfold jump in volatility", coverage_across_a_jump
    ),
    Gauge(
        "search-ties",
        "Share of 100 searches that tie all of 6 equally good candidates, 20-day labels",
        share_all_tied,
        "",
        at_least=0.9,
    ),
    Gauge(
        "forecast-alarms",
        "Share of 500 comparisons of 3 equally good forecasts with a p-value below 0.05",
        share_of_false_alarms,
        "",
        at_most=0.07,
    ),
]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    study = STUDIES[sys.argv[1]][1]
    with threadpool_limits(1):
        study(Panel.simulated(n_assets=2))  # Compiles.
        panel = Panel.simulated()
        started = time.process_time()
        study(panel)
    print(time.process_time() - started)
