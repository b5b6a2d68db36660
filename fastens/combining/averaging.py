"""Weighted averages of unequal models, with weights from their held-out errors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from fastens._checks.limits import MAX_SIMPLEX_RANK
from fastens._checks.scalars import is_int
from fastens._checks.seeds import root_seed
from fastens._data.dataset import Dataset
from fastens._data.means import feature_means
from fastens._engine.labels import labels_in_chunks
from fastens._engine.lazy import lazy_on_dask
from fastens._engine.scored import Classifier, Regressor
from fastens.combining.combination import check_method, combination_weights
from fastens.combining.default_members import cautious_weights, default_members, members_for_folds
from fastens.combining.named_ensemble import NamedEnsemble, Outputs
from fastens.resampling.pilot_blocks import UNIQUENESS, is_auto, is_overlong


def averaged_method(member: Any) -> str:
    """What is averaged: probabilities where a classifier has them, else predictions or votes."""
    has_probabilities = is_classifier(member) and hasattr(member, "predict_proba")
    return "predict_proba" if has_probabilities else "predict"


def one_hot(labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(labels.reshape(-1, 1) == classes)


class _WeightedAverage(NamedEnsemble):
    def __init__(
        self,
        estimators: Any = None,
        method: str = "auto",
        cv: Any = 5,
        *,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimators = estimators
        self.method = method
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _members(self) -> dict[str, Any]:
        if self.estimators is not None:
            return super()._members()
        if self._is_prefit():
            raise ValueError("cv='prefit' needs estimators: a list of (name, fitted model) pairs")
        return default_members(is_classifier(self), root_seed(self.random_state), self.n_jobs)

    def _fit_members(
        self, members: dict[str, Any], data: Dataset, numbered: Dataset, groups: Any
    ) -> None:
        if self.estimators is not None:
            super()._fit_members(members, data, numbered, groups)
            return
        fitted = self._fit_on_all_rows(members, numbered)
        if fitted["forest"].bag_rule_ == UNIQUENESS and is_auto(self.method):
            self.weights_ = np.full(len(fitted), 1 / len(fitted))  # Too little history for folds.
        else:
            if is_int(self.cv) and data.spans is not None:
                usual = np.flatnonzero(~is_overlong(data.spans))  # As in the members' own folds.
                if len(usual) < len(data):
                    data, numbered, groups = data.take(usual), numbered.take(usual), None
            self._combine_on_folds(members_for_folds(fitted), data, numbered, groups)
        self._adopt(fitted)

    @property
    def _named_method(self) -> str:
        return "precision" if is_auto(self.method) else self.method

    def _check_settings(self, members: dict[str, Any]) -> list[str]:
        method = check_method(self._named_method, len(members))
        if method == "covariance" and is_classifier(self) and len(members) > MAX_SIMPLEX_RANK:
            raise ValueError(
                f"method='covariance' takes at most {MAX_SIMPLEX_RANK:,} classifiers, but "
                f"estimators has {len(members):,}; use 'precision'"
            )
        for name, member in members.items():
            self._check_member(name, member, is_classifier(self))
        return [averaged_method(member) for member in members.values()]

    def _fit_combination(self, outputs: Outputs, held_out: Dataset) -> None:
        self._feature_means = feature_means(held_out)
        classifies = is_classifier(self)
        actual = one_hot(held_out.y, self.classes_) if classifies else held_out.y[:, None]
        errors = np.column_stack([(output - actual).ravel() for output in outputs])
        if self.estimators is None and is_auto(self.method):
            self.weights_ = cautious_weights(errors, held_out)
            return
        weights = None if held_out.weights is None else held_out.weights.repeat(actual.shape[1])
        self.weights_ = combination_weights(
            errors, self._named_method, sample_weight=weights, non_negative=classifies
        )

    def _mean(self, X: Any) -> NDArray[np.float64]:
        outputs = self._outputs(self._checked_features(X))
        # Unlike BLAS, this gives a row the same bits in any batch.
        return np.asarray(sum(map(np.multiply, self.weights_, outputs)))


class WeightedAverageRegressor(Regressor, _WeightedAverage):
    """A weighted average of regressors, with weights from their held-out errors.

    Parameters
    ----------
    estimators : list of (str, estimator), optional
        `set_params` reaches the members that you give by name, and "drop" removes one. The default
        is a random "forest", a gradient "booster" and a regularised "linear" model, which take
        NaN and categories and adapt their settings to the data when `fit` gets spans.
    method : {"auto", "precision", "equal", "grid", "covariance", "simplex"}, default="auto"
        How errors become weights; see `combination_weights`. "auto" is "precision" for members
        that you give. The default members get equal weights, which move toward those of
        "simplex" as far as blocks of time agree that these are better.
    cv : int, splitter, iterable of (train, test) or "prefit", default=5
        The folds that give the errors. They are purged when `fit` gets spans. Rows that no fold
        tests are left out. With "prefit", the members are already fitted and `fit` takes a
        holdout.
    n_jobs : int, optional
        Threads for the fits; all cores by default.
    random_state : int, RandomState or Generator, optional
        Seeds the default members. Members that you give keep their own seeds.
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

    Examples
    --------
    >>> from fastens import WeightedAverageRegressor
    >>> from fastens.datasets import load_ecb_panel
    >>> panel = load_ecb_panel()
    >>> X, y, spans = panel.X[:3000], panel.volatility[:3000], panel.spans[:3000]
    >>> model = WeightedAverageRegressor(random_state=0).fit(X, y, spans=spans)
    >>> list(model.named_estimators_), model.predict(X[:5]).shape
    (['forest', 'booster', 'linear'], (5,))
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
    estimators : list of (str, estimator), optional
        `set_params` reaches the members that you give by name, and "drop" removes one. The default
        is a random "forest", a gradient "booster" and a regularised "linear" model, which take
        NaN and categories and adapt their settings to the data when `fit` gets spans.
    method : {"auto", "precision", "equal", "grid", "covariance", "simplex"}, default="auto"
        How errors become weights; see `combination_weights`. "auto" is "precision" for members
        that you give. The default members get equal weights, which move toward those of
        "simplex" as far as blocks of time agree that these are better.
    cv : int, splitter, iterable of (train, test) or "prefit", default=5
        The folds that give the errors. They are purged when `fit` gets spans. Rows that no fold
        tests are left out. With "prefit", the members are already fitted and `fit` takes a
        holdout.
    n_jobs : int, optional
        Threads for the fits; all cores by default.
    random_state : int, RandomState or Generator, optional
        Seeds the default members. Members that you give keep their own seeds.
    verbose : int, default=0
        Show a progress bar.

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

    Examples
    --------
    >>> from fastens import WeightedAverageClassifier
    >>> from fastens.datasets import load_ecb_panel
    >>> panel = load_ecb_panel()
    >>> X, y, spans = panel.X[:3000], panel.volatility[:3000] > 0.007, panel.spans[:3000]
    >>> model = WeightedAverageClassifier(random_state=0).fit(X, y, spans=spans)
    >>> list(model.named_estimators_), model.predict_proba(X[:5]).shape
    (['forest', 'booster', 'linear'], (5, 2))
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
