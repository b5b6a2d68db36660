"""Checks a tree's parameters and turns them into the grower's rules."""

import math
from numbers import Real
from typing import Any, NamedTuple

from fastens._checks.limits import MAX_TREE_CHANNELS, MAX_TREE_FEATURES, MAX_TREE_ROWS
from fastens._checks.scalars import check_choice, check_int, check_real, is_int
from fastens.resampling.bags import share_of

CLASS_CRITERIA = "gini", "entropy", "log_loss"
_UNLIMITED = 2**40


class Rules(NamedTuple):
    """A tree's parameters as numbers, in the order of the kernel's `RULES`."""

    scalar: bool
    classifies: bool
    entropy: bool
    n_outputs: int
    n_channels: int
    max_depth: int
    min_split: int
    min_leaf: int
    max_features: int
    max_leaves: int
    best_first: bool
    min_weight: float  # This and `min_gain` are per unit of the tree's total weight.
    min_gain: float
    n_classes: tuple[int, ...]


def make_rules(
    tree: Any, shape: tuple[int, int], n_classes: tuple[int, ...], n_outputs: int
) -> Rules:
    """The rules for the estimator `tree` on an X of this shape. Regression has no `n_classes`."""
    n_rows, n_features = shape
    criteria = CLASS_CRITERIA if n_classes else ("squared_error",)
    entropy = check_choice("criterion", tree.criterion, criteria) in ("entropy", "log_loss")
    n_channels = sum(n_classes) or n_outputs
    check_int("the number of rows", n_rows, 1, MAX_TREE_ROWS)
    check_int("the number of features", n_features, 1, MAX_TREE_FEATURES)
    check_int("the number of classes or outputs in y", n_channels, 1, MAX_TREE_CHANNELS)
    scalar = n_classes == (2,) and not entropy if n_classes else n_outputs == 1
    min_leaf = _row_count("min_samples_leaf", tree.min_samples_leaf, 1, n_rows, "()")
    min_split = _row_count("min_samples_split", tree.min_samples_split, 2, n_rows, "(]")
    min_gain = check_real("min_impurity_decrease", tree.min_impurity_decrease, 0)
    return Rules(
        scalar=scalar,
        classifies=bool(n_classes),
        entropy=entropy,
        n_outputs=n_outputs,
        n_channels=n_channels,
        max_depth=_limit("max_depth", tree.max_depth, 1),
        min_split=max(min_split, 2 * min_leaf),
        min_leaf=min_leaf,
        max_features=feature_count(tree.max_features, n_features),
        max_leaves=_limit("max_leaf_nodes", tree.max_leaf_nodes, 2),
        best_first=tree.max_leaf_nodes is not None,
        min_weight=check_real("min_weight_fraction_leaf", tree.min_weight_fraction_leaf, 0, 0.5),
        # The Gini impurity of two classes is twice the variance that the scalar case uses.
        min_gain=min_gain * n_outputs / (2 if scalar and n_classes else 1),
        n_classes=n_classes,
    )


def _limit(name: str, value: Any, least: int) -> int:
    return _UNLIMITED if value is None else min(check_int(name, value, least), _UNLIMITED)


def _row_count(name: str, value: Any, least: int, n_rows: int, ends: str) -> int:
    if is_int(value):
        return _limit(name, value, least)
    return max(least, math.ceil(check_real(name, value, 0, 1, ends) * n_rows))


def feature_count(max_features: Any, n_features: int) -> int:
    if max_features is None:
        return n_features
    if is_int(max_features):
        return min(check_int("max_features", max_features, 1), n_features)
    if isinstance(max_features, Real):
        return share_of("max_features", max_features, n_features, n_features)
    root = check_choice("max_features", max_features, ("sqrt", "log2")) == "sqrt"
    return max(1, math.isqrt(n_features) if root else int(math.log2(n_features)))
