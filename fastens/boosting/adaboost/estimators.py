"""AdaBoost over any learner: SAMME for classes and AdaBoost.R2 for regression."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    MetaEstimatorMixin,
    clone,
    is_classifier,
)
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastens._checks.limits import MAX_MEMBERS
from fastens._checks.rows import check_length
from fastens._checks.scalars import check_bool, check_choice, check_int, check_real, is_int
from fastens._checks.seeds import root_seed
from fastens._data.door import indexable_rows, make_dataset, read_together
from fastens._data.targets import encode_labels, regression_targets, shape_targets
from fastens._engine.fitting import atomic_fit
from fastens._engine.labels import labels_in_chunks
from fastens._engine.lazy import lazy_on_dask
from fastens._engine.runner import CHUNK_ROWS, map_row_chunks, run
from fastens._engine.scored import Classifier, Regressor
from fastens._kernels.median import weighted_medians
from fastens.boosting.adaboost.reweighting import (
    Reweighting,
    RowLosses,
    chance,
    mistakes,
    scaled_errors,
)
from fastens.boosting.adaboost.weak import Panel, weak_learner
from fastens.boosting.checks import check_rounds, check_units, naming_missing_values
from fastens.boosting.losses import Floats
from fastens.learners.members import check_learner, inherit_input_tags
from fastens.tree import DecisionTreeClassifier, DecisionTreeRegressor

# Predictions that one thread holds at a time while it takes medians.
_CHUNK_PREDICTIONS = 2**18


class _AdaBoost(MetaEstimatorMixin, BaseEstimator, ABC):
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"spans": True}

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        resample: bool | str = "auto",
        threshold: float | None = None,
        voting: str = "weighted",
        *,
        max_rejections: int = 50,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.resample = resample
        self.threshold = threshold
        self.voting = voting
        self.max_rejections = max_rejections
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None, spans: Any = None) -> Self:
        """Fit members one after another, each to the rows that the earlier ones found hard.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_features)
            Whatever the learner accepts, NaN included.
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
            Starting weights of the rows. A weight of zero stays zero.
        spans : Spans or t1 Series, optional
            Passed on to a learner that takes them.

        Returns
        -------
        self
        """
        self._uniform = check_choice("voting", self.voting, ("weighted", "uniform")) == "uniform"
        data = make_dataset(X, y, sample_weight, spans)
        targets, row_losses = self._targets(data.y)
        check_learner(self._base_estimator(), is_classifier(self))
        self.estimator_ = clone(self._base_estimator())
        self._learner = weak_learner(self.estimator_, getattr(self, "classes_", None))
        job = self._reweighting(row_losses)
        data = replace(data, X=self._learner.check_features(self, data.X, reset=True), y=targets)
        with naming_missing_values(self, data.X):
            (rounds,) = run(job, data, [self._seed()], n_jobs=self.n_jobs, unit="fit")

        self.estimators_ = rounds.members
        self.estimator_errors_ = np.array(rounds.errors)
        self.estimator_weights_ = np.where(self._uniform, 1.0, rounds.weights)
        self.sample_weight_ = rounds.row_weights
        self.n_rejected_ = rounds.n_rejected
        self.stop_reason_ = rounds.stop_reason
        self._last_panel: Panel | None = self._new_panel()
        return self

    def _new_panel(self) -> Panel:
        members, weights = list(self.estimators_), self.estimator_weights_.copy()
        check_length("estimator_weights_", len(weights), len(members), "estimators_")
        return self._learner.panel(members, weights)

    @property
    def _panel(self) -> Panel:
        """The members and weights as they are now: a user may have pruned or refitted them."""
        panel = self._last_panel
        if panel is None or not panel.holds(self.estimators_, self.estimator_weights_):
            self._last_panel = panel = self._new_panel()
        return panel

    def _first(self, n_members: int) -> Self:
        """A copy that predicts as a fit with `n_estimators=n_members` would."""
        part = copy.copy(self)
        part.n_estimators, part.estimators_ = n_members, self.estimators_[:n_members]
        part.estimator_weights_ = self.estimator_weights_[:n_members]
        part.estimator_errors_ = self.estimator_errors_[:n_members]
        return part

    @property
    def feature_importances_(self) -> Floats:
        """The members' importances, averaged with their weights."""
        check_is_fitted(self)
        if not any(hasattr(member, "feature_importances_") for member in self.estimators_):
            name = type(self.estimator_).__name__
            raise AttributeError(f"{name} has no feature_importances_; use permutation_importance")
        none = np.zeros(self.n_features_in_)  # A draw of one class gives a constant member.
        each = [getattr(member, "feature_importances_", none) for member in self.estimators_]
        return np.average(each, axis=0, weights=self.estimator_weights_)

    def _base_estimator(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        if isinstance(self, ClassifierMixin):
            return DecisionTreeClassifier(max_depth=1)
        return DecisionTreeRegressor(max_depth=3)

    @abstractmethod
    def _targets(self, y: NDArray[Any]) -> tuple[NDArray[Any], RowLosses]: ...

    def _reweighting(self, row_losses: RowLosses) -> Reweighting:
        n_classes, threshold = getattr(self, "n_classes_", None), self.threshold
        if threshold is not None:
            threshold = check_real("threshold", threshold, 0, 1, ends="[)")
            if threshold < chance(n_classes):
                raise ValueError(f"threshold={threshold} is below chance, {chance(n_classes):.6g}")
        return Reweighting(
            self._learner,
            row_losses,
            n_classes,
            *check_rounds(self.n_estimators, self.learning_rate),
            threshold,
            self._resamples(),
            check_int("max_rejections", self.max_rejections, 1, MAX_MEMBERS),
        )

    def _resamples(self) -> bool:
        if isinstance(self.resample, str):
            check_choice("resample, unless True or False,", self.resample, ("auto",))
            return not self._learner.takes_weights
        if not check_bool("resample", self.resample) and not self._learner.takes_weights:
            name = type(self.estimator_).__name__
            raise ValueError(f"resample=False needs sample_weight, which {name}.fit does not take")
        return bool(self.resample)

    def _seed(self) -> int:
        """An integer `random_state` is kept as it is, to seed members as scikit-learn does."""
        seed = root_seed(self.random_state)
        return int(self.random_state if is_int(self.random_state) else seed) % 2**32

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._learner.check_features(self, indexable_rows(X), reset=False)

    def _by_chunk(self, function: Any, X: Any, chunk_rows: int = CHUNK_ROWS) -> Floats:
        with naming_missing_values(self, X):
            return map_row_chunks(function, X, self.n_jobs, chunk_rows)

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield `score` after each member."""
        X, y, sample_weight = read_together(X=X, y=y, sample_weight=sample_weight)
        metric = accuracy_score if is_classifier(self) else r2_score
        for predictions in self.staged_predict(X):
            yield metric(y, predictions, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Tags:
        return inherit_input_tags(super().__sklearn_tags__(), self._base_estimator())


class AdaBoostClassifier(Classifier, _AdaBoost):
    """Members fitted in turn to reweighted rows, that vote (SAMME, for any number of classes).

    Parameters
    ----------
    estimator : classifier or Pipeline, optional
        The learner; `DecisionTreeClassifier(max_depth=1)` by default. fastens's trees share one
        binning of X.
    n_estimators : int
        Members to keep.
    learning_rate : float
        A member with weighted error e among k classes has the weight
        learning_rate * (ln((1 - e) / e) + ln(k - 1)), and the rows that it gets wrong gain that
        much log-weight. A member without errors has weight 1 and is the last.
    resample : bool or "auto"
        True fits each member on a weighted draw with replacement, and redraws a rejected one.
        False passes the weights, scaled to mean 1, and a rejection ends the fit. "auto" passes
        them if the learner takes them.
    threshold : float, optional
        The weighted accuracy that a member must beat; chance (1 / k) by default, and no less.
    voting : {"weighted", "uniform"}
        Weigh the members as above, or all alike.
    max_rejections : int
        Rejections in a row after which resampling gives up, with a warning.
    n_jobs : int, optional
        Threads for binning and prediction; all cores by default.
    random_state : int, RandomState or Generator, optional
        Seeds the draws and the members.

    Attributes
    ----------
    estimators_ : list
        The members that were kept.
    estimator_weights_, estimator_errors_ : ndarray of shape (len(estimators_),)
        Each member's weight in the vote and its weighted error.
    sample_weight_ : ndarray of shape (n_rows,)
        The rows' weights after the last member, summing to 1. Large ones mark hard rows.
    n_rejected_ : int
        Members that did not beat the threshold.
    stop_reason_ : str
        Why the fit ended.
    classes_ : ndarray
        The sorted labels.

    References
    ----------
    Zhu, Zou, Rosset and Hastie (2009), Multi-class AdaBoost.

    Examples
    --------
    No single stump can mark the middle of a line, but several together can.

    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["out", "out", "in", "in", "out", "out"]
    >>> AdaBoostClassifier(n_estimators=10).fit(X, y).predict([[0], [2], [5]]).tolist()
    ['out', 'in', 'out']
    """

    @lazy_on_dask
    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the most votes."""
        X = self._checked(X)
        return labels_in_chunks(
            lambda rows: self._winners(self._shares(rows)), X, self.n_classes_, self.n_jobs
        )

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Floats:
        """scikit-learn's softmax of the weighted votes; with uniform voting, the vote shares.

        These rank rows well, but are not calibrated.
        """
        return self._probabilities(self._shares(self._checked(X)))

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @lazy_on_dask
    def decision_function(self, X: Any) -> Floats:
        """Each class's mean vote: 1 for it, -1 / (k - 1) against. For two, their difference."""
        return self._margins(self._shares(self._checked(X)))

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """Yield `predict` after each member."""
        return map(self._winners, self._staged_shares(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """Yield `predict_proba` after each member."""
        return map(self._probabilities, self._staged_shares(X))

    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        """Yield `decision_function` after each member."""
        return map(self._margins, self._staged_shares(X))

    def _targets(self, y: NDArray[Any]) -> tuple[NDArray[Any], RowLosses]:
        self.classes_, codes = encode_labels(shape_targets(y))
        self.n_classes_ = len(self.classes_)
        return codes, mistakes

    def _shares(self, X: Any) -> Floats:
        return self._by_chunk(self._panel.votes, X) / self.estimator_weights_.cumsum()[-1]

    def _staged_shares(self, X: Any) -> Iterator[Floats]:
        X = self._checked(X)
        totals = self.estimator_weights_.cumsum()
        with naming_missing_values(self, X):
            yield from map(np.divide, self._panel.staged_votes(X), totals)

    def _winners(self, shares: Floats) -> NDArray[Any]:
        return self.classes_[shares.argmax(axis=1)]

    def _mean_votes(self, shares: Floats) -> Floats:
        return shares - (1 - shares) / max(self.n_classes_ - 1, 1)

    def _margins(self, shares: Floats) -> Floats:
        votes = self._mean_votes(shares)
        return votes[:, 1] - votes[:, 0] if self.n_classes_ == 2 else votes

    def _probabilities(self, shares: Floats) -> Floats:
        if self._uniform:
            return shares
        return softmax(self._mean_votes(shares) / max(self.n_classes_ - 1, 1), axis=1)


class AdaBoostRegressor(Regressor, _AdaBoost):
    """Members fitted in turn to reweighted rows, combined by weighted median (AdaBoost.R2).

    A member's error is the weighted mean of its rows' losses, and its accuracy is one minus that.
    The fitted attributes are those of `AdaBoostClassifier`, without `classes_`.

    Parameters
    ----------
    estimator : regressor or Pipeline, optional
        The learner; `DecisionTreeRegressor(max_depth=3)` by default.
    n_estimators : int
        Members to keep.
    learning_rate : float
        A member with error e has the weight learning_rate * ln((1 - e) / e).
    resample : bool or "auto"
        True fits each member on a weighted draw with replacement, and False passes the weights.
        "auto" passes them if the learner takes them.
    threshold : float, optional
        The accuracy that a member must beat; 0.5 by default, and no less.
    voting : {"weighted", "uniform"}
        Predict the members' weighted median, or their mean.
    loss : {"linear", "square", "exponential"}
        A row's loss is r, r^2 or 1 - exp(-r), for r its absolute error over the largest.
    max_rejections : int
        Rejections in a row after which resampling gives up, with a warning.
    n_jobs : int, optional
        Threads for binning and prediction; all cores by default.
    random_state : int, RandomState or Generator, optional
        Seeds the draws and the members.

    References
    ----------
    Drucker (1997), Improving regressors using boosting techniques.

    Examples
    --------
    >>> X = np.linspace(0, 6, 100)[:, None]
    >>> model = AdaBoostRegressor(n_estimators=20, random_state=0).fit(X, np.sin(X[:, 0]))
    >>> model.score(X, np.sin(X[:, 0])) > 0.95
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        resample: bool | str = "auto",
        threshold: float | None = None,
        voting: str = "weighted",
        *,
        loss: str = "linear",
        max_rejections: int = 50,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            estimator,
            n_estimators,
            learning_rate,
            resample,
            threshold,
            voting,
            max_rejections=max_rejections,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.loss = loss

    @lazy_on_dask
    def predict(self, X: Any) -> Floats:
        """The members' weighted median, or their mean with uniform voting."""
        X = self._checked(X)
        chunk_rows = max(_CHUNK_PREDICTIONS // len(self.estimators_), 256)
        panel = self._panel
        return self._by_chunk(lambda rows: self._combine(panel.each(rows)), X, chunk_rows)

    def staged_predict(self, X: Any) -> Iterator[Floats]:
        """Yield `predict` after each member."""
        X = self._checked(X)
        predictions = self._by_chunk(self._panel.each, X)
        for n_members in range(1, predictions.shape[1] + 1):
            yield self._combine(predictions[:, :n_members])

    def _targets(self, y: NDArray[Any]) -> tuple[NDArray[Any], RowLosses]:
        shape = check_choice("loss", self.loss, ("linear", "square", "exponential"))
        targets = regression_targets(y)
        check_units("y", targets.min(), targets.max())
        return targets, partial(scaled_errors, shape)

    def _combine(self, predictions: Floats) -> Floats:
        if self._uniform:
            return predictions.mean(axis=1)
        medians = np.empty(len(predictions))
        weights = self.estimator_weights_[: predictions.shape[1]]
        weighted_medians(np.ascontiguousarray(predictions), weights, medians)
        return medians
