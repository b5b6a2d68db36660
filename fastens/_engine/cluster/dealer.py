"""Keeps a run's worker threads supplied with batches, and lends out those that it cannot use."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fastens._engine.cluster.batches import run_batch
from fastens._engine.cluster.loans import Demand, HomeLoan, share_out
from fastens._engine.cluster.parcel import unpack
from fastens._engine.cluster.pending import BATCHES_A_THREAD, Pending
from fastens._engine.cluster.tasks import Tasks
from fastens._threads.isolation import Caught

# How often nested runs' demands are read: when there are threads to lend, and when there are none.
LENDING_SECONDS = 0.04
BUSY_SECONDS = 0.5

_HOME = "home"


@dataclass(frozen=True)
class _Batch:
    indices: range
    worker: str
    ticket: str
    X: Any  # Holding the future keeps its rows on the cluster.


class Dealer:
    """Deals the pending items of one run.

    `context` is the future of `context_of`. `sources` gives, for consecutive parts of the plan,
    the index at which the part stops and a future of the rows that it reads.
    """

    def __init__(
        self,
        tasks: Tasks,
        context: Any,
        sources: Iterator[tuple[int, Any]],
        pending: Pending,
        unit: str,
    ) -> None:
        self._tasks, self._context, self._sources = tasks, context, sources
        self._pending, self._unit = pending, unit
        self._part_stop, self._X = 0, None
        self._running: dict[Any, _Batch] = {}
        self._load: Counter[str] = Counter()
        self._free_tickets: list[str] = []
        self._demands: dict[str, Demand] = {}
        self._loans: dict[str, list[str]] = {}
        self._lent_at = time.monotonic()
        self.caught: Caught = []

    def __enter__(self) -> "Dealer":
        return self

    def __exit__(self, *_: object) -> None:
        # A traceback would keep these futures, and so their data, alive.
        self._context.release()
        self._running.clear()
        self._X = None

    def is_busy(self) -> bool:
        return bool(self._pending or self._running)

    def deal(self, threads: Counter[str]) -> None:
        """Submit what these threads have room for."""
        n_threads = threads.total()
        while self._pending and n_threads:
            # Left alone, Dask piles tasks on the worker that already holds X.
            worker = min(threads, key=lambda name: self._load[name] / threads[name])
            # The last items wait here for the first thread to be free, whichever that is.
            depth = BATCHES_A_THREAD if len(self._pending) > n_threads else 1
            if self._load[worker] >= depth * threads[worker]:
                return
            self._submit(self._pending.batch_size(n_threads), worker)

    def _submit(self, size: int, worker: str) -> None:
        if self._pending.first >= self._part_stop:
            self._part_stop, self._X = next(self._sources, (self._part_stop, self._X))
        indices = self._pending.take(min(size, self._part_stop - self._pending.first))
        if not indices:
            return
        ticket = self._free_tickets.pop() if self._free_tickets else str(len(self._running))
        future = self._tasks.submit(
            run_batch,
            *(self._context, self._X, indices.start, indices.stop),
            *(self._context.key.encode(), ticket),
            workers=[worker],
            allow_other_workers=True,
        )
        first, last = indices[0], indices[-1]
        named = f"{self._unit} {first}" if first == last else f"{self._unit}s {first} to {last}"
        self._running[self._tasks.watch(future, named)] = _Batch(indices, worker, ticket, self._X)
        self._load[worker] += 1

    def collect(self) -> dict[int, Any]:
        """The results, by index, of a batch that has finished or that does so in a moment."""
        finished = self._tasks.poll(LENDING_SECONDS)
        if finished is None:
            return {}
        future, payload = finished
        values, caught, seconds = unpack(payload).value
        batch = self._running.pop(future)
        self._load[batch.worker] -= 1
        self._free_tickets.append(batch.ticket)
        self._demands.pop(batch.ticket, None)
        self._pending.record(len(values), seconds)
        self.caught += caught
        return dict(zip(batch.indices, values, strict=True))

    def lend(self, threads: Counter[str], home: HomeLoan | None = None) -> None:
        """Share the idle ones among these threads between the runs nested in the batches."""
        waited = time.monotonic() - self._lent_at
        if waited < LENDING_SECONDS:
            return
        spare = threads - self._load
        if waited < BUSY_SECONDS and not spare and not self._loans:
            return
        stated = self._tasks.read_note([self._context.key, "demands"])
        self._demands = {
            batch.ticket: Demand(*stated[batch.ticket][1:])
            for batch in self._running.values()
            if batch.ticket in stated and stated[batch.ticket][0] == batch.indices.start
        }
        loans = share_out(spare, self._all_demands(home), self._loans)
        if loans != self._loans:
            self._tasks.write_note([self._context.key, "loans"], loans)
        self._loans, self._lent_at = loans, time.monotonic()
        if home is not None:
            home.threads = loans.get(_HOME, [])

    def demand(self, home: HomeLoan | None = None) -> Demand:
        """What this run and those nested in it could use."""
        nested = self._all_demands(home).values()
        return Demand(
            len(self._pending) + len(self._running) + sum(each.threads for each in nested),
            self._pending.batches_waiting() + sum(each.batches for each in nested),
            sorted([*self._load.elements(), *(name for each in nested for name in each.busy)]),
        )

    def _all_demands(self, home: HomeLoan | None) -> dict[str, Demand]:
        return self._demands if home is None else self._demands | {_HOME: home.demand}
