"""What kind of container an input is: pandas, Polars, Arrow, NumPy or SciPy."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_polars_dataframe, is_polars_lazyframe, is_pyarrow_table


def is_frame(X: object) -> bool:
    """Whether X is a table in memory whose columns have names."""
    return isinstance(X, pd.DataFrame) or is_polars_dataframe(X)


def plain(values: Any) -> Any:
    """`values` in a container that the rest of fastens knows.

    Masked entries become missing values, an Arrow table becomes a pandas frame, and a Polars
    query is run. Anything else is returned as it is.
    """
    if isinstance(values, np.ma.MaskedArray):
        if not np.ma.is_masked(values):
            return values.data
        missing = np.nan if values.dtype.kind in "biuf" else None
        return np.where(values.mask, missing, values.data)  # type: ignore[arg-type]
    if is_pyarrow_table(values):
        return values.to_pandas(date_as_object=False)
    return values.collect() if is_polars_lazyframe(values) else values


def row_labels(values: object) -> pd.Index | None:
    """The index of a pandas object. Other containers have none."""
    return values.index if isinstance(values, pd.DataFrame | pd.Series) else None


def column_names(X: Any) -> list[Any] | None:
    """The names of a frame's columns, whatever their type."""
    if isinstance(X, pd.DataFrame):
        return list(X.columns.tolist())
    return list(X.columns) if is_polars_dataframe(X) else None


def non_numeric_columns(X: Any) -> dict[Any, Any]:
    """The types of a frame's columns that hold neither numbers nor booleans, by name."""
    if isinstance(X, pd.DataFrame):
        return {name: dtype for name, dtype in X.dtypes.items() if dtype.kind not in "biuf"}
    schema = nw.from_native(X).schema if is_frame(X) else {}
    return {name: t for name, t in schema.items() if not (t.is_numeric() or t == nw.Boolean)}


def time_columns(X: Any) -> list[pd.Index]:
    """A frame's columns of dates, timestamps or periods."""
    if isinstance(X, pd.DataFrame):
        dated = [t.kind == "M" or isinstance(t, pd.PeriodDtype) for t in X.dtypes]
        return [pd.Index(X.iloc[:, position]) for position in np.flatnonzero(dated)]
    names = [name for name, t in non_numeric_columns(X).items() if t in (nw.Date, nw.Datetime)]
    return [pd.Index(X[name].to_numpy(), name=name) for name in names]


def with_leading_columns(columns: dict[str, Any], X: Any, keep: bool) -> Any:
    """A frame of X's kind and index that starts with `columns`. With `keep`, X's own follow."""
    if isinstance(X, pd.DataFrame):
        leading = pd.DataFrame(columns, X.index)
        # scikit-learn refuses names of mixed types.
        return (
            pd.concat([leading, X.set_axis(map(str, X.columns), axis=1)], axis=1)
            if keep
            else leading
        )
    leading = type(X)(columns)
    return leading.hstack(X) if keep else leading
