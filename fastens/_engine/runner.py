"""Spreads a plan's items over threads or a cluster."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastens._data.dask_collections import computed
from fastens._data.dataset import Dataset, count_rows, take_rows
from fastens._data.partitions import Partitioned
from fastens._engine.cluster.connection import Cluster, current_cluster
from fastens._engine.cluster.waves import outgrows_workers
from fastens._engine.footprint import thread_bytes
from fastens._engine.rows_read import rows_read
from fastens._threads.isolation import isolated, warn_once_each
from fastens._threads.pool import current_loan, inside_task, run_on_threads, thread_limit
from fastens.resampling.plan import Plan

Item = TypeVar("Item")
Result = TypeVar("Result")

# Enough rows to hide the cost of calling a scikit-learn `predict`.
CHUNK_ROWS = 16_384


def run(
    job: Callable[[Dataset, Item], Result],
    data: Dataset,
    plan: Plan[Item],
    *,
    n_jobs: int | None = None,
    verbose: int = 0,
    unit: str = "member",
    light: bool = False,
) -> list[Result]:
    """`job(data, plan[i])` for every i, in order, on threads or on the active cluster.

    A run inside another run's job uses whichever of that run's threads are idle, on a cluster
    too. A job must therefore return its result rather than store it, and may be run twice.
    Warnings come back once each, and an exception names the `unit` and index that raised it.
    When X is partitioned, a job may read only the rows that its item names (see `rows_read`).
    For `light`, see `run_on_threads`.
    """
    threads = thread_limit(n_jobs)
    if not len(plan):
        return []
    cluster = current_cluster(for_collection=isinstance(data.X, Partitioned))

    def task(data: Dataset, index: int) -> Result:
        try:
            return job(data, plan[index])
        except Exception as error:
            error.add_note(f"Raised by {unit} {index} of {len(plan)}, counting from 0.")
            raise

    loan = current_loan()
    if loan is not None and len(plan) > 1 and not light and not isinstance(data.X, Partitioned):
        from fastens._engine.cluster.nested import run_nested

        return run_nested(loan, task, data, len(plan), unit)

    with progress_bar(len(plan), unit, verbose) as advance:

        def local_task(index: int) -> Result:
            result = task(data, index)
            advance(1)
            return result

        if cluster is None:
            data = _with_rows_in_memory(data, plan)
            # A number of threads that the user chose is obeyed, whatever memory they take.
            careful = threads > 1 and not light and (n_jobs is None or n_jobs < 0)
            n_bytes = thread_bytes(data.X, plan) if careful else 0
            return run_locally(local_task, len(plan), threads, light, n_bytes)
        if _too_large_for_a_worker(cluster, data.X, plan):
            # The job gets X still partitioned, and an ensemble in it spreads its own members.
            return [local_task(index) for index in range(len(plan))]
        from fastens._engine.cluster.outermost import run_on_cluster

        return run_on_cluster(cluster, task, data, plan, unit, advance)


def _with_rows_in_memory(data: Dataset, plan: Plan[Any]) -> Dataset:
    """Without a cluster, read just the rows of a partitioned X that the plan uses."""
    if not isinstance(data.X, Partitioned):
        return data
    used = np.zeros(len(data), bool)
    for index in range(len(plan)):
        used[rows_read(plan[index], len(data))] = True
    parcel = data.X.parcel(None if 2 * used.sum() > len(used) else np.flatnonzero(used))
    return replace(data, X=computed(parcel).value)


def _too_large_for_a_worker(cluster: Cluster, X: Any, plan: Plan[Any]) -> bool:
    if not isinstance(X, Partitioned):
        return False
    from fastens._engine.cluster.tasks import Tasks

    with Tasks(cluster) as tasks:
        return outgrows_workers(X, plan, tasks.await_workers())


def run_locally(
    task: Callable[[int], Result], n_tasks: int, threads: int, light: bool = False, n_bytes: int = 0
) -> list[Result]:
    """`task(i)` for every i, on this process's threads even when a cluster is in use.

    `n_bytes` is the `thread_bytes` of `run_on_threads`.
    """
    if light or inside_task():
        return run_on_threads(task, n_tasks, threads, light, n_bytes)
    with isolated() as caught:
        results = run_on_threads(task, n_tasks, threads, light, n_bytes)
    warn_once_each(caught)
    return results


def row_chunks(n_rows: int, chunk_rows: int = CHUNK_ROWS) -> list[slice]:
    return [slice(start, min(start + chunk_rows, n_rows)) for start in range(0, n_rows, chunk_rows)]


def map_row_chunks(
    function: Callable[[Any], NDArray[Any]],
    X: Any,
    n_jobs: int | None = None,
    chunk_rows: int = CHUNK_ROWS,
    light: bool = False,
) -> NDArray[Any]:
    """`function` of each chunk of X's rows, joined. A single chunk runs in the calling thread.

    Keep `chunk_rows` independent of `n_jobs` where BLAS is involved: its last bits depend on
    how many rows it gets.
    """
    n_rows = count_rows(X)
    if n_rows <= chunk_rows:
        return function(X)
    parts = run(
        lambda data, rows: function(take_rows(data.X, rows)),
        Dataset(X),
        row_chunks(n_rows, chunk_rows),
        n_jobs=n_jobs,
        unit="chunk",
        light=light,
    )
    return np.concatenate(parts)


@contextmanager
def progress_bar(total: int, unit: str, verbose: int) -> Iterator[Callable[[int], Any]]:
    """A function that advances a bar by some steps. Nested runs show no bar."""
    if not verbose or inside_task():
        yield lambda steps: None
        return
    with _bar_type(os.getpid())(total=total, unit=unit) as bar:

        def advance(steps: int) -> None:
            with bar.get_lock():
                bar.update(steps)

        yield advance


@cache
def _bar_type(process: int) -> Any:
    """tqdm with a lock for this process alone, because a forked child may inherit one held."""
    from tqdm.auto import tqdm

    class Bar(tqdm):
        monitor_interval = 0

    Bar.set_lock(threading.RLock())
    return Bar
