"""The weighted median that combines AdaBoost.R2's members."""

from typing import Any

import numpy as np
from numba import float64

from fastens._kernels.jit import kernel, reads, writes


@kernel(reads(float64, 2), reads(float64), writes(float64), fastmath={"reassoc"})
def weighted_medians(values: Any, weights: Any, medians: Any) -> None:
    """Each row's least value with at least half of the weight at or below it.

    Only a value inside the bracket found so far costs a pass: about 2 ln m of m, unless sorted.
    """
    half = 0.0
    for weight in weights:
        half += weight / 2
    for i in range(len(values)):
        row, low, high = values[i], -np.inf, np.inf
        for candidate in row:
            if low < candidate < high:
                below = 0.0
                for j in range(len(row)):
                    below += weights[j] * (row[j] <= candidate)
                low, high = (low, candidate) if below >= half else (candidate, high)
        medians[i] = high
