"""Pictures of boosted models: coefficient paths, partial effects and loss by round."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from fastens._checks.scalars import check_int
from fastens.plots._canvas import BLUE, GREY, ORANGE, PALETTE, axes, legend, literal

_CURVE_POINTS = 200
_LOSS_NAMES = {
    "squared_error": "Mean squared error",
    "absolute_error": "Mean absolute error",
    "huber": "Huber loss",
    "quantile": "Pinball loss",
    "poisson": "Poisson deviance",
}


def plot_coefficient_paths(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each coefficient of a `GLMBoost` model, round by round.

    Parameters
    ----------
    model : GLMBoostRegressor or GLMBoostClassifier
        A fitted model. Its six most important features are named; other chosen ones are grey.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastens import GLMBoostRegressor
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> model = GLMBoostRegressor(20).fit(X, X[:, 0])
    >>> ax = plot_coefficient_paths(model)
    """
    _require(model, "coef_", "a GLMBoost model")
    ax, paths, names = axes(ax), model.coef_path_, _feature_names(model)
    ranked = _chosen_features(model)
    ax.plot(paths[:, ranked[len(PALETTE) :]], color=GREY, linewidth=0.7, alpha=0.6)
    entries = [
        (ax.plot(paths[:, j], color=colour)[0], names[j])
        for j, colour in zip(ranked, PALETTE, strict=False)
    ]
    if entries:
        legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1))
    else:
        ax.text(0.5, 0.5, "No round chose a feature", ha="center", transform=ax.transAxes)
        ax.set_xlim(0, max(model.n_estimators_, 1))
    return _by_round(ax, "Coefficient (log-odds)" if is_classifier(model) else "Coefficient")


def plot_partial_effects(
    model: Any, features: Any = None, *, ax: Axes | Sequence[Axes] | None = None
) -> Any:
    """The curves of a `GAMBoost` model over each feature's training range, on one scale.

    Parameters
    ----------
    model : GAMBoostRegressor or GAMBoostClassifier
        A fitted model.
    features : name, position or list of them, optional
        By default the chosen features, most important first and at most six.
    ax : matplotlib.axes.Axes or a sequence of them, optional
        One for each feature. With the default `features`, as many features as axes are drawn.

    Returns
    -------
    matplotlib.axes.Axes or ndarray of them
        An array, unless one Axes or one feature was given.

    Examples
    --------
    >>> from fastens import GAMBoostRegressor
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> model = GAMBoostRegressor(20).fit(X, X[:, 0])
    >>> axes = plot_partial_effects(model, features=[0])
    """
    _require(model, "partial_effects", "a GAMBoost model")
    names = _feature_names(model)
    one_feature = np.isscalar(features)
    if features is None:
        ranked = _chosen_features(model) or [0]
        columns = ranked[: len(PALETTE) if ax is None else np.size(np.asarray(ax))]
    else:
        columns = [_position(name, names) for name in ([features] if one_feature else features)]
    panels = _panels(len(columns)) if ax is None else np.ravel(np.asarray(ax))
    if len(panels) < len(columns):
        raise ValueError(f"ax holds {len(panels)} Axes for {len(columns)} features")
    lows, highs = model.feature_ranges_.T
    grid = np.linspace(lows, highs, _CURVE_POINTS)
    named = hasattr(model, "feature_names_in_")
    effects = model.partial_effects(pd.DataFrame(grid, columns=names) if named else grid)
    for panel, j in zip(panels, columns, strict=False):
        axes(panel).axhline(0, color=GREY, linewidth=0.5)
        panel.plot(grid[:, j], effects[:, j], color=BLUE)
        panel.set_xlabel(literal(names[j]))
    panels[0].set_ylabel("Effect (log-odds)" if is_classifier(model) else "Effect")
    return panels[0] if one_feature or isinstance(ax, Axes) else panels


def plot_risk(model: Any, *, ax: Axes | None = None) -> Axes:
    """The training loss by round and, with `cv`, the held-out loss and the chosen round.

    Parameters
    ----------
    model : GradientBoosting, GLMBoost, GAMBoost or TreeBoost model
        A fitted model.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastens import GLMBoostRegressor
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> model = GLMBoostRegressor(20, cv=3).fit(X, X[:, 0])
    >>> ax = plot_risk(model)
    """
    _require(model, "train_loss_", "a GradientBoosting, GLMBoost, GAMBoost or TreeBoost model")
    ax = axes(ax)
    entries = [(ax.plot(model.train_loss_, color=ORANGE)[0], "training")]
    if hasattr(model, "cv_loss_"):
        folds = ax.plot(model.cv_loss_.T, color=BLUE, linewidth=0.7, alpha=0.35, zorder=1)
        losses = model.cv_loss_.mean(axis=0)
        mean = ax.plot(losses, color=BLUE, linewidth=2)
        (chosen,) = ax.plot(model.n_estimators_, losses[model.n_estimators_], "o", color="black")
        entries += [(mean[0], "held out"), (folds[0], "each fold")]
        entries.append((chosen, f"chosen: {model.n_estimators_} rounds"))
    legend(ax, entries)
    loss = getattr(model, "loss", "squared_error")
    return _by_round(ax, "Log loss" if is_classifier(model) else _LOSS_NAMES[loss])


def _require(model: Any, attribute: str, kind: str) -> None:
    check_is_fitted(model)
    if not (hasattr(model, "train_loss_") and hasattr(model, attribute)):
        raise TypeError(f"model must be {kind}, got {type(model).__name__}")


def _feature_names(model: Any) -> list[str]:
    return list(getattr(model, "feature_names_in_", (f"x{j}" for j in range(model.n_features_in_))))


def _chosen_features(model: Any) -> list[int]:
    """The features that some round chose, most important first."""
    chosen = np.unique(model.selected_[model.selected_ >= 0])
    return chosen[np.argsort(-model.feature_importances_[chosen], kind="stable")].tolist()


def _position(feature: Any, names: list[str]) -> int:
    if not isinstance(feature, str):
        return check_int("features", feature, 0, len(names) - 1)
    if feature not in names:
        raise ValueError(f"features names {feature!r}, which the model was not fitted on")
    return names.index(feature)


def _panels(count: int) -> np.ndarray:
    """New axes that share their y scale, three to a row."""
    from matplotlib import pyplot

    n_columns = min(check_int("the number of features", count, 1, 60), 3)
    n_rows = -(-count // n_columns)
    size = 0.6 + 2.4 * n_columns, 2.4 * n_rows
    grid = pyplot.subplots(n_rows, n_columns, sharey=True, figsize=size, layout="constrained")[1]
    panels = np.ravel(grid)
    for spare in panels[count:]:
        spare.remove()
    return panels[:count]


def _by_round(ax: Axes, quantity: str) -> Axes:
    ax.set(xlabel="Round", ylabel=quantity)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax
