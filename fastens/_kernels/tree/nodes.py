"""Passes over a fitted tree's nodes, for what it does not store. Children follow their parents."""

import math

from numba import boolean, float64, int32
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, reads, writes


@kernel(reads(int32), writes(float64, 2))
def sum_upward(links: NDArray, sums: NDArray) -> None:
    """Add to each inner node's row those of its children."""
    for node in range(len(links) - 1, -1, -1):
        left = 2 * int(links[node]) + 1
        if 0 < left < len(links) - 1:
            for column in range(sums.shape[1]):
                sums[node, column] += sums[left, column] + sums[left + 1, column]


@kernel(reads(int32), boolean, writes(float64), writes(float64, 2), writes(float64))
def merge_upward(
    links: NDArray, entropy: bool, shares: NDArray, values: NDArray, gains: NDArray
) -> None:
    """Fill each split's share of the weight, its mean values, and its fall in impurity.

    A link indexes `shares` and `values`: they list the splits, and then the leaves backwards.
    Going by splits and not by nodes spares a branch that no CPU can predict.
    """
    n_splits = len(gains)
    for split in range(n_splits - 1, -1, -1):
        left = min(max(links[2 * split + 1], -n_splits - 1), n_splits)
        right = min(max(links[2 * split + 2], -n_splits - 1), n_splits)
        shares[split] = share = shares[left] + shares[right]
        pull, gain = shares[right] / share, 0.0
        for column in range(values.shape[1]):
            low, high = values[left, column], values[right, column]
            values[split, column] = mean = (shares[left] * low + shares[right] * high) / share
            if not entropy:
                gain += shares[left] * pull * (high - low) ** 2
                continue
            for side in left, right:
                if values[side, column] * mean > 0:
                    part = values[side, column]
                    gain += shares[side] * part * math.log2(part / mean)
        gains[split] = max(gain, 0.0)


@kernel(reads(int32), reads(int32), writes(int32))
def match_top(links: NDArray, top_links: NDArray, matches: NDArray) -> None:
    """Set each node's match: itself in a top of its tree, or the top's leaf that it lies below.

    Both trees must have been checked, and `matches` starts as zeros.
    """
    for node in range(len(links)):
        link, top_link = links[node], top_links[matches[node]]
        if link >= 0:
            for side in 1, 2:
                matches[2 * link + side] = 2 * top_link + side if top_link >= 0 else matches[node]
