"""The periods that rolling windows count: the observed times, or a calendar that has gaps."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from fastens._checks.limits import MAX_PERIODS
from fastens._checks.scalars import is_int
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

    def __init__(self, clock: Clock, ticks: Ticks, period: Any) -> None:
        self._clock, self._ticks = clock, ticks
        offset = check_period(period)
        if clock.unit is None and offset is not None:
            raise TypeError(f"period={period!r} needs timestamps, but the times are integers")
        self._day = 0 if clock.unit is None else clock.duration("a day", pd.Timedelta(days=1))
        self.keys, self._dated = ticks, False
        if self._day and not _within_a_day(offset):
            dates, time_of_day = np.divmod(self._local(ticks), self._day)
            if offset is not None or len(distinct(dates)) == len(distinct(ticks)):
                self.keys, self._dated = dates * self._day, True
                self._closing_time = int(time_of_day.max())
        observed = distinct(self.keys)
        ends = observed if period == "observed" else self._calendar(observed, offset)
        gap = int(np.median(np.diff(ends))) if len(ends) > 1 else 1
        self.ends = np.append(ends, _add(ends[-1:], gap))

    def keys_of(self, ticks: Ticks) -> Ticks:
        return self._local(ticks) // self._day * self._day if self._dated else ticks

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

    def _calendar(self, observed: Ticks, offset: Any) -> Ticks:
        """The ends of the periods that cover the `observed` keys, missing ones included."""
        if not self._day:
            return even_steps(int(observed[0]), int(observed[-1]), 1)
        if self._dated:
            dates = Clock(self._clock.unit).times(observed)
            offset = _infer_offset(dates) if offset is None else offset
            ends = pd.date_range(dates[0], dates[-1] + offset, freq=offset, unit=dates.unit).asi8
            return np.asarray(ends[: np.searchsorted(ends, observed[-1]) + 1])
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


def _infer_offset(dates: pd.DatetimeIndex) -> Any:
    """Months, weeks or days. Weekends count as missing days, like holidays."""
    days = np.diff(dates.to_numpy("M8[D]").view(np.int64))
    if not len(days):
        return pd.offsets.Day()
    months = np.diff(dates.to_numpy("M8[M]").view(np.int64))
    spacing = int(np.gcd.reduce(days))
    # One date a month, unless they are a fixed number of weeks or of 30 days apart.
    if days.min() >= 26 and months.all() and spacing % 7 and spacing % 30:
        month = pd.offsets.MonthBegin if (dates.day == 1).all() else pd.offsets.MonthEnd
        return month(int(np.gcd.reduce(months)))
    if spacing == 1 and days.min() >= 4 and np.median(days) == 7:  # Holidays moved some weeks.
        return pd.offsets.Week(weekday=int(dates.day_of_week.max()))
    return pd.offsets.Day(spacing)


def _within_a_day(offset: Any) -> bool:
    return isinstance(offset, pd.offsets.Tick) and not isinstance(offset, pd.offsets.Day)


def _covering(observed: Ticks, anchor: int, length: int) -> Ticks:
    """Ends of periods of `length`, one of them at `anchor`, that cover the `observed` times."""
    first = int(observed[0])
    return even_steps(first + (anchor - first) % length, int(observed[-1]) + length - 1, length)


def _add(ticks: Ticks, amount: int) -> Ticks:
    """A sum that stops at the ends of int64."""
    return np.clip(ticks, -LATEST - min(amount, 0), LATEST - max(amount, 0)) + amount
