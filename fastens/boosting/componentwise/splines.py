"""Spline components: one penalised cubic B-spline (P-spline) for each feature."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fastens._kernels.splines import add_splines, add_to_sorted, cell_moments, sort_by_cell
from fastens.boosting.componentwise.smoothing import basis_cubics, fit_smoothers
from fastens.boosting.losses import Floats, Loss, weighted

Step = tuple[int, Floats]  # The feature and the change of its B-spline coefficients.


@dataclass(frozen=True)
class Splines:
    """The candidates of `GAMBoost`. Feature j's cells start at `lows[j]`, `spacings[j]` apart.

    Values are first brought within `floors` and `ceilings`, which are finite only by outliers.
    """

    lows: Floats
    spacings: Floats
    floors: Floats
    ceilings: Floats
    n_cells: int
    degrees_of_freedom: float

    def learner(self, X: Floats, loss: Loss, scores: Floats) -> "SplineLearner":
        return SplineLearner(X, self, loss, scores)


class SplinePath:
    """Each feature's curve, round by round."""

    def __init__(self, splines: Splines, steps: Sequence[Step], penalties: Floats) -> None:
        self._splines, self.penalties = splines, penalties
        self.selected = np.array([feature for feature, _ in steps], dtype=np.int64)
        self._changes = np.reshape([change for _, change in steps], (-1, splines.n_cells + 3))
        self._used, slots = np.unique(self.selected, return_inverse=True)
        sums = np.zeros((len(self._used), splines.n_cells + 3))
        np.add.at(sums, slots, self._changes)
        self._cubics = self._as_cubics(sums)

    def total(self, X: Floats) -> Floats:
        return self._evaluate(X, self._used, self._cubics)

    def increments(self, X: Floats) -> Iterator[Floats]:
        X = np.asfortranarray(X)
        for i in range(len(self.selected)):
            yield self._evaluate(X, self.selected[i : i + 1], self._as_cubics(self._changes[[i]]))

    def importances(self, falls: Floats, n_features: int) -> Floats:
        return np.bincount(self.selected, falls, n_features).astype(np.float64)

    def mean_effects(self, X: Floats, weights: Floats | None) -> Floats:
        means = np.zeros(X.shape[1])
        for k, feature in enumerate(self._used):
            effects = self._evaluate(X, self._used[[k]], self._cubics[[k]])
            means[feature] = weighted(effects, weights).mean()
        return means

    def effects(self, X: Floats) -> Floats:
        """The total, split by feature."""
        effects = np.zeros(X.shape)
        for k, feature in enumerate(self._used):
            effects[:, feature] = self._evaluate(X, self._used[[k]], self._cubics[[k]])
        return effects

    def _as_cubics(self, coefficients: Floats) -> Floats:
        n_cells = self._splines.n_cells
        return (coefficients @ basis_cubics(n_cells)).reshape(-1, n_cells, 4)

    def _evaluate(self, X: Floats, features: np.ndarray, cubics: Floats) -> Floats:
        scores, own = np.zeros(len(X)), self._splines
        if X.shape[1] != len(own.lows):
            raise ValueError(f"X has {X.shape[1]} features, but the curves are of {len(own.lows)}")
        add_splines(X, features, own.lows, own.spacings, own.floors, own.ceilings, cubics, scores)
        return scores


class SplineLearner:
    """Keeps each feature's rows sorted by cell, so that a round sums contiguous runs."""

    def __init__(self, X: Floats, splines: Splines, loss: Loss, scores: Floats) -> None:
        self._splines, self._loss, self._scores = splines, loss, scores
        (n_rows, n_features), n_cells = X.shape, splines.n_cells
        self._sorted = (
            np.empty((n_features, n_rows), dtype=np.uint32),
            np.empty((n_features, n_rows)),
            np.zeros((n_features, n_cells + 1), dtype=np.int64),
        )
        weights = np.ones(n_rows) if loss.weights is None else loss.weights
        weight_moments = np.zeros((n_features, n_cells, 7))
        for j, column in enumerate(X.T):
            knots = splines.lows[j], splines.spacings[j]
            sort_by_cell(column, *knots, weights, *self._feature(j), weight_moments[j])
        self._smoothers = fit_smoothers(weight_moments, splines.degrees_of_freedom)
        self._moments = np.empty((n_features, n_cells, 4))
        self._cubics = basis_cubics(n_cells)

    def improve(self, rate: float) -> tuple[Step, float]:
        residuals = weighted(self._loss.residuals, self._loss.weights)
        cell_moments(*self._sorted, residuals, self._moments)
        products = self._moments.reshape(len(self._moments), -1) @ self._cubics.T
        best, coefficients = self._smoothers.best_fit(products)
        change = rate * coefficients
        add_to_sorted(*self._feature(best), (change @ self._cubics).reshape(-1, 4), self._scores)
        return (best, change), self._loss.evaluate(self._scores)

    def path(self, steps: Sequence[Step]) -> SplinePath:
        return SplinePath(self._splines, steps, self._smoothers.penalties)

    def _feature(self, j: int) -> list[np.ndarray]:
        return [part[j] for part in self._sorted]
