"""The Learner for any scikit-learn estimator or Pipeline."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.utils import get_tags

from fastens._checks.rows import refuse_cells
from fastens._checks.seeds import child_seed
from fastens._data.columns import check_columns, numeric_features
from fastens._data.dataset import Dataset, count_rows, is_row_major, take_features, take_rows
from fastens._data.frames import is_frame
from fastens._engine.sharing import shared_rows
from fastens._threads.forks import cached_property
from fastens.learners.any_committee import AnyCommittee
from fastens.learners.class_settings import drop_absent_classes, has_class_settings
from fastens.learners.direct_linear import fit_directly, is_least_squares
from fastens.learners.learner import Ballot
from fastens.learners.member_inputs import (
    may_read_labels,
    needs_finite_numbers,
    needs_frame,
    never_changes_input,
    takes_documents,
)
from fastens.learners.members import seed_names
from fastens.learners.renumbered import Renumbered, has_consecutive_labels, needs_consecutive_labels
from fastens.learners.routing import Route, find_route
from fastens.learners.shared_generator import generator_users, turn_at_generator
from fastens.resampling.plan import Draw
from fastens.spans import Spans


class AnyLearner:
    """Fits a fresh copy of any estimator to a draw, for ensembles, folds and backtests alike.

    The estimator is inspected once, here, so build one learner for all of a plan's fits.

    Parameters
    ----------
    estimator : estimator
        It is never changed.
    ballot : Ballot, optional
        What each member adds to a `committee`, if they are to predict together.
    labels : ndarray, optional
        If y holds class numbers, the labels that members should see in their place.
    allow_one_class : bool
        Give a constant member for a classifier's draw that holds a single class, since many
        learners refuse such data. The members of a committee always may be constant.
    """

    checks_partitions = False

    def __init__(
        self,
        estimator: Any,
        ballot: Ballot | None = None,
        labels: NDArray[Any] | None = None,
        *,
        allow_one_class: bool = False,
    ) -> None:
        self.template = clone(estimator)
        if isinstance(estimator, BaseEstimator) and get_tags(estimator).input_tags.pairwise:
            raise ValueError(
                f"{type(estimator).__name__} takes precomputed kernels or distances, which cannot "
                "be resampled by row; give it the features and a kernel or metric"
            )
        self.labels, self._ballot, self._keeps_frames = labels, ballot, False
        classifies = is_classifier(self.template)
        self._user_routes = sklearn.get_config()["enable_metadata_routing"]
        self._route = find_route(self.template, False, self._user_routes)
        self._generator_users = generator_users(self.template)
        self._allow_one_class = classifies and (allow_one_class or ballot is not None)
        self._lists_classes = classifies and has_class_settings(self.template)
        self._renumbers = needs_consecutive_labels(self.template)
        self._spares_input = never_changes_input(self.template)
        self._reads_labels = may_read_labels(self.template)
        self._is_least_squares = is_least_squares(self.template)
        self._parameters_passed = False
        self._seed_names = seed_names(self.template)
        plain = getattr(type(estimator), "set_params", None) is BaseEstimator.set_params
        self._seed_is_attribute = plain and self._seed_names == ["random_state"]

    @property
    def takes_weights(self) -> bool:
        return bool(self._route.weights)

    @cached_property
    def _purged_route(self) -> Route:
        """Found only once there are spans, because a wrapper that cannot be purged raises."""
        return find_route(self.template, True, self._user_routes)

    @cached_property
    def _needs_finite(self) -> bool:
        return needs_finite_numbers(self.template)

    def check_features(self, ensemble: Any, X: Any, reset: bool) -> Any:
        learner = self.template
        if len(X.shape) == 1 and np.asarray(X).dtype.kind in "OSTU" and takes_documents(learner):
            check_columns(ensemble, np.empty((1, 1)), reset)
            return np.asarray(X)
        if reset:
            self._keeps_frames = is_frame(X) and needs_frame(learner, X)
        if is_frame(X) and self._keeps_frames and count_rows(X):
            check_columns(ensemble, X, reset)
            return X
        X = numeric_features(
            ensemble,
            X,
            reset,
            accept_sparse=["csr", "csc"] if reset else "csr",
            dtype="numeric" if is_frame(X) or self._needs_finite else None,
            ensure_all_finite=False,
        )
        if self._needs_finite and isinstance(X, np.ndarray) and not np.isfinite(X).all():
            # A member would report its bag's row number, and only if it drew that row.
            refuse_cells(ensemble, ~np.isfinite(X), "contains NaN or infinity")
        return X

    def prepare(self, data: Dataset, n_jobs: int | None) -> Dataset:
        return data

    def committee(
        self, members: Sequence[Any], features: Sequence[NDArray[np.intp] | None]
    ) -> AnyCommittee:
        assert self._ballot is not None
        return AnyCommittee(list(members), list(features), self._ballot, self.labels)

    def __call__(self, data: Dataset, draw: Draw) -> Any:
        route = self._route if data.spans is None else self._purged_route
        rows, weights = self._rows_and_weights(data, draw)
        take = shared_rows if self._spares_input else take_rows
        X, y = take_features(take(data.X, rows), draw.features), self._labelled(data.y[rows])
        if self._allow_one_class and y.ndim == 1 and (y == y[0]).all():
            return DummyClassifier().fit(X, y)
        spans = None
        if data.spans is not None and (route.spans or route.folds):
            spans = data.spans[rows]
        member = self._fresh_member(route, draw.seed, spans)
        if self._is_least_squares and fit_directly(member, X, y, weights):
            return member
        member = self._suited_to_classes(member, y, data.y)
        if self._reads_labels and data.y_labels is not None and is_frame(X):
            y = data.y_labels[rows].put_on(y)
        arguments = dict.fromkeys(route.spans, spans)
        if weights is not None:
            arguments |= dict.fromkeys(route.weights, weights)
        with (
            sklearn.config_context(
                enable_metadata_routing=route.routed,
                skip_parameter_validation=self._parameters_passed or None,
            ),
            turn_at_generator(self.template, self._generator_users, X),
        ):
            member.fit(X, y, **arguments)
        self._parameters_passed = True  # Checking them again is a fifth of a small fit.
        return member

    def _rows_and_weights(self, data: Dataset, draw: Draw) -> tuple[Any, Any]:
        if not self.takes_weights and draw.weights is None and draw.counts is not None:
            return draw.repeated_rows(), None
        weights = draw.fit_weights(data.weights)
        if weights is not None and not self.takes_weights:
            name = type(self.template).__name__
            raise TypeError(f"sample_weight was given, but {name}.fit takes no weights")
        rows = draw.rows
        unbroken = len(rows) and rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all()
        if unbroken and self._spares_input and is_row_major(data.X):
            return slice(rows[0], rows[-1] + 1), weights  # A view, in place of a copy.
        return rows, weights

    def _labelled(self, y: NDArray[Any]) -> NDArray[Any]:
        return y if self.labels is None else self.labels[y]

    def _fresh_member(self, route: Route, seed: int | None, spans: Spans | None) -> Any:
        if self._is_least_squares and seed is None:
            return copy.copy(route.template)  # Its settings are all plain values.
        # Several times as fast as another `clone`.
        member, folds = copy.deepcopy((route.template, route.folds))
        for each in folds:
            each.spans = spans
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

    def _suited_to_classes(self, member: Any, y: NDArray[Any], whole_y: NDArray[Any]) -> Any:
        """The member, able to fit a y that lacks some of the classes of the whole."""
        if self._lists_classes and y.ndim == 1:
            classes = self._labelled(np.sort(pd.unique(whole_y)))
            present = pd.Index(classes).isin(pd.unique(y))
            if not present.all():
                drop_absent_classes(member, classes, present)
        return Renumbered(member) if self._renumbers and not has_consecutive_labels(y) else member


def fit_member(estimator: Any, data: Dataset, draw: Draw) -> Any:
    """A fitted copy of `estimator`. For many draws, build one `AnyLearner`."""
    return AnyLearner(estimator)(data, draw)
