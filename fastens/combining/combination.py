"""Weights for combining models, from their held-out errors."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import nnls
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.utils import check_array

from fastens._checks.limits import MAX_SIMPLEX_RANK
from fastens._checks.rows import check_weights
from fastens._checks.scalars import check_bool, check_choice
from fastens._data.door import read_together

Floats = NDArray[np.float64]

METHODS = ("equal", "grid", "precision", "covariance", "simplex")
_GRID = np.linspace(0, 1, 100)
_MANY_MODELS = 1_000  # Past this, iterating on the errors beats forming their moment matrix.
_TIE_RIDGE = 1e-10  # Makes duplicate models share their weight.


def combination_weights(
    errors: ArrayLike,
    method: str = "precision",
    *,
    sample_weight: ArrayLike | None = None,
    non_negative: bool = False,
) -> Floats:
    """Weights that sum to 1, for averaging the predictions of several models.

    Parameters
    ----------
    errors : array-like of shape (n_rows, n_models)
        Predicted minus actual, on rows that the models were not fitted on.
    method : {"precision", "equal", "grid", "covariance", "simplex"}, default="precision"
        With ``S = errors.T @ errors / n_rows``, which counts bias as error:

        - "equal": ``1 / n_models`` each.
        - "grid": for two models, the best of 100 evenly spaced weights from 0 to 1.
        - "precision": proportional to ``1 / diag(S)``, the inverse mean squared error.
        - "covariance": proportional to ``inv(S) @ 1``; they may be negative. Near-duplicate
          models and few rows would make that unstable, so the diagonal of the errors'
          correlation is raised until its least eigenvalue is ``n_models / n_rows`` (past 1,000
          models, by that whole amount), which shrinks the weights toward "precision".
        - "simplex": the non-negative weights with the least squared error.
    sample_weight : array-like of shape (n_rows,), optional
        Weight of each row's squared error.
    non_negative : bool, default=False
        Make "covariance" solve its problem over non-negative weights, as averaging
        probabilities requires. No other method gives negative weights.

    Returns
    -------
    ndarray of shape (n_models,)
        Except under "equal", models with no error at all share the whole weight.

    Examples
    --------
    >>> combination_weights([[1.0, 2.0], [-1.0, 2.0]])
    array([0.8, 0.2])
    """
    errors, sample_weight = read_together(errors=errors, sample_weight=sample_weight)
    table, squares = _checked_errors(errors, sample_weight)
    n_rows, n_models = table.shape
    check_method(method, n_models)
    check_bool("non_negative", non_negative)
    if _ignores_correlation(method, squares):
        return _uncorrelated_weights(method, squares)
    if method == "covariance" and not non_negative and n_models > min(n_rows, _MANY_MODELS):
        return _matrix_free_covariance_weights(table, np.sqrt(squares))
    wide = method == "simplex" and n_models > max(n_rows, _MANY_MODELS)
    if (n_rows if wide else n_models) > MAX_SIMPLEX_RANK:
        raise ValueError(
            f"non-negative weights need at most {MAX_SIMPLEX_RANK:,} models (or, for 'simplex', "
            f"rows), but errors has shape {table.shape}; use 'precision' or plain 'covariance'"
        )
    if wide:
        norms = np.sqrt(squares)
        return _non_negative_weights(table / norms, norms)
    return weights_from_moments(table.T @ table, n_rows, method, non_negative)


def check_method(method: object, n_models: int, name: str = "method") -> str:
    """`method`, which must name a way to combine `n_models` models."""
    method = check_choice(name, method, METHODS)
    if method == "grid" and n_models != 2:
        raise ValueError(
            f"{name}='grid' needs exactly two models, got {n_models}; 'simplex' takes any number"
        )
    return method


def check_methods(name: str, methods: Any, models: Collection[str]) -> list[str]:
    """One or several methods, which will be listed beside the named `models`."""
    listed = list(methods) if isinstance(methods, list | tuple) else [methods]
    for method in listed:
        if check_method(method, len(models), name) in models:
            raise ValueError(f"{name} has {method!r}, which is also the name of a model")
    return list(dict.fromkeys(listed))


def weights_from_moments(
    moments: Floats, n_rows: int, method: str, non_negative: bool = False
) -> Floats:
    """Weights from any multiple of ``errors.T @ errors``, for errors on `n_rows` rows."""
    squares = moments.diagonal()
    if _ignores_correlation(method, squares):
        return _uncorrelated_weights(method, squares)
    if method == "grid":
        return _grid_weights(moments)
    norms = np.sqrt(squares)
    correlation = moments / np.outer(norms, norms)
    ridge = _shrinkage(correlation, n_rows) if method == "covariance" else _TIE_RIDGE
    correlation += ridge * np.eye(len(norms))
    if method == "simplex" or non_negative:
        return _non_negative_weights(np.linalg.cholesky(correlation).T, norms)
    scales = norms.min() / norms
    return _normalised(scales * np.linalg.solve(correlation, scales))


def _shrinkage(correlation: Floats, n_rows: int) -> float:
    """What lifts the least eigenvalue to models / rows, below which noise gives large weights."""
    n_models = len(correlation)
    least = np.linalg.eigvalsh(correlation)[0] if n_models <= _MANY_MODELS else 0.0
    return max(n_models / n_rows - float(least), 0.0)


def _checked_errors(errors: Any, sample_weight: Any) -> tuple[Floats, Floats]:
    """The weighted errors, on a scale where squaring is safe, and their sums of squares."""
    table = np.asarray(errors)
    if table.ndim != 2 or not table.size:
        raise ValueError(f"errors must be a non-empty table of rows by models, got {table.shape}")
    if table.dtype != np.float64:
        table = check_array(errors, dtype=np.float64, ensure_all_finite=False, input_name="errors")
    weights = check_weights(sample_weight, len(table))
    if weights is not None:
        _refuse_non_finite(table)
        table = table[weights > 0] * np.sqrt(weights[weights > 0, None] / weights.max())
    squares = np.einsum("ij,ij->j", table, table)
    if not (squares.min() > 1e-100 and squares.max() < 1e100):  # NaN fails this too.
        _refuse_non_finite(table)
        table = _rescaled(table)
        squares = np.einsum("ij,ij->j", table, table)
    return table, squares


def _refuse_non_finite(table: Floats) -> None:
    if not np.isfinite(table).all():
        row, model = np.argwhere(~np.isfinite(table))[0]
        raise ValueError(f"errors is NaN or infinite at row {row}, for model {model}")


def _rescaled(table: Floats) -> Floats:
    """Errors in units of the best model's largest. Clipping only meets weights that round to 0."""
    peaks = np.abs(table).max(axis=0)
    with np.errstate(over="ignore"):
        return np.clip(table / peaks.min(where=peaks > 0, initial=np.inf), -1e50, 1e50)


def _ignores_correlation(method: str, squares: Floats) -> bool:
    return method in ("equal", "precision") or not squares.all()


def _uncorrelated_weights(method: str, squares: Floats) -> Floats:
    if method == "equal":
        return _normalised(np.ones(len(squares)))
    return _normalised(squares.min() / squares if squares.all() else squares == 0)


def _grid_weights(moments: Floats) -> Floats:
    candidates = np.column_stack([_GRID, 1 - _GRID])
    losses = ((candidates @ moments) * candidates).sum(axis=1)
    if np.ptp(losses) <= 1e-13 * losses.max():  # The models are the same, up to rounding.
        return np.full(2, 0.5)
    return candidates[losses.argmin()]


def _non_negative_weights(root: Floats, norms: Floats) -> Floats:
    """Least error on the simplex, where ``root.T @ root`` is the errors' correlation.

    The error scales with the square of the weights, so a penalty on their sum's distance from 1
    changes only their length. Normalising then gives the exact constrained optimum.
    """
    scales = norms.min() / norms
    goal = np.append(np.zeros(len(root)), 1.0)
    solution, _ = nnls(np.vstack([root, scales]), goal, maxiter=30 * len(norms))
    return _normalised(scales * solution)


def _matrix_free_covariance_weights(table: Floats, norms: Floats) -> Floats:
    """Conjugate gradients, which need two passes over the errors a step and no matrix."""
    n_rows, n_models = table.shape
    scales = norms.min() / norms

    def shrunk_correlation_times(vector: Floats) -> Floats:
        return (table @ (vector / norms)) @ table / norms + n_models / n_rows * vector

    operator = LinearOperator((n_models, n_models), shrunk_correlation_times, dtype=np.float64)
    # The ridge keeps the condition number below n_rows + 1, so this converges.
    solution, _ = cg(operator, scales, rtol=1e-12, maxiter=100 * n_models)
    return _normalised(scales * solution)


def _normalised(weights: NDArray[Any]) -> Floats:
    return weights / weights.sum()
