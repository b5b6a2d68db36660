"""Checks X for trees: numbers that are finite or NaN, kept in their own precision and order."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import validate_data

FLOATS = np.dtype(np.float64), np.dtype(np.float32)


def check_features(estimator: Any, X: Any, reset: bool) -> Any:
    """X as a float array or CSR matrix. With `reset`, its width and names are recorded."""
    values = None if reset else _plain_values(estimator, X)
    if values is None:
        values = validate_data(
            estimator,
            X,
            reset=reset,
            accept_sparse="csr",
            dtype=list(FLOATS),
            ensure_all_finite=False,
        )
    _refuse_infinity(values)
    return values


def dense(X: Any) -> NDArray[Any]:
    """Part of a checked X as an aligned array."""
    if not isinstance(X, np.ndarray):
        return np.asarray(X.toarray())
    return X if X.flags.aligned else X.copy()


def _plain_values(estimator: Any, X: Any) -> NDArray[Any] | None:
    """The values of an X that plainly fits. `validate_data` takes longer than one row's trees."""
    names = getattr(estimator, "feature_names_in_", None)
    if names is not None:
        if not isinstance(X, pd.DataFrame) or X.columns.tolist() != names.tolist():
            return None
        X = X.to_numpy()
    fits = type(X) is np.ndarray and X.shape[1:] == (estimator.n_features_in_,) and len(X)
    return X if fits and X.dtype in FLOATS else None


def _refuse_infinity(X: Any) -> None:
    values = X.data if sparse.issparse(X) else X
    if not values.size:
        return
    if np.isinf(np.fmax.reduce(values, None)) or np.isinf(np.fmin.reduce(values, None)):
        rows, columns = (abs(X) == np.inf).nonzero()
        raise ValueError(f"X contains infinity at row {rows[0]}, column {columns[0]}")
