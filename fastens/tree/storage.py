"""Trees as one set of arrays, and the checks that make such arrays safe for kernels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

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


def join_trees(trees: Sequence[Tree]) -> dict[str, NDArray[Any]]:
    joined = {name: np.concatenate([getattr(tree, name) for tree in trees]) for name in _KINDS}
    return joined | {name: np.array([getattr(tree, name) for tree in trees]) for name in _BY_TREE}


def split_trees(
    joined: Mapping[str, NDArray[Any]],
    n_levels: NDArray[np.int64],
    n_classes: tuple[int, ...],
    n_outputs: int,
) -> list[Tree]:
    """Undo `join_trees`. Raises a ValueError unless the arrays describe well-formed trees.

    `n_levels` has an entry for each feature, which is 0 for a number.
    """
    arrays = {
        name: _typed(joined[name], name, kinds) for name, kinds in (_KINDS | _BY_TREE).items()
    }
    n_leaves, pure = arrays["n_leaves"].astype(np.int64), arrays["pure"]
    require(len(n_leaves) > 0 and _within(n_leaves, 1, len(pure)), "n_leaves")
    require(n_leaves.sum() == len(pure), "pure")
    n_mixed = np.add.reduceat(pure < 0, np.cumsum(n_leaves) - n_leaves, dtype=np.int64)
    sizes = dict.fromkeys(("features", "thresholds", "missing_left"), n_leaves - 1)
    sizes |= dict.fromkeys(("n_rows", "weights", "pure"), n_leaves)
    sizes |= {"links": 2 * n_leaves - 1, "values": n_mixed, "variances": n_leaves * (not n_classes)}
    for name, lengths in sizes.items():
        require(len(arrays[name]) == lengths.sum(), name)
    require(len(arrays["entropy"]) == len(arrays["needs_float64"]) == len(n_leaves), "n_leaves")
    _check_numbers(arrays, len(n_levels), n_classes, n_outputs)
    sizes |= _check_levels(arrays, n_levels, n_leaves - 1)
    parts: dict[str, Any] = {
        name: np.split(arrays[name], np.cumsum(sizes[name])[:-1]) for name in _KINDS
    }
    parts |= {name: arrays[name].tolist() for name in ("entropy", "needs_float64")}
    trees = [
        Tree(n_classes=n_classes, **{name: part[index] for name, part in parts.items()})
        for index in range(len(n_leaves))
    ]
    for tree in trees:
        _check_links(tree.links.astype(np.int64))
    return trees


def require(condition: Any, name: str) -> None:
    if not condition:
        raise ValueError(f"its {name} entry is inconsistent")


def _typed(array: NDArray[Any], name: str, kinds: str) -> NDArray[Any]:
    require(array.dtype.kind in kinds and array.ndim == 1 + (name == "values"), name)
    native = np.float64 if array.dtype.kind == "f" else array.dtype.newbyteorder("=")
    return array.astype(native, order="C", copy=False)


def _within(values: NDArray[Any], low: float, high: float) -> bool:
    return bool(((values >= low) & (values <= high)).all())


def _check_numbers(
    arrays: Mapping[str, NDArray[Any]], n_features: int, n_classes: tuple[int, ...], n_outputs: int
) -> None:
    values, weights, pure = arrays["values"], arrays["weights"], arrays["pure"]
    require(_within(arrays["features"], 0, n_features - 1), "features")
    require(_within(arrays["n_rows"], 1, 2**31), "n_rows")
    require(_within(weights, 1e-300, 1e300), "weights")
    require(_within(pure, -1, n_classes[0] - 1 if len(n_classes) == 1 else -1), "pure")
    require(_within(arrays["variances"], 0, np.inf), "variances")
    require(
        values.shape[1] == (sum(n_classes) or n_outputs) and np.isfinite(values).all(), "values"
    )
    if n_classes:
        totals = np.add.reduceat(values, np.cumsum((0, *n_classes[:-1])), axis=1, dtype=np.float64)
        require((values >= 0).all() and np.allclose(totals / weights[pure < 0, None], 1), "values")


def _check_levels(
    arrays: Mapping[str, NDArray[Any]], n_levels: NDArray[np.int64], n_splits: NDArray[np.int64]
) -> dict[str, NDArray[np.int64]]:
    """Check the categorical splits, and return how many counts and levels each tree has."""
    thresholds, available = arrays["thresholds"], n_levels[arrays["features"]]
    categorical = np.isnan(thresholds)
    require(np.array_equal(categorical, available > 0), "thresholds")
    require(not arrays["missing_left"][thresholds == np.inf].any(), "thresholds")
    counts, levels = arrays["level_counts"].astype(np.int64), arrays["levels"].astype(np.int64)
    require(len(counts) == categorical.sum() and _within(counts, 0, 2**16), "level_counts")
    require(counts.sum() == len(levels), "levels")
    owners = np.arange(len(counts)).repeat(counts)
    require(((levels >= 0) & (levels < available[categorical][owners])).all(), "levels")
    require((np.diff(owners << 16 | levels) > 0).all(), "levels")
    trees = np.arange(len(n_splits)).repeat(n_splits)[categorical]
    return {
        "level_counts": np.bincount(trees, minlength=len(n_splits)),
        "levels": np.bincount(trees[owners], minlength=len(n_splits)),
    }


def _check_links(links: NDArray[np.int64]) -> None:
    """Every split and leaf is used once, and children follow parents, so every path ends."""
    n_splits = len(links) // 2
    require(np.array_equal(np.sort(links), np.arange(-n_splits - 1, n_splits)), "links")
    inner = np.flatnonzero(links >= 0)
    require((2 * links[inner] + 1 > inner).all(), "links")
