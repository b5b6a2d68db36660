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

    def __getattr__(self, name: str) -> Any:
        """The member's own public attributes and methods, such as `feature_importances_`."""
        if name.startswith("_") or name == "member":
            raise AttributeError(name)
        return getattr(self.member, name)

    def fit(self, X: Any, y: NDArray[Any], **arguments: Any) -> "Renumbered":
        self.classes_, positions = np.unique(y, return_inverse=True)
        self.member.fit(X, positions, **arguments)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        return np.asarray(self.classes_[self.member.predict(X)])


def has_consecutive_labels(y: NDArray[Any]) -> bool:
    return np.array_equal(labels := np.unique(y), np.arange(len(labels)))
