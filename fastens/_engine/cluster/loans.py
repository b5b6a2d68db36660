"""How a run lends the worker threads that it cannot use to the runs nested in its tasks.

A thread is named by its worker's address, so a list of threads may repeat an address. Requests
and loans pass through the scheduler's metadata, under the key of the lending run's context, and
the scheduler drops them along with that key.
"""

import heapq
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from distributed import get_worker, secede
from distributed.utils import sync


class Demand(NamedTuple):
    """What a nested run could use beside its own thread."""

    threads: int = 0
    batches: int = 0  # Work that waits, for an adaptive cluster to see.
    busy: Sequence[str] = ()  # The borrowed threads that are at work.


class Loan(Protocol):
    def ask(self, demand: Demand) -> list[str]:
        """State the demand, and return the threads that are lent at present."""

    def step_aside(self) -> None:
        """Free this task's place on its worker, so that waiting for others cannot block them."""


class TaskLoan:
    """The loan to one task on a worker. `ticket` is its place in the lender's tables."""

    def __init__(self, lender: str, ticket: str, first_item: int) -> None:
        self._lender, self._ticket, self._first_item = lender, ticket, first_item
        self._stated = Demand()
        self._seceded = False

    def ask(self, demand: Demand) -> list[str]:
        if demand == self._stated == Demand():
            return []
        worker = get_worker()
        return list(sync(worker.loop, self._exchange, worker.scheduler, demand))

    async def _exchange(self, scheduler: Any, demand: Demand) -> Any:
        if demand != self._stated:
            # Tickets are reused, and the first item tells this task from an earlier holder.
            stated = [self._first_item, *demand]
            await scheduler.set_metadata(keys=[self._lender, "demands", self._ticket], value=stated)
            self._stated = demand
        if not demand.threads:
            return []
        return await scheduler.get_metadata(keys=[self._lender, "loans", self._ticket], default=[])

    def step_aside(self) -> None:
        if not self._seceded:
            self._seceded = True
            secede()


class HomeLoan:
    """The loan to the items that a nested run works on in its own process."""

    def __init__(self) -> None:
        self.demand = Demand()
        self.threads: list[str] = []

    def ask(self, demand: Demand) -> list[str]:
        self.demand = demand
        return self.threads

    def step_aside(self) -> None:
        """The lender has done so before it lends anything."""


def share_out(
    spare: Counter[str], demands: Mapping[str, Demand], lent: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    """Each borrower's threads, in numbers as equal as the demands allow.

    A borrower keeps the threads that it has, busy ones first, because they hold its data.
    """
    quotas = _quotas(spare.total(), demands, lent)
    free, loans = spare.copy(), {}
    for name, quota in quotas.items():
        held = Counter(lent.get(name, ())) & free
        busy = held & Counter(demands[name].busy)
        loans[name] = [*busy.elements(), *(held - busy).elements()][:quota]
        free.subtract(loans[name])
    unclaimed = free.elements()
    for name, quota in quotas.items():
        loans[name] += [next(unclaimed) for _ in range(quota - len(loans[name]))]
    return {name: threads for name, threads in loans.items() if threads}


def _quotas(
    n_threads: int, demands: Mapping[str, Demand], lent: Mapping[str, list[str]]
) -> Counter[str]:
    """Threads go one by one to whoever has the fewest. In a tie they stay where they are."""
    quotas: Counter[str] = Counter()
    queue = [(0, -len(lent.get(name, ())), name) for name in demands if demands[name].threads]
    heapq.heapify(queue)
    while queue and n_threads:
        _, rank, name = heapq.heappop(queue)
        quotas[name] += 1
        n_threads -= 1
        if quotas[name] < demands[name].threads:
            heapq.heappush(queue, (quotas[name], rank, name))
    return quotas
