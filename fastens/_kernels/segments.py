"""Sums over labels, in time that follows the labels and not the bars.

The labels' first bars and the bars just past their last are the `edges`. Segment s is the bars
from edges[s] up to edges[s + 1]; all of them lie in the same labels. `first` and `last`, both
included, are bars until `rank_edges` and segments after it.
"""

import numpy as np
from numba import float64, int64, uint32, uint64
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, reads, subroutine, writes

Bars = NDArray[np.int64]
Floats = NDArray[np.float64]


@subroutine()
def _count_bits(word: np.uint64) -> np.uint64:
    """LLVM turns this into one instruction."""
    word -= (word >> uint64(1)) & uint64(0x5555555555555555)
    word = (word & uint64(0x3333333333333333)) + ((word >> uint64(2)) & uint64(0x3333333333333333))
    word = (word + (word >> uint64(4))) & uint64(0x0F0F0F0F0F0F0F0F)
    return (word * uint64(0x0101010101010101)) >> uint64(56)


@subroutine()
def _word_and_bit(offset: int) -> tuple[np.uint64, np.uint64]:
    return uint64(offset) >> uint64(6), uint64(1) << (uint64(offset) & uint64(63))


@kernel(reads(int64), reads(int64), int64, writes(uint64, 2))
def mark_edges(first: Bars, last: Bars, origin: int, bitmap: NDArray[np.uint64]) -> int:
    """Count the edges. Row w of the zeroed `bitmap` gets 64 bars' marks and the marks before."""
    for j in range(len(first)):
        for edge in (first[j], last[j] + 1):
            word, bit = _word_and_bit(edge - origin)
            bitmap[word, 0] |= bit
    total = uint64(0)
    for word in range(len(bitmap)):
        bitmap[word, 1] = total
        total += _count_bits(bitmap[word, 0])
    return total


@kernel(reads(int64), reads(int64), int64, reads(uint64, 2), writes(int64), writes(int64, 2))
def rank_edges(
    first: Bars, last: Bars, origin: int, bitmap: NDArray[np.uint64], edges: Bars, ranks: Bars
) -> None:
    """Fill `edges` from the marks, and the rows of `ranks` with each label's two edges."""
    for j in range(len(first)):
        for side in range(2):
            edge = last[j] + 1 if side else first[j]
            word, bit = _word_and_bit(edge - origin)
            rank = bitmap[word, 1] + _count_bits(bitmap[word, 0] & (bit - uint64(1)))
            ranks[side, j] = rank
            edges[rank] = edge


@kernel(reads(int64), reads(int64), writes(uint32))
def count_cover(first: Bars, last: Bars, cover: NDArray[np.uint32]) -> None:
    """Fill the zeroed `cover`, which has one spare entry, with the labels over each segment."""
    for j in range(len(first)):
        cover[uint64(first[j])] += 1
        cover[uint64(last[j] + 1)] -= 1
    running = uint32(0)
    for s in range(len(cover)):
        running = uint32(running + cover[s])
        cover[s] = running


@kernel(reads(int64), reads(int64), reads(uint32), writes(float64, 2), writes(float64))
def sum_shares(
    first: Bars, last: Bars, cover: NDArray[np.uint32], work: Floats, sums: Floats
) -> None:
    """Share each segment's amount equally among its labels, and add up each label's shares.

    The amounts come in work[0, 1:] and turn into prefix sums. work[1] gets their rounding
    errors (Knuth's two-sum), so that a label far along the timeline is as precise as the first.
    """
    total = error = work[0, 0] = work[1, 0] = 0.0
    for s in range(len(cover)):
        share = work[0, s + 1] / cover[s] if cover[s] else 0.0
        rounded = total + share
        added = rounded - total
        error += (total - (rounded - added)) + (share - added)
        total = rounded
        work[0, s + 1], work[1, s + 1] = total, error
    for j in range(len(first)):
        low, high = uint64(first[j]), uint64(last[j] + 1)
        sums[j] = (work[0, high] - work[0, low]) + (work[1, high] - work[1, low])
