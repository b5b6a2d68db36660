"""Collects the trees that the kernels grow, and turns them into a `TreeEnsemble`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastens._kernels.gradient.state import COUNT, VALUE, WEIGHT, Trees
from fastens.boosting.gradient.coded import Codebook
from fastens.boosting.losses import Floats
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.structure import Tree


class _Batch(NamedTuple):
    """Some trees' arrays, each end to end."""

    n_splits: NDArray[np.int64]
    splits: NDArray[np.void]
    links: NDArray[np.int32]
    leaves: Floats


def _used(table: NDArray[Any], sizes: NDArray[np.int64]) -> NDArray[Any]:
    """The first `sizes[i]` entries of each row i, end to end."""
    return table[: len(sizes)][np.arange(table.shape[1]) < sizes[:, None]]


class Grown:
    """The trees so far. Those of a fold never need to become `Tree`s."""

    def __init__(self, book: Codebook, n_outputs: int) -> None:
        self._book, self._n_outputs = book, n_outputs
        self._batches: list[_Batch] = []

    def add(self, trees: Trees, n_rounds: int) -> None:
        """Keep the first rounds of the kernels' buffers."""
        n_splits = trees.n_splits[: n_rounds * self._n_outputs].copy()
        self._batches.append(
            _Batch(
                n_splits,
                splits=_used(trees.splits, n_splits),
                links=_used(trees.links, 2 * n_splits + 1),
                leaves=_used(trees.leaves, n_splits + 1),
            )
        )

    def gains(self) -> Floats:
        """Every split's fall in loss, tree after tree, up to a common factor."""
        return np.concatenate([batch.splits["gain"] for batch in self._batches])

    def ensemble(self, base: Floats, shrinkage: float = 1.0) -> TreeEnsemble:
        """The trees in order: a round has one for each output. `shrinkage` scales their values."""
        trees = [tree for batch in self._batches for tree in self._trees(batch, shrinkage)]
        if self._n_outputs == 1:
            return TreeEnsemble(trees, base=base)
        columns = [number % self._n_outputs for number in range(len(trees))]
        return TreeEnsemble(trees, [tree.values[:, 0] for tree in trees], columns, base)

    def _trees(self, batch: _Batch, shrinkage: float) -> Iterator[Tree]:
        bins, splits, leaves = self._book.bins, batch.splits, batch.leaves
        features, categorical = self._book.features[splits["feature"]], splits["categorical"]
        thresholds = bins.edges[features, np.where(categorical, 0, splits["threshold"])]
        thresholds[categorical] = np.nan
        missing_left, blurred = splits["missing_left"].copy(), bins.needs_float64[features]
        n_rows, weights = leaves[:, COUNT].astype(np.int32), leaves[:, WEIGHT].copy()
        values = shrinkage * leaves[:, [VALUE]]
        pure, variances = np.full(len(leaves), -1, np.int8), np.zeros(len(leaves))
        level_counts, levels = self._left_levels(splits)
        level_starts, first = [0, *level_counts.cumsum().tolist()], 0
        for number, size in enumerate(batch.n_splits.tolist()):
            own = slice(first, first + size)
            ends = slice(first + number, first + number + size + 1)
            yield Tree(
                batch.links[2 * first + number : 2 * (first + size) + number + 1],
                *(features[own], thresholds[own], missing_left[own]),
                *(n_rows[ends], weights[ends], pure[ends], values[ends], variances[ends]),
                needs_float64=bool(blurred[own].any()),
                level_counts=level_counts[own][categorical[own]],
                levels=levels[level_starts[own.start] : level_starts[own.stop]],
            )
            first += size

    def _left_levels(
        self, splits: NDArray[np.void]
    ) -> tuple[NDArray[np.uint16], NDArray[np.uint16]]:
        """How many levels each split sends left, none if it is numeric, and all those levels."""
        book, columns = self._book, splits["feature"]
        n_levels = np.diff(book.level_starts)[columns]
        owners = np.arange(len(splits)).repeat(n_levels)
        levels = np.arange(len(owners)) - (n_levels.cumsum() - n_levels)[owners]
        codes = book.level_codes[book.level_starts[columns][owners] + levels]
        left = (splits["levels"][owners, codes >> 3] >> (codes & 7) & 1).astype(bool)
        counts = np.bincount(owners[left], minlength=len(splits))
        return counts.astype(np.uint16), levels[left].astype(np.uint16)
