"""Proposes an extra tree's cuts: one a feature, uniform between the node's extreme values."""

from typing import Any

from numpy import uint64 as unsigned

from fastens._kernels.random import random_below, random_unit
from fastens._kernels.tree.codes import N_STEPS, TOP_CODE, Ruler, cut_at, value_between
from fastens._kernels.tree.columns import column_of, note_constant
from fastens._kernels.tree.cut_vectors import (
    BELOW,
    CUT_LANES,
    HIGH,
    LAST,
    LEAST,
    SKIP,
    gather_codes,
)
from fastens._kernels.tree.declare import inlined, pasted, signed
from fastens._kernels.tree.judge import choose, improves, make_judge
from fastens._kernels.tree.layout import DRAW_CUT, DRAW_SIDE, Bag, Levels, Scratch, Table
from fastens._kernels.tree.levels import CONSTANT, order_levels
from fastens._kernels.tree.sums import score_cut, sum_cuts


@pasted
def _rank_lane(levels: Levels, scratch: Scratch, node: Any, lane: int, top: int) -> None:
    """Replace a lane's levels with their ranks, which run up to `top`."""
    for j in range(node.stop - node.start):
        scratch.gathered[j, lane] = levels.ranked[unsigned(node.start + j)]
    marks = scratch.marks
    marks[LEAST, lane], marks[BELOW, lane], marks[HIGH, lane] = N_STEPS, N_STEPS - 1, top


@pasted
def _draw_cuts(table: Table, scratch: Scratch, ruler: Ruler, node: Any, size: int) -> None:
    """Mark each lane's cut. Missing values go to a random side, or alone if the numbers are equal.

    In two short loops, the CPU works on more lanes at once.
    """
    marks, thresholds = scratch.marks, scratch.thresholds
    for lane in range(size):
        feature = signed(scratch.group[lane])
        low, high = signed(marks[BELOW, lane]) + 1, signed(marks[HIGH, lane])
        share = random_unit(node.seed, DRAW_CUT + feature)
        if low < high and not table.features[unsigned(feature)].n_levels:
            thresholds[lane] = value_between(ruler, feature, low, high, share)
        else:
            thresholds[lane] = share * (high - low)
    for lane in range(size):
        feature = signed(scratch.group[lane])
        low, high = signed(marks[BELOW, lane]) + 1, signed(marks[HIGH, lane])
        cut, skip = TOP_CODE, 1
        if low < high:
            if marks[LEAST, lane] == 0:
                skip = random_below(node.seed, DRAW_SIDE + feature, signed(2))
            if table.features[unsigned(feature)].n_levels:
                cut = low + signed(thresholds[lane])
            else:
                cut = cut_at(ruler, feature, thresholds[lane], low, high)
        marks[SKIP, lane], marks[LAST, lane] = skip, cut - skip


@inlined
def try_at_random(
    table: Table,
    bag: Bag,
    sums: Any,
    scratch: Scratch,
    levels: Levels | None,
    ruler: Ruler,
    settings: Any,
    node: Any,
    size: int,
) -> None:
    """Improve the node's split from the `size` features of the group, which each have a lane."""
    group, marks, last = scratch.group, scratch.marks, size - 1
    for lane in range(CUT_LANES):
        scratch.starts[lane] = group[unsigned(min(lane, last))] * node.stride
    codes, rows = column_of(table, node, 0), bag.rows[node.start : node.stop]
    gather_codes(codes, scratch.starts, rows, scratch.gathered, marks)
    last_trust, feature = 1.0, table.features[group[last]]
    if levels is not None and feature.n_levels:  # Only a group's last feature can be categorical.
        column = column_of(table, node, signed(group[last]))
        last_trust, top = order_levels(levels, sums, column, bag, settings, node, feature)
        if last_trust > 0:
            _rank_lane(levels, scratch, node, last, top)
    _draw_cuts(table, scratch, ruler, node, size)
    sum_cuts(sums, scratch, bag, settings, node)
    for lane in range(size):
        number, trust = signed(group[lane]), last_trust if lane == last else 1.0
        if marks[LEAST, lane] == marks[HIGH, lane] or trust == CONSTANT:
            note_constant(scratch, settings, node, number)
        elif trust > 0:
            judge = make_judge(settings, node, table.features[unsigned(number)].direction, trust)
            if improves(node, score_cut(sums, settings, node, judge, lane)):
                skip = signed(marks[SKIP, lane])
                cut = signed(marks[LAST, lane]) + skip
                choose(node, number, cut, cut + 1, marks[LEAST, lane] == 0, skip == 0)
