"""The variance of an average of correlated members."""

import math

import numpy as np
from numba import float64

from fastens._kernels.jit import kernel, reads, subroutine, writes

_PLAINLY_SMALL = 1e9  # Within the limits on both N and sigma.


@subroutine()
def _share_left(inverse_size: float, rho: float) -> float:
    """Share of one member's variance left in the average. Rounding may not take it below 0."""
    return max(rho + (1 - rho) * inverse_size, 0.0)


@kernel(reads(float64), reads(float64), reads(float64), writes(float64))
def fill_variances(
    sizes: np.ndarray, rhos: np.ndarray, sigmas: np.ndarray, out: np.ndarray
) -> bool:
    """sigma^2 (rho + (1 - rho) / N), element by element. True if no argument needs a closer look.

    Checking here saves the passes over memory that would cost more than the formula.
    """
    plain = True
    for i in range(len(out)):
        size, rho, sigma = sizes[i], rhos[i], sigmas[i]
        out[i] = sigma * sigma * _share_left(1 / size, rho)
        plain &= (size >= 1) & (size <= _PLAINLY_SMALL) & (size == np.floor(size))
        plain &= (rho >= 0) & (rho <= 1) & (sigma >= 0) & (sigma <= _PLAINLY_SMALL)
    return plain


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
