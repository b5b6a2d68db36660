"""`Spans`: labels placed on a grid of bars, their weights, and the one overlap query."""

import copy
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastens._checks.limits import MAX_BAR_NUMBER, MAX_LISTED_BARS, MAX_ROWS
from fastens._checks.order import check_same_labels
from fastens._checks.rows import check_length, refuse_rows
from fastens._checks.scalars import check_int, check_real, is_int
from fastens._kernels.jit import kernel_array
from fastens.spans.horizon import horizon_ends, in_memory
from fastens.spans.returns import as_prices, attributed_returns, rows_by_column
from fastens.spans.segments import Segments
from fastens.spans.times import (
    DURATIONS,
    MISSING,
    Ticks,
    as_duration,
    distinct,
    parse_times,
    start_level,
    to_ticks,
)


class Spans:
    """When each row's label starts and ends.

    Both ends are included, so spans that touch overlap. Rows may come in any order and share
    times; every answer is by position, in the caller's order. ``spans[rows]`` selects rows by
    position and keeps the grid of bars.

    Parameters
    ----------
    start, end : array-like of shape (n_labels,)
        Integers or timestamps. A missing end means that the label is open to the last bar.
    bars : array-like of shape (n_bars,), optional
        The time of every bar, in order. A label covers the bars inside it. By default integers
        are bar numbers, counted from 0, and timestamps lie on the grid of the distinct starts
        and ends.

    Attributes
    ----------
    n_bars : int
        The number of bars in the grid.
    labels : pandas.Index or None
        The index of `start` and `end`, if they had one. It serves only to notice an X whose rows
        are in another order.

    Examples
    --------
    >>> spans = Spans([0, 2, 4], [2, 3, 5])
    >>> spans.concurrency()
    array([1, 1, 2, 1, 1, 1])
    >>> spans.uniqueness().round(3)
    array([0.833, 0.75 , 1.   ])
    """

    def __init__(self, start: Any, end: Any, bars: Any = None) -> None:
        columns = {"start": start, "end": end} | ({} if bars is None else {"bars": bars})
        indexes = [times.index for times in (start, end) if isinstance(times, pd.Series)]
        if len(indexes) == 2:
            check_same_labels("start", indexes[0], "end", indexes[1])
        self.labels: pd.Index | None = indexes[0] if indexes else None
        self.clock, (start, end, *grid) = to_ticks(**columns)
        check_length("end", len(end), len(start), "start")
        check_int("the number of labels", len(start), 0, MAX_ROWS)
        refuse_rows("start", start == MISSING, "is missing")
        is_open = end == MISSING
        refuse_rows("end", (end < start) & ~is_open, "is before its start")
        self.start_ticks, self.end_ticks = start, end
        self._bars_given = bars is not None
        self._grid: Ticks | None = None
        if bars is None and self.clock.unit is None:
            refuse_rows("start", start < 0, "is a negative bar number", start)
            self.n_bars = int(max(start.max(initial=-1), end.max(initial=-1))) + 1
            self._first, self._last = start, end
        else:
            if grid:
                self._grid = _checked_bars(*grid)
            else:
                self._grid = distinct(np.sort(np.concatenate([start, end[~is_open]])))
            self.n_bars = len(self._grid)
            self._first = _search(self._grid, start, "left")
            self._last = _search(self._grid, end, "right") - 1
        if is_open.any():
            self._last = np.where(is_open, self.n_bars - 1, self.last)
        refuse_rows("the label", self.last < self.first, "covers no bar")
        self._freeze()

    @classmethod
    def from_t1(cls, t1: pd.Series, bars: Any = None) -> "Spans":
        """Spans from a pandas Series whose index holds the starts and whose values are the ends.

        Parameters
        ----------
        t1 : pandas.Series
            The end of each label, indexed by its start. A panel's index may have further
            levels, as in (date, asset).
        bars : array-like of shape (n_bars,), optional
            As for `Spans`.
        """
        if not isinstance(t1, pd.Series):
            raise TypeError(f"t1 must be a pandas Series of ends, got {type(t1).__name__}")
        return cls(start_level("t1", t1.index), t1, bars)

    @classmethod
    def from_horizon(cls, times: Any, horizon: Any, bars: Any = None) -> "Spans":
        """Spans of labels that all look the same distance ahead.

        Parameters
        ----------
        times : array-like, Series or DataFrame
            When each row's label starts: a column of times, or a frame or series with one dated
            index level, such as X itself on a (date, asset) panel. Dask's are read too.
        horizon : int, timedelta, str or pandas.DateOffset
            A number of bars, or a length of time such as "5D".
        bars : array-like of shape (n_bars,), optional
            The time of every bar, in order. By default the bars are the distinct timestamps in
            `times`, and integers are bar numbers. Pass it if dates were dropped from `times`.

        Returns
        -------
        Spans
            A label whose horizon passes the last dated bar is open.

        Examples
        --------
        >>> import pandas as pd
        >>> dates = pd.bdate_range("2024-01-04", periods=3)
        >>> index = pd.MultiIndex.from_product([dates, ["A", "B"]])
        >>> spans = Spans.from_horizon(pd.DataFrame({"x": range(6)}, index), horizon=1)
        >>> spans.first, spans.last
        (array([0, 0, 1, 1, 2, 2]), array([1, 1, 2, 2, 2, 2]))
        """
        times = in_memory(times)
        spans = cls(*horizon_ends(times, horizon, bars))
        spans.labels = times.index if isinstance(times, pd.Series | pd.DataFrame) else None
        if isinstance(times, pd.MultiIndex):
            spans.labels = times
        return spans

    def unlabelled(self) -> "Spans":
        """The same spans without `labels`."""
        if self.labels is None:
            return self
        spans = copy.copy(self)
        spans.labels = None
        return spans

    @property
    def first(self) -> NDArray[np.int64]:
        """Position of the first bar that each label covers."""
        return self._first

    @property
    def last(self) -> NDArray[np.int64]:
        """Position of the last bar that each label covers."""
        return self._last

    @property
    def start(self) -> pd.Index:
        """When each label starts, in the caller's time type."""
        return self.clock.times(self.start_ticks)

    @property
    def end(self) -> pd.Index:
        """When each label ends, in the caller's time type; missing where the label is open."""
        return self.clock.times(self.end_ticks)

    @property
    def bars(self) -> pd.Index:
        """The time of each bar."""
        return pd.RangeIndex(self.n_bars) if self._grid is None else self.clock.times(self._grid)

    @property
    def shape(self) -> tuple[int]:
        """``(n_labels,)``. Its presence makes scikit-learn slice spans like an array."""
        return (len(self),)

    def __len__(self) -> int:
        return len(self.first)

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return zip(self.start, self.end, strict=True)

    def __getitem__(self, rows: Any) -> "Spans":
        if isinstance(rows, tuple) and len(rows) == 2 and rows[1] is Ellipsis:
            rows = rows[0]  # scikit-learn writes array[rows, ...].
        rows = _as_rows(rows)
        part = copy.copy(self)
        part._first, part._last = self.first[rows], self.last[rows]
        part.start_ticks = part.first if self.start_ticks is self.first else self.start_ticks[rows]
        part.end_ticks = part.last if self.end_ticks is self.last else self.end_ticks[rows]
        part.labels = None if self.labels is None else self.labels[rows]
        part._freeze()
        return part

    def __repr__(self) -> str:
        return f"<Spans: {len(self):,} labels on {self.n_bars:,} bars, {self.clock.kind}>"

    def concurrency(self) -> NDArray[np.int64]:
        """The number of labels that cover each bar, over all assets.

        Returns
        -------
        ndarray of shape (n_bars,)
            One count for each of `bars`.
        """
        check_int("the number of bars to list", self.n_bars, 0, MAX_LISTED_BARS)
        steps = np.zeros(self.n_bars + 1, np.int64)
        np.add.at(steps, self.first, 1)
        np.subtract.at(steps[1:], self.last, 1)
        return np.cumsum(steps, out=steps)[:-1]

    def uniqueness(self) -> NDArray[np.float64]:
        """The mean of 1 / concurrency over each label's bars.

        Returns
        -------
        ndarray of shape (n_labels,)
            Values in (0, 1]; 1 for a label that overlaps no other.
        """
        if not len(self):
            return np.empty(0)
        shares = Segments(self.first, self.last).inverse_concurrency_sums()
        shares /= self.last - self.first + 1
        return np.minimum(shares, 1.0, out=shares)

    def return_weights(self, close: Any, assets: Any = None) -> NDArray[np.float64]:
        """Weights by the absolute sum of log return / concurrency over each label's bars.

        A bar's return runs from the bar before it, and is 0 where that has no price.

        Parameters
        ----------
        close : array-like of shape (n_bars,) or (n_bars, n_assets)
            Positive prices. A pandas object indexed by time is matched by time, and its index
            serves as `bars` if none were given. Anything else is matched by position.
        assets : array-like of shape (n_labels,), optional
            For a panel, each row's column of `close`: its name, or its position in an array.

        Returns
        -------
        ndarray of shape (n_labels,)
            Non-negative weights with mean 1.
        """
        if isinstance(assets, pd.Series) and self.labels is not None:
            check_same_labels("the spans", self.labels, "assets", assets.index)
        prices = as_prices(close)
        columns = rows_by_column(close, prices.shape[1], assets, len(self))
        if not len(self):
            return np.empty(0)
        spans, prices = self._match_prices(close, prices)
        weights = attributed_returns(spans.first, spans.last, prices, columns)
        mean = np.abs(weights, out=weights).mean()
        if mean == 0:
            raise ValueError("close gives every label a return of zero, so no weights exist")
        return np.divide(weights, mean, out=weights)

    def time_decay(self, last: float = 1.0) -> NDArray[np.float64]:
        """Factors that fall linearly in cumulative uniqueness, from 1 at the newest label.

        Labels that start together share a factor.

        Parameters
        ----------
        last : float, default=1.0
            The factor at the old end; 1 means no decay. A value between -1 and 0 zeroes that
            share of the oldest uniqueness.

        Returns
        -------
        ndarray of shape (n_labels,)
            Factors to multiply other weights by.
        """
        starts = np.unique(self.start_ticks, return_inverse=True)[1]
        return linear_decay(np.bincount(starts, self.uniqueness()), last)[starts]

    def overlaps(self, held_out: Any, embargo: Any = 0) -> NDArray[np.bool_]:
        """Which rows share a bar with a held-out row, or start within the embargo after one.

        Parameters
        ----------
        held_out : array-like of int or bool
            Positions or a mask. These rows overlap themselves.
        embargo : int, float or timedelta, default=0
            How far past its end a held-out label reaches: in bars, as a fraction of the bars
            from these labels' first to their last (rounded down), or in time.

        Returns
        -------
        ndarray of shape (n_labels,)
            False for the rows that are safe to train on.
        """
        rows = _as_rows(held_out)
        first, reach = self.first[rows], self._reach(rows, embargo)
        if not len(first):
            return np.zeros(len(self), bool)
        # Merge the held-out spans into disjoint windows. A block of time usually gives one.
        # Sorting the two ends apart keeps the bars that they cover.
        first, reach = np.sort(first), np.sort(reach)
        breaks = np.flatnonzero(first[1:] > reach[:-1] + 1)
        met = (self.last >= first[0]) & (self.first <= reach[-1])
        if len(breaks):
            opens, closes = first[np.append(0, breaks + 1)], reach[np.append(breaks, -1)]
            near = np.flatnonzero(met)
            met[near] = opens[np.searchsorted(closes, self.first[near])] <= self.last[near]
        return met

    def _reach(self, rows: Any, embargo: Any) -> NDArray[np.int64]:
        """The last bar under embargo after each of `rows`."""
        last = self.last[rows]
        if isinstance(embargo, DURATIONS):
            ticks = min(self.clock.duration("embargo", embargo), np.iinfo(np.int64).max)
            assert self._grid is not None
            until = np.minimum(self.end_ticks[rows], np.iinfo(np.int64).max - ticks) + ticks
            return np.maximum(last, np.searchsorted(self._grid, until, side="right") - 1)
        check_embargo(embargo)
        if not is_int(embargo):
            extent = int(self.last.max() + 1 - self.first.min()) if len(self) else 0
            embargo = round(float(embargo) * extent, 6)  # 0.29 * 100 is just under 29.
        return last + min(int(embargo), MAX_BAR_NUMBER)

    def _match_prices(
        self, close: Any, prices: NDArray[np.float64]
    ) -> tuple["Spans", NDArray[np.float64]]:
        """These spans and their prices on one grid."""
        if not self._is_indexed_by_time(close):
            if self._grid is not None or len(prices) < self.n_bars:
                check_length("close", len(prices), self.n_bars, "the grid of bars")
            return self, prices
        _, (grid, times) = to_ticks(spans=self.bars if self._bars_given else [], close=close.index)
        if np.array_equal(grid, times):
            return self, prices
        order = np.argsort(times, kind="stable")
        if not self._bars_given:
            return Spans(self.start, self.end, close.index[order]), prices[order]
        refuse_rows("close", close.index.duplicated(), "repeats a time", close.index)
        rows = pd.Index(times).get_indexer(grid)
        refuse_rows("bars", rows < 0, "has a time that close lacks", self.bars)
        return self, prices[rows]

    def _is_indexed_by_time(self, close: Any) -> bool:
        if not isinstance(close, pd.Series | pd.DataFrame):
            return False
        if close.index.equals(pd.RangeIndex(len(close))):
            return False
        clock, _ = parse_times("the index of close", close.index[:1])
        return (clock.unit is None) == (self.clock.unit is None)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._freeze()  # Copying and unpickling make arrays writable again.

    def _freeze(self) -> None:
        """Kernels trust the bar positions, so nothing may change them once they are checked."""
        frozen: dict[int, NDArray[np.int64]] = {}
        for name in "_first", "_last", "start_ticks", "end_ticks":
            array = getattr(self, name)
            setattr(self, name, frozen.setdefault(id(array), _read_only(array)))


def as_spans(value: Any, n_rows: int | None = None, name: str = "spans") -> Spans | None:
    """`value`, which is Spans, a `t1` Series or None, as Spans of `n_rows` rows or None."""
    if value is None:
        return None
    if isinstance(value, pd.Series):
        try:
            value = Spans.from_t1(value)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{name}, a Series of ends indexed by starts: {error}") from None
    if not isinstance(value, Spans):
        raise TypeError(
            f"{name} must be Spans or a pandas Series of ends indexed by starts, "
            f"got {type(value).__name__}"
        )
    if n_rows is not None:
        check_length(name, len(value), n_rows)
    return value


def check_embargo(embargo: Any) -> None:
    """Raise unless `embargo` is a count of bars, a fraction below 1 or a timedelta."""
    if isinstance(embargo, DURATIONS):
        as_duration("embargo", embargo)
    elif is_int(embargo):
        check_int("embargo", embargo, 0)
    elif isinstance(embargo, float | np.floating):
        check_real("embargo, as a fraction of the timeline,", embargo, 0, 1, "[)")
    else:
        raise TypeError(f"embargo must be an int, a float or a timedelta, got {embargo!r}")


def linear_decay(uniqueness: NDArray[Any], last: float) -> NDArray[np.float64]:
    """Time-decay factors for `uniqueness` listed oldest first."""
    last = check_real("last", last, -1, ends="()")
    cumulative = np.cumsum(uniqueness, dtype=np.float64)
    age = 1 - cumulative / cumulative[-1:]
    return np.maximum(1 - age * (1 - last if last >= 0 else 1 / (1 + last)), 0)


def _read_only(array: NDArray[np.int64]) -> NDArray[np.int64]:
    """A view whose `writeable` flag cannot be switched back on."""
    if isinstance(array.base, memoryview) and array.base.readonly:
        return array
    return np.asarray(kernel_array(array, np.int64).data.toreadonly())


def _checked_bars(bars: Ticks) -> Ticks:
    refuse_rows("bars", bars == MISSING, "is missing")
    refuse_rows("bars", np.append(False, bars[1:] < bars[:-1]), "must be sorted, but goes back")
    return bars


def _search(grid: Ticks, times: Ticks, side: Literal["left", "right"]) -> NDArray[np.int64]:
    """`searchsorted`. Shuffled times would miss the cache at every step, so they are sorted."""
    if np.count_nonzero(times[1:] < times[:-1]) <= len(times) // 4:
        return np.searchsorted(grid, times, side)
    order, positions = np.argsort(times), np.empty(len(times), np.int64)
    positions[order] = np.searchsorted(grid, times[order], side)
    return positions


def _as_rows(rows: Any) -> NDArray[Any] | slice:
    if isinstance(rows, slice):
        return rows
    rows = np.atleast_1d(rows)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "biu"):
        raise TypeError("rows of spans are chosen by positions, a boolean mask or a slice")
    return rows if rows.size else rows.astype(np.intp)
