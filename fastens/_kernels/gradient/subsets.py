"""Draws many rounds' rows without replacement, in time that follows the size of a bag."""

import numpy as np
from numba import int64
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.gradient.division import WORD, list_bits
from fastens._kernels.jit import kernel, writes
from fastens._kernels.random import random_below, random_bits


@kernel(int64, int64, int64, int64, writes(int64), writes(int64), writes(int64), _nrt=False)
def draw_subsets(
    seed: int, first: int, n_rows: int, size: int, bits: NDArray, busy: NDArray, rows: NDArray
) -> None:
    """Fill `rows` with sorted bags, from that of round `first` on. It has a word to spare.

    `bits` has a bit for each row, and `busy` is room for `list_bits`.
    """
    leaves_out = 2 * size > n_rows  # Then fewer draws pick the rows that are not in the bag.
    for number in range((len(rows) - WORD) // size):
        stream, draw = np.int64(random_bits(seed, first + number)), 0
        wanted = n_rows - size if leaves_out else size
        bits[:] = 0
        while wanted:
            row = random_below(stream, draw, n_rows)
            word = bits[unsigned(row >> 6)]
            bits[unsigned(row >> 6)] = word | 1 << (row & 63)
            wanted -= 1 - (word >> (row & 63) & 1)
            draw += 1
        if leaves_out:
            for k in range(len(bits)):
                bits[k] = ~bits[k]
            bits[-1] &= (1 << n_rows % WORD) - 1
        list_bits(bits, np.int64(0), len(bits), busy, rows[number * size :])
