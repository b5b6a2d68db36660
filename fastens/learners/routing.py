"""Finds the `fit` keywords that carry weights and spans to a learner, however it is wrapped."""

from dataclasses import dataclass
from typing import Any

import sklearn
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from fastens.resampling.folds import takes_spans


@dataclass(frozen=True)
class FitKeywords:
    """Keywords for the weights and the spans; none where the learner does not take them."""

    weights: tuple[str, ...]
    spans: tuple[str, ...]
    routed: bool  # Whether they rely on scikit-learn's metadata routing.


def fit_keywords(estimator: Any) -> FitKeywords:
    """Follow the user's metadata requests where they cover everything; else name the steps."""
    weights, spans = _keywords(estimator, "sample_weight"), _keywords(estimator, "spans")
    if sklearn.get_config()["enable_metadata_routing"]:
        router = get_routing_for_object(estimator)
        routed_weights, routed_spans = (
            tuple(router.consumes("fit", [name])) for name in ("sample_weight", "spans")
        )
        if (routed_weights or not weights) and (routed_spans or not spans):
            return FitKeywords(routed_weights, routed_spans, routed=True)
    return FitKeywords(weights, spans, routed=False)


def takes_weights(estimator: Any) -> bool:
    return bool(fit_keywords(estimator).weights)


def is_search(estimator: Any) -> bool:
    """Whether it tunes another estimator's parameters, as `GridSearchCV` does."""
    return hasattr(estimator, "refit") and hasattr(estimator, "estimator")


def _keywords(estimator: Any, name: str) -> tuple[str, ...]:
    if isinstance(estimator, Pipeline):
        # Weights go to the last step alone; any step may need spans to avoid a leak.
        steps = estimator.steps if name == "spans" else estimator.steps[-1:]
        return tuple(f"{step}__{key}" for step, part in steps for key in _keywords(part, name))
    if isinstance(estimator, TransformedTargetRegressor):
        return _keywords(estimator.regressor, name)
    if not hasattr(estimator, "fit"):
        return ()
    if has_fit_parameter(estimator, name):
        return (name,)
    if is_search(estimator):
        purges = name == "spans" and takes_spans(estimator.cv)
        return _keywords(estimator.estimator, name) + (("groups",) if purges else ())
    return ()
