"""The validated inputs of one call, sliced together by position."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing

from fastens._data.frames import is_frame, non_numeric_columns
from fastens.spans import Spans


@dataclass(frozen=True)
class TargetLabels:
    """The index and the names of a y that came from pandas."""

    index: pd.Index
    names: Any  # A Series' name, or a DataFrame's columns.

    @classmethod
    def of(cls, y: object) -> "TargetLabels | None":
        if isinstance(y, pd.DataFrame):
            return cls(y.index, y.columns)
        return cls(y.index, y.name) if isinstance(y, pd.Series) else None

    def __getitem__(self, rows: NDArray[np.intp] | slice) -> "TargetLabels":
        return TargetLabels(self.index[rows], self.names)

    def put_on(self, y: NDArray[Any]) -> pd.Series | pd.DataFrame:
        if y.ndim > 1:
            return pd.DataFrame(y, self.index, self.names)
        name = self.names[0] if isinstance(self.names, pd.Index) else self.names
        return pd.Series(y, self.index, name=name)


@dataclass(frozen=True)
class Dataset:
    """X, y, weights and spans. X is an array, a sparse matrix, a frame or has `take_rows`."""

    X: Any
    y: Any = None
    weights: NDArray[np.float64] | None = None
    spans: Spans | None = None
    y_labels: TargetLabels | None = None

    def __len__(self) -> int:
        return count_rows(self.X)

    def take(self, rows: NDArray[np.intp] | slice) -> "Dataset":
        parts: tuple[Any, ...] = self.y, self.weights, self.spans, self.y_labels
        return Dataset(take_rows(self.X, rows), *(None if p is None else p[rows] for p in parts))

    def labelled_y(self) -> Any:
        """y with the index and names that the user gave it, for learners and scorers."""
        return self.y if self.y_labels is None else self.y_labels.put_on(self.y)


def count_rows(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def is_row_major(X: Any) -> bool:
    """Whether a slice of X's rows is laid out as a copy of them would be."""
    return not isinstance(X, np.ndarray) or (X.flags.c_contiguous and X.flags.aligned)


def take_rows(X: Any, rows: NDArray[np.intp] | slice) -> Any:
    """The rows of X at these positions, in the same kind of container."""
    if isinstance(X, np.ndarray):
        if isinstance(rows, slice):
            return X[rows]
        # `take` is the faster, but first copies a whole array that is not C-ordered and aligned.
        # One layout for members keeps their last bits independent of X's.
        return X.take(rows, 0) if is_row_major(X) else np.ascontiguousarray(X[rows])
    if hasattr(X, "take_rows"):
        return X.take_rows(rows)
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    # `_safe_indexing` takes the wrong rows of a Polars frame for a slice of NumPy integers.
    return X[rows] if sparse.issparse(X) or is_frame(X) else _safe_indexing(X, rows)


def take_features(X: Any, features: NDArray[np.intp] | None) -> Any:
    """The columns of X at these positions; None is all of them."""
    if features is None:
        return X
    if is_frame(X) and len(np.unique(features)) < len(features) and not non_numeric_columns(X):
        X = np.asarray(X, np.float64)  # Most learners refuse a name that repeats.
    return _safe_indexing(X, features, axis=1)
