"""Reads categorical columns, and replaces each value with its level: its place among those fitted.

Levels are matched by value, never by a library's own codes, so the order of a dtype's categories,
unused categories and the kind of frame all have no effect.
"""

from collections.abc import Iterable, Sequence
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from fastens._checks.scalars import is_int
from fastens._data.dask_collections import computed
from fastens._data.frames import column_names, is_frame, non_numeric_columns
from fastens._data.partitions import Partitioned

MAX_LEVELS = 65_000  # Of one column. A level, or its place in an order, is held in two bytes.

Categories = dict[int, pd.Index]  # The levels of each categorical column, by its position.


def fitted_names(model: Any) -> list[Any] | None:
    """The names of the columns that `model` was fitted on, if they had any."""
    names = getattr(model, "feature_names_in_", None)
    return getattr(model, "_column_labels", None) if names is None else list(names)


def column_label(names: Sequence[Any] | None, position: int) -> str:
    return f"column {position if names is None else names[position]!r}"


def column_position(argument: str, key: Any, names: list[Any] | None, n_columns: int) -> int:
    """The column that a user's argument means. A whole number is always a position."""
    if is_int(key) and 0 <= key < n_columns:
        return int(key)
    if not is_int(key) and names is not None and key in names:
        return names.index(key)
    why = f"X has {n_columns} columns" if is_int(key) else "X has no such column"
    why = why if is_int(key) or names is not None else "X has no column names"
    raise ValueError(f"{argument} names column {key!r}, but {why}")


def typed_as_categories(X: Any) -> list[int]:
    """The positions of a frame's columns of categories or text."""
    if not non_numeric_columns(X):
        return []
    if not isinstance(X, pd.DataFrame):
        return [i for i, dtype in enumerate(nw.from_native(X).schema.values()) if _names(dtype)]
    others = [i for i, dtype in enumerate(X.dtypes) if dtype.kind not in "biuf"]
    columns = {i: X.iloc[:, i] for i in others}
    return [
        i
        for i, column in columns.items()
        if _names(nw.from_native(column.rename(None), series_only=True).dtype)
        and (column.dtype != object or column.notna().any())
    ]


def _names(dtype: Any) -> bool:
    return dtype in (nw.String, nw.Categorical, nw.Enum)


def is_from_dtype(setting: Any) -> bool:
    return isinstance(setting, str) and setting == "from_dtype"


def chosen_columns(setting: Any, X: Any) -> list[int]:
    """The positions of the columns that `categorical_features` makes categorical."""
    if setting is None or is_from_dtype(setting):
        return [] if setting is None else typed_as_categories(X)
    if isinstance(setting, str) or not isinstance(setting, Iterable):
        raise ValueError(
            "categorical_features must be 'from_dtype', None, or a list of names, positions or "
            f"booleans; got {setting!r}"
        )
    keys, names, n_columns = list(setting), column_names(X), X.shape[1]
    if keys and all(isinstance(key, bool | np.bool_) for key in keys):
        if len(keys) != n_columns:
            raise ValueError(
                f"categorical_features has {len(keys)} booleans for {n_columns} columns"
            )
        keys = np.flatnonzero(keys).tolist()
    if keys and sparse.issparse(X):
        raise ValueError("categorical_features needs a dense X or a frame, but X is sparse")
    return sorted({column_position("categorical_features", k, names, n_columns) for k in keys})


def find_categories(
    X: Any, setting: Any, names: list[Any] | None, earlier: Categories
) -> Categories:
    """The sorted values of each categorical column. They follow any `earlier` ones."""
    if isinstance(X, Partitioned):
        import dask

        parts = computed(dask.delayed(X.map(lambda part: _values_seen(part, setting)).parts))
    else:
        parts = [_values_seen(X, setting)]
    categories = {}
    for position in sorted({*earlier}.union(*parts)):
        known = list(earlier.get(position, ()))
        new = set().union(*(part.get(position, ()) for part in parts)).difference(known)
        if len(known) + len(new) > MAX_LEVELS:
            raise ValueError(
                f"a categorical column may have at most {MAX_LEVELS:,} levels, but "
                f"{column_label(names, position)} has {len(known) + len(new):,}"
            )
        categories[position] = as_levels(known + _in_order(new))
    return categories


def as_levels(values: list[Any]) -> pd.Index:
    return pd.Index(values, dtype=object, tupleize_cols=False)


def _in_order(values: set[Any]) -> list[Any]:
    try:
        return sorted(values)
    except TypeError:  # Values of several types.
        return sorted(values, key=repr)


def _values_seen(X: Any, setting: Any) -> dict[int, list[Any]]:
    return {position: _factorized(X, position)[1] for position in chosen_columns(setting, X)}


def _factorized(X: Any, position: int) -> tuple[NDArray[np.intp], list[Any]]:
    """A column's distinct values, and first each row's place among them, or -1 if it is missing."""
    if isinstance(X, pd.DataFrame):
        column = X.iloc[:, position]
    else:
        column = X.to_series(position).to_numpy() if is_frame(X) else X[:, position]
    places, values = pd.factorize(column)
    return places, values.tolist()


def with_levels(X: Any, categories: Categories, names: list[Any] | None) -> Any:
    """A copy of X whose categorical columns hold levels. Missing and unseen values become NaN."""
    if sparse.issparse(X):
        raise ValueError("a model with categorical features needs a dense X or a frame")
    columns = {}
    for position, levels in categories.items():
        places, values = _factorized(X, position)
        _check_kind(values, levels, column_label(names, position))
        found = levels.get_indexer(as_levels(values))
        table = np.append(np.where(found < 0, np.nan, found), np.nan).astype(np.float32)
        columns[position] = table[places]
    if isinstance(X, pd.DataFrame):
        X = X.copy(deep=False)
        for position, column in columns.items():
            X.isetitem(position, column)
        return X
    if is_frame(X):
        return X.with_columns(**{X.columns[position]: c for position, c in columns.items()})
    X = X.astype(
        X.dtype if X.dtype in (np.float32, object) else float if X.dtype.kind in "biuf" else object
    )
    for position, column in columns.items():
        X[:, position] = column
    return X


def _check_kind(values: list[Any], levels: pd.Index, column: str) -> None:
    """Codes in place of text, or the reverse, would silently make every value an unseen one."""
    if not (values and len(levels)):
        return
    for kind, word in (str, "text"), (Number, "numbers"):
        if all(isinstance(v, kind) for v in values) and not any(
            isinstance(v, kind) for v in levels
        ):
            raise ValueError(
                f"{column} holds {word} such as {values[0]!r}, but it was fitted with categories "
                f"such as {levels[0]!r}"
            )
