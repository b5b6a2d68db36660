"""Binomial masses and tails that keep their relative accuracy down to underflow.

Counts are whole numbers held in float64. Masses use Loader's saddle-point form, and tails
multiply a mass by Didonato and Morris's continued fraction for the incomplete beta function.
Tails of few trials are summed directly.
"""

import math

import numpy as np
from numba import float64

from fastens._kernels.jit import fused, kernel, reads, subroutine, writes

_TAU = 2 * math.pi
_LOG_2 = math.log(2)
_TOLERANCE = 1e-15
_NEGLIGIBLE = 2e-17  # Taking this from 1 changes nothing.
_LANES, _TERMS_A_ROUND = 256, 8
_SMALL_STIRLING_ERRORS = np.array(
    [0.0]
    + [math.log(math.factorial(n) / n**n * math.exp(n) / math.sqrt(_TAU * n)) for n in range(1, 32)]
    + [0.0]
)
_FEW_TRIALS = 48  # Every count of paths is then exact in float64.
_PATHS = np.array(
    [[float(math.comb(i + j, j)) for j in range(_FEW_TRIALS)] for i in range(_FEW_TRIALS)]
)


@fused
def stirling_error(n: float) -> float:
    """log(n!) less Stirling's approximation to it."""
    inverse = 1 / n
    square = inverse * inverse
    series = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square * (1 / 1680))))
    return _SMALL_STIRLING_ERRORS[np.uint64(min(n, 32.0))] + series * (n >= 32)


@fused
def deviance(x: float, mean: float, excess: float) -> float:
    """x log(x / mean) - excess, where excess is x - mean, without cancellation near the mean.

    A far mean is doubled or halved until it is near x, so one series serves without branching.
    """
    x_bits = np.float64(x * 2.0**64).view(np.int64)  # Scaled, as subnormals lack an exponent.
    mean_bits = np.float64(mean * 2.0**64).view(np.int64)
    far = abs(excess) > 0.25 * (x + mean)
    doublings = ((x_bits - mean_bits + 2**51) >> 52) * far
    near_mean = np.int64(mean_bits + (doublings << 52)).view(np.float64) * 2.0**-64
    near_excess = (x - near_mean) * far + excess * (not far)
    ratio = near_excess / (x + near_mean)
    square = ratio * ratio
    series = 0.0
    for odd in range(25, 1, -2):
        series = (series + 1 / odd) * square
    shift = x * doublings * _LOG_2 + (near_excess - excess)
    return shift + ratio * (near_excess + 2 * x * series)


@subroutine(forceinline=True, fastmath=False)
def _halves(x: float) -> tuple[float, float]:
    """Dekker's split into two parts of 26 bits, whose products are exact."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


@subroutine(forceinline=True, fastmath=False)
def _excess(n: float, p: float, x: float) -> float:
    """x - n p. Rounding n p first would cost far tails 3e-11 at n = 1e8."""
    n_high, n_low = _halves(n)
    p_high, p_low = _halves(p)
    return x - n_high * p_high - n_high * p_low - n_low * p_high - n_low * p_low


@fused
def _exponent(a: float, b: float, p: float) -> float:
    """The exponent of `_saddle_point`. It calls no library, so loops over it vectorise."""
    n = a + b
    excess = _excess(n, p, a)
    exponent = stirling_error(n) - stirling_error(a) - stirling_error(b)
    return exponent - deviance(a, n * p, excess) - deviance(b, n * (1 - p), -excess)


@fused
def _saddle_point(a: float, b: float, exponent: float) -> float:
    """p^a (1 - p)^b / B(a, b), for a, b >= 1 and 0 < p < 1."""
    return math.exp(exponent) * math.sqrt(a * b / (_TAU * (a + b))) if exponent > -746 else 0.0


@subroutine()
def binomial_mass(n: float, p: float, x: float) -> float:
    """P[X = x], for x from 0 to n."""
    if x == 0:
        return math.exp(n * math.log1p(-p))
    if x == n:
        return p**n
    if p == 0 or p == 1:
        return 0.0
    return _saddle_point(x, n - x, _exponent(x, n - x, p)) * (n / (x * (n - x)))


@fused
def _open_fraction(n: float, p: float, m: float, exponent: float) -> tuple[float, ...]:
    """P[X > m] as 0 plus the upper tail or 1 minus the lower, whichever is away from the mean.

    Returns the 0 or 1, the signed tail after one term of its fraction, Lentz's ratio of
    numerators, and the a, b, x and excess of the I_x(a, b) that the tail equals.
    """
    a, b = m + 1, n - m
    excess = _excess(n + 1, p, a)
    front = _saddle_point(a, b, exponent)
    lower = excess < 0
    a, b, x = a + (b - a) * lower, b + (a - b) * lower, abs(lower - p)  # Swaps without a branch.
    ratio = (a + 1) / (a * (abs(excess) + 1))
    return 1.0 * lower, front * ratio * (1 - 2 * lower), ratio, a, b, x, abs(excess)


@fused
def _add_term(
    i: float, a: float, b: float, x: float, excess: float, top: float, bottom: float
) -> tuple[float, float, float]:
    """Term i by Lentz's method: the factor for the tail, and the two new ratios.

    Every term is positive, so nothing cancels and the factors bracket the error.
    """
    inverses = 1 / ((a + 2 * i - 1) * (a + 2 * i + 1))
    before, after = inverses * (a + 2 * i + 1), inverses * (a + 2 * i - 1)
    shared = i * max(b - i, 0.0) * x * before
    numerator = (a + i - 1) * (a + b + i - 1) * x * before * shared
    denominator = i + shared + (a + i) * (excess + 1 + i * (2 - x)) * after
    top_growth, bottom_growth = denominator + numerator * top, denominator + numerator * bottom
    shrink = 1 / (top_growth * bottom_growth)  # Division is the slow step, so one serves three.
    return top_growth * top_growth * shrink, bottom_growth * shrink, top_growth * shrink


@fused
def _unsettled(tail: float, factor: float, negligible: float) -> bool:
    change = abs(factor - 1)
    return (change > _TOLERANCE) & (abs(tail) * change > negligible * (tail < 0))


@subroutine()
def split_tail(n: float, p: float, m: float, negligible: float) -> tuple[float, float]:
    """P[X > m] for 0 <= m < n and 0 < p < 1, as (0, the upper tail) or (1, minus the lower).

    A lower tail may be off by `negligible`.
    """
    whole, tail, bottom, a, b, x, excess = _open_fraction(n, p, m, _exponent(m + 1, n - m, p))
    i, factor, top = 1.0, 0.0, 0.0
    while _unsettled(tail, factor, negligible):
        factor, top, bottom = _add_term(i, a, b, x, excess, top, bottom)
        tail *= factor
        i += 1
    return whole, tail


@fused
def _summed_tail(n: float, p: float, m: float) -> float:
    """P[X > m] for few trials, as the chance that a successes come before b failures.

    The side away from the mean is the one summed, so the result never rounds past 1.
    """
    a, b = int(m) + 1, int(n) - int(m)
    lower = (n + 1) * p > a
    a, b = a + (b - a) * lower, b + (a - b) * lower
    success, failure = abs(lower - p), abs((not lower) - p)
    tail = 0.0
    for failures in range(b - 1, -1, -1):
        tail = tail * failure + _PATHS[np.uint64(a - 1), np.uint64(failures)]
    for bit in range(6):  # Times success**a, without its branches.
        wanted = (a >> bit) & 1
        tail *= success * wanted + (1 - wanted)
        success *= success
    return abs(lower - tail)


@fused
def _plain_tail(n: float, p: float, m: float) -> float:
    """P[X > m] where it needs no fraction, and -1 elsewhere."""
    if m < 0:
        return 1.0
    if m >= n:
        return 0.0
    if n <= _FEW_TRIALS:
        return _summed_tail(n, p, m)
    if m >= n - 1 or p == 0 or p == 1:
        return p**n
    return -1.0


@subroutine()
def upper_tail(n: float, p: float, m: float) -> float:
    """P[X > m], for any m."""
    plain = _plain_tail(n, p, m)
    if plain >= 0:
        return plain
    whole, tail = split_tail(n, p, np.floor(m), _NEGLIGIBLE)
    return whole + tail


@kernel(float64, float64, float64)
def one_tail(n: float, p: float, m: float) -> float:
    """P[X > m], without the cost of arrays."""
    return upper_tail(n, p, m)


@kernel(reads(float64), reads(float64), reads(float64), writes(float64))
def fill_tails(n: np.ndarray, p: np.ndarray, m: np.ndarray, out: np.ndarray) -> None:
    """P[X > m], element by element. Unsettled fractions advance in step, in vector registers."""
    lanes = np.empty((8, _LANES))
    tail, bottom, a, b = lanes[0], lanes[1], lanes[2], lanes[3]
    x, excess, top, cell = lanes[4], lanes[5], lanes[6], lanes[7]
    exponent, factor = np.empty(_LANES), np.empty(_LANES)
    for first in range(0, len(out), _LANES):
        size, busy = min(_LANES, len(out) - first), 0
        for j in range(size if n[first : first + size].max() > _FEW_TRIALS else 0):
            at = np.uint64(first + j)
            count = min(max(np.floor(m[at]), 0.0), n[at] - 1)
            exponent[j] = _exponent(count + 1, n[at] - count, p[at])
        for c in range(first, first + size):
            out[c] = _plain_tail(n[c], p[c], m[c])
            if out[c] < 0:
                opened = _open_fraction(n[c], p[c], np.floor(m[c]), exponent[c - first])
                out[c], tail[busy], bottom[busy], a[busy], b[busy], x[busy], excess[busy] = opened
                top[busy], cell[busy] = 0.0, c
                busy += _unsettled(tail[busy], 0.0, _NEGLIGIBLE)
        i = 1.0
        while busy:
            for _ in range(_TERMS_A_ROUND):
                for j in range(busy):
                    step = _add_term(i, a[j], b[j], x[j], excess[j], top[j], bottom[j])
                    factor[j], top[j], bottom[j] = step
                    tail[j] *= factor[j]
                i += 1
            kept = 0
            for j in range(busy):
                unsettled = _unsettled(tail[j], factor[j], _NEGLIGIBLE)
                out[int(cell[j])] += tail[j] * (not unsettled)
                for field in range(8):
                    lanes[field, kept] = lanes[field, j]
                kept += unsettled
            busy = kept
