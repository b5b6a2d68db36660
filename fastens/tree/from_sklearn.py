"""Reads fitted scikit-learn trees into ours, through the documented arrays of `tree_`."""

from typing import Any

import numpy as np

from fastens.tree.structure import Tree


def tree_from_sklearn(fitted: Any) -> Tree:
    """A tree that predicts the same for float32 values of X. It keeps no impurities."""
    if np.any(getattr(fitted, "is_categorical_", None)):
        raise TypeError("scikit-learn's splits on categories cannot be read; use a fastens forest")
    nodes = fitted.tree_
    inner = nodes.children_left >= 0
    leaves = ~inner
    # Children follow their parents in both layouts, so splits and leaves keep their order.
    numbers = np.where(inner, np.cumsum(inner) - 1, -np.cumsum(leaves))
    children = np.column_stack([nodes.children_left[inner], nodes.children_right[inner]])
    used = np.arange(nodes.max_n_classes) < nodes.n_classes[:, None]
    values, weights = nodes.value[leaves][:, used], nodes.weighted_n_node_samples[leaves]
    n_classes = tuple(nodes.n_classes.tolist()) if hasattr(fitted, "classes_") else ()
    return Tree(
        links=numbers[np.append(0, children)],
        features=nodes.feature[inner],
        thresholds=nodes.threshold[inner],
        missing_left=nodes.missing_go_to_left[inner].astype(bool),
        n_rows=nodes.n_node_samples[leaves],
        weights=weights,
        pure=np.full(len(weights), -1, np.int8),
        values=values * weights[:, None] if n_classes else values,
        variances=np.zeros(0 if n_classes else len(weights)),
        n_classes=n_classes,
    )
