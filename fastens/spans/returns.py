"""Checks prices and attributes their log returns to labels."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastens._checks.rows import check_length, refuse_rows
from fastens.spans.segments import Rows, Segments


def as_prices(close: Any) -> NDArray[np.float64]:
    """`close` as bars x assets. Prices are positive and finite, or NaN where missing."""
    try:
        if isinstance(close, pd.Series | pd.DataFrame):
            prices = close.to_numpy(np.float64, na_value=np.nan)
        else:
            prices = np.ma.filled(np.ma.asarray(close, np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise TypeError(f"close must hold numbers: {error}") from error
    if prices.ndim not in (1, 2) or not prices.size:
        raise ValueError(f"close must be bars or bars x assets, got shape {prices.shape}")
    prices = prices.reshape(len(prices), -1)
    if not 0 < prices.min() <= prices.max() < np.inf:
        bad = ((prices <= 0) | (prices == np.inf)).any(axis=1)
        refuse_rows("close", bad, "has a non-positive or infinite price", prices)
    return prices


def rows_by_column(close: Any, n_columns: int, assets: Any, n_rows: int) -> dict[int, Rows]:
    """For each column of `close` that `assets` names, the rows of its labels."""
    if assets is None:
        if n_columns > 1:
            raise ValueError(f"close has {n_columns} columns, so assets must name each row's")
        return {0: slice(None)}
    if np.ndim(assets) != 1 or np.ndim(close) != 2:
        raise ValueError("assets must name one column of a two-dimensional close for each row")
    assets = pd.Index(assets)
    check_length("assets", len(assets), n_rows, "spans")
    names = pd.Index(getattr(close, "columns", range(n_columns)))
    if not names.is_unique:
        raise ValueError(f"close repeats the column {names[names.duplicated()][0]!r}")
    columns = names.get_indexer(assets)
    refuse_rows("assets", columns < 0, "names no column of close", assets)
    return pd.Series(columns).groupby(columns).indices


def attributed_returns(
    first: NDArray[np.int64],
    last: NDArray[np.int64],
    prices: NDArray[np.float64],
    columns: dict[int, Rows],
) -> NDArray[np.float64]:
    """Each label's sum of log return / concurrency. A bar with no price before it returns 0."""
    segments = Segments(first, last)
    lacks_price, parts = np.zeros(len(first), bool), []
    for column, rows in columns.items():
        price = prices[:, column]
        missing = np.isnan(price)
        if missing.any():
            gaps = np.concatenate([[0], np.cumsum(missing)])
            lacks_price[rows] = gaps[last[rows] + 1] > gaps[first[rows]]
            price = pd.Series(price).bfill().fillna(1.0).to_numpy()
        parts.append(segments.return_sums(price, rows))
    sums = parts[0]
    if len(parts) > 1:
        sums = np.empty(len(first))
        sums[np.concatenate(list(columns.values()))] = np.concatenate(parts)
    refuse_rows("close", lacks_price, "is missing (NaN) on a bar of the label")
    refuse_rows("close", ~np.isfinite(sums), "has a return too large to represent for the label")
    return sums
