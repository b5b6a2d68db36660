"""Decides which of a call's nested runs gets the next free thread."""

import threading
from collections.abc import Callable, Iterator

from fastens._threads.memory import free_bytes

# What extra threads may use in all before it is worth asking how much memory is free.
SMALL_BYTES = 2**28
# The rest is left for results, for other programs and for estimates that were too low.
SHARE_OF_FREE_MEMORY = 0.5


class Shift:
    """The threads that work through one run's tasks. It starts with one, its caller's.

    The shifts of one call form a tree under one lock. A thread that works for a shift also
    counts against the limit of every shift above it, and one that only waits counts nowhere.
    """

    def __init__(self, n_tasks: int, limit: int, thread_bytes: int, parent: "Shift | None") -> None:
        self._limit, self._thread_bytes, self._parent = limit, thread_bytes, parent
        self._crew: _Crew = _Crew() if parent is None else parent._crew
        self._fresh, self._put_back = iter(range(n_tasks)), list[int]()
        self._unfinished = n_tasks
        self._own = self._busy = 1  # Threads on its own tasks, and those of nested runs as well.
        self._had_company = False
        self.over = threading.Event()

    def open(self, start_thread: Callable[[], None]) -> None:
        """Take the threads that are free now, and later any that come free."""
        with self._crew.lock:
            self._crew.shifts[self] = start_thread
        self._hire()

    def take(self, finished: bool) -> int | None:
        """The next task for a thread, which may have `finished` one."""
        with self._crew.lock:
            self._unfinished -= finished
            return self._put_back.pop() if self._put_back else next(self._fresh, None)

    def cancel(self) -> None:
        """Give out no more tasks."""
        with self._crew.lock:
            self._fresh, self._put_back, self._unfinished = iter(()), [], 0

    def put_back(self, index: int) -> bool:
        """Whether a task that ran out of memory deserves another try with fewer threads."""
        with self._crew.lock:
            if not (self._thread_bytes and self._had_company and self._unfinished > 0):
                return False
            self._crew.allowance = 0
            self._had_company = self._own > 1
            self._put_back.append(index)
            return True

    def leave(self) -> bool:
        """Free this thread for other runs, unless it is the last one and a task was put back."""
        with self._crew.lock:
            if self._own == 1 and self._put_back:
                return False
            self._own -= 1
            if not self._own:  # The last thread's place goes back to the caller.
                del self._crew.shifts[self]
                self.over.set()
                return True
            self._count(-1)
        self._hire()
        return True

    def share(self) -> int:
        """The threads for each task that is running now, if they all started a run of their own."""
        return 1 + self._free_threads() // max(1, self._own)

    def _free_threads(self) -> int:
        return min(shift._limit - shift._busy for shift in self._lineage())

    def _lineage(self) -> Iterator["Shift"]:
        yield self
        if self._parent is not None:
            yield from self._parent._lineage()

    def _count(self, step: int) -> None:
        self._crew.reserved += step * self._thread_bytes
        for shift in self._lineage():
            shift._busy += step

    def _hire(self) -> None:
        """Older runs come first, because their tasks are the larger ones."""
        hired = []
        with self._crew.lock:
            for shift, start_thread in self._crew.shifts.items():
                while (
                    shift._own < shift._unfinished
                    and shift._free_threads() > 0
                    and self._crew.affords(shift._thread_bytes)
                ):
                    shift._own += 1
                    shift._had_company = True
                    shift._count(1)
                    hired.append(start_thread)
        for start_thread in hired:
            start_thread()


class _Crew:
    """What the shifts of one call share."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.shifts: dict[Shift, Callable[[], None]] = {}  # Each with how to start a thread for it.
        self.reserved = 0  # Bytes, for all threads but the first.
        self.allowance: float | None = None

    def affords(self, n_bytes: int) -> bool:
        if self.allowance is None and self.reserved + n_bytes > SMALL_BYTES:
            self.allowance = SHARE_OF_FREE_MEMORY * free_bytes()
        return not n_bytes or self.allowance is None or self.reserved + n_bytes <= self.allowance
