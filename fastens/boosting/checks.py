"""Checks of the settings and inputs of boosted models."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from fastens._checks.limits import MAX_LEARNING_RATE, MAX_MAGNITUDE, MAX_MEMBERS
from fastens._checks.rows import refuse_cells
from fastens._checks.scalars import check_int, check_real
from fastens.boosting.losses import Floats
from fastens.tree.features import check_features


def check_rounds(n_estimators: Any, learning_rate: Any) -> tuple[int, float]:
    return (
        check_int("n_estimators", n_estimators, 1, MAX_MEMBERS),
        check_real("learning_rate", learning_rate, 0, MAX_LEARNING_RATE, ends="(]"),
    )


def warn_of_divergence(learning_rate: float) -> None:
    message = f"boosting stopped early: learning_rate={learning_rate:g} diverges"
    warnings.warn(message, ConvergenceWarning, stacklevel=2)


def float_features(model: Any, X: Any, reset: bool) -> Floats:
    """X as finite, aligned floats, in whichever memory order it came."""
    if sparse.issparse(X):
        raise TypeError(f"{type(model).__name__} does not take a sparse X; use X.toarray()")
    values = check_features(model, X, reset)
    if not (np.isfinite(values.min()) and np.isfinite(values.max())):
        refuse_cells(model, np.isnan(values), "contains NaN")
        refuse_cells(model, np.isinf(values), "contains infinity")
    return np.require(values, np.float64, "A")


@contextmanager
def naming_missing_values(model: Any, X: Any) -> Iterator[None]:
    """If a member refuses NaN, say where in X it is. A Pipeline's tags cannot tell beforehand."""
    try:
        yield
    except ValueError as error:
        if "X contains NaN" in str(error) and not sparse.issparse(X):
            refuse_cells(model, pd.isna(np.asarray(X)), "contains NaN, which the learner refuses,")
        raise


def column_name(model: Any, column: int) -> str:
    names = getattr(model, "feature_names_in_", None)
    return f"X column {column if names is None else repr(names[column])}"


def check_units(name: str, low: float, high: float, tiny_is_fine: bool = False) -> None:
    """Refuse values whose squares would overflow, or whose differences' squares would vanish."""
    if max(-low, high) > MAX_MAGNITUDE or (not tiny_is_fine and 0 < high - low < 1 / MAX_MAGNITUDE):
        raise ValueError(
            f"{name} runs from {low:g} to {high:g}; rescale it to lie within {MAX_MAGNITUDE:g} "
            f"of zero and to span at least {1 / MAX_MAGNITUDE:g}"
        )
