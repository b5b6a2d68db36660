"""Independent draws with replacement, and their tally into distinct rows and counts."""

import numpy as np
from numba import float64, int32, int64
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, reads, writes
from fastens._kernels.random import random_below, random_unit


@kernel(int64, int64, writes(int64))
def draw_uniform(n: int, seed: int, draws: NDArray[np.int64]) -> None:
    """Fill `draws` with positions below n."""
    for i in range(len(draws)):
        draws[i] = random_below(seed, i, n)


@kernel(reads(float64), reads(int64), int64, writes(int64))
def draw_weighted(
    cumulative: NDArray[np.float64], guide: NDArray[np.int64], seed: int, draws: NDArray[np.int64]
) -> None:
    """Fill `draws` by inverting `cumulative`, which ends at exactly 1.

    `guide[k]` is the first position whose cumulative weight reaches k / len(guide), so a
    search takes one step on average.
    """
    for i in range(len(draws)):
        u = random_unit(seed, i)
        position = guide[np.uint64(u * len(guide))]
        while cumulative[np.uint64(position)] <= u:
            position += 1
        draws[i] = position


@kernel(writes(int64), writes(int32))
def tally(draws: NDArray[np.int64], counts: NDArray[np.int32]) -> int:
    """Put the distinct draws, sorted, and their counts at the arrays' fronts; return how many.

    `counts` starts as a zero for each position that can be drawn.
    """
    for i in range(len(draws)):
        counts[np.uint64(draws[i])] += 1
    kept = np.uint64(0)
    for position in range(len(counts)):
        if kept == np.uint64(len(draws)):
            break
        # Writing every position and advancing past the drawn ones avoids a random branch.
        count = counts[position]
        draws[kept] = position
        counts[kept] = count
        kept += np.uint64(count > 0)
    return int(np.int64(kept))


@kernel(writes(int64), writes(int32))
def tally_sorted(draws: NDArray[np.int64], counts: NDArray[np.int32]) -> int:
    """As `tally`, but `counts` starts as a sorted copy of the draws."""
    kept, previous, run = 0, np.int64(-1), 0
    for i in range(len(counts)):
        position = np.int64(counts[i])
        is_new = position != previous
        kept += is_new
        run = 1 if is_new else run + 1
        draws[np.uint64(kept - 1)], counts[np.uint64(kept - 1)] = position, run
        previous = position
    return kept
