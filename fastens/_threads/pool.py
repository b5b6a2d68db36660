"""Runs numbered tasks on local threads, which a call's nested runs share."""

import contextvars
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Protocol, TypeVar

import joblib
import numba
import sklearn

from fastens._checks.scalars import check_int
from fastens._threads.crew import Shift
from fastens._threads.forks import in_forked_child
from fastens._threads.isolation import one_native_thread

Result = TypeVar("Result")

MAX_THREADS = 4096


class Flag(Protocol):
    def is_set(self) -> bool: ...


@dataclass(frozen=True)
class _Budget:
    """What a task may use for runs of its own, and the events that cancel it."""

    most: int  # Threads, once the other tasks have finished.
    share: int  # Threads, while they all run.
    stops: tuple[Flag, ...] = ()
    shift: Shift | None = None
    loan: Any = None  # On a cluster, the means to borrow other worker threads.


_budget: contextvars.ContextVar[_Budget | None] = contextvars.ContextVar(
    "fastens_budget", default=None
)
# A child that a task forks has none of the threads that the task shared its budget with.
in_forked_child(lambda: _budget.set(_Budget(1, 1) if inside_task() else None))


def inside_task() -> bool:
    return _budget.get() is not None


def current_loan() -> Any:
    """How this task borrows a cluster's threads, or None if it may not."""
    budget = _budget.get()
    return None if budget is None else budget.loan


def thread_limit(n_jobs: int | None) -> int:
    """The most threads that a run may come to use. None and -1 are all cores, -2 all but one."""
    wanted = -1 if n_jobs is None else check_int("n_jobs", n_jobs, -MAX_THREADS, MAX_THREADS)
    if wanted == 0:
        raise ValueError("n_jobs must not be 0; use 1 for one thread or None for all cores")
    if wanted < 0:
        wanted = max(1, _cores() + 1 + wanted)
    budget = _budget.get()
    return wanted if budget is None else min(wanted, budget.most)


def thread_count(n_jobs: int | None) -> int:
    """The threads that a run can expect now, by which to cut up short work."""
    limit, budget = thread_limit(n_jobs), _budget.get()
    if budget is None or budget.shift is None:
        return limit
    return min(limit, max(budget.share, budget.shift.share()))


@cache
def _cores() -> int:
    # joblib reads container quotas, and lowers NUMBA_NUM_THREADS in its worker processes.
    return int(min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS))


@contextmanager
def thread_budget(threads: int, stop: Flag | None = None, loan: Any = None) -> Iterator[None]:
    """Limit the runs inside to `threads` and any `loan`, and end them once `stop` is set."""
    outer = _budget.get() or _Budget(threads, threads)
    stops = outer.stops + ((stop,) if stop else ())
    token = _budget.set(replace(outer, most=threads, stops=stops, loan=loan))
    try:
        yield
    finally:
        _budget.reset(token)


def raise_if_cancelled() -> None:
    """Long tasks call this between steps, so that they end soon after Ctrl-C or a failure."""
    budget = _budget.get()
    if budget is not None:
        for stop in budget.stops:
            if stop.is_set():
                raise CancelledError


def run_on_threads(
    task: Callable[[int], Result],
    n_tasks: int,
    threads: int,
    light: bool = False,
    thread_bytes: int = 0,
) -> list[Result]:
    """`task(i)` for every i, in order, on at most `threads` threads, nested runs included.

    Tasks must not wait for each other, since a nested run may get no thread but its caller's.
    `light` promises that the tasks call no BLAS and no long kernel, and starts them sooner.
    With `thread_bytes`, threads are added only while memory has that much room for each, and a
    task that runs out of memory beside others is run again.
    """
    if not n_tasks:
        return []
    if min(threads, n_tasks) == 1 and inside_task():
        with thread_budget(threads, loan=current_loan()):
            return [_unless_cancelled(task, index) for index in range(n_tasks)]
    return _Run(task, n_tasks, threads, light, thread_bytes).finish()


def _unless_cancelled(task: Callable[[int], Result], index: int) -> Result:
    raise_if_cancelled()
    return task(index)


class _Run:
    """One run's threads. Its `Shift` says how many there are."""

    def __init__(
        self, task: Callable[[int], Any], n_tasks: int, threads: int, light: bool, thread_bytes: int
    ) -> None:
        self._task, self._light = task, light
        self._results: list[Any] = [None] * n_tasks
        self._errors: list[BaseException] = []
        self._stop = threading.Event()
        self._context, self._config = contextvars.copy_context(), sklearn.get_config()
        outer = _budget.get() or _Budget(threads, threads)
        self._shift = Shift(n_tasks, threads, thread_bytes, outer.shift)
        share = max(1, min(threads, outer.share) // n_tasks)
        self._budget = _Budget(threads, share, (*outer.stops, self._stop), self._shift)

    def finish(self) -> list[Any]:
        try:
            self._shift.open(self._add_thread)
            # The user's own thread only waits, which Ctrl-C interrupts; compiled code ignores it.
            if self._light or inside_task() or not self._started_thread():
                self._work()
            while not self._shift.over.wait(0.1):
                pass  # An endless wait misses a signal sent to another thread.
            if self._errors:
                raise self._errors[0]
            return self._results
        finally:
            self._stop.set()
            self._shift.cancel()

    def _add_thread(self) -> None:
        # Where the system refuses another thread, the ones that the run has do the work.
        if not self._started_thread() and not self._shift.leave():
            self._work()

    def _started_thread(self) -> bool:
        # Daemons, unlike an executor's threads, let the interpreter exit during a long fit.
        thread = threading.Thread(target=self._context.copy().run, args=(self._work,), daemon=True)
        try:
            thread.start()
        except RuntimeError:
            return False
        return True

    def _work(self) -> None:
        token = _budget.set(self._budget)
        while True:
            try:
                with nullcontext() if self._light else one_native_thread():
                    sklearn.set_config(**self._config)
                    self._drain()
            except BaseException as error:
                self._errors.append(error)
                self._stop.set()
                self._shift.cancel()
            if self._shift.leave():
                break
        _budget.reset(token)

    def _drain(self) -> None:
        index = self._shift.take(finished=False)
        while index is not None:
            try:
                self._results[index] = _unless_cancelled(self._task, index)
            except MemoryError:
                if self._shift.put_back(index):
                    return
                raise
            index = self._shift.take(finished=True)
