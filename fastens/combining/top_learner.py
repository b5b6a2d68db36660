"""The default top learners of stacks, whose penalties depend on no units."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

from fastens._data.dataset import Dataset

_MOST_REPEATS = 10**6


def default_top_learner(classifies: bool) -> LogisticRegression | Ridge:
    return LogisticRegression() if classifies else Ridge()


def fit_default_top_learner(
    data: Dataset, classifies: bool, n_predictions: int
) -> LogisticRegression | Ridge:
    """Fit on an X in memory whose first `n_predictions` columns are the members' predictions."""
    X: Any = data.X
    weights = None if data.weights is None else _without_scale(data.weights)
    if classifies:
        return LogisticRegression().fit(X, data.y, sample_weight=weights)
    # Predictions are in the units of y, so they share its scale. That leaves a member that
    # predicts a constant with a coefficient near zero, where its own scale would inflate it.
    scaler = StandardScaler(with_mean=False).fit(X, sample_weight=weights)
    unit = StandardScaler().fit(data.y[:, None], sample_weight=weights).scale_[0]
    scaler.scale_[:n_predictions] = unit
    # A member that does worse than the mean is dropped, not bet against.
    ridge = Ridge(positive=X.shape[1] == n_predictions, tol=1e-10)
    ridge.fit(scaler.transform(X), data.y / unit, sample_weight=weights)
    ridge.coef_ = np.asarray(ridge.coef_ * unit / scaler.scale_)
    ridge.intercept_ = ridge.intercept_ * unit
    return ridge


def _without_scale(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Small whole multiples of the least weight count as repeated rows. Others get mean 1."""
    weights = weights / weights.max()
    present = weights[weights > 0]
    if present.min() * _MOST_REPEATS >= 1:
        counts = weights / present.min()
        if np.allclose(counts, counts.round(), rtol=0, atol=1e-9):
            return np.asarray(counts.round())
    return np.asarray(weights / present.mean())
