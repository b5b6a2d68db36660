"""The variance of an average of correlated members."""

import math

import numpy as np
from numba import float64

from fastens._kernels.jit import kernel, reads, subroutine, writes


@subroutine()
def _share_left(inverse_size: float, rho: float) -> float:
    """Share of one member's variance left in the average. Rounding may not take it below 0."""
    return max(rho + (1 - rho) * inverse_size, 0.0)


@kernel(reads(float64), reads(float64), reads(float64), writes(float64))
def fill_variances(
    sizes: np.ndarray, rhos: np.ndarray, sigmas: np.ndarray, out: np.ndarray
) -> None:
    """sigma^2 (rho + (1 - rho) / N), element by element."""
    for i in range(len(out)):
        out[i] = sigmas[i] * sigmas[i] * _share_left(1 / sizes[i], rhos[i])


@kernel(reads(float64), reads(float64), float64, writes(float64, 2))
def fill_std_grid(sizes: np.ndarray, rhos: np.ndarray, sigma: float, out: np.ndarray) -> None:
    """The standard deviation of the average, for every size and correlation."""
    for i in range(len(sizes)):
        inverse_size = 1 / sizes[i]
        for j in range(len(rhos)):
            out[i, j] = sigma * math.sqrt(_share_left(inverse_size, rhos[j]))


@kernel(reads(float64, 2), writes(float64), fastmath={"reassoc", "contract"})
def add_deviations(members: np.ndarray, totals: np.ndarray) -> float:
    """Add each member's deviations from its own mean to `totals`; return their sum of squares."""
    squares = 0.0
    for i in range(len(members)):
        member, first = members[i], members[i, 0]
        mean, varies = 0.0, False
        for j in range(len(totals)):
            mean += member[j]
            varies |= member[j] != first
        # A rounded mean would give a constant member some variance.
        mean = mean / len(totals) if varies else first
        for j in range(len(totals)):
            deviation = member[j] - mean
            totals[j] += deviation
            squares += deviation * deviation
    return squares
