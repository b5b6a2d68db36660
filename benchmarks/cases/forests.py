"""Forests against five libraries and two model compilers, with binning and validation included.

scikit-learn and YDF take many times as long as the fastest peer to fit, so they run in the main
races only. XGBoost and LightGBM cannot grow full trees in reasonable time, grow a tree a class,
and draw 63.2% of the rows without replacement in place of a bootstrap.
"""

import math
import os
import pickle
import subprocess
import sys
import tempfile
import timeit
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import import_module

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, r2_score

from benchmarks.case import OURS, Gauge, Race
from benchmarks.compiled_forests import COMPILERS
from benchmarks.memory import with_peak_bytes
from benchmarks.released import ROOT, released_folder

SKLEARN, INTEL = "scikit-learn", "scikit-learn-intelex"
CORES = os.cpu_count() or 1
SHAPES = {
    "full": ("fully grown", {}),
    "leaves": ("leaves of 50", {"min_samples_leaf": 50}),
    "depth": ("depth 8", {"max_depth": 8}),
}
FORMS = {
    "frame": "DataFrame",
    "nan": "5% NaN",
    "ties": "many ties",
    "weights": "sample weights",
    "rare": "one class of 1%",
    "fortran": "Fortran float64",
    "mapped": "memory map",
}


@dataclass(frozen=True)
class Job:
    shape: str = "full"
    classes: int = 2  # 0 is regression.
    trees: int = 10
    rows: int = 200_000
    features: int = 30
    threads: int = 1
    form: str = "float32"  # Or a key of FORMS.
    family: str = "RandomForest"  # Or "ExtraTrees".

    @property
    def title(self):
        task = f"{self.classes} classes" if self.classes else "regression"
        form = f", {FORMS[self.form]}" if self.form in FORMS else ""
        size = f"{self.rows:,} x {self.features:,}"
        return f"{self.trees} trees, {size}, {task}, {SHAPES[self.shape][0]}{form}"

    @property
    def tried_features(self):
        return math.isqrt(self.features) if self.classes else self.features


def sample(job, rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, job.features), dtype=np.float32)
    if job.form == "ties":
        X = np.floor(X.clip(-2, 1))
    y = X[:, 0] + X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3:5]).sum(1) + 0.3 * X[:, 5:10].sum(1)
    y = y + rng.standard_normal(rows)
    if job.form == "rare":
        y = (y > np.quantile(y, 0.99)).astype(int)
    elif job.classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, job.classes) / job.classes))
    if job.form == "nan":
        X[rng.random(X.shape) < 0.05] = np.nan
    return stored(X, job.form), y


def stored(X, form):
    if form == "mapped":
        with tempfile.TemporaryFile() as file:
            X.tofile(file)
            return np.memmap(file, X.dtype, "r", shape=X.shape)
    if form == "frame":
        return pd.DataFrame(X, dtype=float).add_prefix("x")
    return np.asfortranarray(X, float) if form == "fortran" else X


def training(job):
    return sample(job, job.rows, 0)


def held_out(job):
    return sample(job, min(100_000, 10**7 // job.features), 1)


# Each library gives `fit(X, y)` for a job, which returns its function from X to predictions.


def sklearn_like(module, job):
    library = import_module(module)
    kind = getattr(library, job.family + ("Classifier" if job.classes else "Regressor"))

    def fit(X, y):
        model = kind(job.trees, n_jobs=job.threads, random_state=0, **SHAPES[job.shape][1])
        weights = np.linspace(0.2, 2, len(y)) if job.form == "weights" else None
        return getattr(model.fit(X, y, weights), "predict_proba" if job.classes else "predict")

    return fit


def xgboost(job):
    import xgboost

    settings = {
        "num_parallel_tree": job.trees,
        "learning_rate": 1,
        "subsample": 0.632,
        "colsample_bynode": min(job.tried_features / job.features + 1e-6, 1),
        "reg_lambda": 1e-5,
        "nthread": job.threads,
        "max_depth": 8 if job.shape == "depth" else 0,
        "min_child_weight": 50 if job.shape == "leaves" else 1,
    }
    return lambda X, y: xgboost.train(settings, xgboost.QuantileDMatrix(X, y), 1).inplace_predict


def lightgbm(job):
    import lightgbm

    settings = {
        "boosting": "rf",
        "bagging_fraction": 0.632,
        "bagging_freq": 1,
        "feature_fraction_bynode": job.tried_features / job.features,
        "num_threads": job.threads,
        "max_depth": 8 if job.shape == "depth" else -1,
        "num_leaves": 256 if job.shape == "depth" else job.rows // 50,
        "min_data_in_leaf": 50 if job.shape == "leaves" else 1,
        "verbose": -1,
    }

    def fit(X, y):
        model = lightgbm.train(settings, lightgbm.Dataset(X, y), job.trees)
        return partial(model.predict, num_threads=job.threads)

    return fit


def ydf(job):
    import ydf

    learner = ydf.RandomForestLearner(
        label="y",
        task=ydf.Task.CLASSIFICATION if job.classes else ydf.Task.REGRESSION,
        num_trees=job.trees,
        max_depth=9 if job.shape == "depth" else -1,  # It counts the root.
        min_examples=50 if job.shape == "leaves" else 1,
        num_candidate_attributes=job.tried_features,
        winner_take_all=False,
        compute_oob_performances=False,
        num_threads=job.threads,
    )

    def fit(X, y):
        model = learner.train({"x": np.asarray(X), "y": y}, verbose=0)
        return lambda X: model.predict({"x": np.asarray(X)}, num_threads=job.threads)

    return fit


LIBRARIES = {
    OURS: partial(sklearn_like, "fastens"),
    INTEL: partial(sklearn_like, "sklearnex.ensemble"),
    "xgboost-cpu": xgboost,
    "lightgbm": lightgbm,
    SKLEARN: partial(sklearn_like, "sklearn.ensemble"),
    "ydf": ydf,
}
PREDICTORS = {}  # The fit races leave their models for the prediction races.


def fitting(name, job, data):
    fit = LIBRARIES[name](job)

    def call():
        PREDICTORS[name, job] = fit(*data)
        return PREDICTORS[name, job]

    return call


@cache
def compiled(name, job):
    """Model compilers do not fit, so they get our own trees."""
    return COMPILERS[name](predictor(OURS, job).__self__, job.threads)


def predictor(name, job):
    if name in COMPILERS:
        return compiled(name, job)
    return PREDICTORS.get((name, job)) or fitting(name, job, training(job))()


def score(job, y, predictions):
    if not job.classes:
        return r2_score(y, predictions)
    return accuracy_score(y, predictions.argmax(1) if predictions.ndim > 1 else predictions > 0.5)


def races(name, job, target=2.0, slow=(), predicts=False, quick=False):
    """The fit race and perhaps the prediction race, against the fast peers and the `slow` ones."""
    extra = job.family == "ExtraTrees"
    boosters = job.shape != "full" and job.classes <= 2 and not extra
    peers = [OURS, INTEL, *["xgboost-cpu", "lightgbm"] * boosters, *slow]
    shared = {"metric": "accuracy" if job.classes else "R²", "threads": job.threads, "quick": quick}

    def fit_score(_, predict):
        X, y = held_out(job)
        return score(job, y, predict(X))

    def predicting(peer, data):
        return partial(predictor(peer, job), data[0])

    contenders = {peer: partial(fitting, peer, job) for peer in peers}
    # The C compiler that TL2cgen calls takes minutes over larger trees.
    compilers = ["onnxruntime", *["tl2cgen"] * (job.shape == "depth")] * (job.form == "float32")
    title, data = f"{'Extra trees' if extra else 'Forest'} fit: {job.title}", partial(training, job)
    yield Race(f"forest_fit_{name}", title, data, contenders, target, fit_score, **shared)
    if predicts:
        yield Race(
            f"forest_predict_{name}",
            f"Forest prediction of {min(100_000, 10**7 // job.features):,} rows: {job.title}",
            partial(held_out, job),
            {peer: partial(predicting, peer) for peer in [*peers, *compilers]},
            score=lambda data, predictions: score(job, data[1], predictions),
            **shared,
        )


def one_row(form):
    job = Job(trees=100, rows=2_000, form=form)
    peer, target = ("onnxruntime", 1) if form == "float32" else (SKLEARN, 10)
    return Race(
        f"forest_one_row_{form}",
        f"Forest prediction of one row: {job.title}",
        lambda: training(job)[0][:1],
        {name: lambda row, name=name: partial(predictor(name, job), row) for name in (OURS, peer)},
        target=target,
        quick=True,
    )


def size_share(job):
    ours, theirs = (len(pickle.dumps(predictor(name, job).__self__)) for name in (OURS, SKLEARN))
    return ours / theirs


def memory_share(job):
    X, y = training(job)
    fit = LIBRARIES[OURS](job)
    fit(X[:1000], y[:1000])
    predict, peak = with_peak_bytes(lambda: fit(X, y))
    return math.nan if peak is None else (peak - len(pickle.dumps(predict.__self__))) / X.nbytes


def in_new_process(code, root=ROOT, **environment):
    """The number that `code` prints, with the fastens of the folder `root`."""
    command = [sys.executable, "-c", code]
    return float(subprocess.check_output(command, cwd=root, env=os.environ | environment))


def fresh_memory_share(job):
    """Memory that earlier cases left with the allocator would hide part of the peak."""
    return in_new_process(f"from {__name__} import *; print(memory_share({job!r}))")


def thread_gain():
    job = Job(trees=40)
    data = training(job)
    one, two = (
        min(
            timeit.repeat(
                partial(LIBRARIES[OURS](replace(job, threads=n)), *data), number=1, repeat=2
            )
        )
        for n in (1, 2)
    )
    return one / two


FIRST_FIT = """
import time, numpy as np
from fastens import RandomForestClassifier
X = np.random.default_rng(0).random((1000, 10))
started = time.perf_counter()
RandomForestClassifier().fit(X, X[:, 0] > 0.5).predict(X)
print(time.perf_counter() - started)
"""


@cache
def first_fit_seconds(root=ROOT):
    """In a process with an empty cache, and in the next one."""
    with tempfile.TemporaryDirectory() as folder:
        return [in_new_process(FIRST_FIT, root, NUMBA_CACHE_DIR=folder) for _ in range(2)]


def all_races():
    slowest = SKLEARN, "ydf"
    for shape in SHAPES:
        slow = [SKLEARN] * (shape == "full")
        yield from races(shape, Job(shape), 4, slowest, predicts=True)
        yield from races(f"{shape}_5_classes", Job(shape, 5, 5), 4, slow, predicts=True)
        yield from races(f"{shape}_regression", Job(shape, 0, 3), 3, slow, predicts=True)
        yield from races(f"{shape}_all_cores", Job(shape, threads=CORES), 4, predicts=True)
    extra = Job(trees=5, rows=100_000, family="ExtraTrees")
    for name, job in {
        "full": extra,
        "leaves": replace(extra, shape="leaves"),
        "5_classes": replace(extra, classes=5),
        "regression": replace(extra, classes=0, trees=2),
    }.items():
        yield from races(f"extra_{name}", job, 3, [SKLEARN])
    small = Job(trees=100, rows=2_000)
    yield from races("2000_rows", small, slow=slowest, predicts=True, quick=True)
    yield from races("200_rows", replace(small, rows=200), slow=slowest, quick=True)
    yield from races("2_million_rows", Job("leaves", trees=3, rows=2_000_000))
    yield from races("500_features", Job("leaves", rows=20_000, features=500), predicts=True)
    yield from races("2000_features", Job(trees=20, rows=5_000, features=2_000), slow=[SKLEARN])
    medium = Job(trees=20, rows=20_000)
    yield from races("3_features", replace(medium, features=3), slow=[SKLEARN])
    yield from races("50_classes", replace(medium, classes=50), slow=[SKLEARN], predicts=True)
    for form in FORMS:
        job = replace(medium, form=form)
        predicts = form not in ("weights", "ties")
        yield from races(form, job, slow=[SKLEARN], predicts=predicts, quick=form == "frame")
    yield from races("100_shallow_trees", Job("depth", trees=100, rows=20_000), predicts=True)
    yield from races("shallow_frame", Job("depth", form="frame"), predicts=True)


CASES = [
    *all_races(),
    one_row("float32"),
    one_row("frame"),
    *(
        Gauge(
            f"forest_size_{name}",
            f"Pickled forest against scikit-learn's: {job.title}",
            partial(size_share, job),
            "of its size",
            at_most=0.25,
        )
        for name, job in {
            "full": Job(),
            "depth": Job("depth"),
            "5_classes": Job("full", 5, 5),
            "regression": Job("full", 0, 3),
        }.items()
    ),
    *(
        Gauge(
            f"forest_memory_{threads}",
            f"Memory of a fit beyond X and the pickled model, n_jobs={threads}: {Job().title}",
            partial(fresh_memory_share, Job(threads=threads)),
            "of X's size",
            at_most=1,
            threads=threads,
        )
        for threads in (1, 2)
    ),
    Gauge(
        "forest_two_threads",
        f"Fit on two threads against one: {Job(trees=40).title}",
        thread_gain,
        "times as fast",
        at_least=1.8,
        threads=2,
    ),
    Gauge(
        "forest_first_fit",
        "First forest fit and prediction, compiling on an empty cache",
        lambda: first_fit_seconds()[0],
        "s",
        at_most=20,
    ),
    Gauge(
        "forest_first_fit_release",
        "The same, against release 0.1",
        lambda: first_fit_seconds()[0] / first_fit_seconds(released_folder())[0],
        "of its time",
        at_most=0.6,
    ),
    Gauge(
        "forest_first_fit_cached",
        "First forest fit and prediction in a later process",
        lambda: first_fit_seconds()[1],
        "s",
        at_most=1,
    ),
]
