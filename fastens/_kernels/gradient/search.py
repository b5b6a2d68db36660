"""Finds the best split of one feature, from a node's histogram.

Running sums of the cells are taken in some order of the codes: their own, that with the missing
values last, or that of the levels' means. Cut j sends the first j + 1 of them left.
"""

import numpy as np
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.gradient.state import N_CODES
from fastens._kernels.random import random_below
from fastens._kernels.tree.declare import inlined, pasted, routine

_TWO_52 = 2.0**52  # A smaller whole number, put in its lowest bits, adds to it.
_TWO_52_BITS = int(np.float64(_TWO_52).view(np.int64))
_RUNNING, _LEVELS, _RANKS = range(3)  # The tables of a task's scratch cells.


@pasted
def _accumulate(cells: NDArray, column: int, size: int, place: np.record, running: NDArray) -> None:
    """Take the running sums of one place of a column that has `size` cells."""
    multiplier, radix = place.multiplier, place.radix
    for plane in range(len(cells)):
        own, sums, total = cells[plane, column], running[plane], 0
        if radix == size:
            for code in range(radix):
                total += own[code]
                sums[code] = total
        else:
            for code in range(radix):
                start = code * multiplier
                while start < size:
                    for cell in range(unsigned(start), unsigned(start + multiplier)):
                        total += own[cell]
                    start += multiplier * radix
                sums[code] = total


@inlined
def _fewest_cells(
    units: np.record, min_leaf: int, running: NDArray, first: int, step: int, n: int
) -> int:
    """How many of n cells, taken from `first` by steps of 1 or -1, make a leaf; n if none do.

    A count wraps around in a full cell, so a curvature that fewer rows cannot have is proof too.
    """
    counts, curvatures = running[units.count_plane], running[units.curvature_plane]
    count = counted = 0
    count_end, end = (0, 0) if step > 0 else (counts[n - 1], curvatures[n - 1])
    for taken in range(1, n):
        at = unsigned(first + step * (taken - 1))
        so_far = step * (counts[at] - count_end)
        count += (so_far - counted) & units.count_mask
        counted = so_far
        curvature = (step * (curvatures[at] - end)) & units.curvature_mask
        if (count >= min_leaf or curvature >= units.surely_enough) and (
            curvature >= units.min_curvature
        ):
            return taken
    return n


@inlined
def _likeliest_cut(units: np.record, sums: NDArray, total: int) -> int:
    """The best of these cuts if nothing is constrained, for one plane. The loop vectorises.

    AVX2 has no conversion from int64, hence the bit patterns. A merit's last byte is its position.
    """
    shift, mask, l2 = unsigned(units.pull_shift), units.curvature_mask, units.l2
    sign = 1 << (63 - units.pull_shift)
    both = (total & mask) + 2 * l2
    mean, best = (total >> units.pull_shift) / both, 0
    for j in range(len(sums)):
        pull_bits = np.int64(unsigned(sums[j]) >> shift) ^ (_TWO_52_BITS | sign)
        pull = np.int64(pull_bits).view(np.float64) - (_TWO_52 + sign)
        left = np.int64(sums[j] & mask | _TWO_52_BITS).view(np.float64) - _TWO_52 + l2
        excess = pull - mean * left
        merit = np.float64(excess * excess / (left * (both - left)))
        best = max(best, (merit.view(np.int64) | 255) - j)
    return 255 - (best & 255)


@inlined
def _judge(
    units: np.record, node: np.record, direction: int, running: NDArray, cut: int, n: int
) -> tuple[float, float, float]:
    """A cut's gain if nothing is constrained, its gain, and the value between its two sides."""
    pulls, curvatures, l2 = running[0], running[units.curvature_plane], units.l2
    shift, mask = units.pull_shift, units.curvature_mask
    left_pull, right_pull = float(pulls[cut] >> shift), float((pulls[n - 1] - pulls[cut]) >> shift)
    left = (curvatures[cut] & mask) + l2
    right = ((curvatures[n - 1] - curvatures[cut]) & mask) + l2
    pull, both = left_pull + right_pull, left + right
    left_value, right_value = left_pull / left, right_pull / right
    gap = right_value - left_value
    free = gap * gap * left * right / both - pull * pull * l2 / (both * (both - l2))
    # Moving a value from its best costs its curvature times the squared distance.
    low, high, value = node.lowest, node.highest, pull / (both - l2)
    left_kept, right_kept = min(max(left_value, low), high), min(max(right_value, low), high)
    gain = free + (both - l2) * (min(max(value, low), high) - value) ** 2
    gain -= left * (left_kept - left_value) ** 2 + right * (right_kept - right_value) ** 2
    if direction * (right_kept - left_kept) < 0:
        gain = -np.inf
    return free, gain, (left_kept + right_kept) / 2


@routine
def _best_cut(
    rules: np.record,
    units: np.record,
    node: np.record,
    feature: np.record,
    running: NDArray,
    n: int,
    seed: int,
    offer: np.record,
) -> int:
    """The cut that beats the offer, whose gain it then replaces, or -1."""
    start = _fewest_cells(units, rules.min_leaf, running, 0, 1, n) - 1
    stop = n - _fewest_cells(units, rules.min_leaf, running, n - 2, -1, n)
    if start >= stop:
        return -1
    if rules.random_thresholds:
        start += random_below(seed, feature.index, stop - start)
        stop = start + 1
    elif units.n_planes == 1:
        cut = start + _likeliest_cut(units, running[0, start:stop], running[0, n - 1])
        free, gain, _ = _judge(units, node, feature.direction, running, cut, n)
        unbounded = node.lowest == -np.inf and node.highest == np.inf
        if unbounded and free < offer.gain:
            return -1
        if unbounded and gain == free:
            start, stop = cut, cut + 1
    best = -1
    for cut in range(start, stop):
        _, gain, middle = _judge(units, node, feature.direction, running, cut, n)
        if gain > offer.gain or (gain == offer.gain and feature.index < offer.feature):
            best, offer.gain, offer.middle, offer.feature = cut, gain, middle, feature.index
    if best >= 0:
        offer.pull = running[0, n - 1] >> units.pull_shift
        offer.curvature = running[units.curvature_plane, n - 1] & units.curvature_mask
        offer.categorical = feature.categorical
    return best


@pasted
def _middle_of_gap(curvatures: NDArray, cut: int, n: int) -> int:
    """The middle one of the cuts that part the node's rows as this one does."""
    first = last = cut
    while first > 0 and curvatures[first - 1] == curvatures[cut]:
        first -= 1
    while last < n - 1 and curvatures[last + 1] == curvatures[cut]:
        last += 1
    return (first + last) // 2


@routine
def _order_levels(
    units: np.record, min_rows: int, room: NDArray, n: int, keys: NDArray
) -> tuple[int, int]:
    """Take the running sums again, by the levels' means. Returns their number, and a shared rank.

    Levels that are rare or absent in the node count as average, and share that rank.
    """
    running, levels, ranks, order = room[_RUNNING], room[_LEVELS], room[_RANKS, 0], room[_RANKS, 1]
    shift, mask, plane = units.pull_shift, units.curvature_mask, units.curvature_plane
    mean = (running[0, n - 1] >> shift) / (running[plane, n - 1] & mask)
    for code in range(n):
        for each in range(units.n_planes):
            levels[each, code] = running[each, code] - (running[each, code - 1] if code else 0)
        count = levels[units.count_plane, code] & units.count_mask
        curvature, key = levels[plane, code] & mask, 0.0
        if count >= min_rows or curvature >= units.surely_enough:
            key = (levels[0, code] >> shift) / curvature - mean
        at = code
        while at > 0 and keys[at - 1] > key:
            keys[at], order[at] = keys[at - 1], order[at - 1]
            at -= 1
        keys[at], order[at] = key, code
    rank = average_rank = -1
    for at in range(n):
        fresh = at == 0 or keys[at] != keys[at - 1]
        rank += fresh
        ranks[order[at]] = rank
        average_rank = rank if keys[at] <= 0 else average_rank
        for each in range(units.n_planes):
            before = 0 if at == 0 else running[each, rank - fresh]
            running[each, rank] = before + levels[each, order[at]]
    return rank + 1, average_rank


@routine
def search_feature(
    rules: np.record,
    units: np.record,
    node: np.record,
    feature: np.record,
    place: np.record,
    cells: NDArray,
    column: int,
    size: int,
    seed: int,
    room: NDArray,
    keys: NDArray,
    offer: np.record,
) -> None:
    """Replace the offer if this feature, at this place of a column of `cells`, has a better."""
    running, n = room[_RUNNING], feature.n_codes
    _accumulate(cells, column, size, place, running)
    curvatures, mask = running[units.curvature_plane], units.curvature_mask
    if feature.categorical:
        n_ranks, average_rank = _order_levels(units, rules.min_level_rows, room, n, keys)
        cut = _best_cut(rules, units, node, feature, running, n_ranks, seed, offer)
        if cut >= 0:
            for code in range(N_CODES):
                seen = 0 <= code - feature.low < n
                rank = room[_RANKS, 0, code - feature.low] if seen else average_rank
                earlier = offer.levels[code >> 3] if code & 7 else 0
                offer.levels[code >> 3] = earlier | (rank <= cut) << (code & 7)
            offer.missing_left = offer.levels[0] & 1
        return
    has_missing = feature.low == 0 and curvatures[0] != 0
    for missing_last in range(1 + has_missing):
        for plane in range(units.n_planes * missing_last):
            sums, missing = running[plane], running[plane, 0]
            for code in range(n - 1):
                sums[code] = sums[code + 1] - missing
        cut = _best_cut(rules, units, node, feature, running, n, seed, offer)
        if cut >= 0:
            offer.threshold = feature.low + missing_last + _middle_of_gap(curvatures, cut, n)
            heavier = 2.0 * (curvatures[cut] & mask) >= offer.curvature
            offer.missing_left = not missing_last if has_missing else heavier
