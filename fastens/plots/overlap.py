"""How labels overlap through time, and how folds cut through them."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.dates import ConciseDateFormatter
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from fastens._data.dataset import count_rows
from fastens._data.door import indexable_rows
from fastens.plots._canvas import BLUE, GREY, ORANGE, axes, legend
from fastens.resampling.folds import fold_plan
from fastens.resampling.splitter import spans_and_groups
from fastens.spans import Spans, as_spans

MOST_COLUMNS = 2000  # Of a fold diagram: more than a figure has pixels.
UNUSED = "#DDDDDD"


def plot_concurrency(spans: Any, *, ax: Axes | None = None) -> Axes:
    """The number of labels that cover each bar.

    Parameters
    ----------
    spans : Spans or t1 Series
        When each label starts and ends.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from fastens import Spans
    >>> plot_concurrency(Spans(range(20), range(3, 23))).has_data()
    True
    """
    spans = _some_spans(spans)
    # Concurrency changes only where a label starts or has just ended.
    bars = np.union1d(spans.first, np.minimum(spans.last + 1, spans.last.max()))
    counts = np.searchsorted(np.sort(spans.first), bars, "right")
    counts -= np.searchsorted(np.sort(spans.last), bars, "left")
    ax = axes(ax, (7.0, 3.0))
    ax.step(_drawable(spans.bars.take(bars)), counts, where="post", color=BLUE, linewidth=1)
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(ylabel="labels open", ylim=(0, 1.1 * counts.max()))
    return _with_time_axis(ax, spans)


def plot_uniqueness(spans: Any, *, ax: Axes | None = None) -> Axes:
    """Each label's uniqueness at its start, and their mean.

    Parameters
    ----------
    spans : Spans or t1 Series
        When each label starts and ends.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from fastens import Spans
    >>> plot_uniqueness(Spans(range(20), range(3, 23))).has_data()
    True
    """
    spans = _some_spans(spans)
    uniqueness = spans.uniqueness()
    ax = axes(ax, (7.0, 3.0))
    size = np.clip(100 / np.sqrt(len(spans)), 1.5, 8)
    ax.plot(_drawable(spans.start), uniqueness, ".", color=BLUE, markersize=size, rasterized=True)
    mean = ax.axhline(uniqueness.mean(), color=ORANGE)
    legend(ax, [(mean, f"mean {uniqueness.mean():.3g}")], loc="upper center")
    ax.set(ylabel="uniqueness", ylim=(0, 1.2 * uniqueness.max()))
    return _with_time_axis(ax, spans)


def plot_folds(
    cv: Any,
    X: Any = None,
    y: Any = None,
    *,
    spans: Any = None,
    groups: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Which rows each split trains on, tests on and leaves out.

    Parameters
    ----------
    cv : int, splitter or iterable of (train, test) positions
        As in `cross_validate`. Without spans, a number of folds is stratified if y holds classes.
    X, y, groups : array-like, optional
        Passed to the splitter. X may be left out when there are spans.
    spans : Spans or t1 Series, optional
        Also passed to the splitter. With them, rows are drawn in order of time.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from fastens import PurgedKFold, Spans
    >>> plot_folds(PurgedKFold(3), spans=Spans(range(20), range(3, 23))).has_data()
    True
    """
    spans, groups = spans_and_groups(cv, spans, groups)
    if X is None and spans is None:
        raise ValueError("plot_folds needs X or spans, to know the number of rows")
    X = np.empty((len(spans), 0)) if X is None else indexable_rows(X)
    n_rows = count_rows(X)
    spans = as_spans(spans, n_rows)
    labels = np.zeros(n_rows) if y is None else y
    folds = fold_plan(cv, X, labels, spans=spans, groups=groups, classifier=y is not None)
    order = np.arange(n_rows) if spans is None else np.argsort(spans.first, kind="stable")
    shown = order[np.linspace(0, n_rows - 1, min(n_rows, MOST_COLUMNS)).round().astype(np.intp)]
    roles = [
        np.maximum(np.isin(shown, f.rows), 2 * np.isin(shown, np.asarray(f.held_out)))
        for f in folds
    ]

    ax = axes(ax, (7.0, min(1.3 + 0.3 * len(folds), 5.0)))
    colours = {"purged or unused": UNUSED, "train": BLUE, "test": ORANGE}
    ax.imshow(
        roles,
        ListedColormap(list(colours.values())),
        vmin=0,
        vmax=2,
        aspect="auto",
        interpolation="nearest",
        extent=(-0.5, n_rows - 0.5, len(folds) - 0.5, -0.5),
    )
    if len(folds) <= 40:
        ax.hlines(np.arange(1, len(folds)) - 0.5, -0.5, n_rows - 0.5, color="white", linewidth=2)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="row" if spans is None else "row, in order of time", ylabel="split")
    entries = [(Patch(color=colour, ec=GREY, lw=0.5), name) for name, colour in colours.items()]
    legend(ax, [*entries[1:], entries[0]], loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return ax


def _some_spans(value: Any) -> Spans:
    spans = as_spans(value)
    if spans is None or not len(spans):
        raise ValueError("spans must hold at least one label")
    return spans


def _drawable(times: pd.Index) -> Any:
    """Timestamps at their local clock time, which matplotlib converts without a Python loop."""
    return times.tz_localize(None).to_numpy() if isinstance(times, pd.DatetimeIndex) else times


def _with_time_axis(ax: Axes, spans: Spans) -> Axes:
    if isinstance(spans[:1].start, pd.DatetimeIndex):
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    else:
        ax.set_xlabel("bar")
    return ax
