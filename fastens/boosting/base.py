"""What the models that descend a loss share: reading their inputs, and predicting from scores."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastens._checks.rows import check_numbers, refuse_rows
from fastens._data.dataset import Dataset
from fastens._data.door import make_dataset, read_together
from fastens._data.targets import encode_labels, regression_targets, shape_targets
from fastens._engine.fitting import atomic_fit
from fastens._engine.lazy import lazy_on_dask
from fastens._engine.scored import Classifier, Regressor
from fastens.boosting.checks import check_units
from fastens.boosting.losses import Floats
from fastens.resampling.inner_folds import inner_fold_plan
from fastens.resampling.plan import Draw


class Boosted(BaseEstimator, ABC):
    """A model is one subclass that supplies the rounds, and one that reads y and predicts it.

    Scores are rows x outputs. There is one output, or one a class from three classes on.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"spans": True}

    cv: Any

    @atomic_fit
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, spans: Any = None, offset: Any = None
    ) -> Self:
        """Boost for `n_estimators` rounds, or for as many of them as `cv` finds best.

        Parameters
        ----------
        X : array-like, DataFrame or Dask collection of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Weights of the rows in every loss. Their scale does not matter.
        spans : Spans or pandas.Series, optional
            When each label starts and ends. With them the folds of `cv` are purged.
        offset : float or array-like of shape (n_samples,) or (n_samples, n_classes), optional
            Scores to start from in place of the best constant, such as another model's
            predictions. They are log-odds for two classes, a column of log-probabilities for
            each of more classes, and logarithms under a Poisson loss. Predictions then need the
            same kind of offset.

        Returns
        -------
        self
        """
        *inputs, offset = read_together(
            X=X, y=y, sample_weight=sample_weight, spans=spans, offset=offset
        )
        data = make_dataset(*inputs)
        data = replace(data, X=self._features(data.X, reset=True), y=self._targets(data.y))
        self._has_offset = offset is not None
        self._boost(data, None if offset is None else self._checked_offset(offset, len(data)))
        return self

    @abstractmethod
    def _features(self, X: Any, reset: bool) -> Any: ...

    @abstractmethod
    def _targets(self, y: NDArray[Any]) -> Floats: ...

    @abstractmethod
    def _boost(self, data: Dataset, offset: Floats | None) -> None:
        """Set the fitted attributes."""

    @abstractmethod
    def _total(self, X: Any) -> Floats:
        """The scores of a checked X, without any offset."""

    @abstractmethod
    def _stages(self, X: Any) -> Iterator[Floats]:
        """Yield `_total` after each round, each time in a new array."""

    @property
    def _width(self) -> int:
        n_classes = len(getattr(self, "classes_", ()))
        return n_classes if n_classes > 2 else 1

    def _folds(self, data: Dataset) -> list[Draw]:
        """The folds of `cv` that have weight on both sides."""
        folds = list(inner_fold_plan(self.cv, data, classifier=isinstance(self, Classifier)))
        if (weights := data.weights) is not None:
            folds = [f for f in folds if weights[f.rows].any() and weights[f.held_out].any()]
            if not folds:
                raise ValueError("no fold of cv has sample_weight above zero on both of its sides")
        return folds

    def _checked_offset(self, offset: Any, n_rows: int) -> Floats:
        shape = n_rows, self._width
        if np.ndim(offset) == 0:
            offset = np.full(shape if self._width > 1 else n_rows, offset)
        if self._width > 1 and np.shape(offset) != shape:
            raise ValueError(
                f"offset must have a row for each of X's and a column a class, {shape}; got shape "
                f"{np.shape(offset)}"
            )
        columns = np.asarray(offset).T if self._width > 1 else [offset]
        scores = np.column_stack([check_numbers("offset", each, n_rows) for each in columns])
        check_units("offset", scores.min(), scores.max(), tiny_is_fine=True)
        return scores

    def _inputs(self, X: Any, offset: Any) -> tuple[Any, Floats | float]:
        check_is_fitted(self)
        if offset is None and self._has_offset:
            raise ValueError(
                "the model was fitted with an offset, so its predictions need one too; pass "
                "offset=, or offset=0 for the correction alone"
            )
        if offset is None:
            return self._features(X, reset=False), 0.0
        X, offset = read_together(X=X, offset=offset)
        X = self._features(X, reset=False)
        return X, self._checked_offset(offset, X.shape[0])

    def _scores(self, X: Any, offset: Any) -> Floats:
        X, start = self._inputs(X, offset)
        return _finite(self._total(X) + start)

    def _staged_scores(self, X: Any, offset: Any) -> Iterator[Floats]:
        X, start = self._inputs(X, offset)
        return (_finite(scores + start) for scores in self._stages(X))

    def _scored(self, metric: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> float:
        X, y, weights, offset = read_together(X=X, y=y, sample_weight=sample_weight, offset=offset)
        return float(metric(y, self.predict(X, offset), sample_weight=weights))


class BoostedRegressor(Regressor, Boosted):
    """Predicts numbers."""

    _log_link = False

    @lazy_on_dask
    def predict(self, X: Any, offset: Any = None) -> Floats:
        """The predicted target of each row, `offset` included."""
        return self._predict_from(self._scores(X, offset))

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Floats]:
        """Yield `predict` after each round."""
        return map(self._predict_from, self._staged_scores(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The R² of `predict`."""
        return self._scored(r2_score, X, y, sample_weight, offset)

    def _predict_from(self, scores: Floats) -> Floats:
        return np.exp(scores[:, 0]) if self._log_link else scores[:, 0]

    def _targets(self, y: NDArray[Any]) -> Floats:
        targets = regression_targets(y)
        check_units("y", targets.min(), targets.max())
        return targets


class BoostedClassifier(Classifier, Boosted):
    """Predicts classes, under the log loss."""

    _multi_class = False

    @lazy_on_dask
    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The log-odds of `classes_[1]`, or a score for each of more classes, `offset` included."""
        return _decisions(self._scores(X, offset))

    @lazy_on_dask
    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """The probability of each class, shaped (n_samples, n_classes)."""
        return self._predict_proba_from(self._scores(X, offset))

    @lazy_on_dask
    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        """The logarithm of `predict_proba`, finite even where that rounds to 0."""
        scores = self._scores(X, offset)
        return log_softmax(scores, axis=1) if self._width > 1 else log_expit(scores * [-1, 1])

    @lazy_on_dask
    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        """The likeliest class of each row."""
        return self._predict_from(self._scores(X, offset))

    def staged_decision_function(self, X: Any, offset: Any = None) -> Iterator[Floats]:
        """Yield `decision_function` after each round."""
        return map(_decisions, self._staged_scores(X, offset))

    def staged_predict_proba(self, X: Any, offset: Any = None) -> Iterator[Floats]:
        """Yield `predict_proba` after each round."""
        return map(self._predict_proba_from, self._staged_scores(X, offset))

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[NDArray[Any]]:
        """Yield `predict` after each round."""
        return map(self._predict_from, self._staged_scores(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy of `predict`."""
        return self._scored(accuracy_score, X, y, sample_weight, offset)

    def _predict_from(self, scores: Floats) -> NDArray[Any]:
        codes = scores.argmax(axis=1) if self._width > 1 else (scores[:, 0] > 0).astype(np.intp)
        return self.classes_[codes]

    def _predict_proba_from(self, scores: Floats) -> Floats:
        if self._width > 1:
            return softmax(scores, axis=1)
        return np.hstack([expit(-scores), expit(scores)])

    def _targets(self, y: NDArray[Any]) -> Floats:
        self.classes_, codes = encode_labels(shape_targets(y))
        if len(self.classes_) == 1:
            raise ValueError(f"y holds one class only, {self.classes_[0]}; two are needed")
        if len(self.classes_) > 2 and not self._multi_class:
            raise ValueError(
                f"Only binary classification is supported. y has {len(self.classes_)} classes; "
                "for more than two, use GradientBoostingClassifier or OneVsRestClassifier"
            )
        return codes.astype(np.float64)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._multi_class
        return tags


def _finite(scores: Floats) -> Floats:
    if not np.isfinite(scores).all():
        overflows = np.asarray(~np.isfinite(scores).all(1))
        refuse_rows("X", overflows, "is so large that the prediction overflows")
    return scores


def _decisions(scores: Floats) -> Floats:
    return scores[:, 0] if scores.shape[1] == 1 else scores
