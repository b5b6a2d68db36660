"""The walk-forward score."""

from itertools import pairwise

import numpy as np

from fastens import Spans

BLOCK_STARTS = 0.46, 0.64, 0.82  # As shares of the history.


def blocks(task):
    """Masks of training and test rows. Training labels end before the test block starts."""
    edges = [*np.quantile(task.start, BLOCK_STARTS), np.inf]
    for first, last in pairwise(edges):
        yield task.end < first, (first <= task.start) & (task.start < last)


def skill(forecaster, task, seed):
    """One minus the squared error over that of the training mean. Below 0 a constant is better."""
    errors = np.zeros(2)
    for past, test in blocks(task):
        spans = Spans(task.start[past], task.end[past])
        forecast = forecaster(task.X[past], task.y[past], spans, task.X[test], seed)
        if task.y.dtype.kind == "i":
            forecast = np.clip(forecast, 0, 1)
        errors += [
            np.square(task.y[test] - guess).sum() for guess in (forecast, task.y[past].mean())
        ]
    return float(1 - errors[0] / errors[1])
