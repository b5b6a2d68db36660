"""Predicts with many trees at once."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._engine.dataset import take_rows
from fastens._engine.runner import row_chunks
from fastens._engine.threads import raise_if_cancelled
from fastens._kernels.jit import kernel_array
from fastens._kernels.tree.predict import BATCH, PACKED, Forest, add_leaves, pack
from fastens.tree.bins import Binned
from fastens.tree.features import dense
from fastens.tree.structure import Tree

_EVERY_ROW = np.empty((0, 0), bool)
_CHUNK_CELLS = 2**21  # Of X, copied at once if it is not C-ordered.
_CHUNK_VISITS = 2**24  # Rows x trees in one kernel call.


class PackedTrees:
    """Trees in the layout that predicts fastest, which is built on first use and never pickled.

    `values` may replace each tree's leaf values, `features` gives the column of X for each of a
    tree's own (None is all), and `hard` gives each leaf's likeliest class a whole vote. X is a
    checked matrix or a `Binned` one. Methods use one thread, and any number may call them.
    """

    def __init__(
        self,
        trees: Sequence[Tree],
        values: Sequence[NDArray[np.float64]] | None = None,
        features: Sequence[NDArray[np.intp] | None] | None = None,
        hard: bool = False,
    ) -> None:
        self.trees, self._values, self._features, self._hard = trees, values, features, hard

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedTrees, (self.trees, self._values, self._features, self._hard)

    def sum(self, X: Any, wanted: NDArray[np.bool_] | None = None) -> NDArray[np.float64]:
        """Each row's leaf values, added in tree order. `wanted` (trees x rows) picks the terms."""
        return self._visit(X, self._forest, self._forest.values.shape[1], wanted)

    def nodes(self, X: Any) -> NDArray[np.intp]:
        """The node that each row reaches in each tree."""
        forest = self._forest._replace(values=np.empty((0, 0)))
        return self._visit(X, forest, len(self.trees), None).astype(np.intp)

    def apply(self, X: Any) -> NDArray[np.intp]:
        """The number of the leaf that each row reaches in each tree."""
        leaves = self.nodes(X)
        for column, tree in zip(leaves.T, self.trees, strict=True):
            column[:] = ~tree.links[column]
        return leaves

    def _visit(self, X: Any, forest: Forest, width: int, wanted: Any) -> NDArray[np.float64]:
        (n_rows, n_features), n_trees = X.shape, len(self.trees)
        out, work = np.zeros((n_rows, width)), np.empty((3, BATCH), np.uint32)
        block = BATCH * (1 + len(forest.nodes) // n_trees // BATCH)
        chunk_rows = max(1, min(_CHUNK_CELLS // n_features, _CHUNK_VISITS // n_trees))
        for rows in row_chunks(n_rows, chunk_rows):
            raise_if_cancelled()
            part = take_rows(X, rows)
            x = (part.decode() if isinstance(part, Binned) else dense(part)).ravel()
            marks = _EVERY_ROW if wanted is None else kernel_array(wanted[:, rows], bool)
            add_leaves[x.dtype](x, np.isnan(x.max()), forest, marks, block, work, out[rows])
        return out

    @cached_property
    def _forest(self) -> Forest:
        bounds = np.cumsum([0, *(len(tree.links) for tree in self.trees)])
        parts = [np.empty(bounds[-1], dtype) for dtype in (PACKED, bool, np.uint32)]
        first = self.trees[0]
        has_pure = self._values is None and len(first.n_classes) == 1
        tables = [np.eye(first.n_classes[0])] if has_pure else []
        n_pure = n_values = sum(map(len, tables))
        for index, tree in enumerate(self.trees):
            pure, table = self._leaf_table(index)
            columns = None if self._features is None else self._features[index]
            pack(
                tree.links.astype(np.int32),
                (tree.features if columns is None else columns[tree.features]).astype(np.int32),
                kernel_array(tree.thresholds, np.float64),
                tree.missing_left,
                np.where(pure < 0, np.cumsum(pure < 0) + (n_values - 1), pure),
                *(part[bounds[index] : bounds[index + 1]] for part in parts),
            )
            tables.append(table)
            n_values += len(table)
        nodes, missing_right, value_rows = parts
        values = kernel_array(np.concatenate(tables), np.float64)
        return Forest(bounds[:-1], nodes, missing_right, value_rows, values, n_pure)

    def _leaf_table(self, index: int) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """A tree's `pure` and the values of its other leaves."""
        tree = self.trees[index]
        if self._values is not None:
            return np.full(tree.n_leaves, -1), self._values[index]
        values = tree.mixed_values()
        if self._hard:
            outputs = np.split(values, np.cumsum(tree.n_classes)[:-1], axis=1)
            votes = [s.argmax(axis=1)[:, None] == np.arange(s.shape[1]) for s in outputs]
            values = np.hstack(votes, dtype=np.float64)
        return tree.pure, values
