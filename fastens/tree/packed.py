"""Predicts with many trees at once."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._data.dataset import take_rows
from fastens._engine.runner import row_chunks
from fastens._kernels.jit import kernel_array, on_cache_lines
from fastens._kernels.tree.lanes import has_avx512
from fastens._kernels.tree.pack import HEAD, MAX_TOPS, TOP, TOP_LEVELS, TOP_SLOTS, Forest, pack
from fastens._kernels.tree.predict import BATCH, WORK_SHAPE, add_leaves
from fastens._threads.pool import raise_if_cancelled
from fastens.tree.bins import Binned
from fastens.tree.features import dense
from fastens.tree.structure import Tree

_EVERY_ROW = np.empty((0, 0), bool)
_CHUNK_CELLS = 2**22  # Of X, copied at once if it is not C-ordered.
_CHUNK_VISITS = 2**25  # Rows x trees between two looks for Ctrl-C.
_CACHE_BYTES = 2**20  # Trees that stay in cache together while the rows stream past.
_LINKS = 2**32  # Values that the low half of a packed node can take.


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

    def mean(self, X: Any) -> NDArray[np.float64]:
        """Each row's mean leaf values."""
        sums = self.sum(X)
        sums /= len(self.trees)
        return sums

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
        n_bytes = forest.nodes.nbytes + forest.value_rows.nbytes + forest.values.nbytes
        n_groups = min(n_bytes // _CACHE_BYTES + 1, n_trees) if n_rows > BATCH else 1
        groups = row_chunks(n_trees, -(-n_trees // n_groups))
        transposes = wanted is None and n_rows >= 32 and n_features < 5 * groups[0].stop
        empty = on_cache_lines if transposes else np.empty  # Only the tops load whole lines.
        out, work = np.zeros((n_rows, width)), empty(WORK_SHAPE, np.uint32)
        chunk_rows = max(1, min(_CHUNK_CELLS // n_features, _CHUNK_VISITS // n_trees))
        for rows in row_chunks(n_rows, chunk_rows):
            raise_if_cancelled()
            part = take_rows(X, rows)
            part = part.decode() if isinstance(part, Binned) else dense(part)
            marks = _EVERY_ROW if wanted is None else kernel_array(wanted[:, rows], bool)
            columns = empty((n_features * transposes, WORK_SHAPE[1]), part.dtype)
            x = (columns if transposes else part).ravel()
            for trees in groups:
                add_leaves[x.dtype](
                    part, x, forest, trees.start, trees.stop, marks, columns, work, out[rows]
                )
        return out

    @cached_property
    def _forest(self) -> Forest:
        sizes = [len(tree.links) for tree in self.trees]
        features = [
            tree.features if columns is None else columns[tree.features]
            for tree, columns in zip(self.trees, self._features or repeat(None), strict=False)
        ]
        bits = int(np.concatenate(features).max(initial=0)).bit_length() + 1
        lefts = np.empty(0 if max(sizes) << bits <= _LINKS else sum(sizes), np.uint32)
        pures, tables = zip(*map(self._leaf_table, range(len(self.trees))), strict=True)
        # Leaves of one class share a row, or fully grown trees would need one each.
        n_pure = n_values = max(int(pure.max()) for pure in pures) + 1
        values = np.concatenate([np.eye(n_pure, tables[0].shape[1]), *tables])
        by_node = (np.empty(sum(sizes), dtype) for dtype in (np.uint64, float, np.uint32))
        # Testing all 56 splits of levels four to six beats three steps only with wide vectors.
        levels, most_tops = (2 * TOP_LEVELS, MAX_TOPS) if has_avx512() else (TOP_LEVELS, 1)
        n_tops = min(max(sizes) // 2, most_tops)  # Each has a split of its own.
        by_tree = np.empty(len(sizes), HEAD), np.zeros((len(sizes), n_tops, TOP_SLOTS), TOP)
        roots = [0, *accumulate(sizes)]
        forest = Forest._make(
            [*by_tree, *by_node, lefts, kernel_array(values, float), n_pure, bits, levels]
        )
        for index, (tree, pure) in enumerate(zip(self.trees, pures, strict=True)):
            pack(
                tree.links.astype(np.int32),
                features[index].astype(np.int32),
                kernel_array(tree.thresholds, np.float64),
                tree.missing_left,
                tree.n_rows.astype(np.int64),
                np.where(pure < 0, np.cumsum(pure < 0) + (n_values - 1), pure),
                forest,
                index,
                roots[index],
            )
            n_values += len(tables[index])
        return forest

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
