"""The buffers that one thread grows trees in, and the choices that trade memory for speed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._kernels.jit import kernel_array, on_cache_lines
from fastens._kernels.tree import layout
from fastens._kernels.tree.codes import N_BINS as N_CODES
from fastens._kernels.tree.grow import grow
from fastens._kernels.tree.plant import plant
from fastens._kernels.tree.sums import HISTOGRAM
from fastens._kernels.tree.vectors import KEY_LANES
from fastens._threads.pool import raise_if_cancelled
from fastens.tree.bins import Binned
from fastens.tree.rules import Rules
from fastens.tree.structure import Tree

_NO_LEAVES, _NO_VARIANCES = np.empty(0, np.int32), np.empty(0)
_MAX_SORT_ROWS = 2**15
_STACK = 64  # The smaller child goes first, so at most log2(rows) nodes wait.
_SHALLOW = 4
_FIRST_LEAF_VALUES = 2**20  # Pages that stay unwritten take no memory, but outgrown buffers do.
_FREE_PLACES = 2**14
_FREE_HISTOGRAMS = 512  # 4 MB.


class Workspace:
    """Room for a bag of `size` rows. Its size has no effect on the trees."""

    def __init__(self, binned: Binned, rules: Rules, size: int) -> None:
        self.size = size
        self._rules, (self._n_rows, self._n_features) = rules, binned.shape
        self._settings, self._progress = np.zeros(1, layout.RULES), np.zeros(1, layout.PROGRESS)
        self._sort_below = _sort_below(rules, binned.bins.n_bins)
        self._copies = rules.n_outputs == 1 and not rules.best_first
        places = size + self._n_spare(size)
        self.bag = layout.Bag(np.empty(places, np.uint32), np.empty(places), np.empty(places))
        self._scratch = self._make_scratch()
        self._table = (
            _read_only(binned.codes >> 8, np.uint8),
            _read_only(self._scratch.copies, np.uint8),
            _read_only(binned.bins.n_bins, np.int64),
            _read_only(binned.bins.edges, np.float64),
            _read_only(binned.bins.medians, np.float64),
        )
        n_leaves = min(size, rules.max_leaves, _FIRST_LEAF_VALUES // (rules.n_channels + 6)) + 3
        self._grown = layout.Grown(
            np.empty(2 * n_leaves, np.int32),
            np.empty(n_leaves, layout.SPLIT),
            np.empty(n_leaves, layout.LEAF),
            np.empty((n_leaves, rules.n_channels)),
            np.zeros(n_leaves + 2 if rules.best_first else _STACK, layout.NODE),
        )

    def grow(
        self, targets: Any, n: int, weight: float, unit: float, seed: int, leaves: Any
    ) -> None:
        """Grow a tree on the bag's first n rows, of this total weight, with targets in `unit`."""
        rules, progress, n_slots = self._rules, self._progress, self._n_slots(n)
        self._settings[0] = (
            *rules[:-3],
            *(self._sort_below, n_slots, self._copies and leaves is None),
            *(n, self._n_spare(n), seed),
            *(rules.min_weight * weight, rules.min_gain * weight / unit / unit),
        )
        features, pending = self._scratch.features, self._grown.pending
        plant(n, self._n_rows, 0 if n_slots else -1, features, pending, progress)
        table = layout.Table(*self._table, _read_only(targets, np.float64))
        leaves = _NO_LEAVES if leaves is None else leaves
        while not grow(
            table, self.bag, self._scratch, self._grown, self._settings, progress, leaves
        ):
            raise_if_cancelled()
            if progress[0]["n_splits"] + 3 > len(self._grown.leaves):
                *results, pending = self._grown
                pending = _doubled(pending) if rules.best_first else pending
                self._grown = layout.Grown._make([*map(_doubled, results), pending])

    def harvest(self, whole: bool, peak: float) -> Tree:
        """Copy the tree out. `whole` says that all weights are whole numbers.

        Variances are only for display, so they are float32 where the `peak` target allows.
        """
        _, n_splits, n_leaves, n_mixed, _, _, most_rows, most_weight = self._progress.item()
        grown, n_classes = self._grown, self._rules.n_classes
        splits, leaves, values = (
            grown.splits[:n_splits],
            grown.leaves[:n_leaves],
            grown.values[:n_mixed],
        )
        weight_type = np.min_scalar_type(most_weight) if whole else np.float64
        if n_classes:
            values, variances = values.astype(weight_type), _NO_VARIANCES
        else:
            variance_type = np.float32 if 1e-10 < peak < 1e18 else np.float64
            values, variances = values.copy(), leaves["variance"].astype(variance_type)
        return Tree(
            grown.links[: n_splits + n_leaves].astype(np.min_scalar_type(-n_leaves)),
            splits["feature"].astype(np.min_scalar_type(self._n_features)),
            splits["threshold"].copy(),
            splits["missing_left"].copy(),
            leaves["n_rows"].astype(np.min_scalar_type(most_rows)),
            leaves["weight"].astype(weight_type),
            leaves["pure"].astype(np.min_scalar_type(-values.shape[1])),
            values,
            variances,
            n_classes,
            self._rules.entropy,
            needs_float64=False,
        )

    def _make_scratch(self) -> layout.Scratch:
        n_cells = N_CODES * (2 + self._rules.n_channels)
        if self._rules.scalar:
            n_cells = (layout.GROUP + self._n_slots(self.size) * self._n_features) * HISTOGRAM
        n_keys = max(self._sort_below, layout.RANK_SORT_ROWS) + KEY_LANES
        n_copied = min(self.size, self._n_rows // layout.COPY_SHRINKS)
        n_copied += n_copied // (layout.COPY_SHRINKS - 1)  # Copies of copies.
        return layout.Scratch(
            np.empty(self._n_features, np.int32),
            np.empty(n_keys, np.int32),
            np.empty(n_keys, np.int32),
            np.empty(N_CODES, np.uint32),
            np.empty(self._copies * n_copied * self._n_features, np.uint8),
            on_cache_lines((n_cells,), np.float64),
            np.zeros((4, self._rules.n_channels)),
        )

    def _n_spare(self, n: int) -> int:
        """Spare places in the bag. Shallow trees, which boosting grows singly, get one a row."""
        if self._rules.best_first or self._rules.max_depth <= _SHALLOW:
            return n
        return min(n, max(_FREE_PLACES, n // 8))

    def _n_slots(self, n: int) -> int:
        """How many nodes may keep all their histograms, to subtract a child's from.

        Beyond a few megabytes, they get two bytes for each cell of the bag's X.
        """
        rules = self._rules
        if not rules.scalar or rules.best_first or rules.max_features < self._n_features:
            return 0
        affordable = max(n // 4096, _FREE_HISTOGRAMS // self._n_features)
        n_slots = min(rules.max_depth, (n // layout.SUBTRACT_ROWS).bit_length(), affordable)
        return n_slots if n_slots > 1 else 0


def _sort_below(rules: Rules, n_codes: NDArray[np.int64]) -> int:
    """The node size below which sorting the rows costs less than sweeping a histogram."""
    rows_per_code = 0.5 if rules.scalar else 0.5 + rules.n_channels / rules.n_outputs / 4
    return min(int(rows_per_code * n_codes.sum() / len(n_codes)) + 4, _MAX_SORT_ROWS)


def _read_only(values: NDArray[Any], dtype: type) -> NDArray[Any]:
    view = kernel_array(values, dtype).view()
    view.setflags(write=False)
    return view


def _doubled(array: NDArray[Any]) -> NDArray[Any]:
    larger = np.empty((2 * len(array), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
