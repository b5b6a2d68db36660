"""scikit-learn's two mixins, with a `score` whose inputs come through the door, and `save`."""

from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin

from fastens._data.door import read_together
from fastens._engine.saving import Saveable


class Classifier(Saveable, ClassifierMixin):
    """The base of every fastens classifier."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict(X)`, weighted by `sample_weight` if that is given."""
        return float(super().score(*read_together(X=X, y=y, sample_weight=sample_weight)))


class Regressor(Saveable, RegressorMixin):
    """The base of every fastens regressor."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict(X)`, weighted by `sample_weight` if that is given."""
        return float(super().score(*read_together(X=X, y=y, sample_weight=sample_weight)))
