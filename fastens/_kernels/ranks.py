"""Ranks within groups, for rank correlations and the area under the ROC curve."""

import numpy as np
from numba import float64, int64
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, reads, writes


@kernel(reads(float64), reads(int64), reads(int64), reads(float64), int64, writes(float64))
def centred_ranks(
    values: NDArray, order: NDArray, groups: NDArray, weights: NDArray, n_groups: int, out: NDArray
) -> None:
    """For each row, the weight of its group's rows with lower values less that with higher ones.

    That is twice its rank's distance from the middle, with ties averaged. `order` sorts `values`.
    """
    n = len(order)
    out[:] = 0
    for sign in (1, -1):
        passed, before_tie = np.zeros(n_groups), np.zeros(n_groups)
        latest = np.full(n_groups, np.nan)
        for i in range(n):
            row = order[i if sign > 0 else n - 1 - i]
            group = groups[row]
            if values[row] != latest[group]:
                latest[group], before_tie[group] = values[row], passed[group]
            out[row] += sign * before_tie[group]
            passed[group] += weights[row]
