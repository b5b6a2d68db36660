"""What an ensemble asks of an estimator before it fits any member."""

from typing import Any

from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import Tags, get_tags


def seed_names(estimator: Any) -> list[str]:
    """Every `random_state` among its parameters and its parts', sorted."""
    names = estimator.get_params(deep=True)
    return sorted(name for name in names if name.rpartition("__")[2] == "random_state")


def check_learner(estimator: Any, classifies: bool) -> None:
    """Refuse what is not an estimator, or is one for the other task."""
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise TypeError(f"estimator must be an estimator instance, got {estimator!r}")
    if is_regressor(estimator) if classifies else is_classifier(estimator):
        kind = "classifier" if classifies else "regressor"
        raise TypeError(f"estimator must be a {kind}, got {estimator!r}")


def inherit_input_tags(tags: Tags, estimator: Any) -> Tags:
    """Make an ensemble's tags accept NaN and sparse input exactly when its learner's do."""
    if isinstance(estimator, BaseEstimator):
        member = get_tags(estimator).input_tags
        tags.input_tags.allow_nan, tags.input_tags.sparse = member.allow_nan, member.sparse
    return tags
