"""The one place where work is spread over threads or a cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastens._engine.dataset import Dataset, count_rows, take_rows
from fastens._engine.isolation import isolated, warn_once_each
from fastens._engine.shipping import active_cluster
from fastens._engine.threads import inside_task, run_on_threads, thread_count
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
) -> list[Result]:
    """`job(data, plan[i])` for every i, in order, on threads or on the active cluster.

    A run inside another run's task stays in that process and shares its threads. Warnings
    come back once each, and an exception names the `unit` and index that raised it.
    """
    threads = thread_count(n_jobs)
    cluster = None if inside_task() else active_cluster.get()
    with _progress_bar(len(plan), unit, verbose) as advance:
        if cluster is not None:
            results: list[Result] = cluster.run(job, data, plan, unit, advance)
            return results

        def task(index: int) -> Result:
            result = run_item(job, data, plan, index, unit)
            advance(1)
            return result

        return run_locally(task, len(plan), threads)


def run_item(
    job: Callable[[Dataset, Item], Result], data: Dataset, plan: Plan[Item], index: int, unit: str
) -> Result:
    try:
        return job(data, plan[index])
    except Exception as error:
        error.add_note(f"Raised by {unit} {index} of {len(plan)}, counting from 0.")
        raise


def run_locally(task: Callable[[int], Result], n_tasks: int, threads: int) -> list[Result]:
    """`task(i)` for every i, on this process's threads even when a cluster is in use."""
    with nullcontext([]) if inside_task() else isolated() as caught:
        results = run_on_threads(task, n_tasks, threads)
    warn_once_each(caught)
    return results


def row_chunks(n_rows: int, chunk_rows: int = CHUNK_ROWS) -> list[slice]:
    return [slice(start, min(start + chunk_rows, n_rows)) for start in range(0, n_rows, chunk_rows)]


def map_row_chunks(
    function: Callable[[Any], NDArray[Any]],
    X: Any,
    n_jobs: int | None = None,
    chunk_rows: int = CHUNK_ROWS,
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
    )
    return np.concatenate(parts)


@contextmanager
def _progress_bar(total: int, unit: str, verbose: int) -> Iterator[Callable[[int], Any]]:
    if not verbose or inside_task():
        yield lambda steps: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=unit) as bar:

        def advance(steps: int) -> None:
            with bar.get_lock():
                bar.update(steps)

        yield advance
