"""Passes over a fitted tree's nodes, for what it does not store. Children follow their parents."""

from numba import float64, int32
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
