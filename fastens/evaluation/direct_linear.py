"""Least squares without scikit-learn's input checks, which cost ten times a small solve."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.linear_model import LinearRegression, Ridge

# Well clear of where any version of LinearRegression starts to drop directions.
_LEAST_SINGULAR_RATIO = 1e-5
# From here on the solve outweighs the checks.
_MANY_FEATURES = 50


def with_direct_solver(estimator: Any) -> Any:
    """An estimator that predicts as `estimator` does, faster if that is plain least squares."""
    if type(estimator) is LinearRegression:
        plain = getattr(estimator, "tol", None) == getattr(LinearRegression(), "tol", None)
    elif type(estimator) is Ridge:
        alpha, solver = estimator.alpha, estimator.solver
        plain = isinstance(alpha, int | float) and 0 < alpha < np.inf and solver == "auto"
    else:
        return estimator
    plain = plain and estimator.positive is False and isinstance(estimator.fit_intercept, bool)
    return DirectLinear(estimator) if plain else estimator


class DirectLinear(RegressorMixin, BaseEstimator):
    """Solves well-posed, dense, finite problems itself and hands any other to `estimator`."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __deepcopy__(self, _: Any) -> "DirectLinear":
        return DirectLinear(self.estimator)  # Only unfitted ones are copied, once a fit.

    def fit(self, X: Any, y: NDArray[np.float64], sample_weight: Any = None) -> Self:
        values = _finite_doubles(X)
        self.solution_ = None
        if values is not None and (sample_weight is None or sample_weight.any()):
            self.solution_ = self._solve(values, y, sample_weight)
        if self.solution_ is None:
            self.fallback_ = clone(self.estimator).fit(X, y, sample_weight=sample_weight)
        return self

    def predict(self, X: Any) -> Any:
        if self.solution_ is None:
            return self.fallback_.predict(X)
        slopes, intercept = self.solution_
        return np.asarray(X, np.float64) @ slopes + intercept

    def _solve(self, X: Any, y: Any, weights: Any) -> tuple[NDArray[np.float64], float] | None:
        centre, level = np.zeros(X.shape[1]), np.zeros(())
        if self.estimator.fit_intercept:
            centre, level = np.average(X, 0, weights), np.average(y, 0, weights)
        X, y = X - centre, y - level
        if weights is not None:
            X, y = X * np.sqrt(weights)[:, None], y * np.sqrt(weights)
        if type(self.estimator) is Ridge:
            X, y = X.T @ X + self.estimator.alpha * np.eye(X.shape[1]), X.T @ y
        slopes, _, rank, _ = np.linalg.lstsq(X, y, _LEAST_SINGULAR_RATIO)
        return (slopes, float(level - centre @ slopes)) if rank == X.shape[1] else None


def _finite_doubles(X: Any) -> NDArray[np.float64] | None:
    """X as floats, if it is narrow and scikit-learn would also compute in double precision."""
    if not isinstance(X, np.ndarray | pd.DataFrame):
        return None
    values = np.asarray(X)
    if values.ndim != 2 or not 0 < values.shape[1] < min(len(values), _MANY_FEATURES):
        return None
    if values.dtype != np.float64 and values.dtype.kind not in "biu":
        return None
    values = values.astype(np.float64, copy=False)
    return values if np.abs(values).max() < 1e100 else None  # NaN fails this too.
