"""The sequential bootstrap over any 0/1 matrix, one uniform number a draw.

Inverting the cumulative weights in column order reproduces `numpy.random.choice`, which the
rejection sampler cannot. The matrix comes as runs of ones, (first row, row past the last,
column), listed by first row and again by column. A draw changes only the weights of the runs
that it meets.
"""

import numpy as np
from numba import float64, int64
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, reads, subroutine, writes

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

BLOCK = 64  # Columns under one partial sum of the weights.


@subroutine()
def _invert(weights: Floats, block_sums: Floats, uniform: float) -> int:
    """The first column whose cumulative weight exceeds the share `uniform` of the total."""
    total = 0.0
    for block_sum in block_sums:
        total += block_sum
    left, block = uniform * total, 0
    while block < len(block_sums) - 1 and left >= block_sums[block]:
        left -= block_sums[block]
        block += 1
    column = block * BLOCK
    while column < len(weights) - 1 and left >= weights[column]:
        left -= weights[column]
        column += 1
    return column


@subroutine()
def _count_draw(own_runs: Integers, counts: Floats, changes: Floats) -> None:
    """Raise the counts; changes[b] becomes the change in 1 / (1 + count) over the bars before b."""
    bar, change = own_runs[0, 0], 0.0
    changes[bar] = 0.0
    for run in range(len(own_runs)):
        while bar < own_runs[run, 1]:
            if bar >= own_runs[run, 0]:
                counts[bar] += 1
                change -= 1 / (counts[bar] * (counts[bar] + 1))
            bar += 1
            changes[bar] = change


@kernel(
    *(reads(int64, 2), reads(int64), reads(int64, 2), reads(int64), reads(float64)),
    *(writes(float64, 2), writes(float64), writes(float64), reads(float64), writes(int64)),
)
def draw_columns(
    by_row: Integers,
    reach: Integers,
    by_column: Integers,
    offsets: Integers,
    lengths: Floats,
    bars: Floats,
    weights: Floats,
    block_sums: Floats,
    uniforms: Floats,
    drawn: Integers,
) -> None:
    """Draw where `drawn` is negative, and count every entry. No column is empty.

    `reach` is the running maximum of the ends in `by_row`, and column j owns
    by_column[offsets[j]:offsets[j + 1]]. bars[0] holds the counts and bars[1] is scratch.
    """
    for i in range(len(drawn)):
        if drawn[i] < 0:
            drawn[i] = _invert(weights, block_sums, uniforms[i])
        own_runs = by_column[offsets[drawn[i]] : offsets[drawn[i] + 1]]
        _count_draw(own_runs, bars[0], bars[1])
        low, high = own_runs[0, 0], own_runs[-1, 1]
        run, beyond = 0, len(reach)
        while run < beyond:
            middle = (run + beyond) // 2
            run, beyond = (middle + 1, beyond) if reach[middle] <= low else (run, middle)
        while run < len(by_row) and by_row[run, 0] < high:
            first, stop = max(by_row[run, 0], low), min(by_row[run, 1], high)
            if first < stop:
                column = by_row[run, 2]
                change = (bars[1, stop] - bars[1, first]) / lengths[column]
                weights[column] += change
                block_sums[column // BLOCK] += change
            run += 1
