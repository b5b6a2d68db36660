"""The buffers that one thread grows trees in, and the choices that trade memory for speed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._kernels.jit import on_cache_lines
from fastens._kernels.tree import layout
from fastens._kernels.tree.codes import N_BINS
from fastens._kernels.tree.cut_vectors import CUT_LANES, LAST
from fastens._kernels.tree.grow import grow
from fastens._kernels.tree.levels import FEW_LEVELS
from fastens._kernels.tree.vectors import KEY_LANES
from fastens._threads.pool import raise_if_cancelled
from fastens.tree.bins import Binned, Bins, read_only
from fastens.tree.harvest import used_part
from fastens.tree.rules import Rules

_NO_LEAVES = np.empty(0, np.int32)
_STACK = 64  # The smaller child goes first, so at most log2(rows) nodes wait.
_FIRST_LEAF_VALUES = 2**20  # Pages that stay unwritten take no memory, but outgrown buffers do.
_FREE_PLACES = 2**14
_FREE_HISTOGRAMS = 512  # 4 MB.
_MOST_COPIED = 2**22  # Codes; 8 MB.
_SHARED_WITH_RULES = (
    *("classifies", "entropy", "best_first", "n_outputs", "n_channels", "max_depth"),
    *("min_split", "min_leaf", "max_features", "max_leaves"),
)


class Workspace:
    """Room for a bag of `size` rows. Its size has no effect on the trees."""

    def __init__(self, binned: Binned, rules: Rules, size: int, has_stubs: bool) -> None:
        self.size = size
        self._rules, self._bins, (self._n_rows, self._n_features) = rules, binned.bins, binned.shape
        self._settings, self._progress = np.zeros(1, layout.SETTINGS), np.zeros(1, layout.PROGRESS)
        for name in _SHARED_WITH_RULES:
            self._settings[name] = getattr(rules, name)
        self._settings["sort_below"] = sort_below = _sort_below(rules, binned.bins)
        self._copies = rules.n_outputs == 1 and not rules.best_first
        places = size + self._n_spare(size) + layout.AHEAD
        self.bag = layout.Bag(
            rows=np.empty(places, np.uint32), weights=np.empty(places), targets=np.empty(places)
        )
        self._scratch = self._make_scratch(sort_below)
        self._table = layout.Table(
            codes=read_only(binned.codes, np.uint16).ravel(),
            copies=read_only(self._scratch.copies, np.uint16),
            features=_describe_features(binned.bins, rules),
        )
        self._levels = self._make_levels(places) if binned.bins.n_levels.any() else None
        self._cells = on_cache_lines((self._n_cells(),), np.float64)
        self._lefts = np.zeros((3, max(layout.N_CELLS, sort_below) + layout.SWEEP_LANES))
        self._channels = np.zeros((4, rules.n_channels))
        n_leaves = min(size, rules.max_leaves, _FIRST_LEAF_VALUES // (rules.n_channels + 6)) + 3
        self._grown = layout.Grown(
            links=np.empty(2 * n_leaves, np.int32),
            splits=np.empty(n_leaves, layout.SPLIT),
            leaves=np.empty(n_leaves, layout.LEAF),
            values=np.empty((n_leaves, rules.n_channels)),
            levels=np.empty(4 * binned.bins.n_levels.max() + 8, np.uint16),
            stubs=np.empty(n_leaves * has_stubs, layout.LEAF),
            stub_values=np.empty((n_leaves * has_stubs, rules.n_channels)),
            pending=np.zeros(n_leaves + 2 if rules.best_first else _STACK, layout.NODE),
        )
        self._root = np.zeros(1, layout.NODE)
        _fill(self._root, copy_at=-1, stride=self._n_rows, lowest=-np.inf, highest=np.inf)

    def grow(
        self, targets: Any, n: int, weight: float, unit: float, seed: int, leaves: Any
    ) -> layout.Grown:
        """Grow a tree on the bag's first n rows, of this total weight, with targets in `unit`.

        The result lasts until the next call.
        """
        rules, progress, n_slots = self._rules, self._progress, self._n_slots(n)
        _fill(
            self._settings,
            min_weight=rules.min_weight * weight,
            min_gain=rules.min_gain * weight / unit / unit,
            n_slots=n_slots,
            copies=self._copies and leaves is None,
            n_rows=n,
            n_spare=self._n_spare(n),
        )
        _fill(self._root, stop=n, seed=seed % 2**63, slot=0 if n_slots else -1)
        self._grown.pending[:1] = self._root
        progress.view(np.uint8).fill(0)
        progress["n_pending"] = 1
        sums: Any = layout.ScalarSums(self._cells, self._lefts)
        if not rules.scalar:
            sums = layout.ChannelSums(self._cells, self._channels, read_only(targets, np.float64))
        ruler = self._bins.ruler if rules.random else None
        kernel = grow[rules.scalar, self._levels is not None, rules.random]
        room = self._table, self.bag, sums, self._scratch, self._levels, ruler
        leaves = _NO_LEAVES if leaves is None else leaves
        while not kernel(*room, self._grown, self._settings, progress, leaves):
            raise_if_cancelled()
            self._make_room()
        return used_part(self._grown, progress)

    def measure_overlaps(self, n: int, blocks: NDArray[np.int64] | None) -> None:
        """For each level of the bag's first n rows, the share of its pairs that share a block.

        `blocks` gives each of those rows a stretch of time within which labels overlap.
        """
        if self._levels is None:
            return
        self._levels.overlaps.fill(0)
        if blocks is None:
            return
        features = self._table.features
        for number in np.flatnonzero(features["n_levels"] > FEW_LEVELS):
            codes = (
                self._table.codes[number * self._n_rows :].take(self.bag.rows[:n]).astype(np.int64)
            )
            first, n_codes = features["first_level"][number], features["n_levels"][number] + 1
            pairs, sizes = np.unique(blocks << 16 | codes, return_counts=True)
            together = np.bincount(pairs & 0xFFFF, sizes * (sizes - 1.0), n_codes)
            counts = np.bincount(codes, minlength=n_codes)
            shares = together / np.maximum(counts * (counts - 1.0), 1)
            self._levels.overlaps[first : first + n_codes] = shares

    def _make_room(self) -> None:
        grown, progress, full = self._grown, self._progress[0], []
        if progress["n_splits"] + 3 > len(grown.leaves):
            full += ["links", "splits", "leaves", "values", "stubs", "stub_values"]
            full += ["pending"] * self._rules.best_first
        if 2 * progress["n_listed"] > len(grown.levels):
            full.append("levels")
        self._grown = grown._replace(**{name: _doubled(getattr(grown, name)) for name in full})

    def _make_scratch(self, sort_below: int) -> layout.Scratch:
        n_keys = max(sort_below, layout.RANK_SORT_ROWS) + KEY_LANES
        n_copied = min(self.size, self._n_rows // layout.COPY_SHRINKS)
        n_copied += n_copied // (layout.COPY_SHRINKS - 1)  # Copies of copies.
        return layout.Scratch(
            undrawn=np.arange(self._n_features, dtype=np.int32),
            group=np.zeros(CUT_LANES, np.int32),
            constants=np.zeros(self._n_features, np.int32),
            places=np.zeros(self._n_features, np.int32),
            keys=np.empty(n_keys, np.int32),
            order=np.empty(n_keys, np.int32),
            tally=np.empty(layout.N_CELLS, np.uint32),
            copies=np.empty(min(self._copies * n_copied * self._n_features, _MOST_COPIED), "u2"),
            starts=np.zeros(CUT_LANES, np.int64),
            gathered=np.empty((self.size * self._rules.random, CUT_LANES), np.uint16),
            thresholds=np.zeros(CUT_LANES),
            marks=np.zeros((LAST + 1, CUT_LANES), np.uint16),
        )

    def _make_levels(self, places: int) -> layout.Levels:
        n_codes = int(self._bins.n_levels.max()) + 1
        return layout.Levels(
            cells=np.zeros(n_codes * layout.CELL),
            present=np.empty(n_codes + 1, np.int32),
            means=np.empty(n_codes),
            recode=np.zeros(n_codes, np.uint16),
            ranked=np.empty(places, np.uint16),
            positions=np.arange(places, dtype=np.uint32),
            scores=np.empty(0 if self._rules.scalar else places),
            overlaps=np.zeros((self._bins.n_levels + 1).sum()),
        )

    def _n_cells(self) -> int:
        """A scalar target has a histogram for each of a group, one to zoom in, and the slots."""
        if not self._rules.scalar:
            return layout.N_CELLS * (2 + self._rules.n_channels)
        return (layout.GROUP + 1 + self._n_slots(self.size) * self._n_features) * layout.HISTOGRAM

    def _n_spare(self, n: int) -> int:
        """Spare places in the bag. Growing best first, any node may be waiting in them."""
        return n if self._rules.best_first else min(n, max(_FREE_PLACES, n // 8))

    def _n_slots(self, n: int) -> int:
        """How many nodes may keep all their histograms, to subtract a child's from.

        Beyond a few megabytes, they get two bytes for each cell of the bag's X.
        """
        rules = self._rules
        searches_all = rules.max_features == self._n_features and not rules.random
        if not (rules.scalar and searches_all) or rules.best_first:
            return 0
        affordable = max(n // 4096, _FREE_HISTOGRAMS // self._n_features)
        n_slots = min(rules.max_depth, (n // layout.SUBTRACT_ROWS).bit_length(), affordable)
        return n_slots if n_slots > 1 else 0


def _fill(records: NDArray[np.void], **fields: Any) -> None:
    for name, value in fields.items():
        records[name] = value


def _describe_features(bins: Bins, rules: Rules) -> NDArray[np.void]:
    features = np.zeros(len(bins.n_bins), layout.FEATURE)
    _fill(
        features,
        n_bins=bins.n_bins,
        n_levels=bins.n_levels,
        has_steps=bins.even | bins.n_listed.any(axis=1) | (bins.n_levels >= N_BINS - 2),
        direction=rules.directions,
        first_level=np.cumsum(bins.n_levels + 1) - bins.n_levels - 1,
    )
    return features


def _sort_below(rules: Rules, bins: Bins) -> int:
    """The node size below which sorting the rows costs less than sweeping a histogram."""
    rows_per_bin = 0.5 if rules.scalar else 0.5 + rules.n_channels / rules.n_outputs / 10
    mean_bins = np.maximum(bins.n_bins, np.minimum(bins.n_levels, N_BINS)).mean()
    return min(int(rows_per_bin * mean_bins) + 4, layout.POSITION)


def _doubled(array: NDArray[Any]) -> NDArray[Any]:
    larger = np.empty((2 * len(array), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
