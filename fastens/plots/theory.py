"""What theory predicts for an ensemble of each size."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from fastens.plots._canvas import axes
from fastens.theory import bagging_accuracy_grid, bagging_std_grid


def plot_bagging_std(
    Ns: ArrayLike = range(5, 31),
    rhos: ArrayLike | None = None,
    sigma: float = 1.0,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The standard deviation of the bagged prediction, by size and member correlation.

    Parameters
    ----------
    Ns, rhos, sigma
        As in `bagging_std_grid`. By default 5 to 30 members, and correlations from 0 to 1.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> plot_bagging_std().has_data()
    True
    """
    rhos = np.linspace(0, 1, 101) if rhos is None else rhos
    grid = bagging_std_grid(Ns, rhos, sigma)
    ax = _heat_map(ax, Ns, rhos, grid, "standard deviation of the average", "viridis")
    ax.set_ylabel(r"mean correlation between members, $\rho$")
    return ax


def plot_bagging_accuracy(
    Ns: ArrayLike = range(1, 102, 2),
    ps: ArrayLike | None = None,
    k: int = 2,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The chance that more than a k-th of the members are right, by size and member accuracy.

    Parameters
    ----------
    Ns, ps, k
        As in `bagging_accuracy_grid`. By default the odd sizes up to 101, and accuracies from
        0 to 1.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> plot_bagging_accuracy().has_data()
    True
    """
    ps = np.linspace(0, 1, 201) if ps is None else ps
    grid = bagging_accuracy_grid(Ns, ps, k)
    ax = _heat_map(ax, Ns, ps, grid, f"P[more than N/{k} members are right]", "RdBu")
    ax.set_ylabel("accuracy of one member, p")
    return ax


def _heat_map(
    ax: Axes | None, sizes: Any, values: Any, grid: NDArray[np.float64], meaning: str, colours: str
) -> Axes:
    xs, rows = np.unique(np.asarray(sizes, float), return_index=True)
    ys, columns = np.unique(np.asarray(values, float), return_index=True)
    if min(len(xs), len(ys)) < 2:
        raise ValueError("each axis of the picture needs at least two distinct values")
    ax = axes(ax)
    levels = MaxNLocator(10, steps=[1, 2, 5, 10])
    bands = ax.contourf(xs, ys, grid[np.ix_(rows, columns)].T, locator=levels, cmap=colours)
    ax.figure.colorbar(bands, ax=ax, label=meaning)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.set_xlabel("members, N")
    return ax
