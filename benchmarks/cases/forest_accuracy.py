"""Whether binning costs accuracy: our forests' held-out scores less scikit-learn's.

The small data sets are split many times, since one split's noise exceeds the tolerance.
"""

from functools import cache, partial

import numpy as np
from sklearn import datasets, ensemble
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit, cross_validate

from benchmarks.case import Gauge

TOLERANCES = {"accuracy": 0.005, "roc_auc_ovr": 0.005, "r2": 0.01}
METRICS = {"accuracy": "accuracy", "roc_auc_ovr": "AUC", "r2": "R²"}


def bundled(name, n_splits):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return X, y, ShuffleSplit(n_splits, test_size=0.3, random_state=0)


def ecb(target):
    from fastens.datasets import load_ecb_panel

    panel = load_ecb_panel()
    y = panel.y if target == "direction" else abs(panel.returns)
    return np.asarray(panel.X), np.asarray(y), TimeSeriesSplit(4, gap=126, max_train_size=6_000)


def heavy_tailed(classes):
    rng = np.random.default_rng(0)
    X = rng.standard_t(2.5, (20_000, 8))
    y = X[:, 0] + np.tanh(X[:, 1]) * X[:, 2] + abs(X[:, 3]) + rng.standard_t(3, len(X))
    return X, y > 1 if classes else y, KFold(2)


DATA = {
    "iris": ("iris", partial(bundled, "iris", 40)),
    "wine": ("wine", partial(bundled, "wine", 40)),
    "breast_cancer": ("breast cancer", partial(bundled, "breast_cancer", 60)),
    "digits": ("digits", partial(bundled, "digits", 5)),
    "ecb_direction": ("ECB rates, direction", partial(ecb, "direction")),
    "heavy_classes": ("heavy tails, classes", partial(heavy_tailed, True)),
    "diabetes": ("diabetes", partial(bundled, "diabetes", 40)),
    "ecb_size": ("ECB rates, size of the move", partial(ecb, "size")),
    "heavy_regression": ("heavy tails, regression", partial(heavy_tailed, False)),
}


def metrics_of(name):
    return ["r2"] if name in ("diabetes", "ecb_size", "heavy_regression") else list(METRICS)[:2]


@cache
def scores(name):
    """Each seed's scores by fold, ours and then scikit-learn's."""
    import fastens

    X, y, folds = DATA[name][1]()
    kind = "RandomForestRegressor" if metrics_of(name) == ["r2"] else "RandomForestClassifier"
    seeds = range(16 if name == "ecb_size" else 1)  # There, one seed's noise is the tolerance.
    score = partial(cross_validate, X=X, y=y, cv=folds, scoring=metrics_of(name))
    return [
        [score(getattr(library, kind)(random_state=seed, n_jobs=-1)) for seed in seeds]
        for library in (fastens, ensemble)
    ]


def lead(name, metric):
    ours, theirs = (np.mean([run[f"test_{metric}"] for run in runs]) for runs in scores(name))
    return ours - theirs


def tail_recall():
    from fastens import RandomForestClassifier

    train, test = np.random.default_rng(0).standard_t(3, (2, 200_000, 10))
    level = np.quantile(train[:, 0], 0.999)
    forest = RandomForestClassifier(random_state=0).fit(train, train[:, 0] > level)
    return forest.predict(test[test[:, 0] > level]).mean()


def forests(kind, n_trees):
    import fastens

    return (getattr(library, kind)(n_trees, random_state=0) for library in (fastens, ensemble))


def asset_number_lead(n_assets):
    """Each asset has its own level, so no two may share a bin."""
    rng = np.random.default_rng(0)
    assets, x = rng.integers(n_assets, size=40_000), rng.integers(3, size=40_000)
    X = np.c_[rng.geometric(0.02, n_assets).cumsum()[assets], x]
    y = rng.normal(size=n_assets)[assets] + 0.3 * x + 0.3 * rng.normal(size=len(X))
    ours, theirs = (
        model.fit(X[:30_000], y[:30_000]).score(X[30_000:], y[30_000:])
        for model in forests("RandomForestRegressor", 20)
    )
    return ours - theirs


def band_recall_lead():
    train, test = np.random.default_rng(0).uniform(size=(2, 50_000, 3))
    test[:, 0] = np.linspace(0.5025, 0.5035, len(test))
    ours, theirs = (
        model.fit(train, abs(train[:, 0] - 0.503) < 0.0005).predict(test).mean()
        for model in forests("RandomForestClassifier", 100)
    )
    return ours - theirs


CASES = [
    *(
        Gauge(
            f"forest_accuracy_{n_assets}_assets",
            f"Default forest's held-out R² less scikit-learn's: {n_assets:,} asset numbers",
            partial(asset_number_lead, n_assets),
            "difference",
            at_least=-0.03,
        )
        for n_assets in (500, 5_000)
    ),
    Gauge(
        "forest_accuracy_band",
        "Default forest's recall less scikit-learn's: a class in a band 0.1% wide",
        band_recall_lead,
        "difference",
        at_least=-0.05,
    ),
    *(
        Gauge(
            f"forest_accuracy_{name}_{metric}",
            f"Default forest's held-out {METRICS[metric]} less scikit-learn's: {title}",
            partial(lead, name, metric),
            "difference",
            at_least=-0.002 if name == "ecb_size" else -TOLERANCES[metric],
        )
        for name, (title, _) in DATA.items()
        for metric in metrics_of(name)
    ),
    Gauge(
        "forest_tail_recall",
        "Forest's recall of a class defined by a feature's top 0.1%",
        tail_recall,
        "recall",
        at_least=0.9,
        quick=True,
    ),
]
