"""Scorers, and the baseline that a score is read against."""

from collections.abc import Callable, Mapping
from typing import Any

from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import check_scoring

from fastens._engine.dataset import Dataset


def make_scorers(estimator: Any, scoring: Any) -> dict[str, Callable[..., Any]]:
    """Named scorers. A single one, or the estimator's own `score` for None, is named "score"."""
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    named = scoring if isinstance(scoring, Mapping) else {"score": scoring}
    return {
        name: _own_score if scorer is None else check_scoring(estimator, scorer)
        for name, scorer in named.items()
    }


def score(scorer: Callable[..., Any], model: Any, data: Dataset) -> float:
    """The model's score on `data`, weighted if the data has weights."""
    weights = {} if data.weights is None else {"sample_weight": data.weights}
    return float(scorer(model, data.X, data.y, **weights))


def baseline_for(estimator: Any) -> Any:
    """A model that ignores X: the class frequencies, or the mean."""
    return DummyClassifier() if is_classifier(estimator) else DummyRegressor()


def _own_score(model: Any, X: Any, y: Any, **weights: Any) -> Any:
    return model.score(X, y, **weights)
