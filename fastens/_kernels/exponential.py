"""exp and log without branches or library calls, so that loops over them vectorise.

Numba's own never do, and NumPy's do for float64 only with AVX-512.
"""

import math
from typing import Any

import numpy as np
from numba import float64

from fastens._kernels.jit import fused, kernel, reads, writes

_LOG_2_HIGH = 2977044471 / 2**32  # Its products with exponents are exact.
_LOG_2_LOW = 1.9082149292705877e-10
_ROUNDER = 1.5 * 2**52  # Adding it leaves a number's whole part in the lowest bits.
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))
_TAYLOR = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_MAX_MARGIN = 72.0  # mboost's clip.


@fused
def _power_of_two(whole: float) -> float:
    return np.int64((np.float64(whole + _ROUNDER).view(np.int64) + 1023) << 52).view(np.float64)


@fused
def exp(x: float) -> float:
    x = -746.0 if x < -746 else 710.0 if x > 710 else x  # NaN passes.
    doublings = np.rint(x * (1 / math.log(2)))
    rest = x - doublings * _LOG_2_HIGH - doublings * _LOG_2_LOW
    series = 0.0
    for k in range(len(_TAYLOR)):
        series = series * rest + _TAYLOR[k]
    half = np.rint(doublings / 2)  # In two steps, so that both ends of the range are reached.
    return series * _power_of_two(half) * _power_of_two(doublings - half)


@fused
def log(x: float) -> float:
    """For finite x of at least 1."""
    bits = np.float64(x).view(np.int64)
    halvings = np.int64(np.uint64(bits - _ROOT_HALF_BITS) >> np.uint64(52))
    near_one = np.int64(bits - (halvings << 52)).view(np.float64)
    ratio = (near_one - 1) / (near_one + 1)
    series = 0.0
    for odd in range(21, 0, -2):
        series = series * (ratio * ratio) + 2 / odd
    whole = np.int64(halvings + _ROUNDER_BITS).view(np.float64) - _ROUNDER
    return whole * math.log(2) + ratio * series


@fused
def binomial_terms(score: float, sign: float) -> tuple[float, float]:
    """A row's y less its chance, and its log loss. `sign` is 2y - 1; the score is in log-odds."""
    odds_against = exp(min(max(-score * sign, -_MAX_MARGIN), _MAX_MARGIN))
    return odds_against / (odds_against + 1) * sign, log(odds_against + 1)


@kernel(writes(float64, 2))
def exponentiate(table: Any) -> None:
    """`np.exp(table, out=table)`."""
    values = table.reshape(-1)
    for i in range(len(values)):
        values[i] = exp(values[i])


@kernel(reads(float64), reads(float64), writes(float64), writes(float64))
def fill_log_losses(scores: Any, signs: Any, residuals: Any, losses: Any) -> None:
    """`binomial_terms` for each row."""
    for i in range(len(scores)):
        residuals[i], losses[i] = binomial_terms(scores[i], signs[i])
