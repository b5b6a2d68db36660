"""Fits on worker processes over loopback TCP, and the constants of the cost model."""

import json
import pickle
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext
from functools import cache

import dask
import joblib
import numpy as np
from sklearn import ensemble
from sklearn.svm import SVC

from benchmarks.case import Gauge
from fastens import BaggingClassifier, RandomForestClassifier, use_dask
from fastens._data.dataset import Dataset
from fastens._engine.runner import run
from tests.clusters import loopback_client

# At its defaults each Dask process spends about 6% of a core watching itself, and here the
# scheduler has no core of its own.
CALM = {
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.worker.memory.monitor-interval": "1s",
    "distributed.worker.profile.enabled": False,
}


@cache
def noisy_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 30))
    return X, (X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=len(X)) > 0).astype(int)


def seconds(call, context=None):
    with context or nullcontext():
        started = time.perf_counter()
        call()
        return time.perf_counter() - started


def fit_forest(n_trees, n_jobs=None):
    return RandomForestClassifier(n_trees, n_jobs=n_jobs, random_state=0).fit(*noisy_rows())


@contextmanager
def warm_cluster(n_workers):
    with loopback_client(n_workers) as client:
        with use_dask(client):
            fit_forest(2 * n_workers)
        yield client


def fit_machines(n_members, n_jobs=None):
    model = BaggingClassifier(SVC(), n_members, max_samples=2000, n_jobs=n_jobs, random_state=0)
    return model.fit(*noisy_rows())


@cache
def scaling(fit, calm):
    """Seconds on two threads, and on one and two workers, for a fit of over 20 s on one.

    Each is the lesser of two rounds, since a shared machine's speed drifts from minute to minute.
    """
    fit(2)
    n_members = round(26 / seconds(lambda: fit(30, n_jobs=1)) * 30)
    rounds = {"threads": [], 2: [], 1: []}
    for _ in range(2):
        rounds["threads"].append(seconds(lambda: fit(n_members, n_jobs=2)))
        for n_workers in 2, 1:
            with dask.config.set(CALM if calm else {}), warm_cluster(n_workers) as client:
                rounds[n_workers].append(seconds(lambda: fit(n_members), use_dask(client)))
    return {name: min(times) for name, times in rounds.items()}


def count_received_bytes(dask_worker):
    """Runs on a worker. Every message that it receives passes through `from_frames`."""
    from distributed.comm import tcp

    decode = tcp.from_frames
    dask_worker.received = 0

    def counting(frames, **options):
        dask_worker.received += sum(memoryview(frame).nbytes for frame in frames)
        return decode(frames, **options)

    tcp.from_frames = counting


@cache
def against_joblib():
    with warm_cluster(2) as client:
        client.run(count_received_bytes)

        def received():
            return sum(client.run(lambda dask_worker: dask_worker.received).values())

        ours = seconds(lambda: fit_forest(20), use_dask(client))
        our_bytes = received()
        forest = ensemble.RandomForestClassifier(20, n_jobs=-1, random_state=0)
        with client.as_current():
            backend = joblib.parallel_config(backend="dask", client=client)
            theirs = seconds(lambda: forest.fit(*noisy_rows()), backend)
        return {"speed": theirs / ours, "bytes": our_bytes / (received() - our_bytes)}


@cache
def beyond_memory():
    command = [sys.executable, "-m", "benchmarks.beyond_memory"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


@cache
def costs():
    """Seconds for an empty call, and for each MB sent to one worker or brought back."""
    with warm_cluster(1) as client, use_dask(client):

        def best(job, X, n_items=1):
            return min(seconds(lambda: run(job, Dataset(X), range(n_items))) for _ in range(3))

        call = best(lambda *_: None, None)
        return {
            "call": call,
            "ship": (best(lambda *_: None, np.ones(12_500_000)) - call) / 100,
            "gather": (best(lambda *_: np.ones(12_500_000), None) - call) / 100,
        }


def forecast(n_workers=100, n_trees=10_000):
    """The cost model of docs/clusters.md, as a speed-up over one worker."""
    fit_forest(2)
    tree_seconds = seconds(lambda: fit_forest(20, n_jobs=1)) / 20
    shipped_mb = (noisy_rows()[0].size + noisy_rows()[1].nbytes) / 1e6
    tree_mb = len(pickle.dumps(fit_forest(1).estimators_)) / 1e6

    def total(workers):
        shipping = costs()["ship"] * shipped_mb * (1 + np.log2(workers))
        compute = np.ceil(n_trees / workers) * tree_seconds
        return costs()["call"] + shipping + max(compute, costs()["gather"] * tree_mb * n_trees)

    return total(1) / total(n_workers)


def gauge(name, title, measure, unit, **target):
    return Gauge(f"cluster-{name}", title, measure, unit, threads=2, **target)


def scaling_gauges(name, title, fit, calm):
    return [
        gauge(
            f"{name}-one-worker",
            f"{title} 200,000 x 30, on one worker",
            lambda: scaling(fit, calm)[1],
            "s",
        ),
        gauge(
            f"{name}-two-workers",
            "The same on two workers, which share the two cores with the scheduler: speed-up",
            lambda: scaling(fit, calm)[1] / scaling(fit, calm)[2],
            "x",
            at_least=1.8,
        ),
        gauge(
            f"{name}-against-threads",
            "The same on two workers: time against two local threads",
            lambda: scaling(fit, calm)[2] / scaling(fit, calm)["threads"],
            "x",
            at_most=1.15,
        ),
    ]


CASES = [
    *scaling_gauges("svc", "Bagged SVC, Dask's default settings,", fit_machines, calm=False),
    *scaling_gauges("forest", "Forest, Dask's default settings,", fit_forest, calm=False),
    *scaling_gauges("calm", "Forest, Dask's monitoring slowed,", fit_forest, calm=True),
    gauge(
        "joblib-speed",
        "Forest of 20 trees on two workers: speed against scikit-learn over joblib's Dask backend",
        lambda: against_joblib()["speed"],
        "x",
        at_least=15,
    ),
    gauge(
        "joblib-bytes",
        "The same: bytes that the workers receive, against scikit-learn's",
        lambda: against_joblib()["bytes"],
        "x",
        at_most=0.333,
    ),
    gauge(
        "parquet-client",
        "10,000,000 x 20 from Parquet (1.6 GB), two workers of 1.2 GB: client with scheduler",
        lambda: beyond_memory()["client MB"],
        "MB",
        at_most=1000,
    ),
    gauge(
        "parquet-forest",
        "The same: forest of 20 trees on bags of 50,000",
        lambda: beyond_memory()["forest seconds"],
        "s",
    ),
    gauge(
        "parquet-logistic",
        "The same: 20 logistic regressions on bags of 20,000",
        lambda: beyond_memory()["logistic seconds"],
        "s",
    ),
    gauge(
        "parquet-lost",
        "The same: workers that ran out of memory",
        lambda: beyond_memory()["workers lost"],
        "workers",
        at_most=0,
    ),
    gauge("cost-call", "Cost model: `call`", lambda: 1000 * costs()["call"], "ms"),
    gauge("cost-ship", "Cost model: `ship`", lambda: 1000 * costs()["ship"], "ms/MB"),
    gauge("cost-gather", "Cost model: `gather`", lambda: 1000 * costs()["gather"], "ms/MB"),
    gauge(
        "forecast",
        "Forecast, not a measurement: speed-up of 100 workers on 10,000 such trees",
        forecast,
        "x",
    ),
]
