"""Clones, seeds, fits and queries one member."""

import copy
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.utils import Tags, get_tags

from fastens._checks.seeds import child_seed
from fastens._data.dataset import Dataset, take_features, take_rows
from fastens.learners.renumbered import Renumbered, has_consecutive_labels, needs_consecutive_labels
from fastens.learners.routing import fit_keywords
from fastens.learners.shared_generator import generator_users, turn_at_generator
from fastens.resampling.plan import Draw


class Trainer:
    """A job that fits a fresh copy of one estimator to a draw.

    The estimator is inspected once, here, so build one trainer for all of a plan's fits.
    With `allow_one_class`, a classifier's draw that holds a single class gives a constant
    member, since many learners refuse such data.
    """

    def __init__(self, estimator: Any, allow_one_class: bool = False) -> None:
        self.template = clone(estimator)
        if isinstance(estimator, BaseEstimator) and get_tags(estimator).input_tags.pairwise:
            raise ValueError(
                f"{type(estimator).__name__} takes precomputed kernels or distances, which cannot "
                "be resampled by row; give it the features and a kernel or metric"
            )
        self.keywords = fit_keywords(self.template)
        self._generator_users = generator_users(self.template)
        self._allow_one_class = allow_one_class and is_classifier(self.template)
        self._renumbers = needs_consecutive_labels(self.template)
        self._parameters_passed = False
        self._seed_names = seed_names(self.template)
        plain = getattr(type(estimator), "set_params", None) is BaseEstimator.set_params
        self._seed_is_attribute = plain and self._seed_names == ["random_state"]

    @property
    def takes_weights(self) -> bool:
        return bool(self.keywords.weights)

    def __call__(self, data: Dataset, draw: Draw) -> Any:
        rows, arguments = self._rows_and_arguments(data, draw)
        X, y = take_features(take_rows(data.X, rows), draw.features), data.y[rows]
        if self._allow_one_class and y.ndim == 1 and (y == y[0]).all():
            return DummyClassifier().fit(X, y)
        member = self._fresh_member(draw.seed)
        if self._renumbers and not has_consecutive_labels(y):
            member = Renumbered(member)
        with (
            sklearn.config_context(
                enable_metadata_routing=self.keywords.routed,
                skip_parameter_validation=self._parameters_passed or None,
            ),
            turn_at_generator(self.template, self._generator_users, X),
        ):
            member.fit(X, y, **arguments)
        self._parameters_passed = True  # Checking them again is a fifth of a small fit.
        return member

    def _rows_and_arguments(self, data: Dataset, draw: Draw) -> tuple[Any, dict[str, Any]]:
        rows = draw.rows
        arguments: dict[str, Any] = {}
        if not self.takes_weights and draw.weights is None and draw.counts is not None:
            rows = draw.repeated_rows()
        elif (weights := draw.fit_weights(data.weights)) is not None:
            if not self.takes_weights:
                name = type(self.template).__name__
                raise TypeError(f"sample_weight was given, but {name}.fit takes no weights")
            arguments = dict.fromkeys(self.keywords.weights, weights)
        if data.spans is not None and self.keywords.spans:
            arguments |= dict.fromkeys(self.keywords.spans, data.spans[rows])
        return rows, arguments

    def _fresh_member(self, seed: int | None) -> Any:
        member = copy.deepcopy(self.template)  # Several times as fast as another `clone`.
        if seed is None or not self._seed_names:
            return member
        if self._seed_is_attribute:
            member.random_state = seed % 2**31  # `set_params` would be a tenth of a small fit.
        else:
            seeds = {
                name: (child_seed(seed, i) if i else seed) % 2**31
                for i, name in enumerate(self._seed_names)
            }
            member.set_params(**seeds)
        return member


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


def fit_member(estimator: Any, data: Dataset, draw: Draw) -> Any:
    """A fitted copy of `estimator`. For many draws, build one `Trainer`."""
    return Trainer(estimator)(data, draw)


def predict_member(
    member: Any, X: Any, method: str = "predict", classes: NDArray[Any] | None = None
) -> NDArray[Any]:
    """`member.<method>(X)`, with a column for each of the sorted `classes` where it has columns.

    A class that the member never saw gets probability 0.
    """
    output = np.asarray(getattr(member, method)(untouchable(X)))
    if classes is None or method == "predict" or len(member.classes_) == len(classes):
        return output
    if method not in ("predict_proba", "predict_log_proba"):
        unseen = np.setdiff1d(classes, member.classes_).tolist()
        raise ValueError(
            f"{method} has no value for the classes {unseen}, which a training fold lacks; "
            "use predict_proba or fewer folds"
        )
    aligned = np.full((len(output), len(classes)), 0.0 if method == "predict_proba" else -np.inf)
    aligned[:, np.searchsorted(classes, member.classes_)] = output
    return aligned


def untouchable(X: Any) -> Any:
    """X such that a step with `copy=False` cannot change the caller's data."""
    if isinstance(X, np.ndarray):
        X = X.view()
        X.flags.writeable = False
        return X
    return X.copy() if isinstance(X, pd.DataFrame) or sparse.issparse(X) else X
