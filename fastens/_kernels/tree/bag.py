"""Fills a tree's bag with its rows, their weights and their targets."""

from typing import Any

import numpy as np
from numba import float64, int64
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, reads
from fastens._kernels.tree.layout import BAG, Bag

_NEGLIGIBLE_WEIGHT = 1e-200


@kernel(reads(float64, 2), reads(int64), BAG, _nrt=False, fastmath={"reassoc"})
def fill_bag(targets: NDArray, rows: NDArray, bag: Bag) -> Any:
    """Join the bag's weights with their `rows` (empty is all), and drop those without weight.

    Returns their number, their weight, the largest |target| and whether the weights are counts.
    """
    n = n_heavy = len(rows) or len(targets)
    weights = bag.weights
    for i in range(n):
        bag.rows[i] = rows[i] if len(rows) else i
        n_heavy -= weights[i] <= _NEGLIGIBLE_WEIGHT
    if n_heavy < n:
        kept = unsigned(0)
        for i in range(n):
            bag.rows[kept], weights[kept] = bag.rows[i], weights[i]
            kept += unsigned(weights[i] > _NEGLIGIBLE_WEIGHT)
    peak = n_fractions = 0  # The bits of a magnitude order it, and integers vectorise.
    for output in range(targets.shape[1] - 1, -1, -1):
        for i in range(n_heavy):
            bag.targets[i] = targets[bag.rows[i], output]
        for i in range(n_heavy):
            peak = max(peak, int(np.float64(abs(bag.targets[i])).view(np.int64)))
    total = 0.0
    for i in range(n_heavy):
        total += weights[i]
        n_fractions += weights[i] != np.floor(weights[i])
    return n_heavy, total, np.int64(peak).view(np.float64), n_fractions == 0 and total < 2**32
