"""Reads from their stamps whether data are daily, weekly or monthly, however unevenly stamped.

Holidays, early closes, summer time and the several exchanges of a panel all move stamps a little,
so a period is recognised by stamps that return to about the same point of each one.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastens.spans.times import Ticks, distinct

Series = NDArray[np.intp] | None  # For each stamp, the number of its asset, if that is known.
Scale = Callable[[Ticks], NDArray[np.float64]]  # From day numbers to days or months.

_SLOTS_A_DAY = 96  # Closes within one quarter of an hour count as the same close.
_MOST_CLOSES = 8  # Four exchanges, in summer and in winter.
_MOST_DATES_A_PERIOD = 5  # The last trading day of a month differs by a few days between markets.
_LEAST_CONCENTRATION = 0.8  # That of stamps spread evenly over a third of the period.
_BURST = 0.2  # Stamps up to this share of a period after the usual point are late, not early.
_LONG_GAP_DAYS, _SEASON_DAYS = 10, 100


def midnight_margin(local: Ticks, day: int) -> int:
    """How long before midnight a stamp already stands for the next date.

    That is half a day where stamps hug midnight from both sides, as London's midnights do in UTC.
    """
    spread, turned = (np.std((local + shift) % day) for shift in (0, day // 2))
    return day // 2 if turned < min(0.9 * spread, day / 12) else 0


def is_daily(local: Ticks, day: int, series: Series) -> bool:
    """Whether the sorted stamps stand for whole dates, and not for bars or ticks within them."""
    stamps = np.unique(distinct(local))  # Local time runs backwards when summer time ends.
    _, stamps_a_date = np.unique(stamps // day, return_counts=True)
    if np.mean(stamps_a_date == 1) >= 0.9 or _once_a_period(local // day, series):
        return True
    slots = distinct((stamps + day // (2 * _SLOTS_A_DAY)) // (day // _SLOTS_A_DAY))
    if len(stamps_a_date) < 3 or _has_bars(stamps, day) or _has_bars(slots, _SLOTS_A_DAY):
        return False
    by_close = np.sort(np.bincount(slots % _SLOTS_A_DAY))
    closes_recur = len(slots) >= 3 * np.count_nonzero(by_close)
    return bool(closes_recur and by_close[-_MOST_CLOSES:].sum() >= 0.9 * len(slots))


def closing_days(dates: Ticks, series: Series, calendar: Ticks) -> Ticks | None:
    """Which of the consecutive days in `calendar` end a period; None if the dates do not say.

    `dates` are sorted day numbers, and `calendar` starts at the first of them.
    """
    days = distinct(dates)
    gaps = np.diff(days)
    spacing = max(int(np.gcd.reduce(gaps)), 1)
    if spacing > 1 and np.mean(gaps == spacing) >= 0.25:
        return calendar[::spacing]
    for scale, length in _cycles(gaps):
        end = _end_of_burst(scale(days) / length)
        if end is not None:
            return _last_days(calendar, scale(calendar) / length - end)
    for scale, length in (_in_months, 12), (_in_months, 3), (_in_months, 1), (_from_sunday, 7):
        numbers = _numbers(scale(days) / length)
        if _once_a_period(numbers if series is None else numbers[days.searchsorted(dates)], series):
            return _last_days(calendar, scale(calendar) / length)
    return None if _is_sparse(gaps) else calendar[::spacing]


def _cycles(gaps: Ticks) -> list[tuple[Scale, int]]:
    """The periods worth trying, longest first."""
    usual = int(np.median(gaps)) if len(gaps) else 1
    months = {12, 6, 3, 2, 1, max(round(usual / 30.44), 1)}
    days = {28, 14, 7} | ({usual} if usual > 3 else set())
    return [
        (scale, length)
        for scale, lengths in ((_in_months, months), (_from_sunday, days))
        for length in sorted(lengths, reverse=True)
    ]


def _end_of_burst(positions: NDArray[np.float64]) -> float | None:
    """Where periods of length 1 end, if the stamps come in one short burst a period."""
    centre = np.exp(2j * np.pi * positions).mean()
    if abs(centre) < _LEAST_CONCENTRATION:
        return None
    usual = np.angle(centre) / (2 * np.pi)
    lateness = (positions - usual + 0.5) % 1 - 0.5
    end = usual + lateness.max(where=lateness <= _BURST, initial=0)
    periods, counts = np.unique(_numbers(positions - end), return_counts=True)
    if len(periods) < 3 or np.median(counts) > _MOST_DATES_A_PERIOD:
        return None
    return float(end) if np.mean(np.diff(periods) == 1) >= 0.25 else None


def _once_a_period(numbers: Ticks, series: Series) -> bool:
    """Whether a series' next stamp nearly always lies in a later period, and mostly in the next."""
    steps = np.diff(numbers)
    if series is not None:
        order = np.argsort(series, kind="stable")
        steps = np.diff(numbers[order])[np.diff(series[order]) == 0]
    return len(steps) > 1 and bool(np.mean(steps == 1) >= 2 / 3 and np.mean(steps == 0) <= 0.1)


def _has_bars(stamps: Ticks, day: int) -> bool:
    """Whether three stamps in a row are often evenly spaced, and well under a day apart."""
    gaps = np.diff(stamps)
    return bool(np.mean((gaps[1:] == gaps[:-1]) & (gaps[1:] < 0.8 * day)) >= 0.1)


def _is_sparse(gaps: Ticks) -> bool:
    """Whether long gaps are too common for daily data. A few holes or closed seasons are not."""
    long = gaps[gaps >= _LONG_GAP_DAYS]
    brief = long[long <= _SEASON_DAYS]
    return len(long) > max(len(gaps) / 2, 2) or (len(brief) > 2 and brief.sum() > gaps.sum() / 2)


def _numbers(positions: NDArray[np.float64]) -> Ticks:
    """The period of each position, where a whole number is the last moment of one."""
    return np.ceil(positions - 1e-9).astype(np.int64)


def _last_days(calendar: Ticks, positions: NDArray[np.float64]) -> Ticks:
    return calendar[np.append(np.diff(_numbers(positions)) > 0, True)]


def _in_months(days: Ticks) -> NDArray[np.float64]:
    """Months since 1970 at the end of each day."""
    months = days.view("M8[D]").astype("M8[M]").view(np.int64)
    first, following = np.array([months, months + 1], "M8[M]").astype("M8[D]").view(np.int64)
    return np.asarray(months + (days - first + 1) / (following - first))


def _from_sunday(days: Ticks) -> NDArray[np.float64]:
    return np.asarray(days - 3, np.float64)  # Day 0 was a Thursday.
