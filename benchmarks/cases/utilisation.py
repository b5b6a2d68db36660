"""How much of a cluster nested work keeps busy. Members sleep, so two cores can host 64 threads."""

import time
from functools import cache, partial

import numpy as np

from benchmarks.case import Gauge
from fastens import BaggingRegressor, StackingRegressor, cross_validate, use_dask
from fastens._engine.cluster.pending import BATCHES_A_THREAD, Pending
from fastens.evaluation.search import PurgedSearchCV
from tests.clusters import loopback_client
from tests.samples import fixed_spans, planted
from tests.toy_learners import Troubled

WORKERS, THREADS = 4, 64
N_MEMBERS, MEMBER_SECONDS = 100, 0.5
X, y = planted(2000)
SPANS = fixed_spans(len(y), 5)


def bagged(n_members, seconds):
    return BaggingRegressor(Troubled(seconds=seconds), n_members, max_samples=100, random_state=0)


def bagging(model):
    model.set_params(n_estimators=5 * model.n_estimators).fit(X, y, spans=SPANS)
    return 5


def cross_validation(model):
    cross_validate(model, X, y, spans=SPANS)
    return 5


def search(model):
    PurgedSearchCV(model, {"max_samples": [50, 100]}).fit(X, y, spans=SPANS)
    return 2 * 5 + 1


def stack(model):
    StackingRegressor([("first", model), ("second", model)]).fit(X, y, spans=SPANS)
    return 2 * (5 + 1)


# Each takes a bagged model, and returns how many such models' members it fitted.
STUDIES = {
    "bagging": bagging,
    "cross-validation": cross_validation,
    "search": search,
    "stack": stack,
}


def busy_share(study, n_members=N_MEMBERS, seconds=MEMBER_SECONDS):
    started = time.perf_counter()
    asleep = study(bagged(n_members, seconds)) * n_members * seconds
    return asleep / (THREADS * (time.perf_counter() - started))


def seconds_a_task(client):
    """CPU time in this process, which holds the scheduler and the client, for each task."""
    scheduler = client.cluster.scheduler
    tasks, started = scheduler.n_tasks, time.process_time()
    bagging(bagged(N_MEMBERS, MEMBER_SECONDS))
    return (time.process_time() - started) / (scheduler.n_tasks - tasks)


@cache
def measured():
    with (
        loopback_client(WORKERS, threads_per_worker=THREADS // WORKERS) as client,
        use_dask(client),
    ):
        stack(bagged(20, 0.05))  # Workers import and compile.
        figures = {name: 100 * busy_share(study) for name, study in STUDIES.items()}
        return figures | {"task": seconds_a_task(client)}


def count_tasks(n_members, member_seconds, n_workers):
    """The batches that the engine would deal. The first go out before any member is timed."""
    pending, n_tasks = Pending(n_members), 0
    while pending:
        if n_tasks == BATCHES_A_THREAD * n_workers:
            pending.record(1, member_seconds)
        pending.take(pending.batch_size(n_workers))
        n_tasks += 1
    return n_tasks


def forecast(n_members, member_seconds, n_workers=1000):
    """The cost model of docs/clusters.md for small data and models, as a speed-up."""
    dealing = measured()["task"] * count_tasks(n_members, member_seconds, n_workers)
    fitting = np.ceil(n_members / n_workers) * member_seconds
    return n_members * member_seconds / max(fitting, dealing)


CASES = [
    *(
        Gauge(
            f"cluster-busy-{name}",
            f"Share of {THREADS} worker threads that are busy, in a {name} of members that sleep "
            f"{MEMBER_SECONDS} s",
            lambda name=name: measured()[name],
            "%",
            at_least=75,
            threads=2,
        )
        for name in STUDIES
    ),
    Gauge(
        "cluster-cost-task",
        "Cost model: `task`, the CPU time of the scheduler and the client together",
        lambda: 1000 * measured()["task"],
        "ms",
        threads=2,
    ),
    *(
        Gauge(
            f"cluster-forecast-1000-{n_members}x{seconds}s",
            "Forecast, not a measurement: speed-up of 1,000 workers on "
            f"{n_members:,} small members of {seconds} s",
            partial(forecast, n_members, seconds),
            "x",
            threads=2,
        )
        for n_members, seconds in [(10_000, 1), (100_000, 1), (10_000, 10)]
    ),
]
