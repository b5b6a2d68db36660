"""Sequentially bootstrapped baggers that find each row's span by `X.index`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import has_fit_parameter

from fastens._checks.rows import refuse_rows
from fastens._data.dataset import Dataset, count_rows
from fastens.bagging.estimators import BaggingClassifier, BaggingRegressor, _Bagging
from fastens.compat._events import ends_of, indicator_matrix, spans_on_all_times
from fastens.compat._refits import without_labels
from fastens.learners.any_learner import AnyLearner
from fastens.learners.learner import Ballot, Learner
from fastens.spans import Spans


class _SequentialBagging(_Bagging):
    sampler, embargo, bootstrap, voting = "sequential", 0, True, "soft"
    _refuses_constant_trees = False

    def __init__(
        self,
        samples_info_sets: pd.Series,
        price_bars: Any,
        estimator: Any = None,
        n_estimators: int = 10,
        max_samples: int | float = 1.0,
        max_features: int | float = 1.0,
        bootstrap_features: bool = False,
        oob_score: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        base_estimator: Any = None,
    ) -> None:
        self.samples_info_sets = samples_info_sets
        self.price_bars = price_bars
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.max_features = max_features
        self.bootstrap_features = bootstrap_features
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.base_estimator = base_estimator

    def fit(self, X: Any, y: Any, sample_weight: Any = None, spans: Any = None) -> Self:
        """Fit on the labels that start at `X.index`.

        An array has no index, so it must hold every label, in order, or come with `spans`.
        """
        if spans is None:
            spans = self._all_spans()
            spans = spans[_label_rows(X, ends_of(self.samples_info_sets).index, spans)]
        super().fit(_features(X), without_labels(y), without_labels(sample_weight), spans)
        self.X_time_index = getattr(X, "index", None)
        self.n_features_ = self.n_features_in_
        return self

    @property
    def sequentially_bootstrapped_samples_(self) -> list[NDArray[np.intp]]:
        """Each member's drawn rows."""
        return self.estimators_samples_

    @property
    def ind_mat(self) -> NDArray[np.int64]:
        """The dense indicator matrix, built on request. Fitting never uses it."""
        return indicator_matrix(self._all_spans())

    @property
    def timestamp_int_index_mapping(self) -> pd.Series:
        """Each label's position, indexed by its start."""
        return pd.Series(range(len(self.samples_info_sets)), self.samples_info_sets.index)

    def _all_spans(self) -> Spans:
        return spans_on_all_times(ends_of(self.samples_info_sets), self.price_bars)

    def _base_estimator(self) -> Any:
        if self.base_estimator is not None and self.estimator is not None:
            raise ValueError("give estimator or base_estimator, not both")
        if self.base_estimator is not None or self.estimator is not None:
            return self.estimator if self.base_estimator is None else self.base_estimator
        return super()._base_estimator().set_params(categorical_features=None)

    def _make_learner(self, ballot: Ballot) -> Learner:
        learner, member = super()._make_learner(ballot), self.estimator_
        as_in_mlfinpy = isinstance(learner, AnyLearner) and not has_fit_parameter(member, "spans")
        return _PlainLearner(member, ballot) if as_in_mlfinpy else learner

    def _checked_rows(self, X: Any) -> Any:
        return super()._checked_rows(_features(X))


class _PlainLearner(AnyLearner):
    """Its members see classes as positions, and keep their own folds, as mlfinpy's do."""

    def prepare(self, data: Dataset, n_jobs: int | None) -> Dataset:
        return replace(data, spans=None)


def _features(X: Any) -> Any:
    """X without infinity, which mlfinpy refuses, or the column labels that it would ignore."""
    if isinstance(X, pd.DataFrame):
        numbers = X.select_dtypes("floating").to_numpy(np.float64, na_value=np.nan)
        if not all(isinstance(name, str) for name in X.columns):
            X = X.set_axis(range(X.shape[1]), axis=1)
    else:
        numbers = X if isinstance(X, np.ndarray) and X.dtype.kind == "f" else np.empty((0, 0))
    refuse_rows("X", np.isinf(numbers).any(axis=-1), "contains infinity")
    return X


def _label_rows(X: Any, starts: pd.Index, spans: Spans) -> Any:
    """The position among all labels of each row of X."""
    if not isinstance(X, pd.DataFrame):
        if count_rows(X) != len(starts):
            raise ValueError(
                f"X has no index and {count_rows(X):,} rows for {len(starts):,} labels; pass a "
                "DataFrame (in a Pipeline, call set_output(transform='pandas')) or spans="
            )
        return slice(None)
    refuse_rows("X.index", ~X.index.isin(starts), "is not in samples_info_sets", X.index)
    rows = np.flatnonzero(starts.isin(X.index))
    if starts[rows].equals(X.index):
        return rows
    rows = rows[~pd.MultiIndex.from_arrays([spans.first[rows], spans.last[rows]]).duplicated()]
    shared = starts[rows][starts[rows].duplicated()]
    refuse_rows("X.index", X.index.isin(shared), "could be one of several labels (pass spans=)")
    return rows[starts[rows].get_indexer(X.index)]


class SequentiallyBootstrappedBaggingClassifier(_SequentialBagging, BaggingClassifier):
    """`fastens.BaggingClassifier` with mlfinpy's constructor. Its out-of-bag score is leak-free."""


class SequentiallyBootstrappedBaggingRegressor(_SequentialBagging, BaggingRegressor):
    """`fastens.BaggingRegressor` with mlfinpy's constructor. Its out-of-bag score is leak-free."""
