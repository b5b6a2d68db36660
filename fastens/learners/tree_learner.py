"""Bagging's members for our own trees: shared bins, no copies of X, and packed prediction."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from fastens._data.dataset import Dataset
from fastens._data.partitions import Partitioned
from fastens._engine.sharing import depths_to_cut
from fastens.learners.learner import Ballot
from fastens.resampling.plan import Draw
from fastens.tree.bins import Binned
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.estimators import (
    LATEST_CHANGE,
    BaseTree,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
)
from fastens.tree.features import FittedColumns, check_features
from fastens.tree.grower import Grower, bin_for_growing, channel_numbers
from fastens.tree.rules import Rules, make_rules
from fastens.tree.shrinking import shrunk
from fastens.tree.structure import Tree


class TreeLearner:
    """Grows copies of one tree on X's bins. With `keeps_targets`, they can give quantiles."""

    takes_weights = True
    checks_partitions = True

    def __init__(self, tree: BaseTree, ballot: Ballot, keeps_targets: bool = False) -> None:
        self._tree, self._keeps_targets = tree, keeps_targets
        self._ballot = ballot
        self._n_classes = ballot.n_classes or ()
        self._n_rows = 0
        self._shrinkage = 1.0
        self._depths: tuple[int, ...] = ()
        self._columns = FittedColumns()
        self._growers: WeakKeyDictionary[Binned, Grower] = WeakKeyDictionary()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_growers": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _growers=WeakKeyDictionary())

    @staticmethod
    def suits(estimator: Any) -> bool:
        """Whether the estimator's own `fit` would do nothing that this learner leaves out."""
        plain = type(estimator) in (DecisionTreeClassifier, DecisionTreeRegressor)
        return plain and getattr(estimator, "class_weight", None) is None

    def check_features(self, ensemble: Any, X: Any, reset: bool) -> Any:
        """X may be partitioned: a categorical column's levels come from all of its rows."""
        checked = check_features(ensemble, X, reset, self._tree)
        if reset:
            self.remember_columns(ensemble)
        return checked

    def remember_columns(self, ensemble: Any) -> None:
        """Note the columns that `ensemble` has recorded, which rules and members must fit."""
        self._columns = FittedColumns.of(ensemble, self._tree.categorical_features)

    def prepare(self, data: Dataset, n_jobs: int | None) -> Dataset:
        weights = data.weights
        self._n_rows = len(data) if weights is None else int(np.count_nonzero(weights))
        self._depths = depths_to_cut()
        rules = self._rules(None)  # This refuses bad parameters before the work starts.
        y = channel_numbers(data.y, self._n_classes) if self._n_classes else data.y
        return replace(data, X=bin_for_growing(data.X, weights, rules, n_jobs), y=y)

    @property
    def rules(self) -> Rules:
        """Those of a tree that sees every column of the prepared data."""
        return self._rules(None)

    def adapted(self, settings: Mapping[str, int], shrinkage: float) -> "TreeLearner":
        """A learner for the same prepared data, whose trees have these settings and are shrunk."""
        learner = copy.copy(self)
        learner._tree, learner._shrinkage = copy.copy(self._tree), shrinkage
        learner._tree.__dict__.update(settings)
        return learner

    def __call__(self, data: Dataset, draw: Draw) -> BaseTree:
        rows = draw.rows
        if not isinstance(data.X, Binned):  # This worker holds only some rows.
            data, rows = data.take(rows), np.arange(len(rows))
        binned = data.X
        if isinstance(binned, Partitioned):
            np.asarray(binned)  # Raises: they are too many for it.
        if draw.features is not None:
            binned = binned.take_features(draw.features)
        grower = self._growers.get(binned)
        if grower is None:
            # The grower holds a copy of the key. Holding the key would keep both alive for ever.
            grower = Grower(replace(binned), self._rules(draw.features), self._depths)
            self._growers[binned] = grower
        weights = draw.counts if draw.weights is None else draw.weights
        tree = grower.grow(
            data.y,
            weights,
            rows,
            draw.seed or 0,
            spans=data.spans,
            keeps_targets=self._keeps_targets,
        )
        member = self.member(shrunk(tree, self._shrinkage), binned.shape[1])
        if self._keeps_targets:
            member.leaf_targets_ = tree.views.pop("targets")
        if self._depths:  # Views are not pickled, so the member carries these from a worker.
            member._cuts = tree.views.pop("cuts")
        return member

    def member(self, tree: Tree, n_features: int) -> BaseTree:
        """The estimator that holds a tree. Its committee will give it the categories, which are
        then neither sent back from a worker nor stored once for each member.
        """
        member = self._tree.with_tree(tree, n_features)
        if hasattr(self._columns, "categories_"):
            member.categories_ = None
        return member

    def committee(
        self, members: Sequence[Any], features: Sequence[NDArray[np.intp] | None]
    ) -> "TreeMembers":
        return TreeMembers(list(members), list(features), self._columns, self._ballot.hard)

    def _rules(self, features: NDArray[np.intp] | None) -> Rules:
        targets = self._n_classes, self._ballot.n_outputs
        return make_rules(self._tree, self._columns, self._n_rows, *targets, features)


class TreeMembers:
    """Fitted tree estimators, which predict as one `TreeEnsemble`."""

    def __init__(
        self,
        members: list[Any],
        features: list[NDArray[np.intp] | None],
        columns: FittedColumns,
        hard: bool,
    ) -> None:
        self.members, self.hard, self._features, self._columns = members, hard, features, columns
        self._checked_at = LATEST_CHANGE[0]
        self._ensemble = self._join([member.structure_ for member in members])

    @property
    def ensemble(self) -> TreeEnsemble:
        """The members' trees as they are now: a user may have refitted one in place."""
        if self._checked_at is not (change := LATEST_CHANGE[0]):
            trees = [member.structure_ for member in self.members]
            if trees != self._ensemble.trees:
                self._ensemble = self._join(trees)
            self._checked_at = change
        return self._ensemble

    def mean(self, X: Any, n_jobs: int | None) -> NDArray[np.float64]:
        return self.ensemble.predict(X, n_jobs)

    def held_out_sums(self, X: Any, held_out: NDArray[np.bool_]) -> NDArray[np.float64]:
        return self.ensemble.sum(X, held_out)

    def _join(self, trees: list[Tree]) -> TreeEnsemble:
        for index in range(len(trees)):
            self._match_columns(index)
        if self.hard:
            return TreeEnsemble.of_votes(trees, self._features)
        return TreeEnsemble(trees, features=self._features, averages=True)

    def _match_columns(self, index: int) -> None:
        """Raise unless a member was fitted on the columns and levels that it will be given."""
        member, features = self.members[index], self._features[index]
        width = self._columns.n_features_in_ if features is None else len(features)
        if member.n_features_in_ != width:
            raise ValueError(
                f"estimators_[{index}] was fitted on {member.n_features_in_} features, but the "
                f"ensemble gives it {width}"
            )
        ours = getattr(self._columns, "categories_", {})
        if ours and features is not None:
            ours = {own: ours[column] for own, column in enumerate(features) if column in ours}
        theirs = getattr(member, "categories_", {})
        if theirs is None:
            member.categories_ = ours
        elif (
            theirs is not ours
            and not (
                theirs.keys() == ours.keys()  # A warm start may have added levels after its own.
                and all(levels.equals(ours[k][: len(levels)]) for k, levels in theirs.items())
            )
        ):
            raise ValueError(
                f"estimators_[{index}] was fitted on other categories than the ensemble"
            )
