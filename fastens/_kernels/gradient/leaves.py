"""Finds each row's leaf in a grown tree, and gives the leaves their values."""

import numpy as np
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.gradient.division import divide_marks, goes_left
from fastens._kernels.gradient.state import (
    COUNT,
    CURVATURE,
    N_CODES,
    PULL,
    VALUE,
    Growth,
    Trees,
)
from fastens._kernels.tree.declare import routine, signed
from fastens._kernels.tree.vectors import add_to_cell

LOCATED_ROWS = 4096  # At once.


@routine
def find_leaves(
    trees: Trees, tree: int, codes: NDArray, start: int, out: NDArray, room: NDArray
) -> None:
    """The leaves of up to `LOCATED_ROWS` rows from `start` on.

    While a leaf's number fits a byte, making every split in turn on all the rows vectorises, and
    beats following each row down.
    """
    splits, links, n = trees.splits[tree], trees.links[tree], len(out)
    if trees.n_splits[tree] >= N_CODES:
        for i in range(n):
            link = np.int64(links[0])
            while link >= 0:
                split = splits[link]
                link = links[2 * link + 2 - goes_left(split, codes[split.feature, start + i])]
            out[i] = ~link
        return
    leaves = room[:n]
    for i in range(n):
        leaves[i] = 0
    for number in range(trees.n_splits[tree]):
        split = splits[number]
        divide_marks(split, codes[split.feature, start:], leaves, np.uint8(number + 1))
    for i in range(n):
        out[i] = leaves[i]


@routine
def add_to_leaves(
    rules: np.record,
    leaves: NDArray,
    pulls: NDArray,
    curvatures: NDArray,
    weights: NDArray,
    sums: NDArray,
) -> None:
    """Add a block of rows to those of their leaves' sums that `n_sums` says are not just counts.

    Neighbours use different copies of the sums, so that they need not wait for each other.
    """
    row, copies = sums.shape[1], sums.shape[1] - 4
    if rules.n_sums == 1:
        for i in range(len(weights)):
            sums[leaves[i], unsigned(4 * i & copies)] += pulls[i]
    elif rules.n_sums == 2:
        for i in range(len(weights)):
            add_to_cell(
                sums, np.int64(leaves[i]) * row + (4 * i & copies), (pulls[i], curvatures[i])
            )
    else:
        for i in range(len(weights)):
            terms = pulls[i], curvatures[i], weights[i], 1.0
            add_to_cell(sums, np.int64(leaves[i]) * row + (4 * i & copies), terms)


@routine
def weighted_quantile(values: NDArray, weights: NDArray, quantile: float) -> float:
    """The least value with that share of the weight at or below it. Both arrays are reordered."""
    wanted = 0.0
    for i in range(len(weights)):
        wanted += weights[i]
    wanted *= quantile
    start, stop, pivot, draw = 0, len(values), 0.0, unsigned(1)
    while start < stop:
        draw = draw * unsigned(6364136223846793005) + unsigned(1442695040888963407)
        pivot = values[start + np.int64(draw >> unsigned(33)) % (stop - start)]
        # The first pass moves smaller values to the front, and the second those that are equal.
        for equal_too in (False, True):
            front, moved = unsigned(start), 0.0
            for i in range(unsigned(start), unsigned(stop)):
                value, weight = values[i], weights[i]
                moves = not value > pivot if equal_too else value < pivot
                values[i], weights[i] = values[front], weights[front]
                values[front], weights[front] = value, weight
                front += unsigned(moves)
                moved += weight * moves
            if moved >= wanted and signed(front) > start:
                if equal_too:
                    return pivot
                stop = signed(front)
                break
            start, wanted = signed(front), wanted - moved
    return pivot


@routine
def total_nodes(rules: np.record, trees: Trees, tree: int, sums: NDArray, growth: Growth) -> None:
    """Total the stripes' sums for every node. Set the splits' gains, and Newton's leaf values."""
    links, leaves, l2, totals = trees.links[tree], trees.leaves[tree], rules.l2, growth.totals
    for node in range(2 * trees.n_splits[tree], -1, -1):
        link = links[node]
        for column in range(COUNT + 1):
            if link >= 0:
                total = totals[2 * link + 1, column] + totals[2 * link + 2, column]
            elif column >= rules.n_sums:
                leaves[~link, column] = total = float(growth.nodes[node].n_rows)
            else:
                total = 0.0
                for stripe in range(len(sums)):
                    for copy in range(column, sums.shape[2], 4):
                        total += sums[stripe, ~link, copy]
                leaves[~link, column] = total
            totals[node, column] = total
        if link < 0:
            step = _newton_step(totals, node, l2)
            leaves[~link, VALUE] = min(max(step, -rules.max_step), rules.max_step)
        else:
            gain = -totals[node, PULL] * _newton_step(totals, node, l2)
            for child in range(2 * link + 1, 2 * link + 3):
                gain += totals[child, PULL] * _newton_step(totals, child, l2)
            trees.splits[tree, link].gain = max(gain, 0.0)


@routine
def _newton_step(totals: NDArray, node: int, l2: float) -> float:
    curvature = totals[node, CURVATURE] + l2
    return totals[node, PULL] / curvature if curvature > 0 else 0.0


@routine
def enforce_directions(trees: Trees, tree: int, growth: Growth, directions: NDArray) -> None:
    """Clip the leaf values, so that a value between its sides parts each constrained split.

    The search did so in its own units, but quantiles and exact sums have since moved the values.
    """
    links, leaves, nodes, totals = (
        trees.links[tree],
        trees.leaves[tree],
        growth.nodes,
        growth.totals,
    )
    n_nodes = 2 * trees.n_splits[tree] + 1
    for node in range(n_nodes - 1, -1, -1):
        link = links[node]
        if link < 0:
            totals[node, VALUE] = leaves[~link, VALUE]
        else:
            left, right = totals[2 * link + 1], totals[2 * link + 2]
            share = left[CURVATURE] / totals[node, CURVATURE] if left[CURVATURE] > 0 else 0.0
            totals[node, VALUE] = share * left[VALUE] + (1 - share) * right[VALUE]
    for node in range(n_nodes):
        link, low, high = links[node], nodes[node].lowest, nodes[node].highest
        if link < 0:
            leaves[~link, VALUE] = min(max(leaves[~link, VALUE], low), high)
        else:
            middle = 0.0
            for child in range(2 * link + 1, 2 * link + 3):
                middle += min(max(totals[child, VALUE], low), high) / 2
            direction = directions[trees.splits[tree, link].feature]
            bound_children(nodes, node, 2 * link + 1, direction, middle)


@routine
def bound_children(nodes: NDArray, parent: int, left: int, direction: int, middle: float) -> None:
    """Give the children their parent's bounds, parted at `middle` if the split has a direction."""
    for child in range(left, left + 2):
        nodes[child].lowest, nodes[child].highest = nodes[parent].lowest, nodes[parent].highest
    if direction:
        nodes[left + (direction < 0)].highest = nodes[left + (direction > 0)].lowest = middle
