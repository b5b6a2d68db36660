"""Prediction intervals for a backtest, from the errors that were known at each origin.

A half-width is the product of three terms. The asset's recent mean absolute error follows its
volatility. A quantile of the earlier errors, each divided by that mean, supplies the shape of
their tails. A correction widens the band while misses have been too many, and narrows it while
they have been too few, as in adaptive conformal inference (Gibbs and Candes, 2021).
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.stats import norm

from fastens.spans.times import Ticks

Floats = NDArray[np.float64]

# Ratios of an error to its scale are counted in bins, so that a quantile costs the same at every
# origin. These edges are one percent apart.
_RATIO_EDGES = np.exp(np.arange(-9, 9, 0.01))
_LEAST_MEMORY = 20  # Errors of each asset that its scale rests on.
# Both are in delays, the time that a forecast waits for its answer. Acting faster would overshoot.
_MEMORY_DELAYS, _REPAYMENT_DELAYS = 2.0, 6.0
_MOST_CORRECTION = math.log(10)


def half_widths(
    errors: Floats, series: NDArray[np.intp], origins: Ticks, known: Ticks, coverage: float
) -> Floats:
    """For forecasts in the order of their origins, how far the band reaches on either side.

    It is NaN until enough errors are known to hold the asked quantile.
    """
    sizes, by_arrival = np.abs(errors), np.argsort(known, kind="stable")
    starts = np.flatnonzero(np.append(True, origins[1:] != origins[:-1]))
    arrived = np.searchsorted(known[by_arrival], origins[starts], side="right")
    scales, widths = np.full((2, len(errors)), np.nan)
    known_then = np.repeat(arrived, np.diff(starts, append=len(errors)))
    band = _Band(int(series.max()) + 1, coverage)
    for start, stop, n_known in zip(starts, [*starts[1:], len(errors)], arrived, strict=True):
        if n_known > band.n_known:
            new = by_arrival[band.n_known : n_known]
            delay = n_known - known_then[new].mean()
            band.learn(sizes[new], series[new], scales[new], widths[new], delay)
        if band.n_known:
            scale = band.scales(series[start:stop])
            widths[start:stop] = scale * band.multiple
            # A ratio to a scale that rested on the first few errors would distort the quantile.
            scales[start:stop] = scale if band.n_known >= band.memory else np.nan
    return widths


class _Band:
    """What the errors so far say of the next ones."""

    def __init__(self, n_series: int, coverage: float) -> None:
        self.n_known, self.memory, self.multiple = 0, 0.0, np.nan
        self._coverage = coverage
        self._sums, self._counts = np.zeros((2, n_series))
        self._ratios = np.zeros(len(_RATIO_EDGES), np.int64)
        self._delay = self._correction = 0.0
        reach = norm.ppf((1 + coverage) / 2)
        self._gain = 1 / (2 * reach * norm.pdf(reach))  # Log width for each unit of coverage.

    def scales(self, series: NDArray[np.intp]) -> Floats:
        """Each asset's recent mean error. One that has none yet takes that of all the assets."""
        pooled = np.full(len(series), self._sums.sum() / self._counts.sum())
        counts = self._counts[series]
        return np.divide(self._sums[series], counts, pooled, where=counts > 1e-9)

    def learn(
        self, sizes: Floats, series: NDArray[np.intp], scales: Floats, widths: Floats, delay: float
    ) -> None:
        """Take in errors, with the scales and widths of their forecasts.

        `delay` is how many errors became known while each of these was awaited, on average.
        """
        self.n_known += len(sizes)
        self._delay += (delay - self._delay) * len(sizes) / self.n_known
        n_active = max(int(np.count_nonzero(self._counts > 0.5)), 1)
        self.memory = max(_MEMORY_DELAYS * self._delay, _LEAST_MEMORY * n_active)
        fading = math.exp(-len(sizes) / self.memory)
        self._sums = fading * self._sums + np.bincount(series, sizes, len(self._sums))
        self._counts = fading * self._counts + np.bincount(series, minlength=len(self._counts))

        scales = np.where(scales > 0, scales, self.scales(series))  # The first forecasts had none.
        ratios = np.divide(sizes, scales, np.zeros(len(sizes)), where=scales > 0)
        np.add.at(self._ratios, _RATIO_EDGES[:-1].searchsorted(ratios), 1)

        surplus = np.sum(sizes > widths) - (1 - self._coverage) * np.isfinite(widths).sum()
        self._correction += (
            self._gain * surplus / (self.memory * _REPAYMENT_DELAYS / _MEMORY_DELAYS)
        )
        self._correction = min(max(self._correction, -_MOST_CORRECTION), _MOST_CORRECTION)
        rank = math.ceil((self.n_known + 1) * self._coverage - 1e-9)
        if rank <= self.n_known:
            quantile = _RATIO_EDGES[self._ratios.cumsum().searchsorted(rank)]
            self.multiple = quantile * math.exp(self._correction)
