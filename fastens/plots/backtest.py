"""A backtest's forecasts beside what happened."""

from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter

from fastens._checks.scalars import check_choice
from fastens.evaluation.forecast_tables import tables_by_model
from fastens.plots._canvas import GREY, PALETTE, axes, legend

_FEW_POINTS = 60  # Up to this many, each forecast gets a marker.


def plot_backtest(table: pd.DataFrame, show: str = "predicted", *, ax: Axes | None = None) -> Axes:
    """Draw each model's forecasts or errors against their targets' times.

    Parameters
    ----------
    table : DataFrame
        From `rolling_backtest`. Rows that share a target are averaged, so select one asset of
        a panel first to see it alone.
    show : {"predicted", "error", "relative_error"}, default="predicted"
        The column to draw. Forecasts are drawn over the actual values. The band from
        `coverage` is shaded around the forecasts, or around zero for the errors.
    ax : Axes, optional
        Where to draw; a new figure by default.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from fastens import rolling_backtest
    >>> table = rolling_backtest(DummyRegressor(), [[0]] * 60, range(60), times=range(60))
    >>> plot_backtest(table, show="error").get_ylabel()
    'error'
    """
    parts = tables_by_model(table)
    check_choice("show", show, ("predicted", "error", "relative_error"))
    if not pd.api.types.is_numeric_dtype(table[show]):
        raise ValueError("the labels are not numbers, so only show='error' can be drawn")
    ax = axes(ax, (8.0, 4.0))
    entries = []
    if show == "predicted":
        entries.append((_draw(ax, table, "actual", color="black", linewidth=1.6), "actual"))
    else:
        ax.axhline(0, color=GREY, linewidth=0.8)
    styles = cycle((color, dashes) for dashes in ("-", "--", ":") for color in PALETTE)
    for (name, part), (color, dashes) in zip(parts.items(), styles, strict=False):
        entries.append((_draw(ax, part, show, color=color, linestyle=dashes, linewidth=1.2), name))
        if show != "relative_error" and "lower" in part:
            _draw_band(ax, part, show, color)
    if len(entries) > 1:
        legend(ax, entries)
    if pd.api.types.is_datetime64_any_dtype(table["target"]):
        dates = ConciseDateFormatter(ax.xaxis.get_major_locator(), tz=table["target"].dt.tz)
        ax.xaxis.set_major_formatter(dates)
    ax.set(xlabel="target", ylabel="value" if show == "predicted" else show.replace("_", " "))
    return ax


def _draw_band(ax: Axes, table: pd.DataFrame, show: str, color: str) -> None:
    ends = table[["lower", "upper"]]
    if show == "error":
        ends = ends.sub(table["predicted"].to_numpy(), axis=0)
    means = ends.groupby(table["target"].array).mean()
    ax.fill_between(means.index, *means.to_numpy().T, color=color, alpha=0.18, linewidth=0)


def _draw(ax: Axes, table: pd.DataFrame, column: str, **style: Any) -> Any:
    means = table.groupby("target")[column].mean()
    return ax.plot(means.index, means, marker="." if len(means) <= _FEW_POINTS else "", **style)[0]
