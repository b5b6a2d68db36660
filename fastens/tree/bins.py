"""Turns features into two bytes a value, once for all the trees of an ensemble."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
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
from fastens._engine.sharing import shared_in_searches
from fastens._kernels.jit import kernel_array
from fastens._kernels.tree.codes import N_BINS, Ruler, encode
from fastens._kernels.tree.edges import MAX_LISTED, Found, Request, find_edges, gather
from fastens._kernels.tree.vectors import KEY_LANES
from fastens._threads.forks import cached_property
from fastens._threads.pool import run_on_threads, thread_count
from fastens.tree.features import dense

MAX_BINS = N_BINS - 1  # Bin 0 is for missing values.
SAMPLE_ROWS = 2**18
_EVEN_SAMPLE_ROWS = 2**16
_TASK_CELLS = 2**19
_SAMPLE_BYTES = 2**25  # Of a partitioned X's sample, on one worker at once.
_UNREPEATED_CELLS = 2**16  # Listing values that never repeat is a copy of X, so X must be small.


def sample_positions(
    n_rows: int, weights: NDArray[np.float64] | None, size: int = SAMPLE_ROWS
) -> NDArray[np.int64]:
    """The sorted rows that set the bin edges: all that have weight, or one from each stretch."""
    present = None if weights is None or weights.all() else np.flatnonzero(weights)
    n_present = n_rows if present is None else len(present)
    if n_present <= size:
        return np.arange(n_rows) if present is None else present
    bounds = np.arange(size + 1) * n_present // size
    # A fixed stride would see only some of a panel's assets.
    positions = np.random.default_rng(0).integers(bounds[:-1], bounds[1:])
    return positions if present is None else present[positions]


@dataclass(frozen=True, eq=False)
class Bins:
    """How each feature's values become codes; `_kernels/tree/codes.py` defines a code.

    A number falls in one of at most 255 bins, and in one of at most 256 steps of that bin. The
    steps are listed, one for each distinct value, or else are even.
    """

    edges: NDArray[np.float64]  # (features, 256): each bin's top, from -inf and padded with inf.
    medians: NDArray[np.float64]  # Of each bin, laid out alike.
    n_bins: NDArray[np.int64]  # With the bin of missing values.
    n_levels: NDArray[np.int64]  # Of a categorical feature, which has no edges; 0 for numbers.
    even: NDArray[np.bool_]  # Features whose steps are even.
    needs_float64: NDArray[np.bool_]  # Features whose values float32 would merge.
    n_listed: NDArray[np.uint8]  # (features, 256): how many edges are listed inside each bin.
    listed: NDArray[np.float64]  # Those edges, feature after feature.
    token: bytes = field(default_factory=lambda: uuid.uuid4().bytes)  # Shared by shipped copies.

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @classmethod
    def of(
        cls,
        X: Any,
        rows: NDArray[np.int64],
        request: Request,
        n_levels: NDArray[np.int64],
        n_jobs: int | None = 1,
    ) -> "Bins":
        """Bins from these `rows` of a checked X."""
        if sparse.issparse(X):
            X, rows = X[rows].tocsc(), np.arange(len(rows))
        n_features = X.shape[1]
        # Even steps make up for a smaller sample. Values that are listed need the whole of it.
        few = (
            rows[sample_positions(len(rows), None, _EVEN_SAMPLE_ROWS)]
            if request.has_steps
            else rows
        )
        groups = row_chunks(n_features, max(1, _TASK_CELLS // len(few), min(n_features // 8, 16)))

        def find(index: int) -> Bins:
            part, levels = dense(X[:, groups[index]]), n_levels[groups[index]]
            columns, thinned = np.arange(len(levels)), len(few) < len(rows)
            first = request._replace(is_sampled=True) if thinned else request
            bins = cls._of_columns(part, few, columns, first, levels)
            again = np.flatnonzero(~bins.even & (levels == 0))
            if not (thinned and len(again)):
                return bins
            columns[again] = len(levels) + np.arange(len(again))
            redone = cls._of_columns(part, rows, again, request, levels[again])
            return cls.join([bins, redone]).take_features(columns)

        return cls.join(_run(find, len(groups), n_jobs))

    @classmethod
    def _of_columns(
        cls,
        X: NDArray[Any],
        rows: NDArray[np.int64],
        columns: NDArray[np.int64],
        request: Request,
        n_levels: NDArray[np.int64],
    ) -> "Bins":
        n_features = len(columns)
        samples = np.empty((n_features, len(rows)), X.dtype)
        gather[X.dtype](X, rows, columns, samples)
        samples[n_levels > 0] = np.nan
        samples.sort()
        found = Found(
            edges=np.full((n_features, N_BINS), np.inf),
            medians=np.full((n_features, N_BINS), np.inf),
            n_bins=np.full(n_features, 2),
            even=np.zeros(n_features, bool),
            needs_float64=np.zeros(n_features, bool),
            n_listed=np.zeros((n_features, N_BINS), np.int64),
            listed=np.empty((n_features, min(len(rows), MAX_LISTED))),
        )
        found.edges[:, 0] = found.medians[:, 0] = -np.inf
        find_edges[X.dtype](samples, request, np.empty((3, MAX_LISTED + 2), np.int64), found)
        used = np.arange(found.listed.shape[1]) < found.n_listed.sum(axis=1, keepdims=True)
        compact = {"n_listed": found.n_listed.astype(np.uint8), "listed": found.listed[used]}
        return cls(n_levels=n_levels, **found._asdict() | compact)

    @classmethod
    def join(cls, parts: Sequence["Bins"]) -> "Bins":
        """The bins of these groups of features, side by side."""
        if len(parts) == 1:
            return parts[0]
        names = [*_BY_FEATURE, "listed"]
        tables = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return cls(**tables)  # type: ignore[arg-type]

    def take_features(self, features: NDArray[np.intp]) -> "Bins":
        starts = self.ruler.starts
        listed = np.concatenate(
            [self.listed[first:stop] for first, stop in starts[features, ::N_BINS]]
        )
        return Bins(listed=listed, **{name: getattr(self, name)[features] for name in _BY_FEATURE})

    @cached_property
    def ruler(self) -> Ruler:
        """The tables as kernels take them."""
        starts = np.zeros((len(self.edges), N_BINS + 1), np.int64)
        starts[:, 1:] = self.n_listed.cumsum(dtype=np.int64).reshape(-1, N_BINS)
        starts[1:, 0] = starts[:-1, -1]
        return Ruler(
            edges=read_only(self.edges, np.float64),
            sixteenths=read_only(self.edges[:, KEY_LANES - 1 :: KEY_LANES], np.float64),
            medians=read_only(self.medians, np.float64),
            starts=read_only(starts, np.int64),
            listed=read_only(self.listed, np.float64),
            even=read_only(self.even, np.bool_),
            needs_float64=read_only(self.needs_float64, np.bool_),
        )

    def encode(self, X: Any, n_jobs: int | None = 1) -> "Binned":
        """The codes of a checked X. Each row's depend on that row alone."""
        if X.shape[1] != len(self.edges):
            raise ValueError(f"X has {X.shape[1]} features, but the bins have {len(self.edges)}")
        codes = np.empty(X.shape[::-1], np.uint16)
        ruler, n_levels = self.ruler, kernel_array(self.n_levels, np.int64)
        encode_in_chunks(encode[X.dtype], X, (ruler, n_levels), codes, n_jobs)
        return Binned(codes, self)


_BY_FEATURE = "edges", "medians", "n_bins", "n_levels", "even", "needs_float64", "n_listed"


@dataclass(frozen=True, eq=False)
class Binned:
    """A matrix of codes, stored feature by feature."""

    codes: NDArray[np.uint16]  # (features, rows)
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
        return Binned(self.codes[features], self.bins.take_features(features))


@shared_in_searches
def bin_features(
    X: Any,
    weights: NDArray[np.float64] | None = None,
    max_bins: int | None = None,
    n_jobs: int | None = 1,
    n_levels: NDArray[np.int64] | None = None,
) -> Any:
    """The `Binned` form of a checked X, in bins that ignore rows of zero weight.

    With `max_bins`, bins have no steps. `n_levels` is positive for the categorical features.
    A partitioned X gives partitions of the very codes that the whole would give, lazily.
    """
    bins = find_bins(X, weights, max_bins, n_jobs, n_levels)
    if isinstance(X, Partitioned):
        return X.map(bins.encode, row_bytes=2 * X.n_columns)
    return bins.encode(X, n_jobs)


def find_bins(
    X: Any,
    weights: NDArray[np.float64] | None,
    max_bins: int | None,
    n_jobs: int | None,
    n_levels: NDArray[np.int64] | None,
    sample_rows: int = SAMPLE_ROWS,
) -> Bins:
    """The bins of `bin_features`, from at most `sample_rows` rows."""
    n_rows, n_features = X.shape
    if sparse.issparse(X) and n_rows * n_features > MAX_SPARSE_CELLS:
        raise ValueError(
            f"a sparse X may have at most {MAX_SPARSE_CELLS:,} cells, since trees store two bytes "
            f"for each; got shape {X.shape}"
        )
    rows = sample_positions(n_rows, weights, sample_rows)
    request = Request(
        max_bins=MAX_BINS if max_bins is None else check_int("max_bins", max_bins, 2, MAX_BINS),
        has_steps=max_bins is None,
        is_sampled=len(rows) >= sample_rows,
        most_unrepeated=_UNREPEATED_CELLS // n_features,
    )
    n_levels = np.zeros(n_features, np.int64) if n_levels is None else n_levels
    if isinstance(X, Partitioned):
        return _bins_of_partitions(X.take_rows(rows), request, n_levels)
    return Bins.of(X, rows, request, n_levels, n_jobs)


def _bins_of_partitions(sample: Partitioned, request: Request, n_levels: NDArray[np.int64]) -> Bins:
    """The sample comes together on a worker, a group of columns at a time."""
    n_groups = -(-int(len(sample) * sample.row_bytes) // _SAMPLE_BYTES)
    found = []
    for group in row_chunks(sample.n_columns, -(-sample.n_columns // n_groups)):

        def find(data: Dataset, rows: slice, n_levels: Any = n_levels[group]) -> Bins:
            return Bins.of(take_rows(data.X, rows), np.arange(rows.stop), request, n_levels)

        columns = sample.map(itemgetter(np.s_[:, group]), sample.row_bytes / n_groups)
        found += run(find, Dataset(columns), [slice(len(sample))], unit="sample")
    return Bins.join(found)


def encode_in_chunks(
    kernel: Callable[..., None],
    X: Any,
    tables: tuple[Any, ...],
    codes: NDArray[Any],
    n_jobs: int | None,
) -> None:
    """Fill `codes` (features x rows) with `kernel(rows of X, *tables, their codes)`."""
    chunks = row_chunks(X.shape[0], max(256, _TASK_CELLS // X.shape[1]))

    def fill(index: int) -> None:
        kernel(dense(X[chunks[index]]), *tables, codes[:, chunks[index]])

    _run(fill, len(chunks), n_jobs)


def read_only(values: NDArray[Any], dtype: type) -> NDArray[Any]:
    """An array for a kernel's named tuple, inside which Numba converts no types."""
    view = kernel_array(values, dtype).view()
    view.setflags(write=False)
    return view


def _run(task: Callable[[int], Any], n_tasks: int, n_jobs: int | None) -> list[Any]:
    if n_tasks == 1:
        return [task(0)]
    return run_on_threads(task, n_tasks, thread_count(n_jobs), light=True)
