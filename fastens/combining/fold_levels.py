"""Removes from out-of-fold predictions the mean of the rows that each fold's model trained on.

When a test fold's mean is high, the mean of the other rows is low, and a model carries that into
every prediction for the fold. Pooled over the folds, the predictions then fall where y rises. With
overlapping labels the folds' means differ so much that this outweighs a weak signal, and whatever
learns from the predictions reverses it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from fastens._data.dataset import Dataset
from fastens.resampling.plan import Draw, Plan

Floats = NDArray[np.float64]

# Folds whose means differ no more than independent rows make them at this level are left alone.
_SIGNIFICANCE = 0.01


class FoldLevels:
    """How far the mean of each fold's training rows lies from the mean of all the rows.

    `data.y` holds numbers, or with `n_classes` the positions of classes. The mean of classes is
    the share of each.
    """

    def __init__(self, plan: Plan[Draw], data: Dataset, n_classes: int | None) -> None:
        self._y, self._n_classes = data.y, n_classes
        self._weights = np.ones(len(data)) if data.weights is None else data.weights
        self._mean = self._mean_of(slice(None))
        gaps, self._tests = [], []
        for fold in (plan[index] for index in range(len(plan))):
            gaps.append(self._mean_of(fold.rows) - self._mean)
            self._tests.append(np.asarray(fold.held_out))
        self._gaps = np.array(gaps)
        totals = np.array([self._weights[rows].sum() for rows in self._tests])
        self._shares = totals / (totals.sum() or 1.0)
        self._matter = self._means_differ()

    def removed_from(self, outputs: Sequence[Floats], method: str) -> list[Floats]:
        """One member's predictions for each fold, as if all folds had trained on the same mean.

        A model need not carry the mean: it may have no intercept, or its features may explain the
        difference. So the part that it carries is measured, from the folds' mean predictions.
        """
        gaps, most = self._gaps_in_units_of(outputs[0].shape[1], method)
        centred = gaps - self._shares @ gaps
        spread = self._shares @ (centred**2).sum(axis=1)
        if not (self._matter and spread > 0):
            return list(outputs)
        pairs = zip(self._tests, outputs, strict=True)
        levels = np.array([self._row_shares(rows) @ output for rows, output in pairs])
        carried = np.clip(self._shares @ (levels * centred).sum(axis=1) / spread, 0, most)
        moved = [output - carried * gap for output, gap in zip(outputs, gaps, strict=True)]
        return [np.clip(each, 0, 1) for each in moved] if method == "predict_proba" else moved

    def _row_shares(self, rows: Any) -> Floats:
        return np.asarray(self._weights[rows] / (self._weights[rows].sum() or 1.0))

    def _mean_of(self, rows: Any) -> Floats:
        if self._n_classes is None:
            return np.array([self._row_shares(rows) @ self._y[rows]])
        return np.bincount(self._y[rows], self._row_shares(rows), self._n_classes).astype(float)

    def _means_differ(self) -> bool:
        """A chi-squared test of the test folds' means, as if rows were independent."""
        if self._n_classes is None:
            variance = self._row_shares(slice(None)) @ (self._y - self._mean) ** 2
        else:
            variance = self._mean @ (1 - self._mean)
        weighed = [rows for rows, share in zip(self._tests, self._shares, strict=True) if share]
        squares = sum(
            ((self._mean_of(rows) - self._mean) ** 2).sum() / (self._row_shares(rows) ** 2).sum()
            for rows in weighed
        )
        return bool(squares > variance * chdtri(len(weighed), _SIGNIFICANCE))

    def _gaps_in_units_of(self, width: int, method: str) -> tuple[Floats, float]:
        """The gaps with a column for each of a member's, and the most that it can carry of them."""
        if self._n_classes is None:
            return self._gaps, 1.0
        gaps = self._gaps
        if width != self._n_classes:  # One column, which grows with the number of the class.
            gaps = gaps @ np.arange(self._n_classes)[:, None]
        # Log odds and votes move further than the share of a class does.
        slope = 1 / max((self._mean * (1 - self._mean)).mean(), 1e-9)
        return gaps, 1.0 if method == "predict_proba" else slope
