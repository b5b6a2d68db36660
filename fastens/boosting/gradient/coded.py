"""X as one byte a value, in the forests' bins but without their finer steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._data.dask_collections import computed
from fastens._data.partitions import Partitioned
from fastens._engine.sharing import shared_in_searches
from fastens._kernels.gradient.bytes import SEARCH_ORDER, encode_bytes
from fastens._kernels.jit import kernel_array
from fastens.boosting.losses import Floats
from fastens.tree.bins import MAX_BINS, Bins, encode_in_chunks, find_bins, sample_positions
from fastens.tree.features import dense

_MOST_COLUMNS = 32  # Of one category.
_COMMON_ROWS = 20  # A level with fewer is not worth a place in a further column.
_SAMPLE_ROWS = 2**16  # 256 rows a bin. Sorting more costs time and moves no edge far.


@dataclass(frozen=True, eq=False)
class Codebook:
    """How values become bytes. Each feature has a column of them, and further columns follow.

    Those are for categories with more levels than a byte holds. Each of their columns tells 254
    levels apart, the commonest first, and gives its last byte to all the others.
    """

    bins: Bins
    features: NDArray[np.int32]  # Of each column.
    level_starts: NDArray[np.int64]  # Where each column's levels lie in `level_codes`.
    level_codes: NDArray[np.uint8]

    def columns_for(self, n_features: int | None) -> int:
        """As large a share of the columns as this is of the features. None is all of them."""
        if n_features is None:
            return len(self.features)
        return -(-n_features * len(self.features) // len(self.bins.edges))

    def encode(self, X: Any, n_jobs: int | None = 1) -> "Coded":
        """The codes of a checked X. Partitions are encoded where they lie, so only codes travel."""
        if isinstance(X, Partitioned):
            return Coded(computed(X.map(self.encode).joined()).codes, self)
        if X.shape[1] != len(self.bins.edges):
            raise ValueError(
                f"X has {X.shape[1]} features, but the bins have {len(self.bins.edges)}"
            )
        codes, edges = np.empty((len(self.features), X.shape[0]), np.uint8), self.bins.edges
        edges, starts = edges.take(SEARCH_ORDER, axis=1), kernel_array(self.level_starts, np.int64)

        def fill(values: Any, first: int) -> None:
            tables = edges, starts[first:], self.level_codes
            encode_in_chunks(encode_bytes[X.dtype], values, tables, codes[first:], n_jobs)

        fill(X, 0)
        for column, feature in enumerate(self.features[len(edges) :], len(edges)):
            fill(X[:, feature : feature + 1], column)
        return Coded(codes, self)


@dataclass(frozen=True, eq=False)
class Coded:
    """A matrix of bytes, stored column by column. Code 0 is missing."""

    codes: NDArray[np.uint8]  # (columns, rows)
    book: Codebook

    @property
    def shape(self) -> tuple[int, int]:
        return self.codes.shape[1], self.codes.shape[0]

    def take_rows(self, rows: NDArray[np.intp] | slice) -> "Coded":
        codes = self.codes[:, rows] if isinstance(rows, slice) else self.codes.take(rows, axis=1)
        return Coded(codes, self.book)

    @staticmethod
    def join_rows(parts: Sequence["Coded"]) -> "Coded":
        return Coded(np.hstack([part.codes for part in parts]), parts[0].book)


@shared_in_searches
def code_features(
    X: Any,
    weights: Floats | None,
    max_bins: int,
    n_jobs: int | None,
    n_levels: NDArray[np.int64] | None,
) -> Coded:
    """The codes of a checked X, in a codebook that ignores rows of zero weight."""
    bins = find_bins(X, weights, max_bins, n_jobs, n_levels, _SAMPLE_ROWS)
    features = list(range(X.shape[1]))
    tables = [np.arange(1, n + 1) for n in bins.n_levels.tolist()]
    for feature in np.flatnonzero(bins.n_levels > MAX_BINS).tolist():
        levels = _column(X, feature, sample_positions(X.shape[0], weights))
        counts = np.bincount(levels[levels >= 0].astype(np.intp), minlength=len(tables[feature]))
        tables[feature], *further = _spread_over_columns(counts)
        features += [feature] * len(further)
        tables += further
    starts, codes = np.cumsum([0, *map(len, tables)]), np.concatenate(tables).astype(np.uint8)
    return Codebook(bins, np.array(features, np.int32), starts, codes).encode(X, n_jobs)


def _spread_over_columns(counts: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """For each column of a large category, the byte of every level, given the levels' rows."""
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    homes, places = np.divmod(ranks, MAX_BINS - 1)
    n_columns = min(homes[counts >= _COMMON_ROWS].max(initial=0) + 1, _MOST_COLUMNS)
    return [np.where(homes == column, places + 1, MAX_BINS) for column in range(n_columns)]


def _column(X: Any, feature: int, rows: NDArray[np.int64]) -> NDArray[Any]:
    only = itemgetter(np.s_[:, feature : feature + 1])
    if isinstance(X, Partitioned):
        return dense(computed(X.take_rows(rows).map(only).joined())).ravel()
    return dense(only(X)[rows]).ravel()
