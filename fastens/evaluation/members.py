"""Looks inside a fitted bagging ensemble or forest, ours or scikit-learn's, even in a Pipeline."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, validate_data

from fastens._data.dataset import count_rows, take_rows
from fastens._data.door import make_dataset
from fastens._data.targets import shape_targets
from fastens.bagging.base import BaseBagging
from fastens.evaluation.recording import Recording
from fastens.evaluation.scoring import one_scorer
from fastens.learners.any_committee import AnyCommittee
from fastens.learners.learner import Ballot
from fastens.learners.predictions import through_steps
from fastens.theory import average_correlation

# Enough to estimate a mean correlation to about two digits.
SAMPLED_MEMBERS, SAMPLED_ROWS = 50, 2000


def last_step(estimator: Any) -> tuple[str, Any]:
    """The prefix of its parameters' names and the estimator that ends a Pipeline, or is alone."""
    if type(estimator) is not Pipeline:
        return "", estimator
    name, step = estimator.steps[-1]
    prefix, step = last_step(step)
    return f"{name}__{prefix}", step


def is_bagger(estimator: Any) -> bool:
    """Whether the estimator ends by averaging members that were fitted on bags of rows."""
    _, step = last_step(estimator)
    return hasattr(step, "oob_score") and hasattr(step, "bootstrap")


def member_ballots(model: Any, X: Any, members: Iterable[int]) -> Iterator[NDArray[np.float64]]:
    """Each chosen member's class probabilities or predictions, rows x width."""
    model, X = through_steps(model, X)
    if isinstance(model, BaseBagging):
        return model.member_predictions(X, members)
    X = validate_data(
        model, X, reset=False, accept_sparse="csr", dtype=None, ensure_all_finite=False
    )
    features = getattr(model, "estimators_features_", [None] * len(model))
    ballot = Ballot(1, (len(model.classes_),) if is_classifier(model) else None)
    return (AnyCommittee([model[i]], [features[i]], ballot).mean(X, 1) for i in members)


def count_members(model: Any) -> int:
    """The size of an ensemble that `member_ballots` can look into."""
    if not is_bagger(model):
        raise TypeError(f"model must be a bagging ensemble or a forest, got {type(model).__name__}")
    _, ensemble = last_step(model)
    check_is_fitted(ensemble)
    if getattr(ensemble, "n_outputs_", 1) > 1:
        raise ValueError("model must have a single output")
    return len(ensemble)


def member_correlation(model: Any, X: Any) -> float:
    """The mean correlation of the members' predictions, or NaN if none of them varies."""
    n_rows = count_rows(X)
    sample = take_rows(X, np.linspace(0, n_rows - 1, min(n_rows, SAMPLED_ROWS)).astype(np.intp))
    chosen = range(min(count_members(model), SAMPLED_MEMBERS))
    ballots = np.array(list(member_ballots(model, sample, chosen)))
    if len(chosen) < 2 or (ballots == ballots[:, :1]).all():
        return np.nan
    ballots -= ballots.mean(axis=1, keepdims=True)  # Each class about its own mean.
    return average_correlation(ballots.reshape(len(chosen), -1)).correlation


def scores_by_size(
    model: Any, X: Any, y: Any, scoring: Any = None, sample_weight: Any = None, spans: Any = None
) -> tuple[str, dict[int, float]]:
    """The metric's name, and the score of the first n members for up to 100 values of n."""
    n_members = count_members(model)
    data = make_dataset(X, y, sample_weight, spans)
    data = replace(data, y=shape_targets(data.y))
    classes = getattr(model, "classes_", None)
    scorer = one_scorer(scoring, data, None if classes is None else np.union1d(classes, data.y))
    sizes = set(np.geomspace(1, n_members, 100).round())
    scores, total = {}, np.zeros(())
    for size, ballot in enumerate(member_ballots(model, data.X, range(n_members)), start=1):
        total = total + ballot
        if size in sizes:
            scores[size] = scorer.score(Recording.of_ballots(total / size, classes), data)
    return scorer.name, scores
