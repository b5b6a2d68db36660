"""Scores our tree models on shuffled features without walking the paths that cannot change."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fastens._checks.scalars import check_int
from fastens._data.dataset import Dataset
from fastens._engine.runner import row_chunks
from fastens._kernels.jit import on_cache_lines
from fastens._kernels.shuffled_paths import (
    LEAF,
    MOST_GROUPS,
    MOST_ROWS,
    REPEATS,
    SPLIT,
    Batch,
    Paths,
    add_shuffled_leaves,
)
from fastens._threads.pool import raise_if_cancelled, run_on_threads, thread_limit
from fastens.bagging.base import BaseBagging
from fastens.boosting.gradient.base import BoostedTrees
from fastens.evaluation.metrics import Metric
from fastens.evaluation.recording import Recording
from fastens.learners.tree_learner import TreeMembers
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.estimators import BaseTree
from fastens.tree.features import check_features
from fastens.tree.level_sets import join_sets

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]

_MOST_COLUMNS = 16  # With more classes, a dense row for every leaf costs more than it saves.
_HELD_CELLS = 2**25  # Predictions that are held at once.
_BATCH_CELLS = 2**16  # Of a batch's values and changes, which every tree reads again.
_BATCHES_A_TASK = 16


def walkable_trees(model: Any, X: Any) -> TreeEnsemble | None:
    """The trees of a model that predicts one output from them alone. A subclass may do more."""
    ours = type(model).__module__.startswith("fastens.")
    if not ours or sparse.issparse(X) or getattr(model, "n_outputs_", 1) > 1:
        return None
    ensemble = model.ensemble_ if isinstance(model, BaseTree | BoostedTrees) else None
    if isinstance(model, BaseBagging) and isinstance(
        members := model._current_committee(), TreeMembers
    ):
        ensemble = members.ensemble
    return ensemble if ensemble and ensemble.trees and ensemble.width <= _MOST_COLUMNS else None


def falls_along_paths(
    model: Any,
    ensemble: TreeEnsemble,
    metric: Metric,
    test: Dataset,
    groups: list[Rows],
    orders: Rows,
) -> Floats:
    """Groups x repeats: how far each shuffle lowers the score."""
    checked = (
        model._checked_rows(test.X)
        if isinstance(model, BaseBagging)
        else check_features(model, test.X, reset=False)
    )
    X = np.ascontiguousarray(checked)
    method, judge = metric.method_of(model), metric.judge(test, metric.classes)
    walker = _Walker(ensemble, X)

    def score(sums: Floats) -> float:
        sums = sums if ensemble.base is None else sums + ensemble.base
        output = _output(model, method, sums / len(ensemble.trees) if ensemble.averages else sums)
        return judge(method, metric.for_all_classes(model, method, output))

    def score_each(stack: Floats) -> list[float]:
        return run_on_threads(lambda i: score(stack[i]), len(stack), thread_limit(None))

    falls = np.empty((len(groups), len(orders)))
    n_held = max(1, _HELD_CELLS // (len(X) * ensemble.width))
    for some_groups in row_chunks(len(groups), min(n_held, MOST_GROUPS)):
        n_repeats = min(max(1, n_held // len(groups)), REPEATS)
        for repeats in row_chunks(len(orders), n_repeats):
            own, shuffled = walker.sums(groups[some_groups], orders[repeats])
            scores = score_each(shuffled.reshape(-1, *own.shape))
            falls[some_groups, repeats] = score(own) - np.reshape(scores, shuffled.shape[:2])
    return falls


def _output(model: Any, method: str, values: Floats) -> NDArray[Any]:
    """What `method` returns for rows on which the model's ensemble predicts `values`."""
    if not isinstance(model, BoostedTrees):
        return Recording.of_ballots(values, getattr(model, "classes_", None)).outputs[method]
    if method == "decision_function":
        return values[:, 0] if values.shape[1] == 1 else values
    return np.asarray(getattr(model, f"_{method}_from")(values))


class _Walker:
    """Sends the rows of one X through one ensemble, under any shuffles."""

    def __init__(self, ensemble: TreeEnsemble, X: NDArray[Any]) -> None:
        self._X, (self._paths, self._depth) = X, _paths(ensemble)
        if self._paths.splits["feature"].max(initial=0) >= X.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but a tree reads a later column")

    def sums(self, groups: list[Rows], orders: Rows) -> tuple[Floats, Floats]:
        """The leaves' sums as rows x columns, and under each group's and order's shuffle."""
        (n_rows, n_features), splits = self._X.shape, self._paths.splits
        group_of = np.full(n_features, len(groups), np.uint16)
        group_of[np.concatenate(groups)] = np.repeat(range(len(groups)), list(map(len, groups)))
        splits["group"] = group_of[splits["feature"]]
        width = self._paths.values.shape[1]
        own, shuffled = (
            np.empty((n_rows, width)),
            np.empty((len(groups), len(orders), n_rows, width)),
        )
        row_cells = REPEATS * (n_features + len(groups) * width)
        batches = row_chunks(n_rows, min(max(_BATCH_CELLS // row_cells, 16), MOST_ROWS))
        tasks = row_chunks(len(batches), _BATCHES_A_TASK)

        def task(number: int) -> None:
            for rows in batches[tasks[number]]:
                raise_if_cancelled()
                own[rows], changes = self._batch(rows, orders, len(groups))
                np.add(own[rows], changes, out=shuffled[:, :, rows])

        run_on_threads(task, len(tasks), thread_limit(None), light=True)
        return own, shuffled

    def _batch(self, rows: slice, orders: Rows, n_groups: int) -> tuple[Floats, Floats]:
        """The rows' own sums, and their changes as groups x repeats x rows x columns."""
        n_rows, n_repeats, width = rows.stop - rows.start, len(orders), self._paths.values.shape[1]
        given = on_cache_lines((n_rows, self._X.shape[1], REPEATS), np.float64)
        given[:, :, :n_repeats] = self._X.take(orders[:, rows], axis=0).transpose(1, 2, 0)
        changes = on_cache_lines((width, n_rows, n_groups, REPEATS), np.float64)
        changes[:] = 0
        most_walks = n_rows * n_repeats * max(min(n_groups, self._depth), 1) + 1
        batch = Batch(
            x=self._X[rows].astype(np.float64),
            given=given.ravel(),
            walks=np.empty((3, most_walks), np.uint64),
            strayed=np.empty((n_rows, n_groups + 1), np.uint8),
            leaves=np.empty(n_rows, np.uint64),
            own=np.zeros((n_rows, width)),
            changes=changes,
        )
        add_shuffled_leaves(self._paths, n_repeats, batch)
        return batch.own, changes[..., :n_repeats].transpose(2, 3, 1, 0)


def _paths(ensemble: TreeEnsemble) -> tuple[Paths, int]:
    """The trees in the kernel's layout, and the depth of the deepest."""
    trees = ensemble.trees
    # A tree that is one leaf gets a split whose two children are that leaf.
    starts = np.cumsum([0, *(max(len(tree.features), 1) for tree in trees)])
    first_leaves = np.cumsum([0, *(tree.n_leaves for tree in trees)])
    check_int("the number of leaves in the trees", int(first_leaves[-1]), 0, LEAF - 1)
    splits, set_starts = np.zeros(starts[-1], SPLIT), np.zeros(starts[-1], np.int64)
    sets, starts_by_tree = join_sets(trees)
    values, depth, reach = np.empty((first_leaves[-1], ensemble.width)), 0, 0.0
    for index, tree in enumerate(trees):
        (links, depths), own = tree.checked_links(), slice(starts[index], starts[index + 1])
        nodes = np.where(links < 0, first_leaves[index] + LEAF + ~links, starts[index] + links)
        if len(nodes) == 1:
            splits["children"][own] = nodes
        else:
            splits["children"][own] = nodes[1:].reshape(-1, 2)
            splits["threshold"][own], splits["missing_right"][own] = (
                tree.thresholds,
                ~tree.missing_left,
            )
            splits["feature"][own] = ensemble.split_features(index)
            set_starts[own][np.isnan(tree.thresholds)] = starts_by_tree[index]
        values[first_leaves[index] : first_leaves[index + 1]] = leaves = ensemble.leaf_values(index)
        depth, reach = max(depth, int(depths.max())), reach + np.abs(leaves).max()
    return Paths(starts[:-1], splits, set_starts, sets, _summable(values, reach)), depth


def _summable(values: Floats, reach: float) -> Floats:
    """The values rounded so that sums and differences of up to twice `reach` are exact.

    Rows that reach the same leaves then tie, whichever path they left, as scores of ranks need.
    """
    exponent = math.frexp(reach)[1] - 51
    return np.asarray(np.ldexp(np.rint(np.ldexp(values, -exponent)), exponent))
