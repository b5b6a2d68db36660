"""Grows one tree: depth first, smaller child first, or best first when leaves are limited.

`levels` is None unless a feature is categorical, and `ruler` unless cuts are random. Numba compiles
no code for what is None, so each kind of tree has a kernel of its own.
"""

import math
from itertools import product
from typing import Any

import numpy as np
from numba import int32, types
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, writes
from fastens._kernels.random import random_bits
from fastens._kernels.tree.codes import RULER, TOP_CODE, Ruler
from fastens._kernels.tree.columns import column_of
from fastens._kernels.tree.declare import pasted, records, routine, signed
from fastens._kernels.tree.layout import (
    BAG,
    CHANNEL_SUMS,
    COPY_SHRINKS,
    DRAW_CHILD,
    GROWN,
    LEVELS,
    PROGRESS,
    SCALAR_SUMS,
    SCRATCH,
    SETTINGS,
    SUBTRACT_ROWS,
    TABLE,
    Bag,
    Grown,
    Levels,
    Scratch,
    Table,
)
from fastens._kernels.tree.levels import list_left_levels
from fastens._kernels.tree.partition import partition
from fastens._kernels.tree.pending import copy_node, pop, push
from fastens._kernels.tree.scalar import moments
from fastens._kernels.tree.search import find_split
from fastens._kernels.tree.sums import describe_leaf, subtract_sibling, summarise

_WORK_PER_CALL = 2**26
_CACHE_CODES = 2**18  # So many codes stay in cache.


@pasted
def _copy_codes(table: Table, rows: NDArray, copies: NDArray, settings: Any, node: Any) -> None:
    """Give the node a dense copy of its codes, after its ancestor's, and renumber its rows.

    That pays if its rows are scattered beyond the cache, and will be read often enough.
    """
    start, n, n_features = unsigned(node.start), node.stop - node.start, len(table.features)
    if n * COPY_SHRINKS > node.stride or node.stride * n_features < _CACHE_CODES:
        return
    at = 0 if node.copy_at < 0 else node.copy_at + node.stride * n_features
    n_levels = min(settings.max_depth - node.depth, math.log2(n / settings.min_leaf))
    if n_levels * settings.max_features <= 1.25 * n_features or at + n * n_features > len(copies):
        return
    for feature in range(n_features):
        column, copy = column_of(table, node, feature), copies[at + feature * n :]
        for j in range(n):
            copy[j] = column[rows[start + unsigned(j)]]
    for j in range(n):
        rows[start + unsigned(j)] = j
    node.copy_at, node.stride = at, n


@routine
def _bound_children(bag: Bag, direction: int, left: Any, right: Any) -> None:
    """Keep each side's leaves on its own side of the middle of the two means.

    Every leaf on one side is then at most every leaf on the other, whatever splits follow.
    """
    middle = 0.0
    for side in left, right:
        weight, total, _ = moments(bag.weights, bag.targets, side.start, side.stop, side.origin)
        middle += min(max(side.origin + total / weight, side.lowest), side.highest) / 2
    middle = min(max(middle, left.lowest), left.highest)
    if direction > 0:
        left.highest = right.lowest = middle
    else:
        left.lowest = right.highest = middle


@pasted
def _deal_rows(
    table: Table,
    bag: Bag,
    sums: Any,
    levels: Levels | None,
    grown: Grown,
    settings: Any,
    progress: Any,
) -> int:
    """Record the split of the node in hand and separate its rows; return where the right start."""
    node, split = grown.pending[progress.n_pending], grown.splits[progress.n_splits]
    feature, column = table.features[node.feature], column_of(table, node, node.feature)
    split.feature, split.cut, split.high = node.feature, node.cut, node.high
    if levels is not None and feature.n_levels:
        list_left_levels(levels, sums, column, bag, settings, node, feature, grown, progress)
        return partition(column, levels.recode, bag, settings, node)
    middle = partition(column, None, bag, settings, node)
    left_larger = 2 * (middle - node.shift) > node.start + node.stop
    split.missing_left = node.missing_left if node.saw_missing else left_larger
    return middle


@pasted
def _add_children(
    table: Table,
    bag: Bag,
    sums: Any,
    scratch: Scratch,
    grown: Grown,
    settings: Any,
    progress: Any,
    middle: int,
) -> None:
    """Replace the node in hand, whose rows have been dealt, with its children."""
    pending, number, at = grown.pending, progress.n_splits, progress.n_pending
    node = pending[at]
    start, stop, seed = node.start + node.shift, node.stop + node.shift, node.seed
    grown.links[node.number] = number
    progress.n_splits += 1
    node.depth, node.shift = node.depth + 1, -node.shift
    node.searched, node.priority = False, np.inf
    copy_node(node, pending[at + 1])
    larger, smaller, left_larger = node, pending[at + 1], signed(middle - start > stop - middle)
    left, right = pending[at + 1 - left_larger], pending[at + left_larger]
    left.number, left.start, left.stop = 2 * number + 1, start, middle
    right.number, right.start, right.stop = 2 * number + 2, middle, stop
    left.seed = signed(random_bits(seed, signed(DRAW_CHILD)) >> unsigned(2))
    right.seed = signed(random_bits(seed, signed(DRAW_CHILD + 1)) >> unsigned(2))
    direction = table.features[node.feature].direction
    if direction and node.cut < TOP_CODE:
        _bound_children(bag, direction, left, right)
    worthwhile = larger.stop - larger.start >= SUBTRACT_ROWS and node.depth < settings.max_depth
    if worthwhile and 0 <= node.slot < settings.n_slots - 1:
        subtract_sibling(sums, table, bag, scratch, larger, smaller)
    else:
        larger.slot = smaller.slot = -1
    for _ in range(2):
        push(pending, progress, settings.best_first)


@routine
def _make_leaf(sums: Any, settings: Any, node: Any, leaf: Any, values: NDArray) -> None:
    leaf.weight, leaf.variance, leaf.n_rows = node.weight, node.impurity, node.stop - node.start
    leaf.pure, leaf.depth = -1, node.depth
    describe_leaf(sums, settings, node, leaf, values)


@pasted
def _settle_rows(bag: Bag, node: Any) -> int:
    """Move a leaf's rows out of the spare places, which later nodes reuse; return their start."""
    if node.shift >= 0:
        return node.start
    for position in range(node.start, node.stop):
        i, to = unsigned(position), unsigned(position + node.shift)
        bag.rows[to], bag.weights[to], bag.targets[to] = bag.rows[i], bag.weights[i], bag.targets[i]
    return node.start + node.shift


@pasted
def _may_split(settings: Any, progress: Any, node: Any) -> bool:
    return (
        (node.impurity > 0)
        & (node.stop - node.start >= settings.min_split)
        & (node.depth < settings.max_depth)
        & (node.weight >= 2 * settings.min_weight)
        & (progress.n_splits < settings.max_leaves - 1)
    )


def _grow(
    table: Table,
    bag: Bag,
    sums: Any,
    scratch: Scratch,
    levels: Levels | None,
    ruler: Ruler | None,
    grown: Grown,
    all_settings: NDArray,
    all_progress: NDArray,
    leaf_of_row: NDArray,
) -> bool:
    """Visit pending nodes. Returns whether none is left; otherwise call again, with more room."""
    settings, progress = all_settings[0], all_progress[0]
    progress.work = 0
    while progress.n_pending:
        if progress.work > _WORK_PER_CALL or progress.n_splits + 3 > len(grown.leaves):
            return False
        if levels is not None and progress.n_listed + len(levels.present) > len(grown.levels):
            return False
        pop(grown.pending, progress, settings.best_first)
        node = grown.pending[progress.n_pending]
        summarise(sums, bag, settings, node)
        splits = _may_split(settings, progress, node)
        if splits and not node.searched:
            if settings.copies:
                _copy_codes(table, bag.rows, scratch.copies, settings, node)
            n_drawn = find_split(table, bag, sums, scratch, levels, ruler, settings, node)
            progress.work += n_drawn * (node.stop - node.start)
            node.searched, node.priority = True, node.gain * node.weight
            splits = node.gain >= 0 and node.priority >= settings.min_gain
            if splits and settings.best_first:
                push(grown.pending, progress, settings.best_first)
                continue
        if splits:
            if len(grown.stubs):
                stub, values = grown.stubs[progress.n_splits], grown.stub_values[progress.n_splits]
                _make_leaf(sums, settings, node, stub, values)
            middle = _deal_rows(table, bag, sums, levels, grown, settings, progress)
            _add_children(table, bag, sums, scratch, grown, settings, progress, middle)
            continue
        if len(leaf_of_row):
            number = progress.n_leaves
            for i in range(unsigned(node.start), unsigned(node.stop)):
                leaf_of_row[bag.rows[i]] = number
        leaf = grown.leaves[progress.n_leaves]
        _make_leaf(sums, settings, node, leaf, grown.values[progress.n_mixed])
        if not settings.classifies:
            leaf.start = _settle_rows(bag, node)
        grown.links[node.number] = ~progress.n_leaves
        progress.n_leaves += 1
        progress.n_mixed += leaf.pure < 0
    return True


# The kernels, by whether the target is scalar, a feature is categorical, and cuts are random.
grow = {
    (scalar, categorical, random): kernel(
        *(TABLE, BAG, SCALAR_SUMS if scalar else CHANNEL_SUMS, SCRATCH),
        *(LEVELS if categorical else types.none, RULER if random else types.none),
        *(GROWN, records(SETTINGS), records(PROGRESS), writes(int32)),
        _nrt=False,
    )(_grow)
    for scalar, categorical, random in product((False, True), repeat=3)
}
