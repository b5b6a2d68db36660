"""The levels of categorical splits, in the form that kernels look them up in."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from fastens.tree.structure import Tree


def join_sets(trees: Sequence[Tree]) -> tuple[NDArray[np.int32], list[NDArray[np.int64]]]:
    """The sets of all categorical splits, as `step.py` reads them, and where each tree's start."""
    counts = np.concatenate([tree.level_counts for tree in trees], dtype=np.int64)
    levels = np.concatenate([tree.levels for tree in trees], dtype=np.int64)
    if not len(counts):
        return np.empty(0, np.int32), [counts] * len(trees)
    if counts.min() < 0 or counts.sum() != len(levels) or (levels >> 16).any():
        raise ValueError("a tree's levels are inconsistent")
    owners = np.arange(len(counts)).repeat(counts)
    n_masks = np.zeros(len(counts), np.int64)
    np.maximum.at(n_masks, owners, (levels >> 5) + 1)
    masked = n_masks <= 4 * counts + 8  # Masks are faster, but a few of many levels need many.
    sizes = np.where(masked, n_masks, counts)
    starts = np.cumsum(sizes + 1) - sizes - 1
    sets = np.zeros(starts[-1] + sizes[-1] + 1, np.int64)
    sets[starts] = np.where(masked, sizes, -sizes)
    places = np.arange(len(levels)) - (np.cumsum(counts) - counts)[owners]
    places = starts[owners] + 1 + np.where(masked[owners], levels >> 5, places)
    np.bitwise_or.at(sets, places, np.where(masked[owners], 1 << (levels & 31), levels))
    stops = list(accumulate(len(tree.level_counts) for tree in trees))
    return sets.astype(np.int32), np.split(starts, stops[:-1])
