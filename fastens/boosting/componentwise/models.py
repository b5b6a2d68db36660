"""GLMBoost and GAMBoost: two kinds of component, each with two losses."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastens._checks.limits import MAX_KNOTS
from fastens._checks.scalars import check_int, check_real
from fastens.boosting.base import BoostedClassifier, BoostedRegressor
from fastens.boosting.componentwise.base import Componentwise
from fastens.boosting.componentwise.lines import Lines
from fastens.boosting.componentwise.outliers import ordinary_range
from fastens.boosting.componentwise.splines import Splines
from fastens.boosting.losses import Floats
from fastens.boosting.mboost_docs import documented


class _GLMBoost(Componentwise):
    @property
    def coef_path_(self) -> Floats:
        """The coefficients after 0 to `n_estimators_` rounds, one row a round."""
        check_is_fitted(self)
        changes = np.zeros((self.n_estimators_ + 1, self.n_features_in_ + 1))
        changes[np.arange(1, len(changes)), self.selected_ + 1] = self._path.changes
        return changes[:, 1:].cumsum(axis=0)

    def _components(self, X: Floats, weights: Floats | None) -> Lines:
        lows, highs, means = self._summarize(X)
        self.feature_ranges_ = np.column_stack([lows, highs])
        if weights is not None and not weights.all():
            for j, column in enumerate(X.T):  # An outlier of weight zero must not move the centre.
                low, high = ordinary_range(column, column[weights > 0])
                if (low, high) != (lows[j], highs[j]):
                    kept = column[(weights > 0) | ((low <= column) & (column <= high))]
                    means[j] = np.clip(kept.mean(), kept.min(), kept.max())
        return Lines(means)

    def _describe(self) -> None:
        self.coef_ = self._path.coef
        self.intercept_ = self._constant + self._path.intercept


class _GAMBoost(Componentwise):
    def __init__(
        self,
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        *,
        n_knots: int = 20,
        degrees_of_freedom: float = 4.0,
        cv: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(n_estimators, learning_rate, cv=cv, n_jobs=n_jobs)
        self.n_knots = n_knots
        self.degrees_of_freedom = degrees_of_freedom

    def partial_effects(self, X: Any) -> Floats:
        """Each feature's curve at X, shaped like X.

        A row's effects and `intercept_` add up to its prediction (log-odds for a classifier).
        """
        return self._path.effects(self._inputs(X, offset=0.0)[0])

    def _components(self, X: Floats, weights: Floats | None) -> Splines:
        n_cells = check_int("n_knots", self.n_knots, 1, MAX_KNOTS) + 1
        freedom = check_real("degrees_of_freedom", self.degrees_of_freedom, 2, n_cells + 3, "()")
        self._summarize(X)  # It refuses values that are too large or too close together.
        weighted = X if weights is None or weights.all() else X[weights > 0]
        self.feature_ranges_ = np.array(list(map(ordinary_range, X.T, weighted.T)))
        lows, highs = self.feature_ranges_.T.copy()
        floors = np.where(weighted.min(axis=0) < lows, lows, -np.inf)
        ceilings = np.where(weighted.max(axis=0) > highs, highs, np.inf)
        spacings = np.where(highs > lows, highs - lows, 1.0) / n_cells
        return Splines(lows, spacings, floors, ceilings, n_cells, freedom)

    def _describe(self) -> None:
        self.intercept_ = self._constant
        self.penalties_ = self._path.penalties


_glm_docs = documented(
    attributes="""
    coef_ : ndarray of shape (n_features,)
        Coefficients in the units of X (log-odds for a classifier, twice mboost's).
    intercept_ : float
        Intercept, the starting constant included.
    selected_ : ndarray of shape (n_estimators_,)
        The feature that each round chose, or -1 for the intercept.
    feature_ranges_ : ndarray of shape (n_features, 2)
        Each feature's least and greatest training value."""
)
_gam_docs = documented(
    parameters="""
    n_knots : int, default=20
        Equally spaced knots inside each feature's range, far outliers aside.
    degrees_of_freedom : float, default=4
        Flexibility of one round's spline; above 2, which is a line. A feature with too few
        distinct values for it gets half a degree less than it has values, and a line for two.""",
    attributes="""
    intercept_ : float
        The starting constant.
    selected_ : ndarray of shape (n_estimators_,)
        The feature that each round chose.
    penalties_ : ndarray of shape (n_features,)
        Each spline's penalty, for weights of mean 1; infinite for a line or a constant.
    feature_ranges_ : ndarray of shape (n_features, 2)
        Each feature's least and greatest training value, far outliers aside. Beyond them its
        curve is straight, and level on a side that has such outliers.""",
)


@_glm_docs
class GLMBoostRegressor(_GLMBoost, BoostedRegressor):
    """A linear model, boosted one coefficient a round (mboost's `glmboost`)."""


@_glm_docs
class GLMBoostClassifier(_GLMBoost, BoostedClassifier):
    """A logistic model of two classes, boosted one coefficient a round (mboost's `glmboost`)."""


@_gam_docs
class GAMBoostRegressor(_GAMBoost, BoostedRegressor):
    """A sum of smooth curves, boosted one feature a round (mboost's `gamboost`)."""


@_gam_docs
class GAMBoostClassifier(_GAMBoost, BoostedClassifier):
    """Log-odds as a sum of smooth curves, boosted one feature a round (mboost's `gamboost`)."""
