"""What the patched forests and bagging share. fastens fits the members, and nothing else."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib.parallel import BACKENDS, get_active_backend
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from fastens._data.dataset import Dataset
from fastens._engine.runner import run
from fastens._threads.forks import cached_property
from fastens.bagging.out_of_bag import rows_to_score, unseen_means
from fastens.compat.sklearn.accelerated import Accelerated
from fastens.compat.sklearn.seeded_bags import SEED_LIMIT, SeededBags
from fastens.compat.sklearn.trees import input_rules, is_too_sparse, our_tree, their_tree
from fastens.learners.learner import Ballot, Committee, Learner
from fastens.learners.tree_learner import TreeLearner, TreeMembers
from fastens.resampling.plan import Draw

Features = NDArray[np.intp] | None

# Any other backend is the user's way to send the fits elsewhere, such as to a cluster.
_LOCAL_BACKENDS = [
    BACKENDS[name] for name in ("sequential", "threading", "multiprocessing", "loky")
]
_REHEARSAL = {"n_estimators": 1, "oob_score": False, "n_jobs": 1, "random_state": 0, "verbose": 0}


@dataclass(frozen=True)
class GrownTrees:
    """fastens' trees, each with the scikit-learn tree that it stands for and that tree's seed."""

    committee: TreeMembers
    features: list[Features]
    templates: list[Any]
    seeds: list[int]
    layout: tuple[int, Ballot]  # The width of X, and the classes or outputs.

    def __len__(self) -> int:
        return len(self.seeds)

    def export(self) -> list[Any]:
        return list(map(their_tree, self.committee.members, self.templates, self.seeds))


class StandIn:
    """A member that fits nothing, and keeps the checked X and y that it was given."""

    random_state = 0

    def fit(self, X: Any, y: Any, **_: Any) -> None:
        self.X, self.y = X, y

    _fit = fit


class Bagged(Accelerated):
    """A forest or bagging. Its own code checks the inputs, sizes the bags and finds the classes."""

    n_estimators: int
    n_features_in_: int
    n_jobs: int | None
    oob_score: Any
    random_state: Any
    verbose: int
    warm_start: bool

    @cached_property
    def estimators_(self) -> list[Any]:
        """The members, as scikit-learn estimators."""
        return self._hand_over()

    def __len__(self) -> int:
        return len(self._ours or self.estimators_)

    def _n_kept(self) -> int:
        """How many earlier members this fit keeps."""
        backend = type(get_active_backend()[0])
        if backend not in _LOCAL_BACKENDS:
            raise ValueError(f"joblib's backend is {backend.__name__}")
        n_kept = len(self._ours or vars(self).get("estimators_", ())) if self.warm_start else 0
        if n_kept >= self.n_estimators:
            raise ValueError("warm_start has no members to add")
        return n_kept

    def _rehearse(self, X: Any, y: Any, sample_weight: Any) -> StandIn:
        """Run the original's `fit` with one stand-in for the members.

        That gives its own errors and warnings, and sets the private attributes that its other
        methods read, which differ from release to release. The earlier members are left in place.
        """
        stand_in, state = StandIn(), vars(self)
        passing: dict[str, Any] = {"estimators_": [], "estimators_features_": []}
        changes = _REHEARSAL | passing | {"_make_estimator": lambda **_: stand_in}
        kept = {name: state[name] for name in changes.keys() & state.keys()}
        state.update(changes)
        super(Accelerated, self).fit(X, y, sample_weight=sample_weight)  # type: ignore[misc]
        for name in changes:
            del state[name]
        state.update(kept)
        return stand_in

    def _draw_seeds(self, n_kept: int) -> list[int]:
        """Those of the new members, as the original draws them."""
        seeds = check_random_state(self.random_state).randint(SEED_LIMIT, size=self.n_estimators)
        return list(seeds[n_kept:].tolist())

    def _fit_members(
        self, learner: Learner, data: Dataset, plan: SeededBags, n_jobs: int | None
    ) -> tuple[list[Any], list[Features], list[int]]:
        """The members, the columns of each, and their seeds."""

        def fit(data: Dataset, draw: Draw) -> tuple[Any, Features, int | None]:
            return learner(data, draw), draw.features, draw.seed

        fitted = run(fit, data, plan, n_jobs=n_jobs, verbose=self.verbose)
        members, features, seeds = map(list, zip(*fitted, strict=True))
        return members, features, seeds

    def _grow_trees(
        self, template: Any, data: Dataset, plan: SeededBags, ballot: Ballot
    ) -> tuple[list[Features], Any]:
        """Add the plan's trees. Returns their columns, and X in the form to score them on."""
        tree = our_tree(template)
        if is_classifier(tree):
            tree.class_weight = None  # The plan's weights hold it.
        learner, layout = TreeLearner(tree, ballot), (self.n_features_in_, ballot)
        learner.check_features(BaseEstimator(), data.X, reset=True)
        binned = learner.prepare(data, self.n_jobs)
        binned = Dataset(binned.X, binned.y)  # Each draw carries its own weights.
        members, features, seeds = self._fit_members(learner, binned, plan, self.n_jobs)
        new = [members, features, [template] * len(members), seeds]
        earlier = self._ours if plan.members.start else None
        if earlier is not None:
            if earlier.layout != layout:
                raise ValueError("warm_start was given other columns, classes or outputs")
            old = earlier.committee.members, earlier.features, earlier.templates, earlier.seeds
            new = [before + added for before, added in zip(old, new, strict=True)]
        grown = GrownTrees(learner.committee(new[0], new[1]), new[1], new[2], new[3], layout)
        if plan.members.start and earlier is None:
            self.estimators_ = self.estimators_ + grown.export()
        else:
            self._keep(grown)
        # Earlier trees were grown in other bins.
        return features, data.X if plan.members.start else rows_to_score(data, binned).X

    def _checked_for_trees(self, X: Any) -> tuple[TreeMembers | None, Any]:
        """fastens' trees and X as they take it, or None and X if the original is to predict."""
        ours = self._ours
        if ours is None:
            return None, X
        if is_too_sparse(X):
            self._hand_over()
            return None, X
        return ours.committee, validate_data(
            self, X, reset=False, **input_rules(X, ours.templates[0])
        )

    def _score_out_of_bag(
        self, committee: Committee, plan: SeededBags, X: Any, y: NDArray[Any], unscored: float
    ) -> None:
        """Set the out-of-bag attributes. A classifier gives `unscored` to rows in every bag."""
        means = unseen_means(committee, [plan], Dataset(X), self.n_jobs)
        if (in_every_bag := np.isnan(means[:, 0])).any():
            warnings.warn(
                "Some inputs do not have OOB scores. This probably means too few estimators were "
                "used to compute any reliable oob estimates.",  # scikit-learn's text, for filters.
                stacklevel=5,
            )
        if is_classifier(self):
            means[in_every_bag] = unscored
            self.oob_decision_function_ = means
            metric, predicted = accuracy_score, means.argmax(axis=1)
        else:
            means[in_every_bag] = 0
            self.oob_prediction_ = without_lone_column(means)
            metric, predicted = r2_score, self.oob_prediction_
        self.oob_score_ = (self.oob_score if callable(self.oob_score) else metric)(y, predicted)


def without_lone_column(table: NDArray[Any]) -> NDArray[Any]:
    return table[:, 0] if table.shape[1:] == (1,) else table
