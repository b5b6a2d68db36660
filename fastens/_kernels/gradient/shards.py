"""A thread's part of the work on one node: a shard of its rows, or a range of its columns."""

import numpy as np
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.gradient.division import (
    WORD,
    divide_bits,
    divide_list,
    list_bits,
    list_sides,
)
from fastens._kernels.gradient.histograms import (
    accumulate,
    carry_sums,
    sum_panel,
)
from fastens._kernels.gradient.search import search_feature
from fastens._kernels.gradient.state import (
    Growth,
    Scratch,
    State,
    Tables,
)
from fastens._kernels.tree.declare import inlined, pasted, routine


@pasted
def divide_shard(state: State, task: int) -> None:
    """Divide a shard of the latest split's node. With bits, neither child is listed yet."""
    rules, step, tables, stripes = state.rules, state.step, state.tables, state.bag.stripes[1]
    number, shards = state.trees.n_splits[step.tree] - 1, tables.shards[task]
    split, lefts = state.trees.splits[step.tree, number], state.scratch.codes[task]
    start, stop = shards[split.node, 0], shards[split.node, 1]
    column = state.rows.codes[split.feature]
    list_sides(split, lefts)
    if rules.by_bits:
        middle = stop
        for stripe in range(task, len(stripes) - 1, rules.n_shards):
            own, word = column[stripes[stripe] : stripes[stripe + 1]], stripes[stripe] // WORD
            left, right = tables.bits[split.leaf, word:], tables.bits[number + 1, word:]
            middle -= divide_bits(split, own, lefts, left, right)
    else:
        side, drawn = _side(rules, state.growth.nodes[split.node]), state.bag.rows[step.bag_start :]
        source, to = tables.order[side, start:stop], tables.order[1 - side, start:stop]
        middle = start + divide_list(column, drawn, lefts, source, to)
    shards[2 * number + 1, 0], shards[2 * number + 1, 1] = start, middle
    shards[2 * number + 2, 0], shards[2 * number + 2, 1] = middle, stop


@pasted
def sum_shard(state: State, task: int) -> None:
    """List a shard of the step's node if it has only bits, and sum it if threads share the rows."""
    rules, tables, stripes, number = (
        state.rules,
        state.tables,
        state.bag.stripes[1],
        state.step.node,
    )
    node, at = state.growth.nodes[number], tables.shards[task, number, 0]
    if rules.by_bits and number:  # This overwrites the list of an earlier node.
        bits, busy = tables.bits[node.leaf], state.scratch.cells[task, 1, 0]
        for stripe in range(task, len(stripes) - 1, rules.n_shards):
            start, stop = stripes[stripe] // WORD, -(-stripes[stripe + 1] // WORD)
            at += list_bits(bits, start, stop, busy, tables.order[0, at:])
    if rules.by_rows:
        for panel in range(len(tables.sheet)):
            cells = tables.cells[task, panel]
            sum_panel(tables, cells, panel, number, _side(rules, node), (task, task + 1))


@pasted
def _gather_shards(
    cells: NDArray, task: int, panel: int, plane: int, offset: int, size: int
) -> None:
    """Add the other shards' cells of a column to this task's."""
    own = cells[task, panel, plane, offset]
    for shard in range(len(cells)):
        part = cells[shard, panel, plane, offset]
        for cell in range(size if shard != task else 0):
            own[cell] += part[cell]


@routine
def search_columns(
    rules: np.record,
    units: np.record,
    step: np.record,
    tables: Tables,
    growth: Growth,
    scratch: Scratch,
    task: int,
) -> None:
    """Offer the best splits of a node and its sibling among a range of columns.

    The sibling's slot holds their parent's sums, from which the node's are taken.
    """
    node, n_columns = growth.nodes[step.node], tables.columns.shape[1] - 1
    sibling, n_sides = growth.nodes[max(step.sibling, 0)], 1 + (step.sibling >= 0)
    n_panels, _, width = tables.sheet.shape
    n_parts, part = (n_columns, 1) if rules.by_rows else (n_panels, width)
    first, stop = n_parts * task // rules.n_shards, n_parts * (task + 1) // rules.n_shards
    room, keys, offers = scratch.cells[task], scratch.floats[task, 0], growth.offers[task]
    running, rest = tables.running[node.slot], tables.running[sibling.slot]
    for side in range(2):
        offers[side].gain, offers[side].feature = -np.inf, -1
    first, stop = min(first * part, n_columns), min(stop * part, n_columns)
    panel, offset = divmod(first, width)
    fresh = step.node > 0 or step.n_carried == 0  # Or else the root follows from the last tree.
    if not fresh and first < stop:
        low = tables.places[tables.columns[0, first]]
        high = tables.places[tables.columns[0, stop] - 1]
        falls, end = tables.falls[1, : step.n_carried], high.first_sum + high.radix
        carry_sums(tables.running, falls, units.count_mask, low.first_sum, end)
    for column in range(first, stop):
        cells, size = tables.cells[task, panel * rules.by_rows], tables.columns[1, column]
        if fresh and not rules.by_rows and offset == 0:  # It is searched while it is in cache.
            shards = np.int64(0), rules.n_shards
            sum_panel(tables, cells, panel, step.node, _side(rules, node), shards)
        for plane in range(len(cells) * rules.by_rows * fresh):
            _gather_shards(tables.cells, task, panel, plane, offset, size)
        for at in range(tables.columns[0, column], tables.columns[0, column + 1]):
            place = tables.places[at]
            for plane in range(len(cells) * fresh):
                own, others, base = running[plane], rest[plane], place.first_sum
                accumulate(cells[plane, offset], size, place, own)
                for code in range(place.radix if n_sides == 2 else 0):
                    others[unsigned(base + code)] -= own[unsigned(base + code)]
            for side in range(n_sides):
                if growth.searched[side, at]:
                    search_feature(
                        rules, units, sibling if side else node, tables.features[place.feature],
                        rest if side else running, place.first_sum, room, keys, offers[side],
                    )  # fmt: skip
        panel, offset = (panel + 1, 0) if offset + 1 == width else (panel, offset + 1)


@inlined
def _side(rules: np.record, node: np.record) -> int:
    """The row of `order` that lists a node."""
    return 0 if rules.by_bits else node.depth & 1
