"""What a score reads of the test rows besides X: y, and each row's date."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fastens._checks.order import level_of
from fastens._data.dataset import Dataset
from fastens._data.frames import row_labels
from fastens.spans.times import Ticks, parse_times


def without_features(data: Dataset) -> Dataset:
    """The same rows, so that taking some of them copies nothing of X."""
    index = row_labels(data.X) if data.y_labels is None else None  # It may hold the only dates.
    return replace(
        data, X=np.empty((len(data.y), 0)) if index is None else pd.DataFrame(index=index)
    )


def row_dates(data: Dataset, needed_by: str) -> Ticks:
    """When each row's label starts, from the spans or else from a dated index."""
    dates = _dates(data)
    if dates is None:
        raise ValueError(f"{needed_by} needs each row's date; pass spans, or index X and y by date")
    return dates


def shares_dates(data: Dataset) -> bool:
    dates = _dates(data)
    return dates is not None and pd.Index(dates).has_duplicates


def check_panel(data: Dataset, needed_by: str) -> None:
    if pd.Index(row_dates(data, needed_by)).is_unique:
        raise ValueError(f"{needed_by} compares the rows of one date, but no two rows share a date")


def _dates(data: Dataset) -> Ticks | None:
    if data.spans is not None:
        return data.spans.start_ticks
    index = row_labels(data.X) if data.y_labels is None else data.y_labels.index
    if index is None or (level := dated_level(index)) is None:
        return None
    return parse_times("the index", index.get_level_values(level))[1]


def dated_level(index: pd.Index) -> int | None:
    """The position of the index's one level of dates, if it has exactly one."""
    levels = index.levels if isinstance(index, pd.MultiIndex) else [index]
    dated = [number for number, level in enumerate(levels) if level_of(level[:1]).kind == "time"]
    return dated[0] if len(dated) == 1 else None
