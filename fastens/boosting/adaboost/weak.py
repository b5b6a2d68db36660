"""AdaBoost's members: our trees on one shared binning, or any other learner.

Targets and predictions are positions in `classes` for a classifier, and floats otherwise.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import BaseDecisionTree

from fastens._checks.rows import check_numbers
from fastens._data.dataset import Dataset
from fastens._threads.pool import raise_if_cancelled
from fastens.boosting.losses import Floats
from fastens.learners.any_learner import AnyLearner
from fastens.learners.learner import Ballot
from fastens.learners.predictions import predict_member
from fastens.learners.tree_learner import TreeLearner
from fastens.resampling.plan import Draw
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.features import FittedColumns, check_features
from fastens.tree.structure import Tree

# Fits a member to a draw, and returns it with its predictions for all the training rows.
FitMember = Callable[[Draw], tuple[Any, NDArray[Any]]]


def weak_learner(estimator: Any, classes: NDArray[Any] | None) -> "WeakLearner":
    return (WeakTrees if TreeLearner.suits(estimator) else WeakLearner)(estimator, classes)


class WeakLearner:
    """Any learner. It sees the caller's labels, and judges X's values itself."""

    def __init__(self, estimator: Any, classes: NDArray[Any] | None) -> None:
        self.estimator, self.classes = estimator, classes
        self._any = AnyLearner(estimator, Ballot(n_outputs=1), labels=classes)
        self.takes_weights = self._any.takes_weights

    def check_features(self, ensemble: Any, X: Any, reset: bool) -> Any:
        return self._any.check_features(ensemble, X, reset)

    def start(self, data: Dataset) -> FitMember:
        unweighted = replace(data, weights=None)  # Each draw carries its own weights.
        # Weights that sum to 1 would multiply a learner's penalty by the number of rows. A tree has
        # no penalty, and breaks ties as in scikit-learn's AdaBoost only if no weight is rounded.
        rescales = not isinstance(self.estimator, BaseDecisionTree)

        def fit(draw: Draw) -> tuple[Any, NDArray[Any]]:
            if rescales and draw.weights is not None:
                rows = np.flatnonzero(draw.weights)
                draw = replace(draw, rows=rows, weights=draw.weights[rows] * len(rows))
            member = self._any(unweighted, draw)
            return member, self.predict(member, data.X)

        return fit

    def predict(self, member: Any, X: Any) -> NDArray[Any]:
        raise_if_cancelled()
        predictions = predict_member(member, X).reshape(X.shape[0])
        if self.classes is None:
            return check_numbers("a member's prediction", predictions, len(predictions))
        return np.searchsorted(self.classes, predictions)

    def panel(self, members: Sequence[Any], weights: Floats) -> "Panel":
        return Panel(self, members, weights)


class WeakTrees(WeakLearner):
    """Our trees."""

    def check_features(self, ensemble: Any, X: Any, reset: bool) -> Any:
        checked = check_features(ensemble, X, reset, self.estimator)
        if reset:
            self._columns = FittedColumns.of(ensemble, self.estimator.categorical_features)
        return checked

    def start(self, data: Dataset) -> FitMember:
        n_classes = () if self.classes is None else (len(self.classes),)
        grower = self.estimator.grower(data.X, data.weights, n_classes, model=self._columns)
        targets, leaves = data.y.astype(np.float64), np.empty(len(data), np.int32)

        def fit(draw: Draw) -> tuple[Any, NDArray[Any]]:
            rows = None if len(draw.rows) == len(data) else draw.rows
            tree = grower.grow(
                targets, draw.fit_weights(None), rows, draw.seed or 0, leaves, data.spans
            )
            member = self.estimator.with_tree(tree, data.X.shape[1], self.classes)
            if hasattr(self._columns, "categories_"):
                member.categories_ = self._columns.categories_
            return member, _leaf_predictions(tree).take(leaves)

        return fit

    def panel(self, members: Sequence[Any], weights: Floats) -> "Panel":
        trees = [member.structure_ for member in members]
        if self.classes is None:
            return Panel(self, members, weights, TreeEnsemble(trees))
        votes = [np.full(tree.n_leaves, w) for tree, w in zip(trees, weights, strict=True)]
        columns, base = [*map(_leaf_predictions, trees)], np.zeros(len(self.classes))
        return Panel(self, members, weights, TreeEnsemble(trees, votes, columns, base))


class Panel:
    """Fitted members that predict together, for a checked X. Our trees do so as an `ensemble`."""

    def __init__(
        self,
        learner: WeakLearner,
        members: Sequence[Any],
        weights: Floats,
        ensemble: TreeEnsemble | None = None,
    ) -> None:
        self._learner, self._members, self._weights = learner, members, weights
        self.ensemble = ensemble

    def holds(self, members: Sequence[Any], weights: Floats) -> bool:
        """Whether it was made of these very members, as they are now, and these weights."""
        if members != self._members or not np.array_equal(weights, self._weights):
            return False
        return self.ensemble is None or self.ensemble.trees == [m.structure_ for m in members]

    def each(self, X: Any) -> Floats:
        """Every member's regression predictions, rows x members."""
        if self.ensemble is not None:
            return self.ensemble.each_value(X)
        return np.column_stack([self._learner.predict(member, X) for member in self._members])

    def votes(self, X: Any) -> Floats:
        """The members' weights, summed in order by the class that they predict."""
        if self.ensemble is not None:
            return self.ensemble.sum(X)
        *_, votes = self.staged_votes(X)
        return votes

    def staged_votes(self, X: Any) -> Iterator[Floats]:
        """Yield `votes` after each member, perhaps in one array that is updated."""
        if self.ensemble is not None:
            yield from self.ensemble.staged(X)
            return
        rows = np.arange(X.shape[0])
        votes = np.zeros((len(rows), np.size(self._learner.classes)))  # type: ignore[arg-type]
        for member, weight in zip(self._members, self._weights, strict=True):
            votes[rows, self._learner.predict(member, X)] += weight
            yield votes


def _leaf_predictions(tree: Tree) -> NDArray[Any]:
    return (tree.likeliest() if tree.n_classes else tree.values)[:, 0]
