"""Groups the rows that share a span, as a panel's do. They are equally likely at every draw."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastens._kernels.bootstrap import pick_rows, sort_rows
from fastens.spans import Spans
from fastens.spans.segments import Segments

_ROWS_A_RUN = 8  # Runs of equal spans this long are grouped as they lie, without a search.
_ROWS_A_START = 2  # With this many rows to each distinct start, the search pays.
_IN_PLACE = np.empty(0, np.uint32)


class SharedSpans:
    """Group g has `copies[g]` rows. `rows` lists them by group, or is empty if they lie so."""

    def __init__(self, spans: Spans, copies: NDArray[np.int64], rows: NDArray[np.uint32]) -> None:
        self.copies, self._rows = copies, rows
        self._starts = np.cumsum(copies) - copies
        one_of_each = rows[self._starts] if len(rows) else self._starts
        self.segments = Segments(spans.first[one_of_each], spans.last[one_of_each])

    def groups_of(self, rows: NDArray[np.int64]) -> NDArray[np.intp]:
        places = np.argsort(self._rows)[rows] if len(self._rows) else rows
        return np.searchsorted(self._starts, places, side="right") - 1

    def replace_by_rows(self, groups: NDArray[np.int64], seed: int) -> None:
        """Put one of each group's rows in its place, chosen at random."""
        pick_rows(self._rows, self._starts, self.copies, seed, groups)


def run_lengths(*columns: NDArray[np.int64]) -> NDArray[np.int64] | None:
    """The lengths of the runs of rows that are equal in every column, or None if they are short."""
    n_rows = len(columns[0])
    changes = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    if _ROWS_A_RUN * (np.count_nonzero(changes) + 1) > n_rows:
        return None
    return np.diff(np.flatnonzero(changes) + 1, prepend=0, append=n_rows)


def group_by_span(spans: Spans) -> tuple[Segments, SharedSpans | None]:
    """The segments of the groups and the groups, or those of the rows if few share a span."""
    if (copies := run_lengths(spans.first, spans.last)) is not None:
        shared = SharedSpans(spans, copies, _IN_PLACE)
        return shared.segments, shared
    segments = Segments(spans.first, spans.last)
    if _ROWS_A_START * np.count_nonzero(np.bincount(segments.first)) > len(spans):
        return segments, None
    group_of_row, _ = pd.factorize(segments.first << 32 | segments.last)
    copies, rows = np.bincount(group_of_row), np.empty(len(spans), np.uint32)
    sort_rows(group_of_row, np.cumsum(copies) - copies, rows)
    shared = SharedSpans(spans, copies, rows)
    return shared.segments, shared
