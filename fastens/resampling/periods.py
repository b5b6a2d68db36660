"""The periods that rolling windows count: the observed times, or a calendar that has gaps."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from fastens._checks.limits import MAX_PERIODS
from fastens._checks.scalars import is_int
from fastens.resampling.rhythm import Series, closing_days, is_daily, midnight_margin
from fastens.spans.times import Clock, Ticks, distinct

LATEST = np.iinfo(np.int64).max


class Periods:
    """Arithmetic on times, in periods or timedeltas.

    It works on *keys*. A time's key is its local date when periods are days or longer, so that
    summer time and early closes move nothing. Otherwise it is the instant itself.

    Attributes
    ----------
    keys : ndarray
        The key of each of the sorted `ticks`.
    ends : ndarray
        The last key in each period, followed by that of one period past the data.
    """

    def __init__(
        self, clock: Clock, ticks: Ticks, period: Any, series: Series = None, counted: bool = True
    ) -> None:
        """`counted` says whether lengths count periods, so that a guess at one would mislead."""
        self._clock, self._ticks = clock, ticks
        offset = check_period(period)
        if clock.unit is None and offset is not None:
            raise TypeError(f"period={period!r} needs timestamps, but the times are integers")
        self._day = 0 if clock.unit is None else clock.duration("a day", pd.Timedelta(days=1))
        self.keys, self._dated, self._margin = ticks, False, 0
        if self._day and not _within_a_day(offset):
            self._read_dates(period, series)
        if period == "observed":
            ends = distinct(self.keys)
        elif self._dated:
            ends = self._inferred(series, counted) if offset is None else self._of_offset(offset)
            ends = ends[: np.searchsorted(ends, self.keys[-1]) + 1]
        else:
            ends = self._bars(distinct(ticks), offset)
        gap = int(np.median(np.diff(ends))) if len(ends) > 1 else 1
        self.ends = np.append(ends, _add(ends[-1:], gap))

    def _read_dates(self, period: Any, series: Series) -> None:
        """Make the dates the keys, unless periods are shorter than a day."""
        stamps = distinct(self._ticks)
        local = self._local(stamps if series is None else self._ticks)
        margin = midnight_margin(local, self._day)
        if period == "observed":
            daily = len(distinct((local + margin) // self._day)) == len(stamps)
        else:
            daily = is_daily(local + margin, self._day, series)
        if daily or period not in ("observed", "calendar"):
            self._dated, self._margin = True, margin * daily
            self._closing_time = int(((local + self._margin) % self._day).max()) - self._margin
            self.keys = self.keys_of(self._ticks)

    def keys_of(self, ticks: Ticks) -> Ticks:
        if not self._dated:
            return ticks
        return (self._local(ticks) + self._margin) // self._day * self._day

    def shift(self, keys: Ticks, name: str, length: Any, sign: int = 1) -> Ticks:
        """The keys moved by a timedelta, or to the end of the period that many away."""
        if not is_int(length):
            return _add(keys, sign * self.duration(name, length))
        numbers = np.searchsorted(self.ends, keys, side="right") - 1 + sign * length
        return np.where(numbers < 0, -LATEST, self.ends.take(numbers, mode="clip"))

    def duration(self, name: str, length: Any) -> int:
        ticks = min(self._clock.duration(name, length), LATEST)
        if ticks == 0:
            raise ValueError(f"{name}={length} is below the times' unit, 1 {self._clock.unit}")
        return ticks

    def instants(self, keys: Ticks) -> Ticks:
        """When each key's period closes: at its last row, or at the usual time if it has none."""
        usual = self._from_local(keys + self._closing_time) if self._dated else keys
        following = np.searchsorted(self.keys, keys, side="right")
        period_of_latest_row = np.searchsorted(self.ends, self.keys[following - 1])
        has_rows = period_of_latest_row == np.searchsorted(self.ends, keys)
        before_next_row = np.append(self._ticks - 1, LATEST)[following]
        return np.where(has_rows, self._ticks[following - 1], np.minimum(usual, before_next_row))

    def _inferred(self, series: Series, counted: bool) -> Ticks:
        """The ends of the data's own days, weeks or months, missing ones included."""
        dates = self.keys // self._day
        beyond = min(int(dates[-1]) + 366, LATEST // self._day)
        calendar = even_steps(int(dates[0]), beyond, 1)
        ends = closing_days(dates, series, calendar)
        if ends is None and counted:
            raise ValueError(
                "the period is ambiguous: the times are neither daily nor evenly weekly or "
                "monthly; pass period='D', 'W', 'ME' or another pandas frequency, or "
                "period='observed' to count the distinct times"
            )
        return (calendar if ends is None else ends) * self._day

    def _of_offset(self, offset: Any) -> Ticks:
        first, last = Clock(self._clock.unit).times(self.keys[[0, -1]])
        return np.asarray(pd.date_range(first, last + offset, freq=offset, unit=first.unit).asi8)

    def _bars(self, observed: Ticks, offset: Any) -> Ticks:
        """The ends of the integers or intraday bars that cover `observed`, missing ones too."""
        if not self._day:
            return even_steps(int(observed[0]), int(observed[-1]), 1)
        if offset is not None:
            return _covering(observed, 0, self.duration("period", pd.Timedelta(offset)))
        gaps = np.diff(observed)
        sizes, first_seen, counts = np.unique(gaps, return_index=True, return_counts=True)
        gap, anchor = int(sizes[counts.argmax()]), int(observed[first_seen[counts.argmax()]])
        # Ticks and volume bars follow no calendar, so none of their periods can be missing.
        regular = counts.max() > len(gaps) / 4 and np.mean((observed - anchor) % gap == 0) >= 0.9
        return _covering(observed, anchor, gap) if regular else observed

    def _local(self, ticks: Ticks) -> Ticks:
        return np.asarray(self._clock.times(ticks).tz_localize(None).asi8)

    def _from_local(self, ticks: Ticks) -> Ticks:
        local = Clock(self._clock.unit).times(ticks)
        earlier = np.ones(len(ticks), bool)
        return np.asarray(
            local.tz_localize(self._clock.zone, ambiguous=earlier, nonexistent="shift_forward").asi8
        )


def check_period(period: Any) -> Any:
    """The pandas offset that `period` names; None for "observed" and "calendar"."""
    if isinstance(period, str) and period in ("observed", "calendar"):
        return None
    try:
        offset = to_offset(period) if isinstance(period, str | pd.offsets.BaseOffset) else None
    except ValueError:
        offset = None
    if offset is None or offset.n < 1 or isinstance(offset, pd.offsets.BusinessHour):
        raise ValueError(
            "period must be 'observed', 'calendar' or a pandas frequency such as 'h', 'D', 'B', "
            f"'W' or 'ME'; got {period!r}"
        )
    return offset


def even_steps(first: int, last: int, step: int) -> Ticks:
    """From `first` up to `last`, refusing more than can be listed."""
    count = (last - first) // step + 1
    if count > MAX_PERIODS:
        raise ValueError(
            f"the times cover {count:,} periods or steps, and the limit is {MAX_PERIODS:,}; "
            "use period='observed', a longer period or a longer step"
        )
    return first + step * np.arange(count, dtype=np.int64)


def _within_a_day(offset: Any) -> bool:
    return isinstance(offset, pd.offsets.Tick) and not isinstance(offset, pd.offsets.Day)


def _covering(observed: Ticks, anchor: int, length: int) -> Ticks:
    """Ends of periods of `length`, one of them at `anchor`, that cover the `observed` times."""
    first = int(observed[0])
    return even_steps(first + (anchor - first) % length, int(observed[-1]) + length - 1, length)


def _add(ticks: Ticks, amount: int) -> Ticks:
    """A sum that stops at the ends of int64."""
    return np.clip(ticks, -LATEST - min(amount, 0), LATEST - max(amount, 0)) + amount
