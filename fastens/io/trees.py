"""Trees as one set of arrays, and the checks that make such arrays safe for kernels."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._checks.limits import MAX_TREE_CHANNELS, MAX_TREE_FEATURES, MAX_TREE_TARGET
from fastens.io.archive import Arrays, require
from fastens.tree.leaf_targets import LeafTargets
from fastens.tree.structure import Tree

# Each of a tree's arrays, with the kinds of dtype that it may have.
_KINDS = {
    "links": "i",
    "features": "iu",
    "thresholds": "f",
    "missing_left": "b",
    "n_rows": "iu",
    "weights": "iuf",
    "pure": "i",
    "values": "iuf",
    "variances": "f",
    "level_counts": "iu",
    "levels": "iu",
}
_BY_TREE = {"n_leaves": "i", "entropy": "b", "needs_float64": "b"}


def are_alike(trees: Sequence[Tree]) -> bool:
    return len({(tree.n_classes, tree.values.shape[1]) for tree in trees}) == 1


def join_trees(trees: Sequence[Tree]) -> dict[str, Any]:
    """The arrays of trees that `are_alike`, end to end, and their `n_classes`."""
    joined = {name: np.concatenate([getattr(tree, name) for tree in trees]) for name in _KINDS}
    joined |= {name: np.array([getattr(tree, name) for tree in trees]) for name in _BY_TREE}
    for name in "links", "features", "n_rows":
        largest = int(np.abs(joined[name], dtype=np.int64).max(initial=0))
        joined[name] = joined[name].astype(np.min_scalar_type(-largest - 1))
    return joined | {"n_classes": list(map(int, trees[0].n_classes))}


def split_trees(joined: Mapping[str, Any]) -> list[Tree]:
    """Undo `join_trees`. Raises a ValueError unless the arrays describe well-formed trees."""
    arrays = {name: _typed(joined, name, kinds) for name, kinds in (_KINDS | _BY_TREE).items()}
    n_classes, pure = tuple(joined["n_classes"]), arrays["pure"]
    require(all(type(count) is int and count > 0 for count in n_classes), "n_classes")
    n_leaves = arrays["n_leaves"].astype(np.int64)
    require(len(n_leaves) > 0 and _within(n_leaves, 1, len(pure)), "n_leaves")
    require(n_leaves.sum() == len(pure), "pure")
    n_mixed = np.add.reduceat(pure < 0, np.cumsum(n_leaves) - n_leaves, dtype=np.int64)
    sizes = dict.fromkeys(("features", "thresholds", "missing_left"), n_leaves - 1)
    sizes |= dict.fromkeys(("n_rows", "weights", "pure"), n_leaves)
    sizes |= {"links": 2 * n_leaves - 1, "values": n_mixed, "variances": n_leaves * (not n_classes)}
    for name, lengths in sizes.items():
        require(len(arrays[name]) == lengths.sum(), name)
    require(len(arrays["entropy"]) == len(arrays["needs_float64"]) == len(n_leaves), "n_leaves")
    _check_numbers(arrays, n_classes)
    _check_links(arrays["links"], n_leaves)
    sizes |= _check_levels(arrays, n_leaves - 1)
    parts = {name: split_array(arrays[name], sizes[name]) for name in _KINDS}
    parts |= {name: arrays[name].tolist() for name in ("entropy", "needs_float64")}
    trees = [object.__new__(Tree) for _ in range(len(n_leaves))]
    for tree, own in zip(trees, zip(*parts.values(), strict=True), strict=True):
        # The constructor would take most of a load, only to make read-only arrays read-only.
        vars(tree).update(zip(parts, own, strict=True), n_classes=n_classes)
    return trees


def join_targets(trees: Sequence[Tree], targets: Sequence[LeafTargets]) -> Arrays:
    """The trees' samples end to end. Their means are left out if they are the trees' values."""
    joined = {
        name: np.concatenate([getattr(each, name) for each in targets])
        for name in ("counts", "samples", "means")
    }
    if np.array_equal(joined["means"], np.concatenate([tree.values for tree in trees])):
        del joined["means"]
    return joined


def split_targets(trees: Sequence[Tree], joined: Mapping[str, Any]) -> list[LeafTargets]:
    n_leaves, width = np.array([tree.n_leaves for tree in trees]), trees[0].values.shape[1]
    counts, samples = _typed(joined, "counts", "u"), _typed(joined, "samples", "f")
    require(not trees[0].n_classes and counts.itemsize <= 2, "counts")
    require(len(counts) == n_leaves.sum(), "counts")
    n_samples = np.add.reduceat(counts, np.cumsum(n_leaves) - n_leaves, dtype=np.int64)
    require(samples.shape == (n_samples.sum(), width) and _are_targets(samples), "samples")
    means = [tree.values for tree in trees]
    if "means" in joined:
        given = _typed(joined, "means", "f")
        require(given.shape == (len(counts), width) and _are_targets(given), "means")
        means = split_array(given, n_leaves)
    return list(
        map(LeafTargets, split_array(counts, n_leaves), split_array(samples, n_samples), means)
    )


def check_splits(trees: Sequence[Tree], n_features: int, n_levels: Mapping[int, int]) -> None:
    """Raise unless the trees split these columns. `n_levels` has the categorical ones."""
    features = np.concatenate([tree.features for tree in trees], dtype=np.int64, casting="unsafe")
    require(features.max(initial=0) < n_features <= MAX_TREE_FEATURES, "features")
    categorical = np.isnan(np.concatenate([tree.thresholds for tree in trees]))
    if not (n_levels or categorical.any()):
        return
    available = np.zeros(n_features, np.int64)
    available[list(n_levels)] = list(n_levels.values())
    require(np.array_equal(categorical, available[features] > 0), "thresholds")
    counts = np.concatenate([tree.level_counts for tree in trees]).astype(np.int64)
    levels = np.concatenate([tree.levels for tree in trees])
    require((levels < available[features[categorical]].repeat(counts)).all(), "levels")


def _typed(joined: Mapping[str, Any], name: str, kinds: str) -> NDArray[Any]:
    array, n_axes = joined[name], 1 + (name in ("values", "samples", "means"))
    require(type(array) is np.ndarray and array.dtype.kind in kinds and array.ndim == n_axes, name)
    dtype = array.dtype.newbyteorder("=")
    if dtype.kind == "f" and not (name == "variances" and dtype == np.float32):
        dtype = np.dtype(np.float64)
    array = np.require(array, dtype, ["C", "A"]).view()
    array.setflags(write=False)
    return array


def split_array(array: NDArray[Any], sizes: NDArray[np.int64]) -> list[Any]:
    if not len(array):
        return [array] * len(sizes)
    stops = list(accumulate(sizes.tolist()))
    return [array[start:stop] for start, stop in zip([0, *stops], stops, strict=False)]


def _within(values: NDArray[Any], low: float, high: float) -> bool:
    return not values.size or low <= values.min().item() <= values.max().item() <= high


def _are_targets(values: NDArray[Any]) -> bool:
    """Rounding may take a mean of the largest targets a little past them."""
    return _within(values, -2 * MAX_TREE_TARGET, 2 * MAX_TREE_TARGET)


def _check_numbers(arrays: Arrays, n_classes: tuple[int, ...]) -> None:
    values, weights, pure = arrays["values"], arrays["weights"], arrays["pure"]
    require(_within(arrays["features"], 0, MAX_TREE_FEATURES - 1), "features")
    require(not arrays["missing_left"][arrays["thresholds"] == np.inf].any(), "thresholds")
    require(_within(arrays["n_rows"], 1, 2**31), "n_rows")
    require(_within(weights, 1e-300, 1e300), "weights")
    require(_within(pure, -1, n_classes[0] - 1 if len(n_classes) == 1 else -1), "pure")
    require(_within(arrays["variances"], 0, np.inf), "variances")
    require(0 < values.shape[1] <= MAX_TREE_CHANNELS and _are_targets(values), "values")
    if n_classes:
        require(values.shape[1] == sum(n_classes), "values")
        totals = np.add.reduceat(values, np.cumsum((0, *n_classes[:-1])), axis=1, dtype=np.float64)
        require((values >= 0).all() and np.allclose(totals / weights[pure < 0, None], 1), "values")


def _check_links(links: NDArray[Any], n_leaves: NDArray[np.int64]) -> None:
    """Every split and leaf is used once, and children follow parents, so every path ends."""
    n_nodes, links = 2 * n_leaves - 1, links.astype(np.int64)
    roots, own = (np.cumsum(n_nodes) - n_nodes).repeat(n_nodes), n_leaves.repeat(n_nodes)
    require(((links >= -own) & (links < own - 1)).all(), "links")
    require(np.bincount(roots + own + links, minlength=len(links)).all(), "links")
    require(((links < 0) | (roots + 2 * links >= np.arange(len(links)))).all(), "links")


def _check_levels(arrays: Arrays, n_splits: NDArray[np.int64]) -> dict[str, NDArray[np.int64]]:
    """Check the categorical splits, and return how many counts and levels each tree has."""
    categorical = np.flatnonzero(np.isnan(arrays["thresholds"]))
    counts, levels = arrays["level_counts"].astype(np.int64), arrays["levels"].astype(np.int64)
    require(len(counts) == len(categorical), "thresholds")
    require(_within(counts, 0, 2**16), "level_counts")
    require(counts.sum() == len(levels) and _within(levels, 0, 2**16 - 1), "levels")
    owners = np.arange(len(counts)).repeat(counts)
    require((np.diff(owners << 16 | levels) > 0).all(), "levels")
    trees = np.searchsorted(np.cumsum(n_splits), categorical, "right")
    return {
        "level_counts": np.bincount(trees, minlength=len(n_splits)),
        "levels": np.bincount(trees[owners], minlength=len(n_splits)),
    }
