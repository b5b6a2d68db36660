"""Checks a tree's parameters and turns them into the grower's rules."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._checks.limits import MAX_TREE_CHANNELS, MAX_TREE_FEATURES, MAX_TREE_ROWS
from fastens._checks.scalars import check_choice, check_int, check_real, is_int
from fastens.resampling.bags import share_of
from fastens.tree.constraints import read_constraints
from fastens.tree.features import level_counts

CLASS_CRITERIA = "gini", "entropy", "log_loss"
_UNLIMITED = 2**40


@dataclass(frozen=True, eq=False)
class Rules:
    """A tree's parameters, checked and turned into numbers."""

    n_classes: tuple[int, ...]  # By output; empty for regression.
    n_outputs: int
    entropy: bool  # Whether the impurity is entropy, and not Gini's or the variance.
    random: bool  # Whether each feature gets one random cut, as in extra trees.
    max_depth: int
    min_split: int  # The fewest rows in a node that is split.
    min_leaf: int
    max_features: int  # The features drawn at each node.
    max_leaves: int
    best_first: bool  # Whether the splits that gain most are made first.
    min_weight: float  # The least share of the tree's weight in a leaf.
    min_gain: float  # The least gain of a split, times its node's share of the weight.
    max_bins: int | None
    n_levels: NDArray[np.int64]  # By feature: 0 for a number.
    directions: NDArray[np.int8]  # By feature: its monotonic constraint.

    @property
    def classifies(self) -> bool:
        return bool(self.n_classes)

    @property
    def n_channels(self) -> int:
        """The sums that describe a leaf: one for each class of each output, or each output."""
        return sum(self.n_classes) or self.n_outputs

    @property
    def scalar(self) -> bool:
        """Whether one number a row says all about the target."""
        return self.n_outputs == 1 and self.n_channels <= 2

    @property
    def is_constrained(self) -> bool:
        return bool(self.directions.any())


def make_rules(
    tree: Any,
    model: Any,
    n_rows: int,
    n_classes: tuple[int, ...] = (),
    n_outputs: int = 1,
    features: NDArray[np.intp] | None = None,
) -> Rules:
    """The rules of the estimator `tree`, for so many rows of the X that `model` has checked.

    Regression has no `n_classes`. `features` are the columns that the tree sees; None is all.
    """
    seen, n_outputs = slice(None) if features is None else features, len(n_classes) or n_outputs
    check_int("the number of rows", n_rows, 1, MAX_TREE_ROWS)
    check_int("the number of features", model.n_features_in_, 1, MAX_TREE_FEATURES)
    check_int(
        "the number of classes or outputs in y", sum(n_classes) or n_outputs, 1, MAX_TREE_CHANNELS
    )
    criteria = CLASS_CRITERIA if n_classes else ("squared_error",)
    entropy = check_choice("criterion", tree.criterion, criteria) in ("entropy", "log_loss")
    directions = read_constraints(tree.monotonic_cst, model)[seen]
    if directions.any() and (n_outputs > 1 or sum(n_classes) > 2):
        raise ValueError("monotonic_cst needs a y of one column, with numbers or two classes")
    min_leaf = row_count("min_samples_leaf", tree.min_samples_leaf, 1, n_rows, "()")
    min_split = row_count("min_samples_split", tree.min_samples_split, 2, n_rows, "(]")
    min_gain = check_real("min_impurity_decrease", tree.min_impurity_decrease, 0)
    return Rules(
        n_classes=n_classes,
        n_outputs=n_outputs,
        entropy=entropy,
        random=check_choice("splitter", tree.splitter, ("best", "random")) == "random",
        max_depth=_limit("max_depth", tree.max_depth, 1),
        min_split=max(min_split, 2 * min_leaf),
        min_leaf=min_leaf,
        max_features=feature_count(tree.max_features, len(directions)),
        max_leaves=_limit("max_leaf_nodes", tree.max_leaf_nodes, 2),
        best_first=tree.max_leaf_nodes is not None,
        min_weight=check_real("min_weight_fraction_leaf", tree.min_weight_fraction_leaf, 0, 0.5),
        # The Gini impurity of two classes is twice the variance that the scalar case uses.
        min_gain=min_gain * n_outputs / (2 if n_classes == (2,) and not entropy else 1),
        max_bins=tree.max_bins,
        n_levels=level_counts(model)[seen],
        directions=directions * (n_classes != (1,)),
    )


def _limit(name: str, value: Any, least: int) -> int:
    return _UNLIMITED if value is None else min(check_int(name, value, least), _UNLIMITED)


def row_count(name: str, value: Any, least: int, n_rows: int, ends: str) -> int:
    if is_int(value):
        return _limit(name, value, least)
    return max(least, math.ceil(check_real(name, value, 0, 1, ends) * n_rows))


def feature_count(max_features: Any, n_features: int, name: str = "max_features") -> int:
    if max_features is None:
        return n_features
    if is_int(max_features):
        return min(check_int(name, max_features, 1), n_features)
    if isinstance(max_features, Real):
        return share_of(name, max_features, n_features, n_features)
    root = check_choice(name, max_features, ("sqrt", "log2")) == "sqrt"
    return max(1, math.isqrt(n_features) if root else int(math.log2(n_features)))
