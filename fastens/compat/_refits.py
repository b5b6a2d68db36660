"""Refits of a user's estimator, with the inputs and the randomness that its library would give."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.metrics import log_loss
from sklearn.utils.validation import has_fit_parameter

from fastens._checks.rows import check_weights
from fastens._checks.scalars import is_int
from fastens._data.dataset import Dataset, TargetLabels, take_rows
from fastens._data.door import make_dataset
from fastens._data.targets import encode_labels
from fastens._engine.runner import run
from fastens.learners.any_learner import AnyLearner
from fastens.learners.nesting import is_estimator, with_parts
from fastens.learners.predictions import predict_member
from fastens.learners.small_fits import threads_for
from fastens.resampling.folds import fold_plan
from fastens.resampling.plan import Draw


def without_labels(values: Any) -> Any:
    """A pandas object's values. The libraries match rows by position, whatever their labels."""
    return values.to_numpy() if hasattr(values, "iloc") else values


def threads_for_refits(estimator: Any, X: Any) -> int | None:
    """One thread if a fit may draw from NumPy's global generator, and otherwise the default.

    Only fits that run in turn get the numbers that the library's would after `np.random.seed`.
    """
    seeded = is_estimator(estimator) and all(map(_has_own_seed, with_parts(estimator)))
    return threads_for([estimator], X, None) if seeded else 1


def _has_own_seed(estimator: Any) -> bool:
    parameters = estimator.get_params(deep=False)
    if "random_state" in parameters:
        return is_int(parameters["random_state"])
    return type(estimator).__module__.startswith(("sklearn.", "fastens."))


def fold_scores(
    estimator: Any,
    X: Any,
    y: Any,
    cv: Any,
    fit_weights: Any,
    score_weights: Any,
    metric: Any,
    on_probabilities: bool | None = None,
) -> NDArray[np.float64]:
    """`metric` on each fold. `log_loss` is negated and, by default, alone gets probabilities.

    As in the libraries, the metric gets y with its index, and missing weights are ones.
    """
    if fit_weights is None and has_fit_parameter(estimator, "sample_weight"):
        fit_weights = 1.0
    if score_weights is None and _takes_weights(metric):
        score_weights = 1.0
    data = make_dataset(X, without_labels(y), without_labels(fit_weights))
    data = replace(data, y_labels=TargetLabels.of(y))
    score_weights = check_weights(score_weights, len(data), "the score weights")
    on_probabilities = metric is log_loss if on_probabilities is None else on_probabilities
    classes = encode_labels(data.y.ravel())[0] if on_probabilities else None
    train, method = AnyLearner(estimator), "predict_proba" if on_probabilities else "predict"
    targets = data.labelled_y()

    def fit_and_predict(data: Dataset, fold: Draw) -> NDArray[Any]:
        assert fold.held_out is not None
        return predict_member(train(data, fold), take_rows(data.X, fold.held_out), method, classes)

    def score(test: Any, predicted: NDArray[Any]) -> float:
        y = take_rows(targets, test)
        weights = {} if score_weights is None else {"sample_weight": score_weights[test]}
        if metric is log_loss:
            return -float(log_loss(y, predicted, labels=classes, **weights))
        if predicted.shape[1:] == (2,) and on_probabilities:
            predicted = predicted[:, 1]  # As scikit-learn's binary metrics take them.
        return float(metric(y, predicted, **weights))

    plan = fold_plan(cv, data.X, targets, classifier=is_classifier(estimator))
    n_jobs = threads_for_refits(estimator, data.X)
    predictions = run(fit_and_predict, data, plan, n_jobs=n_jobs, unit="fold")
    return np.array([*map(score, (fold.held_out for fold in plan), predictions)])


def _takes_weights(metric: Any) -> bool:
    parameters = inspect.signature(metric).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)
