"""What a fitted ensemble's members do alone and together."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import LogLocator, NullFormatter
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils import check_array

from fastens._checks.rows import check_length
from fastens._checks.scalars import check_int
from fastens.evaluation.members import count_members, member_ballots, scores_by_size
from fastens.plots._canvas import BLUE, PALETTE, axes, legend, literal

RESOLUTION = 250
DOTS: dict[str, Any] = {"s": 14, "edgecolors": "white", "linewidths": 0.4}
BOUNDARY: dict[str, Any] = {"colors": "black", "linewidths": 0.5, "alpha": 0.5}


def plot_score_by_members(
    model: Any,
    X: Any,
    y: Any,
    *,
    scoring: Any = None,
    sample_weight: Any = None,
    spans: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The score of an ensemble's first n members, as n grows. Nothing is refitted.

    Parameters
    ----------
    model : fitted bagging ensemble or forest
        From fastens or scikit-learn.
    X, y : array-like
        Held-out rows, whose labels overlap none that the model trained on.
    scoring : str or scorer, optional
        As in `audit`.
    sample_weight : array-like, optional
        Weights for scoring.
    spans : Spans or t1 Series, optional
        They give ``scoring="rank_ic"`` its dates, where X has no dated index.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import fastens
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> model = fastens.BaggingRegressor(Ridge(), 5).fit(X[:99], X[:99, 0])
    >>> plot_score_by_members(model, X[99:], X[99:, 0]).get_ylabel()
    'r2'
    """
    metric, scores = scores_by_size(model, X, y, scoring, sample_weight, spans)
    ax = axes(ax, (7.0, 3.2))
    ax.semilogx(list(scores), list(scores.values()), ".-", color=BLUE, markersize=4)
    ax.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)),
        major_formatter="{x:g}",
        minor_formatter=NullFormatter(),
    )
    ax.set(xlabel="members", ylabel=literal(metric))
    return ax


def plot_decision_surface(
    model: Any, X: Any, y: Any = None, *, members: Any = None, ax: Axes | None = None
) -> Axes:
    """What a model of two features predicts across their plane.

    Parameters
    ----------
    model : fitted classifier or regressor
        Class colours are blended by probability, where it gives them.
    X : array-like of shape (n_rows, 2)
        Sets the area shown.
    y : array-like, optional
        If given, the rows are drawn too.
    members : int or sequence of int, optional
        Show only these members of a bagging ensemble or forest, by position: one of them, or
        the average of several with each one's class boundaries.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> plot_decision_surface(Ridge().fit(X, X[:, 0]), X, X[:, 0]).has_data()
    True
    """
    points = check_array(X, dtype=np.float64, ensure_all_finite="allow-nan", input_name="X")
    if points.shape[1] != 2:
        raise ValueError(f"X must have two features, got {points.shape[1]}")
    if y is not None:
        y = np.ravel(y)
        check_length("y", len(y), len(points))
    names = list(getattr(X, "columns", ("feature 0", "feature 1")))
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 0.5)
    xs, ys = np.linspace(low - margin, high + margin, RESOLUTION).T
    grid = np.dstack(np.meshgrid(xs, ys)).reshape(-1, 2)
    rows = pd.DataFrame(grid, columns=names) if hasattr(X, "columns") else grid
    surfaces = np.reshape(
        _ballots(model, rows, members), (-1, RESOLUTION, RESOLUTION, _width(model))
    )

    ax = axes(ax, (5.0, 4.2))
    placing: Any = {"extent": (xs[0], xs[-1], ys[0], ys[-1]), "origin": "lower", "aspect": "auto"}
    if is_classifier(model):
        _draw_classes(ax, surfaces, model.classes_, points, y, placing)
    else:
        image = ax.imshow(surfaces.mean(axis=0)[..., 0], **placing)
        ax.figure.colorbar(image, ax=ax, label="prediction")
        if y is not None:
            low, high = image.get_clim()
            ax.scatter(points[:, 0], points[:, 1], c=y, vmin=low, vmax=high, **DOTS)
    ax.set(xlabel=literal(names[0]), ylabel=literal(names[1]))
    return ax


def _width(model: Any) -> int:
    return len(model.classes_) if is_classifier(model) else 1


def _ballots(model: Any, X: Any, members: Any) -> list[NDArray[Any]]:
    if members is not None:
        last = count_members(model) - 1
        chosen = [check_int("members", index, 0, last) for index in np.ravel(members)]
        check_int("the number of members", len(chosen), 1)
        return list(member_ballots(model, X, chosen))
    if hasattr(model, "predict_proba"):
        return [model.predict_proba(X)]
    predicted = np.reshape(model.predict(X), (len(X), 1))
    return [predicted == model.classes_ if is_classifier(model) else predicted]


def _draw_classes(
    ax: Axes, surfaces: NDArray[Any], classes: Any, points: NDArray[Any], y: Any, placing: Any
) -> None:
    many = colormaps["turbo"](np.linspace(0, 1, len(classes)))
    colours = to_rgba_array(PALETTE if len(classes) <= len(PALETTE) else many)[: len(classes), :3]
    ax.imshow((0.55 + 0.45 * surfaces.mean(axis=0) @ colours).clip(0, 1), **placing)
    if len(surfaces) > 1:
        for winners in surfaces.argmax(axis=-1):
            for winner in np.unique(winners)[1:]:
                ax.contour(winners == winner, [0.5], extent=placing["extent"], **BOUNDARY)
    if y is not None:
        marks = [
            ax.scatter(points[y == label, 0], points[y == label, 1], color=colour, **DOTS)
            for label, colour in zip(classes, colours, strict=True)
        ]
        legend(ax, zip(marks, classes, strict=True), loc="upper right", frameon=True)
