"""Sums and gains for a target that is one number. `sums.py` says what each function must do."""

from typing import Any

import numpy as np
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.jit import subroutine
from fastens._kernels.prefetch import prefetch
from fastens._kernels.tree.codes import STEP_BITS
from fastens._kernels.tree.columns import View, cell_of, column_of, ends_run, is_constant
from fastens._kernels.tree.cut_vectors import CUT_LANES, sum_left
from fastens._kernels.tree.declare import inlined, routine, signed
from fastens._kernels.tree.judge import Judge, merit_of, x_log_x
from fastens._kernels.tree.layout import (
    AHEAD,
    CELL,
    GROUP,
    HISTOGRAM,
    POSITION,
    SWEEP_LANES,
    Bag,
    Levels,
    ScalarSums,
    Scratch,
    Table,
)
from fastens._kernels.tree.vectors import add_to_cell

_FEW_ROWS = 8  # With more, a feature seldom divides them in the best way of all.
_summing = subroutine(_nrt=False, fastmath={"reassoc"})


@_summing
def moments(weights: NDArray, targets: NDArray, start: int, stop: int, centre: float) -> Any:
    """The weight of these positions, and their weighted deviations and squared deviations."""
    weight = total = squares = 0.0
    for i in range(unsigned(start), unsigned(stop)):
        deviation = targets[i] - centre
        weight += weights[i]
        total += weights[i] * deviation
        squares += weights[i] * deviation * deviation
    return weight, total, squares


def summarise(sums: ScalarSums, bag: Bag, settings: Any, node: Any) -> None:
    centre = bag.targets[node.start]  # Centring on a row makes a pure node's variance exactly 0.
    weight, total, squares = moments(bag.weights, bag.targets, node.start, node.stop, centre)
    shift = total / weight
    node.weight, node.origin, node.average = weight, centre, shift
    node.impurity = max(squares / weight - shift * shift, squares / weight * 1e-16)
    if settings.entropy and squares > 0:
        node.impurity = max(-x_log_x(centre + shift) - x_log_x(1 - centre - shift), 1e-300)


def describe_leaf(sums: ScalarSums, settings: Any, node: Any, leaf: Any, values: NDArray) -> None:
    leaf.average = min(max(node.origin + node.average, node.lowest), node.highest)
    if not settings.classifies:
        values[0] = leaf.average
    elif node.impurity == 0:
        leaf.pure = int(node.origin)
    else:
        total = node.average * node.weight
        values[0] = max(node.weight * (1 - node.origin) - total, 0.0)
        values[1] = max(node.weight * node.origin + total, 0.0)


@routine
def _entropy_gain(share: float, excess: float, node: Any) -> float:
    rate = node.origin + node.average  # Of the second class.
    left = share * rate + excess
    sides = x_log_x(left) + x_log_x(share - left) + x_log_x(rate - left)
    sides += x_log_x(1 - share - rate + left) - x_log_x(share) - x_log_x(1 - share)
    return max(sides + node.impurity, 0.0)


@inlined
def _gain(entropy: bool, share: float, excess: float, node: Any) -> float:
    """The fall in impurity when `share` of the weight, and `excess` over its due, goes left."""
    if entropy:
        return _entropy_gain(share, excess, node)
    return excess * excess / max(share * (1 - share), 1e-15)


@inlined
def _histogram_start(slot: int, n_features: int, feature: int, place: int) -> int:
    """Where a feature's histogram is: in its node's slot, or by its place in the group."""
    return (place if slot < 0 else GROUP + 1 + slot * n_features + feature) * HISTOGRAM


@routine
def _fill_group(cells: NDArray, table: Table, bag: Bag, group: NDArray, node: Any, n: int) -> None:
    """The histograms by bin of the first n features of the group, in one pass over the rows."""
    slot, n_features, centre = node.slot, len(table.features), node.centre
    for place in range(n):
        start = _histogram_start(slot, n_features, signed(group[place]), place)
        for i in range(
            unsigned(start), unsigned(start + table.features[group[place]].n_bins * CELL)
        ):
            cells[i] = 0.0
    p0, p1, p2, p3 = signed(0), signed(n > 1), 2 * (n > 2), 3 * (n > 3)
    f0, f1, f2, f3 = (
        signed(group[p0]),
        signed(group[p1]),
        signed(group[p2]),
        signed(group[p3]),
    )
    column0, start0 = column_of(table, node, f0), _histogram_start(slot, n_features, f0, p0)
    column1, start1 = column_of(table, node, f1), _histogram_start(slot, n_features, f1, p1)
    column2, start2 = column_of(table, node, f2), _histogram_start(slot, n_features, f2, p2)
    column3, start3 = column_of(table, node, f3), _histogram_start(slot, n_features, f3, p3)
    for i in range(unsigned(node.start), unsigned(node.stop)):
        row, weight, later = bag.rows[i], bag.weights[i], signed(bag.rows[i + unsigned(AHEAD)])
        prefetch(column0, later)
        terms = 1.0, weight, weight * (bag.targets[i] - centre), 0.0
        add_to_cell(cells, start0 + (signed(column0[row]) >> STEP_BITS) * CELL, terms)
        if n > 1:
            prefetch(column1, later)
            add_to_cell(cells, start1 + (signed(column1[row]) >> STEP_BITS) * CELL, terms)
        if n > 2:
            prefetch(column2, later)
            add_to_cell(cells, start2 + (signed(column2[row]) >> STEP_BITS) * CELL, terms)
        if n > 3:
            prefetch(column3, later)
            add_to_cell(cells, start3 + (signed(column3[row]) >> STEP_BITS) * CELL, terms)


def lacks_histograms(sums: ScalarSums, node: Any) -> bool:
    precise = node.weight > node.noise_weight and node.weight * node.impurity > node.noise_spread
    if node.slot >= 0 and node.depth > 0 and precise:
        return False
    node.centre = node.origin + node.average
    node.noise_weight = node.weight * 1e-4
    node.noise_spread = node.weight * node.impurity * 1e-8
    return True


def fill_group(sums: ScalarSums, table: Table, bag: Bag, group: NDArray, node: Any, n: int) -> None:
    _fill_group(sums.cells, table, bag, group, node, n)


def group_histogram(sums: ScalarSums, table: Table, node: Any, feature: int, place: int) -> int:
    return _histogram_start(node.slot, len(table.features), feature, place)


def subtract_sibling(
    sums: ScalarSums, table: Table, bag: Bag, scratch: Scratch, larger: Any, smaller: Any
) -> None:
    cells, group, n_features, n = sums.cells, scratch.group, len(table.features), signed(0)
    smaller.slot = larger.slot + 1
    for feature in range(n_features):
        group[n] = feature
        n += not (is_constant(scratch, larger, feature) or table.features[feature].n_levels > 0)
        if n == GROUP or (n > 0 and feature == n_features - 1):
            _fill_group(cells, table, bag, group, smaller, n)
            for place in range(n):
                whole = _histogram_start(larger.slot, n_features, signed(group[place]), place)
                part = unsigned(whole + n_features * HISTOGRAM)
                for i in range(unsigned(table.features[group[place]].n_bins * CELL)):
                    cells[unsigned(whole) + i] -= cells[part + i]
            n = signed(0)


def fill(
    sums: ScalarSums,
    column: NDArray,
    rows: NDArray,
    bag: Bag,
    settings: Any,
    node: Any,
    view: View,
) -> int:
    cells, start, centre = sums.cells, GROUP * HISTOGRAM, node.centre
    for i in range(unsigned(start), unsigned(start + view.n_cells * CELL)):
        cells[i] = 0.0
    for i in range(unsigned(node.start), unsigned(node.stop)):
        terms = 1.0, bag.weights[i], bag.weights[i] * (bag.targets[i] - centre), 0.0
        add_to_cell(cells, start + cell_of(column[rows[i]], view) * CELL, terms)
    return start


def cell_width(sums: ScalarSums) -> int:
    return CELL


@inlined
def _merit(
    entropy: bool, node: Any, judge: Judge, n_left: float, weight: float, excess: float, at: int
) -> int:
    """The merit of a cut whose left side's weighted target exceeds its due by `excess`."""
    scale = 1 / node.weight
    gain = _gain(entropy, weight * scale, excess * scale, node)
    return merit_of(judge, n_left, weight, excess, gain, at)


@inlined
def _whole_vectors(n: int) -> int:
    """The sweeps first sum the left sides, and then score the cuts in vectors with no remainder."""
    return (n + SWEEP_LANES - 1) & -SWEEP_LANES


def sweep_cells(
    sums: ScalarSums, start: int, settings: Any, node: Any, judge: Judge, first: int, stop: int
) -> int:
    cells, counts, weights, amounts = sums.cells, sums.lefts[0], sums.lefts[1], sums.lefts[2]
    n, n_left, weight, amount = stop - first, 0.0, 0.0, 0.0
    for k in range(n):
        cell = unsigned(start + (first + k) * CELL)
        counts[k] = n_left = n_left + cells[cell]
        weights[k] = weight = weight + cells[cell + unsigned(1)]
        amounts[k] = amount = amount + cells[cell + unsigned(2)]
    best, entropy, mean = 0, settings.entropy, node.origin - node.centre + node.average
    for k in range(_whole_vectors(n)):
        excess = amounts[k] - weights[k] * mean
        merit = _merit(entropy, node, judge, counts[k], weights[k], excess, first + k)
        best = max(best, merit & -signed(k < n))
    return best


def sweep_rows(
    sums: ScalarSums,
    order: NDArray,
    bag: Bag,
    settings: Any,
    node: Any,
    judge: Judge,
    first: int,
    stop: int,
) -> int:
    weights, amounts, origin, start = sums.lefts[1], sums.lefts[2], node.origin, node.start
    n, weight, amount = stop - first, 0.0, 0.0
    for k in range(n):
        i = unsigned(start + (order[unsigned(first + k)] & POSITION))
        weights[k] = weight = weight + bag.weights[i]
        amounts[k] = amount = amount + bag.weights[i] * (bag.targets[i] - origin)
    best, entropy, mean = 0, settings.entropy, node.average
    for k in range(_whole_vectors(n)):
        n_left, excess = np.float64(np.int32(k + 1)), amounts[k] - weights[k] * mean
        merit = _merit(entropy, node, judge, n_left, weights[k], excess, first + k)
        best = max(best, merit & ends_run(order, first + k) & -signed(k < n))
    return best


def sum_cuts(sums: ScalarSums, scratch: Scratch, bag: Bag, settings: Any, node: Any) -> None:
    weights, targets = bag.weights[node.start : node.stop], bag.targets[node.start : node.stop]
    sum_left(scratch.gathered, scratch.marks, weights, targets, sums.cells, node.origin)


def score_cut(sums: ScalarSums, settings: Any, node: Any, judge: Judge, lane: int) -> int:
    cells, at = sums.cells, unsigned(lane)
    weight = cells[at + unsigned(CUT_LANES)]
    excess = cells[at + unsigned(2 * CUT_LANES)] - weight * node.average
    return _merit(settings.entropy, node, judge, cells[at], weight, excess, signed(0))


def highest_gain(sums: ScalarSums, bag: Bag, settings: Any, node: Any) -> float:
    """The best division of all is one at a threshold of the target itself."""
    if settings.classifies or node.stop - node.start > _FEW_ROWS:
        return np.inf
    best, rows = 0.0, range(unsigned(node.start), unsigned(node.stop))
    for last in rows:
        weight = excess = 0.0
        for i in rows:
            own = bag.weights[i] * (bag.targets[i] < bag.targets[last])
            weight += own
            excess += own * (bag.targets[i] - node.origin - node.average)
        best = max(best, _gain(False, weight / node.weight, excess / node.weight, node))
    return best


def one_number(sums: ScalarSums, levels: Levels, bag: Bag, settings: Any, node: Any) -> Any:
    return bag.targets, node.origin + node.average


ROUTINES = (
    *(summarise, describe_leaf, lacks_histograms, fill_group, group_histogram, subtract_sibling),
    *(fill, cell_width, sweep_cells, sweep_rows, sum_cuts, score_cut, highest_gain, one_number),
)
