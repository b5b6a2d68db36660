"""Our own scorers for the most common metrics."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import get_scorer, r2_score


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


def neg_log_loss(model: Any, X: Any, y: NDArray[Any], sample_weight: Any = None) -> float:
    """Unlike scikit-learn's scorer, it allows a fold to lack a class, as blocks of time often do.

    A class that the model never saw gets the smallest probability that scikit-learn allows.
    """
    if y.size > len(y):
        return float(get_scorer("neg_log_loss")(model, X, y, sample_weight=sample_weight))
    probabilities = np.asarray(model.predict_proba(X))
    given = (probabilities * (y.reshape(-1, 1) == model.classes_)).sum(axis=1)
    least = np.finfo(np.result_type(given, np.float32)).eps
    return float(np.average(np.log(given.clip(least, 1 - least)), weights=sample_weight))


def method_scored(scorer: Any) -> str | None:
    """The only method of a model that one of these scorers calls; None for any other scorer."""
    if scorer is neg_log_loss:
        return "predict_proba"
    return "predict" if scorer is accuracy or scorer is r2 else None
