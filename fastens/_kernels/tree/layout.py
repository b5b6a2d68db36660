"""The arrays that a tree grows in. Python allocates them, and they hold all of the state.

docs/tree-walkthrough.md defines the words: code, bin, step, bag, cell, channel and the others.
"""

from typing import NamedTuple

import numpy as np
from numba import float64, int32, int64, uint16, uint32
from numpy.typing import NDArray

from fastens._kernels.jit import reads, writes
from fastens._kernels.tree.codes import N_BINS
from fastens._kernels.tree.declare import named, record, records

# What holds for a whole tree. `tree.rules.Rules` explains the fields that have no comment.
SETTINGS = record(
    classifies=np.bool_,
    entropy=np.bool_,
    best_first=np.bool_,
    n_outputs=np.int64,
    n_channels=np.int64,
    max_depth=np.int64,
    min_split=np.int64,
    min_leaf=np.int64,
    max_features=np.int64,
    max_leaves=np.int64,
    min_weight=np.float64,  # The least weight of a leaf.
    min_gain=np.float64,  # The least gain times weight of a split.
    sort_below=np.int64,  # Smaller nodes sort their rows, and larger ones fill histograms.
    n_slots=np.int64,  # How many nodes may keep their histograms, for their children's sake.
    copies=np.bool_,  # Whether a subtree may copy its codes, which renumbers its rows.
    n_rows=np.int64,  # The rows in the bag.
    n_spare=np.int64,  # The spare places that follow them.
)
FEATURE = record(
    n_bins=np.int64,
    n_levels=np.int64,  # Positive if it is categorical.
    has_steps=np.bool_,  # Whether the low byte of its codes says anything.
    direction=np.int64,  # 1 if predictions must rise with it, -1 if they must fall, or else 0.
    first_level=np.int64,  # Where its levels start in `Levels.overlaps`.
)
PROGRESS = record(
    n_pending=np.int64,  # Nodes that wait for a visit.
    n_splits=np.int64,
    n_leaves=np.int64,
    n_mixed=np.int64,  # Leaves that have a row of values.
    n_listed=np.int64,  # Levels that categorical splits have listed.
    work=np.int64,  # Codes read since the kernel was called.
)
NODE = record(
    number=np.int64,
    depth=np.int64,
    seed=np.int64,  # Of its random choices. It follows from the path, not the order of visits.
    start=np.int64,  # It owns the positions of the bag from `start` up to `stop`.
    stop=np.int64,
    shift=np.int64,  # How far a split moves its rows, to or from the spare places.
    copy_at=np.int64,  # Where its codes start in `copies`, or -1 if it reads the table's.
    stride=np.int64,  # From one feature's codes to the next's.
    n_constant=np.int64,  # So many of `Scratch.constants` are known not to vary in it.
    lowest=np.float64,  # Monotonic constraints keep its leaves from `lowest` to `highest`.
    highest=np.float64,
    weight=np.float64,
    origin=np.float64,  # One of its targets. Sums count from here, so offsets cost no precision.
    average=np.float64,  # Of its targets, less `origin`.
    impurity=np.float64,
    slot=np.int64,  # Where the histograms of all of its features wait, or -1.
    centre=np.float64,  # What was taken from each target in those histograms.
    noise_weight=np.float64,  # Below this weight, their rounding errors matter.
    noise_spread=np.float64,  # Likewise, for weight times impurity.
    searched=np.bool_,  # Whether the fields below hold its best split.
    gain=np.float64,  # The fall in impurity, or -1 if no split is allowed.
    priority=np.float64,  # Its place in the queue, when growing best first.
    feature=np.int64,
    cut=np.int64,  # Codes up to this one go left.
    high=np.int64,  # The next code that it holds.
    saw_missing=np.bool_,
    missing_left=np.bool_,
)
SPLIT = record(
    feature=np.int32,
    cut=np.uint16,  # As in `NODE`, but 0 for a categorical split.
    high=np.uint16,
    n_listed=np.uint16,  # The levels that a categorical split sends left.
    missing_left=np.bool_,
)
LEAF = record(
    weight=np.float64,
    variance=np.float64,
    average=np.float64,  # Of a scalar target, within the node's bounds.
    n_rows=np.int32,
    start=np.int32,  # Where a regression leaf's rows are in the bag, once the tree has grown.
    pure=np.int32,  # Its only class, or -1.
    depth=np.int32,
)

N_CELLS = N_BINS + 4  # The most in a histogram; see `columns.zoom`.
CELL = 4  # A scalar histogram's cell: rows, weight, weighted target, padding.
HISTOGRAM = N_CELLS * CELL
GROUP = 4  # Features whose scalar histograms are filled in one pass over the rows.
POSITION_BITS = 15  # A sort key is a row's code, and then its position in the node.
POSITION = (1 << POSITION_BITS) - 1
SWEEP_LANES = 4  # Cuts that are scored at once.
RANK_SORT_ROWS = 80
SUBTRACT_ROWS = 512
AHEAD = 24  # So many positions ahead, a loop over a node asks for the codes that it will need.
COPY_SHRINKS = 8  # Codes are copied once a node has at most this fraction of their rows.

# A node draws each kind of random choice from its own stretch of its stream. The first stretch
# orders the features.
DRAW_CUT, DRAW_SIDE, DRAW_CHANNEL, DRAW_CHILD = (kind << 32 for kind in range(1, 5))


class Table(NamedTuple):
    """The features. Numba converts no types inside a named tuple, so the codes are read-only."""

    codes: NDArray[np.uint16]  # Feature after feature.
    copies: NDArray[np.uint16]  # A view of the scratch array of this name.
    features: NDArray[np.void]


class Bag(NamedTuple):
    """The tree's `n_rows` rows, then `n_spare` places, and then `AHEAD` that are never used.

    In a subtree that fits there, each split moves the rows to or fro by its node's `shift`.
    """

    rows: NDArray[np.uint32]
    weights: NDArray[np.float64]
    targets: NDArray[np.float64]  # Of the first output.


class ScalarSums(NamedTuple):
    """Room for the sums of a target that is one number: a single regression, or two classes."""

    cells: NDArray[np.float64]  # Histograms.
    lefts: NDArray[np.float64]  # (3, cuts): the rows, weight and weighted target left of each cut.


class ChannelSums(NamedTuple):
    """Room for sums in channels: one for each class of each output, or each regression output."""

    cells: NDArray[np.float64]  # One histogram, whose cells hold rows, weight and each channel.
    channels: NDArray[np.float64]  # The four rows below, with a column a channel.
    targets: NDArray[np.float64]  # (rows, outputs): values, or channel numbers for classes.


# The node's sum, the left side's share, what is taken from each target, and a term of the gain.
TOTAL, LEFT, CENTRE, TERM = range(4)


class Scratch(NamedTuple):
    undrawn: NDArray[np.int32]  # 0, 1, 2, ..., which a node shuffles as it draws and then restores.
    group: NDArray[np.int32]  # The drawn features that are searched next.
    constants: NDArray[np.int32]  # Features found constant on the way from the root.
    places: NDArray[np.int32]  # Where each feature was last put in `constants`.
    keys: NDArray[np.int32]
    order: NDArray[np.int32]  # The keys, sorted.
    tally: NDArray[np.uint32]
    copies: NDArray[np.uint16]  # The codes of a subtree's rows, closer together than in the table.
    starts: NDArray[np.int64]  # For random cuts: where the codes of each lane's feature start.
    gathered: NDArray[np.uint16]  # (the node's rows, lanes): those codes.
    thresholds: NDArray[np.float64]  # Each lane's drawn value, before it is made a cut.
    marks: NDArray[np.uint16]  # Each lane's ends and cut; `cut_vectors.py` names the rows.


class Levels(NamedTuple):
    """Room for putting the levels of a categorical feature in order."""

    cells: NDArray[np.float64]  # By code: rows, weight, weighted score and its square. Kept zero.
    present: NDArray[np.int32]  # The node's codes, and then those codes in order.
    means: NDArray[np.float64]  # What they are ordered by.
    recode: NDArray[np.uint16]  # By code: a number's code that has its place in that order.
    ranked: NDArray[np.uint16]  # That code for each position of the bag.
    positions: NDArray[np.uint32]  # 0, 1, 2, ..., which stands in for the rows to read `ranked`.
    scores: NDArray[np.float64]  # By position: several channels, made into one number.
    overlaps: NDArray[np.float64]  # By feature and code: how likely two labels are to overlap.


class Grown(NamedTuple):
    """The result. Split k has the children 2k + 1 and 2k + 2."""

    links: NDArray[np.int32]  # Each node's split number, or ~ its leaf number.
    splits: NDArray[np.void]
    leaves: NDArray[np.void]
    values: NDArray[np.float64]  # Means or class weights, for leaves of no single class.
    levels: NDArray[np.uint16]  # Those that categorical splits send left, split after split.
    stubs: NDArray[np.void]  # By split: the leaf that its node would have been. It may be empty.
    stub_values: NDArray[np.float64]
    pending: NDArray[np.void]  # Nodes to visit: a stack, or a heap when growing best first.


TABLE = named(Table, codes=reads(uint16), copies=reads(uint16), features=records(FEATURE))
BAG = named(Bag, rows=writes(uint32), weights=writes(float64), targets=writes(float64))
SCALAR_SUMS = named(ScalarSums, cells=writes(float64), lefts=writes(float64, 2))
CHANNEL_SUMS = named(
    ChannelSums, cells=writes(float64), channels=writes(float64, 2), targets=reads(float64, 2)
)
SCRATCH = named(
    Scratch,
    **dict.fromkeys(("undrawn", "group", "constants", "places", "keys", "order"), writes(int32)),
    tally=writes(uint32),
    copies=writes(uint16),
    starts=writes(int64),
    gathered=writes(uint16, 2),
    thresholds=writes(float64),
    marks=writes(uint16, 2),
)
LEVELS = named(
    Levels,
    **dict.fromkeys(("cells", "means", "scores", "overlaps"), writes(float64)),
    present=writes(int32),
    recode=writes(uint16),
    ranked=writes(uint16),
    positions=writes(uint32),
)
GROWN = named(
    Grown,
    links=writes(int32),
    splits=records(SPLIT),
    leaves=records(LEAF),
    values=writes(float64, 2),
    levels=writes(uint16),
    stubs=records(LEAF),
    stub_values=writes(float64, 2),
    pending=records(NODE),
)
