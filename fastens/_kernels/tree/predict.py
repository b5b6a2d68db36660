"""Sends rows down packed trees.

A packed node's children are adjacent, and a leaf is its own child with a NaN threshold, so a step
has no branch and may overshoot. Many rows step together, which hides the latency of each load.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import boolean, float64, from_dtype, int32, int64, types, uint32
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, reads, writes
from fastens._kernels.tree.declare import for_each_float, inlined, routine

PACKED = np.dtype([("threshold", "f8"), ("feature", "u4"), ("left", "u4")], align=True)
BATCH = 512
_STEPS = 4
_CHOSEN, _ACTIVE, _REACHED = range(3)  # Rows of the work array.


class Forest(NamedTuple):
    """Trees end to end. Node numbers count from each tree's root."""

    roots: NDArray[np.int64]
    nodes: NDArray[np.void]
    missing_right: NDArray[np.bool_]
    value_rows: NDArray[np.uint32]  # Each leaf node's row of `values`.
    values: NDArray[np.float64]
    n_pure: int  # The first rows of `values` are those of an identity matrix.


_FOREST = types.NamedTuple(
    (
        writes(int64),
        writes(from_dtype(PACKED)),
        writes(boolean),
        writes(uint32),
        writes(float64, 2),
        int64,
    ),
    Forest,
)


@kernel(
    reads(int32), reads(int32), reads(float64), reads(boolean), reads(int64),
    writes(from_dtype(PACKED)), writes(boolean), writes(uint32),
)  # fmt: skip
def pack(
    links: NDArray,
    features: NDArray,
    thresholds: NDArray,
    missing_left: NDArray,
    leaf_rows: NDArray,
    nodes: NDArray,
    missing_right: NDArray,
    value_rows: NDArray,
) -> None:
    """Fill the last three arguments, which have an element a node, for one tree."""
    for number in range(len(links)):
        link, node = links[number], nodes[number]
        if link >= 0:
            node.threshold, node.feature, node.left = thresholds[link], features[link], 2 * link + 1
            missing_right[number], value_rows[number] = not missing_left[link], 0
        else:
            node.threshold, node.feature, node.left = np.nan, 0, number
            missing_right[number], value_rows[number] = False, leaf_rows[~link]


@inlined
def _step(x: NDArray, nodes: NDArray, missing_right: NDArray, row: Any, at: Any, nan: bool) -> Any:
    node = nodes[at]
    value = x[row + unsigned(node.feature)]
    right = value > node.threshold
    if nan:
        right |= (value != value) & missing_right[at]
    return unsigned(node.left) + unsigned(right)


@inlined
def _descend(
    x: NDArray, width: int, nodes: NDArray, missing_right: NDArray, work: NDArray, n: int, nan: bool
) -> None:
    """Take the n chosen rows of the flat array x to their leaves, dropping those that arrive."""
    reached, active, waiting = work[_REACHED], work[_ACTIVE], work[_CHOSEN]
    while n:
        n_active = unsigned(0)
        for k in range(n):
            i = waiting[k]
            row, at = unsigned(i) * unsigned(width), unsigned(reached[i])
            for _ in range(_STEPS):
                at = _step(x, nodes, missing_right, row, at, nan)
            reached[i], active[n_active] = at, i
            n_active += unsigned(nodes[at].left != at)
        waiting, n = active, np.int64(n_active)


@routine
def _find_leaves(
    x: NDArray, width: int, nodes: NDArray, missing_right: NDArray, work: NDArray, n: int, nan: bool
) -> None:
    if nan:
        _descend(x, width, nodes, missing_right, work, n, True)
    else:
        _descend(x, width, nodes, missing_right, work, n, False)


@inlined
def _choose_rows(wanted: NDArray, tree: int, start: int, n: int, work: NDArray) -> int:
    for i in range(n):
        work[_REACHED, i], work[_CHOSEN, i] = 0, i
    if len(wanted) == 0:
        return n
    n_chosen = 0
    for i in range(n):
        work[_CHOSEN, n_chosen] = i
        n_chosen += wanted[tree, start + i]
    return n_chosen


@inlined
def _add_values(forest: Forest, tree: int, work: NDArray, n: int, out: NDArray) -> None:
    values, value_rows = forest.values, forest.value_rows[forest.roots[tree] :]
    width = values.shape[1]
    for k in range(n):
        i = work[_CHOSEN, k]
        row = value_rows[work[_REACHED, i]]
        if width == 0:
            out[i, tree] = work[_REACHED, i]
        elif width == 1:
            out[i, 0] += values[row, 0]
        elif width == 2:
            out[i, 0], out[i, 1] = out[i, 0] + values[row, 0], out[i, 1] + values[row, 1]
        elif row < forest.n_pure:
            out[i, row] += 1.0
        else:
            for column in range(width):
                out[i, column] += values[row, column]


def _add_leaves(
    x: NDArray, nan: bool, forest: Forest, wanted: NDArray, block: int, work: NDArray, out: NDArray
) -> None:
    """Add each tree's leaf values to `out` in tree order; without values, list the leaf nodes.

    `wanted` (trees x rows) may restrict the rows of each tree. A `block` of rows goes through
    one tree before the next, so that the rows stay in cache, or else the tree.
    """
    n_rows = len(out)
    width = len(x) // n_rows
    for block_start in range(0, n_rows, block):
        for tree in range(len(forest.roots)):
            root = forest.roots[tree]
            nodes, missing_right = forest.nodes[root:], forest.missing_right[root:]
            for start in range(block_start, min(block_start + block, n_rows), BATCH):
                n = _choose_rows(wanted, tree, start, min(BATCH, n_rows - start), work)
                _find_leaves(x[start * width :], width, nodes, missing_right, work, n, nan)
                _add_values(forest, tree, work, n, out[start:])


add_leaves = for_each_float(
    _add_leaves,
    lambda real: (
        *(reads(real), boolean, _FOREST, reads(boolean, 2)),
        *(int64, writes(uint32, 2), writes(float64, 2)),
    ),
)
