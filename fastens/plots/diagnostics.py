"""Pictures of what `audit`, `bias_variance`, `permutation_importance` and a search return."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fastens._checks.scalars import check_int
from fastens.evaluation.audit_report import TITLES, Audit
from fastens.evaluation.bias_variance import BiasVariance
from fastens.evaluation.importance import Importances
from fastens.evaluation.search import PurgedSearchCV
from fastens.plots._canvas import BLUE, GREY, ORANGE, RED, axes, legend, literal

ABOVE: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 4}


def plot_audit(result: Audit, *, ax: Axes | None = None) -> Axes:
    """Each method's score, two standard errors either side, beside its baseline.

    Parameters
    ----------
    result : Audit
        From `audit`. Methods that did not apply are left out.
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
    >>> result = fastens.audit(Ridge(), X, X[:, 0], spans=fastens.Spans(range(200), range(5, 205)))
    >>> plot_audit(result).get_xlabel()
    'r2 ± 2 standard errors'
    """
    _check_result(result, Audit, "audit")
    table = result.table.dropna(subset="score")
    table["y"] = np.arange(len(table))
    ax = _ranked_axes(ax, [TITLES[name] for name in table.index], height=0.45)
    entries: list[Any] = []
    for leak_free, part in table.groupby("leak_free"):
        colour, name = (BLUE, "leak-free") if leak_free else (RED, "labels may overlap")
        marks = ax.errorbar(part.score, part.y, xerr=2 * part.std_error, fmt="o", color=colour)
        entries.append((marks, name))
    for score, y in zip(table.score, table.y, strict=True):
        ax.annotate(f"{score:#.3g}", (score, y), (0, 8), textcoords="offset points", ha="center")
    [baselines] = ax.plot(table.baseline, table.y, "|", color=GREY, markersize=13, mew=2, zorder=1)
    legend(ax, [*entries, (baselines, "baseline")], **ABOVE)
    ax.margins(x=0.1)  # Room for the outermost number.
    ax.set_xlabel(f"{literal(result.metric)} ± 2 standard errors")
    return ax


def plot_bias_variance(
    results: BiasVariance | Mapping[Any, BiasVariance], *, ax: Axes | None = None
) -> Axes:
    """Each learner's noise, bias and variance as one bar, with a mark at its loss.

    Under 0-1 loss the parts do not add up to the loss, so each gets a bar of its own.

    Parameters
    ----------
    results : BiasVariance or dict of them
        From `bias_variance`, by the name to show.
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
    >>> result = fastens.bias_variance(Ridge(), X[:99], X[:99, 0], X[99:], X[99:, 0], n_rounds=9)
    >>> plot_bias_variance({"ridge": result}).get_xlabel()
    'squared loss'
    """
    named = results if isinstance(results, Mapping) else {"": results}
    parts = [_check_result(result, BiasVariance, "bias_variance") for result in named.values()]
    if len({(part.kind, part.bias_includes_noise) for part in parts}) != 1:
        raise ValueError("results must share one loss, and all or none of them must have truth")
    bias = "bias²" if parts[0].kind == "squared" else "bias"
    if parts[0].bias_includes_noise:
        segments = [("bias", f"{bias} and noise", BLUE)]
    else:
        segments = [("noise", "noise", GREY), ("bias", bias, BLUE)]
    ax = _ranked_axes(ax, list(named), height=0.45)
    ys, left = np.arange(len(parts)), np.zeros(len(parts))
    entries: list[Any] = []
    segments.append(("variance", "variance", ORANGE))
    for line, (field, name, colour) in enumerate(segments):
        widths = [getattr(part, field) for part in parts]
        if parts[0].kind == "squared":
            bars = ax.barh(ys, widths, 0.6, left, color=colour)
            left = left + widths
        else:
            height = 0.75 / len(segments)
            bars = ax.barh(ys - 0.375 + line * height, widths, height, align="edge", color=colour)
        entries.append((bars, name))
    [losses] = ax.plot([part.loss for part in parts], ys, "D", color="black", markersize=5)
    legend(ax, [*entries, (losses, "loss")], **ABOVE)
    ax.set_xlabel(f"{parts[0].kind} loss")
    return ax


def plot_importances(result: Importances, top: int = 20, *, ax: Axes | None = None) -> Axes:
    """The most important features, two standard errors either side.

    Parameters
    ----------
    result : Importances
        From `permutation_importance`.
    top : int, default=20
        The most features to show.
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
    >>> ax = plot_importances(fastens.permutation_importance(Ridge(), X, X[:, 1]))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['1', '0']
    """
    _check_result(result, Importances, "permutation_importance")
    table = result.table.head(check_int("top", top, 1))
    ax = _ranked_axes(ax, list(table.index), height=0.28)
    ax.barh(np.arange(len(table)), table.importance, 0.65, xerr=2 * table.std_error, color=BLUE)
    ax.axvline(0, color=GREY, linewidth=1)
    ax.set_ylabel("feature")
    shuffled = "shuffled within dates" if result.within_time else "shuffled"
    ax.set_xlabel(f"fall in {literal(result.metric)} when {shuffled} ± 2 standard errors")
    return ax


def plot_search(search: PurgedSearchCV, top: int = 20, *, ax: Axes | None = None) -> Axes:
    """The best candidates' scores, each with the uncertainty of its distance from the winner.

    Parameters
    ----------
    search : PurgedSearchCV
        A fitted search. Candidates that failed are left out.
    top : int, default=20
        The most candidates to show.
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
    >>> search = PurgedSearchCV(Ridge(), {"alpha": [1, 100]}).fit(X, X[:, 0])
    >>> [label.get_text() for label in plot_search(search).get_yticklabels()]
    ['alpha=1', 'alpha=100']
    """
    results = _check_result(search, PurgedSearchCV, "PurgedSearchCV.fit").cv_results_
    table = pd.DataFrame(
        {key: results[key] for key in ("params", "difference", "std_error", "tied")}
    )
    best = search.best_score_ + results["difference"][search.best_index_]
    table = table.dropna(subset="difference").sort_values("difference", kind="stable")
    table = table.head(check_int("top", top, 1)).reset_index(drop=True)
    names = list(map(_describe, table.params))
    height = 0.12 + 0.18 * max(len(name.splitlines()) for name in names)
    ax = _ranked_axes(ax, names, height, margin=1.4)
    entries: list[Any] = []
    for tied, part in table.groupby("tied", sort=False):
        colour, name = (BLUE, "tied with the best") if tied else (RED, "worse")
        scores, errors = best - part.difference, 2 * part.std_error
        entries.append((ax.errorbar(scores, part.index, xerr=errors, fmt="o", color=colour), name))
    ax.locator_params(axis="x", nbins=4)  # Long names leave little room for numbers.
    ax.axvline(best, color=BLUE, linewidth=0.8, zorder=1)
    if np.isfinite(search.baseline_score_):
        entries.append((ax.axvline(search.baseline_score_, color=GREY, linestyle="--"), "baseline"))
    legend(ax, entries, **ABOVE)
    ax.set_xlabel(f"{literal(search.metric_)} ± 2 standard errors\nof the difference from the best")
    return ax


def _describe(settings: dict[str, Any]) -> str:
    texts = (
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in settings.items()
    )
    return textwrap.fill(", ".join(texts) or "defaults", 44, max_lines=3, placeholder=" ...")


def _check_result(result: Any, kind: type, function: str) -> Any:
    if not isinstance(result, kind):
        raise TypeError(f"expected the result of {function}, got {type(result).__name__}")
    return result


def _ranked_axes(ax: Axes | None, names: list[Any], height: float, margin: float = 1.1) -> Axes:
    """Axes with a line for each name, from the top down. `height` is inches a line."""
    ax = axes(ax, (7.0, min(margin + height * len(names), 12.0)))
    ax.set_yticks(range(len(names)), [literal(name) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.7)
    return ax
