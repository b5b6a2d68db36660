"""The timeline cut at every label's two ends, so that cost follows labels and not bars."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastens._kernels.jit import kernel_array
from fastens._kernels.segments import count_cover, mark_edges, rank_edges, sum_shares

# On sparser timelines a bitmap of the bars would outweigh the labels, so edges are sorted.
_BITMAP_BARS_PER_LABEL = 256


class Segments:
    """Runs of bars that lie in the same labels, for at least one label.

    Segment s is the bars from `edges[s]` up to `edges[s + 1]`. Label j covers the segments from
    `bounds[j, 0]` up to `bounds[j, 1]`.
    """

    def __init__(self, first: NDArray[np.int64], last: NDArray[np.int64]) -> None:
        first, last = kernel_array(first, np.int64), kernel_array(last, np.int64)
        origin = int(first.min())
        extent = int(last.max()) + 1 - origin
        if extent <= _BITMAP_BARS_PER_LABEL * len(first):
            bitmap = np.zeros((extent // 64 + 1, 2), np.uint64)
            self.edges = np.empty(mark_edges(first, last, origin, bitmap), np.int64)
            self.bounds = np.empty((len(first), 2), np.uint32)
            rank_edges(first, last, origin, bitmap, self.edges, self.bounds)
        else:
            ends = np.column_stack([first, last + 1])
            self.edges, ranks = np.unique(ends, return_inverse=True)
            self.bounds = ranks.reshape(-1, 2).astype(np.uint32)

    @cached_property
    def cover(self) -> NDArray[np.uint32]:
        """The number of labels over each segment."""
        cover = np.zeros(len(self.edges), np.uint32)
        count_cover(self.bounds, cover)
        return cover[:-1]

    def shares(
        self, amounts: NDArray[np.float64], rows: NDArray[np.intp] | slice = slice(None)
    ) -> NDArray[np.float64]:
        """For the labels in `rows`, the sum over their segments of amount / concurrency."""
        bounds = self.bounds[rows]
        sums = np.empty(len(bounds))
        sum_shares(amounts, self.cover, bounds, np.empty((len(self.edges), 2)), sums)
        return sums
