"""Checks X for trees: numbers that are finite or NaN, kept in their own precision and order."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import validate_data

from fastens._checks.rows import refuse_cells
from fastens._engine.runner import row_chunks

FLOATS = np.dtype(np.float64), np.dtype(np.float32)
_CHUNK_CELLS = 2**18  # Their marks stay in cache.


def check_features(estimator: Any, X: Any, reset: bool) -> Any:
    """X as a float array or CSR matrix. With `reset`, its width and names are recorded."""
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
    values = _plain_values(estimator, X, reset)
    if values is None:
        options = {"accept_sparse": "csr", "dtype": list(FLOATS), "ensure_all_finite": False}
        try:
            values = validate_data(estimator, X, reset=reset, **options)
        except (TypeError, ValueError):
            _refuse_non_numbers(X)
            raise
    _refuse_infinity(estimator, values)
    return values


def dense(X: Any) -> NDArray[Any]:
    """Part of a checked X as an aligned array."""
    if not isinstance(X, np.ndarray):
        return np.asarray(X.toarray())
    return X if X.flags.aligned else X.copy()


def _plain_values(estimator: Any, X: Any, reset: bool) -> NDArray[Any] | None:
    """The values of an X that plainly fits. `validate_data` takes longer than a small tree."""
    names = getattr(estimator, "feature_names_in_", None)
    if names is not None:
        if reset or not isinstance(X, pd.DataFrame) or X.columns.tolist() != names.tolist():
            return None
        X = X.to_numpy()
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in FLOATS):
        return None
    if reset:
        estimator.n_features_in_ = X.shape[1]
    return X if X.shape[1] == estimator.n_features_in_ else None


def _refuse_non_numbers(X: Any) -> None:
    """Name the first column of a frame that does not hold numbers."""
    for name, dtype in zip(getattr(X, "columns", ()), getattr(X, "dtypes", ()), strict=False):
        if isinstance(X, pd.DataFrame):
            numeric = dtype.kind in "biuf"
        else:
            numeric = dtype.is_numeric() or dtype.to_python() is bool
        if not numeric:
            raise ValueError(f"X must hold numbers, but column {name!r} has dtype {dtype}")


def _refuse_infinity(estimator: Any, X: Any) -> None:
    values = X.data if sparse.issparse(X) else X
    values = values.T if values.strides[0] < values.strides[-1] else values
    n_lines = max(1, _CHUNK_CELLS // math.prod(values.shape[1:]))
    if any(np.isinf(values[lines]).any() for lines in row_chunks(len(values), n_lines)):
        refuse_cells(estimator, abs(X) == np.inf, "contains infinity")
