"""A summary of SHAP values: every row's value for the features that matter most."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from numpy.typing import NDArray

from fastens._checks.scalars import check_int
from fastens._data.dask_collections import computed
from fastens._data.dataset import take_features, take_rows
from fastens._data.frames import non_numeric_columns
from fastens.explaining.values import ShapValues
from fastens.plots._canvas import BLUE, GREY, PINK, RED, axes, literal
from fastens.tree.features import dense

_MOST_POINTS = 2000  # For each feature. More would only hide each other.
_COLORS = LinearSegmentedColormap.from_list("value", [BLUE, PINK, RED]).with_extremes(bad=GREY)


def plot_shap_summary(
    result: ShapValues, output: Any = None, *, max_features: int = 15, ax: Axes | None = None
) -> Axes:
    """Draw a swarm of each feature's SHAP values, coloured by the feature's own value.

    Features are ranked by their mean absolute value over all the rows, and up to 2,000 rows are
    drawn. Missing values and categories are grey.

    Parameters
    ----------
    result : ShapValues
        From `shap_values`.
    output : optional
        The class or output to draw, if there are several. Of two classes, the second by default.
    max_features : int, default=15
        The most features to draw.
    ax : Axes, optional
        Where to draw; a new figure by default.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import fastens
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> forest = fastens.RandomForestRegressor(10, random_state=0).fit(X, X[:, 1])
    >>> plot_shap_summary(fastens.shap_values(forest, X)).get_yticklabels()[0].get_text()
    'x1'
    """
    if not isinstance(result, ShapValues):
        raise TypeError(f"result must come from shap_values, got {type(result).__name__}")
    max_features = check_int("max_features", max_features, 1)
    values = result.to_frame(output).to_numpy()
    shown = np.argsort(-abs(values).mean(axis=0), kind="stable")[:max_features]
    # At random, because every so-manyth row of a panel may be of one asset.
    rows = np.random.default_rng(0).permutation(len(values))[:_MOST_POINTS]
    data = take_rows(computed(result.data), rows)
    ax = axes(ax, (7.0, 1.4 + 0.36 * max(len(shown), 3)))
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    scale = ScalarMappable(Normalize(0, 1), _COLORS)
    for height, feature in enumerate(shown):
        own, colors = values[rows, feature], scale.to_rgba(_ranks(data, feature))
        ax.scatter(own, height + _swarm(own), s=7, c=colors, linewidths=0, rasterized=True)
    ax.set_yticks(range(len(shown)), [literal(result.feature_names[j]) for j in shown])
    about = "" if output is None else f" of {literal(output)}"
    if output is None and result.output_names is not None:
        about = f" of {literal(result.output_names[-1])}"
    ax.set(ylim=(len(shown) - 0.5, -0.5), xlabel=f"SHAP value ({result.scale}{about})")
    ax.ticklabel_format(axis="x", scilimits=(-2, 4))  # The digits of small returns would overlap.
    bar = ax.figure.colorbar(scale, ax=ax, aspect=40, label="feature's value")
    bar.set_ticks([0, 1], labels=["low", "high"])
    return ax


def _ranks(data: Any, feature: int) -> NDArray[np.float64]:
    """One feature's ranks from 0 to 1, so that outliers do not take all the colours."""
    column = take_features(data, np.array([feature]))
    if non_numeric_columns(column):
        return np.full(column.shape[0], np.nan)
    numbers = dense(column) if hasattr(column, "toarray") else np.asarray(column)
    ranks = pd.to_numeric(pd.Series(numbers[:, 0]), errors="coerce").rank()
    spread = ranks.max() - ranks.min()
    return np.asarray((ranks - ranks.min()) / spread if spread > 0 else ranks * 0 + 0.5, np.float64)


def _swarm(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Heights that stack the points of similar value alternately above and below their line."""
    cells = np.round(100 * (values - values.min()) / (np.ptp(values) or 1.0))
    places = pd.Series(cells).groupby(cells).cumcount().to_numpy()
    heights = (places + 1) // 2 * np.where(places % 2, 1.0, -1.0)
    return np.asarray(0.4 * heights / max(abs(heights).max(), 5))
