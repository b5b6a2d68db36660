"""The sequential bootstrap: draws that avoid the bars already drawn."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastens._checks.limits import MAX_DRAWS
from fastens._checks.rows import refuse_rows
from fastens._checks.scalars import check_int
from fastens._checks.seeds import child_seed, root_seed
from fastens._kernels.bootstrap import (
    COARSE_STEP,
    add_draws,
    draw_labels,
    take_snapshot,
)
from fastens._kernels.jit import kernel_array
from fastens._threads.pool import raise_if_cancelled, run_on_threads, thread_count
from fastens.resampling.shared_spans import group_by_span
from fastens.spans import Spans, as_spans

_TOTAL_MASS = 2.0**62  # As much precision as int64 sums allow.
_DRAWS_PER_CALL = 2**19  # Ctrl-C waits for a kernel.
_LEAST_THREADED_SIZE = 500  # Smaller bags spend their time holding the GIL.
_FLAT_SEGMENTS = 128  # Shorter labels are counted faster segment by segment than in a tree.
_SEGMENTS_A_DRAW = 128  # Taking back one draw costs about as much as zeroing this many counts.


class _Snapshot(NamedTuple):
    prefix: NDArray[np.int64]
    coarse: NDArray[np.int64]
    alias: NDArray[np.uint32]
    scale: float


class SequentialSampler:
    """Draws bags from one set of spans, at a cost that follows the bag. Threads may share it."""

    def __init__(self, spans: Spans) -> None:
        if not len(spans):
            raise ValueError("spans is empty, so there is no label to draw")
        segments, self._shared = group_by_span(spans)
        self._copies = np.empty(0, np.int64) if self._shared is None else self._shared.copies
        self._flat = bool((segments.last - segments.first).max() < _FLAT_SEGMENTS)
        self._edges, self._bounds = segments.edges, np.empty((len(segments.first), 2), np.uint32)
        self._bounds[:, 0], self._bounds[:, 1] = segments.first, segments.last + 1
        scale = _TOTAL_MASS / int(self._edges[-1] - self._edges[0])
        self._empty_trees: list[NDArray[np.int32]] = []
        self._before_any_draw = self._snapshot(self._empty_tree(), scale)
        # This many rejections cost about as much as a new snapshot.
        self._patience = 200 + len(self._bounds) // 4 + len(self._edges) // 16

    def draw(
        self, size: int, seed: int, warmup: NDArray[np.int64] | None = None
    ) -> NDArray[np.int64]:
        """`size` positions in the order drawn, starting with the valid positions `warmup`."""
        labels, tree = np.empty(size, np.int64), self._empty_tree()
        n_given = 0 if warmup is None else len(warmup)
        if warmup is not None:
            labels[:n_given] = warmup if self._shared is None else self._shared.groups_of(warmup)
            add_draws(self._bounds, labels[:n_given], 1, tree, self._flat)
        self._fill(labels[n_given:], tree, seed)
        if _SEGMENTS_A_DRAW * size < len(tree):
            add_draws(self._bounds, labels, -1, tree, self._flat)
            self._empty_trees.append(tree)
        if self._shared is not None:
            self._shared.replace_by_rows(labels, child_seed(seed, 1))
            if warmup is not None:
                labels[:n_given] = warmup
        return labels

    def _fill(self, labels: NDArray[np.int64], tree: NDArray[np.int32], seed: int) -> None:
        done = proposals = wasted = 0
        snapshot = self._before_any_draw
        while done < len(labels):
            raise_if_cancelled()
            if wasted >= self._patience:
                scale = snapshot.scale * _TOTAL_MASS / int(snapshot.prefix[-1])
                del snapshot  # Two at once would raise peak memory by a fifth.
                snapshot, wasted = self._snapshot(tree, scale), 0
            stream = seed, 4 * proposals, self._patience - wasted
            chunk = labels[done : done + _DRAWS_PER_CALL]
            drawn, rejected = draw_labels(
                self._edges, self._bounds, *snapshot, tree, self._flat, *stream, chunk
            )
            done += drawn
            wasted += rejected
            proposals += drawn + rejected

    def _empty_tree(self) -> NDArray[np.int32]:
        try:
            return self._empty_trees.pop()
        except IndexError:
            return np.zeros(len(self._edges), np.int32)

    def _snapshot(self, tree: NDArray[np.int32], scale: float) -> _Snapshot:
        prefix, alias = np.empty_like(self._edges), np.empty_like(self._bounds)
        take_snapshot(
            self._edges, self._bounds, self._copies, tree, self._flat, scale, prefix, alias
        )
        return _Snapshot(prefix, prefix[::COARSE_STEP].copy(), alias, scale)


def sequential_bootstrap(
    spans: Any,
    size: int | None = None,
    *,
    n_bags: int | None = None,
    warmup: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> NDArray[np.int64]:
    """Draw labels with replacement, favouring those that overlap the earlier draws least.

    Each draw picks a label with probability proportional to the mean, over its bars, of
    1 / (1 + c), where c counts the bag's earlier draws that cover the bar.

    Parameters
    ----------
    spans : Spans or pandas.Series
        The labels' spans, or their ends indexed by their starts.
    size : int, optional
        Draws in a bag. By default, as many as there are labels.
    n_bags : int, optional
        Draw this many independent bags.
    warmup : array-like of int, optional
        The first draws of every bag. They count toward `size`.
    random_state : int, RandomState or Generator, optional
        Fixes the draws, whatever `n_jobs` is.
    n_jobs : int, optional
        Threads that draw bags. By default, one a core.

    Returns
    -------
    ndarray of shape (size,) or (n_bags, size)
        Row positions, in the order drawn.

    References
    ----------
    M. Lopez de Prado, Advances in Financial Machine Learning, Wiley, 2018, chapter 4.

    Examples
    --------
    >>> from fastens import Spans, sequential_bootstrap
    >>> spans = Spans([0, 2, 4], [2, 3, 5])
    >>> sequential_bootstrap(spans, 4, n_bags=2, random_state=0).shape
    (2, 4)
    """
    spans = as_spans(spans)
    if spans is None:
        raise TypeError("spans must be Spans or a pandas Series, got None")
    size = len(spans) if size is None else check_int("size", size, 0, MAX_DRAWS)
    count = 1 if n_bags is None else check_int("n_bags", n_bags, 1, MAX_DRAWS // max(size, 1))
    if warmup is not None:
        warmup = check_warmup(warmup, len(spans), size)
    n_threads = thread_count(n_jobs)
    sampler, seed = SequentialSampler(spans), root_seed(random_state)
    if n_bags is None:
        return sampler.draw(size, child_seed(seed, 0), warmup)
    bags = np.empty((count, size), np.int64)

    def fill(bag: int) -> None:
        bags[bag] = sampler.draw(size, child_seed(seed, bag), warmup)

    run_on_threads(fill, count, n_threads if size >= _LEAST_THREADED_SIZE else 1)
    return bags


def check_warmup(warmup: Any, n_labels: int, size: int) -> NDArray[np.int64]:
    """`warmup` as at most `size` positions of labels."""
    positions = np.asarray(warmup)
    if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
        raise TypeError("warmup must be a one-dimensional sequence of integer positions")
    if len(positions) > size:
        raise ValueError(f"warmup has {len(positions):,} draws, more than the size of {size:,}")
    outside = (positions < 0) | (positions >= n_labels)
    refuse_rows("warmup", outside, f"is not a position among {n_labels:,} labels", positions)
    return kernel_array(positions, np.int64)
