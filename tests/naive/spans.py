"""Textbook definitions on a dense bars x labels matrix."""

import numpy as np


def indicator_matrix(start, end, bars):
    bars = np.asarray(bars)[:, None]
    return ((bars >= np.asarray(start)) & (bars <= np.asarray(end))).astype(float)


def uniqueness(matrix):
    concurrency = np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    return (matrix / concurrency).sum(axis=0) / matrix.sum(axis=0)


def return_weights(matrix, prices):
    """`prices` is one column for all labels, or one column a label."""
    logs = np.log(prices).reshape(len(matrix), -1)
    returns = np.diff(logs, axis=0, prepend=logs[:1])
    concurrency = np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    weights = np.abs((matrix * returns / concurrency).sum(axis=0))
    return weights / weights.mean()


def draw_probabilities(matrix, drawn):
    counts = matrix @ np.bincount(np.asarray(drawn, int), minlength=matrix.shape[1])
    weights = (1 / (1 + counts)) @ matrix / matrix.sum(axis=0)
    return weights / weights.sum()


def overlaps(start, end, held_out, embargo=0):
    return np.array(
        [
            any(start[i] <= end[j] + embargo and start[j] <= end[i] for j in held_out)
            for i in range(len(start))
        ]
    )
