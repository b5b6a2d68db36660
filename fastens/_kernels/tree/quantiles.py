"""Samples the targets in a tree's leaves, and takes quantiles of the samples that a row reaches."""

import numpy as np
from numba import boolean, float64, int64
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, reads, subroutine, writes
from fastens._kernels.random import random_unit

_TIE = 1e-12  # Sums of shares that are this close to a quantile are taken to equal it.
_POINTS_A_BUCKET = 4


@subroutine()
def _all_equal(targets: NDArray, start: int, stop: int, to: NDArray) -> bool:
    for row in range(start, stop):
        for output in range(targets.shape[1]):
            if targets[row, output] != to[output]:
                return False
    return True


@kernel(
    *(reads(float64, 2), reads(float64), reads(int64), reads(int64), reads(float64)),
    *(reads(float64, 2), boolean, int64, int64, writes(int64), writes(float64, 2)),
)
def sample_targets(
    targets: NDArray,
    weights: NDArray,
    starts: NDArray,
    n_rows: NDArray,
    totals: NDArray,
    means: NDArray,
    whole: bool,
    most: int,
    seed: int,
    counts: NDArray,
    samples: NDArray,
) -> int:
    """Keep at most `most` targets of each leaf, at equal steps along its rows' summed weights.

    A leaf owns `n_rows` of the bag from its start, which weigh its total. If weights are `whole`
    numbers and add up to no more than `most`, each row is kept that many times. A leaf whose
    targets all equal its mean keeps none. Returns how many were kept in all.
    """
    n_kept = 0
    for leaf in range(len(starts)):
        row, stop, total = starts[leaf], starts[leaf] + n_rows[leaf], totals[leaf]
        count, offset = most, 0.5
        if _all_equal(targets, row + 1, stop, targets[row]):
            count = 0 if _all_equal(targets, row, row + 1, means[leaf]) else 1
        elif whole and total <= most:
            count = int(total)
        else:
            offset = random_unit(seed, leaf)
        passed = weights[row]
        for point in range(count):
            goal = (point + offset) * total / count
            while passed <= goal and row + 1 < stop:
                row += 1
                passed += weights[unsigned(row)]
            for output in range(targets.shape[1]):
                samples[n_kept + point, output] = targets[row, output]
        counts[leaf] = count
        n_kept += count
    return n_kept


@subroutine()
def _sort_run(values: NDArray, shares: NDArray, start: int, stop: int) -> None:
    """Shell's sort, which is an insertion sort on the short runs that are usual here."""
    gap = 1
    while 9 * gap < stop - start:
        gap = 3 * gap + 1
    while gap:
        for i in range(start + gap, stop):
            value, share, j = values[i], shares[i], i
            while j - gap >= start and values[j - gap] > value:
                values[j], shares[j] = values[j - gap], shares[j - gap]
                j -= gap
            values[j], shares[j] = value, share
        gap //= 3


@subroutine()
def _into_buckets(found: NDArray, n: int, ends: NDArray, masses: NDArray, dealt: NDArray) -> int:
    """Deal n values and their shares into buckets of equal width; return the number of those."""
    n_buckets, low, high = n // _POINTS_A_BUCKET + 1, found[0, 0], found[0, 0]
    for i in range(n):
        low, high = min(low, found[0, i]), max(high, found[0, i])
    scale = (n_buckets - 0.5) / (high - low)
    scale = scale if scale < np.inf else 0.0
    for bucket in range(n_buckets):
        ends[bucket], masses[bucket] = 0, 0.0
    for i in range(n):
        at = unsigned((found[0, i] - low) * scale) if scale else unsigned(0)
        ends[at] += 1
        masses[at] += found[1, i]
    start = 0
    for bucket in range(n_buckets):
        start, ends[bucket] = start + ends[bucket], start
    for i in range(n):
        at = unsigned((found[0, i] - low) * scale) if scale else unsigned(0)
        dealt[0, unsigned(ends[at])], dealt[1, unsigned(ends[at])] = found[0, i], found[1, i]
        ends[at] += 1
    return n_buckets


@kernel(reads(int64, 2), reads(int64), reads(float64), int64, reads(float64), writes(float64, 2))
def leaf_quantiles(
    leaves: NDArray, starts: NDArray, samples: NDArray, most: int, quantiles: NDArray, out: NDArray
) -> None:
    """Each row's ascending `quantiles` of its `leaves`' samples, with equal weight for each leaf.

    Leaf k has the `samples` from `starts[k]` up to `starts[k + 1]`: at least one, and at most
    `most`. Only the buckets that hold a quantile are sorted. A quantile that falls exactly between
    two samples is their middle, as a median is.
    """
    n_trees = leaves.shape[1]
    found, dealt = np.empty((2, n_trees * most)), np.empty((2, n_trees * most))
    ends, masses = np.empty(n_trees * most + 1, np.int64), np.empty(n_trees * most + 1)
    values, shares = dealt[0], dealt[1]
    for row in range(len(leaves)):
        n = 0
        for tree in range(n_trees):
            first, stop = starts[leaves[row, tree]], starts[leaves[row, tree] + 1]
            share = 1.0 / ((stop - first) * n_trees)
            for i in range(first, stop):
                found[0, unsigned(n)], found[1, unsigned(n)] = samples[unsigned(i)], share
                n += 1
        n_buckets = _into_buckets(found, n, ends, masses, dealt)
        bucket, in_order, below = 0, -1, 0.0
        for column in range(len(quantiles)):
            goal = quantiles[column]
            while ends[bucket] < n and below + masses[bucket] < goal - _TIE:
                below += masses[bucket]
                bucket += 1
            at, stop = ends[bucket - 1] if bucket else 0, ends[bucket]
            if in_order != bucket:
                _sort_run(values, shares, at, stop)
                in_order = bucket
            passed = below + shares[at]
            while at + 1 < stop and passed < goal - _TIE:
                at += 1
                passed += shares[at]
            value = values[at]
            if passed <= goal + _TIE and at + 1 < n:
                following, later = values[at + 1], bucket
                while ends[later] <= at + 1 and later + 1 < n_buckets:
                    later += 1
                for i in range(at + 2, ends[later]):
                    following = min(following, values[i])
                value += (following - value) / 2
            out[row, column] = value
