"""Turns times, however users hold them, into int64 ticks of one clock, and back."""

from dataclasses import dataclass
from datetime import timedelta, tzinfo
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastens._checks.limits import MAX_BAR_NUMBER
from fastens._checks.order import level_of
from fastens._checks.rows import refuse_rows

Ticks = NDArray[np.int64]

MISSING = np.iinfo(np.int64).min  # The integer view of NaT.
DURATIONS = (timedelta, np.timedelta64, str)

_UNITS = ("s", "ms", "us", "ns")
_NUMBERS = ("integer", "integer-na", "floating", "mixed-integer-float", "empty")
_DATES = ("datetime", "datetime64", "date", "string", "mixed")


@dataclass(frozen=True)
class Clock:
    """What a tick is: an integer as given, or one `unit` since the epoch (UTC if zone-aware)."""

    unit: str | None = None
    zone: tzinfo | None = None

    @property
    def kind(self) -> str:
        """Only times of one kind can be compared."""
        if self.unit is None:
            return "integers"
        return "naive timestamps" if self.zone is None else "zone-aware timestamps"

    def times(self, ticks: Ticks) -> pd.Index:
        """`ticks` in the caller's time type."""
        if self.unit is None:
            missing = ticks == MISSING
            return pd.Index(pd.arrays.IntegerArray(ticks, missing) if missing.any() else ticks)
        stamps = pd.DatetimeIndex(ticks.view(f"M8[{self.unit}]"))
        return stamps if self.zone is None else stamps.tz_localize("UTC").tz_convert(self.zone)

    def duration(self, name: str, value: Any) -> int:
        """The whole ticks in the length of time `value`."""
        if self.unit is None:
            raise TypeError(
                f"{name} is a timedelta, but the times are integers or row numbers; give a count, "
                "or pass timestamps as the times or spans"
            )
        length = as_duration(name, value)
        steps = _UNITS.index(self.unit) - _UNITS.index(length.unit)
        count = int(length.asm8.view(np.int64))
        return count * 1000**steps if steps >= 0 else count // 1000**-steps


def as_duration(name: str, value: Any) -> pd.Timedelta:
    """One of the `DURATIONS`, which must not be negative."""
    try:
        if isinstance(value, str) and value.strip().isdigit():  # pandas would read nanoseconds.
            raise ValueError("it has no unit")
        length = pd.Timedelta(value)
    except ValueError as error:
        raise ValueError(f"{name}={value!r} is not a length of time like '30D': {error}") from error
    if not length >= pd.Timedelta(0):
        raise ValueError(f"{name} must be a non-negative timedelta, got {value}")
    return length


def to_ticks(**columns: Any) -> tuple[Clock, list[Ticks]]:
    """Put columns of times on one clock, with the finest of their units and the first's zone.

    The keywords name the columns in errors. Missing times become `MISSING`. The arrays are new.
    """
    parsed = {name: parse_times(name, values) for name, values in columns.items()}
    clocks = {name: clock for name, (clock, ticks) in parsed.items() if (ticks != MISSING).any()}
    lead, common = next(iter(clocks.items()), ("", Clock()))
    for name, clock in clocks.items():
        if clock.kind != common.kind:
            raise TypeError(f"{lead} holds {common.kind} but {name} holds {clock.kind}")
    if common.unit is None:
        return common, [ticks for _, ticks in parsed.values()]
    unit = max((str(clock.unit) for clock in clocks.values()), key=_UNITS.index)
    converted = []
    for name, (clock, ticks) in parsed.items():
        if name in clocks and clock.unit != unit:
            ticks = clock.times(ticks).as_unit(unit).asi8
        converted.append(ticks)
    return Clock(unit, common.zone), converted


def parse_times(name: str, values: Any) -> tuple[Clock, Ticks]:
    """One column of integers, timestamps, dates, periods or ISO 8601 strings, as new ticks."""
    if isinstance(values, np.ma.MaskedArray):
        clock, ticks = parse_times(name, values.compressed())
        filled = np.full(len(values), MISSING)
        filled[~np.ma.getmaskarray(values)] = ticks
        return clock, filled
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "iuf":
        return Clock(), _whole_numbers(name, values)
    index = _as_index(name, values)
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if not isinstance(index, pd.DatetimeIndex):
        held = pd.api.types.infer_dtype(index, skipna=True)
        missing = index.isna()
        if held in _NUMBERS or missing.all():
            ticks = np.full(len(index), MISSING)
            numbers = np.zeros(len(index), np.int64) if missing.all() else _filled(index, missing)
            np.copyto(ticks, _whole_numbers(name, numbers), where=~missing)
            return Clock(), ticks
        if held not in _DATES and index.dtype.kind != "M":
            raise TypeError(f"{name} must hold integers or timestamps, got {held} values")
        index = _timestamps(name, index)
    return Clock(index.unit, index.tz), index.asi8.copy()


def start_level(name: str, index: pd.Index) -> pd.Index:
    """The times in an index: all of a flat one, or the one dated level of a panel's."""
    if not isinstance(index, pd.MultiIndex):
        return index
    kinds = [level_of(level).kind for level in index.levels]
    kind = "time" if "time" in kinds else "integer"
    if kinds.count(kind) != 1:
        raise ValueError(
            f"{name} needs one index level of times, but {kinds.count(kind)} of its levels "
            f"{list(index.names)} could be; pass the level itself, from get_level_values"
        )
    return index.get_level_values(kinds.index(kind))


def distinct(ordered: Ticks) -> Ticks:
    """Sorted ticks without repeats. Sorting first beats the hashing in `numpy.unique`."""
    return ordered[np.append(True, ordered[1:] != ordered[:-1])]


def _as_index(name: str, values: Any) -> pd.Index:
    if not pd.api.types.is_list_like(values, allow_sets=False) or np.ndim(values) != 1:
        raise TypeError(f"{name} must be a one-dimensional sequence of times")
    if hasattr(values, "to_arrow"):  # Polars.
        values = values.to_arrow()
    if hasattr(values, "null_count"):
        # Arrow. NumPy would drop a zone, and would round integers to floats to hold a null.
        values = values.to_pandas(integer_object_nulls=True)
    index = pd.Index(values)
    if index.dtype.kind == "f" and isinstance(values, list | tuple):
        index = pd.Index(values, object)  # Integers beside a NaN would have been rounded too.
    return pd.Index(index.to_numpy()) if isinstance(index, pd.CategoricalIndex) else index


def _filled(index: pd.Index, missing: NDArray[np.bool_]) -> NDArray[Any]:
    """The numbers in `index`, with zero where missing, so that integers stay exact."""
    if index.dtype != object:
        return np.asarray(index.where(~missing, 0).to_numpy())
    return np.array(np.where(missing, 0, index.to_numpy()).tolist())


def _whole_numbers(name: str, numbers: NDArray[Any]) -> Ticks:
    if numbers.dtype.kind == "f":
        numbers = numbers.astype(np.float64)
    if len(numbers) and not -MAX_BAR_NUMBER <= numbers.min() <= numbers.max() <= MAX_BAR_NUMBER:
        too_large = (numbers > MAX_BAR_NUMBER) | (numbers < -MAX_BAR_NUMBER)
        refuse_rows(name, too_large, "is infinite or beyond 2**62", numbers)
    if numbers.dtype.kind != "f":
        return numbers.astype(np.int64)
    refuse_rows(name, numbers > np.floor(numbers), "is not a whole number", numbers)
    return np.where(np.isnan(numbers), MISSING, numbers).astype(np.int64)


def _timestamps(name: str, index: pd.Index) -> pd.DatetimeIndex:
    if index.dtype.kind == "M":
        return pd.DatetimeIndex(index)
    try:
        return pd.DatetimeIndex(pd.to_datetime(index, format="ISO8601"))
    except (TypeError, ValueError):  # Bad values or mixed zones, of which pandas 2 also warns.
        instants = pd.to_datetime(index, utc=True, errors="coerce", format="ISO8601")
    present = ~index.isna()
    refuse_rows(name, present & instants.isna(), "is not a timestamp or ISO 8601 string", index)
    aware = np.array([pd.Timestamp(value).tzinfo is not None for value in index])
    mixed = present & (aware != aware[present][0])
    refuse_rows(name, mixed, "mixes zone-aware and naive timestamps", index)
    return instants  # Several zones or offsets, all of them explicit.
