"""What runs on a worker: a batch of a plan's items."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import sklearn
from distributed import get_worker
from distributed.worker import thread_state

from fastens._data.dataset import Dataset
from fastens._engine.cluster.loans import TaskLoan
from fastens._engine.cluster.parcel import Parcel, pack
from fastens._threads.isolation import isolated
from fastens._threads.pool import raise_if_cancelled, thread_budget

Task = Callable[[Dataset, int], Any]


def context_of(task: Task, data: Dataset) -> tuple[Task, Dataset, dict[str, Any]]:
    """All that a batch needs but X, which several runs may share."""
    return task, replace(data, X=None), sklearn.get_config()


def run_batch(
    context: Parcel, X: Parcel | None, start: int, stop: int, lender: bytes, ticket: str
) -> Any:
    """The items' results, their warnings and the seconds they took.

    `lender` is the context's key, as bytes because Dask would replace a key by its value.
    """
    started = time.perf_counter()
    task, data, config = context.value
    data = replace(data, X=None if X is None else X.value)
    values = []
    with (
        isolated() as caught,
        thread_budget(1, _Abandoned(), TaskLoan(lender.decode(), ticket, start)),
        sklearn.config_context(**config),
    ):
        for index in range(start, stop):
            raise_if_cancelled()
            values.append(task(data, index))
    return pack((values, caught, time.perf_counter() - started))


class _Abandoned:
    """Set once the client has given up the task that this thread is running."""

    def __init__(self) -> None:
        self._task = get_worker().state.tasks[thread_state.key]

    def is_set(self) -> bool:
        return bool(self._task.state == "cancelled")
