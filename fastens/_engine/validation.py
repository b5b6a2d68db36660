"""Turns what users pass as X, y, weights and spans into a `Dataset`."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype
from scipy import sparse
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from fastens._checks.limits import MAX_CLASSES, MAX_FEATURES, MAX_ROWS
from fastens._checks.rows import check_length, check_weights, refuse_rows
from fastens._engine.dask_collections import computed, computed_array, is_collection, partitioned
from fastens._engine.dataset import Dataset, count_rows
from fastens._engine.partitions import Partitioned
from fastens._engine.runner import run
from fastens._engine.shipping import shipped_once
from fastens.spans import as_spans

Fit = TypeVar("Fit", bound=Callable[..., Any])


def atomic_fit(fit: Fit) -> Fit:
    """Run `fit` on a shallow copy, so that a failure or Ctrl-C leaves the earlier model whole.

    `fit` must rebind attributes, never change their values in place. Unless the estimator is
    warm-starting, the copy starts without the earlier fit's public attributes. Given a Dask
    collection, an estimator without `_fits_partitions` is fitted as one task on a worker.
    """

    @functools.wraps(fit)
    def fit_then_commit(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        draft = copy.copy(self)
        if not getattr(self, "warm_start", False):
            for name in [name for name in vars(draft) if name.endswith("_")]:
                delattr(draft, name)
        with shipped_once():
            lazy = is_collection(X) or isinstance(X, Partitioned)
            if lazy and not getattr(self, "_fits_partitions", False):
                draft = _fit_on_a_worker(fit, draft, X, args, kwargs)
            else:
                fit(draft, X, *args, **kwargs)
        self.__dict__ = draft.__dict__
        return self

    return cast(Fit, fit_then_commit)


def _fit_on_a_worker(fit: Any, draft: Any, X: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    args = [computed(argument) for argument in args]
    kwargs = {name: computed(argument) for name, argument in kwargs.items()}

    def fit_whole(data: Dataset, _: None) -> Any:
        fit(draft, data.X, *args, **kwargs)
        return draft

    return run(fit_whole, Dataset(indexable_rows(X)), [None], unit="fit")[0]


def make_dataset(X: Any, y: Any, sample_weight: Any = None, spans: Any = None) -> Dataset:
    """Check that the inputs belong together. X's values are left for the learner to judge."""
    X = indexable_rows(X)
    n_rows = count_rows(X)
    if not 0 < n_rows <= MAX_ROWS:
        raise ValueError(f"X must have from 1 to {MAX_ROWS:,} rows, got {n_rows:,} samples")
    if len(X.shape) > 1 and X.shape[1] > MAX_FEATURES:
        raise ValueError(f"X must have at most {MAX_FEATURES:,} features, got {X.shape[1]:,}")
    y, sample_weight, spans = computed_array(y), computed_array(sample_weight), computed(spans)
    targets = _target_array(y)
    check_length("y", len(targets), n_rows)
    _check_same_order(X, spans)
    return Dataset(X, targets, check_weights(sample_weight, n_rows), as_spans(spans, n_rows))


def _check_same_order(X: Any, t1: Any) -> None:
    """Spans are matched by position, so an X that was sorted without its t1 would be mispurged."""
    if not (isinstance(X, pd.DataFrame | pd.Series) and isinstance(t1, pd.Series)):
        return
    rows, starts = X.index, t1.index
    dated = isinstance(rows, pd.DatetimeIndex) and rows.dtype == starts.dtype
    if dated and not rows.equals(starts) and rows.sort_values().equals(starts.sort_values()):
        cause = "has the times of X's index in another order; they first differ"
        refuse_rows("spans", rows != starts, cause)


def indexable_rows(X: Any) -> Any:
    """X in a container whose rows can be taken by position."""
    if is_collection(X):
        return partitioned(X)
    if sparse.issparse(X):
        return X if X.format == "csc" else X.tocsr()
    if hasattr(X, "shape") and hasattr(X, "__getitem__") and len(X.shape):
        return X
    if hasattr(X, "take_rows"):
        return X
    rows = np.asarray(X)
    if rows.ndim == 0:
        raise TypeError(f"X must be an array or a table with one row a sample, got {X!r}")
    return rows


def _target_array(y: Any) -> NDArray[Any]:
    if y is None:
        raise ValueError("fitting requires y to be passed, but the target y is None")
    if sparse.issparse(y):
        raise ValueError("y must be dense; sparse multilabel-indicator for y is not supported")
    targets = np.asarray(y)
    if targets.ndim not in (1, 2) or 0 in targets.shape[1:]:
        raise ValueError(f"y must have one or two dimensions, got shape {targets.shape}")
    if targets.dtype.kind == "O" and infer_dtype(targets, skipna=False) in ("integer", "boolean"):
        targets = np.array(targets.tolist())  # As pandas leaves a column that once had gaps.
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
    if classes.dtype.kind in "fO":
        check_classification_targets(classes[np.arange(len(classes)).repeat(3)])
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"y must have at most {MAX_CLASSES:,} classes, got {len(classes):,}")
    return classes, np.argsort(order)[codes]
