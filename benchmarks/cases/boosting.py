"""AdaBoost against scikit-learn, and the component-wise models against R's mboost."""

import shutil
import subprocess
import tempfile
import weakref
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.case import OURS, Race

N_TEST = 5000


@dataclass(frozen=True)
class Problem:
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    classify: bool


def problem(n_rows, n_features, n_classes=None, frame=False):
    """A line, a wave and an interaction, in noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + N_TEST, n_features))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 0] * X[:, 2] + rng.normal(size=len(X))
    if n_classes:
        y = np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
    if frame:
        X = pd.DataFrame(X).add_prefix("x")
    return Problem(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], bool(n_classes))


def quality(data, model):
    """Held-out accuracy or R², of a model or of its predictions."""
    predicted = model if isinstance(model, np.ndarray) else model.predict(data.X_test)
    if data.classify:
        return np.mean(predicted == data.y_test)
    return 1 - np.mean((predicted - data.y_test) ** 2) / np.var(data.y_test)


def fitting(module, prefix, **settings):
    def set_up(data):
        name = prefix + ("Classifier" if data.classify else "Regressor")
        model = getattr(import_module(module), name)(**settings)
        return lambda: model.fit(data.X, data.y)

    return set_up


def predicting(contender):
    def set_up(data):
        model = contender(data)()
        return lambda: model.predict(data.X_test)

    return set_up


class Mboost:
    """An R process that holds the data, so that starting R and loading are not timed."""

    def __init__(self, data, call):
        if shutil.which("Rscript") is None:
            raise ImportError("Rscript is not on the PATH")
        self._call = call
        self._process = subprocess.Popen(
            ["Rscript", str(Path(__file__).with_name("mboost.R"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        weakref.finalize(self, self._process.communicate)  # R ends when its input closes.
        if not self._process.stdout.readline():
            raise ImportError("R has no mboost package")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "data")
            np.concatenate([np.ravel(part) for part in (data.X, data.y, data.X_test)]).tofile(path)
            sizes = f"{len(data.X)}, {len(data.X_test)}, {data.X.shape[1]}, {int(data.classify)}"
            self._ask(f'load_problem("{path.as_posix()}", {sizes})')

    def __call__(self):
        self._ask(f"model <- {self._call}; 0")
        return self

    def predict(self, _):
        return np.array(self._ask("predict_test(model)").split(), dtype=float)

    def _ask(self, code):
        print(code, file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise RuntimeError(f"R failed on {code}")
        return answer


def mboost(kind, rounds):
    # glmboost's matrix interface is faster than its formula; the other two have only formulas.
    inputs = "x, y" if kind == "glmboost" else "y ~ ., data = examples"
    control = f"control = boost_control(mstop = {rounds})"
    return partial(Mboost, call=f"{kind}({inputs}, family = loss, {control})")


def race(name, title, shape, contenders, predict=False, **options):
    """`shape` holds the arguments of `problem`."""
    if predict:
        contenders = {peer: predicting(fit) for peer, fit in contenders.items()}
        title = f"Predict {N_TEST:,} rows with {title}"
    n_rows, n_features, n_classes = (*shape, None)[:3]
    task = f"{n_classes} classes" if n_classes else "regression"
    return Race(
        f"boost-{name}",
        f"{title}, {n_rows:,} x {n_features:,}, {task}",
        partial(problem, *shape),
        contenders,
        score=quality,
        metric="accuracy" if n_classes else "R²",
        **options,
    )


def against_mboost(name, prefix, shape, rounds, **options):
    kind = {"GLMBoost": "glmboost", "GAMBoost": "gamboost", "TreeBoost": "blackboost"}[prefix]
    ours = fitting("fastens", prefix, n_estimators=rounds, n_jobs=1)
    contenders = {OURS: ours, "mboost": mboost(kind, rounds)}
    return race(name, f"{prefix}, {rounds} rounds", shape, contenders, **options)


def against_boosted_trees(name, shape, depth=2, **options):
    shared = {"n_estimators": 100, "max_depth": depth, "n_jobs": 1}
    # mboost's logistic step of 0.1 is about a Newton step of 0.15.
    peers = shared | {"learning_rate": 0.15 if shape[2:3] == (2,) else 0.1}
    contenders = {
        OURS: fitting("fastens", "TreeBoost", **shared),
        "lightgbm": fitting("lightgbm", "LGBM", num_leaves=2**depth, verbose=-1, **peers),
        "xgboost-cpu": fitting("xgboost", "XGB", **peers),
    }
    return race(name, f"TreeBoost, 100 rounds of depth {depth}", shape, contenders, **options)


def against_scikit_learn(name, shape, rounds, **options):
    contenders = {
        OURS: fitting("fastens", "AdaBoost", n_estimators=rounds, random_state=0, n_jobs=1),
        "scikit-learn": fitting(
            "sklearn.ensemble", "AdaBoost", n_estimators=rounds, random_state=0
        ),
    }
    return race(name, f"AdaBoost, {rounds} members", shape, contenders, **options)


CASES = [
    against_scikit_learn("ada", (100_000, 20, 2), 100, target=50),
    against_scikit_learn("ada-small", (200, 3, 2), 50, quick=True),
    against_scikit_learn("ada-many-classes", (5000, 10, 50, True), 50),
    against_scikit_learn("ada-regression", (10_000, 10), 50, quick=True),
    against_scikit_learn("ada-predict", (2000, 10, 2), 100, predict=True),
    against_scikit_learn("ada-predict-median", (2000, 10), 50, predict=True),
    against_mboost("glm", "GLMBoost", (100_000, 50), 500, target=50),
    against_mboost("glm-binomial", "GLMBoost", (100_000, 50, 2), 500, target=5),
    against_mboost("glm-small", "GLMBoost", (200, 3, 2), 100),
    against_mboost("glm-wide", "GLMBoost", (500, 2000), 100),
    against_mboost("gam", "GAMBoost", (20_000, 10), 200, target=10, quick=True),
    against_mboost("gam-binomial", "GAMBoost", (20_000, 10, 2, True), 200, target=10),
    against_mboost("gam-small", "GAMBoost", (200, 3), 100),
    against_mboost("blackboost", "TreeBoost", (20_000, 10), 100, target=20),
    against_boosted_trees("trees", (20_000, 10), quick=True),
    against_boosted_trees("trees-binomial", (20_000, 10, 2)),
    against_boosted_trees("trees-large", (200_000, 20, 2, True)),
    against_boosted_trees("trees-deep", (20_000, 10), depth=6),
    against_boosted_trees("trees-small", (200, 3)),
    against_boosted_trees("trees-wide", (2000, 500)),
    against_boosted_trees("trees-predict", (2000, 10, 2), predict=True),
]
