"""Lays trees out for prediction.

A node's children are adjacent, and a leaf is its own left child with an infinite threshold, so a
step down has no branch and may overshoot.
"""

from typing import NamedTuple

import numpy as np
from numba import boolean, float64, int32, int64, types, uint32, uint64
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, reads, writes
from fastens._kernels.tree.layout import record, records

TOP_LEVELS = 5

HEAD = record(i8="root mean_depth depth n_tops")
# A split near the root. `single` is its threshold rounded down to float32.
TOP = record(u4="node left feature missing_right", f4="single", f8="double")


class Forest(NamedTuple):
    """Trees end to end. Node numbers count from each tree's root.

    A node is one word, so that deep trees stay in cache. Its high half is a float32 threshold.
    The low half is the left child and then, in `bits` bits, whether NaN goes right and the feature.
    """

    heads: NDArray[np.void]
    tops: NDArray[np.void]  # By tree, the splits of the first `TOP_LEVELS` levels, parents first.
    nodes: NDArray[np.uint64]
    thresholds: NDArray[np.float64]  # Exact, for values that tie in float32.
    value_rows: NDArray[np.uint32]  # Each leaf node's row of `values`.
    lefts: NDArray[np.uint32]  # Empty, unless the left children do not fit in the nodes.
    values: NDArray[np.float64]
    n_pure: int  # The first rows of `values` are those of an identity matrix.
    bits: int


_BY_TREE = records(HEAD), records(TOP, 2)
_BY_NODE = writes(uint64), writes(float64), writes(uint32), writes(uint32)
FOREST = types.NamedTuple((*_BY_TREE, *_BY_NODE, writes(float64, 2), int64, int64), Forest)
_TREE = reads(int32), reads(int32), reads(float64), reads(boolean), reads(int64), reads(int64)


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
    """Write one tree into `forest`, from node `root` on."""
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
            if depth < TOP_LEVELS:
                top = forest.tops[tree, head.n_tops]
                top.node, top.left, top.feature = number, left, features[link]
                top.missing_right, top.single, top.double = (
                    not missing_left[link],
                    threshold,
                    threshold,
                )
                if top.single > threshold:
                    top.single = np.nextafter(top.single, np.float32(-np.inf))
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
    head.mean_depth = min(max(steps // rows + 1, TOP_LEVELS), head.depth)
