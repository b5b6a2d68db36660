"""The steps that threads share. A task is one thread's part: some stripes, a shard or columns."""

import numpy as np
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.gradient.division import (
    WORD,
    divide_bits,
    divide_list,
    list_bits,
    list_sides,
    number_bits,
)
from fastens._kernels.gradient.histograms import (
    accumulate,
    carry_sums,
    fill_sheet,
    pack_rows,
    sum_panel,
)
from fastens._kernels.gradient.leaves import (
    LOCATED_ROWS,
    add_to_leaves,
    find_leaves,
    weighted_quantile,
)
from fastens._kernels.gradient.losses import (
    add_sizes,
    differentiate,
    find_class_residuals,
    find_residuals,
    take_logarithms,
    weighted_sum,
)
from fastens._kernels.gradient.search import search_feature
from fastens._kernels.gradient.state import (
    BINOMIAL,
    BLOCK,
    COUNT,
    CURVATURE,
    HUBER,
    LOSS,
    MULTINOMIAL,
    PULL,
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
from fastens._kernels.tree.declare import inlined, pasted, routine

# The first three use every thread, and the rest one for each shard. These are NumPy integers,
# since Numba compiles a function anew for each Python integer that it is called with.
ASSESS, LOCATE, FIND_QUANTILES, FILL_SHEET, PACK, DIVIDE, SUM_SHARD, SEARCH = np.arange(8)
LEADER = np.int64(0)


@pasted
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
        terms, loss = floats[0, : len(y)], 0.0
        if rules.loss == MULTINOMIAL:
            find_class_residuals(y, bag.scores, bag.residuals, start, floats[1], terms)
            loss = weighted_sum(floats[1], weights)[0]
        else:
            find_residuals(rules, y, bag.scores[0, start:], bag.residuals[0, start:], terms)
        if rules.loss in (BINOMIAL, MULTINOMIAL):
            take_logarithms(terms, len(bag.weights) == 0)
        rest, weight = weighted_sum(terms, weights)
        sums[0, LOSS] += loss + rest
        sums[0, WEIGHT] += weight
        for output in range(0 if rules.follows else len(sums)):
            pulls, n_curvatures = bag.residuals[output, start:stop], 0
            if not rules.plain:
                differentiate(rules, step.huber_width, y, pulls, weights, floats)
                pulls, n_curvatures = floats[PULL, : len(y)], len(y)
            add_sizes(pulls, floats[CURVATURE, :n_curvatures], sums[output])


@routine
def _differentiate_block(
    rules: np.record, step: np.record, bag: Bag, floats: NDArray, start: int, stop: int
) -> None:
    """Put the derivatives of the current output in `floats`."""
    weights = _weights(step, bag.weights, floats, start, stop)
    residuals = bag.residuals[step.output, start:]
    differentiate(rules, step.huber_width, bag.y[start:stop], residuals, weights, floats)


@routine
def _locate(
    rules: np.record, step: np.record, rows: Rows, bag: Bag, bits: NDArray, trees: Trees,
    scratch: Scratch, task: int, stripe: int,
) -> None:  # fmt: skip
    """Find the leaf of each row of a stripe, and sum the bag's rows by leaf."""
    leaves, floats, end = rows.leaves[step.output], scratch.floats[task], bag.stripes[0, stripe + 1]
    n_leaves, marks = trees.n_splits[step.tree] + 1, scratch.codes[task]
    for start in range(bag.stripes[0, stripe], end, LOCATED_ROWS):
        out = leaves[start : min(start + LOCATED_ROWS, end)]
        if rules.by_bits:
            n_words, digit = -(-len(out) // WORD), scratch.cells[task, 1, 0]
            number_bits(bits[:n_leaves], start // WORD, n_words, digit, marks)
            for i in range(len(out)):
                out[i] = marks[i]
        else:
            find_leaves(trees, step.tree, rows.codes, start, out, marks)
    if rules.follows:
        return
    sums, end = bag.leaf_sums[stripe], bag.stripes[1, stripe + 1]
    sums[:n_leaves] = 0.0
    for start in range(bag.stripes[1, stripe], end, BLOCK):
        stop, own = min(start + BLOCK, end), leaves[start:]
        pulls, curvatures = bag.residuals[0, start:], floats[CURVATURE]
        if not rules.plain:
            _differentiate_block(rules, step, bag, floats, start, stop)
            pulls = floats[PULL]
        if rules.bagged:
            own, drawn = scratch.leaves[task], bag.rows[step.bag_start + start :]
            for i in range(stop - start):
                own[i] = leaves[unsigned(drawn[i])]
        weights = _weights(step, bag.weights, floats, start, stop)
        add_to_leaves(rules, own, pulls, curvatures, weights, sums)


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


@routine
def _pack(
    rules: np.record, units: np.record, step: np.record, leaves: NDArray, bag: Bag,
    tables: Tables, floats: NDArray, task: int,
) -> None:  # fmt: skip
    """Make a shard of the root from evenly spaced stripes, which evens out trends in the rows."""
    order, falls = tables.order[0, tables.shards[task, 0, 0] :], tables.falls[0]
    for stripe in range(task, len(bag.sums), rules.n_shards):
        first, end = bag.stripes[1, stripe], bag.stripes[1, stripe + 1]
        if rules.by_bits:
            tables.bits[0, first // WORD : end // WORD] = -1
            if end % WORD:
                tables.bits[0, end // WORD] = (1 << end % WORD) - 1
        if step.n_carried:
            packed = tables.packed[0]
            for i in range(unsigned(first), unsigned(end)):
                packed[i] -= falls[leaves[i]]
            continue
        for start in range(first, end, BLOCK):
            n = min(BLOCK, end - start)
            _differentiate_block(rules, step, bag, floats, start, start + n)
            pack_rows(units, floats[PULL, :n], floats[CURVATURE], tables.packed, start)
            for i in range(n):
                order[i] = start + i
            order = order[n:]


@routine
def _divide(
    rules: np.record, split: np.record, number: int, side: int, column: NDArray, drawn: NDArray,
    stripes: NDArray, tables: Tables, lefts: NDArray, task: int,
) -> None:  # fmt: skip
    """Divide a shard of a split's node between its children. With bits, neither is listed yet."""
    shards = tables.shards[task]
    start, stop = shards[split.node, 0], shards[split.node, 1]
    list_sides(split, lefts)
    if rules.by_bits:
        middle = stop
        for stripe in range(task, len(stripes) - 1, rules.n_shards):
            own, word = column[stripes[stripe] : stripes[stripe + 1]], stripes[stripe] // WORD
            left, right = tables.bits[split.leaf, word:], tables.bits[number + 1, word:]
            middle -= divide_bits(split, own, lefts, left, right)
    else:
        source, to = tables.order[side, start:stop], tables.order[1 - side, start:stop]
        middle = start + divide_list(column, drawn, lefts, source, to)
    shards[2 * number + 1, 0], shards[2 * number + 1, 1] = start, middle
    shards[2 * number + 2, 0], shards[2 * number + 2, 1] = middle, stop


@pasted
def _list_shard(state: State, task: int) -> None:
    """List a shard's rows of the step's node. The list of the node before is no longer needed."""
    tables, stripes, number = state.tables, state.bag.stripes[1], state.step.node
    at, bits = tables.shards[task, number, 0], tables.bits[state.growth.nodes[number].leaf]
    for stripe in range(task, len(stripes) - 1, state.rules.n_shards):
        start, stop = stripes[stripe] // WORD, -(-stripes[stripe + 1] // WORD)
        at += list_bits(bits, start, stop, state.scratch.cells[task, 1, 0], tables.order[0, at:])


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
def _search(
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
    sums = step.node > 0 or step.n_carried == 0
    if not sums and first < stop:
        low, high = (
            tables.places[tables.columns[0, first]],
            tables.places[tables.columns[0, stop] - 1],
        )
        falls, end = tables.falls[1, : step.n_carried], high.base + high.radix
        carry_sums(tables.running, falls, units.count_mask, low.base, end)
    for column in range(first, stop):
        cells, size = tables.cells[task, panel * rules.by_rows], tables.columns[1, column]
        if sums and not rules.by_rows and offset == 0:  # A panel is searched while it is in cache.
            shards = np.int64(0), rules.n_shards
            sum_panel(tables, cells, panel, step.node, _side(rules, node), shards)
        for plane in range(len(cells) * rules.by_rows * sums):
            _gather_shards(tables.cells, task, panel, plane, offset, size)
        for at in range(tables.columns[0, column], tables.columns[0, column + 1]):
            place = tables.places[at]
            for plane in range(len(cells) * sums):
                own, others, base = running[plane], rest[plane], place.base
                accumulate(cells[plane, offset], size, place, own)
                for code in range(place.radix if n_sides == 2 else 0):
                    others[unsigned(base + code)] -= own[unsigned(base + code)]
            for side in range(n_sides):
                if growth.searched[side, at]:
                    search_feature(
                        rules, units, sibling if side else node, tables.features[place.feature],
                        rest if side else running, place.base, room, keys, offers[side],
                    )  # fmt: skip
        panel, offset = (panel + 1, 0) if offset + 1 == width else (panel, offset + 1)


@inlined
def _side(rules: np.record, node: np.record) -> int:
    """The row of `order` that lists a node."""
    return 0 if rules.by_bits else node.depth & 1


@pasted
def _perform(state: State, task: int) -> None:
    rules, step, bag, tables, kind = (
        state.rules,
        state.step,
        state.bag,
        state.tables,
        state.step.kind,
    )
    if kind == SEARCH:
        _search(rules, state.units, step, tables, state.growth, state.scratch, task)
    elif kind == DIVIDE:
        number = state.trees.n_splits[step.tree] - 1
        split = state.trees.splits[step.tree, number]
        side, column = _side(rules, state.growth.nodes[split.node]), state.rows.codes[split.feature]
        drawn, lefts = bag.rows[step.bag_start :], state.scratch.codes[task]
        _divide(rules, split, number, side, column, drawn, bag.stripes[1], tables, lefts, task)
    elif kind == SUM_SHARD:
        if rules.by_bits and step.node:
            _list_shard(state, task)
        side, shards = _side(rules, state.growth.nodes[step.node]), (task, task + 1)
        for panel in range(len(tables.sheet) * rules.by_rows):
            sum_panel(tables, tables.cells[task, panel], panel, step.node, side, shards)
    elif kind == PACK:
        floats = state.scratch.floats[task]
        _pack(rules, state.units, step, state.rows.leaves[0], bag, tables, floats, task)
    elif kind == FIND_QUANTILES:
        table = state.trees.leaves[step.tree, : state.trees.n_splits[step.tree] + 1]
        _find_quantiles(rules, step, state.rows.leaves[0], bag, table, task)
    else:
        for stripe in range(task, len(bag.sums), _n_tasks(rules, kind)):
            if kind == ASSESS:
                _assess(
                    rules, step, state.rows, bag, state.trees, state.scratch.floats[task], stripe
                )
            elif kind == LOCATE:
                _locate(
                    rules,
                    step,
                    state.rows,
                    bag,
                    tables.bits,
                    state.trees,
                    state.scratch,
                    task,
                    stripe,
                )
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
        if member != LEADER:
            number = await_change(signals, ANNOUNCED, number)
            if number == DISMISSED:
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
