"""Predictions kept so that any part of them can be scored without asking the model again."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import get_scorer, r2_score
from sklearn.utils import Tags, TargetTags

from fastens._engine.members import predict_member


@dataclass(frozen=True)
class Recording:
    """Stands in for a fitted model before a scorer: each method returns what was recorded."""

    outputs: dict[str, NDArray[Any]]  # By method.
    classes_: NDArray[Any] | None  # None for regression.

    @classmethod
    def of_model(cls, model: Any, X: Any, classes: Any, with_confidence: bool) -> "Recording":
        offered = [name for name in ("predict_proba", "decision_function") if hasattr(model, name)]
        methods = ["predict", *offered[: with_confidence and classes is not None]]
        return cls({name: predict_member(model, X, name, classes) for name in methods}, classes)

    @classmethod
    def of_ballots(cls, means: NDArray[np.float64], classes: Any) -> "Recording":
        """From an ensemble's mean probabilities or predictions, rows x width."""
        if classes is None:
            return cls({"predict": means.ravel()}, None)
        return cls({"predict": classes[means.argmax(axis=1)], "predict_proba": means}, classes)

    def take(self, rows: NDArray[Any]) -> "Recording":
        return replace(self, outputs={name: values[rows] for name, values in self.outputs.items()})

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("outputs", ()):
            raise AttributeError(f"scoring needs {name}, but only predictions are available")

        def method(X: Any) -> NDArray[Any]:
            return self.outputs[name]

        method.__name__ = name  # Scorers tell probabilities from labels by this.
        return method

    def __sklearn_tags__(self) -> Tags:
        kind = "regressor" if self.classes_ is None else "classifier"
        return Tags(estimator_type=kind, target_tags=TargetTags(required=True))


def named_scorer(scoring: Any, classifier: bool) -> tuple[str, Any]:
    """A metric's name and its scorer; by default accuracy or R²."""
    if scoring is None:
        scoring = "accuracy" if classifier else "r2"
    if isinstance(scoring, str):
        return scoring, {"accuracy": accuracy, "r2": r2}.get(scoring) or get_scorer(scoring)
    if not callable(scoring):
        raise TypeError(f"scoring must be one metric's name or one scorer, got {scoring!r}")
    return getattr(scoring, "__name__", "score"), scoring


def accuracy(model: Any, X: Any, y: NDArray[Any], sample_weight: Any = None) -> float:
    """scikit-learn's scorer without its checks of y, which cost more than many predictions."""
    right = np.reshape(model.predict(X), y.shape) == y
    return float(np.average(right.all(axis=1) if y.ndim > 1 else right, weights=sample_weight))


def r2(model: Any, X: Any, y: NDArray[Any], sample_weight: Any = None) -> float:
    """As `accuracy`. Several outputs, a constant y and bad predictions are left to scikit-learn."""
    predicted = np.reshape(model.predict(X), y.shape)
    if y.ndim == 1:
        error = np.average((y - predicted) ** 2, weights=sample_weight)
        spread = np.average((y - np.average(y, weights=sample_weight)) ** 2, weights=sample_weight)
        if spread > 0 and np.isfinite(error):
            return float(1 - error / spread)
    return float(r2_score(y, predicted, sample_weight=sample_weight))
