"""Trees, what their leaves add, and a base value: all that forests and boosters predict with."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._engine.runner import map_row_chunks
from fastens._threads.forks import cached_property
from fastens._threads.pool import thread_count
from fastens.tree.bins import Binned, Bins
from fastens.tree.packed import PackedTrees, Payout
from fastens.tree.replay import MAX_SPLITS, MIN_ROWS, Replay
from fastens.tree.structure import Tree

_THREAD_VISITS = 2**17  # Rows x trees that pay for starting a thread.
_MAX_CHUNK_ROWS = 2**17
_FEW_ROWS = 4
_TREES_A_PASS = 16  # Staged predictions read X once for this many trees.


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """Predicts `base` plus what each tree's leaf adds, in tree order, for each row.

    X is a checked matrix, or a `Binned` one in the bins that the trees were grown in. Any number
    of threads may predict at once. The fast layout is built on first use and is never pickled.

    Attributes
    ----------
    trees : sequence of Tree
        There may be none, if `base` is given.
    values : sequence of ndarray, optional
        For each tree, what its leaves add in place of their own means or class shares: leaves x
        columns, or one number a leaf if `columns` is given.
    columns : sequence of int or ndarray, optional
        For each tree, or each of its leaves, the one column that it adds to. It needs `base`.
        Without `values`, each leaf adds one.
    base : ndarray, optional
        What each column starts from. Zeros by default.
    features : sequence of ndarray or None, optional
        For each tree, the column of X that each of its features is. None means the same column.
    averages : bool
        Whether `predict` divides by the number of trees.
    """

    trees: Sequence[Tree]
    values: Sequence[NDArray[np.float64]] | None = None
    columns: Sequence[int | NDArray[np.intp]] | None = None
    base: NDArray[np.float64] | None = None
    features: Sequence[NDArray[np.intp] | None] | None = None
    averages: bool = False

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @classmethod
    def of_votes(
        cls, trees: Sequence[Tree], features: Sequence[NDArray[np.intp] | None] | None = None
    ) -> "TreeEnsemble":
        """The shares of hard votes: each leaf gives one to its likeliest class of each output."""
        n_classes = trees[0].n_classes
        starts, base = np.cumsum((0, *n_classes[:-1])), np.zeros(sum(n_classes))
        votes = [tree.likeliest() + starts for tree in trees]
        if len(n_classes) == 1:
            return cls(trees, None, [v[:, 0] for v in votes], base, features, averages=True)
        values = [np.zeros((len(v), len(base))) for v in votes]
        for rows, columns in zip(values, votes, strict=True):
            np.put_along_axis(rows, columns, 1.0, axis=1)
        return cls(trees, values, None, base, features, averages=True)

    @cached_property
    def width(self) -> int:
        """The number of columns that are predicted."""
        if self.base is not None:
            return len(self.base)
        return int((self.trees[0].values if self.values is None else self.values[0]).shape[1])

    @cached_property
    def _start(self) -> NDArray[np.float64]:
        return np.zeros(self.width) + (0.0 if self.base is None else self.base)

    def split_features(self, index: int) -> NDArray[np.int32]:
        """The column of X that each split of one tree reads."""
        own = self.trees[index].features
        columns = None if self.features is None else self.features[index]
        return (own if columns is None else columns[own]).astype(np.int32)

    def leaf_values(self, index: int) -> NDArray[np.float64]:
        """What each leaf of one tree adds, as leaves x columns, before any averaging."""
        columns, amounts, rows = self._payout(index)
        values, single = np.zeros((len(columns), self.width)), columns >= 0
        values[single, columns[single]] = 1.0 if amounts is None else amounts[single]
        values[~single] = rows
        return values

    def predict(self, X: Any, n_jobs: int | None = 1) -> NDArray[np.float64]:
        """Rows x columns. No row's result depends on the other rows or on `n_jobs`."""
        is_few = type(X) is np.ndarray and len(X) <= _FEW_ROWS
        if is_few and self.trees and self._for_values.can_predict_few:
            divisor = len(self.trees) if self.averages else 1
            return self._for_values.predict_few(X, self._start, divisor)
        return self._in_chunks(self._predict, X, n_jobs)

    def sum(self, X: Any, wanted: NDArray[np.bool_] | None = None) -> NDArray[np.float64]:
        """The prediction before any averaging. `wanted` (trees x rows) picks each row's trees."""
        out = np.zeros((X.shape[0], self.width))
        if self.base is not None:
            out += self.base
        if wanted is not None and wanted.shape != (len(self.trees), len(out)):
            raise ValueError(f"wanted must be trees x rows, got shape {wanted.shape}")
        many = len(out) >= MIN_ROWS and wanted is None and not isinstance(X, Binned)
        if self.trees and many and self._replay and X.shape[1] >= self._replay.n_features:
            self._replay.add(X, out)
        elif self.trees:
            self._packed_for(X).add(X, out, wanted)
        return out

    def staged(self, X: Any, trees_a_stage: int = 1) -> Iterator[NDArray[np.float64]]:
        """Yield `sum` after every so many trees, each time in a new array."""
        out = np.tile(self._start, (X.shape[0], 1))
        for index, leaves in enumerate(self.each_leaves(X)):
            if self.columns is None:
                out += self.leaf_values(index)[leaves]
            else:
                columns, amounts, _ = self._payout(index)
                out[np.arange(len(out)), columns[leaves]] += (
                    1.0 if amounts is None else amounts[leaves]
                )
            if (index + 1) % trees_a_stage == 0:
                yield out.copy()

    def each_leaves(self, X: Any) -> Iterator[NDArray[np.intp]]:
        """Yield each tree's column of `apply`, without holding them all."""
        for first in range(0, len(self.trees), _TREES_A_PASS):
            some = range(first, min(first + _TREES_A_PASS, len(self.trees)))
            for index, nodes in zip(some, self._packed_for(X).nodes(X, some).T, strict=True):
                yield ~self.trees[index].links.astype(np.intp)[nodes]

    def nodes(self, X: Any, n_jobs: int | None = 1) -> NDArray[np.intp]:
        """The node that each row reaches in each tree."""
        trees = range(len(self.trees))
        return self._in_chunks(lambda rows: self._packed_for(rows).nodes(rows, trees), X, n_jobs)

    def apply(self, X: Any, n_jobs: int | None = 1) -> NDArray[np.intp]:
        """The number of the leaf that each row reaches in each tree."""
        leaves = self.nodes(X, n_jobs)
        for column, tree in zip(leaves.T, self.trees, strict=True):
            column[:] = ~tree.links[column]
        return leaves

    def each_value(self, X: Any) -> NDArray[np.float64]:
        """What each tree adds to each row's first column, as rows x trees."""
        values, roots = self._first_values
        return values.take(self.nodes(X) + roots)

    @cached_property
    def _first_values(self) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """What each leaf node of every tree adds to the first column, and where the trees start."""
        by_node = [
            self.leaf_values(index)[~np.minimum(tree.links, -1), 0]
            for index, tree in enumerate(self.trees)
        ]
        return np.concatenate(by_node), np.cumsum([0, *map(len, by_node[:-1])])

    def _predict(self, X: Any) -> NDArray[np.float64]:
        sums = self.sum(X)
        if self.averages:
            sums /= len(self.trees)
        return sums

    def _in_chunks(
        self, function: Callable[[Any], NDArray[Any]], X: Any, n_jobs: int | None
    ) -> NDArray[Any]:
        """Chunks are large, so that each tree is read seldom."""
        n_rows, least_rows = X.shape[0], _THREAD_VISITS // max(len(self.trees), 1)
        if n_rows <= least_rows:
            return function(X)
        threads = thread_count(n_jobs)
        n_chunks = threads * -(-n_rows // (threads * _MAX_CHUNK_ROWS))
        chunk_rows = max(-(-n_rows // n_chunks), least_rows)
        return map_row_chunks(function, X, n_jobs, chunk_rows, light=True)

    def _payout(self, index: int) -> Payout:
        tree = self.trees[index]
        values = None if self.values is None else self.values[index]
        if self.columns is not None:
            columns = np.broadcast_to(self.columns[index], tree.n_leaves)
            return Payout(columns, values, np.empty((0, self.width)))
        if values is not None:
            return Payout(np.full(tree.n_leaves, -1), None, values)
        return Payout(tree.pure, None, tree.mixed_values())

    def _packed_for(self, X: Any) -> PackedTrees:
        if not isinstance(X, Binned):
            return self._for_values
        token, packed = vars(self).get("_for_codes", (None, None))
        if packed is None or token != X.bins.token:
            packed = self._pack(X.bins)
            vars(self)["_for_codes"] = X.bins.token, packed
        return packed

    @cached_property
    def _for_values(self) -> PackedTrees:
        return self._pack(None)

    @cached_property
    def _replay(self) -> Replay | None:
        if max(len(tree.features) for tree in self.trees) > MAX_SPLITS:
            return None
        n_steps = self._for_values.n_steps  # Packing refuses trees that are inconsistent.
        indices = range(len(self.trees))
        features = np.concatenate([self.split_features(index) for index in indices])
        return Replay.of(self.trees, features, [*map(self._payout, indices)], n_steps)

    def _pack(self, bins: Bins | None) -> PackedTrees:
        indices = range(len(self.trees))
        features = [self.split_features(index) for index in indices]
        return PackedTrees(self.trees, features, [*map(self._payout, indices)], self.width, bins)
