"""mlxtend's bias-variance decomposition, seed for seed."""

import math
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from fastens._checks.limits import MAX_DRAWS
from fastens._checks.scalars import check_int
from fastens._engine.validation import make_dataset
from fastens.evaluation.bias_variance import decompose
from fastens.resampling.plan import Draw

__all__ = ["bias_variance_decomp"]

_LOSSES = {"0-1_loss": "0-1", "mse": "squared"}
_LEAST_THREADED_CELLS = 20_000  # Smaller fits spend their time holding the GIL.


def bias_variance_decomp(
    estimator: Any,
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    loss: str = "0-1_loss",
    num_rounds: int = 200,
    random_seed: int | None = None,
    **fit_params: Any,
) -> tuple[float, float, float]:
    """The mean loss, bias and variance of copies fitted on bootstrap samples.

    `fit_params` go to each fit as they are, but `sample_weight` is resampled with the rows.
    """
    if loss not in _LOSSES:
        raise NotImplementedError(f"loss must be one of {list(_LOSSES)}, got {loss!r}")
    X_train, X_test = (X.to_numpy() if hasattr(X, "loc") else X for X in (X_train, X_test))
    train = make_dataset(X_train, y_train, fit_params.pop("sample_weight", None))
    if fit_params or not hasattr(estimator, "__sklearn_tags__"):
        estimator = _WithFitParams(estimator, fit_params)
    generator, n = np.random.RandomState(random_seed), len(train)
    rounds = range(check_int("num_rounds", num_rounds, 1, MAX_DRAWS // n))
    plan = [Draw(generator.randint(n, size=n).astype(np.int32)) for _ in rounds]
    n_jobs = None if math.prod(train.X.shape) >= _LEAST_THREADED_CELLS else 1
    parts = decompose(estimator, train, plan, X_test, y_test, _LOSSES[loss], n_jobs=n_jobs)
    return parts.loss, parts.bias, parts.variance


class _WithFitParams(BaseEstimator):
    """Any object with `fit` and `predict`, as an estimator. The runner copies it for each fit."""

    def __init__(self, model: Any, fit_params: dict[str, Any]) -> None:
        self.model = model
        self.fit_params = fit_params

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        self.model.fit(X, y, **weights, **self.fit_params)
        return self

    def predict(self, X: Any) -> Any:
        return self.model.predict(X)
