"""Which fits a backtest runs, and which of their forecasts it reports."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._checks.scalars import check_int
from fastens.resampling.rolling import RollingPlan, RollingSplit, Timeline
from fastens.spans.times import Clock, Ticks

_WEEKDAYS = "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"


@dataclass(frozen=True)
class Schedule:
    """The plan of fits, with the origin and the target row of each reported forecast."""

    timeline: Timeline
    plan: RollingPlan
    kept: NDArray[np.bool_]  # Which of the plan's forecasts are reported.
    origins: Ticks
    rows: NDArray[np.intp]

    @classmethod
    def of(
        cls,
        splitter: RollingSplit,
        timeline: Timeline,
        observed: NDArray[np.intp],
        origin_weekday: Any,
        target_weekday: Any,
    ) -> "Schedule":
        """Split the `observed` rows, keeping the forecasts that fall on the given weekdays."""
        origin_day = _weekday("origin_weekday", origin_weekday, timeline.clock)
        target_day = _weekday("target_weekday", target_weekday, timeline.clock)

        def schedule(splitter: RollingSplit, first_origin: int | None = None) -> "Schedule":
            plan = splitter.plan(timeline.take(observed), first_origin)
            plan = replace(plan, order=observed[plan.order])
            folds, rows = plan.forecasts()
            origins, kept = plan.origins[folds], np.ones(len(rows), bool)
            for day, ticks in (origin_day, origins), (target_day, timeline.start[rows]):
                if day is not None:
                    kept &= timeline.clock.times(ticks).day_of_week == day
            if not kept.any():
                raise ValueError("no forecast meets origin_weekday and target_weekday at this lead")
            used = np.bincount(folds, kept) > 0
            return cls(timeline, plan.only(used), kept[used[folds]], origins[kept], rows[kept])

        if splitter.step == 1 or (origin_day is None and target_day is None):
            return schedule(splitter)
        # Weekly steps from the wrong day would never meet the right one.
        every_period = copy.copy(splitter)
        every_period.step = 1
        return schedule(splitter, int(schedule(every_period).origins[0]))


def _weekday(name: str, day: Any, clock: Clock) -> int | None:
    if day is None:
        return None
    if clock.unit is None:
        raise TypeError(f"{name} needs timestamps, but the times are integers")
    if not isinstance(day, str):
        return check_int(name, day, 0, 6)
    for number, weekday in enumerate(_WEEKDAYS):
        if day.lower() in (weekday, weekday[:3]):
            return number
    raise ValueError(f"{name} must be a weekday's name or 0 (Monday) to 6, got {day!r}")
