"""The variance of an average of correlated members."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastens._kernels.jit import kernel_array
from fastens._kernels.variance import add_deviations, fill_std_grid, fill_variances
from fastens.theory._arguments import (
    CORRELATION,
    DEVIATION,
    SIZE,
    Floats,
    as_floats,
    as_numbers,
    check_cells,
    elementwise,
    refuse,
    result_shape,
)


class MemberSpread(NamedTuple):
    """The members' mean variance and their mean correlation."""

    variance: float
    correlation: float


def bagging_variance(N: ArrayLike, rho: ArrayLike, sigma: ArrayLike = 1.0) -> Any:
    """The variance of the mean of N members: sigma^2 (rho + (1 - rho) / N).

    Parameters
    ----------
    N : int or array-like
        Number of members.
    rho : float or array-like
        Mean correlation between members, in [-1/(N-1), 1].
    sigma : float or array-like, default=1.0
        Square root of the members' mean variance.

    Returns
    -------
    float or ndarray
        Shaped as the arguments broadcast.

    Examples
    --------
    Ten members with a correlation of 0.5 keep over half of one member's variance.

    >>> print(bagging_variance(10, rho=0.5))
    0.55
    """
    sizes, rhos, sigmas = as_numbers("N", N), as_numbers("rho", rho), as_numbers("sigma", sigma)
    shape = result_shape(N=sizes, rho=rhos, sigma=sigmas)
    plain: list[bool] = []
    variances = elementwise(
        lambda *chunk: plain.append(fill_variances(*chunk)), shape, sizes, rhos, sigmas
    )
    if not (plain and all(plain)):
        DEVIATION.check("sigma", sigmas)
        _check_attainable("rho", CORRELATION.check("rho", rhos), SIZE.check("N", sizes))
    return variances


def bagging_std_grid(Ns: ArrayLike, rhos: ArrayLike, sigma: float = 1.0) -> Floats:
    """The square root of `bagging_variance` for every pair of a size and a correlation.

    Parameters
    ----------
    Ns : array-like of int
        Numbers of members.
    rhos : array-like of float
        Mean correlations between members, in [-1/(max(Ns)-1), 1].
    sigma : float, default=1.0
        Square root of the members' mean variance.

    Returns
    -------
    ndarray of shape (len(Ns), len(rhos))

    Examples
    --------
    >>> bagging_std_grid([1, 4], [0.0, 1.0])
    array([[1. , 1. ],
           [0.5, 1. ]])
    """
    sizes, correlations = SIZE.check_axis("Ns", Ns), CORRELATION.check_axis("rhos", rhos)
    sigma = DEVIATION.check_one("sigma", sigma)
    _check_attainable("rhos", correlations, sizes.max(initial=1))
    grid = np.empty(check_cells("the grid", (len(sizes), len(correlations))))
    fill_std_grid(sizes, correlations, sigma, grid)
    return grid


def _check_attainable(name: str, rhos: Any, sizes: Any) -> None:
    if np.min(rhos, initial=0) < 0:
        rule = f"{name} must be {CORRELATION.description}, or the variance would be negative"
        refuse(rhos * (sizes - 1) < -1 - 1e-15, rule, **{name: rhos}, N=sizes)


def average_correlation(predictions: ArrayLike) -> MemberSpread:
    """The members' mean variance and mean correlation, without an N x N matrix.

    The correlation is the sum of the off-diagonal covariances over N (N - 1) times the mean
    variance. So `bagging_variance(N, correlation, sqrt(variance))` is exactly the variance of
    the members' mean. Variances divide by the number of observations, as `numpy.var` does.

    Parameters
    ----------
    predictions : array-like of shape (n_members, n_observations)
        Each member's predictions, or its errors.

    Returns
    -------
    variance, correlation : float
        As a named tuple.

    Examples
    --------
    >>> spread = average_correlation([[1, -1, 1, -1], [1, -1, -1, 1], [1, -1, 1, -1]])
    >>> print(round(spread.variance, 3), round(spread.correlation, 3))
    1.0 0.333
    """
    members = as_floats("predictions", predictions)
    if members.ndim != 2 or min(members.shape) < 2:
        raise ValueError(
            "predictions must have shape (members, observations), with at least two of each; "
            f"got shape {members.shape}"
        )
    n_members, n_observations = members.shape
    totals = np.zeros(n_observations)
    squares = add_deviations(kernel_array(members, np.float64), totals)
    if not np.isfinite(squares):
        refuse(~np.isfinite(members), "predictions must be finite", predictions=members)
        raise ValueError("predictions are so large that their variance overflows")
    if squares == 0:
        raise ValueError("predictions have no correlation, because every member is constant")
    totals /= np.sqrt(squares)
    correlation = np.clip(totals @ totals, 0, n_members) - 1
    return MemberSpread(squares / members.size, float(correlation / (n_members - 1)))
