"""Turns what users pass as X, y, weights and spans into a `Dataset`."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fastens._checks.laziness import is_collection
from fastens._checks.limits import MAX_FEATURES, MAX_ROWS
from fastens._checks.order import in_same_order, levels_of
from fastens._checks.rows import check_length, check_weights
from fastens._data.dask_collections import read_collections, reorderings
from fastens._data.dataset import Dataset, TargetLabels, count_rows
from fastens._data.frames import plain, row_labels
from fastens._data.order import check_row_order, only_counts_rows
from fastens._data.partitions import Partitioned
from fastens._data.targets import target_array
from fastens.spans import Spans, as_spans


def make_dataset(X: Any, y: Any, sample_weight: Any = None, spans: Any = None) -> Dataset:
    """Check that the inputs belong together. X's values are left for the learner to judge."""
    X, y, sample_weight, spans = read_together(X=X, y=y, sample_weight=sample_weight, spans=spans)
    X = indexable_rows(X)
    n_rows = count_rows(X)
    if not 0 < n_rows <= MAX_ROWS:
        raise ValueError(f"X must have from 1 to {MAX_ROWS:,} rows, got {n_rows:,} samples")
    if len(X.shape) > 1 and X.shape[1] > MAX_FEATURES:
        raise ValueError(f"X must have at most {MAX_FEATURES:,} features, got {X.shape[1]:,}")
    targets = target_array(y)
    check_length("y", len(targets), n_rows)
    if isinstance(sample_weight, Spans):
        raise TypeError("sample_weight was given Spans; pass them by name, as spans=")
    weights, spans = check_weights(sample_weight, n_rows), as_spans(spans, n_rows)
    # Their labels have served, and would only travel with every slice.
    spans = None if spans is None else spans.unlabelled()
    # Scorers get a partitioned X a piece at a time, so y's labels would be shipped for nothing.
    labels = None if isinstance(X, Partitioned) else TargetLabels.of(y)
    return Dataset(X, targets, weights, spans, labels)


def read_together(**inputs: Any) -> tuple[Any, ...]:
    """A call's per-row inputs, in the order of the keywords, once they are known to line up.

    The keywords name the inputs in errors. A Dask "X" comes back as `Partitioned`, and any other
    Dask collection as its values. A call with inputs that `make_dataset` does not take, such as
    groups or an offset, passes all of them through here first.
    """
    given = {name: plain(value) for name, value in inputs.items() if value is not None}
    if any(map(is_collection, given.values())):
        given = _read_lazy(given)
    elif len(given) > 1:
        check_row_order(**given)
    return tuple(map(given.get, inputs))


def indexable_rows(X: Any) -> Any:
    """X in a container whose rows can be taken by position."""
    if type(X) is np.ndarray and X.ndim:
        return X
    (X,) = read_together(X=X)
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


def _read_lazy(given: dict[str, Any]) -> dict[str, Any]:
    steps = {name: reorderings(value) for name, value in given.items() if not np.isscalar(value)}
    read, labels = read_collections(given, reordered=any(steps.values()))
    read = {name: plain(value) for name, value in read.items()}
    # A frame without columns stands in for a partitioned X, to show its row labels.
    shown = read if labels is None else read | {"X": pd.DataFrame(index=labels)}
    check_row_order(**shown)
    for first, second in combinations(steps, 2):
        apart = steps[first] != steps[second]
        if apart and "X" in (first, second) and not _pinned(shown[first], shown[second]):
            moved, other = (first, second) if steps[first] else (second, first)
            raise ValueError(
                f"{moved} comes from a Dask merge, sort, shuffle or sample that {other} does not "
                "share, so their rows may be in different orders. Take both from one Dask "
                "DataFrame, or call persist() on it first"
            )
    return read


def _pinned(X: Any, other: Any) -> bool:
    """Whether X's row labels prove that each row of `other` is in its place."""
    labels, others = row_labels(X), row_labels(other)
    if isinstance(other, Spans):
        others, other = other.start, pd.Series(other.end_ticks)
    if labels is None or others is None or only_counts_rows(labels):
        return False
    ours = levels_of(labels)
    if not all(any(in_same_order(a, b) for a in ours) for b in levels_of(others)):
        return False
    # Rows that share a label may have swapped places, which is harmless if their values agree.
    rows = pd.DataFrame(other).reset_index(drop=True)
    label = pd.Series(others.factorize()[0])
    return bool((rows.groupby(label).nunique(dropna=False) == 1).all(axis=None))
