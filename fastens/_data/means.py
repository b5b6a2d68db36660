"""The training features' means, which are all that explaining a linear model needs of its data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fastens._data.dask_collections import computed
from fastens._data.dataset import Dataset, take_rows
from fastens._data.frames import is_frame, non_numeric_columns
from fastens._data.partitions import Partitioned

_CHUNK_CELLS = 2**18


def feature_means(data: Dataset) -> NDArray[np.float64] | None:
    """Each column's weighted mean over its finite values. None unless X is a table of numbers."""
    X, weights = data.X, np.ones(len(data)) if data.weights is None else data.weights
    if isinstance(X, Partitioned):
        import dask

        by_part = np.split(weights, np.cumsum(X.lengths)[:-1])
        sums = map(dask.delayed(_sums, pure=False), X.parts, by_part)
        parts = computed(dask.delayed(list(sums)))
    else:
        parts = [_sums(X, weights)]
    if any(part is None for part in parts):
        return None
    totals, weight = np.sum(parts, axis=0)
    return np.divide(totals, weight, out=np.zeros_like(totals), where=weight > 0)


def _sums(X: Any, weights: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """A row of each column's weighted sum, and a row of the weight behind it."""
    numeric = not non_numeric_columns(X) if is_frame(X) else X.dtype.kind in "biuf"
    shape = X.shape
    if len(shape) != 2 or not numeric:
        return None
    if sparse.issparse(X):
        return np.array([weights @ X, np.full(shape[1], weights.sum())])
    sums, step = np.zeros((2, shape[1])), max(_CHUNK_CELLS // shape[1], 1)
    for start in range(0, shape[0], step):
        rows = slice(start, start + step)
        part = take_rows(X, rows)
        values = part.to_numpy(np.float64, na_value=np.nan) if hasattr(part, "iloc") else part
        values = np.asarray(values, np.float64, order="C")
        known = np.isfinite(values)
        sums += np.einsum("i,kij->kj", weights[rows], [np.where(known, values, 0), known])
    return sums
