"""Grows one tree: depth first, smaller child first, or best first when leaves are limited."""

import math
from typing import Any

import numpy as np
from numba import int32
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, writes
from fastens._kernels.tree.codes import N_BINS as N_CODES
from fastens._kernels.tree.declare import inlined, pasted, routine
from fastens._kernels.tree.layout import (
    BAG,
    CELL,
    CENTRE,
    COPY_SHRINKS,
    GROUP,
    GROWN,
    PROGRESS,
    RULES,
    SCRATCH,
    SUBTRACT_ROWS,
    TABLE,
    TOTAL,
    Bag,
    Grown,
    Scratch,
    Table,
    records,
)
from fastens._kernels.tree.partition import partition
from fastens._kernels.tree.search import find_split
from fastens._kernels.tree.sums import (
    column_of,
    fill_scalar,
    histogram_start,
    summarise_channels,
    summarise_scalar,
)
from fastens._kernels.tree.vectors import KEY_LANES, count_below

_WORK_PER_CALL = 2**26
_CACHE_BYTES = 2**20
_TIE = 2**-13  # A value exactly halfway goes left, whatever the rounding.


@inlined
def _push(pending: NDArray, progress: Any, best_first: bool) -> None:
    """Add the node that waits just past the end of `pending`. The last element is spare."""
    i = progress.n_pending
    progress.n_pending += 1
    while best_first and i > 0 and pending[i].priority > pending[(i - 1) >> 1].priority:
        _swap(pending, i, (i - 1) >> 1)
        i = (i - 1) >> 1


@inlined
def _pop(pending: NDArray, progress: Any, best_first: bool) -> None:
    """Move the next node to just past the end of `pending`."""
    progress.n_pending -= 1
    i, n = np.int64(0), progress.n_pending
    if best_first:
        _swap(pending, i, n)
    while best_first and 2 * i + 1 < n:
        child = 2 * i + 1
        child += child + 1 < n and pending[child + 1].priority > pending[child].priority
        if pending[child].priority <= pending[i].priority:
            break
        _swap(pending, i, child)
        i = child


@routine
def _swap(pending: NDArray, i: int, j: int) -> None:
    pending[-1] = pending[i]
    pending[i] = pending[j]
    pending[j] = pending[-1]


@inlined
def _gains_from_copy(table: Table, rules: Any, node: Any) -> bool:
    """Whether the node's rows are scattered beyond the cache, and will be read often enough."""
    n, n_features = node.stop - node.start, len(table.codes)
    if n * COPY_SHRINKS > node.stride or node.stride * n_features < _CACHE_BYTES:
        return False
    levels = min(rules.max_depth - node.depth, math.log2(n / rules.min_leaf))
    return levels * rules.max_features > 1.25 * n_features


@routine
def _copy_codes(table: Table, rows: NDArray, copies: NDArray, node: Any) -> None:
    """Give the node a dense copy of its codes, after its ancestor's, and renumber its rows."""
    start, n, n_features = unsigned(node.start), node.stop - node.start, len(table.codes)
    at = 0 if node.copy < 0 else node.copy + node.stride * n_features
    for feature in range(n_features):
        column, copy = column_of(table, node, feature), copies[at + feature * n :]
        for j in range(n):
            copy[j] = column[rows[start + unsigned(j)]]
    for j in range(n):
        rows[start + unsigned(j)] = j
    node.copy, node.stride = at, n


@pasted
def _subtract_sibling(table: Table, bag: Bag, scratch: Scratch, larger: Any, smaller: Any) -> None:
    """Fill the smaller child's slot, and leave the rest of the parent's to the larger."""
    cells, n_features = scratch.cells, len(scratch.features)
    smaller.slot = larger.slot + 1
    for position in range(larger.n_constant, n_features):
        if (position - larger.n_constant) % GROUP == 0:
            fill_scalar(table, bag, scratch, smaller, position, min(GROUP, n_features - position))
        whole = unsigned(histogram_start(scratch, larger.slot, position))
        part = unsigned(histogram_start(scratch, smaller.slot, position))
        for i in range(unsigned(table.n_codes[scratch.features[position]] * CELL)):
            cells[whole + i] -= cells[part + i]


@pasted
def _threshold(table: Table, node: Any) -> float:
    """The edge that sends each bin between the two sides to the side nearer in value."""
    cut, medians = node.cut, table.medians[node.feature]
    if cut > 0 and node.high > cut + 1:
        halfway = medians[cut] * (0.5 - _TIE) + medians[node.high] * (0.5 + _TIE)
        n_nearer = 0
        for start in range(0, N_CODES, KEY_LANES):
            n_nearer += count_below(medians, start, halfway)
        cut = min(max(n_nearer - 1, cut), node.high - 1)
    return float(table.edges[node.feature, cut])


@pasted
def _split(
    table: Table, bag: Bag, scratch: Scratch, grown: Grown, rules: Any, progress: Any
) -> None:
    """Replace the node just past the end of `pending` with its children."""
    pending, number = grown.pending, progress.n_splits
    node = pending[progress.n_pending]
    middle = partition(column_of(table, node, node.feature), bag, rules, node)
    start, stop = node.start + node.shift, node.stop + node.shift
    left_larger = middle - start > stop - middle
    split = grown.splits[number]
    split.feature, split.threshold = node.feature, _threshold(table, node)
    split.missing_left = node.missing_left if node.saw_missing else left_larger
    grown.links[node.number] = number
    progress.n_splits += 1

    node.depth, node.shift = node.depth + 1, -node.shift
    node.searched, node.priority = False, np.inf
    at = progress.n_pending
    pending[at + 1] = node
    larger, smaller = node, pending[at + 1]
    left, right = pending[at + 1 - left_larger], pending[at + left_larger]
    left.number, left.start, left.stop = 2 * number + 1, start, middle
    right.number, right.start, right.stop = 2 * number + 2, middle, stop
    worthwhile = larger.stop - larger.start >= SUBTRACT_ROWS and node.depth < rules.max_depth
    if worthwhile and 0 <= node.slot < rules.n_slots - 1:
        _subtract_sibling(table, bag, scratch, larger, smaller)
    else:
        larger.slot = smaller.slot = -1
    for _ in range(2):
        _push(pending, progress, rules.best_first)


@inlined
def _add_leaf(channels: NDArray, grown: Grown, rules: Any, progress: Any, node: Any) -> None:
    leaf, values = grown.leaves[progress.n_leaves], grown.values[progress.n_mixed]
    leaf.weight, leaf.variance, leaf.n_rows = node.weight, node.impurity, node.stop - node.start
    leaf.pure = -1
    if rules.classifies and rules.n_outputs == 1 and node.impurity == 0:
        leaf.pure = 0
        while channels[TOTAL, leaf.pure] == 0:
            leaf.pure += 1
    else:
        progress.n_mixed += 1
        for channel in range(rules.n_channels):
            total = channels[TOTAL, channel]
            if rules.classifies:
                values[channel] = total
            elif rules.scalar:
                values[channel] = node.origin + node.mean
            else:
                values[channel] = channels[CENTRE, channel] + total / node.weight
    grown.links[node.number] = ~progress.n_leaves
    progress.n_leaves += 1
    progress.most_rows = max(progress.most_rows, leaf.n_rows)
    progress.most_weight = max(progress.most_weight, int(min(node.weight, 2.0**62)))


@inlined
def _may_split(rules: Any, progress: Any, node: Any) -> bool:
    return (
        node.impurity > 0
        and node.stop - node.start >= rules.min_split
        and node.depth < rules.max_depth
        and node.weight >= 2 * rules.min_weight
        and progress.n_splits < rules.max_leaves - 1
    )


@kernel(TABLE, BAG, SCRATCH, GROWN, records(RULES), records(PROGRESS), writes(int32), _nrt=False)
def grow(
    table: Table,
    bag: Bag,
    scratch: Scratch,
    grown: Grown,
    all_rules: NDArray,
    all_progress: NDArray,
    leaf_of_row: NDArray,
) -> bool:
    """Visit pending nodes. Returns whether none is left; otherwise call again, with more room."""
    rules, progress = all_rules[0], all_progress[0]
    progress.work = 0
    while progress.n_pending:
        if progress.work > _WORK_PER_CALL or progress.n_splits + 3 > len(grown.leaves):
            return False
        _pop(grown.pending, progress, rules.best_first)
        node = grown.pending[progress.n_pending]
        if rules.scalar:
            summarise_scalar(bag, scratch.channels, rules, node)
        else:
            summarise_channels(table.targets, bag, scratch.channels, rules, node)
        splits = _may_split(rules, progress, node)
        if splits and not node.searched:
            if rules.copies and _gains_from_copy(table, rules, node):
                _copy_codes(table, bag.rows, scratch.copies, node)
            find_split(table, bag, scratch, rules, progress, node)
            node.searched, node.priority = True, node.gain * node.weight
            splits = node.gain >= 0 and node.priority >= rules.min_gain
            if splits and rules.best_first:
                _push(grown.pending, progress, rules.best_first)
                continue
        if splits:
            _split(table, bag, scratch, grown, rules, progress)
            continue
        if len(leaf_of_row):
            number = progress.n_leaves
            for i in range(unsigned(node.start), unsigned(node.stop)):
                leaf_of_row[bag.rows[i]] = number
        _add_leaf(scratch.channels, grown, rules, progress, node)
    return True
