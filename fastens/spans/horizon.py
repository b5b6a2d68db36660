"""The starts and ends of labels that all look the same distance ahead."""

from typing import Any

import numpy as np
import pandas as pd

from fastens._checks.laziness import is_collection
from fastens._checks.limits import MAX_BAR_NUMBER
from fastens._checks.order import level_of
from fastens._checks.rows import refuse_rows
from fastens._checks.scalars import check_int, is_int
from fastens.spans.times import DURATIONS, MISSING, as_duration, distinct, start_level, to_ticks

_NO_DATES = "times is a frame without a dated index level; pass its column of times instead"


def horizon_ends(times: Any, horizon: Any, bars: Any) -> tuple[pd.Index, pd.Index, Any]:
    """The `start`, `end` and `bars` of `Spans.from_horizon`."""
    columns = {"times": _start_times(times)} | ({} if bars is None else {"bars": bars})
    clock, (ticks, *given) = to_ticks(**columns)
    refuse_rows("times", ticks == MISSING, "is missing")
    start = clock.times(ticks)
    if not is_int(horizon):
        if clock.unit is None:
            raise TypeError(f"horizon must be a number of bars for integer times, got {horizon!r}")
        end = start + _length(horizon)
        refuse_rows("horizon", end < start, "must not be negative, but ends before the start")
        return start, end, bars
    n_bars = check_int("horizon", horizon, 0, MAX_BAR_NUMBER)
    if not len(ticks) or (clock.unit is None and bars is None):
        return start, start + n_bars if len(ticks) else start, bars
    grid = given[0] if given else distinct(np.sort(ticks))
    # A start between two bars counts its horizon from the bar before it.
    last = np.searchsorted(grid, ticks, "right") - 1 + n_bars
    refuse_rows("times", last < n_bars, "is before the first of bars", start)
    ends = np.append(grid, MISSING)[np.minimum(last, len(grid))]
    return start, clock.times(ends), clock.times(grid)


def in_memory(times: Any) -> Any:
    """The pandas form of a Dask column, or of a Dask frame's index alone."""
    if not is_collection(times):
        return times
    return (times[[]] if hasattr(times, "columns") and times.ndim == 2 else times).compute()


def _start_times(times: Any) -> Any:
    """A Series of times is read by its values, and any other pandas object by its index."""
    if isinstance(times, pd.MultiIndex):
        return start_level("times", times)
    if not isinstance(times, pd.Series | pd.DataFrame):
        if hasattr(times, "columns"):  # Polars and Arrow tables have no index.
            raise ValueError(_NO_DATES)
        return times
    if isinstance(times, pd.Series) and level_of(pd.Index(times.iloc[:100])).kind == "time":
        return times
    index = times.index
    if index.nlevels > 1 or level_of(index[:100]).kind == "time":
        return start_level("times", index)
    if isinstance(times, pd.Series):
        return times
    if index.name is None:
        raise ValueError(_NO_DATES)
    return index


def _length(horizon: Any) -> Any:
    if isinstance(horizon, pd.offsets.BaseOffset):
        return horizon
    if not isinstance(horizon, DURATIONS):
        raise TypeError(f"horizon must be a number of bars or a length of time, got {horizon!r}")
    return as_duration("horizon", horizon)
