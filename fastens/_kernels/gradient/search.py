"""Finds the best split of one feature, from the running sums of a node's histogram.

Those are n cells of `running` from `base` on, in some order of the codes: their own, that with
the missing values last, or that of the levels' means. A cut is the last cell that goes left.
"""

import numpy as np
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.gradient.state import N_CODES
from fastens._kernels.jit import subroutine
from fastens._kernels.random import random_below
from fastens._kernels.tree.declare import inlined, pasted, routine, signed

_TWO_52 = 2.0**52  # A smaller whole number, put in its lowest bits, adds to it.
_TWO_52_BITS = int(np.float64(_TWO_52).view(np.int64))
_REORDERED, _LEVELS, _RANKS = range(3)  # The tables of a task's scratch cells.
_FREE_LEVELS = 16  # So many gain about as much by chance as the best cut of some numbers does.
_LEAP = 8  # Cells. Those at a feature's extremes hold few rows.

_fused = subroutine(_nrt=False, forceinline=True, fastmath={"contract"})


@inlined
def _fewest_cells(
    units: np.record, min_leaf: int, running: NDArray, origin: int, way: int, n: int
) -> int:
    """How many of n cells make a leaf, going `way` (1 or -1) from the sums at `origin`; else n.

    A count wraps around in full cells, so a curvature that fewer rows cannot have is proof too.
    """
    counts, curvatures = (
        running[unsigned(units.count_plane)],
        running[unsigned(units.curvature_plane)],
    )
    count, taken, leap = 0, 0, _LEAP
    while taken + 1 < n:
        leap = leap if taken + leap < n else 1
        before, at = unsigned(origin + way * taken), unsigned(origin + way * (taken + leap))
        more = count + (way * (counts[at] - counts[before]) & units.count_mask)
        curvature = way * (curvatures[at] - curvatures[unsigned(origin)]) & units.curvature_mask
        enough = (more >= min_leaf) | (curvature >= units.surely_enough)
        if not (enough & (curvature >= units.min_curvature)):
            count, taken = more, taken + leap
        elif leap == 1:
            return taken + 1
        else:
            leap = 1
    return n


@_fused
def _merit(units: np.record, sums: int, mean: float, both: float) -> tuple[float, float]:
    """The numerator and denominator of the part of a cut's gain that differs between cuts.

    AVX2 has no conversion from int64, hence the bit patterns.
    """
    sign = 1 << (63 - units.pull_shift)
    pull_bits = np.int64(unsigned(sums) >> unsigned(units.pull_shift)) ^ (_TWO_52_BITS | sign)
    pull = np.int64(pull_bits).view(np.float64) - (_TWO_52 + sign)
    left = np.int64(sums & units.curvature_mask | _TWO_52_BITS).view(np.float64) - _TWO_52
    excess = pull - mean * (left + units.l2)
    return excess * excess, (left + units.l2) * (both - (left + units.l2))


@pasted
def _likeliest_cut(
    units: np.record, sums: NDArray, start: int, n: int, total: int, gain: float
) -> int:
    """The best of n cuts in one plane, constraints aside, or -1 if none comes near `gain`.

    Both loops vectorise. Most features end with the first, which does not divide.
    """
    pull, both = total >> units.pull_shift, (total & units.curvature_mask) + 2 * units.l2
    mean = pull / both
    bar = (gain + pull * mean * units.l2 / (both - units.l2)) / both
    bar, reached = bar - 1e-6 * abs(bar), 0
    for j in range(n):
        above, below = _merit(units, sums[unsigned(start + j)], mean, both)
        reached |= signed(np.float64(bar * below - above).view(np.int64))  # The sign bit tells.
    if reached >= 0:
        return -1
    best = 0
    for j in range(n):
        above, below = _merit(units, sums[unsigned(start + j)], mean, both)
        best = max(best, (signed(np.float64(above / below).view(np.int64)) | 255) - j)
    return start + 255 - (best & 255)


@inlined
def _judge(
    units: np.record, node: np.record, direction: int, running: NDArray, cut: int, last: int
) -> tuple[float, float]:
    """A cut's gain, and the value between its two sides."""
    pulls, curvatures, l2 = running[0], running[units.curvature_plane], units.l2
    shift, mask = units.pull_shift, units.curvature_mask
    left_pull, right_pull = float(pulls[cut] >> shift), float((pulls[last] - pulls[cut]) >> shift)
    left = (curvatures[cut] & mask) + l2
    right = ((curvatures[last] - curvatures[cut]) & mask) + l2
    pull, both = left_pull + right_pull, left + right
    left_value, right_value = left_pull / left, right_pull / right
    gap, low, high, value = right_value - left_value, node.lowest, node.highest, pull / (both - l2)
    gain = (gap * gap * (left * right) - pull * value * l2) / both
    # Moving a value from its best costs its curvature times the squared distance.
    left_kept, right_kept = min(max(left_value, low), high), min(max(right_value, low), high)
    gain += (both - l2) * (min(max(value, low), high) - value) ** 2
    gain -= left * (left_kept - left_value) ** 2 + right * (right_kept - right_value) ** 2
    allowed = direction * (right_kept - left_kept) >= 0
    return gain if allowed else -np.inf, (left_kept + right_kept) / 2


@routine
def _best_cut(
    rules: np.record,
    units: np.record,
    node: np.record,
    feature: np.record,
    running: NDArray,
    cells: tuple[int, int, int],
    offer: np.record,
) -> int:
    """The cut that beats the offer, whose gain it then replaces, or -1.

    `cells` holds `base`, n, and the fewest cells that may go left.
    """
    base, n, fewest = cells
    # Levels are ordered by their means, so many of them gain much by chance alone.
    toll = feature.categorical * max(n - _FREE_LEVELS, 0) * rules.level_toll * units.chance_gain
    last, forward = base + n - 1, np.int64(1)
    start = (
        base - 1 + max(_fewest_cells(units, rules.min_leaf, running, base - 1, forward, n), fewest)
    )
    stop = base + n - _fewest_cells(units, rules.min_leaf, running, last, -forward, n)
    if start >= stop:
        return -1
    if rules.random_thresholds:
        start += random_below(node.seed, feature.index, stop - start)
        stop = start + 1
    elif units.n_planes == 1:
        # Bounds lower every gain, except by what they cost the node itself.
        total, both = running[0, last], (running[0, last] & units.curvature_mask) + units.l2
        value = (total >> units.pull_shift) / both
        lost = both * (min(max(value, node.lowest), node.highest) - value) ** 2
        needed = offer.gain + toll - lost
        cut = _likeliest_cut(units, running[0], start, stop - start, total, needed)
        if cut < 0:
            return -1
        if not feature.direction and node.highest == np.inf and node.lowest == -np.inf:
            start, stop = cut, cut + 1
    best = -1
    for cut in range(start, stop):
        gain, middle = _judge(units, node, feature.direction, running, cut, last)
        gain -= toll
        if gain > offer.gain or (gain == offer.gain and feature.index < offer.feature):
            best, offer.gain, offer.middle, offer.feature = cut, gain, middle, feature.index
    if best >= 0:
        offer.pull = running[0, last] >> units.pull_shift
        offer.curvature = running[units.curvature_plane, last] & units.curvature_mask
        offer.categorical = feature.categorical
    return best


@routine
def _set_threshold(units: np.record, sums: NDArray, cut: int, base: int, offer: np.record) -> None:
    """Take the middle of the cuts that part the node's rows alike. The heavier side gets NaN."""
    first = last = cut
    while sums[first - 1] == sums[cut]:
        first -= 1
    while sums[last + 1] == sums[cut]:
        last += 1
    offer.threshold = max((first + last) // 2 - base, 1)
    offer.missing_left = 2.0 * (sums[cut] & units.curvature_mask) >= offer.curvature


@routine
def _order_levels(
    units: np.record,
    min_rows: int,
    running: NDArray,
    base: int,
    n: int,
    room: NDArray,
    keys: NDArray,
) -> tuple[int, int]:
    """Take the running sums again, by the levels' means. Returns their number, and a shared rank.

    Levels that are rare or absent in the node count as average, and share that rank.
    """
    sums, levels, ranks, order = room[_REORDERED], room[_LEVELS], room[_RANKS, 0], room[_RANKS, 1]
    shift, mask, plane = units.pull_shift, units.curvature_mask, units.curvature_plane
    mean = (running[0, base + n - 1] >> shift) / (running[plane, base + n - 1] & mask)
    for code in range(n):
        for each in range(units.n_planes):
            levels[each, code] = running[each, base + code] - running[each, base + code - 1]
        count = levels[units.count_plane, code] & units.count_mask
        curvature, key = levels[plane, code] & mask, 0.0
        if count >= min_rows or curvature >= units.surely_enough:
            key = (levels[0, code] >> shift) / curvature - mean
        at = code
        while at > 0 and keys[at - 1] > key:
            keys[at], order[at] = keys[at - 1], order[at - 1]
            at -= 1
        keys[at], order[at] = key, code
    rank = average_rank = 0
    for at in range(n):
        fresh = at == 0 or keys[at] != keys[at - 1]
        rank += fresh
        ranks[order[at]] = rank
        average_rank = rank if keys[at] <= 0 else average_rank
        for each in range(units.n_planes):
            sums[each, rank] = sums[each, rank - fresh] + levels[each, order[at]]
    return rank, average_rank


@routine
def search_feature(
    rules: np.record,
    units: np.record,
    node: np.record,
    feature: np.record,
    running: NDArray,
    base: int,
    room: NDArray,
    keys: NDArray,
    offer: np.record,
) -> None:
    """Replace the offer if this feature has a better. Any running sums follow a cell of zeros."""
    n, plane, reordered, one = feature.n_codes, units.curvature_plane, room[_REORDERED], np.int64(1)
    if feature.categorical:
        n_ranks, average_rank = _order_levels(
            units, rules.min_level_rows, running, base, n, room, keys
        )
        cut = _best_cut(rules, units, node, feature, reordered, (one, n_ranks, one), offer)
        if cut >= 0:
            for code in range(N_CODES):
                seen = 0 <= code - feature.low < n
                rank = room[_RANKS, 0, code - feature.low] if seen else average_rank
                earlier = offer.levels[code >> 3] if code & 7 else 0
                offer.levels[code >> 3] = earlier | (rank <= cut) << (code & 7)
            offer.missing_left = offer.levels[0] & 1
        return
    has_missing = feature.low == 0 and running[plane, base] != 0
    # Missing values that go alone go right, so that no threshold lies below every number.
    cut = _best_cut(rules, units, node, feature, running, (base, n, one + has_missing), offer)
    if cut >= 0:
        _set_threshold(units, running[plane], cut, base - feature.low, offer)
        offer.missing_left |= has_missing
    if has_missing:
        for each in range(units.n_planes):
            own, sums = running[each, base:], reordered[each]
            missing, sums[n] = own[0], own[n - 1]
            for code in range(n):
                sums[code] = own[code] - missing
        cut = _best_cut(rules, units, node, feature, reordered, (one, n, one), offer)
        if cut >= 0:
            _set_threshold(units, reordered[plane], cut, one - 1, offer)
            offer.missing_left = False
