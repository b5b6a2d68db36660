"""mlxtend's bias-variance decomposition, seed for seed."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fastens._checks.limits import MAX_DRAWS
from fastens._checks.scalars import check_int
from fastens._data.door import make_dataset
from fastens.compat._refits import threads_for_refits, without_labels
from fastens.evaluation.bias_variance import decompose
from fastens.resampling.plan import Draw

__all__ = ["bias_variance_decomp"]

_LOSSES = {"0-1_loss": "0-1", "mse": "squared"}
_TREES = DecisionTreeClassifier, DecisionTreeRegressor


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
    inputs = X_train, y_train, fit_params.pop("sample_weight", None)
    train, X_test = make_dataset(*map(without_labels, inputs)), without_labels(X_test)
    n_jobs = threads_for_refits(estimator, train.X)
    plain = all(map(_plain_numbers, (train.X, X_test))) and train.X.shape[1] == X_test.shape[1]
    if fit_params or not hasattr(estimator, "__sklearn_tags__"):
        estimator = _WithParams(estimator, fit_params, {})
    elif plain and _is_plain_tree(estimator):
        # A tree's input checks cost as much as a small fit, so they are made once.
        train, X_test = replace(train, X=train.X.astype(np.float32)), X_test.astype(np.float32)
        estimator = _WithParams(estimator, {"check_input": False}, {"check_input": False})
    generator, n = np.random.RandomState(random_seed), len(train)
    rounds = range(check_int("num_rounds", num_rounds, 1, MAX_DRAWS // n))
    plan = [Draw(generator.randint(n, size=n).astype(np.int32)) for _ in rounds]
    parts = decompose(estimator, train, plan, X_test, y_test, _LOSSES[loss], n_jobs=n_jobs)
    return parts.loss, parts.bias, parts.variance


def _is_plain_tree(estimator: Any) -> bool:
    """The Poisson criterion has checks of its own."""
    return type(estimator) in _TREES and estimator.criterion != "poisson"


def _plain_numbers(X: Any) -> bool:
    """Whether X is a dense table of numbers that are finite as float32."""
    if not isinstance(X, np.ndarray) or X.ndim != 2 or X.dtype.kind not in "biuf" or not X.size:
        return False
    return bool(np.abs(X, dtype=np.float64).max() <= np.finfo(np.float32).max)


class _WithParams(BaseEstimator):
    """Any object with `fit` and `predict`, as an estimator. The runner copies it for each fit."""

    def __init__(self, model: Any, fit_params: Any, predict_params: Any) -> None:
        self.model = model
        self.fit_params = fit_params
        self.predict_params = predict_params

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        self.model.fit(X, y, **weights, **self.fit_params)
        return self

    def predict(self, X: Any) -> Any:
        return self.model.predict(X, **self.predict_params)
