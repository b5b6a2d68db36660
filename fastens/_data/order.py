"""Checks that the inputs of one call list their rows in one order."""

from itertools import combinations
from typing import Any

import pandas as pd

from fastens._checks.order import (
    Level,
    check_same_labels,
    first_misplaced_row,
    level_of,
    levels_of,
)
from fastens._data.frames import row_labels, time_columns
from fastens.spans import Spans
from fastens.spans.times import start_level


def check_row_order(**inputs: Any) -> None:
    """Raise if any two inputs, named by their keywords, show that their rows are in other orders.

    pandas objects show it by their index. Spans, as `Spans` or as a `t1` Series named "spans",
    also show it by their starts, which are compared with the others' dates.
    """
    labelled = {
        name: labels for name, value in inputs.items() if (labels := row_labels(value)) is not None
    }
    for first, second in combinations(labelled.items(), 2):
        check_same_labels(*first, *second)
    for name, spans in inputs.items():
        if isinstance(spans, Spans):
            _check_spans(name, spans, inputs)
        elif name == "spans" and isinstance(spans, pd.Series):
            _check_starts(name, start_level("spans", spans.index), inputs)


def _check_spans(name: str, spans: Spans, inputs: dict[str, Any]) -> None:
    for other, value in inputs.items():
        labels = row_labels(value)
        # Spans cannot have their index reset, so a fresh index says nothing against theirs.
        if spans.labels is not None and labels is not None and not _is_fresh(labels):
            check_same_labels(other, labels, name, spans.labels)
    if any(row_labels(value) is not None or time_columns(value) for value in inputs.values()):
        _check_starts(name, spans.start, inputs)


def _check_starts(name: str, starts: pd.Index, inputs: dict[str, Any]) -> None:
    start = [level_of(starts)]
    seen: list[pd.Index] = []
    for other, value in inputs.items():
        labels = row_labels(value)
        repeats = other != "X" and labels is not None and any(map(labels.is_, seen))
        if other == name or repeats:
            continue
        seen += [] if labels is None else [labels]
        dates = _dates_of(labels) + list(map(level_of, time_columns(value) if other == "X" else []))
        row = first_misplaced_row(dates, start)
        if row is not None:
            raise ValueError(
                f"{name} has the times of {other} in another order; they first differ at row "
                f"{row}. Rows are matched by position, so build the spans after sorting {other}, "
                "or take the same rows of both, as in X.iloc[rows] and spans[rows]"
            )


def only_counts_rows(labels: pd.Index) -> bool:
    """Whether it is integers without a name, which record where the rows once stood."""
    return labels.nlevels == 1 and labels.dtype.kind in "iu" and labels.name is None


def _dates_of(labels: pd.Index | None) -> list[Level]:
    """The levels that may tell the time: dates, and integers that the user made a level of."""
    if labels is None or only_counts_rows(labels):
        return []
    return [level for level in levels_of(labels) if level.kind != "other"]


def _is_fresh(labels: pd.Index) -> bool:
    """Whether it is 0, 1, 2, ..., which pandas gives to rows that have no labels."""
    return bool(labels.dtype.kind in "iu" and labels.equals(pd.RangeIndex(len(labels))))
