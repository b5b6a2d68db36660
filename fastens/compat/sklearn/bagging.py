"""scikit-learn's bagging, of trees and of any other learner."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.dummy import DummyClassifier

# The private module keeps the originals while the public names are patched.
from sklearn.ensemble import _bagging
from sklearn.utils import check_array
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter, validate_data

from fastens._checks.rows import check_weights
from fastens._data.dataset import Dataset
from fastens._data.targets import regression_targets
from fastens.compat.sklearn.accelerated import refuse_extra_arguments, refuse_routing
from fastens.compat.sklearn.bagged import Bagged, Features, without_lone_column
from fastens.compat.sklearn.seeded_bags import SeededPatches
from fastens.compat.sklearn.trees import is_plain_tree, our_tree, refuse_too_sparse, tree_input
from fastens.learners.any_committee import AnyCommittee
from fastens.learners.any_learner import AnyLearner
from fastens.learners.learner import Ballot, Committee
from fastens.learners.small_fits import threads_for

# The original leaves it to its members to judge X's values.
_ANY_TABLE = {"accept_sparse": ["csr", "csc"], "dtype": None, "ensure_all_finite": False}


class _Bagging(Bagged):
    bootstrap: bool
    bootstrap_features: bool
    classes_: NDArray[Any]
    estimators_features_: list[NDArray[np.intp]]
    _get_estimator: Any
    _max_features: int
    _max_samples: int
    # What the members cast, if fastens fitted them and they are not trees. They need no export.
    _ballot: Ballot | None = None

    def _fit_with_fastens(self, X: Any, y: Any, sample_weight: Any = None, **extra: Any) -> None:
        refuse_extra_arguments(extra)
        refuse_routing()
        if self.oob_score and (self.warm_start or not self.bootstrap):
            raise ValueError("oob_score is set with warm_start or without bootstrap")
        template, n_kept = clone(self._get_estimator()), self._n_kept()
        if is_plain_tree(template):
            refuse_too_sparse(X)
            our_tree(template)  # This refuses what our trees lack before any work is done.
        self._rehearse(X, y, sample_weight)
        targets, ballot = self._targets(y)
        plan = self._plan(n_kept, template, len(targets), sample_weight)
        earlier_features = self.estimators_features_ if n_kept else []
        add = self._add_trees if is_plain_tree(template) else self._add_others
        features, rows = add(template, X, targets, plan, ballot)
        every = np.arange(self.n_features_in_)
        self.estimators_features_ = earlier_features + [every if f is None else f for f in features]
        self._seeds = np.array(plan.seeds)
        if self.warm_start:
            vars(self).pop("oob_score_", None)
        if self.oob_score:
            committee = self._others() or self._ours.committee
            self._score_out_of_bag(committee, plan, rows, targets, unscored=np.nan)

    def _prepare_to_fall_back(self) -> None:
        super()._prepare_to_fall_back()
        self._ballot = None

    def _targets(self, y: Any) -> tuple[NDArray[Any], Ballot]:
        """y as the members see it. Classes are positions, whatever the members' settings say."""
        targets = without_lone_column(np.asarray(y))
        if is_classifier(self):
            return np.searchsorted(self.classes_, targets), Ballot(1, (len(self.classes_),))
        return regression_targets(targets, multi_output=True), Ballot(targets[:1].size)

    def _plan(self, n_kept: int, template: Any, n_rows: int, sample_weight: Any) -> SeededPatches:
        weights = check_weights(sample_weight, n_rows)
        as_odds = "_sample_weight" in vars(self)  # The releases that keep the weights draw by them.
        return SeededPatches(
            range(n_kept, self.n_estimators),
            seed=0,
            n_rows=n_rows,
            bag_size=self._max_samples,
            bootstrap=self.bootstrap,
            weights=None if as_odds else weights,
            weighted_fit=has_fit_parameter(template, "sample_weight"),
            n_features=self.n_features_in_,
            n_member_features=self._max_features,
            bootstrap_features=self.bootstrap_features,
            seeds=tuple(self._draw_seeds(n_kept)),
            odds=weights if as_odds else None,
        )

    def _add_trees(
        self, template: Any, X: Any, y: NDArray[Any], plan: SeededPatches, ballot: Ballot
    ) -> tuple[list[Features], Any]:
        """Fit the plan's members. Returns their columns, and X as they predict from it."""
        if is_classifier(template) != is_classifier(self):
            raise ValueError("the trees are for the other task")
        if getattr(template, "class_weight", None) is not None:
            # The original's trees see all of y, so their class weights do not vary by bag.
            factors = compute_sample_weight(template.class_weight, y)
            factors = factors if plan.weights is None else factors * plan.weights
            plan = replace(plan, weights=check_weights(factors, len(y)))
        weights = plan.odds if plan.weights is None else plan.weights
        data = Dataset(tree_input(X, template, self), y, weights)
        self._ballot = None
        return self._grow_trees(template, data, plan, ballot)

    def _add_others(
        self, template: Any, X: Any, y: NDArray[Any], plan: SeededPatches, ballot: Ballot
    ) -> tuple[list[Features], Any]:
        """As `_add_trees`, for any other learner."""
        learner = AnyLearner(template, ballot)
        X = learner.check_features(BaseEstimator(), check_array(X, **_ANY_TABLE), reset=True)
        n_jobs = threads_for([template], X, self.n_jobs, plan.bag_size)
        members, features, _ = self._fit_members(learner, Dataset(X, y), plan, n_jobs)
        if is_classifier(self):
            _refuse_missing_classes(members, template, ballot.width)
        earlier = self.estimators_ if plan.members.start else []
        self.estimators_ = earlier + members
        self._unexported, self._ballot = None, ballot
        return features, X

    def _others(self) -> Committee | None:
        """The members that are not trees, as they stand now."""
        if self._ballot is None:
            return None
        every = np.arange(self.n_features_in_)
        features = [None if np.array_equal(f, every) else f for f in self.estimators_features_]
        return AnyCommittee(self.estimators_, features, self._ballot, None)

    def _mean_ballot(self, X: Any, params: dict[str, Any]) -> NDArray[np.float64] | None:
        """The members' mean, or None if the original is to predict."""
        if params:
            return None
        if (others := self._others()) is not None:
            return others.mean(validate_data(self, X, reset=False, **_ANY_TABLE), self.n_jobs)
        trees, X = self._checked_for_trees(X)
        return None if trees is None else trees.mean(X, self.n_jobs)


def _refuse_missing_classes(members: list[Any], template: Any, n_classes: int) -> None:
    """The original's weighted members see every class, if only at zero weight."""
    needs_all = has_fit_parameter(template, "sample_weight")
    for member in members:
        constant = type(member) is DummyClassifier and type(template) is not DummyClassifier
        if constant or (needs_all and len(getattr(member, "classes_", ())) < n_classes):
            raise ValueError("a bag lacks a class that its member needs")


def _members_have_decisions(model: Any) -> bool:
    """Scorers probe for `decision_function`, and the original's probe would export every tree."""
    members = vars(model).get("estimators_")
    return hasattr(members[0] if members else model._get_estimator(), "decision_function")


class BaggingClassifier(_Bagging, _bagging.BaggingClassifier):
    """`sklearn.ensemble.BaggingClassifier`, fitted by fastens where it can be."""

    def predict_proba(self, X: Any, **params: Any) -> Any:
        """The members' mean probabilities, or their vote shares."""
        means = self._mean_ballot(X, params)
        return super().predict_proba(X, **params) if means is None else means

    def predict_log_proba(self, X: Any, **params: Any) -> Any:
        """The logarithm of `predict_proba`."""
        if params or self._ours is None:
            return super().predict_log_proba(X, **params)
        return np.log(self.predict_proba(X))

    @available_if(_members_have_decisions)
    def decision_function(self, X: Any, **params: Any) -> Any:
        """The mean of the members' decision functions."""
        return super().decision_function(X, **params)


class BaggingRegressor(_Bagging, _bagging.BaggingRegressor):
    """`sklearn.ensemble.BaggingRegressor`, fitted by fastens where it can be."""

    def predict(self, X: Any, **params: Any) -> Any:
        """The members' mean prediction."""
        means = self._mean_ballot(X, params)
        return super().predict(X, **params) if means is None else without_lone_column(means)
