"""A thread's part of the passes over all the rows, which come before and after each tree."""

import numpy as np
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.gradient.division import (
    WORD,
    number_bits,
)
from fastens._kernels.gradient.histograms import (
    fill_sheet,
    pack_rows,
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
    Rows,
    Scratch,
    State,
    Tables,
    Trees,
)
from fastens._kernels.tree.declare import pasted, routine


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
def assess(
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
def locate(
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
def find_quantiles(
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
def pack_shard(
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


@pasted
def fill_stripe(state: State, task: int, stripe: int) -> None:
    """Copy the codes of a stripe of the bag to the sheet."""
    drawn, bounds = state.bag.rows[state.step.bag_start :], state.bag.stripes[1]
    for start in range(bounds[stripe], bounds[stripe + 1], BLOCK):
        stop = min(start + BLOCK, bounds[stripe + 1])
        fill_sheet(state.tables, state.rows.codes, drawn, start, stop, state.scratch.codes[task])
