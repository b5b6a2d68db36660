"""The model without features that a score is read against."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from fastens._data.dataset import count_rows
from fastens._data.targets import encode_labels


def baseline_for(estimator: Any) -> Any:
    """A model that ignores X: the class frequencies, or the mean."""
    return ClassFrequencies() if is_classifier(estimator) else DummyRegressor()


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
