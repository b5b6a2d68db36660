"""A run inside a task on a worker. It works at home, and on any threads that it can borrow.

Its data goes straight from this worker to the others. Should this worker die, the scheduler runs
the enclosing task again, so nothing here has to outlive it.
"""

import contextvars
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

import sklearn
from distributed import Client, get_client, get_worker
from distributed.worker import thread_state

from fastens._data.dataset import Dataset
from fastens._engine.cluster.batches import Task, context_of
from fastens._engine.cluster.connection import Cluster
from fastens._engine.cluster.dealer import LENDING_SECONDS, Dealer
from fastens._engine.cluster.loans import Demand, HomeLoan, Loan
from fastens._engine.cluster.parcel import Parcel, UnsendableError, pack
from fastens._engine.cluster.pending import Pending
from fastens._engine.cluster.tasks import Tasks
from fastens._engine.footprint import bytes_a_row
from fastens._engine.shipping import ship, shipped_once
from fastens._threads.forks import lock_that_forks_wait_for
from fastens._threads.isolation import one_native_thread, warn_once_each
from fastens._threads.pool import raise_if_cancelled, thread_budget

# A run borrows threads only if the work that waits outweighs starting them and sending them X.
START_SECONDS = 0.2
BYTES_A_SECOND = 2e8
LONGEST_PAUSE_SECONDS = 1.0  # Between two requests for threads.
CONNECTION_TRIES = 5

_connecting = lock_that_forks_wait_for()


@shipped_once()
def run_nested(loan: Loan, task: Task, data: Dataset, n_items: int, unit: str) -> list[Any]:
    """`task(data, i)` for every i."""
    n_bytes = 0 if data.X is None else int(len(data) * bytes_a_row(data.X))
    home = _Home(task, data, Pending(n_items))
    try:
        if _gets_threads(loan, home, START_SECONDS + n_bytes / BYTES_A_SECOND):
            # What was lost with another worker, or cannot be pickled, is done here afterwards.
            with suppress(ConnectionError, UnsendableError):
                _spread(loan, home, context_of(task, data), data.X, n_bytes, unit)
        home.join()
    finally:
        home.stop()
        with suppress(CancelledError):
            raise_if_cancelled()  # The lender's tables are gone, and writing would bring them back.
            loan.ask(Demand())
    for index in range(n_items):
        if index not in home.results:
            raise_if_cancelled()
            with thread_budget(1):
                home.results[index] = task(data, index)
    return [home.results[index] for index in range(n_items)]


class _Home:
    """Works through the pending items in a thread, leaving the task's own free to deal them."""

    def __init__(self, task: Task, data: Dataset, pending: Pending) -> None:
        self.pending, self.loan = pending, HomeLoan()
        self.results: dict[int, Any] = {}
        self._error: BaseException | None = None
        self._stop = threading.Event()
        self._thread = threading.Thread(
            target=contextvars.copy_context().run,
            args=(self._work, task, data, sklearn.get_config(), dict(vars(thread_state))),
            daemon=True,
        )
        self._thread.start()

    def _work(
        self, task: Task, data: Dataset, config: dict[str, Any], dask_state: dict[str, Any]
    ) -> None:
        vars(thread_state).update(dask_state)  # By this, Dask knows that a task is calling.
        sklearn.set_config(**config)
        try:
            with thread_budget(1, self._stop, self.loan), one_native_thread():
                while taken := self.pending.take(1):
                    raise_if_cancelled()
                    started = time.perf_counter()
                    self.results[taken[0]] = task(data, taken[0])
                    self.pending.record(1, time.perf_counter() - started)
        except BaseException as error:
            self._error = error

    def join(self, seconds: float | None = None) -> bool:
        """Whether the thread is through within this time. An item's error is raised here."""
        self._thread.join(seconds)
        through = not self._thread.is_alive()
        if self._error is not None:
            raise self._error
        return through

    def stop(self) -> None:
        self._stop.set()
        self._thread.join()


def _gets_threads(loan: Loan, home: _Home, worthwhile_seconds: float) -> bool:
    """Ask for threads while that is worthwhile, until some are lent or the run is through."""
    pending, pause = home.pending, LENDING_SECONDS
    while not home.join(pause):
        demand = home.loan.demand
        if len(pending) * pending.seconds_an_item() > worthwhile_seconds:
            demand = Demand(
                demand.threads + len(pending), demand.batches + pending.batches_waiting()
            )
        if loan.ask(demand):
            return True
        pause = min(max(LENDING_SECONDS, pending.age() / 8), LONGEST_PAUSE_SECONDS)
    return False


def _workers_client() -> Client:
    """This worker's client. Without the lock, threads that ask at once would each open one."""
    with _connecting:
        for _ in range(CONNECTION_TRIES):
            # Dask's handshake fails an assertion if other news arrives with the greeting.
            with suppress(AssertionError, OSError):
                return get_client()
    raise ConnectionError("the worker cannot open a client")


def _spread(loan: Loan, home: _Home, context: Any, X: Any, n_bytes: int, unit: str) -> None:
    context = Parcel(context, len(pack(context)))
    client, address = _workers_client(), get_worker().address
    loan.step_aside()

    def sources() -> Iterator[tuple[int, Any]]:
        sent = (
            None if X is None else ship(X, lambda: client.scatter(Parcel(X, n_bytes), hash=False))
        )
        yield home.pending.n_items, sent

    with (
        Tasks(Cluster(client), watch_workers=False) as tasks,
        Dealer(tasks, client.scatter(context, hash=False), sources(), home.pending, unit) as dealer,
    ):
        borrowed, asked_at = Counter[str](), -LENDING_SECONDS
        while not (home_is_free := home.join(0)) or dealer.is_busy():
            raise_if_cancelled()
            if time.monotonic() - asked_at > LENDING_SECONDS:
                borrowed, asked_at = Counter(loan.ask(dealer.demand(home.loan))), time.monotonic()
            threads = borrowed + Counter([address] if home_is_free else [])
            dealer.deal(threads)
            dealer.lend(threads, home.loan)
            if dealer.is_busy():
                home.results.update(dealer.collect())
            else:
                home.join(LENDING_SECONDS)
    warn_once_each(dealer.caught)
