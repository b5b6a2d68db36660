"""Sends rows down packed trees.

A batch of rows takes each step together, which hides the latency of the loads; taking each row
several steps at a time was half as fast. Each row of a batch has a lane in the work array.
"""

import numpy as np
from numba import boolean, float64, int64, uint32
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.jit import CACHE_LINE, reads, writes
from fastens._kernels.tree.declare import for_each_float, inlined, routine
from fastens._kernels.tree.pack import FOREST, Forest
from fastens._kernels.tree.predict_vectors import (
    ROW_LANES,
    TILE,
    TOP_LANES,
    add_pair,
    copy_tile,
    pass_top,
    step_down,
)

BATCH = 256
WORK_SHAPE = 5, BATCH + 2 * ROW_LANES
_CHOSEN, _REACHED, _AT, _OFFSET, _LANE = range(5)
_LATER_STEPS = 4
_FEATURES_A_TREE = 64  # In wider rows, the trees leave most cache lines unread.


@routine
def _pass_tops(columns: NDArray, tops: NDArray, ats: NDArray, n: int) -> None:
    """Near the root, testing every split on whole columns costs less than following each row."""
    for number in range(len(tops)):
        for lane in range(0, n, TOP_LANES):
            pass_top(columns, tops[number], ats, lane)


@routine
def _advance(
    x: NDArray, stride: int, forest: Forest, root: int, work: NDArray, n: int, steps: int
) -> None:
    """Move each of n lanes down by `steps` levels. A lane's row starts at its offset in x."""
    nodes, exact, lefts = forest.nodes[root:], forest.thresholds[root:], forest.lefts[root:]
    sizes = np.int32(forest.bits), np.int32(stride)
    for _ in range(steps):
        for lane in range(0, n, ROW_LANES):
            step_down(x, nodes, exact, lefts, work[_AT], work[_OFFSET], lane, sizes)


@inlined
def _find_leaves(
    x: NDArray, stride: int, forest: Forest, tree: int, work: NDArray, n: int, depth: int
) -> int:
    """Take n lanes from `depth` to their leaves, and return the row of `work` that lists those.

    After the mean depth, lanes that have arrived are dropped.
    """
    head = forest.heads[tree]
    root = head.root
    _advance(x, stride, forest, root, work, n, head.mean_depth - depth)
    ats, offsets, lanes, reached = work[_AT], work[_OFFSET], work[_LANE], work[_REACHED]
    if head.mean_depth == head.depth:
        return _AT
    nodes, lefts, shift = forest.nodes[root:], forest.lefts[root:], unsigned(forest.bits)
    for lane in range(n):
        lanes[lane] = lane
    while n:
        n_kept = unsigned(0)
        for i in range(n):
            at, offset, lane = ats[i], offsets[i], lanes[i]
            reached[lane] = at
            ats[n_kept], offsets[n_kept], lanes[n_kept] = at, offset, lane
            n_kept += unsigned(at != (lefts[at] if len(lefts) else np.uint32(nodes[at]) >> shift))
        n = int(np.int64(n_kept))
        _advance(x, stride, forest, root, work, n, _LATER_STEPS)
    return _REACHED


@inlined
def _choose_rows(wanted: NDArray, tree: int, start: int, n: int, stride: int, work: NDArray) -> int:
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
        ats[lane], offsets[lane] = 0, chosen[lane] * stride
    for lane in range(n_chosen, n_chosen + ROW_LANES):
        ats[lane] = offsets[lane] = 0
    return n_chosen


@inlined
def _add_values(forest: Forest, tree: int, rows: NDArray, leaves: NDArray, out: NDArray) -> None:
    values, value_rows = forest.values, forest.value_rows[forest.heads[tree].root :]
    width = values.shape[1]
    if width == 0:
        for lane in range(len(rows)):
            out[rows[lane], tree] = leaves[lane]
    elif width == 1:
        for lane in range(len(rows)):
            out[rows[lane], 0] += values[value_rows[leaves[lane]], 0]
    elif width == 2:
        for lane in range(len(rows)):
            add_pair(out, 2 * rows[lane], values, 2 * value_rows[leaves[lane]])
    else:
        for lane in range(len(rows)):
            i, row = rows[lane], value_rows[leaves[lane]]
            if row < forest.n_pure:
                out[i, row] += 1.0
            else:
                for column in range(0, width - 1, 2):
                    add_pair(out, i * width + column, values, row * width + column)
                if width & 1:
                    out[i, width - 1] += values[row, width - 1]


@routine
def _transpose(batch: NDArray, columns: NDArray) -> None:
    (n, width), c_order = batch.shape, batch.strides[1] == batch.itemsize
    if min(n, width) >= TILE and (c_order or batch.strides[0] == batch.itemsize):
        for feature in range(0, width, TILE):
            for row in range(0, n, TILE):  # The last tiles overlap those before.
                copy_tile(batch, columns, min(row, n - TILE), min(feature, width - TILE), c_order)
    else:
        for feature in range(width):
            for row in range(n):
                columns[feature, row] = batch[row, feature]


@routine
def _fetch(x: NDArray, n_cells: int, work: NDArray) -> None:
    """Read a batch into cache in its own order, which beats both the trees' and `prefetch`."""
    n_positive = 0
    for i in range(0, n_cells, CACHE_LINE // x.itemsize):
        n_positive += x[unsigned(i)] > 0
    work[_LANE, 0] = n_positive  # Or the reads would be optimised away.


def _add_leaves(
    X: NDArray,
    x: NDArray,
    forest: Forest,
    first_tree: int,
    stop_tree: int,
    wanted: NDArray,
    columns: NDArray,
    work: NDArray,
    out: NDArray,
) -> None:
    """Add these trees' leaf values to `out`, in order; without values, list the leaf nodes.

    `columns` is room for a transposed batch, and `x` its flat view. Where that would not pay,
    it is empty and `x` is X in C order. `wanted` (trees x rows) may restrict each tree's rows.
    """
    width, levels = X.shape[1], forest.top_levels
    depth, row_stride, stride = (levels, 1, columns.shape[1]) if len(columns) else (0, width, 1)
    for start in range(0, len(out), BATCH):
        batch, n_rows = x[0 if depth else start * width :], min(BATCH, len(out) - start)
        if depth:
            _transpose(X[start : start + n_rows], columns)
        elif width < _FEATURES_A_TREE * (stop_tree - first_tree):
            _fetch(batch, n_rows * width, work)
        for tree in range(first_tree, stop_tree):
            n = _choose_rows(wanted, tree, start, n_rows, row_stride, work)
            if depth:
                _pass_tops(columns, forest.tops[tree][: forest.heads[tree].n_tops], work[_AT], n)
            leaves = work[_find_leaves(batch, stride, forest, tree, work, n, depth)]
            _add_values(forest, tree, work[_CHOSEN][:n], leaves, out[start:])


add_leaves = for_each_float(
    _add_leaves,
    lambda real: (
        *(reads(real, 2, "A"), reads(real), FOREST, int64, int64, reads(boolean, 2)),
        *(writes(real, 2), writes(uint32, 2), writes(float64, 2)),
    ),
)
