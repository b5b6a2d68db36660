"""The timeline cut at every label's two ends, so that cost follows labels and not bars."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastens._kernels.jit import kernel_array
from fastens._kernels.segments import count_cover, mark_edges, rank_edges, sum_shares
from fastens._threads.forks import cached_property

# With few bars a label, every bar is a segment. With many, a bitmap of the bars would outweigh
# the labels, so the edges are sorted.
_DENSE_BARS_PER_LABEL = 2
_BITMAP_BARS_PER_LABEL = 256

Bars = NDArray[np.int64]
Rows = NDArray[np.intp] | slice


class Segments:
    """Runs of bars that lie in the same labels, for at least one label.

    Segment s is the bars from `edges[s]` up to `edges[s + 1]`. Label j covers the segments from
    `first[j]` to `last[j]`, both included.
    """

    def __init__(self, first: Bars, last: Bars) -> None:
        self.first, self.last = kernel_array(first, np.int64), kernel_array(last, np.int64)
        self._count = int(last.max()) + 1
        self._edges = None
        if self._count > _DENSE_BARS_PER_LABEL * len(first):
            self._edges, (self.first, self.last) = _ranked_edges(self.first, self.last, self._count)
            self.last -= 1
            self._count = len(self._edges) - 1

    @property
    def edges(self) -> Bars:
        return np.arange(self._count + 1) if self._edges is None else self._edges

    def inverse_concurrency_sums(self) -> NDArray[np.float64]:
        """Each label's sum of 1 / concurrency over its bars."""
        widths = 1 if self._edges is None else np.diff(self._edges)
        return self._shares(lambda amounts: np.copyto(amounts, widths), slice(None))

    def return_sums(self, prices: NDArray[np.float64], rows: Rows) -> NDArray[np.float64]:
        """For the labels in `rows`, the sum of log return / concurrency. Bar 0 returns 0."""
        opening = prices[0 if self._edges is None else max(self._edges[0] - 1, 0)]
        closing = prices[slice(self._count) if self._edges is None else self._edges[1:] - 1]

        def fill(returns: NDArray[np.float64]) -> None:
            returns[0] = closing[0] / opening
            np.divide(closing[1:], closing[:-1], out=returns[1:])
            np.log(returns, out=returns)

        with np.errstate(over="ignore", divide="ignore"):
            return self._shares(fill, rows)

    @cached_property
    def _cover(self) -> NDArray[np.uint32]:
        cover = np.zeros(self._count + 1, np.uint32)
        count_cover(self.first, self.last, cover)
        return cover[:-1]

    def _shares(
        self, fill: Callable[[NDArray[np.float64]], None], rows: Rows
    ) -> NDArray[np.float64]:
        """`fill` writes the segments' amounts in place: fresh memory costs more than the sums."""
        first, last = self.first[rows], self.last[rows]
        work, sums = np.empty((2, self._count + 1)), np.empty(len(first))
        fill(work[0, 1:])
        sum_shares(first, last, self._cover, work, sums)
        return sums


def _ranked_edges(first: Bars, last: Bars, stop: int) -> tuple[Bars, Bars]:
    """The distinct values of `first` and `last + 1`, and the rank of each of those among them."""
    origin = int(first.min())
    if stop - origin > _BITMAP_BARS_PER_LABEL * len(first):
        edges, ranks = np.unique(np.concatenate([first, last + 1]), return_inverse=True)
        return edges, ranks.reshape(2, -1)
    bitmap = np.zeros(((stop - origin) // 64 + 1, 2), np.uint64)
    edges = np.empty(mark_edges(first, last, origin, bitmap), np.int64)
    ranks = np.empty((2, len(first)), np.int64)
    rank_edges(first, last, origin, bitmap, edges, ranks)
    return edges, ranks


def window_sums(values: NDArray[np.float64], first: Bars, last: Bars) -> NDArray[np.float64]:
    """For each label, the sum of the finite `values` from bar `first` to bar `last`."""
    work, sums = np.empty((2, len(values) + 1)), np.empty(len(first))
    work[0, 1:] = values
    sum_shares(first, last, np.ones(len(values), np.uint32), work, sums)
    return sums
