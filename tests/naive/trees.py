"""Exhaustive split search and row-by-row prediction, straight from the definitions."""

import numpy as np


def impurity(y, weights, criterion):
    """The mean over y's columns."""
    by_output = []
    for column in y.reshape(len(y), -1).T:
        if criterion == "squared_error":
            mean = np.average(column, weights=weights)
            by_output.append(np.average((column - mean) ** 2, weights=weights))
            continue
        shares = np.array([weights[column == c].sum() for c in np.unique(column)]) / weights.sum()
        gini, entropy = 1 - (shares**2).sum(), -(shares * np.log2(shares)).sum()
        by_output.append(gini if criterion == "gini" else entropy)
    return np.mean(by_output)


def gain(y, weights, left, criterion):
    sides = (weights[s].sum() * impurity(y[s], weights[s], criterion) for s in (left, ~left))
    return impurity(y, weights, criterion) - sum(sides) / weights.sum()


def best_gain(X, y, weights, criterion, min_rows=1, min_weight=0.0):
    """Over every feature, threshold and side for NaN; None if no split is allowed."""
    gains = []
    for column in X.T:
        missing = np.isnan(column)
        for value in np.unique(column[~missing]):
            for left in [column <= value, (column <= value) | missing][: 1 + missing.any()]:
                sides = left, ~left
                if all(s.sum() >= min_rows and weights[s].sum() >= min_weight for s in sides):
                    gains.append(gain(y, weights, left, criterion))
    return max(gains, default=None)


def goes_left(nodes, node, X):
    """For a tree in scikit-learn's layout, compared in float64."""
    values = X[:, nodes.feature[node]].astype(float)
    return (
        np.where(np.isnan(values), nodes.missing_go_to_left[node], values <= nodes.threshold[node])
        > 0
    )


def visit(nodes, X, node=0, rows=None):
    """Each node, with the rows of X that reach it."""
    rows = np.arange(len(X)) if rows is None else rows
    yield node, rows
    if nodes.children_left[node] >= 0:
        left = goes_left(nodes, node, X[rows])
        yield from visit(nodes, X, nodes.children_left[node], rows[left])
        yield from visit(nodes, X, nodes.children_right[node], rows[~left])


def leaves(nodes, X):
    reached = np.empty(len(X), int)
    for node, rows in visit(nodes, X):
        reached[rows] = node
    return reached


def best_subset_gain(levels, y, weights):
    """The largest fall in variance over every way to part the levels 0, 1, 2, ... in two."""
    subsets = range(1, 2 ** levels.max())
    return max(gain(y, weights, (subset >> levels) & 1 == 1, "squared_error") for subset in subsets)
