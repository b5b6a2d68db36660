"""The chance that the right class wins a plurality vote among three or more classes.

Given x right votes, the counts of the k - 1 rival classes are independent Poisson variables
conditioned on their sum, at any rate. The chance that none passes x is then one coefficient of a
polynomial's power, which a discrete Fourier sum extracts. The rate is chosen to put that
coefficient at the polynomial's peak, so that even a tiny chance keeps its relative accuracy.
"""

import math

import numpy as np
from numba import float64

from fastens._kernels.binomial import binomial_mass, deviance, stirling_error, upper_tail
from fastens._kernels.jit import kernel, reads, subroutine, writes

_TAU = 2 * math.pi


@subroutine()
def _log_poisson(count: float, rate: float) -> float:
    if count == 0:
        return -rate
    spread = 0.5 * math.log(_TAU * count)
    return -stirling_error(count) - deviance(count, rate, count - rate) - spread


@subroutine()
def _fill_shortfalls(x: int, rate: float, chances: np.ndarray) -> tuple[int, float]:
    """Chances that a Poisson count capped at x is 0, 1, ... short of x; their number and mean."""
    weight, total, moment, width = 1.0, 0.0, 0.0, 0
    while weight > 1e-22 * total:
        chances[width] = weight
        total += weight
        moment += weight * width
        weight *= (x - width) / rate
        width += 1
    for shortfall in range(width):
        chances[shortfall] /= total
    return width, moment / total


@subroutine()
def _tie_weighted_power(below: complex, level: float, k: int) -> complex:
    """Sum over t of C(k-1, t) level^t below^(k-1-t) / (t + 1), for t rivals tied with the winner.

    That is ((below + level)^k - below^k) / (k level), here by doubling, which cancels nothing.
    """
    either = below + level
    quotient, below_power, either_power = 0j, 1 + 0j, 1 + 0j
    for bit in range(int(math.log2(k)), -1, -1):
        quotient *= either_power + below_power
        below_power, either_power = below_power * below_power, either_power * either_power
        if k >> bit & 1:
            quotient = quotient * either + below_power
            below_power, either_power = below_power * below, either_power * either
    return quotient * (1 / k)


@subroutine(fastmath={"contract"})
def _coefficient(chances: np.ndarray, width: int, k: int, degree: int, circle: np.ndarray) -> float:
    """Tie-weighted chance that the rivals' shortfalls add up to `degree`.

    `circle` holds the cosines and sines of half of an odd number of roots of unity.
    """
    half = circle.shape[1]
    n_roots = 2 * half - 1
    cosine, sine = circle[0], circle[1]
    real, imaginary = np.zeros(half), np.zeros(half)
    for shortfall in range(width - 1, 0, -1):
        chance = chances[shortfall]
        for f in range(half):
            shifted = real[f] + chance
            real[f] = shifted * cosine[f] - imaginary[f] * sine[f]
            imaginary[f] = shifted * sine[f] + imaginary[f] * cosine[f]
    total = 0.0
    for f in range(half):
        value = _tie_weighted_power(complex(real[f], imaginary[f]), chances[0], k)
        angle = _TAU * (f * degree % n_roots) / n_roots
        total += (2 if f else 1) * (value.real * math.cos(angle) + value.imag * math.sin(angle))
    return total / n_roots


@subroutine()
def _win_chance(n: int, k: int, x: int, circle: np.ndarray) -> float:
    """The chance of winning with x of n votes, for n/k <= x < n."""
    rivals, wrong, shortfall = k - 1, n - x, k * x - n
    even_rate = wrong / rivals
    chances = np.empty(x + 1)
    low, high, width = even_rate, 4.0 * k * x, 0
    for _ in range(24):
        rate = math.sqrt(low * high)
        width, mean = _fill_shortfalls(x, rate, chances)
        low, high = (rate, high) if mean * rivals > max(shortfall, 0.5) else (low, rate)

    # The most even outcome, whose true chance is known, converts back from the chosen rate.
    count, n_higher = wrong // rivals, wrong % rivals
    log_scale = -_log_poisson(float(wrong), float(wrong))
    for votes, n_classes in ((count, rivals - n_higher), (count + 1, n_higher)):
        if n_classes:
            log_ratio = _log_poisson(float(votes), even_rate) - math.log(chances[x - votes])
            log_scale += n_classes * log_ratio
    return _coefficient(chances, width, k, shortfall, circle) * math.exp(log_scale)


@kernel(float64, float64, reads(float64), writes(float64))
def fill_plurality(n: float, k: float, ps: np.ndarray, out: np.ndarray) -> None:
    """Accuracy of n voters among k >= 3 classes at each of `ps`, in time n^1.5 / k."""
    half = int(5 * math.sqrt(n)) + 20  # Aliased terms lie ten standard deviations away.
    circle = np.empty((2, half))
    for f in range(half):
        angle = _TAU * f / (2 * half - 1)
        circle[0, f], circle[1, f] = math.cos(angle), math.sin(angle)
    for j in range(len(ps)):
        out[j] = 0.0
    x = (n + k - 1) // k
    while (k - 1) * upper_tail(n - x, 1 / (k - 1), x - 1) > 1e-17:  # Some rival may reach x.
        chance = _win_chance(int(n), int(k), int(x), circle)
        for j in range(len(ps)):
            out[j] += chance * binomial_mass(n, ps[j], x)
        x += 1
    for j in range(len(ps)):
        out[j] = min(1.0, out[j] + upper_tail(n, ps[j], x - 1))
