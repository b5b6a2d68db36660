"""XGBoost takes only the labels 0, 1, 2, ... with no gap, which a bag or a fold cannot promise."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier


def needs_consecutive_labels(estimator: Any) -> bool:
    """Whether it is an XGBoost classifier, or wraps one."""
    parts = estimator, *estimator.get_params(deep=True).values()
    found = any(type(part).__module__.startswith("xgboost.") for part in parts)
    return found and is_classifier(estimator)


class Renumbered(ClassifierMixin, BaseEstimator):
    """Fits `member` itself, not a copy, on each label's position among the classes present."""

    def __init__(self, member: Any) -> None:
        self.member = member

    def fit(self, X: Any, y: NDArray[Any], **arguments: Any) -> "Renumbered":
        self.classes_, positions = np.unique(y, return_inverse=True)
        self.member.fit(X, positions, **arguments)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        return np.asarray(self.classes_[self.member.predict(X)])

    def predict_proba(self, X: Any) -> Any:
        return self.member.predict_proba(X)


def has_consecutive_labels(y: NDArray[Any]) -> bool:
    return np.array_equal(labels := np.unique(y), np.arange(len(labels)))
