"""Adds up small trees on rows of one-byte codes, as boosting itself does between rounds."""

from numba import float64, int64, uint8, uint16
from numpy.typing import NDArray

from fastens._kernels.gradient.leaves import LOCATED_ROWS, find_leaves
from fastens._kernels.gradient.state import TREES, VALUE, Trees
from fastens._kernels.jit import kernel, reads, writes


@kernel(
    TREES, reads(int64), reads(uint8, 2), writes(uint16), writes(uint8), writes(float64, 2),
    _nrt=False,
)  # fmt: skip
def add_replayed(
    trees: Trees, columns: NDArray, codes: NDArray, found: NDArray, room: NDArray, sums: NDArray
) -> None:
    """Add each tree's leaf values, in order, to its row of `sums` (columns x rows)."""
    for start in range(0, codes.shape[1], LOCATED_ROWS):
        leaves = found[: min(LOCATED_ROWS, codes.shape[1] - start)]
        for tree in range(len(columns)):
            find_leaves(trees, tree, codes, start, leaves, room)
            own, values = sums[columns[tree], start:], trees.leaves[tree, :, VALUE]
            for i in range(len(leaves)):
                own[i] += values[leaves[i]]
