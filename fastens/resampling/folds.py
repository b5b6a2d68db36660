"""Turns any `cv` argument into a plan."""

import inspect
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import check_cv

from fastens._checks.scalars import check_int
from fastens.resampling.plan import Draw
from fastens.resampling.purged import PurgedKFold
from fastens.resampling.rolling import RollingSplit
from fastens.spans import Spans


def fold_plan(
    cv: Any,
    X: Any,
    y: Any,
    *,
    spans: Spans | None = None,
    groups: Any = None,
    classifier: bool = False,
) -> Sequence[Draw]:
    """One draw a fold. A number of folds means purged ones whenever there are spans."""
    n_rows = len(y)
    if cv is None or isinstance(cv, Real):
        cv = 5 if cv is None else check_int("cv", cv, 2)
        if spans is not None:
            cv = PurgedKFold(cv)
    if hasattr(X, "take_rows"):  # A splitter would gather X from a cluster just to count it.
        X = np.empty((n_rows, 0))
    splitter = check_cv(cv, y, classifier=classifier)
    if type(splitter) is RollingSplit:  # Its expanding windows together hold rows times folds.
        return splitter.lazy_folds(X, y, groups, spans)
    extra = {"spans": spans} if spans is not None and takes_spans(splitter) else {}
    plan = [
        Draw(
            _positions(train, n_rows, f"cv's training set {fold}"),
            held_out=_positions(test, n_rows, f"cv's test set {fold}"),
        )
        for fold, (train, test) in enumerate(splitter.split(X, y, groups, **extra))
    ]
    if not plan:
        raise ValueError("cv gave no folds; a generator of folds can be used only once")
    return plan


def takes_spans(splitter: Any) -> bool:
    return hasattr(splitter, "split") and "spans" in inspect.signature(splitter.split).parameters


def _positions(rows: Any, n_rows: int, name: str) -> NDArray[np.intp]:
    rows = np.asarray(rows)
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if rows.size == 0:
        raise ValueError(f"{name} is empty")
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= n_rows:
        raise ValueError(f"{name} must hold row positions from 0 to {n_rows - 1}")
    return np.asarray(rows, dtype=np.intp)
