"""What GLMBoost, GAMBoost and TreeBoost share: fitting, choosing the rounds and predicting."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastens._checks.rows import check_numbers, refuse_rows
from fastens._data.dataset import Dataset
from fastens._data.door import make_dataset
from fastens._data.targets import encode_labels, regression_targets, shape_targets
from fastens._engine.fitting import atomic_fit
from fastens._engine.lazy import lazy_on_dask
from fastens._engine.runner import map_row_chunks, run
from fastens.boosting.checks import check_rounds, check_units, float_features
from fastens.boosting.componentwise.loop import Booster, Components
from fastens.boosting.losses import Floats, LogLoss, Loss, SquaredError
from fastens.resampling.folds import fold_plan


class GradientBoosting(BaseEstimator, ABC):
    """A model is one subclass that supplies the components and one that supplies the loss."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"spans": True}

    _loss: ClassVar[type[Loss]]
    _path: Any  # The `Path` of the subclass's components.

    def __init__(
        self,
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        *,
        cv: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.cv = cv
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, spans: Any = None, offset: Any = None
    ) -> Self:
        """Boost for `n_estimators` rounds, or for as many of them as `cv` finds best.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Weights of the rows in every loss. Their scale does not matter.
        spans : Spans or pandas.Series, optional
            When each label starts and ends. With them an integer `cv` means purged folds.
        offset : float or array-like of shape (n_samples,), optional
            Scores to start from in place of the best constant, such as another model's
            predictions (log-odds for a classifier). Pass the same kind of offset to predict.

        Returns
        -------
        self
        """
        n_rounds, rate = check_rounds(self.n_estimators, self.learning_rate)
        data = make_dataset(X, y, sample_weight, spans)
        data = replace(data, X=self._features(data.X, reset=True), y=self._targets(data.y))
        if offset is not None:
            offset = _check_offset(offset, len(data))
        booster = Booster(self._components(data.X), self._loss, rate, offset)
        if self.cv is not None:
            self.cv_loss_ = self._cross_validate(booster, data, n_rounds)
            n_rounds = int(self.cv_loss_.sum(axis=0).argmin())
        (fit,) = run(booster.fit, data, [n_rounds], n_jobs=self.n_jobs, unit="fit")
        self._constant, self._path = fit.constant, fit.path
        self._has_offset = offset is not None
        self.n_estimators_ = len(fit.losses) - 1
        self.train_loss_ = fit.losses
        self._describe()
        return self

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the fall in training loss."""
        check_is_fitted(self)
        by_feature = self._path.importances(
            np.maximum(-np.diff(self.train_loss_), 0), self.n_features_in_
        )
        return by_feature / (by_feature.sum() or 1.0)

    def _features(self, X: Any, reset: bool) -> NDArray[Any]:
        return float_features(self, X, reset)

    @abstractmethod
    def _targets(self, y: NDArray[Any]) -> Floats: ...

    @abstractmethod
    def _components(self, X: NDArray[Any]) -> Components: ...

    def _describe(self) -> None:
        """Set the fitted attributes that belong to the kind of component."""

    def _cross_validate(self, booster: Booster, data: Dataset, n_rounds: int) -> Floats:
        plan = fold_plan(self.cv, data.X, data.y, spans=data.spans, classifier=is_classifier(self))
        folds = [(draw.rows, draw.held_out, n_rounds) for draw in plan]
        if (weights := data.weights) is not None:
            folds = [fold for fold in folds if weights[fold[0]].any() and weights[fold[1]].any()]
            if not folds:
                raise ValueError("no fold of cv has sample_weight above zero on both of its sides")
        return np.array(run(booster.held_out_losses, data, folds, n_jobs=self.n_jobs, unit="fold"))

    def _start(self, X: Any, offset: Any) -> tuple[NDArray[Any], Floats]:
        """Validated X and the scores before the first round."""
        check_is_fitted(self)
        X = self._features(X, reset=False)
        if offset is None and self._has_offset:
            message = "the model was fitted with an offset, which these predictions leave out"
            warnings.warn(f"{message}; pass offset=, or offset=0 if that is meant", stacklevel=5)
        start = np.full(X.shape[0], self._constant)
        return X, start if offset is None else start + _check_offset(offset, len(start))

    def _scores(self, X: Any, offset: Any) -> Floats:
        X, start = self._start(X, offset)
        return _finite(start + map_row_chunks(self._path.total, X, self.n_jobs))

    def _staged_scores(self, X: Any, offset: Any) -> Iterator[Floats]:
        X, scores = self._start(X, offset)
        for increment in self._path.increments(X):
            scores = _finite(scores + increment)
            yield scores.copy()


class GradientRegressor(RegressorMixin, GradientBoosting):
    """Boosts squared error."""

    _loss = SquaredError

    @lazy_on_dask
    def predict(self, X: Any, offset: Any = None) -> Floats:
        """The predicted target of each row, `offset` included."""
        return self._scores(X, offset)

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Floats]:
        """Yield `predict` after each round."""
        return self._staged_scores(X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The R² of `predict`."""
        return float(r2_score(y, self.predict(X, offset), sample_weight=sample_weight))

    def _targets(self, y: NDArray[Any]) -> Floats:
        targets = regression_targets(y)
        check_units("y", targets.min(), targets.max())
        return targets


class GradientClassifier(ClassifierMixin, GradientBoosting):
    """Boosts the log loss of two classes."""

    _loss = LogLoss

    @lazy_on_dask
    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The log-odds of `classes_[1]`, `offset` included. This is twice mboost's link."""
        return self._scores(X, offset)

    @lazy_on_dask
    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """The probability of each class, shaped (n_samples, 2)."""
        return _probabilities(self._scores(X, offset))

    @lazy_on_dask
    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        """The logarithm of `predict_proba`, finite even where that rounds to 0."""
        return log_expit(np.outer(self._scores(X, offset), [-1, 1]))

    @lazy_on_dask
    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        """The likelier class of each row."""
        return self._labels(self._scores(X, offset))

    def staged_decision_function(self, X: Any, offset: Any = None) -> Iterator[Floats]:
        """Yield `decision_function` after each round."""
        return self._staged_scores(X, offset)

    def staged_predict_proba(self, X: Any, offset: Any = None) -> Iterator[Floats]:
        """Yield `predict_proba` after each round."""
        return map(_probabilities, self._staged_scores(X, offset))

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[NDArray[Any]]:
        """Yield `predict` after each round."""
        return map(self._labels, self._staged_scores(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy of `predict`."""
        return float(accuracy_score(y, self.predict(X, offset), sample_weight=sample_weight))

    def _labels(self, log_odds: Floats) -> NDArray[Any]:
        return self.classes_[(log_odds > 0).astype(np.intp)]

    def _targets(self, y: NDArray[Any]) -> Floats:
        self.classes_, codes = encode_labels(shape_targets(y))
        if len(self.classes_) == 1:
            raise ValueError(f"y holds one class only, {self.classes_[0]}; two are needed")
        if len(self.classes_) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(self.classes_)} classes; "
                "for more than two, use AdaBoostClassifier or OneVsRestClassifier"
            )
        return codes.astype(np.float64)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _check_offset(offset: Any, n_rows: int) -> Floats:
    scores = check_numbers(
        "offset", np.full(n_rows, offset) if np.ndim(offset) == 0 else offset, n_rows
    )
    check_units("offset", scores.min(), scores.max(), tiny_is_fine=True)
    return scores


def _finite(scores: Floats) -> Floats:
    refuse_rows("X", ~np.isfinite(scores), "is so large that the prediction overflows")
    return scores


def _probabilities(log_odds: Floats) -> Floats:
    return np.column_stack([expit(-log_odds), expit(log_odds)])
