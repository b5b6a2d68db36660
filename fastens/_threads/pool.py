"""Runs numbered tasks on local threads, within the budget of any enclosing run."""

import contextvars
import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol, TypeVar

import joblib
import numba
import sklearn

from fastens._checks.scalars import check_int
from fastens._threads.isolation import one_native_thread

Result = TypeVar("Result")

MAX_THREADS = 4096


class Flag(Protocol):
    def is_set(self) -> bool: ...


@dataclass(frozen=True)
class _Budget:
    """What a task may use for runs of its own, and the events that cancel it."""

    threads: int
    stops: tuple[Flag, ...]


_budget: contextvars.ContextVar[_Budget | None] = contextvars.ContextVar(
    "fastens_budget", default=None
)


def inside_task() -> bool:
    return _budget.get() is not None


def thread_count(n_jobs: int | None) -> int:
    """Threads for a run: None and -1 are all cores, -2 all but one, and so on."""
    wanted = -1 if n_jobs is None else check_int("n_jobs", n_jobs, -MAX_THREADS, MAX_THREADS)
    if wanted == 0:
        raise ValueError("n_jobs must not be 0; use 1 for one thread or None for all cores")
    if wanted < 0:
        wanted = max(1, _cores() + 1 + wanted)
    budget = _budget.get()
    return wanted if budget is None else min(wanted, budget.threads)


@cache
def _cores() -> int:
    # joblib reads container quotas, and lowers NUMBA_NUM_THREADS in its worker processes.
    return int(min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS))


@contextmanager
def thread_budget(threads: int, stop: Flag | None = None) -> Iterator[None]:
    """Limit the runs started inside to `threads`, and end them once `stop` is set."""
    outer = _budget.get()
    stops = (outer.stops if outer else ()) + ((stop,) if stop else ())
    token = _budget.set(_Budget(threads, stops))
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
    task: Callable[[int], Result], n_tasks: int, threads: int, light: bool = False
) -> list[Result]:
    """`task(i)` for every i, in order. Threads beyond `n_tasks` go to the tasks' own runs.

    `light` promises that the tasks call no BLAS and no long kernel, and starts them sooner.
    """
    n_workers = min(threads, n_tasks)
    results: list[Any] = [None] * n_tasks
    next_index = itertools.count()

    def drain() -> None:
        while (index := next(next_index)) < n_tasks:
            raise_if_cancelled()
            results[index] = task(index)

    if n_workers == 1 and inside_task():
        with thread_budget(threads):
            drain()
    elif n_workers:
        _run_workers(drain, n_workers, threads // n_workers, light)
    return results


def _run_workers(drain: Callable[[], None], n_workers: int, threads_each: int, light: bool) -> None:
    """Unless `light`, the caller only waits, which Ctrl-C interrupts; compiled code ignores it."""
    stop = threading.Event()
    errors: list[BaseException] = []
    config = sklearn.get_config()

    def work() -> None:
        try:
            with thread_budget(threads_each, stop), nullcontext() if light else one_native_thread():
                sklearn.set_config(**config)
                drain()
        except BaseException as error:
            errors.append(error)
            stop.set()

    # Daemons, unlike an executor's threads, let the interpreter exit during a long fit.
    workers = [
        threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True)
        for _ in range(n_workers - light)
    ]
    try:
        for worker in workers:
            worker.start()
        if light:
            work()
        for worker in workers:
            while worker.is_alive():
                worker.join(0.1)  # An endless wait misses a signal sent to another thread.
    finally:
        stop.set()
    if errors:
        raise errors[0]
