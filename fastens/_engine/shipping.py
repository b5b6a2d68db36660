"""Remembers what the current call has already sent to the cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

# From id(value) to (value, future). Holding the value keeps its id from being reused.
_shipments: ContextVar[dict[int, tuple[Any, Any]]] = ContextVar("fastens_shipments")


@contextmanager
def shipped_once() -> Iterator[None]:
    """Let all runs inside share one copy of X on the cluster, and release it at the end.

    It also works as a decorator, `@shipped_once()`.
    """
    if _shipments.get(None) is not None:
        yield
        return
    sent: dict[int, tuple[Any, Any]] = {}
    token = _shipments.set(sent)
    try:
        yield
    finally:
        _shipments.reset(token)
        for _, future in sent.values():
            future.release()
        sent.clear()  # The client's timers hold copies of this context long after the call.


def ship(value: Any, send: Callable[[], Any]) -> Any:
    """The future that holds `value`, calling `send` only if this call has not yet."""
    sent = _shipments.get()
    if id(value) not in sent:
        sent[id(value)] = value, send()
    return sent[id(value)][1]
