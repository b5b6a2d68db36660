"""The items of a run that nobody has started, and how long the finished ones took."""

import math
import threading
import time

# Long enough to hide a task's few milliseconds of overhead, short enough to lose or cancel.
BATCH_SECONDS = 1.0
# The scheduler handles one task at a time, so batches grow with the cluster by this much a thread.
BATCH_SECONDS_A_THREAD = 0.01
# A second batch waits at each thread, so that none idles during a round trip.
BATCHES_A_THREAD = 2


class Pending:
    """Items are taken from the front, by any thread."""

    def __init__(self, n_items: int) -> None:
        self.first, self.n_items = 0, n_items
        self._lock = threading.Lock()
        self._started = time.monotonic()
        self._n_timed, self._seconds = 0, 0.0
        self._batch_seconds = BATCH_SECONDS

    def __len__(self) -> int:
        return self.n_items - self.first

    def take(self, size: int) -> range:
        with self._lock:
            if not self.first:  # Time spent waiting for workers says nothing about the items.
                self._started = time.monotonic()
            taken = range(self.first, min(self.first + size, self.n_items))
            self.first = taken.stop
        return taken

    def record(self, n_items: int, seconds: float) -> None:
        with self._lock:
            self._n_timed += n_items
            self._seconds += seconds

    def age(self) -> float:
        """Seconds since the first item was taken."""
        return time.monotonic() - self._started

    def seconds_an_item(self) -> float:
        """Until the first one has finished, all that is known is that it takes at least this."""
        return max(1e-9, self._seconds / self._n_timed if self._n_timed else self.age())

    def batch_size(self, n_threads: int) -> int:
        """Items for one task: a second's work or more, but few enough to leave some for all."""
        self._batch_seconds = max(BATCH_SECONDS, BATCH_SECONDS_A_THREAD * n_threads)
        timely = int(self._batch_seconds / self.seconds_an_item()) if self._n_timed else 1
        return max(1, min(timely, math.ceil(len(self) / (BATCHES_A_THREAD * n_threads))))

    def batches_waiting(self) -> int:
        return min(len(self), int(len(self) * self.seconds_an_item() / self._batch_seconds))
