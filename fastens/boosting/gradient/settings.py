"""The settings of one boosted fit, and what "auto" means for each."""

import math
from dataclasses import dataclass, replace
from typing import Any

from fastens._checks.scalars import check_bool, check_int, check_real
from fastens._data.dataset import Dataset
from fastens.boosting.checks import check_rounds
from fastens.resampling.bags import bag_size
from fastens.resampling.pilot_blocks import ALL_ROWS, GIVEN, HELD_OUT, Settled, is_auto
from fastens.tree.bins import MAX_BINS
from fastens.tree.rules import feature_count, row_count

MAX_LEAVES = 2**16  # A row's leaf is stored in two bytes.

# What a setting that is left at "auto" becomes, unless `recipe.py` chooses it. These are
# LightGBM's defaults.
DEFAULTS: dict[str, Any] = {
    "n_estimators": 100,
    "learning_rate": 0.1,
    "max_leaf_nodes": 31,
    "min_samples_leaf": 20,
    "l2_regularization": 0.0,
    "max_features": None,
    "max_samples": None,
    "random_thresholds": False,
    "n_iter_no_change": 20,
}
# What each level of a large category takes from a split's gain, in gains of one cut of noise.
# Cutting normal noise at its middle explains this share of its variance.
LEVEL_TOLL = 2 / math.pi


@dataclass(frozen=True)
class Settings:
    """Checked values. Fields with defaults that `checked` leaves alone serve other recipes."""

    n_estimators: int
    learning_rate: float
    max_leaf_nodes: int
    max_depth: int
    min_samples_leaf: int
    max_bins: int = MAX_BINS
    l2_regularization: float = 0.0
    max_features: int | None = None  # Searched at each split, among those of the tree.
    max_features_per_tree: int | None = None
    max_samples: Any = None  # As `bag_size` reads it.
    random_thresholds: bool = False
    n_iter_no_change: int | None = None
    sequential: bool = True  # Whether spans, if there are any, make the bags sequential.
    min_level_rows: int = 10  # A category with fewer rows in a node counts there as average.
    level_toll: float = 0.0  # See `LEVEL_TOLL`.
    newton: bool = True  # Without it, the log loss is given a curvature of 1.
    step_scale: float = 1.0  # Multiplies the learning rate.
    shrinkage: float = 1.0  # Multiplies the finished trees' values.
    bag_rule: str = GIVEN


def left_alone(model: Any) -> set[str]:
    """The names of the settings that the user left at "auto"."""
    return {name for name in DEFAULTS if is_auto(getattr(model, name))}


def resolve(model: Any, data: Dataset) -> Settings:
    """A `GradientBoosting` model's settings for this data."""
    given = model.get_params(deep=False) | {name: DEFAULTS[name] for name in left_alone(model)}
    n_features, patience = data.X.shape[1], given["n_iter_no_change"]
    per_tree = feature_count(given["max_features_per_tree"], n_features, "max_features_per_tree")
    return replace(
        tree_settings(given, data),
        **_bag_settings(model.max_samples, data),
        l2_regularization=check_real("l2_regularization", given["l2_regularization"], 0),
        max_features=feature_count(given["max_features"], per_tree),
        max_features_per_tree=per_tree,
        level_toll=LEVEL_TOLL,
        random_thresholds=check_bool("random_thresholds", given["random_thresholds"]),
        n_iter_no_change=None if patience is None else check_int("n_iter_no_change", patience, 1),
    )


def _bag_settings(wanted: Any, data: Dataset) -> dict[str, Any]:
    if is_auto(wanted):
        return {"bag_rule": ALL_ROWS}
    if isinstance(wanted, Settled):
        settings = {"max_samples": wanted.size, "shrinkage": wanted.shrinkage}
        return settings | {"sequential": False, "bag_rule": HELD_OUT}
    bag_size(wanted, len(data), data.weights, data.spans, data.spans is not None)
    return {"max_samples": wanted}


def check_trees_can_split(settings: Settings, data: Dataset) -> None:
    """Raise if the bags are too small for two leaves. The model would be a constant.

    Without spans or bags, few rows are allowed to give a constant, as they do in LightGBM.
    """
    n_rows = bag_size(None, len(data), data.weights, None, False)
    size = min(bag_size(settings.max_samples, len(data), data.weights, data.spans, True), n_rows)
    leaf = settings.min_samples_leaf
    if size < 2 * leaf and n_rows > 1 and (data.spans is not None or size < n_rows):
        raise ValueError(
            f"no tree can split: bags of {size:,} draws hold fewer than the {2 * leaf:,} rows that "
            f"a split needs with min_samples_leaf={leaf:,}; lower that, or raise max_samples"
        )


def tree_settings(given: dict[str, Any], data: Dataset) -> Settings:
    """The rounds and the size of their trees, which `TreeBoost` has too."""
    depth, leaves = given["max_depth"], given.get("max_leaf_nodes")
    depth = MAX_LEAVES if depth is None else min(check_int("max_depth", depth, 1), MAX_LEAVES)
    leaves = MAX_LEAVES if leaves is None else check_int("max_leaf_nodes", leaves, 2, MAX_LEAVES)
    n_rows = bag_size(None, len(data), data.weights, None, False)
    return Settings(
        *check_rounds(given["n_estimators"], given["learning_rate"]),
        max_leaf_nodes=min(leaves, 2 ** min(depth, int(math.log2(MAX_LEAVES)))),
        max_depth=depth,
        min_samples_leaf=row_count("min_samples_leaf", given["min_samples_leaf"], 1, n_rows, "()"),
        max_bins=check_int("max_bins", given["max_bins"], 2, MAX_BINS),
    )
