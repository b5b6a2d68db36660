"""Decides how a fit lays out its tables, and how many threads they are worth.

None of these choices changes a tree, except the width of the histograms' sums.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastens._kernels.gradient.division import WORD
from fastens._kernels.gradient.histograms import AHEAD
from fastens._kernels.gradient.state import (
    CARRIED_ROUNDS,
    COLUMN_CELLS,
    FEATURE,
    MAX_PANEL_WIDTH,
    MAX_PLANES,
    N_CODES,
    PLACE,
    UNITS,
    Tables,
)
from fastens._kernels.jit import on_cache_lines

_HISTOGRAM_BYTES = 2**28  # Past this, histograms are summed again rather than kept.
_LEAST_ROW_BITS = 4  # Of an average row's pull and curvature.
_MAX_BIT_LEAVES = 256  # Their numbers are worked out in bytes.
_MAX_STRIPES = 64
_STRIPE_ROWS = 2048
_SHARD_CELLS = 1500  # Histogram cells of a node that are worth a thread.
_SHARD_VALUES = 20_000  # And values of a bag.
_THREAD_ROWS = 10_000
_THREAD_COLUMNS = 32
_SHARD_ROWS = 750  # Of an average leaf. With fewer, exchanging histograms costs more than it saves.


def describe_features(
    codes: NDArray[np.uint8], categorical: NDArray[np.bool_], directions: NDArray[np.int64]
) -> NDArray[np.void]:
    """A `FEATURE` for each row of `codes`, those with the most codes first."""
    features = np.empty(len(codes), FEATURE)
    features["index"], features["low"] = np.arange(len(codes)), codes.min(axis=1)
    features["n_codes"] = codes.max(axis=1) - features["low"] + 1
    features["direction"], features["categorical"] = directions, categorical
    return features[np.argsort(-features["n_codes"], kind="stable")]


def share_columns(
    radices: list[int], most_cells: int
) -> tuple[NDArray[np.void], NDArray[np.int64]]:
    """`Tables.places` and `.columns`. Features with few codes share a byte and a histogram."""
    places, firsts, sizes, base = [], [], [0], 1
    for number, radix in enumerate(radices):
        if not number or sizes[-1] * radix > most_cells or radix == 1 < sizes[-1]:
            firsts.append(number)
            sizes.append(1)
        places.append((number, sizes[-1], radix, base))
        base += radix + 1
        sizes[-1] *= radix
    return np.array(places, PLACE), np.array([[*firsts, len(radices)], [*sizes[1:], 0]])


@dataclass(frozen=True)
class Layout:
    """The shape of one fit's work."""

    places: NDArray[np.void]
    columns: NDArray[np.int64]
    bag_size: int
    max_leaves: int
    n_stripes: int
    n_threads: int
    n_shards: int
    by_bits: bool  # See `_kernels/gradient/division.py`.
    by_rows: bool  # Whether threads sum their own rows for all columns, or all rows for their own.

    @classmethod
    def of(
        cls,
        radices: list[int],
        n_rows: int,
        bag_size: int,
        max_leaves: int,
        threads: int,
        bagged: bool,
    ) -> "Layout":
        # A shared column saves work for each row, and adds some for each of its cells and nodes.
        places, columns = share_columns(radices, min(bag_size // max_leaves // 2, N_CODES))
        n_columns, n_cells = columns.shape[1] - 1, int(columns[1].sum())
        n_stripes = _power_of_two(min(n_rows // max(_STRIPE_ROWS, 4 * max_leaves), _MAX_STRIPES))
        worth = n_cells // _SHARD_CELLS + bag_size * n_columns // (_SHARD_VALUES * max_leaves // 8)
        n_shards = max(1, min(threads, worth, max(n_stripes, n_columns // 4)))
        n_threads = n_shards if n_shards > 1 else max(1, min(threads, n_rows // _THREAD_ROWS))
        tall = bag_size >= _SHARD_ROWS * max_leaves * n_shards or n_columns < 4 * n_shards
        by_rows = 1 < n_shards <= n_stripes and tall and n_columns < _THREAD_COLUMNS * n_shards
        by_bits = not bagged and max_leaves <= _MAX_BIT_LEAVES
        return cls(
            places, columns, bag_size, max_leaves, n_stripes, n_threads, n_shards, by_bits, by_rows
        )

    @property
    def n_columns(self) -> int:
        return self.columns.shape[1] - 1

    @property
    def n_cells(self) -> int:
        """Of a node's running sums."""
        return int(self.places["first_sum"][-1] + self.places["radix"][-1])

    @property
    def may_carry(self) -> bool:
        """Whether all the leaves' histograms are kept, and are less work to add than the rows."""
        n_cells = self.n_cells * self.max_leaves
        return 8 * n_cells <= _HISTOGRAM_BYTES and 2 * n_cells < self.bag_size * self.n_columns

    def tables(self, features: NDArray[np.void]) -> Tables:
        """The tables, but for those of `with_planes`."""
        share = 1 if self.by_rows else self.n_shards
        n_panels = share * -(-self.n_columns // (share * MAX_PANEL_WIDTH))
        width = -(-self.n_columns // n_panels)
        sheet = on_cache_lines((-(-self.n_columns // width), self.bag_size, width), np.uint8)
        order = np.zeros((2 - self.by_bits, self.bag_size + AHEAD * self.n_shards), np.uint32)
        shards = np.zeros((self.n_shards, 2 * self.max_leaves + 8, 2), np.int64)
        n_words = self.by_bits * (self.bag_size // WORD // 8 + 1) * 8  # Whole cache lines.
        bits = on_cache_lines((self.max_leaves, n_words), np.int64)
        falls = np.zeros((2, self.max_leaves), np.int64)
        none = np.empty(0, np.int64)
        return Tables(
            features, self.places, self.columns, sheet, none, order, shards, bits, falls, none, none
        )

    def with_planes(self, tables: Tables, n_planes: int) -> Tables:
        n_panels, _, width = tables.sheet.shape
        n_cells = self.n_cells
        n_slots = min(self.max_leaves, _HISTOGRAM_BYTES // (8 * n_planes * n_cells)) + 1
        summed = self.n_shards, n_panels if self.by_rows else 1, n_planes, width, COLUMN_CELLS
        return tables._replace(
            packed=np.empty((n_planes, self.bag_size), np.int64),
            cells=on_cache_lines(summed, np.int64),
            running=np.zeros((n_slots, n_planes, n_cells), np.int64),
        )


def cell_units(least_planes: int, n_rows: int, min_leaf: int, curved: bool) -> np.record:
    """The narrowest `UNITS` of at least this many planes. Unless `curved`, curvature is a count.

    With one plane, a curved fit counts rows in a few bits only: enough to see that a leaf has its
    least number. With two, curvatures move to the second, and with three, counts to the third.
    """
    units, row_bits = np.zeros(1, UNITS)[0], n_rows.bit_length()
    count_bits = low_bits = max(row_bits, 13)  # The search takes pulls of at most 51 bits.
    if least_planes == 1 and curved:
        count_bits = min(row_bits, max(min_leaf.bit_length() + 4, 9))
        low_bits = count_bits + (63 - count_bits) // 2
        if low_bits - count_bits < row_bits + _LEAST_ROW_BITS:
            return cell_units(2, n_rows, min_leaf, curved)
        units.quantum = 2**count_bits
        units.curvature_room = 2.0 ** (low_bits - count_bits) - 2 * n_rows
    units.n_planes = least_planes if curved or least_planes == 1 else MAX_PLANES
    units.pull_shift, units.count_mask = low_bits, 2**count_bits - 1
    units.curvature_mask = 2**low_bits - 1
    if units.n_planes > 1:
        units.quantum, units.curvature_plane, units.curvature_mask = 1, 1, -1
        units.curvature_room = 2.0**62
    if units.n_planes == MAX_PLANES:
        units.pull_shift, units.count_plane = 0, 2
    slack = n_rows * (1 if curved else CARRIED_ROUNDS)  # For the errors of rounding.
    units.pull_room = min(2.0 ** (63 - units.pull_shift) - slack, 2.0**61)
    if units.pull_room < n_rows << (_LEAST_ROW_BITS - 1):
        return cell_units(MAX_PLANES, n_rows, min_leaf, curved)
    return units


def _power_of_two(at_most: int) -> int:
    return 2 ** (max(at_most, 1).bit_length() - 1)
