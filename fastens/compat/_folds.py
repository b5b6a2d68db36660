"""Purged folds bound to one `t1`, with embargoes counted in rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastens._checks.scalars import check_real
from fastens._data.dataset import count_rows
from fastens.resampling.purged import PurgedKFold, check_training_rows
from fastens.spans import Spans

Rows = NDArray[np.intp]
# (spans, test rows, the embargo's length in rows) -> the last bar on which no label may start.
EmbargoRule = Callable[[Spans, Rows, int], int]


def check_t1(name: str, t1: Any) -> pd.Series:
    if not isinstance(t1, pd.Series):
        raise ValueError(f"{name} must be a pandas Series of ends indexed by starts")
    return t1


def check_same_index(X: Any, t1: pd.Series) -> None:
    if isinstance(X, pd.DataFrame | pd.Series) and not X.index.equals(t1.index):
        raise ValueError("the data and the labels' times must have the same index")


def bare_rows(X: Any) -> NDArray[np.float64]:
    """X without its columns or labels, since the libraries match it to `t1` by position."""
    return np.empty((count_rows(X), 0))


def embargo_rows(fraction: Any, n_rows: int) -> int:
    return int(n_rows * check_real("the embargo", fraction, 0, 1))


def purged_folds(
    X: Any, t1: pd.Series, n_splits: int, fraction: Any, rule: EmbargoRule
) -> Iterator[tuple[Rows, Rows]]:
    """fastens' purged folds, less the later rows that a library's embargo `rule` bars."""
    spans, n_embargoed = Spans.from_t1(t1), embargo_rows(fraction, len(t1))
    folds = PurgedKFold(n_splits).split(bare_rows(X), spans=spans)
    for number, (train, test) in enumerate(folds):
        if n_embargoed:
            starts = spans.first[train]
            train = train[
                (starts < spans.first[test[0]]) | (starts > rule(spans, test, n_embargoed))
            ]
            check_training_rows(train, test, number, spans)
        yield train, test


def nth_start_from(starts: NDArray[np.int64], bars: Any, n: int) -> Any:
    """The start `n` rows past the first at or after each of `bars`, or the last of all."""
    starts = np.sort(starts)
    return starts[np.minimum(np.searchsorted(starts, bars) + n, len(starts) - 1)]
