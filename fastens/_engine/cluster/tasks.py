"""Submits tasks and waits for them, watching for what would otherwise hang or confuse."""

import queue
import time
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError
from importlib import import_module
from typing import Any, Self

import dask
from distributed import KilledWorker

from fastens._engine.cluster.connection import Cluster

POLL_SECONDS = 0.5


def _checked_call() -> Callable[..., Any]:
    """A function that is pickled by value, so that it also runs where fastens is missing."""

    def installed() -> str:
        package = import_module("fastens")
        return f"{package.__version__} (source {package._version.source_digest()})"

    wanted = installed()

    def call(module: str, name: str, *arguments: Any) -> Any:
        from distributed import get_worker

        try:
            found = installed()
        except (ImportError, AttributeError) as error:
            found = f"no usable copy ({error})"
        if found != wanted:
            raise RuntimeError(
                f"the client has fastens {wanted}, but the worker at {get_worker().address} has "
                f"{found}; install the same version on every worker"
            )
        return getattr(import_module(module), name)(*arguments)

    return call


class Tasks:
    """The tasks of one run. Leaving the block cancels those that are still outstanding."""

    def __init__(self, cluster: Cluster) -> None:
        self._client = cluster.client
        self._timeout = cluster.timeout
        self._call = _checked_call()
        self._watched: dict[Any, str] = {}
        self._finished: queue.SimpleQueue[tuple[Any, Any, BaseException | None]]
        self._finished = queue.SimpleQueue()
        self._workers: dict[str, Any] = {}
        self._probed: set[str] = set()
        self._polled_at = -POLL_SECONDS
        self._staffed_at = time.monotonic()

    def __enter__(self) -> Self:
        self.workers()
        return self

    def __exit__(self, *_: object) -> None:
        for future in self._watched:
            future.release()

    def submit(self, function: Any, *arguments: Any, **placement: Any) -> Any:
        """A future of a module-level function's result, under a key that is never reused."""
        key = f"fastens_{function.__name__}-{uuid.uuid4().hex}"
        # Data goes inside a task on purpose: the scheduler's copy outlives every worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            where = function.__module__, function.__name__
            return self._client.submit(self._call, *where, *arguments, key=key, **placement)

    def start(self, collection: Any) -> Any:
        """A future of a Dask collection's value."""
        return self._client.compute(collection)

    def watch(self, future: Any, description: str) -> Any:
        """Have `next_result` deliver this future."""
        self._watched[future] = description
        self._client.loop.add_callback(self._fetch, future)
        return future

    async def _fetch(self, future: Any) -> None:
        # On the client's event loop, a result that was lost and is being redone delays no other.
        try:
            self._finished.put((future, await future, None))
        except BaseException as error:
            self._finished.put((future, None, error))

    def next_result(self) -> tuple[Any, Any]:
        """The next watched future to finish, with its value, which leaves the cluster."""
        while True:
            self.workers()
            try:
                future, value, error = self._finished.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            description = self._watched.pop(future)
            future.release()
            if error is not None:
                raise self._explained(error, description)
            if description:
                return future, value

    def result(self, future: Any, description: str) -> Any:
        """One future's value, when no other is being watched."""
        self.watch(future, description)
        return self.next_result()[1]

    def workers(self) -> dict[str, Any]:
        """The scheduler's recent facts about each worker, by address."""
        now = time.monotonic()
        if now - self._polled_at < POLL_SECONDS:
            return self._workers
        self._polled_at = now
        self._workers = self._ask_scheduler()
        for address in self._workers.keys() - self._probed:
            # A worker without fastens cannot even receive data, so no other task would report it.
            self.watch(self.submit(time.time, workers=[address], priority=1), "")
            self._probed.add(address)
        if self._workers:
            self._staffed_at = now
        elif now - self._staffed_at > self._timeout:
            running = ", ".join(filter(None, self._watched.values()))
            lost = f"; the last ones were lost during {running}" if self._probed else ""
            raise TimeoutError(
                f"the Dask cluster has had no workers for {self._timeout:g} s{lost}. Start "
                "workers, or wait longer with use_dask(..., timeout=seconds)"
            )
        return self._workers

    def await_workers(self) -> dict[str, Any]:
        """`workers`, once there are any. The waiting task makes an adaptive cluster grow."""
        while not self.workers():
            self.result(self.submit(time.time), "start-up")
            self._polled_at = -POLL_SECONDS
        return self._workers

    def _ask_scheduler(self) -> dict[str, Any]:
        if self._client.status != "running":
            raise ConnectionError(
                f"the Dask client is {self._client.status}: it was closed or lost its scheduler"
            )
        try:
            info = self._client.sync(
                self._client.scheduler.identity, n_workers=-1, callback_timeout=self._timeout
            )
        except OSError as error:
            raise ConnectionError(f"the Dask scheduler does not answer: {error!r}") from error
        return dict(info["workers"])

    def _explained(self, error: BaseException, description: str) -> BaseException:
        if isinstance(error, KilledWorker):
            explained = RuntimeError(
                f"{error.allowed_failures + 1} workers died during {description}. The usual "
                "causes are too little memory a worker and a learner that crashes the "
                "interpreter; the workers' logs tell which"
            )
            explained.__cause__ = error
            return explained
        if isinstance(error, CancelledError):
            return ConnectionError(f"the Dask cluster dropped {description}: {error}")
        return error
