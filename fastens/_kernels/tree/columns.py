"""Reads one feature's codes for a node's rows, and sorts small nodes by them."""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.tree.codes import N_BINS, N_STEPS, TOP_CODE
from fastens._kernels.tree.declare import pasted, routine, signed
from fastens._kernels.tree.layout import POSITION_BITS, RANK_SORT_ROWS, Scratch, Table
from fastens._kernels.tree.vectors import KEY_LANES, rank_keys


class View(NamedTuple):
    """Which cell of a histogram a code falls in: `(code >> shift) - offset`, or the nearest one.

    Missing values have cell 0 to themselves.
    """

    shift: int
    offset: int
    n_cells: int


@pasted
def column_of(table: Table, node: Any, feature: int) -> NDArray:
    """The codes that the node's rows index, and then those of the later features."""
    codes = table.codes if node.copy_at < 0 else table.copies
    return codes[unsigned(max(node.copy_at, 0) + feature * node.stride) :]


@pasted
def is_constant(scratch: Scratch, node: Any, feature: int) -> bool:
    """Whether the feature was found not to vary in the node or in one of its ancestors."""
    place = scratch.places[unsigned(feature)]
    return bool(place < node.n_constant and scratch.constants[unsigned(place)] == feature)


@pasted
def note_constant(scratch: Scratch, settings: Any, node: Any, feature: int) -> None:
    """Spare the node's descendants this feature. Only depth first is the list a path's own."""
    if not settings.best_first:
        scratch.constants[node.n_constant], scratch.places[feature] = feature, node.n_constant
        node.n_constant += 1


@routine
def zoom(low: int, high: int) -> View:
    """The finest view of the codes from low to high, with one more cell on either side."""
    shift = 0
    while (high >> shift) - (low >> shift) >= N_BINS:
        shift += 1
    return View(shift, (low >> shift) - 2, (high >> shift) - (low >> shift) + 4)


@pasted
def cell_of(code: int, view: View) -> int:
    number = min(max((signed(code) >> view.shift) - view.offset, 1), view.n_cells - 1)
    return number & -signed(code > 0)


@routine
def _count_sort(keys: NDArray, n: int, tally: NDArray, order: NDArray) -> int:
    low, high = np.int32(TOP_CODE), np.int32(N_STEPS)  # In 32 bits, the loop vectorises.
    for j in range(n):
        code = np.int32(keys[j] >> POSITION_BITS)
        low, high = min(low, code if code else np.int32(TOP_CODE)), max(high, code)
    view = zoom(signed(min(low, high)), signed(high))
    for cell in range(view.n_cells):
        tally[cell] = 0
    shift, offset = view.shift + POSITION_BITS, view.offset
    for j in range(n):
        tally[unsigned(max((keys[j] >> shift) - offset, 0))] += 1
    below = 0
    for cell in range(view.n_cells):
        tally[cell], below = below, below + tally[cell]
    ignored = (1 << view.shift) - 1
    for j in range(n):
        bucket = unsigned(max((keys[j] >> shift) - offset, 0))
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
        keys[j] = signed(column[rows[start + unsigned(j)]]) << POSITION_BITS | j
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
    return ((1 << POSITION_BITS) - 1 - signed(order[unsigned(j)] ^ order[unsigned(j + 1)])) >> 63
