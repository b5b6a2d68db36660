"""What keeps a forked child usable. It inherits every lock, but only the thread that forked."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


def in_forked_child(reset: Callable[[], object]) -> None:
    """Call `reset` in every forked child, to drop what belonged to the parent's other threads."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=reset)


def lock_that_forks_wait_for() -> AbstractContextManager[bool]:
    """A lock for short steps that a child must not inherit half done. Make it once, at import."""
    lock = threading.RLock()
    if sys.platform != "win32":
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock


class cached_property(Generic[Value]):
    """Like the one in `functools`, which on Python 3.11 holds a lock that a child can inherit.

    Threads that race each compute the value.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
