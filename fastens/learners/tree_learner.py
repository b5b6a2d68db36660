"""Bagging's members for our own trees: shared bins, no copies of X, and packed prediction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from fastens._data.dataset import Dataset, take_rows
from fastens._data.partitions import Partitioned
from fastens.learners.learner import Ballot
from fastens.resampling.plan import Draw
from fastens.tree.bins import Binned, bin_features
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.estimators import BaseTree, DecisionTreeClassifier, DecisionTreeRegressor
from fastens.tree.features import check_features
from fastens.tree.grower import Grower, channel_numbers
from fastens.tree.rules import Rules, make_rules
from fastens.tree.structure import Tree


class TreeLearner:
    """Grows copies of one tree on X's bins."""

    takes_weights = True

    def __init__(self, tree: BaseTree, ballot: Ballot) -> None:
        self._tree = tree
        self._ballot = ballot
        self._n_classes = ballot.n_classes or ()
        self._n_rows = 0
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
        return check_features(ensemble, X, reset)

    def prepare(self, data: Dataset, n_jobs: int | None) -> Dataset:
        weights = data.weights
        self._n_rows = len(data) if weights is None else int(np.count_nonzero(weights))
        self._rules(data.X.shape[1])  # Refuse bad parameters before the work starts.
        y = channel_numbers(data.y, self._n_classes) if self._n_classes else data.y
        return replace(data, X=bin_features(data.X, weights, self._tree.max_bins, n_jobs), y=y)

    def __call__(self, data: Dataset, draw: Draw) -> BaseTree:
        binned, y, rows = data.X, data.y, draw.rows
        if not isinstance(binned, Binned):  # This worker holds only some rows.
            binned, y, rows = take_rows(binned, rows), y[rows], np.arange(len(rows))
        if isinstance(binned, Partitioned):
            np.asarray(binned)  # Raises: they are too many for it.
        if draw.features is not None:
            binned = binned.take_features(draw.features)
        grower = self._growers.get(binned)
        if grower is None:  # It gets a twin, since a value that held its key would never go.
            grower = Grower(replace(binned), self._rules(binned.shape[1]))
            self._growers[binned] = grower
        weights = draw.counts if draw.weights is None else draw.weights
        tree = grower.grow(y, weights, rows, draw.seed or 0)
        return self._tree.with_tree(tree, binned.shape[1])

    def committee(
        self, members: Sequence[Any], features: Sequence[NDArray[np.intp] | None]
    ) -> "TreeMembers":
        return TreeMembers(list(members), list(features), self._ballot.hard)

    def _rules(self, n_features: int) -> Rules:
        shape = self._n_rows, n_features
        return make_rules(self._tree, shape, self._n_classes, self._ballot.n_outputs)


class TreeMembers:
    """Fitted tree estimators, which predict as one `TreeEnsemble`."""

    def __init__(
        self, members: list[Any], features: list[NDArray[np.intp] | None], hard: bool
    ) -> None:
        self.members, self.hard, self._features = members, hard, features
        self._ensemble = self._join([member.structure_ for member in members])

    @property
    def ensemble(self) -> TreeEnsemble:
        """The members' trees as they are now: a user may have refitted one in place."""
        trees, ensemble = [member.structure_ for member in self.members], self._ensemble
        if trees != ensemble.trees:
            self._ensemble = ensemble = self._join(trees)
        return ensemble

    def mean(self, X: Any, n_jobs: int | None) -> NDArray[np.float64]:
        return self.ensemble.predict(X, n_jobs)

    def held_out_sums(self, X: Any, held_out: NDArray[np.bool_]) -> NDArray[np.float64]:
        return self.ensemble.sum(X, held_out)

    def _join(self, trees: list[Tree]) -> TreeEnsemble:
        if self.hard:
            return TreeEnsemble.of_votes(trees, self._features)
        return TreeEnsemble(trees, features=self._features, averages=True)
