"""Concurrency and sample weights. `timestamp` is the Series of ends, indexed by starts."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastens._checks.limits import MAX_DRAWS
from fastens._checks.scalars import check_int
from fastens.compat import _events
from fastens.resampling.indicator import IndicatorBag, as_indicators
from fastens.spans import Spans


def expand_label_for_meta_labeling(
    close_index: pd.Index, timestamp: pd.Series, molecule: Any
) -> pd.Series:
    """How many labels cover each bar, from the molecule's first start to its latest end."""
    return _events.concurrency(close_index, timestamp, molecule)


def calculate_average_uniqueness(index_matrix: pd.DataFrame) -> pd.Series:
    """Each column's uniqueness; 0 for an empty one."""
    return _events.column_uniqueness("index_matrix", index_matrix, 0.0)


def sequential_bootstrap(
    indicator_matrix: Any,
    sample_length: int | None = None,
    random_state: int | np.random.Generator | None = None,
) -> NDArray[np.intp]:
    """Sequentially bootstrapped column positions: with one seed, RiskLabAI's own draws."""
    ones = as_indicators("indicator_matrix", indicator_matrix)
    if not (covers := ones.any(axis=0)).all():
        raise ValueError(f"indicator_matrix has no 1 in column {covers.argmin()}")
    size = ones.shape[1] if sample_length is None else sample_length
    size = check_int("sample_length", size, 0, MAX_DRAWS)
    if not size:
        return np.empty(0, np.intp)
    return IndicatorBag(ones).draw(np.random.default_rng(random_state).random(size)).astype(np.intp)


def sample_weight_absolute_return_meta_labeling(
    timestamp: pd.Series, price: pd.Series, molecule: Any
) -> pd.Series:
    """Each label's sum of |log return| / concurrency, scaled to mean 1. Flat prices give ones."""
    spans, rows = Spans.from_t1(timestamp, price.index), _events.molecule_rows(timestamp, molecule)
    moves = np.abs(_events.log_returns(price))
    weights = _events.return_shares(moves, spans.concurrency(), spans[rows])
    return pd.Series(weights / weights.mean() if weights.any() else 1.0, timestamp.index[rows])


def calculate_time_decay(weight: pd.Series, clf_last_weight: float = 1.0) -> pd.Series:
    """Factors sorted by start: 1 at the newest label and `clf_last_weight` at the old end."""
    if not 0 <= clf_last_weight <= 1:
        raise ValueError(f"clf_last_weight must be between 0 and 1, got {clf_last_weight}")
    return _events.time_decay(weight, clf_last_weight)
