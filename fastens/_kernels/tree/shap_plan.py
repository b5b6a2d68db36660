"""Lists trees' splits depth first, each with what the SHAP walk needs of its path."""

import numpy as np
from numba import boolean, float64, int32, int64
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, reads
from fastens._kernels.tree.declare import record, records

STEP = record(
    threshold=np.float64,  # NaN for a categorical split.
    share=np.float64,  # The left child's share of the node's weight.
    cover=np.float64,  # The product of the path's earlier shares at splits on this feature.
    feature=np.int32,
    depth=np.int32,  # 1 for a root.
    # The latest edge above on this feature: twice its split's depth, plus 1 if it went right.
    # It is 0 if there is none.
    earlier=np.int32,
    left_leaf=np.int32,  # A row of the leaves' values, or -1 if the child is a split.
    right_leaf=np.int32,
    split=np.int32,  # Its position among the trees' own splits, end to end.
    n_distinct=np.int32,  # The most distinct features on any path of its tree.
    is_right=np.bool_,
    missing_left=np.bool_,
)


@kernel(
    *(reads(int64), reads(int32), reads(int32), reads(float64), reads(boolean), reads(float64)),
    *(int64, records(STEP)),
)
def list_steps(
    n_splits: NDArray,
    links: NDArray,
    features: NDArray,
    thresholds: NDArray,
    missing_left: NDArray,
    weights: NDArray,
    n_features: int,
    steps: NDArray,
) -> None:
    """Fill `steps` from the arrays of checked trees that all split, laid end to end.

    `weights` go by node. It takes constant time a split.
    """
    room = n_splits.max() + 2
    waiting = np.empty((room, 3), np.int64)  # A node, its depth, and whether it is a right child.
    path, distinct = np.empty(room, np.int64), np.zeros(room, np.int64)
    covers = np.ones(2 * room)  # By edge, as in `earlier`.
    latest = np.zeros(n_features, np.int64)  # The latest edge on each feature.
    at = 0
    for tree in range(len(n_splits)):
        first, most, reached, n_waiting = at, 0, 0, 1
        root, first_leaf = 2 * first + tree, first + tree
        waiting[0, 0], waiting[0, 1], waiting[0, 2] = root, 1, 0
        while n_waiting:
            n_waiting -= 1
            node, depth, side = waiting[n_waiting, 0], waiting[n_waiting, 1], waiting[n_waiting, 2]
            for level in range(reached, depth - 1, -1):
                latest[steps[path[level]].feature] = steps[path[level]].earlier
            if depth > 1:
                latest[steps[path[depth - 1]].feature] = 2 * (depth - 1) + side
            step, split, left = steps[at], first + links[node], root + 2 * links[node] + 1
            step.feature, step.split = features[split], split
            step.threshold, step.missing_left = thresholds[split], missing_left[split]
            step.depth, step.is_right, step.earlier = depth, side == 1, latest[step.feature]
            step.cover, total = covers[step.earlier], weights[node]
            step.share = weights[left] / total if total > 0 else 0.5
            covers[2 * depth] = step.cover * step.share
            covers[2 * depth + 1] = step.cover * (weights[left + 1] / total if total > 0 else 0.5)
            step.left_leaf = first_leaf + ~links[left] if links[left] < 0 else -1
            step.right_leaf = first_leaf + ~links[left + 1] if links[left + 1] < 0 else -1
            for right in range(1, -1, -1):
                if links[left + right] >= 0:
                    waiting[n_waiting, 0], waiting[n_waiting, 1] = left + right, depth + 1
                    waiting[n_waiting, 2] = right
                    n_waiting += 1
            distinct[depth] = distinct[depth - 1] + (step.earlier == 0)
            path[depth], reached, most = at, depth, max(most, distinct[depth])
            at += 1
        for level in range(reached, 0, -1):
            latest[steps[path[level]].feature] = 0
        for index in range(first, at):
            steps[index].n_distinct = most
