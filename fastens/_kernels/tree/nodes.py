"""Statistics of a fitted tree's inner nodes, which are not stored."""

from numba import float64, int32
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, reads, writes


@kernel(reads(int32), writes(float64, 2))
def sum_upward(links: NDArray, sums: NDArray) -> None:
    """Add to each inner node's row those of its children. Children follow their parents."""
    for node in range(len(links) - 1, -1, -1):
        left = 2 * int(links[node]) + 1
        if 0 < left < len(links) - 1:
            for column in range(sums.shape[1]):
                sums[node, column] += sums[left, column] + sums[left + 1, column]
