"""Sums and gains for several classes or outputs. `sums.py` says what each function must do."""

from typing import Any

import numpy as np
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.jit import subroutine
from fastens._kernels.prefetch import prefetch
from fastens._kernels.random import random_unit
from fastens._kernels.tree.codes import STEP_BITS
from fastens._kernels.tree.columns import View, cell_of, ends_run
from fastens._kernels.tree.cut_vectors import CUT_LANES, add_left, sum_left
from fastens._kernels.tree.declare import inlined, routine, signed
from fastens._kernels.tree.judge import Judge, merit_of, x_log_x
from fastens._kernels.tree.layout import (
    AHEAD,
    CENTRE,
    DRAW_CHANNEL,
    LEFT,
    POSITION,
    TERM,
    TOTAL,
    Bag,
    ChannelSums,
    Levels,
    Scratch,
    Table,
)
from fastens._kernels.tree.vectors import add_to_cell


@inlined
def _entry(sums: ChannelSums, bag: Bag, settings: Any, i: Any, output: int) -> Any:
    """The channel that the row at bag position i adds to for this output, and how much."""
    if settings.n_outputs == 1:
        return unsigned(signed(bag.targets[i])), bag.weights[i]
    target = sums.targets[bag.rows[i], output]
    if settings.classifies:
        return unsigned(signed(target)), bag.weights[i]
    return unsigned(output), bag.weights[i] * (target - sums.channels[CENTRE, output])


def summarise(sums: ChannelSums, bag: Bag, settings: Any, node: Any) -> None:
    channels, classifies, n_outputs = sums.channels, settings.classifies, settings.n_outputs
    for channel in range(settings.n_channels):
        channels[TOTAL, channel] = 0.0
        if not classifies:
            channels[CENTRE, channel] = sums.targets[bag.rows[node.start], channel]
    weight = squares = 0.0
    for i in range(unsigned(node.start), unsigned(node.stop)):
        weight += bag.weights[i]
        if n_outputs == 1:
            channels[TOTAL, unsigned(signed(bag.targets[i]))] += bag.weights[i]
            continue
        for output in range(n_outputs):
            channel, amount = _entry(sums, bag, settings, i, output)
            channels[TOTAL, channel] += amount
            squares += amount * (amount / bag.weights[i])
    impurity = 0.0 if settings.entropy else n_outputs if classifies else squares / weight
    n_used = 0
    for channel in range(settings.n_channels):
        share = channels[TOTAL, channel] / weight
        impurity -= x_log_x(share) if settings.entropy else share * share
        n_used += share != 0
    mixed = n_used > n_outputs if classifies else squares > 0
    node.weight = weight
    node.impurity = max(impurity, 1e-300) if mixed else 0.0


def describe_leaf(sums: ChannelSums, settings: Any, node: Any, leaf: Any, values: NDArray) -> None:
    channels = sums.channels
    if settings.n_outputs == 1 and node.impurity == 0:
        leaf.pure = 0
        while channels[TOTAL, leaf.pure] / node.weight == 0:
            leaf.pure += 1
        return
    for channel in range(settings.n_channels):
        total = channels[TOTAL, channel]
        mean = channels[CENTRE, channel] + total / node.weight
        values[channel] = total if settings.classifies else mean


def lacks_histograms(sums: ChannelSums, node: Any) -> bool:
    return False


def fill_group(
    sums: ChannelSums, table: Table, bag: Bag, group: NDArray, node: Any, n: int
) -> None:
    """Channel histograms are too large to share the cache, so each is filled in its turn."""


def group_histogram(sums: ChannelSums, table: Table, node: Any, feature: int, place: int) -> int:
    return -1


def subtract_sibling(
    sums: ChannelSums, table: Table, bag: Bag, scratch: Scratch, larger: Any, smaller: Any
) -> None:
    """Channel histograms are never kept."""


def fill(
    sums: ChannelSums,
    column: NDArray,
    rows: NDArray,
    bag: Bag,
    settings: Any,
    node: Any,
    view: View,
) -> int:
    cells, width = sums.cells, 2 + settings.n_channels
    for i in range(unsigned(view.n_cells * width)):
        cells[i] = 0.0
    if (
        settings.n_outputs == 1 and view.shift == STEP_BITS
    ):  # The usual case, where a cell is a bin.
        for i in range(unsigned(node.start), unsigned(node.stop)):
            prefetch(column, signed(rows[i + unsigned(AHEAD)]))
            start, weight = (signed(column[rows[i]]) >> STEP_BITS) * width, bag.weights[i]
            add_to_cell(cells, start, (1.0, weight))
            cells[unsigned(start + 2 + signed(bag.targets[i]))] += weight
        return 0
    for i in range(unsigned(node.start), unsigned(node.stop)):
        start = cell_of(column[rows[i]], view) * width
        add_to_cell(cells, start, (1.0, bag.weights[i]))
        for output in range(settings.n_outputs):
            channel, amount = _entry(sums, bag, settings, i, output)
            cells[unsigned(start + 2) + channel] += amount
    return 0


def cell_width(sums: ChannelSums) -> int:
    return 2 + sums.channels.shape[1]


@inlined
def _start_sweep(channels: NDArray, entropy: bool, scale: float) -> float:
    """Empty the left side. Returns the node's sum of squared shares, or of p log p."""
    whole = 0.0
    for channel in range(channels.shape[1]):
        total = channels[TOTAL, channel] * scale
        channels[LEFT, channel] = 0.0
        channels[TERM, channel] = x_log_x(total) if entropy else total
        whole += channels[TERM, channel] if entropy else total * total
    return whole


@routine
def _move_entropy(channels: NDArray, channel: Any, amount: float, scale: float) -> float:
    """Move an amount of one channel left. Returns the change in both sides' sum of p log p."""
    if amount == 0:
        return 0.0
    channels[LEFT, channel] = left = channels[LEFT, channel] + amount * scale
    old, right = channels[TERM, channel], channels[TOTAL, channel] * scale - left
    channels[TERM, channel] = new = x_log_x(left) + x_log_x(right)
    return new - old


@routine
def _entropy_gain(n_outputs: int, share: float, change: float) -> float:
    return max(change - n_outputs * (x_log_x(share) + x_log_x(1 - share)), 0.0)


@inlined
def _move_squares(lefts: NDArray, totals: NDArray, channel: Any, amount: float) -> Any:
    """Move a share of one channel left. Returns the changes in sum(left²) and sum(left * total)."""
    before = lefts[channel]
    lefts[channel] = after = before + amount
    return amount * (before + after), amount * totals[channel]


@inlined
def _squares_gain(share: float, squares: float) -> float:
    """The fall in Gini impurity or variance, from the sum of (left - share * total)²."""
    return max(squares, 0.0) / max(share * (1 - share), 1e-9)


@subroutine(_nrt=False, forceinline=True, fastmath={"contract"})
def _move_cell(cells: NDArray, first: int, channels: NDArray, scale: float, share: float) -> float:
    """Move a cell's channels left. Returns the sum of (left - share * total)²."""
    lefts, totals, squares = channels[LEFT], channels[TERM], 0.0
    for channel in range(len(lefts)):
        lefts[channel] = left = lefts[channel] + cells[unsigned(first + channel)] * scale
        excess = left - share * totals[channel]
        squares += excess * excess
    return squares


def sweep_cells(
    sums: ChannelSums, start: int, settings: Any, node: Any, judge: Judge, first: int, stop: int
) -> int:
    cells, channels, scale, entropy = sums.cells, sums.channels, 1 / node.weight, settings.entropy
    best, n_channels = 0, channels.shape[1]
    n_left = weight = change = 0.0
    _start_sweep(channels, entropy, scale)
    for number in range(first, stop):
        cell = number * (2 + n_channels)
        if cells[unsigned(cell)] == 0:
            continue
        n_left += cells[unsigned(cell)]
        weight += cells[unsigned(cell + 1)]
        share = weight * scale
        if entropy:
            for channel in range(n_channels):
                amount = cells[unsigned(cell + 2 + channel)]
                change += _move_entropy(channels, unsigned(channel), amount, scale)
            gain = _entropy_gain(settings.n_outputs, share, change)
        else:
            gain = _squares_gain(share, _move_cell(cells, cell + 2, channels, scale, share))
        best = max(best, merit_of(judge, n_left, weight, 0.0, gain, number))
    return best


def sweep_rows(
    sums: ChannelSums,
    order: NDArray,
    bag: Bag,
    settings: Any,
    node: Any,
    judge: Judge,
    first: int,
    stop: int,
) -> int:
    channels, scale, entropy, start = sums.channels, 1 / node.weight, settings.entropy, node.start
    best, whole, n_outputs = 0, _start_sweep(channels, entropy, scale), settings.n_outputs
    lefts, totals, usual = channels[LEFT], channels[TERM], n_outputs == 1 and not entropy
    n_left = weight = own = cross = 0.0
    for j in range(first, stop if usual else first):  # One output under Gini has its own loop.
        i = unsigned(start + (order[unsigned(j)] & POSITION))
        n_left, weight, amount = n_left + 1.0, weight + bag.weights[i], bag.weights[i] * scale
        changes = _move_squares(lefts, totals, unsigned(signed(bag.targets[i])), amount)
        own, cross, share = own + changes[0], cross + changes[1], weight * scale
        gain = _squares_gain(share, own + share * (share * whole - 2 * cross))
        best = max(best, merit_of(judge, n_left, weight, 0.0, gain, j) & ends_run(order, j))
    for j in range(first, first if usual else stop):
        i = unsigned(start + (order[unsigned(j)] & POSITION))
        n_left, weight = n_left + 1.0, weight + bag.weights[i]
        for output in range(n_outputs):
            channel, amount = _entry(sums, bag, settings, i, output)
            if entropy:
                own += _move_entropy(channels, channel, amount, scale)
            else:
                changes = _move_squares(lefts, totals, channel, amount * scale)
                own, cross = own + changes[0], cross + changes[1]
        share = weight * scale
        squares = own + share * (share * whole - 2 * cross)
        gain = _entropy_gain(n_outputs, share, own) if entropy else _squares_gain(share, squares)
        best = max(best, merit_of(judge, n_left, weight, 0.0, gain, j) & ends_run(order, j))
    return best


def sum_cuts(sums: ChannelSums, scratch: Scratch, bag: Bag, settings: Any, node: Any) -> None:
    """The lanes' sums follow the first cell, and are in its order: rows, weight, channels."""
    gathered, marks, lefts = scratch.gathered, scratch.marks, sums.cells[2 + settings.n_channels :]
    weights = bag.weights[node.start : node.stop]
    sum_left(gathered, marks, weights, weights, lefts, 0.0)
    for i in range(unsigned(2 * CUT_LANES), unsigned((2 + settings.n_channels) * CUT_LANES)):
        lefts[i] = 0.0
    for output in range(settings.n_outputs):
        for j in range(len(weights)):
            channel, amount = _entry(sums, bag, settings, unsigned(node.start + j), output)
            add_left(gathered, marks, lefts, j, (2 + signed(channel)) * CUT_LANES, amount)


def score_cut(sums: ChannelSums, settings: Any, node: Any, judge: Judge, lane: int) -> int:
    """The lane's left side is made into a histogram's first cell."""
    cells, width = sums.cells, 2 + settings.n_channels
    for k in range(width):
        cells[k] = cells[unsigned(width + k * CUT_LANES + lane)]
    return _sweep_cells(sums, signed(0), settings, node, judge, signed(0), signed(1))


_sweep_cells = inlined(sweep_cells)


def highest_gain(sums: ChannelSums, bag: Bag, settings: Any, node: Any) -> float:
    return np.inf


def one_number(sums: ChannelSums, levels: Levels, bag: Bag, settings: Any, node: Any) -> Any:
    """Each node mixes the channels at random, so that any difference between levels can show."""
    factors, total = sums.channels[TERM], 0.0
    for channel in range(settings.n_channels):
        factors[channel] = random_unit(node.seed, DRAW_CHANNEL + channel) - 0.5
        total += factors[channel] * sums.channels[TOTAL, channel]
    for i in range(unsigned(node.start), unsigned(node.stop)):
        score = 0.0
        for output in range(settings.n_outputs):
            channel, amount = _entry(sums, bag, settings, i, output)
            score += factors[channel] * amount
        levels.scores[i] = score / bag.weights[i]
    return levels.scores, total / node.weight


ROUTINES = (
    *(summarise, describe_leaf, lacks_histograms, fill_group, group_histogram, subtract_sibling),
    *(fill, cell_width, sweep_cells, sweep_rows, sum_cuts, score_cut, highest_gain, one_number),
)
