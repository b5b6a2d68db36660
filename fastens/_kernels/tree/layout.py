"""The arrays that a tree grows in. Python allocates them, and they hold all of the state."""

from typing import NamedTuple

import numpy as np
from numba import float64, from_dtype, int32, int64, types, uint8, uint32
from numpy.typing import NDArray

from fastens._kernels.jit import reads, writes


def record(**names_by_type: str) -> np.dtype:
    fields = [(name, kind) for kind, names in names_by_type.items() for name in names.split()]
    return np.dtype(fields, align=True)


# Rows are summed in channels: one for each class of each output, or each output of a regression.
# A single regression output, or two classes under Gini, needs only one: the scalar case.
RULES = record(
    i8="scalar classifies entropy n_outputs n_channels max_depth min_split min_leaf max_features "
    "max_leaves best_first sort_below n_slots copies n_rows n_spare seed",
    f8="min_weight min_gain",
)
PROGRESS = record(i8="n_pending n_splits n_leaves n_mixed n_random work most_rows most_weight")

# A node owns positions start to stop of the bag. `slot` is where the histograms of all of its
# features wait (or -1), summed around `centre`; `noise_*` is the size of their rounding errors.
# Its `mean` counts from `origin`, one of its targets, so that an offset in y costs no precision.
# Its rows index the codes at `copy` in `copies` (or -1, the originals), `stride` to a feature.
# The first `n_constant` of the scratch `features` are known not to vary in it.
# Its split sends codes up to `cut` left, except that code 0 goes right unless `missing_left`.
# `high` is the next code that it holds.
NODE = record(
    i8="number start stop shift depth slot copy stride n_constant searched "
    "feature cut high missing_left saw_missing",
    f8="weight origin mean impurity centre noise_weight noise_spread gain priority",
)
SPLIT = record(f8="threshold", i4="feature", bool="missing_left")
LEAF = record(f8="weight variance", i4="n_rows pure")

CELL = 4  # A scalar histogram's bin: rows, weight, weighted target, padding.
GROUP = 4  # Features whose scalar histograms are filled in one pass over the rows.
RANK_SORT_ROWS = 80
SUBTRACT_ROWS = 512
COPY_SHRINKS = 8  # Codes are copied once a node has at most this fraction of their rows.


class Table(NamedTuple):
    """The training data, all read-only: Numba converts no types inside a named tuple."""

    codes: NDArray[np.uint8]  # (features, rows)
    copies: NDArray[np.uint8]  # A view of the scratch array of this name.
    n_codes: NDArray[np.int64]
    edges: NDArray[np.float64]
    medians: NDArray[np.float64]
    targets: NDArray[np.float64]  # (rows, outputs): values, or channel numbers for classes.


class Bag(NamedTuple):
    """The tree's `n_rows` rows, and then `n_spare` places.

    In a subtree that fits there, each split moves the rows to or fro by its node's `shift`.
    """

    rows: NDArray[np.uint32]
    weights: NDArray[np.float64]
    targets: NDArray[np.float64]  # Of the first output.


class Scratch(NamedTuple):
    features: NDArray[np.int32]  # Shuffled as features are drawn.
    keys: NDArray[np.int32]
    order: NDArray[np.int32]  # Sorted keys: a row's code << 16 | its position in the node.
    tally: NDArray[np.uint32]
    copies: NDArray[np.uint8]  # The codes of a subtree's rows, closer together than in the table.
    cells: NDArray[np.float64]  # Histograms.
    channels: NDArray[np.float64]  # Rows TOTAL, LEFT, CENTRE and TERM, a column a channel.


TOTAL, LEFT, CENTRE, TERM = range(4)


class Grown(NamedTuple):
    """The result. Split k has the children 2k + 1 and 2k + 2."""

    links: NDArray[np.int32]  # Each node's split number, or ~ its leaf number.
    splits: NDArray[np.void]
    leaves: NDArray[np.void]
    values: NDArray[np.float64]  # Means or class weights, for leaves of no single class.
    pending: NDArray[np.void]  # Nodes to visit: a stack, or a heap when growing best first.


def records(dtype: np.dtype, ndim: int = 1) -> types.Array:
    return writes(from_dtype(dtype), ndim)


TABLE = types.NamedTuple(
    (reads(uint8, 2), reads(uint8), reads(int64), *[reads(float64, 2)] * 3), Table
)
BAG = types.NamedTuple((writes(uint32), writes(float64), writes(float64)), Bag)
SCRATCH = types.NamedTuple(
    (*[writes(int32)] * 3, writes(uint32), writes(uint8), writes(float64), writes(float64, 2)),
    Scratch,
)
GROWN = types.NamedTuple(
    (writes(int32), records(SPLIT), records(LEAF), writes(float64, 2), records(NODE)), Grown
)
