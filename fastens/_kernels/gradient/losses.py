"""Each loss and its derivatives, for a block of rows. Every loop vectorises."""

import numpy as np
from numpy.typing import NDArray

from fastens._kernels.exponential import exp, log, odds_against
from fastens._kernels.gradient.state import (
    ABSOLUTE,
    BINOMIAL,
    CURVATURE,
    HUBER,
    MULTINOMIAL,
    POISSON,
    PULL,
    PULL_SIZE,
    PULL_SQUARES,
    QUANTILE,
    SQUARED,
    TOP_CURVATURE,
)
from fastens._kernels.jit import subroutine
from fastens._kernels.tree.declare import routine, signed

_LEAST_CURVATURE = 1e-16  # Of a row whose probability has rounded to 0 or 1.

_summing = subroutine(_nrt=False, fastmath={"reassoc"})


@routine
def find_residuals(
    rules: np.record, y: NDArray, scores: NDArray, residuals: NDArray, losses: NDArray
) -> None:
    """Each row's residual and loss.

    The Poisson deviance lacks its term in y alone, and the log loss awaits `take_logarithms`.
    """
    loss, width, quantile = rules.loss, rules.huber_width, rules.quantile
    if loss == BINOMIAL:
        for i in range(len(y)):
            losses[i] = odds_against(scores[i], 2 * y[i] - 1)
        for i in range(len(y)):
            odds = losses[i]
            residuals[i], losses[i] = odds / (odds + 1) * (2 * y[i] - 1), odds + 1
    elif loss == POISSON:
        for i in range(len(y)):
            mean = exp(scores[i])
            residuals[i], losses[i] = y[i] - mean, 2 * (mean - y[i] * scores[i])
    elif loss == SQUARED:
        for i in range(len(y)):
            residual = y[i] - scores[i]
            residuals[i], losses[i] = residual, residual * residual
    else:
        above, below = (quantile, 1 - quantile) if loss == QUANTILE else (1.0, 1.0)
        for i in range(len(y)):
            residuals[i] = residual = y[i] - scores[i]
            size = max(above * residual, -below * residual)
            inner = min(size, width)
            losses[i] = inner * (size - inner / 2) if loss == HUBER else size


@routine
def find_class_residuals(
    y: NDArray, scores: NDArray, residuals: NDArray, start: int, losses: NDArray, totals: NDArray
) -> None:
    """The same under a softmax, from row `start` on. The logarithm of `totals` adds to `losses`."""
    stop, tops = start + len(y), losses
    for i in range(len(y)):
        tops[i], totals[i] = -np.inf, 0.0
    for label in range(len(scores)):
        own = scores[label, start:stop]
        for i in range(len(y)):
            tops[i] = max(tops[i], own[i])
    for label in range(len(scores)):
        own, odds = scores[label, start:stop], residuals[label, start:stop]
        for i in range(len(y)):
            odds[i] = value = exp(own[i] - tops[i])
            totals[i] += value
    for i in range(len(y)):
        totals[i] = 1 / totals[i]
    for label in range(len(scores)):
        own, odds = scores[label, start:stop], residuals[label, start:stop]
        for i in range(len(y)):
            hit = 1.0 if y[i] == label else 0.0
            odds[i] = hit - odds[i] * totals[i]
            losses[i] -= hit * own[i]
    for i in range(len(y)):
        totals[i] = max(1 / totals[i], 1.0)


@routine
def take_logarithms(terms: NDArray, only_summed: bool) -> None:
    """Take logarithms in place. If only their sum matters, one does for a product of eight."""
    n = len(terms)
    for _ in range(3 if only_summed and n % 8 == 0 else 0):
        n //= 2
        upper = terms[n:]
        for i in range(n):
            terms[i], upper[i] = terms[i] * upper[i], 0.0
    for i in range(n):
        terms[i] = log(terms[i])


@routine
def differentiate(
    rules: np.record, width: float, y: NDArray, residuals: NDArray, weights: NDArray, out: NDArray
) -> None:
    """Put each row's pull and curvature in `out`. `width` is where Huber's loss turns straight."""
    loss, factor, pulls, curvatures = rules.loss, rules.curvature_factor, out[PULL], out[CURVATURE]
    if loss in (ABSOLUTE, QUANTILE):
        above, below = rules.quantile, rules.quantile - 1
        for i in range(len(y)):
            slope = above if residuals[i] > 0 else below if residuals[i] < 0 else 0.0
            pulls[i], curvatures[i] = weights[i] * slope, weights[i]
    elif loss in (BINOMIAL, MULTINOMIAL) and rules.newton:
        for i in range(len(y)):
            miss = abs(residuals[i])
            curvature = max(factor * miss * (1 - miss), _LEAST_CURVATURE)
            pulls[i], curvatures[i] = weights[i] * residuals[i], weights[i] * curvature
    elif loss == POISSON:
        for i in range(len(y)):
            mean = max(y[i] - residuals[i], _LEAST_CURVATURE * y[i])
            pulls[i], curvatures[i] = weights[i] * residuals[i], weights[i] * mean
    elif loss == HUBER:
        for i in range(len(y)):
            pulls[i], curvatures[i] = weights[i] * min(max(residuals[i], -width), width), weights[i]
    else:
        for i in range(len(y)):
            pulls[i], curvatures[i] = weights[i] * residuals[i], weights[i]


@_summing
def weighted_sum(values: NDArray, weights: NDArray) -> tuple[float, float]:
    """The sum of the values times the weights, and that of the weights."""
    total = weight = 0.0
    for i in range(len(weights)):
        total += values[i] * weights[i]
        weight += weights[i]
    return total, weight


@_summing
def add_sizes(pulls: NDArray, curvatures: NDArray, sums: NDArray) -> None:
    """Add to `sums` what decides the units of a block's pulls and curvatures."""
    pull = size = squares = curvature = 0.0
    top = 0  # Positive floats are ordered as their bits are, and that maximum vectorises.
    for i in range(len(pulls)):
        pull += pulls[i]
        size += abs(pulls[i])
        squares += pulls[i] * pulls[i]
    for i in range(len(curvatures)):
        curvature += curvatures[i]
        top = max(top, signed(np.float64(curvatures[i]).view(np.int64)))
    sums[PULL] += pull
    sums[PULL_SIZE] += size
    sums[PULL_SQUARES] += squares
    sums[CURVATURE] += curvature
    sums[TOP_CURVATURE] = max(sums[TOP_CURVATURE], np.int64(top).view(np.float64))
