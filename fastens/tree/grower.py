"""Grows trees on binned features, reusing each thread's buffers from one tree to the next."""

import math
import threading
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._checks.limits import MAX_TREE_TARGET
from fastens._kernels.jit import kernel_array
from fastens._kernels.tree.plant import fill_bag
from fastens.tree.bins import Binned
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.rules import Rules
from fastens.tree.structure import Tree
from fastens.tree.workspace import Workspace

_ALL_ROWS = np.empty(0, np.int64)
_SMALL, _LARGE = 1e-40, 1e40  # Weights and targets in between can be squared and multiplied.


class Grower:
    """Grows any number of trees on one binned matrix, from any number of threads."""

    def __init__(self, binned: Binned, rules: Rules) -> None:
        self._binned = binned
        self._rules = rules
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
        n_rows = self._binned.shape[0]
        targets = kernel_array(y, np.float64).reshape(n_rows, -1)
        size = n_rows if rows is None else len(rows)
        if size == 0:
            raise ValueError("a tree needs at least one row")
        room = self._workspace(size)
        rows = _ALL_ROWS if rows is None else kernel_array(rows, np.int64)
        room.bag.weights[:size] = 1 if weights is None else weights
        n, total, peak, whole = fill_bag(targets, rows, room.bag)
        if weights is not None and not _SMALL < total < _LARGE:
            room.bag.weights[:size] = weights / _unit(weights.max())
            n, total, peak, whole = fill_bag(targets, rows, room.bag)
        if n == 0:
            raise ValueError("a tree needs at least one row of positive weight")
        if peak > MAX_TREE_TARGET:
            raise ValueError(f"y must be at most {MAX_TREE_TARGET:g} in magnitude, got {peak:g}")
        unit = 1.0 if peak == 0 or _SMALL < peak < _LARGE else _unit(peak)
        if unit != 1:
            with np.errstate(over="ignore"):  # Only in rows that are not in the bag.
                targets = targets / unit
            room.bag.targets[:n] /= unit
        if leaves is not None and n < n_rows:
            leaves[:] = -1
        room.grow(targets, n, total, unit, seed, leaves)
        tree = room.harvest(whole, peak)
        if unit != 1:
            with np.errstate(over="ignore"):  # The variance of huge targets has no float.
                tree = replace(
                    tree, values=tree.values * unit, variances=tree.variances * unit * unit
                )
        if self._blurs:
            tree = replace(
                tree, needs_float64=bool(self._binned.bins.needs_float64[tree.features].any())
            )
        if leaves is not None and n < n_rows:
            others = np.flatnonzero(leaves < 0)
            leaves[others] = TreeEnsemble([tree]).apply(self._binned.take_rows(others))[:, 0]
        return tree

    def _workspace(self, size: int) -> Workspace:
        room = getattr(self._threads, "room", None)
        if room is None or room.size < size:
            self._threads.room = room = None  # Free the old one first.
            size = max(size, min(size + size // 32 + 64, self._binned.shape[0]))  # Bags vary.
            self._threads.room = room = Workspace(self._binned, self._rules, size)
        return room


def channel_numbers(codes: NDArray[Any], n_classes: tuple[int, ...]) -> NDArray[np.float64]:
    """Class numbers as a grower takes them: each output's follow those of the one before."""
    return np.add(codes, np.cumsum((0, *n_classes[:-1])), dtype=np.float64, order="C")


def _unit(largest: float) -> float:
    """A power of two near `largest`, so that dividing by it rounds nothing."""
    return math.ldexp(1, math.frexp(largest)[1] - 1)
