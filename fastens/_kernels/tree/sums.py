"""Sums over a node's rows: its totals, and its histograms or sorted order along a feature."""

import math
from typing import Any

import numpy as np
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.jit import subroutine
from fastens._kernels.tree.codes import N_BINS as N_CODES
from fastens._kernels.tree.declare import inlined, pasted, routine
from fastens._kernels.tree.layout import (
    CELL,
    CENTRE,
    GROUP,
    RANK_SORT_ROWS,
    TOTAL,
    Bag,
    Scratch,
    Table,
)
from fastens._kernels.tree.vectors import KEY_LANES, add_to_cell, rank_keys

HISTOGRAM = N_CODES * CELL


@pasted
def column_of(table: Table, node: Any, feature: int) -> NDArray:
    """The codes that the node's rows index."""
    if node.copy < 0:
        return table.codes[feature]
    return table.copies[node.copy + feature * node.stride :]


@inlined
def entry(targets: NDArray, bag: Bag, channels: NDArray, rules: Any, i: Any, output: int) -> Any:
    """The channel that the row at bag position i adds to for this output, and how much."""
    if rules.n_outputs == 1:
        return unsigned(np.int64(bag.targets[i])), bag.weights[i]
    target = targets[bag.rows[i], output]
    if rules.classifies:
        return unsigned(np.int64(target)), bag.weights[i]
    return unsigned(output), bag.weights[i] * (target - channels[CENTRE, output])


@inlined
def x_log_x(x: float) -> float:
    return x * math.log2(x) if x > 0 else 0.0


@subroutine(_nrt=False, fastmath={"reassoc"})
def _moments(weights: NDArray, targets: NDArray, node: Any, centre: float) -> Any:
    weight = total = squares = 0.0
    for i in range(unsigned(node.start), unsigned(node.stop)):
        deviation = targets[i] - centre
        weight += weights[i]
        total += weights[i] * deviation
        squares += weights[i] * deviation * deviation
    return weight, total, squares


@inlined
def summarise_scalar(bag: Bag, channels: NDArray, rules: Any, node: Any) -> None:
    """Set the node's weight, mean and variance. Centring on a row makes a pure node's exactly 0."""
    centre = bag.targets[node.start]
    weight, total, squares = _moments(bag.weights, bag.targets, node, centre)
    shift = total / weight
    node.weight = weight
    node.origin, node.mean = centre, shift
    node.impurity = max(squares / weight - shift * shift, squares / weight * 1e-16)
    if rules.classifies:
        channels[TOTAL, 0] = max(weight * (1 - centre) - total, 0.0)
        channels[TOTAL, 1] = max(weight * centre + total, 0.0)


@routine
def summarise_channels(
    targets: NDArray, bag: Bag, channels: NDArray, rules: Any, node: Any
) -> None:
    """Set the node's weight, its channel totals, and its impurity summed over the outputs."""
    for channel in range(rules.n_channels):
        channels[TOTAL, channel] = 0.0
        if not rules.classifies:
            channels[CENTRE, channel] = targets[bag.rows[node.start], channel]
    weight = squares = 0.0
    for i in range(unsigned(node.start), unsigned(node.stop)):
        weight += bag.weights[i]
        for output in range(rules.n_outputs):
            channel, amount = entry(targets, bag, channels, rules, i, output)
            channels[TOTAL, channel] += amount
            if not rules.classifies:
                squares += amount * (amount / bag.weights[i])
    impurity = 0.0 if rules.entropy else rules.n_outputs if rules.classifies else squares / weight
    n_used = 0
    for channel in range(rules.n_channels):
        share = channels[TOTAL, channel] / weight
        impurity -= x_log_x(share) if rules.entropy else share * share
        n_used += share != 0
    mixed = n_used > rules.n_outputs if rules.classifies else squares > 0
    node.weight = weight
    node.impurity = max(impurity, 1e-300) if mixed else 0.0


@inlined
def histogram_start(scratch: Scratch, slot: int, position: int) -> int:
    """Where the histogram of `features[position]` is: in its node's slot, or in passing."""
    if slot < 0:
        return position % GROUP * HISTOGRAM
    return (GROUP + slot * len(scratch.features) + scratch.features[position]) * HISTOGRAM


@routine
def fill_scalar(table: Table, bag: Bag, scratch: Scratch, node: Any, first: int, n: int) -> None:
    """The histograms of `features[first : first + n]`, at most a `GROUP`, in one pass."""
    cells, features, centre = scratch.cells, scratch.features, node.centre
    for position in range(first, first + n):
        start = histogram_start(scratch, node.slot, position)
        for i in range(unsigned(start), unsigned(start + table.n_codes[features[position]] * CELL)):
            cells[i] = 0.0
    p0, p1, p2, p3 = first, first + (n > 1), first + 2 * (n > 2), first + 3 * (n > 3)
    column0, start0 = column_of(table, node, features[p0]), histogram_start(scratch, node.slot, p0)
    column1, start1 = column_of(table, node, features[p1]), histogram_start(scratch, node.slot, p1)
    column2, start2 = column_of(table, node, features[p2]), histogram_start(scratch, node.slot, p2)
    column3, start3 = column_of(table, node, features[p3]), histogram_start(scratch, node.slot, p3)
    for i in range(unsigned(node.start), unsigned(node.stop)):
        row, weight = bag.rows[i], bag.weights[i]
        terms = 1.0, weight, weight * (bag.targets[i] - centre), 0.0
        add_to_cell(cells, start0 + column0[row] * CELL, terms)
        if n > 1:
            add_to_cell(cells, start1 + column1[row] * CELL, terms)
        if n > 2:
            add_to_cell(cells, start2 + column2[row] * CELL, terms)
        if n > 3:
            add_to_cell(cells, start3 + column3[row] * CELL, terms)


@routine
def fill_channels(
    table: Table, bag: Bag, scratch: Scratch, rules: Any, node: Any, feature: int
) -> None:
    """One feature's histogram, whose bins hold rows, weight and then each channel."""
    cells, column, width = (
        scratch.cells,
        column_of(table, node, feature),
        unsigned(2 + rules.n_channels),
    )
    for i in range(unsigned(table.n_codes[feature]) * width):
        cells[i] = 0.0
    if rules.n_outputs == 1:  # LLVM leaves this test, and the loop over outputs, in every row.
        for i in range(unsigned(node.start), unsigned(node.stop)):
            start, weight = column[bag.rows[i]] * width, bag.weights[i]
            add_to_cell(cells, start, (1.0, weight))
            cells[start + unsigned(2 + np.int64(bag.targets[i]))] += weight
        return
    for i in range(unsigned(node.start), unsigned(node.stop)):
        start = column[bag.rows[i]] * width
        add_to_cell(cells, start, (1.0, bag.weights[i]))
        for output in range(rules.n_outputs):
            channel, amount = entry(table.targets, bag, scratch.channels, rules, i, output)
            cells[start + unsigned(2) + channel] += amount


@inlined
def sort_rows(column: NDArray, rows: NDArray, scratch: Scratch, node: Any) -> None:
    """Fill `order`. A few rows are ranked by comparing all pairs, which never mispredicts."""
    keys, order, tally = scratch.keys, scratch.order, scratch.tally
    start, n = unsigned(node.start), node.stop - node.start
    for j in range(n):
        keys[j] = np.int64(column[rows[start + unsigned(j)]]) << 16 | j
    if n <= RANK_SORT_ROWS:
        for first in range(0, n, KEY_LANES):
            rank_keys(keys, n, first, tally)
        for j in range(n):
            order[tally[j]] = keys[j]
        return
    for code in range(N_CODES):
        tally[code] = 0
    for j in range(n):
        tally[unsigned(keys[j] >> 16)] += 1
    below = 0
    for code in range(N_CODES):
        tally[code], below = below, below + tally[code]
    for j in range(n):
        bucket = unsigned(keys[j] >> 16)
        order[tally[bucket]] = keys[j]
        tally[bucket] += 1
