"""Lays trees out for prediction.

A node's children are adjacent, and a leaf is its own left child with an infinite threshold, so a
step down has no branch and may overshoot.
"""

from typing import NamedTuple

import numpy as np
from numba import boolean, float32, float64, int32, int64, uint32, uint64
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, reads, writes
from fastens._kernels.tree.declare import named, pasted, record, records, signed
from fastens._kernels.tree.predict_vectors import TOP_LEVELS, TOP_SPLITS

TOP_SLOTS = 2 * TOP_SPLITS + 1

HEAD = record(
    root=np.int64,  # Where the tree's nodes start.
    mean_depth=np.int64,  # The steps that every row takes before those that have arrived stop.
    depth=np.int64,
    top_levels=np.int64,  # The steps that its top saves every row.
)
# A top is a tree's first levels, made full, and then their exits. A row goes from slot k to 2k + 1
# if sign * x >= least, which NaN never is, and otherwise to 2k + 2.
TOP = record(
    node=np.uint32,
    feature=np.uint32,
    sign_float32=np.float32,
    least_float32=np.float32,
    sign_float64=np.float64,
    least_float64=np.float64,
)


class Forest(NamedTuple):
    """The splits of many trees, end to end. Node numbers count from each tree's root.

    A node is one word, so that deep trees stay in cache. Its high half is a float32 threshold,
    which is NaN for a categorical split. The low half is the left child and then, in `bits` bits,
    whether missing values go right and the feature.
    """

    heads: NDArray[np.void]
    tops: NDArray[np.void]  # (trees, slots), or empty: the first levels again.
    nodes: NDArray[np.uint64]
    exact: NDArray[np.float64]  # For values that tie in float32; or where a set of levels starts.
    entries: NDArray[np.uint32]  # Each leaf node's entry in the `Payouts`.
    lefts: NDArray[np.uint32]  # Empty, unless the left children do not fit in the nodes.
    bits: int


class Payouts(NamedTuple):
    """What leaves add. The first entries add one amount to one column, and the rest a whole row."""

    columns: NDArray[np.uint32]
    amounts: NDArray[np.float64]
    rows: NDArray[np.float64]


class Splits(NamedTuple):
    """One tree, as `pack` takes it. `tree.structure.Tree` explains most of the fields."""

    links: NDArray[np.int32]
    features: NDArray[np.int32]
    rounded: NDArray[np.float32]  # The thresholds.
    exact: NDArray[np.float64]  # As in `Forest`.
    missing_left: NDArray[np.bool_]
    n_rows: NDArray[np.int64]
    entries: NDArray[np.int64]  # By leaf.


FOREST = named(
    Forest,
    heads=records(HEAD),
    tops=records(TOP, 2),
    nodes=writes(uint64),
    exact=writes(float64),
    entries=writes(uint32),
    lefts=writes(uint32),
    bits=int64,
)
PAYOUTS = named(Payouts, columns=writes(uint32), amounts=writes(float64), rows=writes(float64, 2))
_SPLITS = named(
    Splits,
    links=writes(int32),
    features=writes(int32),
    rounded=writes(float32),
    exact=writes(float64),
    missing_left=writes(boolean),
    n_rows=writes(int64),
    entries=writes(int64),
)


@pasted
def _fill_top(tree: Splits, top: NDArray) -> None:
    """Fill the slots, from the root on. Rows wait at a leaf, and at a categorical split."""
    for k in range(TOP_SPLITS):
        slot, passed, failed = top[k], top[2 * k + 1], top[2 * k + 2]
        link = tree.links[slot.node]
        if link < 0 or tree.rounded[link] != tree.rounded[link]:
            passed.node = failed.node = slot.node
            continue
        double, single = tree.exact[link], tree.rounded[link]
        if single > double:
            single = np.nextafter(single, np.float32(-np.inf))
        slot.feature = tree.features[link]
        if tree.missing_left[link]:
            passed.node, failed.node = 2 * link + 2, 2 * link + 1
            slot.sign_float32 = slot.sign_float64 = 1 if double < np.inf else np.nan
            slot.least_float32 = np.nextafter(single, np.float32(np.inf))
            slot.least_float64 = np.nextafter(double, np.inf)
        else:
            passed.node, failed.node = 2 * link + 1, 2 * link + 2
            slot.sign_float32 = slot.sign_float64 = -1
            slot.least_float32, slot.least_float64 = -single, -double


@kernel(reads(int32), writes(uint32), _nrt=False)
def measure_depths(links: NDArray, depths: NDArray) -> bool:
    """Fill `depths`, which starts as zeros. Returns whether the links form one whole tree.

    Only then do all paths end at a leaf, which every other kernel takes on trust.
    """
    n_splits = len(links) // 2
    for number in range(len(links)):
        link = signed(links[number])
        if not -n_splits - 1 <= link < n_splits or (number > 0 and depths[number] == 0):
            return False
        if link >= 0:
            left = 2 * link + 1
            if left <= number or depths[left]:
                return False
            depths[left] = depths[left + 1] = depths[number] + 1
    return len(links) % 2 == 1


@kernel(_SPLITS, reads(uint32), FOREST, int64, int64, _nrt=False)
def pack(tree: Splits, depths: NDArray, forest: Forest, index: int, root: int) -> None:
    """Write tree number `index` into `forest`, from node `root` on. Its top starts as zeros."""
    head = forest.heads[index]
    head.root = root
    head.depth = steps = rows = 0
    head.top_levels = TOP_LEVELS
    if len(forest.tops):
        _fill_top(tree, forest.tops[index])
    for number in range(len(tree.links)):
        link, at, depth = signed(tree.links[number]), root + number, signed(depths[number])
        if link >= 0:
            left, rounded, exact = 2 * link + 1, tree.rounded[link], tree.exact[link]
            if rounded != rounded:
                head.top_levels = min(head.top_levels, depth)
            rule = (not tree.missing_left[link]) << (forest.bits - 1) | tree.features[link]
        else:
            left, rounded, exact, rule = number, np.float32(np.inf), np.inf, 0
            forest.entries[at] = tree.entries[~link]
            head.depth = max(head.depth, depth)
            steps, rows = steps + depth * tree.n_rows[~link], rows + tree.n_rows[~link]
        if len(forest.lefts):
            forest.lefts[at], left = left, 0
        high = np.uint64(np.float32(rounded).view(np.uint32)) << np.uint64(32)
        forest.nodes[at] = high | np.uint64(left << forest.bits | signed(rule))
        forest.exact[at] = exact
    head.mean_depth = min(steps // max(rows, 1) + 1, head.depth)
