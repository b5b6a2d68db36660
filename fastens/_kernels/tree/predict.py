"""Sends rows down packed trees.

A batch of rows takes each step together, which hides the latency of the loads; taking each row
several steps at a time was half as fast. Each row of a batch has a lane in the work array.

`sets` holds the levels of categorical splits. Where it is None, Numba compiles nothing that handles
sets. Likewise for `columns`, the room for a transposed batch.
"""

from numba import boolean, float64, int32, int64, types, uint16, uint32
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.jit import CACHE_LINE, kernel, reads, writes
from fastens._kernels.tree.declare import for_each_float, pasted, routine, signed
from fastens._kernels.tree.pack import FOREST, PAYOUTS, Forest, Payouts
from fastens._kernels.tree.predict_vectors import (
    AT,
    OFFSET,
    ROW_LANES,
    STEP_ROWS,
    TILE,
    TOP_LANES,
    add_pair,
    copy_tile,
    pass_top,
    step_lanes,
)
from fastens._kernels.tree.step import left_of

BATCH = 256
WORK_SHAPE = STEP_ROWS + 3, BATCH + 2 * ROW_LANES
# More rows of the work array. For each lane: its row of the batch, the leaf that it has reached,
# and its first place once arrivals have been dropped.
_CHOSEN, _REACHED, _LANE = range(STEP_ROWS, STEP_ROWS + 3)
_LATER_STEPS = 4
_FEATURES_A_TREE = 64  # In wider rows, the trees leave most cache lines unread.


@routine
def _pass_top(columns: NDArray, top: NDArray, ats: NDArray, n: int) -> None:
    """Near the root, testing every split on whole columns costs less than following each row."""
    for lane in range(0, n, TOP_LANES):
        pass_top(columns, top, ats, lane)


@routine
def _advance(
    x: NDArray,
    stride: int,
    forest: Forest,
    sets: NDArray | None,
    root: int,
    work: NDArray,
    n: int,
    steps: int,
) -> None:
    """Move each of n lanes down by `steps` levels. A lane's row starts at its offset in x."""
    nodes, exact, lefts = forest.nodes[root:], forest.exact[root:], forest.lefts[root:]
    for _ in range(steps):
        step_lanes(x, stride, nodes, exact, lefts, sets, forest.bits, work, n)


@pasted
def _drop_arrivals(forest: Forest, root: int, work: NDArray, n: int) -> int:
    """Note where n lanes are, and keep only those that are not at a leaf; return their number."""
    nodes, lefts = forest.nodes[root:], forest.lefts[root:]
    ats, offsets, lanes, reached = work[AT], work[OFFSET], work[_LANE], work[_REACHED]
    n_kept = unsigned(0)
    for i in range(n):
        at, offset, lane = ats[i], offsets[i], lanes[i]
        reached[lane] = at
        ats[n_kept], offsets[n_kept], lanes[n_kept] = at, offset, lane
        n_kept += unsigned(at != left_of(nodes[at], signed(at), lefts, forest.bits))
    return signed(n_kept)


@pasted
def _choose_rows(wanted: NDArray, tree: int, start: int, n: int, stride: int, work: NDArray) -> int:
    """Give a lane to each wanted row of the batch, and return their number."""
    chosen, ats, offsets, lanes = work[_CHOSEN], work[AT], work[OFFSET], work[_LANE]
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
        ats[lane], offsets[lane], lanes[lane] = 0, chosen[lane] * stride, lane
    for lane in range(n_chosen, n_chosen + ROW_LANES):
        ats[lane] = offsets[lane] = 0
    return n_chosen


@pasted
def _pay(payouts: Payouts, entries: NDArray, rows: NDArray, leaves: NDArray, out: NDArray) -> None:
    """Add to these rows of `out` what their leaves pay. Up to two columns, all entries are rows."""
    values, n_single, width = payouts.rows, len(payouts.columns), out.shape[1]
    in_order = len(rows) > 0 and rows[-1] == len(rows) - 1  # Every row was chosen.
    if width == 1 and in_order:
        for lane in range(len(rows)):
            out[lane, 0] += values[entries[leaves[lane]], 0]
    elif width == 2 and in_order:
        for lane in range(len(rows)):
            add_pair(out, 2 * lane, values, 2 * signed(entries[leaves[lane]]))
    elif width == 1:
        for lane in range(len(rows)):
            out[rows[lane], 0] += values[entries[leaves[lane]], 0]
    elif width == 2:
        for lane in range(len(rows)):
            add_pair(out, 2 * signed(rows[lane]), values, 2 * signed(entries[leaves[lane]]))
    else:
        for lane in range(len(rows)):
            i, entry = signed(rows[lane]), signed(entries[leaves[lane]])
            if entry < n_single:
                out[rows[lane], payouts.columns[unsigned(entry)]] += payouts.amounts[
                    unsigned(entry)
                ]
                continue
            entry -= n_single
            for column in range(0, width - 1, 2):
                add_pair(out, i * width + column, values, entry * width + column)
            if width & 1:
                out[i, width - 1] += values[entry, width - 1]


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


@pasted
def _fetch(x: NDArray, n_cells: int, work: NDArray) -> None:
    """Read a batch into cache in its own order, which beats both the trees' and `prefetch`."""
    n_positive = 0
    for i in range(0, n_cells, CACHE_LINE // x.itemsize):
        n_positive += x[unsigned(i)] > 0
    work[_LANE, 0] = n_positive  # Or the reads would be optimised away.


def _add_leaves(
    X: NDArray,
    x: NDArray,
    strides: tuple[int, int],
    forest: Forest,
    payouts: Payouts,
    trees: tuple[int, int],
    wanted: NDArray,
    sets: NDArray | None,
    columns: NDArray | None,
    work: NDArray,
    out: NDArray,
) -> None:
    """Add to `out` what this range of trees pays, in order; without payouts, list the leaf nodes.

    Values are read from `x`, whose `strides` lead to the next row and the next feature. It is a
    flat view of X, or of `columns` if that has room for a transposed batch of X.
    `wanted` (trees x rows) may restrict each tree's rows.
    """
    (row_stride, stride), (first_tree, stop_tree), width = strides, trees, X.shape[1]
    for start in range(0, len(out), BATCH):
        batch, n_rows, has_top = x[start * row_stride :], min(BATCH, len(out) - start), False
        if columns is not None and len(columns):
            _transpose(X[start : start + n_rows], columns)
            batch, has_top = x[0:], True
        elif stride == 1 and width < _FEATURES_A_TREE * (stop_tree - first_tree):
            _fetch(batch, n_rows * width, work)
        for tree in range(first_tree, stop_tree):
            head = forest.heads[tree]
            n = n_open = _choose_rows(wanted, tree, start, n_rows, row_stride, work)
            if columns is not None and has_top:
                _pass_top(columns, forest.tops[tree], work[AT], n)
            steps, leaves = head.mean_depth - head.top_levels * has_top, work[AT]
            while n_open:
                _advance(batch, stride, forest, sets, head.root, work, n_open, steps)
                if head.mean_depth == head.depth:
                    break
                n_open = _drop_arrivals(forest, head.root, work, n_open)
                steps, leaves = _LATER_STEPS, work[_REACHED]
            if payouts.rows.shape[1]:
                _pay(payouts, forest.entries[head.root :], work[_CHOSEN][:n], leaves, out[start:])
            else:
                for lane in range(n):
                    out[start + lane, tree - first_tree] = leaves[lane]


def _signature(value: types.Type, sets: types.Type, columns: types.Type) -> tuple[types.Type, ...]:
    pair = types.UniTuple(int64, 2)
    model = FOREST, PAYOUTS, pair, reads(boolean, 2), sets
    return reads(value, 2, "A"), reads(value), pair, *model, columns, writes(uint32, 2), _OUT


_OUT = writes(float64, 2)
add_leaves = for_each_float(_add_leaves, lambda real: _signature(real, types.none, writes(real, 2)))
add_leaves_with_sets = for_each_float(
    _add_leaves, lambda real: _signature(real, reads(int32), writes(real, 2))
)
add_leaves_from_codes = {
    has_sets: kernel(*_signature(uint16, sets, types.none), _nrt=False)(_add_leaves)
    for has_sets, sets in [(False, types.none), (True, reads(int32))]
}
