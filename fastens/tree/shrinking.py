"""Pulls a tree's predictions toward its own base rate."""

from dataclasses import replace

import numpy as np

from fastens.tree.harvest import exact_class_weights
from fastens.tree.structure import Tree


def shrunk(tree: Tree, share: float) -> Tree:
    """A tree whose leaves keep this share of their distance from the mean of its training rows.

    The result is an ordinary tree, so it is saved, exported and explained like any other. Its
    own mean is the anchor because any wider one would hold rows that it must score out of bag.
    """
    if share == 1:
        return tree
    values, weights = tree.leaf_values(), tree.weights[:, None].astype(np.float64)
    mean = (values * (weights / weights.sum())).sum(axis=0)
    # Rounding must not take a mean of equal values, such as a share of 1, past them.
    values = np.clip(mean + share * (values - mean), values.min(axis=0), values.max(axis=0))
    if not tree.n_classes:
        return replace(tree, values=values)
    mixed = np.full(tree.n_leaves, -1, np.int8)
    if tree.n_classes != (2,):
        return replace(tree, values=values * weights, pure=mixed)
    totals, by_class = exact_class_weights(weights[:, 0], values[:, 1])  # For `monotonic_cst`.
    return replace(tree, values=by_class, weights=totals, pure=mixed)
