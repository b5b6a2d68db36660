"""Records the columns that an estimator was fitted on, and holds later input to them."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from fastens._data.dask_collections import first_row
from fastens._data.frames import column_names, non_numeric_columns, plain
from fastens._data.partitions import Partitioned


def check_columns(estimator: BaseEstimator, X: Any, reset: bool) -> None:
    """Raise unless X has the columns of the fit, in their order. With `reset`, record them.

    This sets `n_features_in_`. Names that are all text go to `feature_names_in_`, as in
    scikit-learn. Other names, such as integers and tuples, go to `_column_labels`.
    """
    X = first_row(X) if isinstance(X, Partitioned) else X
    names = column_names(X)
    textual = names is not None and all(type(name) is str for name in names)
    if reset:
        estimator._column_labels = None if textual else names
    else:
        fitted = getattr(estimator, "feature_names_in_", None)
        if textual and fitted is not None and names == fitted.tolist():
            return  # The usual case, which scikit-learn takes long to confirm.
        if names is not None and not (textual and fitted is not None):
            _compare(
                names,
                getattr(estimator, "_column_labels", None) if fitted is None else fitted.tolist(),
            )
    if names is not None and not textual:
        X = np.empty((0, len(names)))
    elif names is not None and not isinstance(X, pd.DataFrame):
        X = pd.DataFrame(columns=names)  # scikit-learn 1.7 sees no names in Polars 2.
    validate_data(estimator, X, reset=reset, skip_check_array=True)


def numeric_features(estimator: BaseEstimator, X: Any, reset: bool, **options: Any) -> Any:
    """X as a matrix of numbers, after `check_columns`. The options are `check_array`'s."""
    X = plain(X)
    others = non_numeric_columns(X)
    for name, dtype in others.items():
        if not _may_hold_numbers(X, name):
            raise ValueError(f"X must hold numbers, but column {name!r} has dtype {dtype}")
    if others or isinstance(X, np.ndarray):
        X = _with_nan_for_missing(X)
    if column_names(X) is not None:  # Wrong names say more than the missing values they cause.
        check_columns(estimator, X, reset)
        return check_array(X, input_name="X", estimator=estimator, **options)
    values = check_array(X, input_name="X", estimator=estimator, **options)
    check_columns(estimator, values, reset)
    return values


def _with_nan_for_missing(X: Any) -> Any:
    """Nullable columns leave `pd.NA` among objects, and it cannot be converted to a float."""
    if isinstance(X, np.ndarray) and X.dtype == object:
        return np.where(pd.isna(X), np.nan, X)
    if isinstance(X, pd.DataFrame) and (objects := np.flatnonzero(X.dtypes == "object")).size:
        X = X.copy(deep=False)
        for position in objects:
            X.isetitem(position, X.iloc[:, position].to_numpy(np.float64, na_value=np.nan))
    return X


def _may_hold_numbers(X: Any, name: Any) -> bool:
    """pandas keeps numbers as objects after a transpose, and categories may be numbers."""
    if not isinstance(X, pd.DataFrame):
        return False
    column = X.iloc[:, column_names(X).index(name)]  # type: ignore[union-attr]
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    numbers = "integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"
    return pd.api.types.infer_dtype(values, skipna=True) in numbers


def _compare(names: list[Any], fitted: list[Any] | None) -> None:
    """Columns 0, 1, 2, ... are what pandas gives an array, so they stand for any names."""
    if fitted is None or names == fitted or len(names) != len(fitted):
        return
    reordered = set(names) == set(fitted)
    if not reordered and list(range(len(names))) in (names, fitted):
        return
    position, (got, wanted) = next(
        (number, pair)
        for number, pair in enumerate(zip(names, fitted, strict=True))
        if pair[0] != pair[1]
    )
    cause = (
        "has the fitted columns in another order" if reordered else "has other columns than at fit"
    )
    raise ValueError(
        f"X {cause}: column {position} is {got!r} where the fit had {wanted!r}. "
        "Select the columns of the fit, in their order"
    )
