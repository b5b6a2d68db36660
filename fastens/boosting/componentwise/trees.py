"""Tree components: a shallow regression tree a round, all on one binning of the features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastens._kernels.leaf_steps import add_leaf_steps
from fastens.boosting.losses import Floats, Loss
from fastens.tree import DecisionTreeRegressor
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.structure import Tree

Step = tuple[Tree, Floats]  # A tree of the residuals, and what its leaves add (one column).


@dataclass(frozen=True)
class Trees:
    """The candidates of `TreeBoost`."""

    template: DecisionTreeRegressor

    def learner(self, X: Any, loss: Loss, scores: Floats) -> "TreeLearner":
        return TreeLearner(X, self.template, loss, scores)


class TreeRounds(TreeEnsemble):
    """The ensemble, under the names of the loop's `Path`."""

    def total(self, X: Any) -> Floats:
        return self.sum(X)[:, 0]

    def increments(self, X: Any) -> Iterator[Floats]:
        return map(np.take, self.values or (), self.each_leaves(X))

    def importances(self, falls: Floats, n_features: int) -> Floats:
        """Each round's fall in loss, shared among the features as its tree's gains are."""
        shares = (tree.importances(n_features) for tree in self.trees)
        return sum(map(np.multiply, falls, shares), np.zeros(n_features))


class TreeLearner:
    """Fits each tree by least squares, and takes its leaf means as they are, as mboost does."""

    def __init__(self, X: Any, template: DecisionTreeRegressor, loss: Loss, scores: Floats) -> None:
        self._loss, self._scores = loss, scores
        self._grower = template.grower(X, loss.weights)
        self._leaves = np.empty(len(scores), np.int32)

    def improve(self, rate: float) -> tuple[Step, float]:
        tree = self._grower.grow(self._loss.residuals, self._loss.weights, leaves=self._leaves)
        values = rate * tree.leaf_values()
        add_leaf_steps(values, self._leaves, self._scores)
        return (tree, values), self._loss.evaluate(self._scores)

    def path(self, steps: Sequence[Step]) -> TreeRounds:
        return TreeRounds([tree for tree, _ in steps], [v for _, v in steps], base=np.zeros(1))
