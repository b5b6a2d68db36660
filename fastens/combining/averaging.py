"""Weighted averages of unequal models, with weights from their held-out errors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from fastens._checks.limits import MAX_SIMPLEX_RANK
from fastens._data.dataset import Dataset
from fastens._engine.labels import labels_in_chunks
from fastens._engine.lazy import lazy_on_dask
from fastens._engine.scored import Classifier, Regressor
from fastens.combining.combination import check_method, combination_weights
from fastens.combining.named_ensemble import NamedEnsemble, Outputs


def averaged_method(member: Any) -> str:
    """What is averaged: probabilities where a classifier has them, else predictions or votes."""
    has_probabilities = is_classifier(member) and hasattr(member, "predict_proba")
    return "predict_proba" if has_probabilities else "predict"


def one_hot(labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(labels.reshape(-1, 1) == classes)


class _WeightedAverage(NamedEnsemble):
    def __init__(
        self,
        estimators: Any,
        method: str = "precision",
        cv: Any = 5,
        *,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimators = estimators
        self.method = method
        self.cv = cv
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_settings(self, members: dict[str, Any]) -> list[str]:
        method = check_method(self.method, len(members))
        if method == "covariance" and is_classifier(self) and len(members) > MAX_SIMPLEX_RANK:
            raise ValueError(
                f"method='covariance' takes at most {MAX_SIMPLEX_RANK:,} classifiers, but "
                f"estimators has {len(members):,}; use 'precision'"
            )
        for name, member in members.items():
            self._check_member(name, member, is_classifier(self))
        return [averaged_method(member) for member in members.values()]

    def _fit_combination(self, outputs: Outputs, held_out: Dataset) -> None:
        classifies = is_classifier(self)
        actual = one_hot(held_out.y, self.classes_) if classifies else held_out.y[:, None]
        errors = np.column_stack([(output - actual).ravel() for output in outputs])
        weights = None if held_out.weights is None else held_out.weights.repeat(actual.shape[1])
        self.weights_ = combination_weights(
            errors, self.method, sample_weight=weights, non_negative=classifies
        )

    def _mean(self, X: Any) -> NDArray[np.float64]:
        outputs = self._outputs(self._checked_features(X))
        # Unlike BLAS, this gives a row the same bits in any batch.
        return np.asarray(sum(map(np.multiply, self.weights_, outputs)))


class WeightedAverageRegressor(Regressor, _WeightedAverage):
    """A weighted average of regressors, with weights from their held-out errors.

    Parameters
    ----------
    estimators : list of (str, estimator)
        The members. `set_params` reaches them by name, and "drop" removes one.
    method : {"precision", "equal", "grid", "covariance", "simplex"}, default="precision"
        How errors become weights; see `combination_weights`.
    cv : int, splitter, iterable of (train, test) or "prefit", default=5
        The folds that give the errors; an integer means purged folds when `fit` gets spans.
        Rows that no fold tests are left out. With "prefit", the members are already fitted
        and `fit` takes a holdout.
    n_jobs : int, optional
        Threads for the fits; all cores by default.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        The weights, which sum to 1.
    estimators_ : list
        The members, fitted on all rows.
    named_estimators_ : Bunch
        The same, by name.
    """

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """The weighted mean of the members' predictions."""
        return self._mean(X)[:, 0]


class WeightedAverageClassifier(Classifier, _WeightedAverage):
    """A weighted average of class probabilities, with weights from their held-out errors.

    A member's errors are its probabilities minus the indicator of the true class. A member
    without probabilities gives all of its share to the class that it predicts.

    Parameters
    ----------
    estimators, method, cv, n_jobs, verbose
        As for `WeightedAverageRegressor`.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        Non-negative weights that sum to 1.
    classes_ : ndarray
        The classes of y, and any others that prefit members know.
    estimators_ : list
        The members, fitted on all rows.
    named_estimators_ : Bunch
        The same, by name.
    """

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Any:
        """The weighted mean of the members' probabilities, in the order of `classes_`."""
        return np.minimum(self._mean(X), 1.0)  # Rounding can pass 1, which log_loss refuses.

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """The class with the highest `predict_proba`; a tie goes to the first."""
        X = self._checked_features(X)
        winners = labels_in_chunks(
            lambda rows: self._mean(rows).argmax(axis=1), X, len(self.classes_), self.n_jobs
        )
        return self.classes_[winners]

    def _encode_votes(self, labels: NDArray[Any]) -> NDArray[Any]:
        return one_hot(labels, self.classes_)
