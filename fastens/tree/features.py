"""Checks X for trees: numbers keep their own precision and order, and categories become levels."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator

from fastens._data.categories import (
    Categories,
    chosen_columns,
    column_label,
    find_categories,
    fitted_names,
    is_from_dtype,
    typed_as_categories,
    with_levels,
)
from fastens._data.columns import check_columns, numeric_features
from fastens._data.dask_collections import first_row
from fastens._data.frames import is_frame, non_numeric_columns, plain
from fastens._data.partitions import Partitioned

FLOATS = np.dtype(np.float64), np.dtype(np.float32)
_ARRAY_OPTIONS = {"accept_sparse": "csr", "dtype": list(FLOATS), "ensure_all_finite": False}
_RECORDED = "n_features_in_", "feature_names_in_", "_column_labels", "categories_"


def check_features(estimator: Any, X: Any, reset: bool, tree: Any = None) -> Any:
    """X as a float array or CSR matrix, or as lazy partitions of those.

    With `reset`, its width, names and `categories_` are recorded. Which columns are categorical
    follows the `categorical_features` of `tree`, or else of the estimator, if it has any.
    """
    setting = getattr(estimator if tree is None else tree, "categorical_features", None)
    values = _plain_values(estimator, X, reset, setting)
    if values is not None:
        return values
    if isinstance(X, Partitioned):
        return _checked_partitions(estimator, X, reset, setting)
    X = plain(X)
    is_listed = not (setting is None or is_from_dtype(setting))
    if is_frame(X) or (is_listed and reset) or getattr(estimator, "categories_", None):
        X = _with_levels(estimator, X, reset, setting)
    return numeric_features(estimator, X, reset, **_ARRAY_OPTIONS)


def level_counts(estimator: Any) -> NDArray[np.int64]:
    """The number of levels of each fitted feature: at least 1 if it is categorical, or else 0."""
    counts = np.zeros(estimator.n_features_in_, np.int64)
    for position, levels in getattr(estimator, "categories_", {}).items():
        counts[position] = max(len(levels), 1)
    return counts


def dense(X: Any) -> NDArray[Any]:
    """Part of a checked X as an aligned array."""
    if not isinstance(X, np.ndarray):
        return np.asarray(X.toarray())
    return X if X.flags.aligned else X.copy()


def _plain_values(estimator: Any, X: Any, reset: bool, setting: Any) -> NDArray[Any] | None:
    """The values of an X that plainly fits. The full checks take longer than a small tree."""
    names, categories = map(vars(estimator).get, ("feature_names_in_", "categories_"))
    if reset and not (setting is None or is_from_dtype(setting)):
        return None
    if names is None and categories is not None:
        return None
    if names is not None:
        if reset or not isinstance(X, pd.DataFrame) or X.columns.tolist() != names.tolist():
            return None
        if categories is not None:
            return _one_row(X, categories, names.tolist()) if len(X) == 1 else None
        if any(dtype.kind not in "biuf" for dtype in set(X.dtypes.tolist())):
            return None
        X = X.to_numpy()
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in FLOATS):
        return None
    if reset:
        estimator.n_features_in_, estimator._column_labels = X.shape[1], None
    return X if X.shape[1] == estimator.n_features_in_ else None


def _one_row(X: pd.DataFrame, categories: Categories, names: list[Any]) -> NDArray[Any] | None:
    """One row is read fastest as objects. In more, a gap could make large integers into floats."""
    others = (dtype for position, dtype in enumerate(X.dtypes) if position not in categories)
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in others):
        return None
    return np.asarray(with_levels(X.to_numpy(object), categories, names), np.float64)


def _with_levels(estimator: Any, X: Any, reset: bool, setting: Any) -> Any:
    if not (is_frame(X) or sparse.issparse(X)):
        X = np.asarray(X, None if isinstance(X, np.ndarray) else object)
        if X.ndim != 2:
            return X  # `numeric_features` refuses it in the usual words.
    check_columns(estimator, X, reset)
    if reset:
        _record_categories(estimator, X, setting)
    categories, names = getattr(estimator, "categories_", {}), fitted_names(estimator)
    for position in typed_as_categories(X) if is_from_dtype(setting) and not reset else ():
        if position not in categories:
            raise ValueError(
                f"{column_label(names, position)} holds categories or text, but it was fitted as "
                "a number"
            )
    return with_levels(X, categories, names) if categories else X


def _record_categories(estimator: Any, X: Any, setting: Any) -> None:
    """A warm start keeps the levels that its trees know, and adds any new ones after them."""
    earlier = getattr(estimator, "categories_", {})
    if categories := find_categories(X, setting, fitted_names(estimator), earlier):
        estimator.categories_ = categories


def _checked_partitions(estimator: Any, X: Partitioned, reset: bool, setting: Any) -> Partitioned:
    head = first_row(X)
    check_columns(estimator, head, reset)
    if reset and (chosen_columns(setting, head) or non_numeric_columns(head)):
        _record_categories(estimator, X, setting)
    columns = FittedColumns.of(estimator, setting)
    check_features(columns, head, reset=False)
    return X.map(partial(check_features, columns, reset=False))


class FittedColumns(BaseEstimator):
    """What a model has recorded of X's columns, to carry to workers without the model."""

    n_features_in_: int

    def __init__(self, categorical_features: Any = None) -> None:
        self.categorical_features = categorical_features

    @classmethod
    def of(cls, model: Any, categorical_features: Any) -> "FittedColumns":
        columns, recorded = cls(categorical_features), vars(model)
        columns.__dict__.update({name: recorded[name] for name in _RECORDED if name in recorded})
        return columns
