"""The same calls, made on a library and on its fastens adapter."""

from functools import partial
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pandas as pd

from benchmarks.case import OURS, Race
from benchmarks.cases.spans import indicator_matrix, labels

DISTRIBUTIONS = {"sklearn": "scikit-learn"}


def events(n):
    """Labels of 1 to 19 bars, one a bar, with prices and features."""
    rng = np.random.default_rng(0)
    bars = pd.date_range("2000", periods=n + 20, freq="h")
    t1 = pd.Series(bars[np.arange(n) + rng.integers(1, 20, n)], bars[:n], name="t1")
    close = pd.Series(np.exp(rng.normal(0, 1e-3, len(bars)).cumsum()), bars)
    X = pd.DataFrame(rng.normal(size=(n, 5)), t1.index)
    y = (X[0] + rng.normal(size=n) > 0).astype(int)
    return SimpleNamespace(t1=t1, frame=t1.to_frame(), close=close, X=X, y=y)


def table(n, n_features=30):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n + n // 4, n_features))
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] + rng.normal(size=len(X)) > 0
    return X[:n], y[:n], X[n:], y[n:]


def numbers(n, n_features=30):
    """As `table`, with a numeric target."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n + n // 4, n_features))
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + abs(X[:, 3]) + rng.normal(size=len(X))
    return X[:n], y[:n], X[n:], y[n:]


def frame(n):
    """A DataFrame with a categorical column and gaps, and three classes."""
    X, y, *held_out = numbers(n, 15)
    X, y = pd.DataFrame(np.vstack([X, held_out[0]])).add_prefix("x"), np.r_[y, held_out[1]]
    sector = np.random.default_rng(2).integers(11, size=len(X))
    X = X.mask(X > 2).assign(sector=pd.Categorical(sector))
    y = np.digitize(y + sector % 3, [1, 2.5])
    return X[:n], y[:n], X[n:], y[n:]


def matrix(n):
    return indicator_matrix(labels(n, 10))


def draws(library, ind_mat):
    import numba

    numba.set_num_threads(1)
    library.seq_bootstrap(ind_mat, 2)
    return lambda: library.seq_bootstrap(ind_mat, random_state=np.random.RandomState(0))


def risklabai_draws(library, ind_mat):
    return lambda: library.sequential_bootstrap(ind_mat, random_state=0)


def uniqueness(library, data):
    return lambda: library.get_av_uniqueness_from_triple_barrier(data.frame, data.close, 1, False)


def return_weights(library, data):
    return lambda: library.get_weights_by_return(data.frame, data.close, 1, False)


def absolute_returns(library, data):
    weigh = library.sample_weight_absolute_return_meta_labeling
    return lambda: weigh(data.t1, data.close, data.t1.index)


def purged_folds(library, data):
    return lambda: list(library.PurgedKFold(5, data.t1, 0.01).split(data.X))


def fold_scores(library, data):
    from sklearn.tree import DecisionTreeClassifier

    cv, tree = library.PurgedKFold(3, data.t1), DecisionTreeClassifier(random_state=0)
    return lambda: library.ml_cross_val_score(tree, data.X, data.y, cv)


def fixed_horizon(n):
    """mlfinpy's splitter raises on labels of unequal length."""
    data = events(n)
    data.t1 = pd.Series(data.close.index[3 : n + 3], data.t1.index)
    return data


def weighted_votes(library, data):
    X, y = data.X.to_numpy(), data.y.to_numpy()
    model = partial(library.BaggingClassifierAccuracy, 100, random_state=0)
    return lambda: model().evaluate_all_schemes(X, y, X, y)


def bias_variance(library, data):
    from sklearn.tree import DecisionTreeClassifier

    tree = DecisionTreeClassifier(random_state=0)
    return lambda: library.bias_variance_decomp(tree, *data, num_rounds=50, random_seed=0)


def script(name, **options):
    """Fit, score and, where there are any, read the importances."""

    def prepare(library, data):
        def call():
            model = getattr(library, name)(random_state=0, **options).fit(*data[:2])
            return model.score(*data[2:]), getattr(model, "feature_importances_", None)

        return call

    return prepare


def race(name, title, module, prepare, data, target=1, **options):
    """`prepare(library, data)` gives the call; `module` is the peer's home of its names."""
    peer = module.partition(".")[0]
    homes = {OURS: f"fastens.compat.{peer.lower()}", DISTRIBUTIONS.get(peer, peer): module}
    contenders = {
        contender: lambda data, home=home: prepare(import_module(home), data)
        for contender, home in homes.items()
    }
    return Race(f"drop-in-{name}", f"Drop-in {title}", data, contenders, target, **options)


MLFINPY_FOLDS = "mlfinpy.cross_validation.cross_validation"
ACCURACY = {"score": lambda _, result: result[0], "metric": "accuracy"}

CASES = [
    *(
        race(
            f"seq-bootstrap-{n}",
            f"seq_bootstrap, {n:,} labels",
            "mlfinpy.sampling",
            draws,
            partial(matrix, n),
            target,
            score=lambda _, drawn: np.dot(drawn, np.arange(len(drawn))) % 9973,
            metric="checksum of the draws",
        )
        for n, target in [(2000, 500), (10, 1)]
    ),
    *(
        race(f"{name}-{n}", f"{title}, {n:,} labels", module, prepare, partial(events, n), target)
        for name, title, module, prepare in [
            ("uniqueness", "uniqueness", "mlfinpy.sampling", uniqueness),
            ("return-weights", "return weights", "mlfinpy.sample_weights", return_weights),
        ]
        for n, target in [(50_000, 100), (10, 1)]
    ),
    *(
        race(name, f"{title}, 200 labels", module, prepare, partial(events, 200), quick=True)
        for name, title, module, prepare in [
            (
                "absolute-returns",
                "absolute return weights",
                "RiskLabAI.data.weights",
                absolute_returns,
            ),
            ("purged-folds", "purged folds", "RiskLabAI.backtest.validation", purged_folds),
            ("weighted-votes", "weighted votes of 100 trees", "RiskLabAI.ensemble", weighted_votes),
        ]
    ),
    *(
        race(name, f"{title}, 200 labels", MLFINPY_FOLDS, prepare, partial(fixed_horizon, 200))
        for name, title, prepare in [
            ("mlfinpy-folds", "mlfinpy's purged folds", purged_folds),
            ("fold-scores", "ml_cross_val_score of a scikit-learn tree", fold_scores),
        ]
    ),
    race(
        "bias-variance",
        "bias-variance of a scikit-learn tree, 50 rounds on 200 rows",
        "mlxtend.evaluate",
        bias_variance,
        partial(table, 200, 5),
        score=lambda _, parts: parts[0],
        metric="loss",
    ),
    race(
        "forest-200000",
        "forest script, 10 trees on 200,000 x 30",
        "sklearn.ensemble",
        script("RandomForestClassifier", n_estimators=10, n_jobs=1),
        partial(table, 200_000),
        15,
        **ACCURACY,
    ),
    *(
        race(
            name,
            title,
            "sklearn.ensemble",
            script(estimator, **options),
            data,
            target,
            score=ACCURACY["score"],
            metric="R²" if "Regressor" in estimator else "accuracy",
        )
        for name, title, estimator, options, data, target in [
            (
                "extra-trees-50000",
                "extra trees script, 20 trees on 50,000 x 30",
                "ExtraTreesClassifier",
                {"n_estimators": 20, "n_jobs": 1},
                partial(table, 50_000),
                5,
            ),
            (
                "extra-trees-regression-20000",
                "extra trees script, regression, 10 trees on 20,000 x 30",
                "ExtraTreesRegressor",
                {"n_estimators": 10, "n_jobs": 1},
                partial(numbers, 20_000),
                5,
            ),
            (
                "boosting-100000",
                "HistGradientBoosting script, 100,000 x 30",
                "HistGradientBoostingClassifier",
                {},
                partial(table, 100_000),
                3,
            ),
            (
                "boosting-regression-100000",
                "HistGradientBoosting script, regression, 100,000 x 30",
                "HistGradientBoostingRegressor",
                {},
                partial(numbers, 100_000),
                3,
            ),
            (
                "boosting-frame-20000",
                "HistGradientBoosting script, three classes, 20,000 x 16 with a category",
                "HistGradientBoostingClassifier",
                {},
                partial(frame, 20_000),
                3,
            ),
        ]
    ),
    race(
        "risklabai-bootstrap-500",
        "sequential_bootstrap, 500 labels",
        "RiskLabAI.data.weights",
        risklabai_draws,
        partial(matrix, 500),
        2,
        score=lambda _, drawn: np.dot(drawn, np.arange(len(drawn))) % 9973,
        metric="checksum of the draws",
    ),
    *(
        race(
            f"{name}-200",
            f"{name} script, 200 x 5",
            "sklearn.ensemble",
            script(estimator, **options),
            partial(table, 200, 5),
            quick=True,
            **ACCURACY,
        )
        for name, estimator, options in [
            ("forest", "RandomForestClassifier", {"n_jobs": 1}),
            ("extra-trees", "ExtraTreesClassifier", {"n_jobs": 1}),
            ("boosting", "HistGradientBoostingClassifier", {}),
            ("bagging", "BaggingClassifier", {"n_jobs": 1}),
            ("adaboost", "AdaBoostClassifier", {}),
        ]
    ),
]
