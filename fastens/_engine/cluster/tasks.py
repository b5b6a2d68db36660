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
from fastens._engine.cluster.parcel import pack, unpack

POLL_SECONDS = 0.5
POLL_SECONDS_A_WORKER = 0.005  # The scheduler's answer grows with the cluster.
_NO_SUCH_RESOURCE = {"fastens-waiting-work": 1}


def _checked_call() -> Callable[..., Any]:
    """A function that is pickled by value, so that it also runs where fastens is missing."""

    def installed() -> str:
        package = import_module("fastens")
        for name in package.__all__:  # Threads that unpickle at once must not race to import.
            getattr(package, name)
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


def _key(function: Any) -> str:
    return f"fastens_{function.__name__}-{uuid.uuid4().hex}"


class Tasks:
    """The tasks of one run. Leaving the block cancels those that are still outstanding.

    A nested run does not `watch_workers`, since the outermost one does.
    """

    def __init__(self, cluster: Cluster, watch_workers: bool = True) -> None:
        self._watch_workers = watch_workers
        self._stand_ins: list[Any] = []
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
        for future in *self._watched, *self._stand_ins:
            future.release()

    def submit(self, function: Any, *arguments: Any, **placement: Any) -> Any:
        """A future of a module-level function's result, under a key that is never reused."""
        where = function.__module__, function.__name__
        return self._client.submit(self._call, *where, *arguments, key=_key(function), **placement)

    def send(self, value: Any) -> Any:
        """A future of a `Parcel` of the value."""
        # Data goes inside a task on purpose: the scheduler's copy outlives every worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            return self.submit(unpack, pack(value))

    def show_waiting(self, function: Any, n_calls: int) -> None:
        """Let an adaptive cluster see that this many calls of the function are yet to come.

        Each is shown as a task that no worker may run. Dask counts those as waiting work, and
        takes their duration from the real tasks of the same name.
        """
        keys = [_key(function) for _ in range(n_calls - len(self._stand_ins))]
        if keys:
            self._stand_ins += self._client.map(
                abs, range(len(keys)), key=keys, resources=_NO_SUCH_RESOURCE
            )
        while len(self._stand_ins) > n_calls:
            self._stand_ins.pop().release()

    def read_note(self, path: list[str]) -> dict[str, Any]:
        """A table in the scheduler's metadata."""
        return dict(self._ask_scheduler("get_metadata", keys=path, default={}))

    def write_note(self, path: list[str], table: dict[str, Any]) -> None:
        self._ask_scheduler("set_metadata", keys=path, value=table)

    def start(self, collection: Any) -> Any:
        """A future of a Dask collection's value."""
        return self._client.compute(collection)

    def watch(self, future: Any, description: str) -> Any:
        """Have `poll` deliver this future."""
        self._watched[future] = description
        self._client.loop.add_callback(self._fetch, future)
        return future

    async def _fetch(self, future: Any) -> None:
        # On the client's event loop, a result that was lost and is being redone delays no other.
        try:
            self._finished.put((future, await future, None))
        except BaseException as error:
            self._finished.put((future, None, error))

    def poll(self, seconds: float) -> tuple[Any, Any] | None:
        """A watched future that finishes in this time, with its value, which leaves the cluster."""
        self.workers()
        try:
            future, value, error = self._finished.get(timeout=seconds)
        except queue.Empty:
            return None
        description = self._watched.pop(future)
        future.release()
        if error is not None:
            raise self._explained(error, description)
        return (future, value) if description else None

    def result(self, future: Any, description: str) -> Any:
        """One future's value, when no other is being watched."""
        self.watch(future, description)
        while (finished := self.poll(POLL_SECONDS)) is None:
            pass
        return finished[1]

    def workers(self) -> dict[str, Any]:
        """The scheduler's recent facts about each worker, by address."""
        now = time.monotonic()
        pause = max(POLL_SECONDS, POLL_SECONDS_A_WORKER * len(self._workers))
        if not self._watch_workers or now - self._polled_at < pause:
            return self._workers
        self._polled_at = now
        self._workers = dict(self._ask_scheduler("identity", n_workers=-1)["workers"])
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

    def _ask_scheduler(self, request: str, **arguments: Any) -> Any:
        if self._client.status != "running":
            raise ConnectionError(
                f"the Dask client is {self._client.status}: it was closed or lost its scheduler"
            )
        try:
            ask = getattr(self._client.scheduler, request)
            return self._client.sync(ask, **arguments, callback_timeout=self._timeout)
        except OSError as error:
            raise ConnectionError(f"the Dask scheduler does not answer: {error!r}") from error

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
