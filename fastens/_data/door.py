"""Turns what users pass as X, y, weights and spans into a `Dataset`."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fastens._checks.limits import MAX_FEATURES, MAX_ROWS
from fastens._checks.rows import check_length, check_weights, refuse_rows
from fastens._data.dask_collections import computed, computed_array, is_collection, partitioned
from fastens._data.dataset import Dataset, count_rows
from fastens._data.targets import target_array
from fastens.spans import as_spans


def make_dataset(X: Any, y: Any, sample_weight: Any = None, spans: Any = None) -> Dataset:
    """Check that the inputs belong together. X's values are left for the learner to judge."""
    X = indexable_rows(X)
    n_rows = count_rows(X)
    if not 0 < n_rows <= MAX_ROWS:
        raise ValueError(f"X must have from 1 to {MAX_ROWS:,} rows, got {n_rows:,} samples")
    if len(X.shape) > 1 and X.shape[1] > MAX_FEATURES:
        raise ValueError(f"X must have at most {MAX_FEATURES:,} features, got {X.shape[1]:,}")
    y, sample_weight, spans = computed_array(y), computed_array(sample_weight), computed(spans)
    targets = target_array(y)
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
