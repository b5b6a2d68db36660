"""The accuracy of a vote among independent members."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastens._checks.limits import MAX_NEEDED_VOTERS, MAX_PLURALITY_CLASSES, MAX_PLURALITY_VOTERS
from fastens._kernels.binomial import fill_tails, one_tail
from fastens._kernels.plurality import fill_plurality
from fastens._kernels.vote import fill_accuracy_rows, fill_needed_voters, fill_wake_sizes
from fastens.theory._arguments import (
    CLASSES,
    PROBABILITY,
    SIZE,
    THRESHOLD,
    Floats,
    check_cells,
    elementwise,
    refuse,
    result_shape,
)

_CELLS_A_CALL = 2**21  # Ctrl-C is noticed between kernel calls.


def binomial_tail(n: ArrayLike, p: ArrayLike, m: ArrayLike) -> Any:
    """P[X > m] for a binomial X, keeping its relative accuracy in tails down to 1e-300.

    Parameters
    ----------
    n : int or array-like
        Number of trials.
    p : float or array-like
        Chance of success in each.
    m : float or array-like
        Threshold. It may be fractional or lie outside [0, n].

    Returns
    -------
    float or ndarray
        Shaped as the arguments broadcast.

    Examples
    --------
    >>> print(round(binomial_tail(4, 0.5, 2), 4))
    0.3125
    """
    n, p, m = SIZE.check("n", n), PROBABILITY.check("p", p), THRESHOLD.check("m", m)
    shape = result_shape(n=n, p=p, m=m)
    return elementwise(fill_tails, shape, n, p, m) if shape else np.float64(one_tail(n, p, m))


def bagging_classifier_accuracy(N: ArrayLike, p: ArrayLike, k: ArrayLike = 2) -> Any:
    """P[X > N/k]: the chance that more than a k-th of N independent members are right.

    With two classes this is the accuracy of a majority vote whose ties count as losses. With
    more it overstates the vote, which a rival class may still win: see `plurality_accuracy`.

    Parameters
    ----------
    N : int or array-like
        Number of members, odd or even.
    p : float or array-like
        Accuracy of each member.
    k : int or array-like, default=2
        Number of classes.

    Returns
    -------
    float or ndarray
        Shaped as the arguments broadcast.

    Examples
    --------
    >>> print(round(bagging_classifier_accuracy(101, p=0.55), 3))
    0.844
    """
    sizes, ps, ks = SIZE.check("N", N), PROBABILITY.check("p", p), CLASSES.check("k", k)
    shape = result_shape(N=sizes, p=ps, k=ks)
    if not shape:
        return np.float64(one_tail(sizes, ps, sizes / ks))
    return elementwise(lambda n, p, k, out: fill_tails(n, p, n / k, out), shape, sizes, ps, ks)


def bagging_accuracy_grid(Ns: ArrayLike, ps: ArrayLike, k: int = 2) -> Floats:
    """`bagging_classifier_accuracy` for every pair of a size and an accuracy.

    Each row follows from a nearby one, which is far quicker than broadcasting.

    Parameters
    ----------
    Ns : array-like of int
        Numbers of members, in any order.
    ps : array-like of float
        Accuracies of one member, in any order.
    k : int, default=2
        Number of classes.

    Returns
    -------
    ndarray of shape (len(Ns), len(ps))
        Values under 1e-304 may be 0.

    Examples
    --------
    >>> bagging_accuracy_grid([1, 3], [0.4, 0.6]).round(3)
    array([[0.4  , 0.6  ],
           [0.352, 0.648]])
    """
    sizes, chances = SIZE.check_axis("Ns", Ns), PROBABILITY.check_axis("ps", ps)
    n_classes = CLASSES.check_one("k", k)
    grid = np.empty(check_cells("the grid", (len(sizes), len(chances))))
    wake_sizes = np.empty_like(chances)
    fill_wake_sizes(chances, n_classes, wake_sizes)
    rows, wake_order = np.argsort(-sizes), np.argsort(-wake_sizes)
    step = max(64, _CELLS_A_CALL // max(1, len(chances)))
    for first in range(0, len(rows), step):
        some_rows = rows[first : first + step]
        fill_accuracy_rows(sizes, some_rows, chances, wake_sizes, wake_order, n_classes, grid)
    return grid


def plurality_accuracy(N: ArrayLike, p: ArrayLike, k: ArrayLike = 2) -> Any:
    """The exact chance that the right class wins a vote of N independent members.

    A wrong member picks evenly among the other classes, and ties are broken at random.

    Parameters
    ----------
    N : int or array-like
        Number of members: at most 100,000 with three or more classes.
    p : float or array-like
        Accuracy of each member.
    k : int or array-like, default=2
        Number of classes, at most 10,000.

    Returns
    -------
    float or ndarray
        Shaped as the arguments broadcast.

    Examples
    --------
    Three voters among three classes, with a three-way tie settled at random:

    >>> print(round(plurality_accuracy(3, p=0.5, k=3), 4))
    0.5625
    """
    sizes, ps, ks = SIZE.check("N", N), PROBABILITY.check("p", p), CLASSES.check("k", k)
    shape = result_shape(N=sizes, p=ps, k=ks)
    refuse(ks > MAX_PLURALITY_CLASSES, f"k must be at most {MAX_PLURALITY_CLASSES:,}", k=ks)
    rule = f"with three or more classes N must be at most {MAX_PLURALITY_VOTERS:,}"
    refuse((ks > 2) & (sizes > MAX_PLURALITY_VOTERS), rule, N=sizes, k=ks)
    sizes, ps, ks = (np.full(shape, values, float).ravel() for values in (sizes, ps, ks))

    # Between two classes, a coin toss on ties is the same as dropping one voter.
    odd = sizes - 1 + sizes % 2
    accuracy = elementwise(fill_tails, ps.shape, odd, ps, odd / 2)

    # The costly part depends on N and k alone, so all their values of p share one call.
    cells = np.flatnonzero(ks > 2)
    cells = cells[np.lexsort((sizes[cells], ks[cells]))]
    starts = np.flatnonzero(np.diff(sizes[cells], prepend=0) + 1j * np.diff(ks[cells], prepend=0))
    for group in np.split(cells, starts)[1:]:
        values = np.empty(len(group))
        fill_plurality(sizes[group[0]], ks[group[0]], ps[group], values)
        accuracy[group] = values
    return accuracy.reshape(shape)[()]


def min_estimators(p: ArrayLike, k: ArrayLike = 2) -> Any:
    """The least N from which `bagging_classifier_accuracy(N, p, k)` stays above p.

    The textbook bound N > p / (p - 1/k)^2 is sufficient but far from necessary: at p = 0.55 it
    asks for 221 members, where 15 are enough.

    Parameters
    ----------
    p : float or array-like
        Accuracy of each member, above 1/k. At p = 1 the answer is 1: nothing is left to gain.
    k : int or array-like, default=2
        Number of classes.

    Returns
    -------
    int or ndarray of int
        Shaped as the arguments broadcast.

    Examples
    --------
    >>> print(min_estimators(0.6))
    9
    """
    ps, ks = PROBABILITY.check("p", p), CLASSES.check("k", k)
    shape = result_shape(p=ps, k=ks)
    refuse(ps <= 1 / ks, "p must be above 1/k, or no number of members helps", p=ps, k=ks)
    needed = elementwise(fill_needed_voters, shape, ps, ks, float(MAX_NEEDED_VOTERS))
    rule = f"p is so close to 1/k that more than {MAX_NEEDED_VOTERS:,} members are needed"
    refuse(needed > MAX_NEEDED_VOTERS, rule, p=ps, k=ks)
    return needed.astype(np.int64) if shape else int(needed)
