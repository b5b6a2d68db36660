"""Which cluster is in use, and what the current call has already sent to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

active_cluster: ContextVar[Any] = ContextVar("fastens_cluster", default=None)

# From id(value) to (value, future). Holding the value keeps its id from being reused.
shipments: ContextVar[dict[int, tuple[Any, Any]] | None] = ContextVar(
    "fastens_shipments", default=None
)


@contextmanager
def shipped_once() -> Iterator[None]:
    """Let all runs inside share one copy of X on the cluster, and release it at the end.

    It also works as a decorator, `@shipped_once()`.
    """
    if shipments.get() is not None:
        yield
        return
    sent: dict[int, tuple[Any, Any]] = {}
    token = shipments.set(sent)
    try:
        yield
    finally:
        shipments.reset(token)
        for _, future in sent.values():
            future.release()
