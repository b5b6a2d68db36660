"""Predictions that no one model made, such as out-of-bag ones, in a form that scorers take."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags, TargetTags

from fastens._data.dataset import count_rows


@dataclass(frozen=True)
class Recording:
    """Stands in for a fitted model before a scorer: each method returns what was recorded."""

    outputs: dict[str, NDArray[Any]]  # By method.
    classes_: NDArray[Any] | None  # None for regression.

    @classmethod
    def of_ballots(cls, means: NDArray[np.float64], classes: Any) -> "Recording":
        """From an ensemble's mean probabilities or predictions, rows x width."""
        if classes is None:
            return cls({"predict": means.ravel()}, None)
        return cls({"predict": classes[means.argmax(axis=1)], "predict_proba": means}, classes)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("outputs", ()):
            raise AttributeError(f"scoring needs {name}, but only predictions are available")

        def method(X: Any) -> NDArray[Any]:
            if count_rows(X) != len(self.outputs[name]):
                raise TypeError(f"scoring must call {name} once, on all the rows that it is given")
            return self.outputs[name]

        method.__name__ = name  # Scorers tell probabilities from labels by this.
        return method

    def __sklearn_tags__(self) -> Tags:
        kind = "regressor" if self.classes_ is None else "classifier"
        return Tags(estimator_type=kind, target_tags=TargetTags(required=True))
