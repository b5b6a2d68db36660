"""The steps that threads share. A task is one thread's part: some stripes, a shard or columns."""

import numpy as np
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.gradient.histograms import (
    divide,
    fill_sheet,
    list_sides,
    pack_rows,
    sum_panel,
)
from fastens._kernels.gradient.leaves import (
    REPLAY_ROWS,
    add_to_leaves,
    find_leaves,
    weighted_quantile,
)
from fastens._kernels.gradient.losses import (
    add_sizes,
    differentiate,
    find_class_residuals,
    find_residuals,
    weighted_sum,
)
from fastens._kernels.gradient.search import search_feature
from fastens._kernels.gradient.state import (
    BLOCK,
    COUNT,
    HUBER,
    LOSS,
    MULTINOMIAL,
    VALUE,
    WEIGHT,
    Bag,
    Growth,
    Rows,
    Scratch,
    State,
    Tables,
    Trees,
)
from fastens._kernels.gradient.team import (
    ANNOUNCED,
    DISMISSED,
    FINISHED,
    add,
    await_change,
    claim,
    put,
)
from fastens._kernels.random import random_bits
from fastens._kernels.tree.declare import inlined, pasted, routine

# The first three use every thread, and the rest one for each shard.
ASSESS, LOCATE, FIND_QUANTILES, FILL_SHEET, PACK, DIVIDE, SUM_SHARD, SEARCH = range(8)
LEADER = 0


@inlined
def _weights(step: np.record, weights: NDArray, floats: NDArray, start: int, stop: int) -> NDArray:
    """Those of a block of positions."""
    if len(weights):
        return weights[step.bag_start + start : step.bag_start + stop]
    return floats[-1, : stop - start]


@pasted
def _move_scores(trees: Trees, first_tree: int, rows: Rows, start: int, stop: int) -> None:
    for output in range(len(rows.scores)):
        values, leaves = trees.leaves[first_tree + output], rows.leaves[output, start:stop]
        scores = rows.scores[output, start:stop]
        for i in range(len(scores)):
            scores[i] += values[leaves[i], VALUE]


@routine
def _assess(
    rules: np.record, step: np.record, rows: Rows, bag: Bag, trees: Trees, floats: NDArray, at: int
) -> None:
    """Add the pending trees to a stripe's scores, then find its residuals, loss and sizes."""
    sums, drawn, end = bag.sums[at], bag.rows[step.bag_start :], bag.stripes[1, at + 1]
    sums[:] = 0.0
    moved = bag.stripes[0, at] if step.pending_tree >= 0 else bag.stripes[0, at + 1]
    for start in range(bag.stripes[1, at], end + 1, BLOCK):
        stop = min(start + BLOCK, end)
        # Moving the scores just ahead of their use reads them from memory once.
        needed = bag.stripes[0, at + 1] if rules.bagged else stop
        if moved < needed:
            _move_scores(trees, step.pending_tree, rows, moved, needed)
            moved = needed
        for position in range(start, stop if rules.bagged else start):
            bag.y[position] = rows.y[drawn[position]]
            for output in range(len(rows.scores)):
                bag.scores[output, position] = rows.scores[output, drawn[position]]
        y, weights = bag.y[start:stop], _weights(step, bag.weights, floats, start, stop)
        if rules.loss == MULTINOMIAL:
            find_class_residuals(y, bag.scores, bag.residuals, start, floats[0], floats[1])
        else:
            find_residuals(rules, y, bag.scores[0, start:], bag.residuals[0, start:], floats[0])
        loss, weight = weighted_sum(floats[0], weights)
        sums[0, LOSS] += loss
        sums[0, WEIGHT] += weight
        for output in range(0 if rules.follows else len(sums)):
            residuals = bag.residuals[output, start:]
            differentiate(rules, step.huber_width, y, residuals, weights, floats)
            add_sizes(floats, stop - start, sums[output])


@inlined
def _differentiate_block(
    rules: np.record, step: np.record, bag: Bag, floats: NDArray, start: int, stop: int
) -> NDArray:
    """Put the derivatives of the current output in `floats`, and return the weights."""
    weights = _weights(step, bag.weights, floats, start, stop)
    residuals = bag.residuals[step.output, start:]
    differentiate(rules, step.huber_width, bag.y[start:stop], residuals, weights, floats)
    return weights


@pasted
def _locate(state: State, task: int, stripe: int) -> None:
    """Find the leaf of each row of a stripe, and sum the bag's rows by leaf."""
    rules, step, rows, bag = state.rules, state.step, state.rows, state.bag
    trees, scratch = state.trees, state.scratch
    leaves, floats, end = rows.leaves[step.output], scratch.floats[task], bag.stripes[0, stripe + 1]
    for start in range(bag.stripes[0, stripe], end, REPLAY_ROWS):
        out = leaves[start : min(start + REPLAY_ROWS, end)]
        find_leaves(trees, step.tree, rows.codes, start, out, scratch.codes[task])
    if not rules.follows:
        sums, end = bag.leaf_sums[stripe], bag.stripes[1, stripe + 1]
        sums[: trees.n_splits[step.tree] + 1] = 0.0
        for start in range(bag.stripes[1, stripe], end, BLOCK):
            weights = _differentiate_block(rules, step, bag, floats, start, min(start + BLOCK, end))
            own, drawn = leaves[0 if rules.bagged else start :], bag.rows[step.bag_start + start :]
            add_to_leaves(own, drawn, floats, weights, sums)


@routine
def _find_quantiles(
    rules: np.record, step: np.record, leaves: NDArray, bag: Bag, table: NDArray, task: int
) -> None:
    """Give a range of leaves their residuals' quantile as value, or Huber's step from a median."""
    n, offset, first, stop = step.bag_stop - step.bag_start, 0, len(table), 0
    values, weights, ends = bag.by_leaf[0], bag.by_leaf[1], bag.leaf_sums[0]
    for leaf in range(len(table)):
        count = int(table[leaf, COUNT])
        if (offset + count // 2) * rules.n_threads // n == task:
            first, stop, ends[leaf, COUNT] = min(first, leaf), leaf + 1, offset
        offset += count
    for position in range(n):
        drawn = step.bag_start + position
        leaf = leaves[bag.rows[drawn] if rules.bagged else position]
        if first <= leaf < stop:
            at = unsigned(ends[leaf, COUNT])
            values[at] = bag.residuals[0, position]
            weights[at] = bag.weights[drawn] if len(bag.weights) else 1.0
            ends[leaf, COUNT] += 1
    for leaf in range(first, stop):
        end = int(ends[leaf, COUNT])
        start, width = end - int(table[leaf, COUNT]), step.huber_width
        quantile = 0.5 if rules.loss == HUBER else rules.quantile
        value = weighted_quantile(values[start:end], weights[start:end], quantile)
        correction = 0.0
        for i in range(start, end if rules.loss == HUBER else start):
            correction += weights[i] * min(max(values[i] - value, -width), width)
        weight = table[leaf, WEIGHT]
        table[leaf, VALUE] = (value * weight + correction) / (weight + rules.l2)


@pasted
def _pack(state: State, task: int) -> None:
    """Make a shard of the root from every so-manieth stripe, which evens out trends in the rows."""
    bag, tables, floats = state.bag, state.tables, state.scratch.floats[task]
    order = tables.order[0, tables.shards[task, 0, 0] :]
    for stripe in range(task, len(bag.sums), state.rules.n_shards):
        end = bag.stripes[1, stripe + 1]
        for start in range(bag.stripes[1, stripe], end, BLOCK):
            n = min(BLOCK, end - start)
            _differentiate_block(state.rules, state.step, bag, floats, start, start + n)
            pack_rows(state.units, floats, tables.packed, start, n)
            for i in range(n):
                order[i] = start + i
            order = order[n:]


@pasted
def _divide(state: State, task: int) -> None:
    """Divide a shard of the latest split's node between its children."""
    step, tables, lefts = state.step, state.tables, state.scratch.codes[task]
    number, shards = state.trees.n_splits[step.tree] - 1, tables.shards[task]
    split = state.trees.splits[step.tree, number]
    start, stop, depth = shards[split.node, 0], shards[split.node, 1], state.growth.nodes[split.node].depth
    source, to = tables.order[depth & 1, start:stop], tables.order[1 - (depth & 1), start:stop]
    list_sides(split, lefts)
    drawn = state.bag.rows[step.bag_start :]
    middle = start + divide(state.rows.codes[split.feature], drawn, lefts, source, to)
    shards[2 * number + 1, 0], shards[2 * number + 1, 1] = start, middle
    shards[2 * number + 2, 0], shards[2 * number + 2, 1] = middle, stop


@pasted
def _complete_column(tables: Tables, by_rows: bool, slots: tuple[int, int], column: int) -> None:
    """Add up the shards' histograms of a node, and take them from its parent's for its sibling."""
    size = tables.columns[1, column]
    for plane in range(tables.cells.shape[1]):
        own = tables.cells[slots[0], plane, column]
        for shard in range(len(tables.shard_cells) if by_rows else 0):
            part = tables.shard_cells[shard, plane, column]
            for cell in range(size):
                own[cell] = part[cell] + (own[cell] if shard else 0)
        if slots[1] >= 0:
            rest = tables.cells[slots[1], plane, column]
            for cell in range(size):
                rest[cell] -= own[cell]


@routine
def _search(
    rules: np.record,
    units: np.record,
    step: np.record,
    tables: Tables,
    growth: Growth,
    scratch: Scratch,
    task: int,
) -> None:
    """Offer the best splits of a node and its sibling among a range of columns."""
    node, n_columns = growth.nodes[step.node], tables.columns.shape[1] - 1
    n_panels, _, width = tables.sheet.shape
    slots = node.slot, growth.nodes[step.sibling].slot if step.sibling >= 0 else -1
    n_parts, part = (n_columns, 1) if rules.by_rows else (n_panels, width)
    first, stop = n_parts * task // rules.n_shards, n_parts * (task + 1) // rules.n_shards
    room, keys = scratch.cells[task], scratch.floats[task, 0]
    for side in range(2):
        growth.offers[task, side].gain, growth.offers[task, side].feature = -np.inf, -1
    for column in range(first * part, min(stop * part, n_columns)):
        if not rules.by_rows and column % width == 0:  # A panel is searched while it is in cache.
            cells, shards = tables.cells[node.slot], (0, rules.n_shards)
            sum_panel(tables, cells, column // width, step.node, node.depth, shards)
        _complete_column(tables, rules.by_rows, slots, column)
        size = tables.columns[1, column]
        for side in range(1 + (step.sibling >= 0)):
            number = step.sibling if side else step.node
            seed = np.int64(random_bits(step.seed, 2 * number))
            for at in range(tables.columns[0, column], tables.columns[0, column + 1]):
                if growth.searched[side, at]:
                    place = tables.places[at]
                    search_feature(
                        rules, units, growth.nodes[number], tables.features[place.feature], place,
                        tables.cells[slots[side]], column, size, seed, room, keys,
                        growth.offers[task, side],
                    )  # fmt: skip


@pasted
def _perform(state: State, task: int) -> None:
    rules, step, bag, tables, kind = state.rules, state.step, state.bag, state.tables, state.step.kind
    if kind == SEARCH:
        _search(rules, state.units, step, tables, state.growth, state.scratch, task)
    elif kind == DIVIDE:
        _divide(state, task)
    elif kind == SUM_SHARD:
        depth = state.growth.nodes[step.node].depth
        for panel in range(len(tables.sheet)):
            sum_panel(tables, tables.shard_cells[task], panel, step.node, depth, (task, task + 1))
    elif kind == PACK:
        _pack(state, task)
    elif kind == FIND_QUANTILES:
        table = state.trees.leaves[step.tree, : state.trees.n_splits[step.tree] + 1]
        _find_quantiles(rules, step, state.rows.leaves[0], bag, table, task)
    else:
        for stripe in range(task, len(bag.sums), _n_tasks(rules, kind)):
            if kind == ASSESS:
                _assess(rules, step, state.rows, bag, state.trees, state.scratch.floats[task], stripe)
            elif kind == LOCATE:
                _locate(state, task, stripe)
            else:
                drawn, end = bag.rows[step.bag_start :], bag.stripes[1, stripe + 1]
                for start in range(bag.stripes[1, stripe], end, BLOCK):
                    stop, room = min(start + BLOCK, end), state.scratch.codes[task]
                    fill_sheet(tables, state.rows.codes, drawn, start, stop, room)


@inlined
def _n_tasks(rules: np.record, kind: int) -> int:
    return rules.n_threads if kind <= FIND_QUANTILES else rules.n_shards


@routine
def take_part(state: State, kind: int, member: int) -> None:
    """As the leader, see one step of this kind done. As a helper, serve until dismissed."""
    signals, n_tasks, number = state.signals, 1, 0
    if member == LEADER:
        state.step.kind, n_tasks = kind, _n_tasks(state.rules, kind)
        if n_tasks > 1:
            number = add(signals, ANNOUNCED, 1) + 1
    task = member
    while member != LEADER or task < n_tasks:
        if member != LEADER and (number := await_change(signals, ANNOUNCED, number)) == DISMISSED:
            return
        if task == LEADER or claim(signals, task, number):
            _perform(state, task)
            if task != LEADER:
                add(signals, FINISHED, 1)
        task += member == LEADER
    finished = -1
    while n_tasks > 1 and finished < number * (n_tasks - 1):
        finished = await_change(signals, FINISHED, finished)


@inlined
def dismiss_helpers(signals: NDArray) -> None:
    put(signals, ANNOUNCED, DISMISSED)
