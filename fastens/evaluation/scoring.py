"""Finds the scorers that `scoring` names, and calls them."""

from collections.abc import Callable, Mapping
from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import check_scoring, get_scorer
from sklearn.pipeline import Pipeline

from fastens._data.dataset import Dataset
from fastens.evaluation.metrics import accuracy, neg_log_loss, r2
from fastens.learners.members import untouchable
from fastens.learners.routing import is_search


def named_scorer(scoring: Any, classifier: bool) -> tuple[str, Any]:
    """A metric's name and its scorer; by default accuracy or R²."""
    if scoring is None:
        scoring = "accuracy" if classifier else "r2"
    if isinstance(scoring, str):
        ours = {"accuracy": accuracy, "neg_log_loss": neg_log_loss} if classifier else {"r2": r2}
        return scoring, ours.get(scoring) or get_scorer(scoring)
    if not callable(scoring):
        raise TypeError(f"scoring must be one metric's name or one scorer, got {scoring!r}")
    return getattr(scoring, "__name__", "score"), scoring


def make_scorers(estimator: Any, scoring: Any) -> dict[str, Any]:
    """Scorers by name. A single one, or the estimator's own `score` for None, is named "score"."""
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    named = scoring if isinstance(scoring, Mapping) else {"score": scoring}
    if not named:
        raise ValueError("scoring names no metric")
    return {name: _scorer(estimator, metric) for name, metric in named.items()}


def _scorer(estimator: Any, scoring: Any) -> Any:
    scoring = _own_metric(estimator) if scoring is None else scoring
    if isinstance(scoring, str):
        return named_scorer(scoring, is_classifier(estimator))[1]
    return check_scoring(estimator, scoring)


def _own_metric(estimator: Any) -> Any:
    """What the estimator's `score` measures, so that a baseline is measured in the same way."""
    if isinstance(estimator, Pipeline):
        return _own_metric(estimator[-1])
    if is_search(estimator):
        scoring = estimator.scoring
        if isinstance(scoring, list | tuple | set | Mapping):
            if estimator.refit not in scoring:
                raise ValueError("scoring must be given, since the search refits by no one metric")
            return scoring[estimator.refit] if isinstance(scoring, Mapping) else estimator.refit
        return _own_metric(estimator.estimator) if scoring is None else scoring
    usual = {ClassifierMixin.score: "accuracy", RegressorMixin.score: "r2"}
    return usual.get(getattr(type(estimator), "score", None), _own_score)


def score(scorer: Callable[..., Any], model: Any, data: Dataset) -> float:
    """The model's score on `data`, weighted if the data has weights."""
    weights = {} if data.weights is None else {"sample_weight": data.weights}
    return float(scorer(model, untouchable(data.X), data.y, **weights))


def _own_score(model: Any, X: Any, y: Any, **weights: Any) -> Any:
    return model.score(X, y, **weights)
