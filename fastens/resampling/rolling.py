"""Walk-forward splits: train on what was known at an origin, test on what came later."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastens._checks.limits import MAX_ROWS
from fastens._checks.rows import check_length, refuse_rows
from fastens._checks.scalars import check_bool, check_int, is_int
from fastens._data.order import check_row_order
from fastens.resampling.periods import LATEST, Periods, check_period, even_steps
from fastens.resampling.plan import Draw
from fastens.resampling.rhythm import Series
from fastens.resampling.splitter import SpanSplitter, holds_spans
from fastens.spans import Spans, as_spans
from fastens.spans.times import DURATIONS, MISSING, Clock, Ticks, as_duration, parse_times, to_ticks

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Timeline:
    """Each row's time, and when its y became known (`LATEST` for never)."""

    clock: Clock
    start: Ticks
    known: Ticks
    series: Series = None

    @classmethod
    def of(cls, times: Any, spans: Spans | None, n_rows: int | None) -> "Timeline":
        """From spans or from times; with neither, row i is at time i."""
        if spans is not None:
            if times is not None:
                _, (start, given) = to_ticks(spans=spans.start, times=times)
                check_length("times", len(given), len(start), "spans")
                refuse_rows("times", start != given, "differs from the start of spans")
            known = np.where(spans.end_ticks == MISSING, LATEST, spans.end_ticks)
            return cls(spans.clock, spans.start_ticks, known)
        if times is None and n_rows is None:
            raise ValueError("the folds depend on the data; pass X, times or spans")
        clock, start = parse_times("times", np.arange(n_rows or 0) if times is None else times)
        check_length("times", len(start), len(start) if n_rows is None else n_rows)
        refuse_rows("times", start == MISSING, "is missing")
        return cls(clock, start, start)

    def check_order(self, **inputs: Any) -> None:
        """Raise if an input is indexed by these timestamps in another order."""
        if self.clock.unit is not None:
            check_row_order(**inputs, times=pd.DataFrame(index=self.clock.times(self.start)))

    def take(self, rows: Rows) -> "Timeline":
        series = None if self.series is None else self.series[rows]
        return Timeline(self.clock, self.start[rows], self.known[rows], series)

    def never_knowing(self, rows: NDArray[np.bool_]) -> "Timeline":
        return replace(self, known=np.where(rows, LATEST, self.known))


@dataclass(frozen=True)
class RollingPlan(Sequence[Draw]):
    """One draw an origin, built on demand from ranges of the rows in time order."""

    order: Rows
    known: Ticks  # Of the rows in `order`.
    origins: Ticks
    ranges: Rows  # For each origin: where training starts and stops, and where testing does.

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, index: int) -> Draw:  # type: ignore[override]  # It takes no slices.
        start, stop, test_start, test_stop = self.ranges[index].tolist()
        rows = self.order[start:stop][self.known[start:stop] <= self.origins[index]]
        return Draw(rows, held_out=self.order[test_start:test_stop].copy())

    def only(self, kept: NDArray[Any]) -> "RollingPlan":
        return replace(self, origins=self.origins[kept], ranges=self.ranges[kept])

    def forecasts(self) -> tuple[Rows, Rows]:
        """The number of the origin and the target row of every forecast, origin by origin."""
        _, _, starts, stops = self.ranges.T
        sizes = stops - starts
        folds = np.repeat(np.arange(len(self)), sizes)
        within_fold = np.arange(len(folds)) - (sizes.cumsum() - sizes)[folds]
        return folds, self.order[starts[folds] + within_fold]


class RollingSplit(SpanSplitter):
    """Walk-forward splits over moving or expanding windows.

    ``window=30, lead=7`` trains on periods 1 to 30 and tests period 37, then trains on 2 to 31
    and tests 38. The last period of a window is its *origin*. Rows that share a time stay
    together. With spans, a training label must have ended by the origin, so open labels never
    train; test rows are never removed. An origin with nothing to train or test on is skipped.

    Parameters
    ----------
    window : int or timedelta, default=30
        Length of the training window, or of the first one if `expanding`.
    lead : int or timedelta, default=1
        Distance from the origin to the first test period.
    horizon : int or timedelta, default=1
        Length of the test window.
    step : int or timedelta, default=1
        Distance between origins.
    expanding : bool, default=False
        Train on everything up to the origin.
    origins : array-like of times, optional
        Use these origins instead of every `step`-th. Without times they are row positions.
    period : str or pandas offset, optional
        What integer lengths count:

        - "observed": the distinct times in the data. The default when all lengths are integers.
        - "calendar": the data's own months, weeks, days or bars, missing ones included. The
          default when any length is a timedelta.
        - A pandas frequency such as "B" or "ME": each period ends on one of its dates.
    partial_horizon : bool, default=False
        Also test the last windows, which the end of the data cuts short. By default origins stop
        where a whole one no longer fits, so that every fold's score covers the same length.

    Examples
    --------
    >>> for train, test in RollingSplit(window=3, lead=2).split(range(6)):
    ...     print(train, test)
    [0 1 2] [4]
    [1 2 3] [5]
    """

    __metadata_request__split: ClassVar[dict[str, bool]] = {
        "spans": True,
        "groups": True,
        "times": True,
    }

    def __init__(
        self,
        window: Any = 30,
        lead: Any = 1,
        horizon: Any = 1,
        step: Any = 1,
        expanding: bool = False,
        *,
        origins: Any = None,
        period: Any = None,
        partial_horizon: bool = False,
    ) -> None:
        self.window = _checked_length("window", window)
        self.lead = _checked_length("lead", lead)
        self.horizon = _checked_length("horizon", horizon)
        self.step = _checked_length("step", step)
        self.expanding = check_bool("expanding", expanding)
        self.origins = origins
        self.period = period
        self.partial_horizon = check_bool("partial_horizon", partial_horizon)
        if period is not None:
            check_period(period)
        if origins is not None and self.step != 1:
            raise ValueError("give origins or step, not both")

    def split(
        self, X: Any, y: Any = None, groups: Any = None, *, spans: Any = None, times: Any = None
    ) -> Iterator[tuple[Rows, Rows]]:
        """Generate the training and test rows of each origin, earliest first.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Only its length is used. Without spans or times, each row is a period.
        y : array-like, optional
            Only the order of its index, and of that of X, is checked.
        groups : Spans, t1 Series or array-like of times, optional
            Stands for `spans` or `times`, for scikit-learn's functions and searches. A Series
            of integers is read as a `t1`, so pass integer times as an array.
        spans : Spans or t1 Series, optional
            When each row's label starts and ends.
        times : array-like of shape (n_rows,), optional
            When each y was observed: integers or timestamps.

        Yields
        ------
        train, test : ndarray
            Row positions, in time order.
        """
        for draw in self.lazy_folds(X, y, groups, spans, times):
            assert draw.held_out is not None
            yield draw.rows, draw.held_out

    def get_n_splits(
        self,
        X: Any = None,
        y: Any = None,
        groups: Any = None,
        *,
        spans: Any = None,
        times: Any = None,
    ) -> int:
        """The number of splits that `split` gives for the same arguments."""
        return len(self.lazy_folds(X, y, groups, spans, times))

    def lazy_folds(
        self, X: Any, y: Any = None, groups: Any = None, spans: Any = None, times: Any = None
    ) -> RollingPlan:
        """The folds of `split` as a sequence that lists a fold's rows only when asked."""
        n_rows = self._row_count(X)
        if spans is None and times is None:
            if holds_spans(groups):
                spans = as_spans(groups, n_rows, "groups")
            else:
                times = groups
        spans = as_spans(spans, n_rows)
        timeline = Timeline.of(times, spans, n_rows)
        check_row_order(X=X, y=y, spans=spans, times=times)
        if times is not None:
            timeline.check_order(X=X, y=y)
        return self.plan(timeline)

    def plan(self, timeline: Timeline, first_origin: int | None = None) -> RollingPlan:
        """The folds as a plan. Steps are counted from the tick `first_origin`, if given."""
        if not len(timeline.start):
            raise ValueError("there are no rows to split")
        order = np.argsort(timeline.start, kind="stable")
        timeline = timeline.take(order)
        known, periods = timeline.known, self._periods(timeline)
        if self.origins is None:
            keys = self._stepped_origins(periods, first_origin)
            origins = periods.instants(keys)
        else:
            origins = self._chosen_origins(timeline.clock)
            keys = periods.keys_of(origins)
        bounds = self._bounds(periods, keys)
        ranges = np.searchsorted(periods.keys, bounds, side="right").T
        # From each row on, the earliest time at which any label is known.
        first_known = np.append(np.minimum.accumulate(known[::-1])[::-1], LATEST)
        trains, tests = first_known[ranges[:, 0]] <= origins, ranges[:, 2] < ranges[:, 3]
        if self.origins is None:
            tests &= self.partial_horizon | (bounds[3] < periods.ends[-1])
            self._refuse_no_folds(trains, tests)
        else:
            for found, part in (trains, "known label in its window"), (tests, "row to test"):
                if not found.all():
                    origin = timeline.clock.times(origins)[found.argmin()]
                    raise ValueError(f"origins holds {origin}, which has no {part}")
        return RollingPlan(order, known, origins, ranges).only(trains & tests)

    def _periods(self, ordered: Timeline) -> Periods:
        counts = [is_int(length) for length in (self.window, self.lead, self.horizon, self.step)]
        period = self.period or ("observed" if all(counts) else "calendar")
        return Periods(ordered.clock, ordered.start, period, ordered.series, any(counts[:2]))

    def _stepped_origins(self, periods: Periods, first_origin: int | None) -> Ticks:
        ends = periods.ends
        if is_int(self.window):
            first = self.window - 1
        else:
            first = np.searchsorted(ends, periods.shift(periods.keys[:1], "window", self.window))
            first = max(int(first[0]) - 1, 0)
        if first >= len(ends) - 1:
            raise ValueError(
                f"window={self.window} is longer than the data, which has {len(ends) - 1:,} periods"
            )
        if first_origin is not None:
            first = int(np.searchsorted(ends, periods.keys_of(np.array([first_origin])))[0])
        if is_int(self.step):
            return ends[first : -1 : self.step]
        return even_steps(int(ends[first]), int(ends[-2]), periods.duration("step", self.step))

    def _chosen_origins(self, clock: Clock) -> Ticks:
        given, ticks = parse_times("origins", self.origins)
        if not len(ticks):
            raise ValueError("origins is empty")
        refuse_rows("origins", ticks == MISSING, "is missing")
        if given.kind != clock.kind:
            raise TypeError(f"origins holds {given.kind} but the times are {clock.kind}")
        return np.unique(
            ticks if clock.unit is None else given.times(ticks).as_unit(clock.unit).asi8
        )

    def _bounds(self, periods: Periods, origins: Ticks) -> Ticks:
        """Four rows of keys: training and then testing run from just after one up to the next."""
        before_window = periods.shift(origins, "window", self.window, sign=-1)
        if self.expanding:
            before_window[:] = -LATEST
        if is_int(self.lead):
            before_test = np.maximum(periods.shift(origins, "lead", self.lead - 1), origins)
        else:
            before_test = periods.shift(origins, "lead", self.lead) - 1
        last_tested = periods.shift(before_test, "horizon", self.horizon)
        return np.array([before_window, origins, before_test, last_tested])

    def _refuse_no_folds(self, trains: NDArray[np.bool_], tests: NDArray[np.bool_]) -> None:
        if not tests.any():
            raise ValueError(
                f"window={self.window}, lead={self.lead} and horizon={self.horizon} together are "
                f"longer than the data, or step={self.step} meets only missing periods"
            )
        if not (trains & tests).any():
            raise ValueError(
                f"no origin with rows to test has a label in its window={self.window} that had "
                "ended by then; the window must be longer than the labels and the gaps"
            )


def _checked_length(name: str, length: Any) -> Any:
    if not isinstance(length, DURATIONS):
        if is_int(length):
            return check_int(name, length, 1, MAX_ROWS)
        raise TypeError(f"{name} must be a number of periods or a timedelta, got {length!r}")
    if not (duration := as_duration(name, length)):
        raise ValueError(f"{name} must be longer than zero, got {length!r}")
    return duration
