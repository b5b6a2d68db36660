"""Reads y: as numbers for a regressor, or as classes."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype
from scipy import sparse
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from fastens._checks.limits import MAX_CLASSES
from fastens._checks.rows import refuse_rows


def target_array(y: Any) -> NDArray[Any]:
    if y is None:
        raise ValueError("fitting requires y to be passed, but the target y is None")
    if sparse.issparse(y):
        raise ValueError("y must be dense; sparse multilabel-indicator for y is not supported")
    targets = np.asarray(y)
    if targets.ndim not in (1, 2) or 0 in targets.shape[1:]:
        raise ValueError(f"y must have one or two dimensions, got shape {targets.shape}")
    if targets.dtype.kind == "O" and infer_dtype(targets, skipna=False) in ("integer", "boolean"):
        targets = np.array(targets.tolist())  # As pandas leaves a column that once had gaps.
    if targets.dtype.kind == "T":  # NumPy's variable-width text, which few functions take.
        targets = targets.astype(object)
    if targets.dtype.kind == "c":
        raise ValueError("Complex data not supported in y")
    if targets.dtype.kind in "fOmM":
        bad = ~np.isfinite(targets) if targets.dtype.kind == "f" else pd.isna(targets)
        refuse_rows("y", _any_in_row(bad), "contains NaN or infinity", targets)
    return targets


def _any_in_row(marks: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return marks if marks.ndim == 1 else np.asarray(marks.any(axis=1))


def shape_targets(y: NDArray[Any], multi_output: bool = False) -> NDArray[Any]:
    """y with one dimension, or two if it has several columns and the estimator takes them."""
    if y.ndim == 1:
        return np.ascontiguousarray(y)
    return y if multi_output and y.shape[1] > 1 else column_or_1d(y, warn=True)


def regression_targets(y: NDArray[Any], multi_output: bool = False) -> NDArray[np.float64]:
    """A dataset's y as finite floats."""
    try:
        values = y.astype(np.float64, order="C", copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers for a regressor: {error}") from error
    refuse_rows("y", _any_in_row(~np.isfinite(values)), "contains NaN or infinity", values)
    return shape_targets(values, multi_output)


def encode_labels(y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The sorted classes of one column of labels, and each row's position among them."""
    codes, seen = pd.factorize(y)
    try:
        order = np.argsort(seen)
    except TypeError as error:
        raise TypeError(f"y mixes labels that cannot be ordered: {error}") from error
    classes = np.asarray(seen, dtype=y.dtype)[order]
    if classes.dtype.kind == "O" and isinstance(classes[0], pd.Interval):
        raise ValueError(
            f"y holds intervals such as {classes[0]}, which scikit-learn's metrics cannot score; "
            "pass labels=False to pandas.cut or pandas.qcut"
        )
    if classes.dtype.kind in "fO":
        check_classification_targets(classes[np.arange(len(classes)).repeat(3)])
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"y must have at most {MAX_CLASSES:,} classes, got {len(classes):,}")
    return classes, np.argsort(order)[codes]
