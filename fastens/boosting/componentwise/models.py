"""GLMBoost, GAMBoost and TreeBoost: three kinds of component, each with two losses."""

from collections.abc import Callable
from textwrap import dedent
from typing import Any, TypeVar

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastens._checks.limits import MAX_KNOTS
from fastens._checks.scalars import check_int, check_real
from fastens._kernels.columns import summarize_columns
from fastens.boosting.checks import check_units, column_name
from fastens.boosting.componentwise.base import (
    GradientBoosting,
    GradientClassifier,
    GradientRegressor,
)
from fastens.boosting.componentwise.lines import Lines
from fastens.boosting.componentwise.splines import Splines
from fastens.boosting.componentwise.trees import Trees
from fastens.boosting.losses import Floats
from fastens.learners.members import inherit_input_tags
from fastens.tree import DecisionTreeRegressor
from fastens.tree.bins import MAX_BINS
from fastens.tree.features import check_features

Model = TypeVar("Model", bound=type)

_SECTIONS = """
Parameters
----------
n_estimators : int, default=100
    Number of rounds (mboost's `mstop`). With `cv`, the most that may be chosen.
learning_rate : float, default=0.1
    Share of each round's fit that is added (mboost's `nu`).{parameters}
cv : int, splitter or iterable of (train, test) positions, optional
    Choose the number of rounds with the least held-out loss (mboost's `cvrisk`). An integer
    means purged folds when `fit` gets spans.
n_jobs : int, optional
    Threads for the folds and for prediction; all cores by default.

Attributes
----------
n_estimators_ : int
    Rounds in the model. Cross-validation may choose 0.
train_loss_ : ndarray of shape (n_estimators_ + 1,)
    Weighted mean training loss, from before the first round.
cv_loss_ : ndarray of shape (n_folds, n_estimators + 1)
    Each fold's weighted mean held-out loss. Only with `cv`.{attributes}
"""


def _documented(parameters: str = "", attributes: str = "") -> Callable[[Model], Model]:
    """A class decorator that appends the shared docstring sections, with these entries."""

    def append_sections(model: Model) -> Model:
        entries = {"parameters": dedent(parameters), "attributes": dedent(attributes)}
        model.__doc__ = f"{model.__doc__}\n{_SECTIONS.format(**entries)}"
        return model

    return append_sections


class _OneFeatureARound(GradientBoosting):
    def _summarize(self, X: Floats) -> tuple[Floats, Floats, Floats]:
        """Each column's least, greatest and mean value. As in mboost, weights play no part."""
        lows, highs, sums = X[0].copy(), X[0].copy(), np.zeros(X.shape[1])
        summarize_columns(X, lows, highs, sums)
        for j, (low, high) in enumerate(zip(lows.tolist(), highs.tolist(), strict=True)):
            check_units(column_name(self, j), low, high)
        self.feature_ranges_ = np.column_stack([lows, highs])
        return lows, highs, np.clip(sums / len(X), lows, highs)  # A constant keeps its value.

    def _describe(self) -> None:
        self.selected_ = self._path.selected


class _GLMBoost(_OneFeatureARound):
    @property
    def coef_path_(self) -> Floats:
        """The coefficients after 0 to `n_estimators_` rounds, one row a round."""
        check_is_fitted(self)
        changes = np.zeros((self.n_estimators_ + 1, self.n_features_in_ + 1))
        changes[np.arange(1, len(changes)), self.selected_ + 1] = self._path.changes
        return changes[:, 1:].cumsum(axis=0)

    def _components(self, X: Floats) -> Lines:
        return Lines(means=self._summarize(X)[2])

    def _describe(self) -> None:
        super()._describe()
        self.coef_ = self._path.coef
        self.intercept_ = self._constant + self._path.intercept


class _GAMBoost(_OneFeatureARound):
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
        return self._path.effects(self._start(X, offset=0.0)[0])

    def _components(self, X: Floats) -> Splines:
        n_cells = check_int("n_knots", self.n_knots, 1, MAX_KNOTS) + 1
        freedom = check_real("degrees_of_freedom", self.degrees_of_freedom, 2, n_cells + 3, "()")
        lows, highs, _ = self._summarize(X)
        return Splines(lows, np.where(highs > lows, highs - lows, 1.0) / n_cells, n_cells, freedom)

    def _describe(self) -> None:
        super()._describe()
        self.intercept_ = self._constant
        self.penalties_ = self._path.penalties


class _TreeBoost(GradientBoosting):
    def __init__(
        self,
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        *,
        max_depth: int = 2,
        min_samples_leaf: int | float = 1,
        max_bins: int = MAX_BINS,
        cv: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(n_estimators, learning_rate, cv=cv, n_jobs=n_jobs)
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.max_bins = max_bins

    def _features(self, X: Any, reset: bool) -> Any:
        return check_features(self, X, reset)

    def _components(self, X: Any) -> Trees:
        names = "max_depth", "min_samples_leaf", "max_bins"
        return Trees(DecisionTreeRegressor(**{name: getattr(self, name) for name in names}))

    def __sklearn_tags__(self) -> Tags:
        return inherit_input_tags(super().__sklearn_tags__(), DecisionTreeRegressor())


_glm_docs = _documented(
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
_gam_docs = _documented(
    parameters="""
    n_knots : int, default=20
        Equally spaced knots inside each feature's range.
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
        Each feature's least and greatest training value. Beyond them its curve is straight.""",
)
_tree_docs = _documented(
    parameters="""
    max_depth : int, default=2
        Depth of each tree, and so the most features that interact.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf: a count, or a fraction of the rows.
    max_bins : int, default=255
        Bins a feature."""
)


@_glm_docs
class GLMBoostRegressor(_GLMBoost, GradientRegressor):
    """A linear model, boosted one coefficient a round (mboost's `glmboost`)."""


@_glm_docs
class GLMBoostClassifier(_GLMBoost, GradientClassifier):
    """A logistic model of two classes, boosted one coefficient a round (mboost's `glmboost`)."""


@_gam_docs
class GAMBoostRegressor(_GAMBoost, GradientRegressor):
    """A sum of smooth curves, boosted one feature a round (mboost's `gamboost`)."""


@_gam_docs
class GAMBoostClassifier(_GAMBoost, GradientClassifier):
    """Log-odds as a sum of smooth curves, boosted one feature a round (mboost's `gamboost`)."""


@_tree_docs
class TreeBoostRegressor(_TreeBoost, GradientRegressor):
    """A sum of shallow trees, boosted on squared error (mboost's `blackboost`). Accepts NaN."""


@_tree_docs
class TreeBoostClassifier(_TreeBoost, GradientClassifier):
    """Two classes' log-odds as a sum of shallow trees (mboost's `blackboost`). Accepts NaN."""
