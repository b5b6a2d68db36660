"""Grows trees on binned features, reusing each thread's buffers from one tree to the next."""

import math
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._checks.limits import MAX_TREE_TARGET
from fastens._engine.compiling import compile_together
from fastens._kernels.jit import kernel_array
from fastens._kernels.tree.bag import fill_bag
from fastens._kernels.tree.codes import encode, place_thresholds
from fastens._kernels.tree.edges import find_edges, gather
from fastens._kernels.tree.grow import grow
from fastens._kernels.tree.layout import Bag
from fastens._kernels.tree.levels import FEW_LEVELS
from fastens._kernels.tree.pack import measure_depths, pack
from fastens._kernels.tree.predict import add_leaves, add_leaves_with_sets
from fastens.spans import Spans
from fastens.tree.bins import Binned, bin_features
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.harvest import cut_at, harvest
from fastens.tree.leaf_targets import sample_leaves
from fastens.tree.rules import Rules
from fastens.tree.structure import Tree
from fastens.tree.workspace import Workspace

_ALL_ROWS = np.empty(0, np.int64)
_SMALL, _LARGE = 1e-40, 1e40  # Weights and targets in between can be squared and multiplied.


class Grower:
    """Grows any number of trees on one binned matrix, from any number of threads.

    Given `depths`, it leaves in each tree's `views["cuts"]` the trees that those smaller values of
    `max_depth` would have given, by depth. That does not hold when growing best first.
    """

    def __init__(self, binned: Binned, rules: Rules, depths: tuple[int, ...] = ()) -> None:
        self._binned, self._rules, self._depths = binned, rules, depths
        self._has_many_levels = bool(rules.n_levels.max() > FEW_LEVELS)
        self._threads = threading.local()

    def grow(
        self,
        y: NDArray[Any],
        weights: NDArray[Any] | None = None,
        rows: NDArray[np.intp] | None = None,
        seed: int = 0,
        leaves: NDArray[np.int32] | None = None,
        spans: Spans | None = None,
        keeps_targets: bool = False,
    ) -> Tree:
        """One tree, which depends on the chosen rows' values and order, not their positions.

        `y` holds every row's finite targets, or `channel_numbers`. `weights` go with `rows`,
        which are distinct and by default all. `leaves` receives every row's leaf number.
        Every row's `spans` keep a level from counting overlapping labels as separate evidence.
        With `keeps_targets`, a regression tree gets its `LeafTargets` in `views["targets"]`.
        """
        n_rows = self._binned.shape[0]
        targets = kernel_array(y, np.float64).reshape(n_rows, -1)
        room = self._workspace(n_rows if rows is None else len(rows))
        n, total, peak, whole = _fill(room.bag, targets, weights, rows)
        unit = 1.0 if peak == 0 or _SMALL < peak < _LARGE else _unit(peak)
        if unit != 1:
            with np.errstate(over="ignore"):  # Only in rows that are not in the bag.
                targets = targets / unit
            room.bag.targets[:n] /= unit
        if leaves is not None and n < n_rows:
            leaves[:] = -1
        if self._has_many_levels:
            room.measure_overlaps(n, None if spans is None else _blocks(spans, room.bag.rows[:n]))
        grown = room.grow(targets, n, total, unit, seed, leaves)
        context = self._binned.bins, self._rules, whole, peak, unit
        tree = harvest(grown, *context)
        if keeps_targets:
            own = (
                room.bag.targets[:n, None] if targets.shape[1] == 1 else targets[room.bag.rows[:n]]
            )
            bag = own if unit == 1 else own * unit, room.bag.weights, grown.leaves["start"]
            tree.views["targets"] = sample_leaves(tree, *bag, whole, seed)
        if self._depths:
            tree.views["cuts"] = {d: harvest(cut_at(grown, d), *context) for d in self._depths}
        if leaves is not None and n < n_rows:
            others = np.flatnonzero(leaves < 0)
            leaves[others] = TreeEnsemble([tree]).apply(self._binned.take_rows(others))[:, 0]
        return tree

    def _workspace(self, size: int) -> Workspace:
        room = getattr(self._threads, "room", None)
        if room is None or room.size < size:
            self._threads.room = room = None  # Free the old one first.
            size = max(size, min(size + size // 32 + 64, self._binned.shape[0]))  # Bags vary.
            self._threads.room = room = Workspace(
                self._binned, self._rules, size, bool(self._depths)
            )
        return room


def _fill(
    bag: Bag,
    targets: NDArray[np.float64],
    weights: NDArray[Any] | None,
    rows: NDArray[np.intp] | None,
) -> tuple[int, float, float, bool]:
    """What `fill_bag` returns, once the weights are in a range where they can be multiplied."""
    size = len(targets if rows is None else rows)
    if size == 0:
        raise ValueError("a tree needs at least one row")
    rows = _ALL_ROWS if rows is None else kernel_array(rows, np.int64)
    bag.weights[:size] = 1 if weights is None else weights
    n, total, peak, whole = fill_bag(targets, rows, bag)
    if weights is not None and not _SMALL < total < _LARGE:
        bag.weights[:size] = weights / _unit(weights.max())
        n, total, peak, whole = fill_bag(targets, rows, bag)
    if n == 0:
        raise ValueError("a tree needs at least one row of positive weight")
    if peak > MAX_TREE_TARGET:
        raise ValueError(f"y must be at most {MAX_TREE_TARGET:g} in magnitude, got {peak:g}")
    return int(n), total, peak, whole


def bin_for_growing(
    X: Any, weights: NDArray[np.float64] | None, rules: Rules, n_jobs: int | None
) -> Any:
    """The codes of a checked X, which may be partitioned, for trees with these rules."""
    dtype = getattr(X, "dtype", None)
    if dtype is not None:
        categorical = bool(rules.n_levels.any())
        binning = gather[dtype], find_edges[dtype], encode[dtype]
        growing = fill_bag, grow[rules.scalar, categorical, rules.random], place_thresholds
        predicting = (
            measure_depths,
            pack,
            (add_leaves_with_sets if categorical else add_leaves)[dtype],
        )
        compile_together([*binning, *growing, *predicting], n_jobs)
    return bin_features(X, weights, rules.max_bins, n_jobs, rules.n_levels)


def channel_numbers(codes: NDArray[Any], n_classes: tuple[int, ...]) -> NDArray[np.float64]:
    """Class numbers as a grower takes them: each output's follow those of the one before."""
    return np.add(codes, np.cumsum((0, *n_classes[:-1])), dtype=np.float64, order="C")


def _blocks(spans: Spans, rows: NDArray[np.uint32]) -> NDArray[np.int64]:
    """For each row, the stretch of time in which its label starts. A stretch is two labels long."""
    first, last = spans.first[rows], spans.last[rows]
    length = max(int(2 * (last - first).mean()), int(np.ptp(first)) >> 40, 1)
    return np.asarray((first - first.min()) // length, np.int64)


def _unit(largest: float) -> float:
    """A power of two near `largest`, so that dividing by it rounds nothing."""
    return math.ldexp(1, math.frexp(largest)[1] - 1)
