"""Fits and queries linear models without scikit-learn's checks, which cost ten small solves.

The arithmetic is scikit-learn's, and a fitted model is an ordinary one. Input that is not plainly
valid is left to the model itself.
"""

from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge

Floats = NDArray[np.float64]

REGRESSORS = LinearRegression, Ridge, Lasso, ElasticNet
# Well clear of where any version of LinearRegression starts to drop directions.
_LEAST_SINGULAR_RATIO = 1e-5
# From here on the arithmetic outweighs the checks.
_MANY_CELLS = 2**20


def is_least_squares(estimator: Any) -> bool:
    """Whether it is a LinearRegression or a Ridge whose solver has its default settings."""
    if type(estimator) not in (LinearRegression, Ridge):
        return False
    alpha = getattr(estimator, "alpha", 1.0)
    usual = type(estimator)().get_params()
    return (
        isinstance(alpha, int | float)
        and 0 < alpha < np.inf
        and isinstance(estimator.fit_intercept, bool)
        and all(
            getattr(estimator, name) is value or getattr(estimator, name) == value
            for name, value in usual.items()
            if name not in ("alpha", "fit_intercept", "random_state")
        )
    )


def fit_directly(model: Any, X: Any, y: Any, weights: Floats | None) -> bool:
    """Fit a model for which `is_least_squares` holds. False means that it was left untouched."""
    values = _finite_doubles(X)
    numeric = y.ndim == 1 and (y.dtype == np.float64 or y.dtype.kind in "iu")
    if values is None or not numeric or len(values) <= values.shape[1]:
        return False
    if weights is not None and not weights.any():
        return False
    centre, level = np.zeros(values.shape[1]), np.zeros(())
    y = y.astype(np.float64, copy=False)
    if model.fit_intercept:
        centre, level = np.average(values, 0, weights), np.average(y, 0, weights)
    values, y = values - centre, y - level
    if weights is not None:
        values, y = values * np.sqrt(weights)[:, None], y * np.sqrt(weights)
    solve = _ridge if type(model) is Ridge else _least_squares
    fitted = solve(model, values, y) if np.isfinite(y).all() else None
    if fitted is None:
        return False
    vars(model).update(fitted, intercept_=level - centre @ fitted["coef_"])
    model.n_features_in_ = values.shape[1]
    if isinstance(X, pd.DataFrame) and isinstance(X.columns[0], str):
        model.feature_names_in_ = np.asarray(X.columns, dtype=object)
    return True


def linear_output(model: Any, X: Any, method: str) -> NDArray[Any] | None:
    """`model.<method>(X)` for a fitted linear regressor or two-class logistic regression."""
    regresses = type(model) in REGRESSORS and method == "predict"
    if not regresses and not is_logistic(model, 2):
        return None
    values = _finite_doubles(X) if has_fitted_columns(model, X) else None
    if values is None or not isinstance(model.coef_, np.ndarray):
        return None
    scores: Floats = values @ model.coef_.T + model.intercept_
    if regresses:
        return scores
    if method == "predict":
        return np.asarray(model.classes_.take(scores[:, 0] > 0))
    if method == "predict_proba":
        second = expit(scores[:, 0])
        return np.column_stack([1 - second, second])
    return scores[:, 0] if method == "decision_function" else None


def is_logistic(model: Any, n_classes: int) -> bool:
    """Whether it is a fitted logistic regression whose probabilities are the usual softmax."""
    return (
        type(model) is LogisticRegression
        and isinstance(model.coef_, np.ndarray)
        and len(model.classes_) == n_classes
        # Before scikit-learn 1.8, these two settings could choose other links.
        and (n_classes == 2 or model.solver != "liblinear")
        and getattr(model, "multi_class", "auto") in ("auto", "deprecated")
    )


def has_fitted_columns(model: Any, X: Any) -> bool:
    """Whether scikit-learn would find nothing to say about X's width and names."""
    if not isinstance(X, np.ndarray | pd.DataFrame) or X.shape[1:] != (model.n_features_in_,):
        return False
    names = getattr(model, "feature_names_in_", None)
    if isinstance(X, np.ndarray):
        return names is None
    if names is None:
        return not any(isinstance(name, str) for name in X.columns)
    return bool(X.columns.tolist() == names.tolist())


def _ridge(model: Ridge, X: Floats, y: Floats) -> dict[str, Any] | None:
    gram = X.T @ X
    gram.flat[:: len(gram) + 1] += model.alpha
    try:
        factor = scipy.linalg.cho_factor(gram, check_finite=False)
    except np.linalg.LinAlgError:
        return None
    slopes = scipy.linalg.cho_solve(factor, X.T @ y, check_finite=False)
    return {"coef_": slopes, "n_iter_": None, "solver_": "cholesky"}


def _least_squares(_: LinearRegression, X: Floats, y: Floats) -> dict[str, Any] | None:
    slopes, _, rank, singular = np.linalg.lstsq(X, y, _LEAST_SINGULAR_RATIO)
    fitted = {"coef_": slopes, "rank_": int(rank), "singular_": singular}
    return fitted if rank == X.shape[1] else None


def _finite_doubles(X: Any) -> Floats | None:
    """X as floats, if it is small and scikit-learn would also compute in double precision."""
    if not isinstance(X, np.ndarray | pd.DataFrame) or X.ndim != 2 or not 0 < X.size < _MANY_CELLS:
        return None
    if isinstance(X, pd.DataFrame):
        names = X.columns.tolist()
        if len({type(name) for name in names}) > 1 or len(set(names)) < len(names):
            return None
    values = np.asarray(X)
    if values.dtype != np.float64 and values.dtype.kind not in "biu":
        return None
    values = values.astype(np.float64, copy=False)
    return values if values.min() > -1e100 and values.max() < 1e100 else None  # NaN fails too.
