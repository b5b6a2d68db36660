"""The arrays that a tree grows in. Python allocates them, and they hold all of the state."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


def _record(integers: str, floats: str) -> np.dtype:
    fields = [(name, np.int64) for name in integers.split()]
    return np.dtype(fields + [(name, np.float64) for name in floats.split()], align=True)


# Rows are summed in channels: one for each class of each output, or each output of a regression.
# A single regression output, or two classes under Gini, needs only one: the scalar case.
RULES = _record(
    "scalar classifies entropy n_outputs n_channels max_depth min_split min_leaf max_features "
    "max_leaves best_first sort_below n_slots seed",
    "min_weight min_gain",
)
PROGRESS = _record("n_pending n_splits n_leaves n_mixed n_random work", "")

# A node owns positions start to stop of the bag. `slot` is where the histograms of all of its
# features wait (or -1), summed around `centre`; `noise_*` is the size of their rounding errors.
# Its split sends codes up to `cut` left, except that code 0 goes right unless `missing_left`.
NODE = _record(
    "number start stop depth slot searched feature cut missing_left saw_missing",
    "weight mean impurity centre noise_weight noise_spread gain priority",
)
SPLIT = np.dtype([("threshold", "f8"), ("feature", "i4"), ("missing_left", "?")], align=True)
LEAF = np.dtype(
    [("weight", "f8"), ("variance", "f8"), ("n_rows", "i4"), ("pure", "i4")], align=True
)

CELL = 4  # A scalar histogram's bin: rows, weight, weighted target, padding.
GROUP = 4  # Features whose scalar histograms are filled in one pass over the rows.
RANK_SORT_ROWS = 80


class Table(NamedTuple):
    """The training data, all read-only: Numba converts no types inside a named tuple."""

    codes: NDArray[np.uint8]  # (features, rows)
    n_codes: NDArray[np.int64]
    edges: NDArray[np.float64]
    targets: NDArray[np.float64]  # (rows, outputs): values, or channel numbers for classes.


class Bag(NamedTuple):
    """The tree's rows, twice over: a split moves a node's rows from one half to the other."""

    rows: NDArray[np.uint32]
    weights: NDArray[np.float64]
    targets: NDArray[np.float64]  # Of the first output.


class Scratch(NamedTuple):
    features: NDArray[np.int32]  # Shuffled as features are drawn.
    keys: NDArray[np.int32]
    order: NDArray[np.int32]  # Sorted keys: a row's code << 16 | its position in the node.
    tally: NDArray[np.uint32]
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
