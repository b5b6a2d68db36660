"""The model without features that a score is read against."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from fastens._data.dataset import Dataset, count_rows
from fastens._data.targets import encode_labels
from fastens.evaluation.scoring import Scorer


def baseline_for(estimator: Any) -> Any:
    """A model that ignores X: the class frequencies, or the mean."""
    return ClassFrequencies() if is_classifier(estimator) else DummyRegressor()


def fit_baseline(estimator: Any, data: Dataset, rows: NDArray[np.intp]) -> Any:
    """The estimator's baseline, fitted on these rows."""
    weights = None if data.weights is None else data.weights[rows]
    return baseline_for(estimator).fit(np.empty((len(rows), 0)), data.y[rows], weights)


def stand_in_rescorer(scorer: Scorer, stand_in: Any, test: Dataset) -> Callable[..., float]:
    """Scores a baseline or a recording, and gives NaN if the scorer needs the real model."""

    def rescore(*kept: NDArray[np.bool_]) -> float:
        try:
            return rescorer()(*kept)
        except (AttributeError, TypeError):
            return np.nan

    rescorer = cache(partial(scorer.rescorer, stand_in, test))
    return rescore


class ClassFrequencies(DummyClassifier):
    """Numbers its labels by hashing, since sorting text takes longer than fitting a forest."""

    def fit(self, X: Any, y: NDArray[Any], sample_weight: Any = None) -> Self:
        if y.ndim > 1:
            return super().fit(X, y, sample_weight)
        classes, codes = encode_labels(y)
        super().fit(X, codes, sample_weight)
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> Any:
        if self.n_outputs_ > 1:
            return super().predict(X)
        return self.classes_[[np.argmax(self.class_prior_)]].repeat(count_rows(X))
