"""Scores that read only the order of predictions: the rank IC and the area under the ROC curve."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastens._kernels.jit import kernel_array
from fastens._kernels.ranks import centred_ranks

Floats = NDArray[np.float64]


class DatedRanks:
    """The ranks of the targets within each date, for correlating with many predictions.

    Dates are numbered in order. Weights count as repeats of a row within its date.
    """

    def __init__(self, y: Any, times: Any, weights: Floats | None = None) -> None:
        self._dates, self.times = pd.factorize(times, sort=True)
        self._weights = np.ones(len(y)) if weights is None else weights / weights.max()
        ranks = self._ranks(y)
        self._weighted_ranks = self._weights * ranks
        self._spread = self._sums(self._weighted_ranks * ranks)
        self._date_weights = self._sums(self._weights) / np.bincount(self._dates)

    def correlations(self, predicted: Any) -> Floats:
        """Spearman's, by date: 0 if the predictions are all equal, and NaN if the targets are."""
        ranks = self._ranks(predicted)
        scale = np.sqrt(self._spread * self._sums(self._weights * ranks**2))
        undefined = np.where(self._spread > 0, 0.0, np.nan)
        return np.divide(
            self._sums(self._weighted_ranks * ranks), scale, undefined, where=scale > 0
        )

    def mean_correlation(self, predicted: Any) -> float:
        """Over the dates that have one, each counting by its rows' mean weight."""
        ranked = self._spread > 0
        if not ranked.any():
            return np.nan
        by_date = self.correlations(predicted)[ranked]
        return float(np.average(by_date, weights=self._date_weights[ranked]))

    def _ranks(self, values: Any) -> Floats:
        return _ranks_within(values, self._dates, len(self.times), self._weights)

    def _sums(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self._dates, values), np.float64)


def has_order(labels: NDArray[Any]) -> bool:
    """Names have none: "high" sorts before "low". With only two, either order scores the same."""
    return not isinstance(labels[0], str | bytes) or len(pd.unique(labels)) <= 2


def check_order(labels: NDArray[Any]) -> None:
    if not has_order(labels):
        raise ValueError(
            f"rank_ic needs to know the order of y's classes, but they are names such as "
            f"{str(labels[0])!r}; give numbers instead, such as an ordered category's .cat.codes"
        )


def area_under_roc(positive: NDArray[np.bool_], confidence: Any, weights: Floats | None) -> float:
    """The chance that a positive row outranks a negative one; NaN without one of each."""
    weights = np.ones(len(positive)) if weights is None else weights / weights.max()
    of_positives = weights * positive
    pairs = of_positives.sum() * (weights - of_positives).sum()
    if not pairs:
        return np.nan
    ranks = _ranks_within(confidence, np.zeros(len(positive), np.int64), 1, weights)
    return float(0.5 + (of_positives * ranks).sum() / (2 * pairs))


def _ranks_within(values: Any, groups: Any, n_groups: int, weights: Floats) -> Floats:
    values = kernel_array(values, np.float64).ravel()
    if len(values) != len(groups) or np.isnan(values).any():
        raise ValueError("a score of ranks needs one number a row, and no NaN")
    ranks = np.empty(len(values))
    centred_ranks(
        values, values.argsort(), kernel_array(groups, np.int64), weights, n_groups, ranks
    )
    return ranks
