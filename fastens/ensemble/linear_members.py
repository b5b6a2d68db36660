"""Predictions of many linear members through one matrix product, in place of a call to each."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge

from fastens._engine.runner import row_chunks
from fastens._threads.pool import raise_if_cancelled
from fastens.ensemble.learner import Ballot

REGRESSORS = LinearRegression, Ridge, Lasso, ElasticNet
BLOCK_VALUES = 65_536  # Logits held at once: 512 KiB, which stays in a core's cache.

Floats = NDArray[np.float64]


def linear_sums(
    members: Sequence[Any], features: Sequence[NDArray[np.intp] | None], ballot: Ballot, X: Any
) -> Callable[[Floats], Floats] | None:
    """A function from rows of X to the members' summed ballots, or None if they are not linear."""
    dense = isinstance(X, np.ndarray) and X.dtype == np.float64
    if not dense or not all(_is_linear(member, ballot) for member in members):
        return None
    n_lines = 1 if ballot.n_classes == (2,) else ballot.width
    slopes = np.zeros((n_lines, len(members), X.shape[1]))
    intercepts = np.empty((n_lines, len(members)))
    for index, (member, columns) in enumerate(zip(members, features, strict=True)):
        intercepts[:, index] = member.intercept_
        if columns is None:
            slopes[:, index] = member.coef_
        else:  # A column may have been drawn twice.
            np.add.at(slopes[:, index], (slice(None), columns), member.coef_)
    if ballot.n_classes is None:
        total_slopes, total_intercepts = slopes.sum(axis=1).T, intercepts.sum(axis=1)
        return lambda rows: rows @ total_slopes + total_intercepts
    return partial(_probability_sums, slopes, intercepts)


def _is_linear(member: Any, ballot: Ballot) -> bool:
    if ballot.n_classes is None:
        return type(member) in REGRESSORS
    return (
        type(member) is LogisticRegression
        and not ballot.hard
        and isinstance(member.coef_, np.ndarray)
        and len(member.classes_) == ballot.width
        # Before scikit-learn 1.8, these two settings could choose other links than the softmax.
        and (ballot.width == 2 or member.solver != "liblinear")
        and getattr(member, "multi_class", "auto") in ("auto", "deprecated")
    )


def _probability_sums(slopes: Floats, intercepts: Floats, X: Floats) -> Floats:
    """Softmax of each member's logits, summed. With two classes, the first has logit zero."""
    n_lines, n_members, n_features = slopes.shape
    sums = np.empty((max(n_lines, 2), len(X)))
    for rows in row_chunks(len(X), max(32, BLOCK_VALUES // intercepts.size)):
        raise_if_cancelled()
        logits = (slopes.reshape(-1, n_features) @ X[rows].T).reshape(n_lines, n_members, -1)
        logits += intercepts[:, :, None]
        if n_lines == 1:
            odds = np.exp(np.minimum(logits[0], 700, out=logits[0]), out=logits[0])
            first = 1 / (1 + odds)
            sums[0, rows], sums[1, rows] = first.sum(axis=0), np.einsum("mr,mr->r", odds, first)
        else:
            logits -= logits.max(axis=0)
            odds = np.exp(logits, out=logits)
            sums[:, rows] = np.einsum("cmr,mr->cr", odds, 1 / odds.sum(axis=0))
    return np.ascontiguousarray(sums.T)
