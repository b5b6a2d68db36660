"""Predictions of many linear members through one matrix product, in place of a call to each."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from fastens._engine.runner import row_chunks
from fastens._kernels.exponential import exponentiate
from fastens._threads.pool import raise_if_cancelled
from fastens.learners.direct_linear import REGRESSORS, is_logistic
from fastens.learners.learner import Ballot

BLOCK_VALUES = 65_536  # Logits held at once: 512 KiB, which stays in a core's cache.

Floats = NDArray[np.float64]


def linear_sums(
    members: Sequence[Any], features: Sequence[NDArray[np.intp] | None], ballot: Ballot, X: Any
) -> Callable[[Floats], Floats] | None:
    """A function from rows of X to the members' summed ballots, or None if they are not linear."""
    dense = isinstance(X, np.ndarray) and X.dtype == np.float64
    if not dense or not all(_is_linear(_split(member)[1], ballot) for member in members):
        return None
    if not np.isfinite(X).all():  # The members will refuse it.
        return None
    n_lines = 1 if ballot.n_classes == (2,) else ballot.width
    slopes, intercepts, origin = _lines(members, features, n_lines, X.shape[1])
    total_slopes, total_intercepts = slopes.sum(axis=1).T, intercepts.sum(axis=1)

    def sums(rows: Floats) -> Floats:
        rows = rows - origin if origin.any() else rows
        if ballot.n_classes is None:
            return np.asarray(rows @ total_slopes + total_intercepts)
        return _probability_sums(slopes, intercepts, rows)

    return sums


def _split(member: Any) -> tuple[StandardScaler | None, Any]:
    """The scaler and the model of a member that is just those two, or else None and the member."""
    if type(member) is Pipeline and len(member) == 2:
        scaler, model = (step for _, step in member.steps)
        if type(scaler) is StandardScaler and scaler.with_mean and scaler.with_std:
            return scaler, model
    return None, member


def _lines(
    members: Sequence[Any], features: Sequence[Any], n_lines: int, n_features: int
) -> tuple[Floats, Floats, Floats]:
    """Slopes (lines x members x features) and intercepts, for X less a common origin.

    The origin lies at the scalers' means, so that a feature's large offset does not cancel.
    """
    columns = [np.arange(n_features) if drawn is None else drawn for drawn in features]
    scalers, models = zip(*map(_split, members), strict=True)
    origin = np.zeros(n_features)
    for scaler, own in zip(scalers, columns, strict=True):
        if scaler is not None:
            origin[own] = scaler.mean_
    slopes = np.zeros((n_lines, len(members), n_features))
    intercepts = np.empty((n_lines, len(members)))
    for index, (scaler, model, own) in enumerate(zip(scalers, models, columns, strict=True)):
        mean, scale = (0.0, 1.0) if scaler is None else (scaler.mean_, scaler.scale_)
        own_slopes = np.atleast_2d(model.coef_) / scale
        intercepts[:, index] = model.intercept_ + own_slopes @ (origin[own] - mean)
        np.add.at(slopes[:, index].T, own, own_slopes.T)  # A column may have been drawn twice.
    return slopes, intercepts, origin


def _is_linear(member: Any, ballot: Ballot) -> bool:
    if ballot.n_classes is None:
        return type(member) in REGRESSORS
    return not ballot.hard and is_logistic(member, ballot.width)


def _probability_sums(slopes: Floats, intercepts: Floats, X: Floats) -> Floats:
    """Softmax of each member's logits, summed. With two classes, the first has logit zero."""
    n_lines, n_members, n_features = slopes.shape
    sums = np.empty((max(n_lines, 2), len(X)))
    for rows in row_chunks(len(X), max(32, BLOCK_VALUES // intercepts.size)):
        raise_if_cancelled()
        logits = (slopes.reshape(-1, n_features) @ X[rows].T).reshape(n_lines, n_members, -1)
        logits += intercepts[:, :, None]
        if n_lines == 1:
            odds = np.minimum(logits[0], 700, out=logits[0])
            exponentiate(odds)
            first = 1 / (1 + odds)
            sums[0, rows], sums[1, rows] = first.sum(axis=0), np.einsum("mr,mr->r", odds, first)
        else:
            odds = np.subtract(logits, logits.max(axis=0), out=logits)
            exponentiate(odds.reshape(n_lines, -1))
            sums[:, rows] = np.einsum("cmr,mr->cr", odds, 1 / odds.sum(axis=0))
    return np.ascontiguousarray(sums.T)
