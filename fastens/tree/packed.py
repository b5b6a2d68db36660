"""Trees in the layout that predicts fastest, and the calls that send rows through them."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastens._data.dataset import take_rows
from fastens._engine.runner import row_chunks
from fastens._kernels.jit import kernel_array, on_cache_lines
from fastens._kernels.tree import predict
from fastens._kernels.tree.codes import encode_thresholds
from fastens._kernels.tree.pack import HEAD, TOP, TOP_SLOTS, Forest, Payouts, Splits, pack
from fastens._kernels.tree.predict import BATCH, WORK_SHAPE
from fastens._kernels.tree.predict_row import predict_rows
from fastens._kernels.tree.predict_vectors import ROW_LANES, STEP_ROWS
from fastens._threads.pool import raise_if_cancelled
from fastens.tree.bins import Binned, Bins
from fastens.tree.features import dense
from fastens.tree.level_sets import join_sets
from fastens.tree.structure import Tree

_EVERY_ROW = np.empty((0, 0), bool)
_NO_PAYOUTS = Payouts(columns=np.empty(0, np.uint32), amounts=np.empty(0), rows=np.empty((0, 0)))
_CHUNK_CELLS = 2**22  # Of X, copied at once if it is not C-ordered.
_CHUNK_VISITS = 2**25  # Rows x trees between two looks for Ctrl-C.
_CACHE_BYTES = 2**20  # Trees that stay in cache together while the rows stream past.
_LINKS = 2**32  # Values that the low half of a packed node can take.


class Payout(NamedTuple):
    """What one tree's leaves add."""

    columns: NDArray[Any]  # By leaf: the one column that it adds to, or -1 if it adds a row.
    amounts: NDArray[np.float64] | None  # By leaf: what it adds to that column. None is all ones.
    rows: NDArray[np.float64]  # One for each leaf that adds a row.


class PackedTrees:
    """A checked copy of some trees, so that no later change to them can reach a kernel.

    `features` holds the column of X that each split of each tree reads. With `bins`, it predicts
    from their codes and not from values. Any number of threads may use it at once.
    """

    def __init__(
        self,
        trees: Sequence[Tree],
        features: Sequence[NDArray[np.int32]],
        payouts: Sequence[Payout],
        width: int,
        bins: Bins | None = None,
    ) -> None:
        used = np.concatenate(features)
        if used.min(initial=0) < 0:
            raise ValueError("a tree's features are inconsistent")
        self._n_features = int(used.max(initial=0)) + 1
        if bins is not None:
            self._check_width(len(bins.edges))
        sizes = [len(tree.links) for tree in trees]
        self.can_predict_few = sum(sizes) <= _LINKS  # That numbers all the nodes in 32 bits.
        self._roots = np.array([0, *accumulate(sizes[:-1])])
        self._payouts, entries = _join_payouts(payouts, width)
        self._sets, set_starts = join_sets(trees)
        self._forest = _empty_forest(sizes, (self._n_features - 1).bit_length() + 1, bins is None)
        for index, tree in enumerate(trees):
            links, depths = tree.checked_links()
            splits = _splits(tree, links, features[index], entries[index], set_starts[index], bins)
            pack(splits, depths, self._forest, index, self._roots[index])
        forest, paid = self._forest, self._payouts
        # A few rows step in vectors only if there are no sets. Few trees pass the usual depth.
        n_steps = min(int(forest.heads["mean_depth"].mean()) + 3, forest.heads["depth"].max())
        self._flat = (
            0 if len(self._sets) else int(n_steps),
            *(self._roots, forest.nodes, forest.exact, forest.lefts, self._sets, forest.bits),
            *(forest.entries, paid.columns, paid.amounts, paid.rows),
        )

    @property
    def n_steps(self) -> int:
        """The steps that a usual row takes in all. Among categories, a step counts twice."""
        return int(self._forest.heads["mean_depth"].sum()) * (2 if len(self._sets) else 1)

    def add(self, X: Any, out: NDArray[np.float64], wanted: NDArray[np.bool_] | None) -> None:
        """Add to `out` what each row's leaves pay. `wanted` (trees x rows) picks the terms."""
        self._check_width(X.shape[1])
        self._visit(X, self._payouts, range(len(self._roots)), wanted, out)

    def predict_few(
        self, X: NDArray[Any], base: NDArray[np.float64], divisor: int
    ) -> NDArray[np.float64]:
        """What `add` gives from `base`, over `divisor`, with less overhead for a few rows."""
        self._check_width(X.shape[1])
        out = np.empty((len(X), len(base)))
        work = np.zeros((STEP_ROWS, len(self._roots) + ROW_LANES), np.uint32)
        predict_rows[X.dtype](kernel_array(X, X.dtype), base, divisor, *self._flat, work, out)
        return out

    def nodes(self, X: Any, trees: range) -> NDArray[np.intp]:
        """The node that each row reaches in each of these trees."""
        self._check_width(X.shape[1])
        out = np.empty((X.shape[0], len(trees)))
        self._visit(X, _NO_PAYOUTS, trees, None, out)
        return out.astype(np.intp)

    def _check_width(self, n_features: int) -> None:
        if n_features < self._n_features:
            raise ValueError(
                f"X has {n_features} features, but a tree reads column {self._n_features - 1}"
            )

    def _visit(
        self, X: Any, payouts: Payouts, trees: range, wanted: Any, out: NDArray[np.float64]
    ) -> None:
        (n_rows, n_features), forest = X.shape, self._forest
        n_bytes = forest.nodes.nbytes + forest.entries.nbytes + payouts.rows.nbytes
        in_groups = n_rows > BATCH and payouts is not _NO_PAYOUTS
        group = -(-len(trees) // (n_bytes // _CACHE_BYTES + 1)) if in_groups else len(trees)
        transposes = len(forest.tops) > 0 and wanted is None
        transposes = transposes and n_rows >= 32 and n_features < 5 * group
        work = on_cache_lines(WORK_SHAPE, np.uint32)
        chunk_rows = max(1, min(_CHUNK_CELLS // n_features, _CHUNK_VISITS // len(trees)))
        for rows in row_chunks(n_rows, chunk_rows):
            raise_if_cancelled()
            kernel, values, sets, columns = self._route(take_rows(X, rows), transposes)
            marks = _EVERY_ROW if wanted is None else kernel_array(wanted[:, rows], bool)
            for first in trees[::group]:
                some = first, min(first + group, trees.stop)
                kernel(*values, forest, payouts, some, marks, sets, columns, work, out[rows])

    def _route(self, X: Any, transposes: bool) -> tuple[Any, tuple[Any, ...], Any, Any]:
        """The kernel for a chunk of X, its first three arguments, and its sets and columns."""
        sets = self._sets if len(self._sets) else None
        if isinstance(X, Binned):
            codes = kernel_array(X.codes, np.uint16)
            values = codes.T, codes.ravel(), (1, codes.shape[1])
            return predict.add_leaves_from_codes[sets is not None], values, sets, None
        X = dense(X)
        kernel = (predict.add_leaves if sets is None else predict.add_leaves_with_sets)[X.dtype]
        if transposes:
            columns = on_cache_lines((X.shape[1], WORK_SHAPE[1]), X.dtype)
            return kernel, (X, columns.ravel(), (1, WORK_SHAPE[1])), sets, columns
        return kernel, (X, X.ravel(), (X.shape[1], 1)), sets, np.empty((0, 0), X.dtype)


def _empty_forest(sizes: list[int], bits: int, has_tops: bool) -> Forest:
    return Forest(
        heads=np.empty(len(sizes), HEAD),
        tops=np.zeros((len(sizes) * has_tops, TOP_SLOTS), TOP),
        nodes=np.empty(sum(sizes), np.uint64),
        exact=np.empty(sum(sizes)),
        entries=np.zeros(sum(sizes), np.uint32),
        lefts=np.empty(0 if max(sizes) << bits <= _LINKS else sum(sizes), np.uint32),
        bits=bits,
    )


def _splits(
    tree: Tree,
    links: NDArray[np.int32],
    features: NDArray[np.int32],
    entries: NDArray[np.int64],
    set_starts: NDArray[np.int64],
    bins: Bins | None,
) -> Splits:
    exact, n_splits = tree.thresholds.astype(np.float64), len(links) // 2
    by_split = features.shape, exact.shape, tree.missing_left.shape
    if {*by_split} != {(n_splits,)} or {entries.shape, tree.n_rows.shape} != {(n_splits + 1,)}:
        raise ValueError("the lengths of a tree's arrays are inconsistent")
    if np.count_nonzero(np.isnan(exact)) != len(set_starts):
        raise ValueError("a tree's levels and thresholds are inconsistent")
    if bins is not None:
        encode_thresholds(bins.ruler, features, exact)
    with np.errstate(over="ignore"):
        rounded = exact.astype(np.float32)
    exact[np.isnan(exact)] = set_starts
    return Splits(
        links=links,
        features=features,
        rounded=rounded,
        exact=exact,
        missing_left=tree.missing_left.astype(bool),
        n_rows=tree.n_rows.astype(np.int64),
        entries=entries,
    )


def _join_payouts(payouts: Sequence[Payout], width: int) -> tuple[Payouts, list[NDArray[np.int64]]]:
    """All the trees' payouts, and each leaf's entry among them.

    Leaves that add a one to the same column share an entry, or grown trees would need one a leaf.
    """
    columns = np.concatenate([payout.columns for payout in payouts], dtype=np.int64)
    rows = np.concatenate([payout.rows for payout in payouts], dtype=np.float64)
    adds_row = columns < 0
    if columns.max() >= width or rows.shape != (np.count_nonzero(adds_row), width):
        raise ValueError(f"the leaves of every tree must have values for {width} columns")
    stops = list(accumulate(len(payout.columns) for payout in payouts))
    if payouts[0].amounts is None:
        entries, columns = columns, np.arange(width)
        amounts = np.ones(width)
    else:
        entries = np.arange(len(columns))
        given: list[Any] = [payout.amounts for payout in payouts]
        amounts = np.concatenate(given, dtype=np.float64)
        columns, amounts = np.maximum(columns, 0), amounts.reshape(len(columns))
    entries[adds_row] = np.arange(len(columns), len(columns) + len(rows))
    if width <= 2:  # A whole row is then added as fast as one amount, and without a branch.
        singles = np.where(columns[:, None] == np.arange(width), amounts[:, None], 0.0)
        rows, columns, amounts = np.concatenate([singles, rows]), columns[:0], amounts[:0]
    joined = Payouts(
        columns=columns.astype(np.uint32), amounts=amounts, rows=kernel_array(rows, float)
    )
    return joined, np.split(entries, stops[:-1])
