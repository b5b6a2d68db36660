"""Cuts a plan into tasks that are neither tiny nor long, and collects their results."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import sklearn
from distributed import get_worker
from distributed.worker import thread_state

from fastens._data.dataset import Dataset
from fastens._data.partitions import Partitioned
from fastens._engine.cluster.connection import Cluster
from fastens._engine.cluster.parcel import Parcel, pack, unpack
from fastens._engine.cluster.tasks import Tasks
from fastens._engine.cluster.waves import plan_waves
from fastens._engine.shipping import ship, shipped_once
from fastens._threads.isolation import Caught, isolated, warn_once_each
from fastens._threads.pool import raise_if_cancelled, thread_budget

# Long enough to hide a task's few milliseconds of overhead, short enough to lose or cancel.
BATCH_SECONDS = 1.0
# A second batch waits at each thread, so that none idles during a round trip.
BATCHES_A_THREAD = 2

Task = Callable[[Dataset, int], Any]


@dataclass(frozen=True)
class _Batch:
    indices: range
    worker: str | None
    X: Any  # Holding the future keeps its rows on the cluster.


@shipped_once()
def run_on_cluster(
    cluster: Cluster, task: Task, data: Dataset, plan: Any, unit: str, advance: Callable[[int], Any]
) -> list[Any]:
    """`task(data, i)` for every i. Finished batches come home at once, so none is redone."""
    results: list[Any] = [None] * len(plan)
    caught: Caught = []
    with Tasks(cluster) as tasks:
        context = tasks.submit(unpack, pack((task, replace(data, X=None), sklearn.get_config())))
        dealer = _Dealer(tasks, context, _sources(tasks, data.X, plan), len(plan), unit)
        try:
            while dealer.deal():
                future, payload = tasks.next_result()
                values, warned, seconds = unpack(payload).value
                indices = dealer.finish(future, seconds)
                results[indices.start : indices.stop] = values
                caught += warned
                advance(len(indices))
        finally:
            # A traceback would keep these futures, and so their data, alive.
            context.release()
            dealer.close()
    warn_once_each(caught)
    return results


def _sources(tasks: Tasks, X: Any, plan: Any) -> Iterator[tuple[range, Any]]:
    """Consecutive parts of the plan, each with a future of the rows that it reads."""
    if not isinstance(X, Partitioned):
        yield (
            range(len(plan)),
            None if X is None else ship(X, lambda: tasks.submit(unpack, pack(X))),
        )
        return
    for wave in plan_waves(X, plan, tasks.await_workers()):
        if wave.rows is None:
            yield wave.indices, ship(X, lambda: tasks.start(X.parcel(None)))
        else:
            yield wave.indices, tasks.start(X.parcel(wave.rows))


class _Dealer:
    """Keeps every worker thread supplied, sizing batches by the time that items have taken."""

    def __init__(
        self, tasks: Tasks, context: Any, sources: Iterator[Any], n_items: int, unit: str
    ) -> None:
        self._tasks, self._context, self._sources, self._unit = tasks, context, sources, unit
        self._undealt = n_items
        self._indices, self._X = range(0), None
        self._running: dict[Any, _Batch] = {}
        self._items_done, self._seconds = 0, 0.0

    def deal(self) -> bool:
        """Submit what there is room for, and say whether anything is running."""
        threads = {name: facts["nthreads"] for name, facts in self._tasks.workers().items()}
        room = BATCHES_A_THREAD * max(1, sum(threads.values()))
        load = Counter(batch.worker for batch in self._running.values())
        while self._undealt and len(self._running) < room:
            if not self._indices:
                self._indices, self._X = next(self._sources)
            size = self._batch_size(room)
            indices, self._indices = self._indices[:size], self._indices[size:]
            # Left alone, Dask piles tasks on the worker that already holds X.
            worker = min(threads, key=lambda name: load[name] / threads[name], default=None)
            load[worker] += 1
            self._submit(_Batch(indices, worker, self._X))
        return bool(self._running)

    def _batch_size(self, room: int) -> int:
        if not self._seconds:
            return 1
        timely = int(BATCH_SECONDS * self._items_done / self._seconds)
        return max(1, min(timely, math.ceil(self._undealt / room)))

    def _submit(self, batch: _Batch) -> None:
        first, last = batch.indices[0], batch.indices[-1]
        hint = {"workers": [batch.worker], "allow_other_workers": True} if batch.worker else {}
        future = self._tasks.submit(run_batch, self._context, batch.X, first, last + 1, **hint)
        named = f"{self._unit} {first}" if first == last else f"{self._unit}s {first} to {last}"
        self._running[self._tasks.watch(future, named)] = batch
        self._undealt -= len(batch.indices)

    def finish(self, future: Any, seconds: float) -> range:
        indices = self._running.pop(future).indices
        self._items_done += len(indices)
        self._seconds += seconds
        return indices

    def close(self) -> None:
        self._running.clear()
        self._X = None


class _Abandoned:
    """Set once the client has given up the task that this thread is running."""

    def __init__(self) -> None:
        self._task = get_worker().state.tasks[thread_state.key]

    def is_set(self) -> bool:
        return bool(self._task.state == "cancelled")


def run_batch(context: Parcel, X: Parcel | None, start: int, stop: int) -> Any:
    """On a worker: the items' results, their warnings and the seconds they took."""
    started = time.perf_counter()
    task, data, config = context.value
    data = replace(data, X=None if X is None else X.value)
    values = []
    with (
        isolated() as caught,
        thread_budget(1, _Abandoned()),
        sklearn.config_context(**config),
    ):
        for index in range(start, stop):
            raise_if_cancelled()
            values.append(task(data, index))
    return pack((values, caught, time.perf_counter() - started))
