"""A run that the client spreads over the whole cluster."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from fastens._data.dataset import Dataset
from fastens._data.partitions import Partitioned
from fastens._engine.cluster.batches import Task, context_of, run_batch
from fastens._engine.cluster.connection import Cluster
from fastens._engine.cluster.dealer import Dealer
from fastens._engine.cluster.pending import Pending
from fastens._engine.cluster.tasks import Tasks
from fastens._engine.cluster.waves import plan_waves
from fastens._engine.shipping import ship, shipped_once
from fastens._threads.isolation import warn_once_each
from fastens.resampling.plan import Plan

BACKLOG_SECONDS = 1.0  # Dask's adaptive clusters look at the scheduler this often.
# Each batch shown costs the scheduler a task. These many let a cluster double at every step.
BACKLOG_A_THREAD = 10
LEAST_BACKLOG_LIMIT = 500


@shipped_once()
def run_on_cluster(
    cluster: Cluster,
    task: Task,
    data: Dataset,
    plan: Plan[Any],
    unit: str,
    advance: Callable[[int], Any],
) -> list[Any]:
    """`task(data, i)` for every i. Finished batches come home at once, so none is redone."""
    results: dict[int, Any] = {}
    with Tasks(cluster) as tasks:
        context, sources = tasks.send(context_of(task, data)), _sources(tasks, data.X, plan)
        with Dealer(tasks, context, sources, Pending(len(plan)), unit) as dealer:
            shown_at = time.monotonic()
            while dealer.is_busy():
                threads = Counter({name: w["nthreads"] for name, w in tasks.workers().items()})
                dealer.deal(threads)
                dealer.lend(threads)
                if time.monotonic() - shown_at > BACKLOG_SECONDS:
                    shown_at = time.monotonic()
                    limit = max(LEAST_BACKLOG_LIMIT, BACKLOG_A_THREAD * threads.total())
                    # A cluster without workers starts one as soon as any task waits.
                    waiting = dealer.demand().batches if threads else 1
                    tasks.show_waiting(run_batch, min(limit, waiting))
                finished = dealer.collect()
                results |= finished
                advance(len(finished))
    warn_once_each(dealer.caught)
    return [results[index] for index in range(len(plan))]


def _sources(tasks: Tasks, X: Any, plan: Plan[Any]) -> Iterator[tuple[int, Any]]:
    """Where each part of the plan stops, with a future of the rows that it reads."""
    if not isinstance(X, Partitioned):
        yield len(plan), None if X is None else ship(X, lambda: tasks.send(X))
        return
    for wave in plan_waves(X, plan, tasks.await_workers()):
        if wave.rows is None:
            yield wave.indices.stop, ship(X, lambda: tasks.start(X.parcel(None)))
        else:
            yield wave.indices.stop, tasks.start(X.parcel(wave.rows))
