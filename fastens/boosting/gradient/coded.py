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

_SAMPLE_ROWS = 2**16  # 256 rows a bin. Sorting more costs time and moves no edge far.


@dataclass(frozen=True, eq=False)
class Codebook:
    """How values become bytes. Past 254 levels, a category's rarest ones share the last byte."""

    bins: Bins
    level_starts: NDArray[np.int64]  # Where each feature's levels lie in `level_codes`.
    level_codes: NDArray[np.uint8]

    def encode(self, X: Any, n_jobs: int | None = 1) -> "Coded":
        """The codes of a checked X. Partitions are encoded where they lie, so only codes travel."""
        if isinstance(X, Partitioned):
            return Coded(computed(X.map(self.encode).joined()).codes, self)
        if X.shape[1] != len(self.bins.edges):
            raise ValueError(
                f"X has {X.shape[1]} features, but the bins have {len(self.bins.edges)}"
            )
        codes, edges = np.empty(X.shape[::-1], np.uint8), self.bins.edges.take(SEARCH_ORDER, axis=1)
        tables = edges, kernel_array(self.level_starts, np.int64), self.level_codes
        encode_in_chunks(encode_bytes[X.dtype], X, tables, codes, n_jobs)
        return Coded(codes, self)


@dataclass(frozen=True, eq=False)
class Coded:
    """A matrix of bytes, stored feature by feature. Code 0 is missing."""

    codes: NDArray[np.uint8]  # (features, rows)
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
    starts = np.r_[0, bins.n_levels.cumsum()]
    codes = np.arange(1, starts[-1] + 1) - starts[:-1].repeat(bins.n_levels)
    for feature in np.flatnonzero(bins.n_levels > MAX_BINS).tolist():
        levels = _column(X, feature, sample_positions(X.shape[0], weights))
        own = codes[starts[feature] : starts[feature + 1]]
        counts = np.bincount(levels[levels >= 0].astype(np.intp), minlength=len(own))
        own[np.argsort(-counts, kind="stable")] = np.minimum(np.arange(len(own)) + 1, MAX_BINS)
    return Codebook(bins, starts, codes.astype(np.uint8)).encode(X, n_jobs)


def _column(X: Any, feature: int, rows: NDArray[np.int64]) -> NDArray[Any]:
    only = itemgetter(np.s_[:, feature : feature + 1])
    if isinstance(X, Partitioned):
        return dense(computed(X.take_rows(rows).map(only).joined())).ravel()
    return dense(only(X)[rows]).ravel()
