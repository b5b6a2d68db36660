"""Notices when two inputs hold the same row labels in different orders.

Rows are matched by position, so such inputs would be paired wrongly. Labels are compared one
index level at a time, as 64-bit keys that do not depend on a time's unit or container.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_ISO_DATE = re.compile(r"\d{4}-\d\d")


@dataclass(frozen=True)
class Level:
    """One column of row labels.

    A time can have several `readings`, such as UTC and the wall clock, or a month's first and
    last day. Two levels hold the same labels if any of their readings do.
    """

    kind: str  # "time", "integer" or "other". Only levels of one kind are compared.
    readings: list[NDArray[np.int64]]
    name: Any = None


def levels_of(index: pd.Index) -> list[Level]:
    """The levels of a flat or hierarchical index."""
    if not isinstance(index, pd.MultiIndex):
        return [level_of(index)]
    levels = []
    for values, codes in zip(index.levels, index.codes, strict=True):
        level = level_of(values)
        # A missing label has code -1, which picks the key appended here.
        readings = [np.append(keys, np.iinfo(np.int64).min)[codes] for keys in level.readings]
        levels.append(Level(level.kind, readings, level.name))
    return levels


def level_of(labels: pd.Index) -> Level:
    """A flat index as keys."""
    if isinstance(labels, pd.PeriodIndex):
        last = labels.to_timestamp(how="end").normalize()
        return Level("time", [_instants(labels.to_timestamp()), _instants(last)], labels.name)
    if isinstance(labels, pd.DatetimeIndex):
        clocks = [labels] if labels.tz is None else [labels, labels.tz_localize(None)]
        return Level("time", list(map(_instants, clocks)), labels.name)
    if labels.dtype.kind in "iu" and not labels.hasnans:
        return Level("integer", [labels.to_numpy().astype(np.int64, copy=False)], labels.name)
    codes, distinct = labels.factorize(use_na_sentinel=False)
    level = _distinct_level(pd.Index(list(distinct), tupleize_cols=False))
    return Level(level.kind, [keys[codes] for keys in level.readings], labels.name)


def in_same_order(first: Level, second: Level) -> bool:
    """Whether two levels agree row for row."""
    return first.kind == second.kind and any(
        np.array_equal(ours, theirs) for ours in first.readings for theirs in second.readings
    )


def first_misplaced_row(first: list[Level], second: list[Level]) -> int | None:
    """The first row at which a level differs from another that holds the same labels, if any."""
    unmatched_first = [a for a in first if not any(in_same_order(a, b) for b in second)]
    unmatched_second = [b for b in second if not any(in_same_order(a, b) for a in first)]
    pairs = ((a, b) for a in unmatched_first for b in unmatched_second if a.kind == b.kind)
    for a, b in pairs:
        for ours, theirs in ((x, y) for x in a.readings for y in b.readings):
            # Equal sums are a quick test that spares most sorts.
            if ours.sum() == theirs.sum() and np.array_equal(np.sort(ours), np.sort(theirs)):
                return int(np.argmax(ours != theirs))
    return None


def check_same_labels(first_name: str, first: pd.Index, second_name: str, second: pd.Index) -> None:
    """Raise if two indexes hold the same labels in different orders."""
    if len(first) != len(second) or first.is_(second) or _plainly_equal(first, second):
        return
    row = first_misplaced_row(levels_of(first), levels_of(second))
    if row is not None:
        raise ValueError(
            f"{second_name} has the row labels of {first_name} in another order; they first "
            f"differ at row {row}. Rows are matched by position, so put both in one order, for "
            "example with .loc or by sorting them together. If the rows do match, drop the labels "
            "with .to_numpy()"
        )


def _plainly_equal(first: pd.Index, second: pd.Index) -> bool:
    if isinstance(first, pd.MultiIndex) and isinstance(second, pd.MultiIndex):
        return (
            first.nlevels == second.nlevels
            and all(map(_plainly_equal, first.levels, second.levels))
            and all(map(np.array_equal, first.codes, second.codes))
        )
    return bool(first.dtype == second.dtype and first.equals(second))


def _distinct_level(labels: pd.Index) -> Level:
    """Keys for distinct labels, which may be dates held as objects or as ISO 8601 text."""
    held = pd.api.types.infer_dtype(labels, skipna=True)
    if held == "string" and _ISO_DATE.match(labels.dropna()[0]):
        times = pd.to_datetime(labels, format="ISO8601", utc=True, errors="coerce")
        labels = times if times.isna().sum() == labels.isna().sum() else labels
    elif held in ("date", "datetime") and labels.dtype == object:
        labels = pd.to_datetime(labels, utc=True)
    elif labels.dtype.kind == "f" and (labels.to_numpy() % 1 == 0).all():
        labels = labels.astype(np.int64)
    if isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex) or labels.dtype.kind in "iu":
        return level_of(labels)
    return Level("other", [pd.util.hash_array(labels.to_numpy(object)).view(np.int64)])


def _instants(times: pd.DatetimeIndex) -> NDArray[np.int64]:
    """Nanoseconds. Those of distant years wrap around, which does no harm to a key."""
    return np.where(times.isna(), np.iinfo(np.int64).min, times.asi8 * _NANOSECONDS[times.unit])
