"""Turns features into one byte a value, once for all the trees of an ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fastens._checks.limits import MAX_SPARSE_CELLS
from fastens._checks.scalars import check_int
from fastens._data.dataset import Dataset, take_rows
from fastens._data.partitions import Partitioned
from fastens._engine.runner import row_chunks, run
from fastens._kernels.jit import kernel_array
from fastens._kernels.tree.binning import N_CODES, encode, find_edges, gather
from fastens._kernels.tree.vectors import KEY_LANES
from fastens._threads.pool import run_on_threads, thread_count
from fastens.tree.features import dense

MAX_BINS = N_CODES - 1  # Code 0 is for missing values.
SAMPLE_ROWS = 2**18
_TASK_CELLS = 2**19
_SAMPLE_BYTES = 2**25  # Of a partitioned X's sample, on one worker at once.
_BLUR = 0.02  # Among many float64 values, a few neighbours share a float32 by chance.


def sample_positions(n_rows: int, weights: NDArray[np.float64] | None) -> NDArray[np.int64]:
    """The sorted rows that set the bin edges: all that have weight, or one from each stretch."""
    present = None if weights is None or weights.all() else np.flatnonzero(weights)
    n_present = n_rows if present is None else len(present)
    if n_present <= SAMPLE_ROWS:
        return np.arange(n_rows) if present is None else present
    bounds = np.arange(SAMPLE_ROWS + 1) * n_present // SAMPLE_ROWS
    # A fixed stride would see only some of a panel's assets.
    positions = np.random.default_rng(0).integers(bounds[:-1], bounds[1:])
    return positions if present is None else present[positions]


@dataclass(frozen=True, eq=False)
class Bins:
    """Each feature's edges. A value's code is the number of edges below it; NaN has code 0."""

    edges: NDArray[np.float64]  # (features, N_CODES), from -inf and padded with inf.
    medians: NDArray[np.float64]  # Of each bin, laid out alike.
    n_codes: NDArray[np.int64]
    needs_float64: NDArray[np.bool_]  # Features whose bins float32 would merge.

    @classmethod
    def of(
        cls, X: Any, max_bins: int = MAX_BINS, n_jobs: int | None = 1, rows: Any = None
    ) -> "Bins":
        """Bins from these `rows` of a checked X, or from all. Only ranks decide the codes."""
        max_bins = check_int("max_bins", max_bins, 2, MAX_BINS)
        rows = np.arange(X.shape[0]) if rows is None else rows
        if sparse.issparse(X):
            X, rows = X[rows].tocsc(), np.arange(len(rows))
        n_features, fenced = X.shape[1], len(rows) >= SAMPLE_ROWS
        edges, medians = np.full((2, n_features, N_CODES), np.inf)
        edges[:, 0] = medians[:, 0] = -np.inf
        n_codes, blur = np.empty(n_features, np.int64), np.zeros(n_features)
        groups = row_chunks(n_features, max(1, _TASK_CELLS // len(rows), min(n_features // 8, 16)))

        def fill(index: int) -> None:
            group = groups[index]
            samples = np.empty((group.stop - group.start, len(rows)), X.dtype)
            gather[X.dtype](dense(X[:, group]), rows, samples)
            samples.sort()
            work = np.empty((2, max_bins - 1), np.int64)
            tables = edges[group], medians[group], n_codes[group], blur[group]
            find_edges[X.dtype](samples, fenced, work, *tables)

        _run(fill, len(groups), n_jobs)
        return cls(edges, medians, n_codes, blur > _BLUR)

    def encode(self, X: Any, n_jobs: int | None = 1) -> "Binned":
        """The codes of a checked X. Each row's depend on that row alone."""
        codes = np.empty(X.shape[::-1], np.uint8)
        edges = kernel_array(self.edges, np.float64)
        coarse = edges[:, KEY_LANES - 1 :: KEY_LANES].copy()
        chunks = row_chunks(X.shape[0], max(256, _TASK_CELLS // X.shape[1]))

        def fill(index: int) -> None:
            encode[X.dtype](dense(X[chunks[index]]), edges, coarse, codes[:, chunks[index]])

        _run(fill, len(chunks), n_jobs)
        return Binned(codes, self)


@dataclass(frozen=True, eq=False)
class Binned:
    """A matrix of codes, stored feature by feature."""

    codes: NDArray[np.uint8]  # (features, rows)
    bins: Bins

    @property
    def shape(self) -> tuple[int, int]:
        return self.codes.shape[1], self.codes.shape[0]

    def take_rows(self, rows: NDArray[np.intp] | slice) -> "Binned":
        codes = self.codes[:, rows] if isinstance(rows, slice) else self.codes.take(rows, axis=1)
        return Binned(codes, self.bins)

    @staticmethod
    def join_rows(parts: Sequence["Binned"]) -> "Binned":
        return Binned(np.hstack([part.codes for part in parts]), parts[0].bins)

    def take_features(self, features: NDArray[np.intp]) -> "Binned":
        bins = Bins(*(table[features] for table in vars(self.bins).values()))
        return Binned(self.codes[features], bins)

    def decode(self) -> NDArray[np.float64]:
        """An X that trees grown on these bins treat exactly as they treat the original."""
        tops = self.bins.edges.copy()
        tops[:, 0] = np.nan
        return tops.take(self.codes.T + np.arange(0, tops.size, N_CODES))


def bin_features(
    X: Any,
    weights: NDArray[np.float64] | None = None,
    max_bins: int = MAX_BINS,
    n_jobs: int | None = 1,
) -> Binned:
    """The codes of a checked X, in bins that ignore rows of zero weight."""
    if sparse.issparse(X) and X.shape[0] * X.shape[1] > MAX_SPARSE_CELLS:
        raise ValueError(
            f"a sparse X may have at most {MAX_SPARSE_CELLS:,} cells, since trees store a byte "
            f"for each; got shape {X.shape}"
        )
    rows = sample_positions(X.shape[0], weights)
    return Bins.of(X, max_bins, n_jobs, rows).encode(X, n_jobs)


def bin_partitions(
    X: Partitioned, weights: NDArray[np.float64] | None, max_bins: int
) -> Partitioned:
    """What `bin_features` gives for the whole, a lazy partition at a time."""
    sample = X.take_rows(sample_positions(len(X), weights))
    n_groups = -(-int(len(sample) * X.row_bytes) // _SAMPLE_BYTES)
    found = []
    for group in row_chunks(X.n_columns, -(-X.n_columns // n_groups)):
        columns = sample.map(itemgetter(np.s_[:, group]), X.row_bytes / n_groups)
        found += run(
            lambda data, rows: Bins.of(take_rows(data.X, rows), max_bins),
            Dataset(columns),
            [slice(len(sample))],
            unit="sample",
        )
    bins = Bins(*map(np.concatenate, zip(*(vars(part).values() for part in found), strict=True)))
    return X.map(bins.encode, row_bytes=X.n_columns)


def _run(task: Any, n_tasks: int, n_jobs: int | None) -> None:
    if n_tasks == 1:
        task(0)
    else:
        run_on_threads(task, n_tasks, thread_count(n_jobs), light=True)
