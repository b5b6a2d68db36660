"""scikit-learn's random forests and extra trees."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier

# The private module keeps the originals while the public names are patched.
from sklearn.ensemble import _forest
from sklearn.utils.class_weight import compute_sample_weight

from fastens._checks.rows import check_weights
from fastens._data.dataset import Dataset
from fastens.compat.sklearn.accelerated import refuse_extra_arguments
from fastens.compat.sklearn.bagged import Bagged, without_lone_column
from fastens.compat.sklearn.seeded_bags import SeededBags
from fastens.compat.sklearn.trees import our_tree, refuse_too_sparse
from fastens.learners.learner import Ballot
from fastens.resampling.bags import Balance


class _Forest(Bagged):
    bootstrap: bool
    class_weight: Any
    estimator: Any
    estimator_params: tuple[str, ...]
    n_classes_: Any
    n_outputs_: int
    _n_samples_bootstrap: int | None

    def apply(self, X: Any) -> Any:
        """The leaf that each row reaches in each tree."""
        trees, X = self._checked_for_trees(X)
        if trees is None:
            return super().apply(X)  # type: ignore[misc]
        return trees.ensemble.nodes(X, self.n_jobs)

    @property
    def feature_importances_(self) -> Any:
        """Each feature's share of the fall in impurity."""
        ours = self._ours
        if ours is None:
            return super().feature_importances_  # type: ignore[misc]
        totals = np.sum([tree.feature_importances_ for tree in ours.committee.members], axis=0)
        return totals / (totals.sum() or 1.0)

    def _fit_with_fastens(self, X: Any, y: Any, sample_weight: Any = None, **extra: Any) -> None:
        refuse_extra_arguments(extra)
        refuse_too_sparse(X)
        settings = {name: getattr(self, name) for name in self.estimator_params}
        template = clone(self.estimator).set_params(**settings | {"random_state": None})
        our_tree(template)  # This refuses what our trees lack before any work is done.
        n_kept = self._n_kept()
        if self.oob_score and (not self.bootstrap or (n_kept and self._ours is None)):
            raise ValueError("oob_score is set without bootstrap, or for scikit-learn's trees")
        checked = self._rehearse(X, y, sample_weight)
        targets, ballot = without_lone_column(checked.y), Ballot(self.n_outputs_)
        if is_classifier(self):
            ballot = Ballot(self.n_outputs_, tuple(np.atleast_1d(self.n_classes_).tolist()))
            targets = targets.astype(np.min_scalar_type(ballot.width))
            if self.oob_score and self.n_outputs_ > 1:
                raise ValueError("oob_score is set for several outputs")
        plan = self._plan(n_kept, y, targets, sample_weight)
        weights = plan.odds if plan.weights is None else plan.weights
        _, rows = self._grow_trees(template, Dataset(checked.X, targets, weights), plan, ballot)
        if self.oob_score:
            ours = self._ours
            whole = replace(plan, members=range(len(ours)), seeds=tuple(ours.seeds))
            self._score_out_of_bag(ours.committee, whole, rows, checked.y, unscored=0.0)

    def _plan(self, n_kept: int, y: Any, targets: NDArray[Any], sample_weight: Any) -> SeededBags:
        n_rows, class_weight = len(targets), self.class_weight
        per_bag = self.bootstrap and class_weight == "balanced_subsample"
        # From release 1.9, the original keeps the weights, and draws its bootstraps by them.
        newer = "_sample_weight" in vars(self)
        weights = check_weights(vars(self)["_sample_weight"] if newer else sample_weight, n_rows)
        if not newer and class_weight is not None and not per_bag:
            factors = compute_sample_weight(
                "balanced" if isinstance(class_weight, str) else class_weight, np.asarray(y)
            )
            weights = check_weights(factors if weights is None else factors * weights, n_rows)
        as_odds = newer and self.bootstrap
        return SeededBags(
            range(n_kept, self.n_estimators),
            seed=0,
            n_rows=n_rows,
            bag_size=self._n_samples_bootstrap or n_rows,
            bootstrap=self.bootstrap,
            weights=None if as_odds else weights,
            balance=Balance(targets.reshape(n_rows, -1), per_bag) if per_bag else None,
            seeds=tuple(self._draw_seeds(n_kept)),
            odds=weights if as_odds else None,
        )


class _ForestClassifier(_Forest):
    def predict_proba(self, X: Any) -> Any:
        """The trees' mean probabilities; with several outputs, a list of such arrays."""
        trees, X = self._checked_for_trees(X)
        if trees is None:
            return super().predict_proba(X)  # type: ignore[misc]
        means = trees.mean(X, self.n_jobs)
        if self.n_outputs_ == 1:
            return means
        return np.split(means, np.cumsum(self.n_classes_)[:-1], axis=1)


class _ForestRegressor(_Forest):
    def predict(self, X: Any) -> Any:
        """The trees' mean prediction."""
        trees, X = self._checked_for_trees(X)
        if trees is None:
            return super().predict(X)  # type: ignore[misc]
        return without_lone_column(trees.mean(X, self.n_jobs))


class RandomForestClassifier(_ForestClassifier, _forest.RandomForestClassifier):
    """`sklearn.ensemble.RandomForestClassifier`, fitted by fastens where it can be."""


class RandomForestRegressor(_ForestRegressor, _forest.RandomForestRegressor):
    """`sklearn.ensemble.RandomForestRegressor`, fitted by fastens where it can be."""


class ExtraTreesClassifier(_ForestClassifier, _forest.ExtraTreesClassifier):
    """`sklearn.ensemble.ExtraTreesClassifier`, fitted by fastens where it can be."""


class ExtraTreesRegressor(_ForestRegressor, _forest.ExtraTreesRegressor):
    """`sklearn.ensemble.ExtraTreesRegressor`, fitted by fastens where it can be."""
