"""Everything that the kernels of one boosted fit read and write.

A row's pull is its weighted negative gradient, and its curvature is its weighted Hessian. A
histogram cell packs whole-number sums of both, and a count, into one to three int64 planes.
Whole numbers add up alike in any order, so the trees do not depend on the threads. Sums of floats
are taken over stripes of rows that do not depend on the threads either.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import boolean, float64, from_dtype, int32, int64, uint8, uint16, uint32
from numpy.typing import NDArray

from fastens._kernels.jit import reads, writes
from fastens._kernels.tree.declare import named, record, records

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
PULL_SIZE, TOP_CURVATURE, LOSS, PULL_SQUARES = range(3, 7)


RULES = record(
    loss=int,
    newton=bool,
    curvature_factor=float,
    quantile=float,
    huber_width=float,  # Of the loss that is reported.
    max_loss=float,
    rate=float,
    l2=float,
    max_step=float,
    max_leaves=int,
    max_depth=int,
    min_leaf=int,
    min_curvature=float,
    min_level_rows=int,
    level_toll=float,  # What each of many levels takes from a gain, in units of `chance_gain`.
    split_features=int,
    random_thresholds=bool,
    monotone=bool,
    seed=int,
    bagged=bool,
    has_faint_rows=bool,  # Whether many weights are so small that one plane may round them away.
    follows=bool,  # The rows are held out, and only follow trees that were grown on others.
    n_threads=int,
    n_shards=int,  # Threads that work on a node: all, or one.
    by_rows=bool,  # Each of those sums its own rows for all columns, not all rows for its own.
    by_bits=bool,  # See `division.py`.
    n_sums=int,  # A leaf's sums from this one on equal its number of rows, which its bits tell.
    plain=bool,  # It has bits, no weights and squared error, so the pulls are the residuals.
    carries=bool,  # The root's histogram follows from the last tree's leaves, without the rows.
)

# Where a cell holds each sum, and in what units.
UNITS = record(
    n_planes=int,
    pull_shift=int,
    pull_room=float,  # The largest total that fits.
    pull_scale=float,
    curvature_plane=int,
    curvature_mask=int,
    curvature_room=float,
    curvature_scale=float,
    quantum=int,  # A row's curvature is a multiple of it, so that the bits below can count rows.
    count_plane=int,
    count_mask=int,
    l2=float,
    min_curvature=int,
    chance_gain=float,  # What one cut at random gains on average, where the pulls are noise.
    surely_enough=int,  # A curvature that fewer than `min_leaf` rows cannot have.
)

# What the tasks are to do next.
STEP = record(
    kind=int,
    number=int,  # Of the round.
    bag_start=int,  # In `Bag.rows` and `Bag.weights`.
    bag_stop=int,
    huber_width=float,
    pending_tree=int,  # The first of those that the scores still lack, or negative.
    tree=int,
    output=int,
    seed=int,
    n_carried=int,  # The leaves from which the root is carried, or 0.
    node=int,
    sibling=int,  # Or -1.
)

# A feature's codes run from `low` to `low + n_codes - 1`.
FEATURE = record(index=int, low=int, n_codes=int, direction=int, categorical=bool)

# A column of the sheet is the sum, over its places, of a feature's code times the multiplier.
# A place has `radix` running sums from `first_sum` on, after a cell that stays zero.
PLACE = record(feature=int, multiplier=int, radix=int, first_sum=int)

NODE = record(
    depth=int,
    slot=int,  # In `Tables.running`.
    leaf=int,
    n_rows=int,
    seed=int,
    lowest=float,  # Constrained features bound the values below the node.
    highest=float,
    unsure=bool,  # Whether its best gain is not far above what rounding could cause.
)

# Codes up to `threshold` go left, or those whose bit is set in `levels`. Code 0 is missing.
_LEVEL_BITS: Any = np.uint8, N_CODES // 8
SPLIT = record(
    gain=float,
    pull=float,  # Of the node, in the cells' units.
    curvature=float,
    middle=float,  # Between the two sides' values.
    node=int,
    leaf=int,
    feature=int,
    threshold=int,
    levels=_LEVEL_BITS,
    missing_left=bool,
    categorical=bool,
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
    order: NDArray[np.uint32]  # Lists of nodes: of even and of odd depth, or with bits one only.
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


_ROWS = named(
    Rows,
    codes=reads(uint8, 2),
    y=writes(float64),
    scores=writes(float64, 2),
    leaves=writes(uint16, 2),
)
_BAG = named(
    Bag,
    **dict.fromkeys(("starts", "rows"), writes(int64)),
    **dict.fromkeys(("weights", "y"), writes(float64)),
    **dict.fromkeys(("scores", "residuals", "by_leaf"), writes(float64, 2)),
    **dict.fromkeys(("sums", "leaf_sums"), writes(float64, 3)),
    stripes=writes(int64, 2),
)
_TABLES = named(
    Tables,
    features=records(FEATURE),
    places=records(PLACE),
    sheet=writes(uint8, 3),
    order=writes(uint32, 2),
    cells=writes(int64, 5),
    **dict.fromkeys(("columns", "packed", "bits", "falls"), writes(int64, 2)),
    **dict.fromkeys(("shards", "running"), writes(int64, 3)),
)
_GROWTH = named(
    Growth,
    nodes=records(NODE),
    proposals=records(SPLIT),
    offers=records(SPLIT, 2),
    searched=writes(boolean, 2),
    drawn=writes(boolean),
    totals=writes(float64, 2),
)
TREES = named(
    Trees,
    n_splits=writes(int64),
    splits=records(SPLIT, 2),
    links=writes(int32, 2),
    leaves=writes(float64, 3),
)
_SCRATCH = named(
    Scratch,
    floats=writes(float64, 3),
    cells=writes(int64, 4),
    codes=writes(uint8, 2),
    leaves=writes(uint16, 2),
)
STATE = named(
    State,
    rules=from_dtype(RULES),
    units=from_dtype(UNITS),
    step=from_dtype(STEP),
    rows=_ROWS,
    bag=_BAG,
    tables=_TABLES,
    growth=_GROWTH,
    trees=TREES,
    scratch=_SCRATCH,
    signals=writes(int64),
)
