"""Concurrency and sample weights. `num_threads` and `verbose` are accepted and not needed."""

from typing import Any

import pandas as pd

from fastens.compat import _events
from fastens.spans import Spans


def num_concurrent_events(
    close_series_index: pd.Index, label_endtime: pd.Series, molecule: Any
) -> pd.Series:
    """How many labels cover each bar, from the molecule's first start to its latest end."""
    return _events.concurrency(close_series_index, label_endtime, molecule)


def _get_average_uniqueness(
    label_endtime: pd.Series, num_conc_events: pd.Series, molecule: Any
) -> pd.Series:
    """The mean of 1 / `num_conc_events` over each of the molecule's labels."""
    return _events.uniqueness_given(label_endtime, num_conc_events, molecule)


def _apply_weight_by_return(
    label_endtime: pd.Series, num_conc_events: pd.Series, close_series: pd.Series, molecule: Any
) -> pd.Series:
    """Unscaled return weights of the molecule's labels."""
    return _events.returns_given(label_endtime, num_conc_events, close_series, molecule)


def get_av_uniqueness_from_triple_barrier(
    triple_barrier_events: Any, close_series: pd.Series, num_threads: int = 1, verbose: bool = True
) -> pd.DataFrame:
    """Each event's uniqueness, in the column `tW`."""
    uniqueness = _spans(triple_barrier_events, close_series).uniqueness()
    return pd.DataFrame({"tW": uniqueness}, triple_barrier_events.index)


def get_weights_by_return(
    triple_barrier_events: Any, close_series: pd.Series, num_threads: int = 5, verbose: bool = True
) -> pd.Series:
    """Each event's absolute sum of log return / concurrency, scaled to mean 1."""
    weights = _spans(triple_barrier_events, close_series).return_weights(close_series.to_numpy())
    return pd.Series(weights, triple_barrier_events.index)


def get_weights_by_time_decay(
    triple_barrier_events: Any,
    close_series: pd.Series,
    num_threads: int = 5,
    decay: float = 1,
    verbose: bool = True,
) -> pd.Series:
    """Factors sorted by start: 1 at the newest event and `decay` at the old end."""
    uniqueness = get_av_uniqueness_from_triple_barrier(triple_barrier_events, close_series)
    return _events.time_decay(uniqueness["tW"], decay)


def _spans(events: Any, close: pd.Series) -> Spans:
    return Spans.from_t1(_events.ends_of(events), close.index)
