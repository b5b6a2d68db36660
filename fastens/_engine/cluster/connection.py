"""`use_dask`, and the cluster that a call should run on."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from fastens._checks.scalars import check_real
from fastens._threads.forks import in_forked_child
from fastens._threads.pool import inside_task

CONNECT_SECONDS = 10.0
WORKER_SECONDS = 30.0


@dataclass(frozen=True)
class Cluster:
    """A client, and how long to wait while it has no workers."""

    client: Any
    timeout: float = WORKER_SECONDS


_active: ContextVar[Cluster | None] = ContextVar("fastens_cluster", default=None)
# A client does not survive a fork, so a child works locally.
in_forked_child(lambda: _active.set(None))


@contextmanager
def use_dask(client_or_address: Any, *, timeout: float = WORKER_SECONDS) -> Iterator[Any]:
    """Run the ensembles, studies and large predictions inside this block on a Dask cluster.

    Results are identical to local ones. The block applies to the thread that enters it.

    Parameters
    ----------
    client_or_address : distributed.Client, cluster or str
        A client is left open. For a cluster or a scheduler's address, a client is opened here
        and closed at the end.
    timeout : float
        Seconds to wait while the cluster has no workers. Raise it for batch queues.

    Yields
    ------
    distributed.Client

    Examples
    --------
    >>> from distributed import LocalCluster
    >>> from sklearn.linear_model import Ridge
    >>> from fastens import BaggingRegressor, use_dask
    >>> model = BaggingRegressor(Ridge(), 4, random_state=0)
    >>> with LocalCluster(n_workers=2) as cluster, use_dask(cluster):  # doctest: +SKIP
    ...     model.fit([[0], [1], [2]], [0, 1, 2])
    """
    from distributed import Client

    timeout = check_real("timeout", timeout, 0, ends="(]")
    with ExitStack() as stack:
        client = client_or_address
        if isinstance(client, str) or hasattr(client, "scheduler_address"):
            try:
                client = Client(client, timeout=min(timeout, CONNECT_SECONDS), set_as_default=False)
            except OSError as error:
                raise ConnectionError(
                    f"cannot reach a Dask scheduler at {client_or_address}: {error}"
                ) from error
            stack.enter_context(client)
        elif not isinstance(client, Client):
            raise TypeError(
                f"use_dask takes a Client, a cluster or a scheduler's address, got {client!r}"
            )
        if client.asynchronous:
            raise ValueError("use_dask needs a Client made with asynchronous=False")
        stack.callback(_active.reset, _active.set(Cluster(client, timeout)))
        yield client


def current_cluster(for_collection: bool = False) -> Cluster | None:
    """The cluster of `use_dask`, or for a Dask collection the default client's, if any."""
    if inside_task():
        return None
    cluster = _active.get()
    if cluster is None and for_collection and "distributed" in sys.modules:
        try:
            return Cluster(sys.modules["distributed"].default_client())
        except ValueError:  # There is no default client.
            return None
    return cluster
