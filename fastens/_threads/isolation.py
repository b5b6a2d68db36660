"""Guards the process-wide state that concurrent fits share: BLAS threads and warnings."""

import queue
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

from fastens._threads.forks import in_forked_child, lock_that_forks_wait_for

Caught = list[tuple[type[Warning], str]]

_caught: ContextVar[Caught | None] = ContextVar("fastens_caught_warnings", default=None)

# Finding the native libraries and setting their limits takes locks in the loader and in BLAS.
_native_lock = lock_that_forks_wait_for()
# This one is taken first. A fork takes locks newest first, so it has to be made second.
_state_lock = lock_that_forks_wait_for()


@contextmanager
def isolated() -> Iterator[Caught]:
    """Hold BLAS to one thread, and collect the warnings of this context and its threads.

    One BLAS thread avoids oversubscription and makes results independent of `n_jobs`.
    """
    caught: Caught = []
    token = _caught.set(caught)
    _PROCESS.enter()
    try:
        with one_native_thread():
            yield caught
    finally:
        _PROCESS.leave()
        _caught.reset(token)


@contextmanager
def one_native_thread() -> Iterator[Any]:
    """Hold BLAS and OpenMP to one thread. For OpenMP and MKL this binds the calling thread only."""
    undo = ExitStack()
    with _native_lock:
        limits = undo.enter_context(_pools(len(sys.modules)).limit(limits=1))
    try:
        yield limits
    finally:
        with _native_lock:
            undo.close()


def warn_once_each(caught: Caught) -> None:
    """Repeat collected warnings once each. All convergence warnings count as one."""
    if (outer := _caught.get()) is not None:  # The enclosing run will repeat them.
        outer += caught
        return
    first_text: dict[Any, str] = {}
    counts: Counter[tuple[type[Warning], str | None]] = Counter()
    for category, text in caught:
        key = category, None if issubclass(category, ConvergenceWarning) else text
        first_text.setdefault(key, text)
        counts[key] += 1
    for key, count in counts.items():
        suffix = f" (raised {count} times)" if count > 1 else ""
        # Some categories have constructors of their own, which a message does not fit.
        warnings.warn(key[0].__new__(key[0], first_text[key] + suffix), stacklevel=4)


@lru_cache(maxsize=1)
def _pools(n_modules: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so look again only after an import."""
    return ThreadpoolController()


class _ProcessState:
    """Set by the first run to start and restored by the last to end, in whichever threads."""

    def __init__(self) -> None:
        self._runs = 0
        self._undo = ExitStack()
        in_forked_child(self._forget_other_threads)

    def enter(self) -> None:
        with _state_lock:
            if self._runs == 0:
                self._undo.enter_context(_process_wide_limit())
                self._undo.enter_context(warnings.catch_warnings())
                warnings.simplefilter("always", append=True)
                warnings.showwarning = _collecting(warnings.showwarning)
            self._runs += 1

    def leave(self) -> None:
        with _state_lock:
            self._runs -= 1
            if self._runs == 0:
                self._undo.close()

    def _forget_other_threads(self) -> None:
        if _caught.get() is None:  # The thread that forked is in no run, so the child has none.
            self._runs = 0
            self._undo.close()


@contextmanager
def _process_wide_limit() -> Iterator[None]:
    """OpenBLAS's limit, kept by a thread of its own: only the thread that set it can lift it."""
    limited: queue.SimpleQueue[Any] = queue.SimpleQueue()
    over: queue.SimpleQueue[None] = queue.SimpleQueue()  # Unlike an Event, `put` takes no lock.

    def keep() -> None:
        with one_native_thread() as limits:
            limited.put(limits)
            over.get()

    with _native_lock:
        _pools(len(sys.modules))  # Any failure to find the libraries is raised in this thread.
    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        limits = limited.get()
        yield
        if not keeper.is_alive():  # This is a forked child, where the keeper does not exist.
            limits.__exit__(None, None, None)
    finally:
        over.put(None)
        keeper.join()


def _collecting(show: Any) -> Any:
    def collect_or_show(message: Any, category: type[Warning], *where: Any) -> None:
        caught = _caught.get()
        if caught is None:
            show(message, category, *where)
        else:
            caught.append((category, str(message)))

    return collect_or_show


_PROCESS = _ProcessState()
