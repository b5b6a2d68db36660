"""Looks inside a fitted bagging ensemble or forest, ours or scikit-learn's."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted, validate_data

from fastens._engine.dataset import Dataset, count_rows, take_rows
from fastens._engine.scoring import score
from fastens._engine.validation import indexable_rows, make_dataset, shape_targets
from fastens.ensemble.any_learner import AnyCommittee
from fastens.ensemble.base_bagging import BaseBagging
from fastens.ensemble.learner import Ballot
from fastens.evaluation.recording import Recording, named_scorer
from fastens.theory import average_correlation

# Enough to estimate a mean correlation to about two digits.
SAMPLED_MEMBERS, SAMPLED_ROWS = 50, 2000


def is_bagger(estimator: Any) -> bool:
    """Whether the estimator averages members that were fitted on bags of rows."""
    return hasattr(estimator, "oob_score") and hasattr(estimator, "bootstrap")


def member_ballots(model: Any, X: Any, members: Iterable[int]) -> Iterator[NDArray[np.float64]]:
    """Each chosen member's class probabilities or predictions, rows x width."""
    if isinstance(model, BaseBagging):
        X = model._learner.check_features(model, indexable_rows(X), reset=False)
        features, committee = model._member_features(), model._learner.committee
    else:
        X = validate_data(
            model, X, reset=False, accept_sparse="csr", dtype=None, ensure_all_finite=False
        )
        features = getattr(model, "estimators_features_", [None] * len(model))
        ballot = Ballot(1, (len(model.classes_),) if is_classifier(model) else None)

        def committee(members: Any, features: Any) -> Any:
            return AnyCommittee(members, features, ballot)

    return (committee([model[index]], [features[index]]).mean(X, 1) for index in members)


def count_members(model: Any) -> int:
    """The size of an ensemble that `member_ballots` can look into."""
    if not is_bagger(model):
        raise TypeError(f"model must be a bagging ensemble or a forest, got {type(model).__name__}")
    check_is_fitted(model)
    if getattr(model, "n_outputs_", 1) > 1:
        raise ValueError("model must have a single output")
    return len(model)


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
    model: Any, X: Any, y: Any, scoring: Any = None, sample_weight: Any = None
) -> tuple[str, dict[int, float]]:
    """The metric's name, and the score of the first n members for up to 100 values of n."""
    n_members = count_members(model)
    data = make_dataset(X, y, sample_weight)
    answers = Dataset(None, shape_targets(data.y), data.weights)
    classes = getattr(model, "classes_", None)
    metric, scorer = named_scorer(scoring, classes is not None)
    sizes = set(np.geomspace(1, n_members, 100).round())
    scores, total = {}, np.zeros(())
    for size, ballot in enumerate(member_ballots(model, data.X, range(n_members)), start=1):
        total = total + ballot
        if size in sizes:
            scores[size] = score(scorer, Recording.of_ballots(total / size, classes), answers)
    return metric, scores
