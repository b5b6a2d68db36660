"""Predictions kept so that any part of them can be scored without asking the model again."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags, TargetTags

from fastens.learners.members import predict_member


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
