"""Gets a tree ready to grow: its bag of rows, its rules and its root."""

from typing import Any

import numpy as np
from numba import float64, int32, int64
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, reads, writes
from fastens._kernels.tree.layout import BAG, NODE, PROGRESS, Bag, records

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


@kernel(int64, int64, int64, writes(int32), records(NODE), records(PROGRESS), _nrt=False)
def plant(
    n_rows: int, stride: int, slot: int, features: NDArray, pending: NDArray, all_progress: NDArray
) -> None:
    """Make the root, for a bag of `n_rows` out of a table of `stride`."""
    progress, root = all_progress[0], pending[0]
    progress.n_splits = progress.n_leaves = progress.n_mixed = progress.n_random = 0
    progress.n_pending = progress.most_rows = progress.most_weight = 1
    root.number = root.start = root.shift = root.depth = root.n_constant = root.searched = 0
    root.stop, root.slot, root.copy, root.stride = n_rows, slot, -1, stride
    for feature in range(len(features)):
        features[feature] = feature
