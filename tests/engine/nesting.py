"""Runs inside runs, for tests of how they share threads."""

import threading
import time

from fastens._data.dataset import Dataset
from fastens._engine.runner import run

NOTHING = Dataset(None)


def nest(leaf, sizes, n_jobs=None, data=NOTHING, path=()):
    """Runs of these sizes, each inside the last. `leaf` gets the data and its item in each."""
    if not sizes:
        return leaf(data, path)

    def job(data, item):
        return nest(leaf, sizes[1:], n_jobs, data, (*path, item))

    return run(job, data, range(sizes[0]), n_jobs=n_jobs)


class Crowd:
    """Counts the leaves that are running at once."""

    def __init__(self):
        self.now, self.most, self.lock = 0, 0, threading.Lock()

    def __call__(self, _, path):
        with self.lock:
            self.now += 1
            self.most = max(self.most, self.now)
        time.sleep(0.002)
        with self.lock:
            self.now -= 1
        return path
