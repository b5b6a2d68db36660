"""Puts the levels of a categorical feature in order, so that it can be searched as a number is.

Ordering levels by their mean target makes even noise look like signal, and the more so the more
levels there are. So the spread of the means is compared with what chance gives, as in an analysis
of variance. A gain counts only as far as the spread exceeds that, and a feature of many levels is
not used in a node unless it clearly does.
"""

from typing import Any

import numpy as np
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.tree.codes import N_STEPS, TOP_CODE
from fastens._kernels.tree.declare import pasted, routine, signed
from fastens._kernels.tree.layout import CELL, Bag, Grown, Levels
from fastens._kernels.tree.sums import one_number
from fastens._kernels.tree.vectors import add_to_cell

FEW_LEVELS = 32  # Up to here, levels are ordered by their plain means and may always be split.
_CLEARLY = 3.0  # Standard deviations above chance.
_LEAST_TRUST = 1e-3
CONSTANT, NOISE = -1.0, 0.0  # What `order_levels` returns in place of a trust.


@pasted
def _sum_levels(
    levels: Levels, column: NDArray, bag: Bag, node: Any, scores: NDArray, mean: float
) -> int:
    """Fill the cells of the node's codes, list those codes, and return their number."""
    n_present = 0
    for i in range(unsigned(node.start), unsigned(node.stop)):
        code, amount = signed(column[bag.rows[i]]), bag.weights[i] * (scores[i] - mean)
        levels.present[unsigned(n_present)] = code
        n_present += levels.cells[unsigned(code * CELL)] == 0
        add_to_cell(levels.cells, code * CELL, (1.0, bag.weights[i], amount, amount * amount))
    return n_present


@pasted
def _weigh_evidence(levels: Levels, n_present: int, feature: Any, node: Any) -> tuple[float, float]:
    """The trust in the levels' means, and the weight that shrinks each toward the node's mean."""
    cells, scale = levels.cells, 1 / (node.weight * node.impurity)
    spread = chance = chance_variance = 0.0
    for k in range(n_present):
        cell = signed(levels.present[k]) * CELL
        n_rows, weight, amount = cells[cell], cells[cell + 1], cells[cell + 2]
        # Rows whose labels overlap agree by chance, as if each counted this many times.
        repeats = 1 + (n_rows - 1) * levels.overlaps[feature.first_level + levels.present[k]]
        expected = cells[cell + 3] / weight * repeats * scale
        spread += amount * (amount / weight) * scale
        chance += expected
        chance_variance += 2 * expected * expected * max(1 - repeats / n_rows, 0.0)
    if feature.n_levels <= FEW_LEVELS:  # Two levels can be split in only one way: no choice.
        real = 1 - chance * (n_present - 2) / n_present / max(spread, 1e-300)
        return max(max(real, 0.0) ** 2, _LEAST_TRUST), 0.0
    excess = spread - chance
    if not excess > _CLEARLY * np.sqrt(chance_variance) + 1e-9 * spread:
        return NOISE, 0.0
    return (excess / spread) ** 2, node.weight / n_present * chance / excess


@pasted
def _sort_by_means(present: NDArray, means: NDArray, n: int) -> None:
    """Shell's sort, which needs no memory. Equal means are in the order of their codes."""
    gap = 1
    while gap < n // 4:
        gap = gap * 9 // 4 + 2
    while gap > 0:
        for k in range(gap, n):
            code, mean, to = present[k], means[k], k
            while to >= gap:
                other = unsigned(to - gap)
                if means[other] < mean or (means[other] == mean and present[other] < code):
                    break
                present[unsigned(to)], means[unsigned(to)] = present[other], means[other]
                to -= gap
            present[unsigned(to)], means[unsigned(to)] = code, mean
        gap = 1 if 1 < gap < 5 else (gap - 1) * 4 // 9


@routine
def _rank_levels(
    levels: Levels, sums: Any, column: NDArray, bag: Bag, settings: Any, node: Any, feature: Any
) -> tuple[float, int]:
    """The trust and the number of levels. If it is positive, sort `present` and fill `recode`."""
    scores, mean = one_number(sums, levels, bag, settings, node)
    cells, present = levels.cells, levels.present
    n_present = _sum_levels(levels, column, bag, node, scores, mean)
    trust, prior = CONSTANT, 0.0
    if n_present > 1:
        trust, prior = _weigh_evidence(levels, n_present, feature, node)
    for k in range(n_present):
        cell = signed(present[k]) * CELL
        levels.means[k] = cells[cell + 2] / (cells[cell + 1] + prior)
        for i in range(cell, cell + CELL):
            cells[i] = 0.0
    if trust > 0:
        _sort_by_means(present, levels.means, n_present)
        spacing = min((TOP_CODE - N_STEPS) // n_present, N_STEPS)
        for k in range(n_present):
            levels.recode[present[k]] = N_STEPS + k * spacing
    return trust, n_present


@routine
def order_levels(
    levels: Levels, sums: Any, column: NDArray, bag: Bag, settings: Any, node: Any, feature: Any
) -> tuple[float, int]:
    """Fill `ranked` for the node. Returns the trust in that order, and the highest code in it."""
    trust, n_present = _rank_levels(levels, sums, column, bag, settings, node, feature)
    if trust > 0:
        for i in range(unsigned(node.start), unsigned(node.stop)):
            levels.ranked[i] = levels.recode[column[bag.rows[i]]]
    return trust, signed(levels.recode[levels.present[n_present - 1]])


@routine
def list_left_levels(
    levels: Levels,
    sums: Any,
    column: NDArray,
    bag: Bag,
    settings: Any,
    node: Any,
    feature: Any,
    grown: Grown,
    progress: Any,
) -> None:
    """List the levels on the lighter side of the node's cut, and make that side the left one.

    Levels that the node lacks then go to the heavier side, whose mean is the nearer to the node's.
    """
    _, n_present = _rank_levels(levels, sums, column, bag, settings, node, feature)
    below = 0.0
    for i in range(unsigned(node.start), unsigned(node.stop)):
        below += bag.weights[i] * (levels.recode[column[bag.rows[i]]] <= node.cut)
    split, first = grown.splits[progress.n_splits], progress.n_listed
    split.missing_left = False
    for k in range(n_present):
        code = levels.present[k]
        left = (levels.recode[code] <= node.cut) == (2 * below <= node.weight)
        levels.recode[code] = 1 if left else 2
        if left and code == 0:
            split.missing_left = True
        elif left:
            grown.levels[progress.n_listed] = code - 1
            progress.n_listed += 1
    split.cut, split.n_listed, node.cut = 0, progress.n_listed - first, 1
