"""Finds a node's best split, by sweeping histograms or, in small nodes, the sorted rows.

A sweep returns the merit of its best cut: an integer whose high bits are those of the gain and
whose low 16 bits give the position, so that one branch-free maximum finds both. Of cuts that are
equal but for rounding, the first wins. Gains are per unit of the node's weight.
"""

from typing import Any

import numpy as np
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.random import random_below
from fastens._kernels.tree.declare import inlined, pasted, routine
from fastens._kernels.tree.layout import CELL, GROUP, LEFT, TERM, TOTAL, Bag, Scratch, Table
from fastens._kernels.tree.sums import (
    column_of,
    entry,
    fill_channels,
    fill_scalar,
    histogram_start,
    sort_rows,
    x_log_x,
)

_POSITION = 0xFFFF
_TIE = 1 + 1e-9
_BASE = 1 / 16  # Of the impurity, added to gains so that rounding errors near 0 are ties too.


@inlined
def _merit(gain: float, position: int) -> int:
    bits = int(np.float64(gain).view(np.int64))
    return ((bits + 0x8000) | _POSITION) - position


@inlined
def _limits(rules: Any, node: Any) -> Any:
    """The least and most rows, and then weight, that may go left."""
    most_weight = node.weight - rules.min_weight if rules.min_weight else np.inf
    least_weight = rules.min_weight if rules.min_weight else -np.inf
    return rules.min_leaf, node.stop - node.start - rules.min_leaf, least_weight, most_weight


@inlined
def _allowed(limits: Any, n_left: Any, weight: float) -> bool:
    return limits[0] <= n_left <= limits[1] and limits[2] <= weight <= limits[3]


@inlined
def _scalar_gain(share: float, excess: float) -> float:
    """The fall in variance when `share` of the weight, and `excess` over its due, goes left."""
    return excess * excess / max(share * (1 - share), 1e-15)


@inlined
def _sweep_scalar_bins(
    cells: NDArray, start: int, rules: Any, node: Any, first: int, n_codes: int
) -> int:
    scale, mean = 1 / node.weight, node.origin - node.centre + node.mean
    n_left = weight = amount = 0.0
    best, limits, base = 0, _limits(rules, node), node.impurity * _BASE
    for code in range(first, n_codes - 1):
        cell = unsigned(start + code * CELL)
        n_left += cells[cell]
        weight += cells[cell + unsigned(1)]
        amount += cells[cell + unsigned(2)]
        if _allowed(limits, n_left, weight):
            gain = _scalar_gain(weight * scale, (amount - weight * mean) * scale)
            best = max(best, _merit(gain + base, code))
    return best


@inlined
def _ends_run(order: NDArray, j: int) -> int:
    """All ones if the next sorted row has another code, else 0."""
    return (_POSITION - (order[unsigned(j)] ^ order[unsigned(j + 1)])) >> 63


@inlined
def _sweep_scalar_rows(bag: Bag, order: NDArray, rules: Any, node: Any, first: int) -> int:
    scale, origin, mean = 1 / node.weight, node.origin, node.mean
    weight = amount = 0.0
    best, limits, base = 0, _limits(rules, node), node.impurity * _BASE
    for j in range(first, node.stop - node.start - 1):
        i = unsigned(node.start + (order[unsigned(j)] & _POSITION))
        weight += bag.weights[i]
        amount += bag.weights[i] * (bag.targets[i] - origin - mean)
        if _allowed(limits, j + 1 - first, weight):
            gain = _scalar_gain(weight * scale, amount * scale)
            best = max(best, _merit(gain + base, j) & _ends_run(order, j))
    return best


@inlined
def _start_sweep(channels: NDArray, rules: Any, scale: float) -> float:
    """Empty the left side. Returns the node's sum of squared shares, or of p log p."""
    whole = 0.0
    for channel in range(rules.n_channels):
        total = channels[TOTAL, channel] * scale
        channels[LEFT, channel] = 0.0
        channels[TERM, channel] = term = x_log_x(total) if rules.entropy else total * total
        whole += term
    return whole


@inlined
def _move_left(channels: NDArray, rules: Any, scale: float, channel: Any, amount: float) -> Any:
    """The changes in sum(left²) and sum(left * total), or in both sides' sum of p log p."""
    amount *= scale
    before, total = channels[LEFT, channel], channels[TOTAL, channel] * scale
    channels[LEFT, channel] = after = before + amount
    if not rules.entropy:
        return amount * (before + after), amount * total
    if amount == 0:
        return 0.0, 0.0
    old = channels[TERM, channel]
    channels[TERM, channel] = new = x_log_x(after) + x_log_x(total - after)
    return new - old, 0.0


@inlined
def _channel_gain(rules: Any, share: float, own: float, cross: float, whole: float) -> float:
    if rules.entropy:
        return max(own - rules.n_outputs * (x_log_x(share) + x_log_x(1 - share)), 0.0)
    return max(own + share * (share * whole - 2 * cross), 0.0) / max(share * (1 - share), 1e-9)


@routine
def _sweep_channel_bins(
    cells: NDArray, channels: NDArray, rules: Any, node: Any, first: int, n_codes: int
) -> int:
    scale = 1 / node.weight
    whole = _start_sweep(channels, rules, scale)
    n_left = weight = own = cross = 0.0
    best, limits, base = 0, _limits(rules, node), node.impurity * _BASE
    for code in range(first, n_codes - 1):
        cell = code * (2 + rules.n_channels)
        if cells[unsigned(cell)] == 0:
            continue
        n_left += cells[unsigned(cell)]
        weight += cells[unsigned(cell + 1)]
        for channel in range(rules.n_channels):
            amount = cells[unsigned(cell + 2 + channel)]
            more_own, more_cross = _move_left(channels, rules, scale, channel, amount)
            own, cross = own + more_own, cross + more_cross
        if _allowed(limits, n_left, weight):
            gain = _channel_gain(rules, weight * scale, own, cross, whole)
            best = max(best, _merit(gain + base, code))
    return best


@routine
def _sweep_channel_rows(
    targets: NDArray, bag: Bag, order: NDArray, channels: NDArray, rules: Any, node: Any, first: int
) -> int:
    scale = 1 / node.weight
    whole = _start_sweep(channels, rules, scale)
    weight = own = cross = 0.0
    best, limits, base = 0, _limits(rules, node), node.impurity * _BASE
    for j in range(first, node.stop - node.start - 1):
        i = unsigned(node.start + (order[unsigned(j)] & _POSITION))
        weight += bag.weights[i]
        for output in range(rules.n_outputs):
            channel, amount = entry(targets, bag, channels, rules, i, output)
            more_own, more_cross = _move_left(channels, rules, scale, channel, amount)
            own, cross = own + more_own, cross + more_cross
        if _allowed(limits, j + 1 - first, weight):
            gain = _channel_gain(rules, weight * scale, own, cross, whole)
            best = max(best, _merit(gain + base, j) & _ends_run(order, j))
    return best


@inlined
def _improves(node: Any, merit: int) -> bool:
    """Whether this merit beats the node's best so far, which it then becomes."""
    gain = np.int64(merit & ~_POSITION).view(np.float64)
    if merit <= 0 or gain <= node.gain * _TIE:
        return False
    node.gain = gain
    return True


@inlined
def _choose(node: Any, feature: int, low: int, high: int, missing: bool, first: int) -> None:
    """Cut between the occupied codes `low` and `high`."""
    node.feature, node.cut, node.high = feature, low, high
    node.saw_missing = missing
    node.missing_left = first == 0


@pasted
def _try_rows(
    table: Table, bag: Bag, scratch: Scratch, rules: Any, node: Any, feature: int
) -> bool:
    """Improve the node's split from the sorted rows. Returns whether the feature varies."""
    order, n = scratch.order, node.stop - node.start
    sort_rows(column_of(table, node, feature), bag.rows, scratch, node)
    if order[0] >> 16 == order[n - 1] >> 16:
        return False
    missing = order[0] <= _POSITION
    first = np.int64(0)  # Numba would compile the sweeps again for a literal.
    # Missing rows sort first, so a second sweep that skips them sends them right.
    for _ in range(1 + missing):
        if rules.scalar:
            merit = _sweep_scalar_rows(bag, order, rules, node, first)
        else:
            merit = _sweep_channel_rows(
                table.targets, bag, order, scratch.channels, rules, node, first
            )
        if _improves(node, merit):
            j = ~merit & _POSITION
            _choose(node, feature, order[j] >> 16, order[j + 1] >> 16, missing, first)
        while order[first] <= _POSITION:
            first += 1
    return True


@pasted
def _try_bins(
    table: Table, bag: Bag, scratch: Scratch, rules: Any, node: Any, position: int
) -> bool:
    """Improve the node's split from a histogram. Returns whether the feature varies."""
    feature = scratch.features[position]
    cells, n_codes = scratch.cells, table.n_codes[feature]
    if rules.scalar:
        start, width = histogram_start(scratch, node.slot, position), CELL
    else:
        start, width = 0, 2 + rules.n_channels
        fill_channels(table, bag, scratch, rules, node, feature)
    lowest = 0
    while cells[unsigned(start + lowest * width)] == 0:
        lowest += 1
    if cells[unsigned(start + lowest * width)] == node.stop - node.start:
        return False
    missing = lowest == 0
    for first in range(1 + missing):
        if rules.scalar:
            merit = _sweep_scalar_bins(cells, start, rules, node, lowest + first, n_codes)
        else:
            merit = _sweep_channel_bins(
                cells, scratch.channels, rules, node, lowest + first, n_codes
            )
        if _improves(node, merit):
            low = ~merit & _POSITION
            high = low + 1
            while cells[start + low * width] == 0:
                low -= 1
            while cells[start + high * width] == 0:
                high += 1
            _choose(node, feature, low, high, missing, first)
    return True


@inlined
def _has_histograms(node: Any) -> bool:
    """Whether the node inherited histograms, and is not lost in their rounding errors."""
    precise = node.weight > node.noise_weight and node.weight * node.impurity > node.noise_spread
    if node.slot < 0 or node.depth == 0 or not precise:
        node.centre = node.origin + node.mean
        node.noise_weight = node.weight * 1e-4
        node.noise_spread = node.weight * node.impurity * 1e-8
        return False
    return True


@inlined
def _draw_below(rules: Any, progress: Any, n: int) -> int:
    progress.n_random += 1
    return random_below(rules.seed, progress.n_random, n)


@inlined
def _count_draws(rules: Any, progress: Any, node: Any, n_features: int) -> int:
    """How many of `max_features` draws miss the features that are known to be constant."""
    if node.stop - node.start == 2:
        return 1  # All splits of two rows are equal.
    n_open = n_features - node.n_constant
    if node.n_constant == 0 or rules.max_features == n_features:
        return min(rules.max_features, n_open)
    n_hits = 0
    for draw in range(rules.max_features):
        n_hits += _draw_below(rules, progress, n_features - draw) < n_open - n_hits
    return n_hits


@pasted
def find_split(
    table: Table, bag: Bag, scratch: Scratch, rules: Any, progress: Any, node: Any
) -> None:
    """Set the node's split and gain; the gain is negative if no split is allowed.

    Features are drawn beyond `max_features` for as long as none has given a split.
    """
    features, n = scratch.features, node.stop - node.start
    sorts = n < rules.sort_below and node.slot < 0
    fills = rules.scalar and not sorts and not _has_histograms(node)
    node.gain = -1.0
    drawn = position = node.n_constant
    wanted = position + _count_draws(rules, progress, node, len(features))
    while position < len(features) and (position < wanted or node.gain < 0):
        if position == drawn:
            drawn = max(position + 1, min(position + GROUP, wanted))
            for k in range(position, drawn):
                other = unsigned(k + _draw_below(rules, progress, len(features) - k))
                features[k], features[other] = features[other], features[k]
            if fills:
                fill_scalar(table, bag, scratch, node, position, drawn - position)
        feature = features[position]
        if sorts:
            varies = _try_rows(table, bag, scratch, rules, node, feature)
        else:
            varies = _try_bins(table, bag, scratch, rules, node, position)
        if not (varies or rules.best_first):  # Only depth first are the ancestors' lists kept.
            features[position], features[node.n_constant] = features[node.n_constant], feature
            node.n_constant += 1
        position += 1
        progress.work += n
    if node.gain >= 0:
        node.gain = max(node.gain - node.impurity * _BASE, 0.0)
