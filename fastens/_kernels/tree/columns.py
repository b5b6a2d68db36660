"""Reads one feature's codes for a node's rows, and sorts small nodes by them."""

from typing import Any

import numpy as np
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.tree.codes import N_BINS, TOP_CODE
from fastens._kernels.tree.declare import inlined, pasted, routine
from fastens._kernels.tree.layout import POSITION_BITS, RANK_SORT_ROWS, Scratch, Table
from fastens._kernels.tree.vectors import KEY_LANES, rank_keys


@pasted
def column_of(table: Table, node: Any, feature: int) -> NDArray:
    """The codes that the node's rows index."""
    if node.copy < 0:
        return table.codes[feature]
    return table.copies[node.copy + feature * node.stride :]


@pasted
def is_constant(scratch: Scratch, node: Any, feature: int) -> bool:
    """Whether the feature was found not to vary in the node or in one of its ancestors."""
    place = scratch.places[unsigned(feature)]
    return bool(place < node.n_constant and scratch.constants[unsigned(place)] == feature)


@inlined
def zoom(low: int, high: int) -> tuple[int, int]:
    """The finest view of the codes from low to high that fits in a histogram, for `cell_of`."""
    shift = 0
    while (high >> shift) - (low >> shift) >= N_BINS:
        shift += 1
    return shift, (low >> shift) - 1


@pasted
def cell_of(code: int, shift: int, offset: int) -> int:
    """A code's cell. Missing values have cell 0 in any view."""
    return max((np.int64(code) >> shift) - offset, 0)


@routine
def _count_sort(keys: NDArray, n: int, tally: NDArray, order: NDArray) -> int:
    low, high = TOP_CODE, 1
    for j in range(n):
        code = np.int64(keys[j]) >> POSITION_BITS
        low, high = min(low, (code - 1) & TOP_CODE), max(high, code)
    shift, offset = zoom(min(low + 1, max(high, N_BINS)), max(high, N_BINS))
    for cell in range(N_BINS + 1):
        tally[cell] = 0
    for j in range(n):
        tally[unsigned(cell_of(keys[j] >> POSITION_BITS, shift, offset))] += 1
    below = 0
    for cell in range(N_BINS + 1):
        tally[cell], below = below, below + tally[cell]
    ignored = (1 << shift) - 1
    for j in range(n):
        bucket = unsigned(cell_of(keys[j] >> POSITION_BITS, shift, offset))
        order[tally[bucket]] = keys[j] & ~(ignored << POSITION_BITS)
        tally[bucket] += 1
    return ignored


@pasted
def sort_rows(column: NDArray, rows: NDArray, scratch: Scratch, node: Any) -> int:
    """Fill `order`, and return the mask of the low bits of the codes that it leaves out.

    A few rows are ranked by comparing all pairs, which never mispredicts. More are counted into
    the cells of a histogram.
    """
    keys, order, tally = scratch.keys, scratch.order, scratch.tally
    start, n = unsigned(node.start), node.stop - node.start
    for j in range(n):
        keys[j] = np.int64(column[rows[start + unsigned(j)]]) << POSITION_BITS | j
    if n > RANK_SORT_ROWS:
        return _count_sort(keys, n, tally, order)
    for first in range(0, n, KEY_LANES):
        rank_keys(keys, n, first, tally)
    for j in range(n):
        order[tally[j]] = keys[j]
    return 0


@pasted
def ends_run(order: NDArray, j: int) -> int:
    """All ones if the next sorted row has another code, else 0."""
    return ((1 << POSITION_BITS) - 1 - np.int64(order[unsigned(j)] ^ order[unsigned(j + 1)])) >> 63
