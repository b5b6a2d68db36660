"""Finds the scorers that `scoring` names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.feature_selection import RFE, RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.semi_supervised import SelfTrainingClassifier

from fastens._data.dataset import Dataset
from fastens._data.targets import encode_labels
from fastens.evaluation.answers import check_panel
from fastens.evaluation.metrics import Classes, Metric, own_metric
from fastens.evaluation.sklearn_scorers import (
    as_metric,
    is_made_scorer,
    scorer_methods,
    scorer_name,
    weights_for,
)
from fastens.learners.nesting import is_search
from fastens.learners.predictions import untouchable


@dataclass(frozen=True)
class ModelScorer:
    """A function of a model, X and y. They reach it as the caller gave them, index included."""

    name: str
    function: Callable[..., Any]

    def score(self, model: Any, test: Dataset) -> float:
        weights = weights_for(model.score if self.function is own_score else self.function, test)
        return float(self.function(model, untouchable(test.X), test.labelled_y(), **weights))

    def rescorer(self, model: Any, test: Dataset) -> Callable[..., float]:
        """As for a `Metric`, but the model has to predict again each time."""

        def rescore(kept: NDArray[np.bool_] | None = None) -> float:
            return self.score(model, test if kept is None else test.take(np.flatnonzero(kept)))

        return rescore


Scorer = Metric | ModelScorer


def can_score_recordings(scorer: Scorer) -> TypeGuard[Metric]:
    """Whether it reads only predictions of the kinds that a `Recording` holds, and no model."""
    return isinstance(scorer, Metric) and "predict_log_proba" not in scorer.methods


def classes_of(estimator: Any, data: Dataset) -> Classes:
    """The sorted classes, for a classifier of one column of labels."""
    labelled = is_classifier(estimator) and data.y.size == len(data.y)
    return encode_labels(data.y.ravel())[0] if labelled else None


def make_scorers(estimator: Any, scoring: Any, data: Dataset) -> dict[str, Scorer]:
    """Scorers by name. A single one, or the estimator's own `score` for None, is named "score"."""
    named = _by_name(scoring)
    if not named:
        raise ValueError("scoring names no metric")
    classes = classes_of(estimator, data)
    return {
        name: one_scorer(_own_metric(estimator) if one is None else one, data, classes)
        for name, one in named.items()
    }


def one_scorer(scoring: Any, data: Dataset, classes: Classes) -> Scorer:
    """The scorer that a name or a function stands for; by default accuracy or R²."""
    if scoring is None:
        scoring = "r2" if classes is None else "accuracy"
    if isinstance(scoring, str):
        if metric := own_metric(scoring, classes):
            if metric.within_time:
                check_panel(data, f"scoring={scoring!r}")
            return metric
        name, scoring = scoring, get_scorer(scoring)
    elif callable(scoring):
        name = scorer_name(scoring)
    else:
        raise TypeError(f"scoring must be one metric's name or one scorer, got {scoring!r}")
    if is_made_scorer(scoring):
        # Several columns of labels have a list of probabilities, which only scikit-learn reads.
        plain = classes is not None or scorer_methods(scoring) == ("predict",)
        return as_metric(name, scoring, classes) if plain else ModelScorer(name, scoring)
    if getattr(scoring, "__module__", "").startswith("sklearn.metrics.") and name != "score":
        raise ValueError(f"scoring={name} is a metric, not a scorer; wrap it in make_scorer")
    return ModelScorer(name, scoring)


def deciding_metric(names: list[str], refit: Any) -> str | None:
    """The metric that a search's `refit` names; for True and False, the first."""
    if isinstance(refit, bool):
        return names[0]
    return refit if refit in names else None


def _by_name(scoring: Any) -> Mapping[str, Any]:
    if isinstance(scoring, list | tuple | set):
        return {name: name for name in (sorted(scoring) if isinstance(scoring, set) else scoring)}
    return scoring if isinstance(scoring, Mapping) else {"score": scoring}


def _own_metric(estimator: Any) -> Any:
    """What the estimator's `score` measures, so that a baseline is measured in the same way."""
    if isinstance(estimator, Pipeline):
        return _own_metric(estimator[-1])
    if isinstance(estimator, RFE | FrozenEstimator | SelfTrainingClassifier):
        scoring = estimator.scoring if isinstance(estimator, RFECV) else None
        return _own_metric(estimator.estimator) if scoring is None else scoring
    if is_search(estimator):
        scoring = estimator.scoring
        if isinstance(scoring, list | tuple | set | Mapping):
            name = deciding_metric(list(_by_name(scoring)), estimator.refit)
            if name is None:
                raise ValueError("scoring must be given, since the search refits by no one metric")
            return _by_name(scoring)[name]
        return _own_metric(estimator.estimator) if scoring is None else scoring
    if not hasattr(estimator, "score"):
        raise TypeError(f"scoring must be given, since {type(estimator).__name__} has no score")
    method = getattr(type(estimator), "score", None)
    ours = getattr(method, "__module__", "").startswith("fastens.")
    if ours or method in (ClassifierMixin.score, RegressorMixin.score):
        return "accuracy" if is_classifier(estimator) else "r2"
    return own_score


def own_score(model: Any, X: Any, y: Any, **weights: Any) -> Any:
    return model.score(X, y, **weights)
