"""Purged folds over one asset, or over a dictionary of assets that are purged separately."""

from abc import ABC
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import has_fit_parameter

from fastens.compat import _events, _folds
from fastens.compat._folds import Rows
from fastens.compat._refits import without_labels
from fastens.evaluation.cross_validation import cross_val_predict
from fastens.spans import Spans


class PurgedKFold(ABC):  # noqa: B024 (The patch registers the original as a subclass.)
    """Purged folds. The embargo is `int(rows * embargo)` rows past the first after the test."""

    def __init__(self, n_splits: int, times: Any, embargo: float = 0) -> None:
        self.n_splits = n_splits
        self.times = times
        self.embargo = embargo
        self.is_multiple_datasets = isinstance(times, dict)

    @staticmethod
    def filtered_training_indices_with_embargo(
        data_info_range: pd.Series,
        test_time_range: pd.Series,
        embargo_fraction: float = 0,
        continous_test_times: bool = False,
    ) -> pd.Series:
        """The labels that meet no test interval, or the intervals' whole range, or its embargo."""
        spans, tested = _events.with_test_spans(data_info_range, test_time_range)
        labels, first, last = spans[: len(data_info_range)], spans.first[tested], spans.last[tested]
        if continous_test_times and len(tested):
            last = np.full_like(last, last.max())
        if n_embargoed := _folds.embargo_rows(embargo_fraction, len(labels)):
            last = np.maximum(last, _folds.nth_start_from(labels.first, last, n_embargoed))
        widened = Spans(np.append(labels.first, first), np.append(labels.last, last))
        return _events.without(data_info_range, spans, widened.overlaps(tested))

    def get_n_splits(self, data: Any = None, labels: Any = None, groups: Any = None) -> int:
        """The number of folds."""
        return self.n_splits

    def split(self, data: Any, labels: Any = None, groups: Any = None) -> Iterator[Any]:
        """Generate `(train, test)` positions or, for several assets, `(asset, (train, test))`."""
        if self.is_multiple_datasets:
            for asset, splitter in self._by_asset(data):
                yield from ((asset, fold) for fold in splitter.split(data[asset]))
        else:
            _folds.check_same_index(data, _folds.check_t1("times", self.times))
            yield from _folds.purged_folds(data, self.times, self.n_splits, self.embargo, _last_row)

    def backtest_paths(self, data: Any) -> dict[Any, Any]:
        """The one path, as `{"Path 1": [{"Train": ..., "Test": ...}, ...]}`."""
        if self.is_multiple_datasets:
            return {asset: cv.backtest_paths(data[asset]) for asset, cv in self._by_asset(data)}
        return {"Path 1": [{"Train": train, "Test": test} for train, test in self.split(data)]}

    def backtest_predictions(
        self,
        estimator: Any,
        data: Any,
        labels: Any,
        sample_weights: Any = None,
        predict_probability: bool = False,
        n_jobs: int = 1,
    ) -> dict[Any, Any]:
        """Each row's out-of-fold prediction, as `{"Path 1": array}`."""
        if self.is_multiple_datasets:
            weights, options = sample_weights or {}, (predict_probability, n_jobs)
            return {
                asset: splitter.backtest_predictions(
                    estimator[asset], data[asset], labels[asset], weights.get(asset), *options
                )
                for asset, splitter in self._by_asset(data)
            }
        method = "predict_proba" if predict_probability else "predict"
        if sample_weights is None and has_fit_parameter(estimator, "sample_weight"):
            sample_weights = np.ones(len(data))  # A forest draws other bags without them.
        folds = list(self.split(data))
        predicted = cross_val_predict(
            estimator,
            data,
            without_labels(labels),
            cv=folds,
            sample_weight=without_labels(sample_weights),
            method=method,
            n_jobs=n_jobs,
        )
        return {"Path 1": predicted}

    def _by_asset(self, data: Any) -> list[tuple[Any, "PurgedKFold"]]:
        if not isinstance(data, dict):
            raise ValueError("times is a dictionary of assets, so data must be one too")
        return [
            (key, PurgedKFold(self.n_splits, t1, self.embargo)) for key, t1 in self.times.items()
        ]


def _last_row(spans: Spans, test: Rows, n_embargoed: int) -> int:
    return int(_folds.nth_start_from(spans.first, spans.last[test].max(), n_embargoed))
