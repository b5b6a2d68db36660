"""Finds a node's best split: it draws features and proposes their cuts, for `judge.py` to score.

There are three ways to propose. A small node sorts its rows and cuts between any two codes. A large
one cuts between the cells of a histogram. For an extra tree, `random_cuts.py` proposes one.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.random import random_below
from fastens._kernels.tree.codes import STEP_BITS, TOP_CODE, Ruler
from fastens._kernels.tree.columns import (
    View,
    column_of,
    is_constant,
    note_constant,
    sort_rows,
    zoom,
)
from fastens._kernels.tree.cut_vectors import CUT_LANES
from fastens._kernels.tree.declare import inlined, pasted, routine, signed
from fastens._kernels.tree.judge import (
    BASE,
    Judge,
    choose,
    gain_of,
    improves,
    make_judge,
    position_of,
)
from fastens._kernels.tree.layout import (
    GROUP,
    POSITION,
    POSITION_BITS,
    Bag,
    Levels,
    Scratch,
    Table,
)
from fastens._kernels.tree.levels import CONSTANT, order_levels
from fastens._kernels.tree.random_cuts import try_at_random
from fastens._kernels.tree.sums import (
    cell_width,
    fill,
    fill_group,
    group_histogram,
    highest_gain,
    lacks_histograms,
    sweep_cells,
    sweep_rows,
)

_ALMOST = 1 - 1e-10  # Nearer to 1 than the gains that `improves` calls equal.
_ZOOM_BINS = 32  # A node whose values span at most so many bins looks at their steps.
_BEYOND_CHANCE = 16  # Times the gain that one cut of pure noise has on average.


class Candidate(NamedTuple):
    """A drawn feature. The code of the row at position i of the bag is `column[rows[i]]`."""

    feature: int
    column: NDArray[np.uint16]
    rows: NDArray[np.uint32]
    judge: Judge


@pasted
def _try_rows(
    candidate: Candidate, sums: Any, bag: Bag, scratch: Scratch, settings: Any, node: Any
) -> bool:
    """Improve the node's split from the sorted rows. Returns whether the feature varies."""
    order, n = scratch.order, node.stop - node.start
    ignored = sort_rows(candidate.column, candidate.rows, scratch, node)
    if order[0] >> POSITION_BITS == order[n - 1] >> POSITION_BITS:
        return False
    order[n] = TOP_CODE << POSITION_BITS
    missing = order[0] <= POSITION
    first = signed(0)  # Numba would compile the sweep again for a literal.
    # Missing rows sort first, so a second sweep that skips them sends them right.
    for skips in range(1 + missing):
        merit = sweep_rows(sums, order, bag, settings, node, candidate.judge, first, n - 1 + skips)
        if improves(node, merit):
            j = position_of(merit)
            cut = signed(order[j]) >> POSITION_BITS | ignored if j < n - 1 else TOP_CODE
            high = signed(order[j + 1]) >> POSITION_BITS
            choose(node, candidate.feature, cut, high, missing, skips == 0)
        while order[first] <= POSITION:
            first += 1
    return True


@routine
def _stands_out(
    sums: Any, start: int, settings: Any, node: Any, judge: Judge, low: int, high: int
) -> bool:
    """Whether the two cells beside the node's cut may well hold a better one.

    They may if one differs so much from the rest that splitting it off alone would gain as much.
    """
    lenient = Judge(0.0, np.inf, -np.inf, np.inf, 0.0, judge.trust, judge.base)
    best = 0
    for cell in low, high:
        best = max(best, sweep_cells(sums, start, settings, node, lenient, cell, cell + 1))
    chance = node.impurity / (node.stop - node.start)
    least = max((node.gain - judge.base) / 4, _BEYOND_CHANCE * chance)
    return bool(gain_of(best) - judge.base > least)


@routine
def _sweep_histogram(
    sums: Any,
    start: int,
    settings: Any,
    node: Any,
    judge: Judge,
    feature: int,
    view: View,
    ends: Any,
) -> tuple[int, int]:
    """Improve the node's split. Returns the occupied cells beside the new cut, or else zeros.

    `ends` are the first and last cells that hold numbers.
    """
    cells, width, (lowest, highest) = sums.cells, cell_width(sums), ends
    missing, low, high = cells[start] > 0, 0, 0
    # Missing rows are in cell 0, so a second sweep that skips it sends them right.
    for skips in range(1 + missing):
        first = 0 if missing and not skips else lowest
        merit = sweep_cells(sums, start, settings, node, judge, first, highest + skips)
        if improves(node, merit):
            low = position_of(merit)
            high = low + 1
            while cells[start + low * width] == 0:
                low -= 1
            while high < highest and cells[start + high * width] == 0:
                high += 1
            cut = ((low + view.offset + 1) << view.shift) - 1 if 0 < low < highest else TOP_CODE
            choose(node, feature, cut, (high + view.offset) << view.shift, missing, skips == 0)
    return (low, high) if 0 < low < highest else (0, 0)


@pasted
def _try_cells(
    candidate: Candidate,
    sums: Any,
    bag: Bag,
    settings: Any,
    node: Any,
    start: int,
    n_bins: int,
    has_steps: bool,
) -> bool:
    """Improve the node's split from a histogram by bin, which is at `start` or else is filled.

    It then zooms in on the steps if the rows crowd into a few bins, and all the way in if a cell
    beside the cut stands out. Returns whether the feature varies.
    """
    cells, width, judge = sums.cells, cell_width(sums), candidate.judge
    view, stood_out = View(signed(STEP_BITS), signed(0), n_bins), False
    while True:
        if start < 0:
            start = fill(sums, candidate.column, candidate.rows, bag, settings, node, view)
        if cells[start] == node.stop - node.start:
            return False
        lowest, highest = 1, view.n_cells - 1
        while cells[unsigned(start + lowest * width)] == 0:
            lowest += 1
        while cells[unsigned(start + highest * width)] == 0:
            highest -= 1
        low, high = ends = lowest, highest
        if not (has_steps and view.shift == STEP_BITS and highest - lowest < _ZOOM_BINS):
            feature = candidate.feature
            low, high = _sweep_histogram(sums, start, settings, node, judge, feature, view, ends)
            may_zoom = has_steps and view.shift > 0 and 0 < high - low < _ZOOM_BINS
            stood_out = may_zoom and (
                stood_out or _stands_out(sums, start, settings, node, judge, low, high)
            )
            if not stood_out:
                return bool(cells[start] > 0 or lowest < highest)
        low, high = (low + view.offset) << view.shift, (high + view.offset + 1) << view.shift
        view, start = zoom(min(low, TOP_CODE), min(high - 1, TOP_CODE)), -1


@pasted
def _draw_group(
    table: Table, scratch: Scratch, node: Any, n_drawn: int, wanted: int, most: int
) -> Any:
    """Draw until there are `wanted` draws, or a group of `most` features that may vary.

    Returns the number of draws, the size of the group, and how many numeric features head it.
    """
    undrawn, group, size, n_numeric = scratch.undrawn, scratch.group, 0, 0
    while n_drawn < wanted and size < most:
        other = unsigned(n_drawn + random_below(node.seed, n_drawn, len(undrawn) - n_drawn))
        feature = undrawn[other]
        undrawn[other], undrawn[unsigned(n_drawn)] = undrawn[unsigned(n_drawn)], feature
        n_drawn += 1
        if not is_constant(scratch, node, feature):
            group[size] = feature
            size += 1
            if table.features[unsigned(feature)].n_levels:
                break
            n_numeric += 1
    return n_drawn, size, n_numeric


@pasted
def _put_back(undrawn: NDArray, n_drawn: int) -> None:
    """Undo the draws, so that no node's features depend on the nodes visited before it."""
    for place in range(n_drawn):
        feature = undrawn[place]
        if feature >= n_drawn:
            undrawn[unsigned(feature)] = feature
        undrawn[place] = place


@inlined
def _try_every_cut(
    table: Table,
    bag: Bag,
    sums: Any,
    scratch: Scratch,
    levels: Levels | None,
    settings: Any,
    node: Any,
    size: int,
) -> None:
    """Improve the node's split from the `size` features of the group."""
    sorts = node.stop - node.start < settings.sort_below
    for place in range(size):
        number = signed(scratch.group[place])
        feature, column, rows = table.features[number], column_of(table, node, number), bag.rows
        trust, n_cells, start = 1.0, feature.n_bins, -1
        if levels is not None and feature.n_levels:
            trust, top = order_levels(levels, sums, column, bag, settings, node, feature)
            column, rows, n_cells = levels.ranked, levels.positions, (top >> STEP_BITS) + 1
        elif not sorts:
            start = group_histogram(sums, table, node, number, place)
        judge = make_judge(settings, node, feature.direction, trust)
        candidate, varies = Candidate(number, column, rows, judge), trust != CONSTANT
        if trust > 0 and sorts:
            varies = _try_rows(candidate, sums, bag, scratch, settings, node)
        elif trust > 0:
            varies = _try_cells(
                candidate, sums, bag, settings, node, start, n_cells, feature.has_steps
            )
        if not varies:
            note_constant(scratch, settings, node, number)


@inlined
def find_split(
    table: Table,
    bag: Bag,
    sums: Any,
    scratch: Scratch,
    levels: Levels | None,
    ruler: Ruler | None,
    settings: Any,
    node: Any,
) -> int:
    """Set the node's split and gain, which is negative if no split is allowed. Returns the draws.

    Features are drawn beyond `max_features` for as long as none has given a split.
    """
    n_features, n = len(table.features), node.stop - node.start
    fills = ruler is None and n >= settings.sort_below and lacks_histograms(sums, node)
    wanted = 1 if n == 2 else settings.max_features  # All splits of two rows are equal.
    node.gain, n_drawn, most = -1.0, signed(0), GROUP if ruler is None else CUT_LANES
    enough = np.inf
    if wanted > most:
        enough = (highest_gain(sums, bag, settings, node) + node.impurity * BASE) * _ALMOST
    while n_drawn < n_features and (n_drawn < wanted or node.gain < 0) and node.gain < enough:
        n_drawn, size, n_numeric = _draw_group(
            table, scratch, node, n_drawn, max(wanted, n_drawn + 1), most
        )
        if ruler is None:
            if fills and n_numeric:
                fill_group(sums, table, bag, scratch.group, node, signed(n_numeric))
            _try_every_cut(table, bag, sums, scratch, levels, settings, node, signed(size))
        elif size:
            try_at_random(table, bag, sums, scratch, levels, ruler, settings, node, signed(size))
    _put_back(scratch.undrawn, n_drawn)
    if node.gain >= 0:
        node.gain = max(node.gain - node.impurity * BASE, 0.0)
    return n_drawn
