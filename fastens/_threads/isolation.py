"""Guards the process-wide state that concurrent fits share: BLAS threads and warnings."""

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

Caught = list[tuple[type[Warning], str]]

_caught: ContextVar[Caught | None] = ContextVar("fastens_caught_warnings", default=None)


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


def one_native_thread() -> Any:
    """Hold BLAS and OpenMP to one thread. For OpenMP and MKL this binds the calling thread only."""
    return _pools(len(sys.modules)).limit(limits=1)


def warn_once_each(caught: Caught) -> None:
    """Repeat collected warnings once each. All convergence warnings count as one."""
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
        self._lock = threading.Lock()
        self._runs = 0
        self._undo = ExitStack()

    def enter(self) -> None:
        with self._lock:
            if self._runs == 0:
                self._undo.enter_context(_process_wide_limit())
                self._undo.enter_context(warnings.catch_warnings())
                warnings.simplefilter("always", append=True)
                warnings.showwarning = _collecting(warnings.showwarning)
            self._runs += 1

    def leave(self) -> None:
        with self._lock:
            self._runs -= 1
            if self._runs == 0:
                self._undo.close()


@contextmanager
def _process_wide_limit() -> Iterator[None]:
    """OpenBLAS's limit, kept by a thread of its own: only the thread that set it can lift it."""
    limited, over = threading.Event(), threading.Event()
    pools = _pools(len(sys.modules))

    def keep() -> None:
        with pools.limit(limits=1):
            limited.set()
            over.wait()

    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        limited.wait()
        yield
    finally:
        over.set()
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
