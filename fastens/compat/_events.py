"""What the adapters share for labels held as `t1`: a Series of ends, indexed by starts.

A molecule is the subset of start times that one call handles.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastens._checks.rows import check_length, check_numbers, refuse_rows
from fastens.resampling.indicator import as_indicators
from fastens.spans import Spans
from fastens.spans.returns import as_prices
from fastens.spans.segments import window_sums
from fastens.spans.spans import linear_decay
from fastens.spans.times import MISSING, to_ticks

Floats = NDArray[np.float64]


def ends_of(events: Any) -> pd.Series:
    """`events` itself, or its column `t1`."""
    if isinstance(events, pd.DataFrame):
        if "t1" not in events.columns:
            raise ValueError("the events need a column 't1' with each label's end")
        return events["t1"]
    return events


def molecule_rows(t1: pd.Series, molecule: Any) -> NDArray[np.intp]:
    """The rows of `t1` that start at the times in `molecule`."""
    molecule = pd.Index(molecule)
    if molecule.equals(t1.index):
        return np.arange(len(t1))
    refuse_rows("molecule", ~molecule.isin(t1.index), "is not the start of a label", molecule)
    return t1.index.get_indexer_for(molecule.unique())


def concurrency(bars: Any, t1: pd.Series, molecule: Any) -> pd.Series:
    """How many labels cover each bar, from the molecule's first start to its latest end."""
    spans, rows = Spans.from_t1(t1, bars), molecule_rows(t1, molecule)
    shown = slice(spans.first[rows].min(initial=len(bars)), spans.last[rows].max(initial=-1) + 1)
    return pd.Series(spans.concurrency()[shown], pd.Index(bars)[shown])


def uniqueness_given(t1: pd.Series, counts: pd.Series, molecule: Any) -> pd.Series:
    """Each label's mean of 1 / `counts`."""
    t1 = t1.iloc[molecule_rows(t1, molecule)]
    spans = Spans.from_t1(t1, counts.index)
    return pd.Series(shares(1.0, counts, spans) / (spans.last - spans.first + 1), t1.index)


def returns_given(t1: pd.Series, counts: pd.Series, close: pd.Series, molecule: Any) -> pd.Series:
    """Each label's absolute sum of log return / `counts`."""
    t1 = t1.iloc[molecule_rows(t1, molecule)]
    spans, returns = Spans.from_t1(t1, counts.index), log_returns(close)
    if not counts.index.equals(close.index):
        bars = close.index.get_indexer(counts.index)
        refuse_rows("the concurrency", bars < 0, "has a time that close lacks", counts.index)
        returns = returns[bars]
    return pd.Series(np.abs(return_shares(returns, counts, spans)), t1.index)


def log_returns(close: pd.Series) -> Floats:
    """The return into each bar: NaN if it has no price, and 0 if the bar before has none."""
    logs = np.log(as_prices(close).ravel())
    check_length("close", len(logs), len(close), "its index")
    return np.where(np.isnan(logs), np.nan, np.nan_to_num(np.diff(logs, prepend=np.nan)))


def return_shares(returns: Floats, counts: Any, spans: Spans) -> Floats:
    """`shares` of returns, which may be NaN only outside the labels."""
    missing = np.isnan(returns)
    lacks_price = window_sums(missing.astype(np.float64), spans.first, spans.last) > 0
    refuse_rows("close", lacks_price, "is missing (NaN) on a bar of the label")
    return shares(np.where(missing, 0.0, returns), counts, spans)


def shares(amounts: Any, counts: Any, spans: Spans) -> Floats:
    """Each label's sum of `amounts` / `counts`, which hold a value for every bar."""
    counts = np.asarray(counts, np.float64)
    counted = counts > 0
    uncounted = window_sums(~counted, spans.first, spans.last) > 0
    refuse_rows("the concurrency", uncounted, "is zero or missing on a bar of the label")
    return window_sums(amounts / np.where(counted, counts, np.inf), spans.first, spans.last)


def time_decay(uniqueness: pd.Series, last: float) -> pd.Series:
    """Decay factors, sorted by start."""
    if not uniqueness.index.is_monotonic_increasing:
        uniqueness = uniqueness.sort_index(kind="stable")
    values = check_numbers("the weights", uniqueness.to_numpy(), len(uniqueness))
    refuse_rows("the weights", values < 0, "hold a negative number", values)
    factors = linear_decay(values, last) if values.any() else np.ones(len(values))
    return pd.Series(factors, uniqueness.index, name=uniqueness.name)


def spans_on_all_times(t1: pd.Series, prices: Any) -> Spans:
    """Spans on mlfinpy's grid: every start and end, and the prices' times between them."""
    bars = prices.index if isinstance(prices, pd.Series | pd.DataFrame) else prices
    if not len(t1):
        raise ValueError("samples_info_sets holds no labels")
    clock, (start, end, times) = to_ticks(start=t1.index, end=t1, bars=bars)
    refuse_rows("start", start == MISSING, "is missing")
    end[end == MISSING] = max(times.max(initial=MISSING), start.max(), end.max())
    grid = np.unique(
        np.concatenate([start, end, times[(times > start.min()) & (times < end.max())]])
    )
    return Spans(*map(clock.times, (start, end, grid)))


def indicator_matrix(spans: Spans) -> NDArray[np.int64]:
    """Bars x labels, 1 where the label covers the bar."""
    matrix = np.zeros((spans.n_bars, len(spans)), np.int64)
    for label, (first, last) in enumerate(zip(spans.first, spans.last, strict=True)):
        matrix[first : last + 1, label] = 1
    return matrix


def column_uniqueness(name: str, matrix: Any, empty: float) -> pd.Series:
    """Each column's mean of 1 / concurrency over its ones, or `empty` if it has none."""
    ones = as_indicators(name, matrix)
    sums = np.einsum("b,bl->l", 1 / np.maximum(ones.sum(axis=1), 1), ones)
    lengths = ones.sum(axis=0)
    means = np.where(lengths, sums / np.maximum(lengths, 1), empty)
    return pd.Series(means, getattr(matrix, "columns", None))


def train_times(t1: pd.Series, test_times: pd.Series) -> pd.Series:
    """The part of `t1` that meets no interval of `test_times`. Equal starts go together."""
    spans, tested = with_test_spans(t1, test_times)
    return without(t1, spans, spans.overlaps(tested))


def with_test_spans(t1: pd.Series, test_times: pd.Series) -> tuple[Spans, NDArray[np.intp]]:
    """The labels followed by the test intervals, on one grid, and the rows of the latter."""
    clock, ticks = to_ticks(
        start=t1.index, test_start=test_times.index, end=t1, test_end=test_times
    )
    spans = Spans(clock.times(np.concatenate(ticks[:2])), clock.times(np.concatenate(ticks[2:])))
    return spans, np.arange(len(t1), len(spans))


def without(t1: pd.Series, spans: Spans, dropped: NDArray[np.bool_]) -> pd.Series:
    """`t1` less the rows that start with a dropped one. `spans` begins with the rows of `t1`."""
    starts = spans.first[: len(t1)]
    return t1[~np.isin(starts, starts[dropped[: len(t1)]])]
