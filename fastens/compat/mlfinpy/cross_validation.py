"""Purged splitters that hold their own `t1`, and scores over their folds."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

from fastens._checks.scalars import check_real
from fastens.compat._events import train_times
from fastens.compat._folds import Rows, bare_rows, check_t1, purged_folds
from fastens.compat._refits import fold_scores
from fastens.resampling import purged
from fastens.resampling.time_blocks import time_blocks
from fastens.spans import Spans


def ml_get_train_times(samples_info_sets: pd.Series, test_times: pd.Series) -> pd.Series:
    """The labels that meet no interval of `test_times`, ends included."""
    return train_times(samples_info_sets, test_times)


def ml_cross_val_score(
    classifier: Any,
    X: Any,
    y: Any,
    cv_gen: Any,
    sample_weight_train: Any = None,
    sample_weight_score: Any = None,
    scoring: Any = log_loss,
    require_proba: bool | None = None,
    n_jobs_score: int = 1,
) -> NDArray[np.float64]:
    """One score a fold. `log_loss` gets probabilities and is negated; other metrics get labels.

    The last two arguments are mlfinlab's: `require_proba` chooses what the metric gets, and
    `n_jobs_score` is not needed.
    """
    weights = sample_weight_train, sample_weight_score
    return fold_scores(classifier, X, y, cv_gen, *weights, scoring, require_proba)


class PurgedKFold(KFold):
    """Purged folds. The embargo purges as if the next `int(rows * pct_embargo)` were tested too."""

    def __init__(
        self, n_splits: int = 3, samples_info_sets: Any = None, pct_embargo: float = 0.0
    ) -> None:
        super().__init__(n_splits)
        self.samples_info_sets = check_t1("samples_info_sets", samples_info_sets)
        self.pct_embargo = pct_embargo

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[list[int], Rows]]:
        """Generate a list of training positions and an array of test positions."""
        t1 = self.samples_info_sets
        for train, test in purged_folds(X, t1, self.n_splits, self.pct_embargo, _latest_end):
            yield train.tolist(), test


def _latest_end(spans: Spans, test: Rows, n_embargoed: int) -> int:
    later = np.flatnonzero(spans.first > spans.first[test].max())
    following = later[np.lexsort((spans.last[later], spans.first[later]))[:n_embargoed]]
    return int(spans.last[following].max(initial=-1))


class CombinatorialPurgedKFold(KFold):
    """Purged tests on every `n_test_splits` of `n_splits` blocks.

    The embargo is `embargo` times the length of the first label or, if it is given, the share
    `pct_embargo` of the timeline. Once `split` has run, `backtest_paths[path][block]` holds the
    "train" and "test" positions behind each block of each path.
    """

    def __init__(
        self,
        n_splits: int = 3,
        n_test_splits: int = 2,
        samples_info_sets: Any = None,
        embargo: float = 1,
        pct_embargo: float | None = None,
    ) -> None:
        super().__init__(n_splits)
        self.n_test_splits = n_test_splits
        self.samples_info_sets = check_t1("samples_info_sets", samples_info_sets)
        self.embargo = embargo
        self.pct_embargo = pct_embargo
        self.num_backtest_paths = self._splitter().n_paths
        self.backtest_paths: list[list[dict[str, Any]]] = []

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of combinations."""
        return self._splitter().get_n_splits()

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Rows, Rows]]:
        """Generate the training and test positions of each combination."""
        spans = Spans.from_t1(self.samples_info_sets)
        splitter = self._splitter(self._embargo(spans))
        splits = list(splitter.split(bare_rows(X), spans=spans))
        blocks = time_blocks(spans, self.n_splits)
        tests = [np.flatnonzero(blocks == block).tolist() for block in range(self.n_splits)]
        self.backtest_paths = [
            [{"train": splits[path[test[0]]][0], "test": test} for test in tests]
            for path in splitter.backtest_paths(spans)
        ]
        yield from splits

    def _splitter(self, embargo: Any = 0) -> purged.CombinatorialPurgedKFold:
        return purged.CombinatorialPurgedKFold(self.n_splits, self.n_test_splits, embargo)

    def _embargo(self, spans: Spans) -> Any:
        if self.pct_embargo is not None:
            return float(self.pct_embargo)
        first = spans[spans.first.argmin()]
        first_length = spans.bars[first.last[0]] - first.start[0]
        length = first_length * check_real("embargo", self.embargo, 0)
        return math.floor(length) if spans.clock.unit is None else length
