"""Sends rows down packed trees.

A packed node takes 8 bytes. Its children are adjacent, and a leaf is its own left child with an
infinite threshold, so a step may overshoot and needs no branch on the value. A batch of rows takes
each step together, which hides the latency of the loads; several steps a row were twice as slow.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import boolean, float64, from_dtype, int32, int64, types, uint32
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, reads, writes
from fastens._kernels.tree.declare import for_each_float, inlined, routine

# `link` is the left child << feature_bits | the feature. Huge trees on wide data need the second.
NARROW, WIDE = (
    np.dtype([("threshold", "f4"), ("link", link)], align=True) for link in ("u4", "u8")
)
BATCH = 256
WORK_ROWS = 5
_CHOSEN, _REACHED, _AT, _OFFSET, _LANE = range(WORK_ROWS)
_LATER_STEPS = 4


class Forest(NamedTuple):
    """Trees end to end. Node numbers count from each tree's root."""

    trees: NDArray[np.int64]  # Each tree's root, mean depth and greatest depth.
    nodes: NDArray[np.void]
    thresholds: NDArray[np.float64]  # Exact, for values that tie in float32.
    missing_right: NDArray[np.bool_]
    value_rows: NDArray[np.uint32]  # Each leaf node's row of `values`.
    values: NDArray[np.float64]
    n_pure: int  # The first rows of `values` are those of an identity matrix.
    feature_bits: int


def _forest_type(node: np.dtype) -> Any:
    by_node = writes(from_dtype(node)), writes(float64), writes(boolean), writes(uint32)
    return types.NamedTuple((writes(int64, 2), *by_node, writes(float64, 2), int64, int64), Forest)


def _pack(
    links: NDArray,
    features: NDArray,
    thresholds: NDArray,
    missing_left: NDArray,
    n_rows: NDArray,
    value_rows: NDArray,
    forest: Forest,
    tree: int,
) -> None:
    """Write one tree into `forest`, at its root. An inner node's value row holds its depth."""
    root = forest.trees[tree, 0]
    forest.value_rows[root] = deepest = steps = rows = 0
    for number in range(len(links)):
        link, at = np.int64(links[number]), root + number
        depth = np.int64(forest.value_rows[at])
        if link >= 0:
            left, feature, threshold = 2 * link + 1, np.int64(features[link]), thresholds[link]
            forest.value_rows[root + left] = forest.value_rows[root + left + 1] = depth + 1
        else:
            left, feature, threshold = number, 0, np.inf
            forest.value_rows[at] = value_rows[~link]
            deepest, steps, rows = (
                max(deepest, depth),
                steps + depth * n_rows[~link],
                rows + n_rows[~link],
            )
        forest.nodes[at].link = left << forest.feature_bits | feature
        forest.nodes[at].threshold = forest.thresholds[at] = threshold
        forest.missing_right[at] = link >= 0 and not missing_left[link]
    forest.trees[tree, 1], forest.trees[tree, 2] = min(steps // rows + 1, deepest), deepest


@routine
def _advance(x: NDArray, forest: Forest, root: int, work: NDArray, n: int, steps: int) -> None:
    """Move each of n lanes down by `steps` levels. A lane's row starts at its offset in x."""
    nodes, ats, offsets = forest.nodes[root:], work[_AT], work[_OFFSET]
    bits = unsigned(forest.feature_bits & 31)
    mask = (unsigned(1) << bits) - unsigned(1)
    for _ in range(steps):
        for lane in range(n):
            node = nodes[ats[lane]]
            value = x[offsets[lane] + (node.link & mask)]
            rounded = np.float32(value)
            right = rounded > node.threshold
            if not (right | (rounded < node.threshold)):  # A tie, or NaN.
                at = unsigned(root) + ats[lane]
                right = (value > forest.thresholds[at]) | (
                    (value != value) & forest.missing_right[at]
                )
            ats[lane] = (node.link >> bits) + unsigned(right)


@inlined
def _find_leaves(x: NDArray, forest: Forest, tree: int, work: NDArray, n: int) -> int:
    """Take n lanes to their leaves, and return the row of `work` that lists those.

    After the mean depth, lanes that have arrived are dropped.
    """
    root, steps = forest.trees[tree, 0], forest.trees[tree, 1]
    _advance(x, forest, root, work, n, steps)
    ats, offsets, lanes, reached = work[_AT], work[_OFFSET], work[_LANE], work[_REACHED]
    if steps == forest.trees[tree, 2]:
        return _AT
    nodes, bits = forest.nodes[root:], unsigned(forest.feature_bits & 31)
    for lane in range(n):
        lanes[lane] = lane
    while n:
        n_kept = unsigned(0)
        for i in range(n):
            at, offset, lane = ats[i], offsets[i], lanes[i]
            reached[lane] = at
            ats[n_kept], offsets[n_kept], lanes[n_kept] = at, offset, lane
            n_kept += unsigned(nodes[at].link >> bits != at)
        n = np.int64(n_kept)
        _advance(x, forest, root, work, n, _LATER_STEPS)
    return _REACHED


@inlined
def _choose_rows(wanted: NDArray, tree: int, start: int, n: int, width: int, work: NDArray) -> int:
    """Give a lane to each wanted row of the batch, and return their number."""
    chosen, ats, offsets = work[_CHOSEN], work[_AT], work[_OFFSET]
    n_chosen = 0
    if len(wanted):
        for i in range(n):
            chosen[n_chosen] = i
            n_chosen += wanted[tree, start + i]
    else:
        n_chosen = n
        for i in range(n):
            chosen[i] = i
    for lane in range(n_chosen):
        ats[lane], offsets[lane] = 0, chosen[lane] * width
    return n_chosen


@inlined
def _add_values(forest: Forest, tree: int, rows: NDArray, leaves: NDArray, out: NDArray) -> None:
    values, value_rows = forest.values, forest.value_rows[forest.trees[tree, 0] :]
    width = values.shape[1]
    if width == 0:
        for lane in range(len(rows)):
            out[rows[lane], tree] = leaves[lane]
    elif width == 1:
        for lane in range(len(rows)):
            out[rows[lane], 0] += values[value_rows[leaves[lane]], 0]
    elif width == 2:
        for lane in range(len(rows)):
            i, row = rows[lane], value_rows[leaves[lane]]
            out[i, 0], out[i, 1] = out[i, 0] + values[row, 0], out[i, 1] + values[row, 1]
    else:
        for lane in range(len(rows)):
            i, row = rows[lane], value_rows[leaves[lane]]
            if row < forest.n_pure:
                out[i, row] += 1.0
            else:
                for column in range(width):
                    out[i, column] += values[row, column]


def _add_leaves(
    x: NDArray, forest: Forest, wanted: NDArray, block: int, work: NDArray, out: NDArray
) -> None:
    """Add each tree's leaf values to `out` in tree order; without values, list the leaf nodes.

    `x` is X in C order, and `wanted` (trees x rows) may restrict the rows of each tree. A `block`
    of rows goes through one tree before the next, so that the rows stay in cache, or the tree.
    """
    n_rows = len(out)
    width = len(x) // n_rows
    for block_start in range(0, n_rows, block):
        for tree in range(len(forest.trees)):
            for start in range(block_start, min(block_start + block, n_rows), BATCH):
                n = _choose_rows(wanted, tree, start, min(BATCH, n_rows - start), width, work)
                leaves = work[_find_leaves(x[start * width :], forest, tree, work, n)]
                _add_values(forest, tree, work[_CHOSEN][:n], leaves, out[start:])


def _declare(node: np.dtype) -> Any:
    forest = _forest_type(node)
    tree = reads(int32), reads(int32), reads(float64), reads(boolean), reads(int64), reads(int64)
    rest = forest, reads(boolean, 2), int64, writes(uint32, 2), writes(float64, 2)
    return (
        kernel(*tree, forest, int64, _nrt=False)(_pack),
        for_each_float(_add_leaves, lambda real: (reads(real), *rest)),
    )


pack, add_leaves = {}, {}
for _node in NARROW, WIDE:
    pack[_node], add_leaves[_node] = _declare(_node)
