"""Predicts many rows with many small trees, by making every split on all the rows at once.

Boosted trees are deep and lopsided, so following each row down them is slow. But they share few
thresholds, so a value's place among those fits a byte, and 32 bytes are compared at a time.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._engine.runner import row_chunks
from fastens._kernels.gradient.bytes import SEARCH_ORDER, encode_bytes
from fastens._kernels.gradient.leaves import LOCATED_ROWS
from fastens._kernels.gradient.replay import add_replayed
from fastens._kernels.gradient.state import BYTE_BLOCK, N_CODES, SPLIT, Trees
from fastens._threads.pool import raise_if_cancelled
from fastens.tree.features import dense
from fastens.tree.packed import Payout
from fastens.tree.structure import Tree

MIN_ROWS = 256
MAX_SPLITS = 127  # Of a tree. With more, following the rows is as fast.
_MAX_PADDED_SPLITS = 2**20
# For one row, in units of a step down a tree: encoding a feature, and replaying a split.
_FEATURE_COST, _SPLIT_COST = 8, 0.05
_N_LEVELS = 2**16


class Replay:
    """Trees that each add one number to one column, with their splits in terms of bytes."""

    def __init__(
        self, trees: Sequence[Tree], features: NDArray[np.int32], payouts: Sequence[Payout]
    ) -> None:
        self._used, positions = np.unique(features, return_inverse=True)
        self.n_features = int(self._used[-1]) + 1
        splits = np.zeros(len(features), SPLIT)
        splits["feature"] = positions
        splits["missing_left"] = np.concatenate([tree.missing_left for tree in trees])
        thresholds = np.concatenate([tree.thresholds for tree in trees], dtype=np.float64)
        self._fits_bytes = self._rank_thresholds(splits, thresholds) and self._rank_levels(
            splits, trees
        )
        self._columns = np.array([max(payout.columns[0], 0) for payout in payouts], np.int64)
        self._trees = _lay_out(trees, splits, payouts)

    @classmethod
    def of(
        cls,
        trees: Sequence[Tree],
        features: NDArray[np.int32],
        payouts: Sequence[Payout],
        n_steps: int,
    ) -> "Replay | None":
        """For small trees that `PackedTrees` has accepted, and would follow in `n_steps` a row.

        None where it cannot serve, or would be slower.
        """
        most = max(len(tree.features) for tree in trees)
        cost = _FEATURE_COST * len(np.unique(features)) + _SPLIT_COST * len(features)
        fits = most * len(trees) <= _MAX_PADDED_SPLITS and all(map(_is_single, payouts))
        if not (fits and cost < n_steps):
            return None
        replay = cls(trees, features, payouts)
        return replay if replay._fits_bytes else None

    def add(self, X: Any, out: NDArray[np.float64]) -> None:
        """Add to `out` what each row's leaves pay. X must have at least `n_features`."""
        room = np.empty(LOCATED_ROWS, np.uint16), np.empty(BYTE_BLOCK, np.uint8)
        for rows in row_chunks(len(out), LOCATED_ROWS):
            raise_if_cancelled()
            part = dense(X[rows] if len(self._used) == X.shape[1] else X[rows][:, self._used])
            codes, sums = np.empty(part.shape[::-1], np.uint8), out[rows].T.copy()
            encode_bytes[part.dtype](part, self._edges, self._starts, self._level_codes, codes)
            add_replayed(self._trees, self._columns, codes, *room, sums)
            out[rows] = sums.T

    def _rank_thresholds(self, splits: NDArray[np.void], thresholds: NDArray[np.float64]) -> bool:
        """Make each feature's distinct thresholds its edges, unless there are too many."""
        splits["categorical"] = np.isnan(thresholds)
        edges = np.full((len(self._used), N_CODES), np.inf)
        edges[:, 0] = -np.inf
        for feature, own in _by_feature(splits, ~splits["categorical"]):
            distinct = np.unique(thresholds[own][thresholds[own] < np.inf])
            if len(distinct) > N_CODES - 2 or -np.inf in distinct:
                return False
            edges[feature, 1 : len(distinct) + 1] = distinct
            splits["threshold"][own] = np.searchsorted(distinct, thresholds[own]) + 1
        self._edges = edges.take(SEARCH_ORDER, axis=1)
        return True

    def _rank_levels(self, splits: NDArray[np.void], trees: Sequence[Tree]) -> bool:
        """Give a byte to each level that some split lists, and the last byte to all the others."""
        categorical, features = splits["categorical"], splits["feature"]
        owners = np.flatnonzero(categorical).repeat(np.concatenate([t.level_counts for t in trees]))
        levels = np.concatenate([tree.levels for tree in trees], dtype=np.int64)
        n_levels = np.zeros(len(self._used), np.int64)
        n_levels[features[categorical]] = _N_LEVELS
        self._starts = np.r_[0, n_levels.cumsum()]
        self._level_codes = np.full(self._starts[-1], N_CODES - 1, np.uint8)
        lefts = np.zeros((np.count_nonzero(categorical), N_CODES), bool)
        lefts[:, 0] = splits["missing_left"][categorical]
        for feature in np.flatnonzero(n_levels):
            own = features[owners] == feature
            listed, ranks = np.unique(levels[own], return_inverse=True)
            if len(listed) > N_CODES - 2 or feature in features[~categorical]:
                return False
            self._level_codes[self._starts[feature] + listed] = np.arange(1, len(listed) + 1)
            lefts[categorical.cumsum()[owners[own]] - 1, ranks + 1] = True
        splits["levels"][categorical] = np.packbits(lefts, axis=1, bitorder="little")
        return True


def _is_single(payout: Payout) -> bool:
    """Whether all of a tree's leaves add one number each, and to the same column."""
    alike = (payout.columns == payout.columns[0]).all()
    return bool(alike and (payout.columns[0] >= 0 or payout.rows.shape[1] == 1))


def _by_feature(splits: NDArray[np.void], wanted: NDArray[np.bool_]) -> list[tuple[int, Any]]:
    """Each feature, with the positions of its wanted splits."""
    order = np.flatnonzero(wanted)[np.argsort(splits["feature"][wanted], kind="stable")]
    features, starts = np.unique(splits["feature"][order], return_index=True)
    return list(zip(features.tolist(), np.split(order, starts[1:]), strict=False))


def _lay_out(trees: Sequence[Tree], splits: NDArray[np.void], payouts: Sequence[Payout]) -> Trees:
    """The kernels' tables, in which a left child keeps its parent's leaf number."""
    n_splits = np.array([len(tree.features) for tree in trees], np.int64)
    most, every = int(n_splits.max()), np.arange(len(trees))
    table, links = np.zeros((len(trees), most), SPLIT), np.zeros((len(trees), 2 * most + 1), int)
    table[np.arange(most) < n_splits[:, None]] = splits
    is_node = np.arange(2 * most + 1) <= 2 * n_splits[:, None]
    links[is_node] = np.concatenate([tree.links for tree in trees])
    numbers, parents = np.zeros_like(links), np.zeros((len(trees), most), int)
    owners, nodes = np.nonzero(is_node & (links >= 0))
    parents[owners, links[owners, nodes]] = nodes
    for split in range(most):
        table["leaf"][:, split] = numbers[:, 2 * split + 1] = numbers[every, parents[:, split]]
        numbers[:, 2 * split + 2] = split + 1
    amounts = np.concatenate([_amounts(payout) for payout in payouts])
    owners, nodes = np.nonzero(links < 0)
    firsts, values = (n_splits + 1).cumsum() - n_splits - 1, np.zeros((len(trees), most + 1, 1))
    values[owners, numbers[owners, nodes], 0] = amounts[firsts[owners] + ~links[owners, nodes]]
    return Trees(n_splits, table, np.empty((len(trees), 0), np.int32), values)


def _amounts(payout: Payout) -> NDArray[np.float64]:
    if payout.columns[0] < 0:
        return payout.rows[:, 0]
    return np.ones(len(payout.columns)) if payout.amounts is None else payout.amounts.ravel()
