"""Grows trees on binned features, reusing each thread's buffers from one tree to the next."""

import math
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._kernels.jit import kernel_array
from fastens._kernels.tree.binning import N_CODES
from fastens._kernels.tree.grow import SUBTRACT_ROWS, fill_bag, grow, plant
from fastens._kernels.tree.layout import (
    GROUP,
    LEAF,
    NODE,
    PROGRESS,
    RANK_SORT_ROWS,
    SPLIT,
    Bag,
    Grown,
    Scratch,
    Table,
)
from fastens._kernels.tree.sums import HISTOGRAM
from fastens._kernels.tree.vectors import LANES
from fastens._threads.pool import raise_if_cancelled
from fastens.tree.bins import Binned
from fastens.tree.packed import PackedTrees
from fastens.tree.structure import Tree

_ALL_ROWS, _NO_WEIGHTS, _NO_LEAVES = np.empty(0, np.int64), np.empty(0), np.empty(0, np.int32)
_MAX_SORT_ROWS = 2**15
_STACK = 64  # The smaller child goes first, so at most log2(rows) nodes wait.
_ORDINARY = 1e-40, 1e40  # Weights and targets of this size can be squared and multiplied.


class Grower:
    """Grows any number of trees on one binned matrix, from any number of threads."""

    def __init__(self, binned: Binned, rules: NDArray[np.void], n_classes: tuple[int, ...]) -> None:
        self.binned = binned
        self.n_classes = n_classes
        self._rules = rules.copy()
        self._rules["sort_below"] = _sort_below(rules[0], binned.bins.n_codes)
        self._table = (
            _read_only(binned.codes, np.uint8),
            _read_only(binned.bins.n_codes, np.int64),
            _read_only(binned.bins.edges, np.float64),
        )
        self._blurs = bool(binned.bins.needs_float64.any())
        self._threads = threading.local()

    def grow(
        self,
        y: NDArray[Any],
        weights: NDArray[Any] | None = None,
        rows: NDArray[np.intp] | None = None,
        seed: int = 0,
        leaves: NDArray[np.int32] | None = None,
    ) -> Tree:
        """One tree, which depends on the chosen rows' values and order, not their positions.

        `y` holds every row's finite targets, or `channel_numbers`. `weights` go with `rows`,
        which are distinct and by default all. `leaves` receives every row's leaf number.
        """
        n_rows = self.binned.shape[0]
        targets = kernel_array(y, np.float64).reshape(n_rows, -1)
        size = n_rows if rows is None else len(rows)
        room = self._workspace(size)
        n, total, peak, whole = fill_bag(
            targets,
            _ALL_ROWS if rows is None else kernel_array(rows, np.int64),
            _NO_WEIGHTS if weights is None else kernel_array(weights, np.float64),
            room.bag,
        )
        weight_unit = 1.0
        if weights is not None and not _ORDINARY[0] < total < _ORDINARY[1]:
            weight_unit = _unit(weights.max())
            scaled = weights / weight_unit
            n, total, peak, whole = fill_bag(
                targets, _ALL_ROWS if rows is None else rows, scaled, room.bag
            )
        if n == 0 or size == 0:
            raise ValueError("a tree needs at least one row of positive weight")
        unit = 1.0 if peak == 0 or _ORDINARY[0] < peak < _ORDINARY[1] else _unit(peak)
        if unit != 1:
            with np.errstate(over="ignore"):  # Only in rows that are not in the bag.
                targets = targets / unit
            room.bag.targets[:n] /= unit
        if leaves is not None and n < n_rows:
            leaves[:] = -1
        room.grow(
            Table(*self._table, _read_only(targets, np.float64)), n, total, unit, seed, leaves
        )
        tree = room.harvest(self.n_classes, whole, unit)
        if self._blurs:
            tree.needs_float64 = bool(self.binned.bins.needs_float64[tree.features].any())
        if leaves is not None and n < n_rows:
            others = np.flatnonzero(leaves < 0)
            leaves[others] = PackedTrees([tree]).apply(self.binned.take_rows(others))[:, 0]
        return tree

    def _workspace(self, size: int) -> "_Workspace":
        room = getattr(self._threads, "room", None)
        if room is None or room.size < size:
            self._threads.room = room = None  # Free the old one first.
            size = min(size + size // 32 + 64, self.binned.shape[0])  # Bags vary a little.
            self._threads.room = room = _Workspace(self._rules, self.binned.shape[1], size)
        return room


def channel_numbers(codes: NDArray[Any], n_classes: tuple[int, ...]) -> NDArray[np.float64]:
    """Class numbers as a grower takes them: each output's follow those of the one before."""
    return np.add(codes, np.cumsum((0, *n_classes[:-1])), dtype=np.float64, order="C")


class _Workspace:
    """One thread's buffers."""

    def __init__(self, rules: NDArray[np.void], n_features: int, size: int) -> None:
        self.size = size
        self._given, self._rules, self._progress = rules, rules.copy(), np.zeros(1, PROGRESS)
        rule = dict(zip(rules.dtype.names or (), rules[0].tolist(), strict=True))
        self._entropy = bool(rule["entropy"])
        subtracts = rule["scalar"] and not rule["best_first"] and rule["max_features"] == n_features
        self._max_slots = rule["max_depth"] if subtracts else 0
        n_cells = (GROUP + self._n_slots(size) * n_features) * HISTOGRAM
        if not rule["scalar"]:
            n_cells = N_CODES * (2 + rule["n_channels"])
        self.bag = Bag(np.empty(2 * size, np.uint32), np.empty(2 * size), np.empty(2 * size))
        n_keys = max(rule["sort_below"], RANK_SORT_ROWS) + LANES
        self._scratch = Scratch(
            np.empty(n_features, np.int32),
            np.empty(n_keys, np.int32),
            np.empty(n_keys, np.int32),
            np.empty(N_CODES, np.uint32),
            _on_cache_lines(n_cells),
            np.zeros((4, rule["n_channels"])),
        )
        n_leaves = min(size, 1024) + 3
        self._grown = Grown(
            np.empty(2 * n_leaves, np.int32),
            np.empty(n_leaves, SPLIT),
            np.empty(n_leaves, LEAF),
            np.empty((n_leaves, rule["n_channels"])),
            np.zeros(n_leaves + 2 if rule["best_first"] else _STACK, NODE),
        )

    def _n_slots(self, n: int) -> int:
        """How many nodes may keep all their histograms, in two bytes a cell of the bag's X."""
        n_slots = min(self._max_slots, (n // SUBTRACT_ROWS).bit_length(), n // 4096)
        return n_slots if n_slots > 1 else 0

    def grow(self, table: Table, n: int, total: float, unit: float, seed: int, leaves: Any) -> None:
        rules, progress = self._rules, self._progress
        plant(
            self._given, n, total, unit, self._n_slots(n), seed,
            self._scratch.features, self._grown.pending, rules, progress,
        )  # fmt: skip
        leaves = _NO_LEAVES if leaves is None else leaves
        while not grow(table, self.bag, self._scratch, self._grown, rules, progress, leaves):
            raise_if_cancelled()
            if progress[0]["n_splits"] + 3 > len(self._grown.leaves):
                results = map(_doubled, self._grown[:-1])
                pending = self._grown.pending
                pending = _doubled(pending) if rules[0]["best_first"] else pending
                self._grown = Grown._make([*results, pending])

    def harvest(self, n_classes: tuple[int, ...], whole: bool, unit: float) -> Tree:
        """Copy the tree out. `whole` says that all weights are whole numbers."""
        _, n_splits, n_leaves, n_mixed, *_ = self._progress[0].tolist()
        splits, leaves = self._grown.splits[:n_splits], self._grown.leaves[:n_leaves]
        weights, values, n_rows = leaves["weight"], self._grown.values[:n_mixed], leaves["n_rows"]
        weight_type = np.min_scalar_type(int(weights.max())) if whole else np.dtype(np.float64)
        if n_classes:
            values, variances = values.astype(weight_type), _NO_WEIGHTS
        else:
            values, variances = values * unit, leaves["variance"] * min(unit * unit, 1e300)
        return Tree(
            self._grown.links[: n_splits + n_leaves].astype(np.min_scalar_type(-n_leaves)),
            splits["feature"].astype(np.min_scalar_type(len(self._scratch.features))),
            splits["threshold"].copy(),
            splits["missing_left"].copy(),
            n_rows.astype(np.min_scalar_type(n_rows.max())),
            weights.astype(weight_type),
            leaves["pure"].astype(np.min_scalar_type(-values.shape[1])),
            values,
            variances,
            n_classes,
            self._entropy,
            needs_float64=False,
        )


def _sort_below(rule: Any, n_codes: NDArray[np.int64]) -> int:
    """The node size below which sorting the rows costs less than sweeping a histogram."""
    rows_per_code = 0.5 if rule["scalar"] else 0.5 + rule["n_channels"] / rule["n_outputs"] / 4
    return min(int(rows_per_code * n_codes.mean()) + 4, _MAX_SORT_ROWS)


def _read_only(values: NDArray[Any], dtype: type) -> NDArray[Any]:
    view = kernel_array(values, dtype).view()
    view.setflags(write=False)
    return view


def _unit(largest: float) -> float:
    """A power of two near `largest`, so that dividing by it rounds nothing."""
    return math.ldexp(1, math.frexp(largest)[1] - 1)


def _on_cache_lines(n: int) -> NDArray[np.float64]:
    padded = np.empty(n + 8)
    skip = -padded.ctypes.data % 64 // 8
    return padded[skip : skip + n]


def _doubled(array: NDArray[Any]) -> NDArray[Any]:
    larger = np.empty((2 * len(array), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
