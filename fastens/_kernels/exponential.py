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
_TAYLOR = tuple(1 / math.factorial(power) for power in range(14))
_MAX_MARGIN = 72.0  # mboost's clip.


@fused
def _power_of_two(whole: float) -> float:
    return np.int64((np.float64(whole + _ROUNDER).view(np.int64) + 1023) << 52).view(np.float64)


@fused
def _exp_parts(x: float) -> tuple[float, float]:
    """exp(x) as a number of doublings and a factor. Three short series run side by side."""
    doublings = np.rint(x * (1 / math.log(2)))
    rest = x - doublings * _LOG_2_HIGH - doublings * _LOG_2_LOW
    square = rest * rest
    low, middle, high = _TAYLOR[5], _TAYLOR[9], _TAYLOR[13]
    for power in range(4, 1, -1):
        low = low * rest + _TAYLOR[power]
        middle = middle * rest + _TAYLOR[power + 4]
        high = high * rest + _TAYLOR[power + 8]
    fourth = square * square
    return doublings, 1 + (rest + square * (low + fourth * (middle + fourth * high)))


@fused
def exp(x: float) -> float:
    doublings, series = _exp_parts(-746.0 if x < -746 else 710.0 if x > 710 else x)  # NaN passes.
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
def odds_against(score: float, sign: float) -> float:
    """The odds against a row's class. `sign` is 2y - 1, and the score is in log-odds."""
    margin = score * sign
    margin = _MAX_MARGIN if margin > _MAX_MARGIN else margin
    doublings, series = _exp_parts(_MAX_MARGIN if margin < -_MAX_MARGIN else -margin)
    return series * _power_of_two(doublings)


@kernel(writes(float64, 2))
def exponentiate(table: Any) -> None:
    """`np.exp(table, out=table)`."""
    values = table.reshape(-1)
    for i in range(len(values)):
        values[i] = exp(values[i])


@kernel(reads(float64), reads(float64), writes(float64), writes(float64))
def fill_log_losses(scores: Any, signs: Any, residuals: Any, losses: Any) -> None:
    """Each row's y less its chance, and its log loss. `signs` is 2y - 1; scores are log-odds."""
    for i in range(len(scores)):
        losses[i] = odds_against(scores[i], signs[i])
    for i in range(len(scores)):  # In one loop, each row would wait on too long a chain.
        odds = losses[i]
        residuals[i], losses[i] = odds / (odds + 1) * signs[i], log(odds + 1)
