"""Predicts for a forest and for the smaller ones that a search cuts out of it, in one walk.

A row's leaf in a deep tree tells its leaf in every top of that tree. So each leaf is given a column
for each model, and the sums come out as those models' own would, bit for bit.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._data.dataset import Dataset
from fastens.bagging.base import BaseBagging
from fastens.evaluation.members import last_step
from fastens.evaluation.recording import Recording
from fastens.evaluation.tree_shuffles import walkable_trees
from fastens.learners.predictions import through_steps
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.structure import Tree

_MOST_COLUMNS = 32  # Beyond these limits, adding the wide leaves costs more than the walks do.
_MOST_LEAF_VALUES = 2**22
_MOST_PREDICTIONS = 2**26


def predicted_together(models: dict[int, Any], test: Dataset) -> dict[int, Recording]:
    """Each model's predictions for the test rows, or none where one walk would save nothing.

    The others must have been cut out of the first, and so share any steps before it.
    """
    largest, *others = models.values()
    forests = [last_step(model)[1] for model in models.values()]
    if not others or not isinstance(forests[0], BaseBagging):
        return {}
    whole = walkable_trees(forests[0], test.X)
    if whole is None or not _fits(whole, len(models), len(test)):
        return {}
    parts = [forest._current_committee().ensemble for forest in forests]
    values = [_leaf_columns(tree, index, parts) for index, tree in enumerate(whole.trees)]
    forest, X = through_steps(largest, test.X)
    sums = TreeEnsemble(whole.trees, values, features=whole.features).predict(
        forest._checked_rows(X), forest.n_jobs
    )
    return {
        number: Recording.of_ballots(own / len(part.trees), getattr(forest, "classes_", None))
        for number, part, own in zip(models, parts, np.hsplit(sums, len(parts)), strict=True)
    }


def _fits(whole: TreeEnsemble, n_models: int, n_rows: int) -> bool:
    n_columns, n_leaves = n_models * whole.width, sum(tree.n_leaves for tree in whole.trees)
    return (
        n_columns <= _MOST_COLUMNS
        and n_columns * n_leaves <= _MOST_LEAF_VALUES
        and n_columns * n_rows <= _MOST_PREDICTIONS
    )


def _leaf_columns(tree: Tree, index: int, parts: list[TreeEnsemble]) -> NDArray[np.float64]:
    """What each leaf of the largest model's tree adds to each model."""
    values = np.zeros((tree.n_leaves, len(parts), parts[0].width))
    for place, part in enumerate(parts):
        if index < len(part.trees):
            values[:, place] = part.leaf_values(index)[tree.leaves_in(part.trees[index])]
    return values.reshape(tree.n_leaves, -1)
