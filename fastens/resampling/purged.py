"""Cross-validation in which no training label overlaps a test label."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._checks.limits import MAX_MEMBERS
from fastens._checks.rows import check_length
from fastens._checks.scalars import check_int
from fastens.resampling.splitter import SpanSplitter
from fastens.resampling.time_blocks import time_blocks
from fastens.spans import Spans
from fastens.spans.spans import check_embargo

Rows = NDArray[np.intp]


def check_training_rows(train: Rows, test: Rows, split: int, spans: Spans) -> None:
    if not len(train):
        longest = test[np.argmax(spans.last[test] - spans.first[test])]
        raise ValueError(
            f"purging leaves nothing to train on in split {split}: every other label overlaps its "
            f"test rows or their embargo. The longest of them is row {longest}, which covers "
            f"{spans.last[longest] - spans.first[longest] + 1:,} bars; "
            "use more splits, shorter labels or a smaller embargo"
        )


class _PurgedBlocks(SpanSplitter):
    """Tests on every choice of `n_test_splits` among `n_splits` blocks of time."""

    def __init__(self, n_splits: int, n_test_splits: int, embargo: Any) -> None:
        self.n_splits = check_int("n_splits", n_splits, 2, MAX_MEMBERS)
        self.n_test_splits = check_int("n_test_splits", n_test_splits, 1, self.n_splits - 1)
        fewer = min(self.n_test_splits, self.n_splits - self.n_test_splits)
        if math.comb(self.n_splits, min(fewer, 20)) > MAX_MEMBERS:
            raise ValueError(
                f"n_test_splits={n_test_splits} of n_splits={n_splits} "
                f"gives more than {MAX_MEMBERS:,} splits"
            )
        check_embargo(embargo)
        self.embargo = embargo

    def split(
        self, X: Any, y: Any = None, groups: Any = None, *, spans: Any = None
    ) -> Iterator[tuple[Rows, Rows]]:
        """Generate the training and test rows of each split.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Only its length is used.
        y : array-like, optional
            Only the order of its index, and of that of X, is checked.
        groups, spans : Spans or pandas.Series
            The labels' spans, under either name. `spans` wins if both are given.

        Yields
        ------
        train, test : ndarray
            Row positions, ascending.
        """
        return self._splits(self._required_spans(X, groups, spans, y))

    def _splits(self, spans: Spans) -> Iterator[tuple[Rows, Rows]]:
        for number, test in enumerate(self._test_rows(spans)):
            train = np.flatnonzero(~spans.overlaps(test, self.embargo))
            check_training_rows(train, test, number, spans)
            yield train, test

    def get_n_splits(
        self, X: Any = None, y: Any = None, groups: Any = None, *, spans: Any = None
    ) -> int:
        """The number of splits. The arguments are ignored."""
        return math.comb(self.n_splits, self.n_test_splits)

    def _tested_blocks(self) -> Iterator[tuple[int, ...]]:
        return combinations(range(self.n_splits), self.n_test_splits)

    def _test_rows(self, spans: Spans) -> Iterator[Rows]:
        blocks = time_blocks(spans, self.n_splits, "n_splits")
        for tested in self._tested_blocks():
            yield np.flatnonzero(np.logical_or.reduce([blocks == block for block in tested]))


class PurgedKFold(_PurgedBlocks):
    """K-fold cross-validation that drops the training labels which overlap the test fold.

    Folds are contiguous in time, and rows with one start stay together. Every row is tested
    once: purging removes training rows only.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds, at least 2.
    embargo : int, float or timedelta, default=0
        Also drop the labels that start this soon after the latest end of the test labels: a
        number of bars, a fraction of the timeline or a length of time.

    Examples
    --------
    >>> spans = Spans(range(10), range(2, 12))
    >>> for train, test in PurgedKFold(2).split(range(10), spans=spans):
    ...     print(train, test)
    [7 8 9] [0 1 2 3 4]
    [0 1 2] [5 6 7 8 9]
    """

    def __init__(self, n_splits: int = 5, embargo: Any = 0) -> None:
        super().__init__(n_splits, 1, embargo)


class CombinatorialPurgedKFold(_PurgedBlocks):
    """Purged cross-validation that tests on every combination of several blocks of time.

    Each block is tested in `n_paths` splits, so the test predictions join into that many
    complete backtest paths. Splits are ordinary pairs of training and test rows.

    Parameters
    ----------
    n_splits : int, default=6
        The number of blocks.
    n_test_splits : int, default=2
        The blocks tested in each split, fewer than `n_splits`.
    embargo : int, float or timedelta, default=0
        As for `PurgedKFold`. It follows each run of adjacent test blocks.

    Examples
    --------
    >>> splitter = CombinatorialPurgedKFold(3, 2)
    >>> for train, test in splitter.split(range(9), spans=Spans(range(9), range(1, 10))):
    ...     print(train, test)
    [7 8] [0 1 2 3 4 5]
    [4] [0 1 2 6 7 8]
    [0 1] [3 4 5 6 7 8]
    >>> splitter.n_paths
    2
    """

    def __init__(self, n_splits: int = 6, n_test_splits: int = 2, embargo: Any = 0) -> None:
        super().__init__(n_splits, n_test_splits, embargo)

    @property
    def n_paths(self) -> int:
        """The number of backtest paths."""
        return math.comb(self.n_splits - 1, self.n_test_splits - 1)

    def backtest_paths(self, spans: Any) -> NDArray[np.intp]:
        """Which split predicts each row on each path.

        Parameters
        ----------
        spans : Spans or pandas.Series
            The spans given to `split`.

        Returns
        -------
        ndarray of shape (n_paths, n_rows)
            Numbers of splits, in the order of `split`. Path p takes each block from the p-th
            split that tests it.
        """
        blocks = time_blocks(self._required_spans(None, None, spans), self.n_splits, "n_splits")
        tested = np.ravel(list(self._tested_blocks()))
        splits = np.argsort(tested, kind="stable") // self.n_test_splits
        return splits.reshape(self.n_splits, self.n_paths).T[:, blocks]

    def assemble_paths(self, predictions: Sequence[Any], spans: Any) -> NDArray[Any]:
        """Join the splits' test predictions into backtest paths.

        Parameters
        ----------
        predictions : sequence of array-like
            For each split, in the order of `split`, the predictions for its test rows.
        spans : Spans or pandas.Series
            The spans given to `split`.

        Returns
        -------
        ndarray of shape (n_paths, n_rows, ...)
            One prediction for every row on every path.
        """
        spans = self._required_spans(None, None, spans)
        if len(predictions) != self.get_n_splits():
            raise ValueError(
                f"predictions has {len(predictions)} entries for {self.get_n_splits()} splits"
            )
        sources = np.empty((self.n_paths, len(spans)), np.intp)
        times_tested, offset = np.zeros(len(spans), np.intp), 0
        for number, test in enumerate(self._test_rows(spans)):
            check_length(f"predictions[{number}]", len(predictions[number]), len(test), "its split")
            sources[times_tested[test], test] = offset + np.arange(len(test))
            times_tested[test] += 1
            offset += len(test)
        return np.concatenate(predictions)[sources]
