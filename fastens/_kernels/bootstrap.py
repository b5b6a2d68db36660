"""The sequential bootstrap, exactly, by rejection.

Label j has weight mean(1 / (1 + c)) over its bars, where c counts the draws on a bar. Counts
only grow, so a snapshot of them bounds every later weight. A proposal is a label and one of its
segments, chosen by the snapshot; it is accepted with the segment's current mass over its
snapshot mass.

A snapshot is `prefix`, the running sum of the segments' masses, `coarse`, a sample of it that
stays in cache, and `alias`, Walker's table of the labels. Masses are width * scale / (1 + c)
rounded up to integers: their sums are exact on any timeline, and the acceptance test undoes the
rounding. Current counts live in `tree`, a Fenwick tree of their differences, or with `flat` a
plain array of them. Segment s is the bars from edges[s] up to edges[s + 1], and label j covers
the segments from bounds[j, 0] up to bounds[j, 1]. Where many rows share a span, as in a panel,
one label stands for all of them.
"""

import numpy as np
from numba import boolean, float64, int32, int64, uint32, uint64
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, reads, subroutine, writes
from fastens._kernels.prefetch import prefetch
from fastens._kernels.random import random_below, random_bits, random_unit

Integers = NDArray[np.int64]
Pairs = NDArray[np.uint32]
Tree = NDArray[np.int32]

COARSE_STEP = 16
_BATCH = 128  # Proposals are made in batches so that their cache misses overlap.
_LABEL, _LOW, _HIGH, _SEGMENT, _SIZE, _VALUE = range(6)  # A batch's rows.
_ONE = np.uint64(1)


@subroutine(inline="always")
def _add_draw(tree: Tree, flat: bool, low: int, high: int, step: int) -> None:
    """Add `step` to segments `low` up to `high`. The two paths cancel from where they meet."""
    if flat:
        for segment in range(uint64(low), uint64(high)):
            tree[segment] += int32(step)
        return
    up, down, size = int64(low) + 1, int64(high) + 1, len(tree)
    while up < down and up < size:
        tree[uint64(up)] += step
        up += up & -up
    while down < up and down < size:
        tree[uint64(down)] -= step
        down += down & -down


@subroutine(inline="always")
def _count(tree: Tree, flat: bool, segment: int) -> int:
    if flat:
        return int64(tree[uint64(segment)])
    node, count = uint64(segment) + _ONE, 0
    while node:
        count += tree[node]
        node &= node - _ONE
    return count


@kernel(reads(uint32, 2), reads(int64), int64, writes(int32), boolean)
def add_draws(bounds: Pairs, labels: Integers, step: int, tree: Tree, flat: bool) -> None:
    """Count `labels` as drawn with a step of 1, or take them back with a step of -1."""
    for label in labels:
        _add_draw(tree, flat, bounds[label, 0], bounds[label, 1], step)


@subroutine()
def _fill_alias(weights: NDArray[np.float64], total: float, alias: Pairs) -> None:
    """Cell j keeps label j with probability alias[j, 0] / 2**32, else yields alias[j, 1]."""
    n = len(weights)
    order = np.empty(n, np.uint32)
    n_light, to_mean_one = 0, n / total
    for j in range(n):  # Light labels fill `order` from the front, heavy ones from the back.
        weights[j] *= to_mean_one
        order[uint64(n_light)] = order[uint64(n - 1 - j + n_light)] = j
        n_light += weights[j] < 1
        alias[j, 0], alias[j, 1] = 0, j
    if n_light == n:
        return
    light, heavy = 0, n - 1
    spare = weights[order[heavy]]
    while heavy > n_light if spare < 1 else light < n_light:
        if spare < 1:
            cell, kept = order[uint64(heavy)], spare
            heavy -= 1
            spare += weights[order[uint64(heavy)]] - 1
        else:
            cell = order[uint64(light)]
            kept = weights[cell]
            light += 1
            spare += kept - 1
        alias[cell, 0], alias[cell, 1] = int64(kept * 2.0**32), order[uint64(heavy)]


@kernel(
    *(reads(int64), reads(uint32, 2), reads(int64), reads(int32), boolean, float64),
    *(writes(int64), writes(uint32, 2)),
)
def take_snapshot(
    edges: Integers,
    bounds: Pairs,
    copies: Integers,
    tree: Tree,
    flat: bool,
    scale: float,
    prefix: Integers,
    alias: Pairs,
) -> None:
    """Fill `prefix` and `alias` from the current counts.

    Label j stands for `copies[j]` rows, or for one if `copies` is empty.
    """
    prefix[0] = 0
    for node in range(1, len(edges)):  # First prefix[s + 1] holds the count of segment s.
        prefix[node] = tree[node - 1] if flat else tree[node] + prefix[uint64(node & (node - 1))]
    running = 0
    for s in range(len(edges) - 1):
        running += int64((edges[s + 1] - edges[s]) * scale / (1 + prefix[s + 1])) + 1
        prefix[s + 1] = running
    weights, total = np.empty(len(bounds)), 0.0
    for j in range(len(bounds)):
        low, high = bounds[j, 0], bounds[j, 1]
        weights[j] = (prefix[high] - prefix[low]) / (edges[high] - edges[low])
        if len(copies):
            weights[j] *= copies[j]
        total += weights[j]
    _fill_alias(weights, total, alias)


@subroutine()
def _bisect(table: Integers, starts: Integers, sizes: Integers, values: Integers) -> None:
    """Move each start to the last entry of its range that is at most its value, or leave it.

    The searches are branch-free and go in lockstep.
    """
    widest = 0
    for size in sizes:
        widest = max(widest, size)
    while widest > 1:
        for i in range(len(sizes)):
            half = sizes[i] >> 1
            starts[i] += half * (table[uint64(starts[i] + half)] <= values[i])
            sizes[i] -= half
        widest -= widest >> 1


@subroutine()
def _propose(
    bounds: Pairs,
    prefix: Integers,
    coarse: Integers,
    alias: Pairs,
    seed: int,
    counter: int,
    n: int,
    batch: Integers,
) -> None:
    """Put `n` labels in the batch, each with its bounds and a segment. Uses 3n random values."""
    labels, lows, highs = batch[_LABEL], batch[_LOW], batch[_HIGH]
    starts, sizes, values = batch[_SEGMENT], batch[_SIZE, :n], batch[_VALUE]
    for i in range(n):
        labels[i] = random_below(seed, counter + i, len(alias))
        prefetch(alias, 2 * labels[i])
    for i in range(n):
        cell = uint64(labels[i])
        stays = random_bits(seed, counter + n + i) >> uint64(32) < alias[cell, 0]
        other = alias[cell, 1]
        labels[i] = cell if stays else other
        prefetch(bounds, 2 * labels[i])
    for i in range(n):
        lows[i], highs[i] = bounds[uint64(labels[i]), 0], bounds[uint64(labels[i]), 1]
        prefetch(prefix, lows[i])
        prefetch(prefix, highs[i])
    for i in range(n):
        below = prefix[uint64(lows[i])]
        mass = prefix[uint64(highs[i])] - below
        values[i] = below + random_below(seed, counter + 2 * n + i, mass)
    for i in range(n):
        starts[i] = lows[i] // COARSE_STEP
        sizes[i] = (highs[i] - 1) // COARSE_STEP + 1 - starts[i]
    _bisect(coarse, starts, sizes, values)
    for i in range(n):
        start = starts[i] * COARSE_STEP
        starts[i] = max(start, lows[i])
        sizes[i] = min(start + COARSE_STEP, highs[i]) - starts[i]
        prefetch(prefix, starts[i])
        prefetch(prefix, starts[i] + sizes[i])
    _bisect(prefix, starts, sizes, values)


@kernel(
    *(reads(int64), reads(uint32, 2), reads(int64), reads(int64), reads(uint32, 2), float64),
    *(writes(int32), boolean, int64, int64, int64, writes(int64)),
)
def draw_labels(
    edges: Integers,
    bounds: Pairs,
    prefix: Integers,
    coarse: Integers,
    alias: Pairs,
    scale: float,
    tree: Tree,
    flat: bool,
    seed: int,
    counter: int,
    patience: int,
    labels: Integers,
) -> tuple[int, int]:
    """Fill `labels`, or stop after about `patience` rejections. Returns draws and rejections.

    Each proposal uses four values of the stream `seed`, from `counter` on.
    """
    batch, limits = np.empty((6, _BATCH), np.int64), np.empty(_BATCH)
    drawn = rejected = 0
    while drawn < len(labels) and rejected < patience:
        n = min(_BATCH, len(labels) - drawn)
        _propose(bounds, prefix, coarse, alias, seed, counter, n, batch)
        for i in range(n):
            prefetch(edges, batch[_SEGMENT, i])
            for row in _SEGMENT, _LOW, _HIGH:
                prefetch(tree, batch[row, i])
        for i in range(n):
            s = uint64(batch[_SEGMENT, i])
            bound = (prefix[s + _ONE] - prefix[s]) * random_unit(seed, counter + 3 * n + i)
            limits[i] = (edges[s + _ONE] - edges[s]) * scale / bound
        counter += 4 * n
        for i in range(n):
            if 1 + _count(tree, flat, batch[_SEGMENT, i]) < limits[i]:
                _add_draw(tree, flat, batch[_LOW, i], batch[_HIGH, i], 1)
                labels[drawn] = batch[_LABEL, i]
                drawn += 1
            else:
                rejected += 1
    return drawn, rejected


@kernel(reads(int64), writes(int64), writes(uint32))
def sort_rows(label_of_row: Integers, cursors: Integers, rows: NDArray[np.uint32]) -> None:
    """List the rows label by label. `cursors` starts as the place of each label's first row."""
    for row in range(len(label_of_row)):
        label = uint64(label_of_row[row])
        rows[uint64(cursors[label])] = row
        cursors[label] += 1


@kernel(reads(uint32), reads(int64), reads(int64), int64, writes(int64))
def pick_rows(
    rows: NDArray[np.uint32], starts: Integers, copies: Integers, seed: int, labels: Integers
) -> None:
    """Replace each label by one of the rows that it stands for, all equally likely.

    `rows` lists the rows label by label. If it is empty, they already lie in that order.
    """
    for i in range(len(labels)):
        label = uint64(labels[i])
        labels[i] = starts[label] + random_below(seed, i, copies[label])
    for i in range(len(labels) if len(rows) else 0):
        labels[i] = rows[uint64(labels[i])]
