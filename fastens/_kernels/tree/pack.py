"""Lays trees out for prediction.

A node's children are adjacent, and a leaf is its own left child with an infinite threshold, so a
step down has no branch and may overshoot.
"""

from typing import NamedTuple

import numpy as np
from numba import boolean, float64, int32, int64, types, uint32, uint64
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, reads, writes
from fastens._kernels.tree.declare import routine
from fastens._kernels.tree.layout import record, records
from fastens._kernels.tree.predict_vectors import TOP_SPLITS

TOP_LEVELS = 3
MAX_TOPS = TOP_SPLITS + 2  # The root's, and one at each of its exits.
TOP_SLOTS = 2 * TOP_SPLITS + 1

HEAD = record(i8="root mean_depth depth n_tops")
# A top is three full levels of splits and then their exits. A row goes from slot k to 2k + 1 if
# sign * x >= least, which NaN never is, and otherwise to 2k + 2.
TOP = record(u4="node feature", f4="sign_float32 least_float32", f8="sign_float64 least_float64")


class Forest(NamedTuple):
    """Trees end to end. Node numbers count from each tree's root.

    A node is one word, so that deep trees stay in cache. Its high half is a float32 threshold.
    The low half is the left child and then, in `bits` bits, whether NaN goes right and the feature.
    """

    heads: NDArray[np.void]
    tops: NDArray[np.void]  # (trees, tops, slots): the first `top_levels` levels again.
    nodes: NDArray[np.uint64]
    thresholds: NDArray[np.float64]  # Exact, for values that tie in float32.
    value_rows: NDArray[np.uint32]  # Each leaf node's row of `values`.
    lefts: NDArray[np.uint32]  # Empty, unless the left children do not fit in the nodes.
    values: NDArray[np.float64]
    n_pure: int  # The first rows of `values` are those of an identity matrix.
    bits: int
    top_levels: int  # `TOP_LEVELS`, or twice as many with tops at the root's exits.


_BY_TREE = records(HEAD), records(TOP, 3)
_BY_NODE = writes(uint64), writes(float64), writes(uint32), writes(uint32)
FOREST = types.NamedTuple((*_BY_TREE, *_BY_NODE, writes(float64, 2), *[int64] * 3), Forest)
_TREE = reads(int32), reads(int32), reads(float64), reads(boolean), reads(int64), reads(int64)


@routine
def _fill_top(
    links: NDArray, features: NDArray, thresholds: NDArray, missing_left: NDArray, top: NDArray
) -> None:
    """Fill the slots below `top[0].node`. Both ways from a leaf lead to itself."""
    for k in range(TOP_SPLITS):
        slot, passed, failed = top[k], top[2 * k + 1], top[2 * k + 2]
        link = links[slot.node]
        if link < 0:
            passed.node = failed.node = slot.node
            continue
        double, single = thresholds[link], np.float32(thresholds[link])
        if single > double:
            single = np.nextafter(single, np.float32(-np.inf))
        slot.feature = features[link]
        if missing_left[link]:
            passed.node, failed.node = 2 * link + 2, 2 * link + 1
            slot.sign_float32 = slot.sign_float64 = 1
            slot.least_float32 = np.nextafter(single, np.float32(np.inf))
            slot.least_float64 = np.nextafter(double, np.inf)
        else:
            passed.node, failed.node = 2 * link + 1, 2 * link + 2
            slot.sign_float32 = slot.sign_float64 = -1
            slot.least_float32, slot.least_float64 = -single, -double


@kernel(*_TREE, FOREST, int64, int64, _nrt=False)
def pack(
    links: NDArray,
    features: NDArray,
    thresholds: NDArray,
    missing_left: NDArray,
    n_rows: NDArray,
    value_rows: NDArray,
    forest: Forest,
    tree: int,
    root: int,
) -> None:
    """Write one tree into `forest`, from node `root` on. Its tops start as zeros."""
    head = forest.heads[tree]
    depths = forest.value_rows[root:]  # Until a leaf's turn comes.
    head.root = root
    depths[0] = head.depth = head.n_tops = steps = rows = 0
    for number in range(len(links)):
        link, at, depth = links[number], root + number, depths[number]
        if link >= 0:
            left, threshold = 2 * link + 1, thresholds[link]
            rule = (not missing_left[link]) << (forest.bits - 1) | features[link]
            depths[left] = depths[left + 1] = depth + 1
            if depth < forest.top_levels and depth % TOP_LEVELS == 0:
                top = forest.tops[tree, head.n_tops]
                top[0].node = number
                _fill_top(links, features, thresholds, missing_left, top)
                head.n_tops += 1
        else:
            left, threshold, rule = number, np.inf, 0
            forest.value_rows[at] = value_rows[~link]
            head.depth = max(head.depth, depth)
            steps, rows = steps + depth * n_rows[~link], rows + n_rows[~link]
        if len(forest.lefts):
            forest.lefts[at], left = left, 0
        high = np.int64(np.float32(threshold).view(np.uint32))
        forest.nodes[at], forest.thresholds[at] = high << 32 | left << forest.bits | rule, threshold
    head.mean_depth = min(max(steps // rows + 1, forest.top_levels), head.depth)
