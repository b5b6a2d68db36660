"""Everything that the kernels of one boosted fit read and write.

A row's pull is its weighted negative gradient, and its curvature is its weighted Hessian. A
histogram cell packs whole-number sums of both, and a count, into one to three int64 planes.
Whole numbers add up alike in any order, so the trees do not depend on the threads. Sums of floats
are taken over stripes of rows that do not depend on the threads either.
"""

from typing import NamedTuple

import numpy as np
from numba import boolean, float64, from_dtype, int32, int64, types, uint8, uint16, uint32
from numpy.typing import NDArray

from fastens._kernels.jit import reads, writes

SQUARED, ABSOLUTE, HUBER, QUANTILE, POISSON, BINOMIAL, MULTINOMIAL = range(7)

BLOCK = 512  # Rows whose intermediate values stay in the fastest cache.
BYTE_BLOCK = 4096 + 256  # The same for values of one byte, and a table by code.
N_CODES = 256
COLUMN_CELLS = N_CODES + 8  # The padding keeps equal codes of different columns in different sets.
MAX_PANEL_WIDTH = 32
MAX_PLANES = 3
CARRIED_ROUNDS = 16  # Each adds a rounding error to the pulls, so then they are packed afresh.

# The columns of `Bag.leaf_sums` and `Growth.totals`. In `Trees.leaves` a value replaces the pull.
PULL, CURVATURE, WEIGHT, COUNT = range(4)
VALUE = PULL
# The columns of `Bag.sums`, which follow PULL, CURVATURE and WEIGHT.
PULL_SIZE, TOP_CURVATURE, LOSS = range(3, 6)


def _record(**names_by_dtype: str) -> np.dtype:
    fields = [(name, kind) for kind, names in names_by_dtype.items() for name in names.split()]
    return np.dtype(fields, align=True)


# A `plain` fit has bits, no weights and squared error, so its pulls are its residuals. If it also
# `carries`, the root's histogram follows from the last tree's leaves, without a look at the rows.
# Of a leaf's four sums, those from `n_sums` on all equal its number of rows, which bits tell.
RULES = _record(
    int64="loss max_leaves max_depth min_leaf min_level_rows split_features seed "
    "n_threads n_shards n_sums",
    float64="rate l2 min_curvature curvature_factor max_step quantile huber_width max_loss",
    bool="newton random_thresholds monotone bagged by_rows by_bits plain carries follows "
    "has_faint_rows",
)

# Where a cell holds each sum. The rooms are the largest totals that fit. A row adds `quantum`
# times a whole number to the curvature, so that the bits below can count the rows.
UNITS = _record(
    int64="n_planes pull_shift curvature_plane curvature_mask count_plane count_mask quantum "
    "min_curvature surely_enough",
    float64="pull_room curvature_room pull_scale curvature_scale l2",
)

# What the tasks are to do next. `bag_start` and `bag_stop` lie in `Bag.rows` and `Bag.weights`.
STEP = _record(
    int64="kind round tree output bag_start bag_stop node sibling pending_tree seed n_carried",
    float64="huber_width",
)

# A feature's codes run from `low` to `low + n_codes - 1`.
FEATURE = _record(int64="index low n_codes direction", bool="categorical")

# A column of the sheet is the sum, over its places, of a feature's code times the multiplier.
# A place has `radix` running sums from `base` on, after a cell that stays zero.
PLACE = _record(int64="feature multiplier radix base")

# `lowest` and `highest` bound the values below a node, where features are constrained.
NODE = _record(int64="depth slot leaf n_rows seed", float64="lowest highest", bool="unsure")

# Codes up to `threshold` go left, or those whose bit is set in `levels`. Code 0 is missing.
SPLIT = np.dtype(
    [
        *_record(float64="gain pull curvature middle", int64="feature threshold node leaf").descr,
        ("levels", np.uint8, (N_CODES // 8,)),
        ("missing_left", bool),
        ("categorical", bool),
    ],
    align=True,
)


class Rows(NamedTuple):
    """All the rows whose scores the trees move."""

    codes: NDArray[np.uint8]  # (features, rows)
    y: NDArray[np.float64]
    scores: NDArray[np.float64]  # (outputs, rows)
    leaves: NDArray[np.uint16]  # (outputs, rows), in the latest round's trees.


class Bag(NamedTuple):
    """The rows of a round, by their position in it. Without bags, those are all the rows."""

    starts: NDArray[np.int64]  # Of each round's rows and weights.
    rows: NDArray[np.int64]  # Sorted within a round; empty without bags.
    weights: NDArray[np.float64]  # Empty if all are 1.
    y: NDArray[np.float64]
    scores: NDArray[np.float64]
    residuals: NDArray[np.float64]  # (outputs, positions): y less its prediction.
    stripes: NDArray[np.int64]  # (2, stripes + 1): where each starts, as a row and as a position.
    sums: NDArray[np.float64]  # (stripes, outputs, 8)
    leaf_sums: NDArray[np.float64]  # (stripes, leaves, 4 for each copy)
    by_leaf: NDArray[np.float64]  # (2, positions): room to find quantiles of residuals.


class Tables(NamedTuple):
    """What histograms are made from, and the histograms. A thread owns one shard of each node."""

    features: NDArray[np.void]  # Those with the most codes first.
    places: NDArray[np.void]
    columns: NDArray[np.int64]  # (2, columns + 1): each one's first place, and number of cells.
    sheet: NDArray[np.uint8]  # (panels, positions, columns a panel)
    packed: NDArray[np.int64]  # (planes, positions): what each row adds to a cell.
    order: NDArray[np.uint32]  # (2, positions): the nodes of even depth, and those of odd depth.
    shards: NDArray[np.int64]  # (shards, nodes, 2): ranges in `order`.
    bits: NDArray[np.int64]  # (leaves, words). See `division.py`.
    falls: NDArray[
        np.int64
    ]  # (2, leaves): what the last tree took from `packed`, by leaf and slot.
    cells: NDArray[np.int64]  # (shards, panels, planes, columns a panel, COLUMN_CELLS)
    running: NDArray[np.int64]  # (slots, planes, cells): the running sums of nodes' histograms.


class Growth(NamedTuple):
    """The tree that is growing."""

    nodes: NDArray[np.void]
    proposals: NDArray[np.void]  # Each node's best split.
    offers: NDArray[np.void]  # (shards, 4): each task's best for a node and its sibling, padded.
    searched: NDArray[np.bool_]  # (2, places): what the node and its sibling may split on.
    drawn: NDArray[np.bool_]  # The features of the round.
    totals: NDArray[np.float64]  # (nodes, 4)


class Trees(NamedTuple):
    """The trees of one call. Split k of a tree has the children 2k + 1 and 2k + 2."""

    n_splits: NDArray[np.int64]
    splits: NDArray[np.void]  # The left child keeps its parent's leaf number; the right has k + 1.
    links: NDArray[np.int32]  # Each node's split number, or ~ its leaf number.
    leaves: NDArray[np.float64]  # (trees, leaves, 4)


class Scratch(NamedTuple):
    """Room for each task."""

    floats: NDArray[np.float64]  # (tasks, 3, BLOCK). The last row holds ones.
    cells: NDArray[np.int64]  # (tasks, 3, MAX_PLANES, COLUMN_CELLS)
    codes: NDArray[np.uint8]  # (tasks, BYTE_BLOCK)
    leaves: NDArray[np.uint16]  # (tasks, BLOCK)


class State(NamedTuple):
    rules: np.record
    units: np.record
    step: np.record
    rows: Rows
    bag: Bag
    tables: Tables
    growth: Growth
    trees: Trees
    scratch: Scratch
    signals: NDArray[np.int64]  # See `team.py`.


def _records(dtype: np.dtype, ndim: int = 1) -> types.Array:
    return writes(from_dtype(dtype), ndim)


_ROWS = reads(uint8, 2), writes(float64), writes(float64, 2), writes(uint16, 2)
_BAG = (
    *(writes(int64), writes(int64), writes(float64), writes(float64)),
    *(writes(float64, 2), writes(float64, 2), writes(int64, 2)),
    *(writes(float64, 3), writes(float64, 3), writes(float64, 2)),
)
_TABLES = (
    *(_records(FEATURE), _records(PLACE), writes(int64, 2), writes(uint8, 3), writes(int64, 2)),
    *(
        writes(uint32, 2),
        writes(int64, 3),
        *[writes(int64, 2)] * 2,
        writes(int64, 5),
        writes(int64, 3),
    ),
)
_GROWTH = (
    *(_records(NODE), _records(SPLIT), _records(SPLIT, 2)),
    *(writes(boolean, 2), writes(boolean), writes(float64, 2)),
)
_TREES = writes(int64), _records(SPLIT, 2), writes(int32, 2), writes(float64, 3)
_SCRATCH = writes(float64, 3), writes(int64, 4), writes(uint8, 2), writes(uint16, 2)
STATE = types.NamedTuple(
    [
        *map(from_dtype, (RULES, UNITS, STEP)),
        *map(
            types.NamedTuple,
            (_ROWS, _BAG, _TABLES, _GROWTH, _TREES, _SCRATCH),
            (Rows, Bag, Tables, Growth, Trees, Scratch),
        ),
        writes(int64),
    ],
    State,
)
