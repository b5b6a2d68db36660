"""Exact path-dependent SHAP values of a `TreeEnsemble`. `_kernels/tree/shap_walk.py` says how."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import roots_sh_legendre

from fastens._engine.runner import row_chunks, run_locally
from fastens._kernels.jit import kernel_array, on_cache_lines
from fastens._kernels.tree.row_vectors import ROWS
from fastens._kernels.tree.shap_plan import STEP, list_steps
from fastens._kernels.tree.shap_walk import Frames, Route, add_shap_values, frame_size
from fastens._threads.pool import raise_if_cancelled, thread_count
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.features import dense
from fastens.tree.level_sets import join_sets

_BLOCK_ROWS = 64  # The busiest frames then stay in the first-level cache.
_FRAMES_BYTES = 2**25  # Trees so deep that their frames pass this get the narrowest block.
_COLUMNS_A_WALK = 8
_LEAF_VALUES_A_BATCH = 2**18  # Bounds the memory of a route, and the time of one kernel call.
_THREAD_VISITS = 2**19  # Rows x splits that pay for starting a thread.


def expected_value(ensemble: TreeEnsemble) -> NDArray[np.float64]:
    """The prediction with no feature known: each tree's leaves, averaged by their weights."""
    total = np.zeros(ensemble.width) if ensemble.base is None else ensemble.base.copy()
    for index, tree in enumerate(ensemble.trees):
        shares = tree.weights / tree.weights.sum(dtype=np.float64)
        total += np.einsum("i,ij->j", shares, ensemble.leaf_values(index))
    return total / len(ensemble.trees) if ensemble.averages else total


def tree_shap(ensemble: TreeEnsemble, X: Any, n_jobs: int | None = 1) -> NDArray[np.float64]:
    """Rows x features x columns for a checked X. No row's bits depend on others or on `n_jobs`."""
    n_rows, n_features = X.shape
    out = np.zeros((n_rows, n_features, ensemble.width))
    threads = thread_count(n_jobs)
    for indices, values, columns in _batches(ensemble):
        route = _route(ensemble, indices, values, n_features)
        n_chunks = min(4 * threads, 1 + n_rows * len(route.steps) // _THREAD_VISITS)
        chunks = row_chunks(n_rows, _BLOCK_ROWS * math.ceil(n_rows / _BLOCK_ROWS / n_chunks))
        walk = partial(_walk_chunk, route, X, out[:, :, columns], chunks)
        run_locally(walk, len(chunks), threads, light=True)
    if _shares_out_a_constant(ensemble):
        np.negative(out[:, :, 1:].sum(axis=2), out=out[:, :, 0])
    if ensemble.averages:
        out /= len(ensemble.trees)
    return out


def _shares_out_a_constant(ensemble: TreeEnsemble) -> bool:
    """Whether all the leaves of a tree pay one total, so the first column follows from the rest."""
    if not ensemble.trees or ensemble.trees[0].n_classes != (ensemble.width,):
        return False
    return ensemble.values is None or (
        ensemble.columns is not None and all(np.ptp(each) == 0 for each in ensemble.values)
    )


def _batches(ensemble: TreeEnsemble) -> Iterator[tuple[list[int], NDArray[np.float64], slice]]:
    """Yield some trees that split, what their leaves add to some columns, and those columns."""
    members: dict[int | None, list[int]] = {}  # By the one column that they add to, if any.
    for index, tree in enumerate(ensemble.trees):
        column: Any = None if ensemble.columns is None else ensemble.columns[index]
        if tree.n_leaves > 1:
            members.setdefault(int(column) if np.isscalar(column) else None, []).append(index)  # type: ignore[arg-type]
    skipped = int(_shares_out_a_constant(ensemble))
    for column, indices in members.items():
        first, stop = (skipped, ensemble.width) if column is None else (column, column + 1)
        sizes = np.cumsum([ensemble.trees[index].n_leaves * (stop - first) for index in indices])
        cuts = np.flatnonzero(np.diff(sizes // _LEAF_VALUES_A_BATCH)) + 1
        for batch in np.split(np.array(indices), cuts):
            values = np.concatenate([ensemble.leaf_values(i)[:, first:stop].copy() for i in batch])
            for low in range(first, stop, _COLUMNS_A_WALK):
                high = min(low + _COLUMNS_A_WALK, stop)
                yield batch.tolist(), values[:, low - first : high - first], slice(low, high)


def _route(
    ensemble: TreeEnsemble, indices: Sequence[int], values: NDArray[np.float64], n_features: int
) -> Route:
    trees = [ensemble.trees[index] for index in indices]
    features = np.concatenate([ensemble.split_features(index) for index in indices])
    thresholds = np.concatenate([tree.thresholds for tree in trees], dtype=np.float64)
    if not 0 <= features.min() <= features.max() < n_features:
        raise ValueError(f"X has {n_features} features, but a tree splits on {features.max()}")
    steps = np.zeros(len(features), STEP)
    list_steps(
        np.array([tree.n_leaves - 1 for tree in trees], np.int64),
        np.concatenate([tree.checked_links()[0] for tree in trees]),
        *(features, thresholds, np.concatenate([tree.missing_left for tree in trees])),
        *(np.concatenate([tree.node_sums(tree.weights) for tree in trees]), n_features, steps),
    )
    (sets, starts), set_starts = join_sets(trees), np.zeros(len(steps), np.int64)
    set_starts[np.isnan(thresholds)] = np.concatenate(starts)
    rules = _rules(np.flatnonzero(np.bincount(steps["n_distinct"])))
    return Route(steps, kernel_array(values, np.float64), set_starts, sets, *rules)


def _rules(counts: NDArray[np.intp]) -> tuple[NDArray[Any], ...]:
    """The last three fields of a `Route`, for trees with these counts of distinct features."""
    points, weights = zip(*map(_rule, counts.tolist()), strict=True)
    stops, starts = np.cumsum([*map(len, points)]), np.zeros((counts[-1] + 1, 2), np.int64)
    starts[counts] = np.column_stack([[0, *stops[:-1]], stops])
    return starts, np.concatenate(points), np.concatenate(weights)


@cache
def _rule(n_distinct: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Gauss-Legendre points on [0, 1], and their weights, for paths with so many features.

    Half as many points as features are exact. Fewer, n, leave a relative error of about
    exp(-2 n² / features), so beyond 80 features a square root of them reaches rounding error.
    """
    points, weights = roots_sh_legendre(math.ceil(min(n_distinct / 2, (20 * n_distinct) ** 0.5)))
    return points, weights


def _walk_chunk(
    route: Route, X: Any, out: NDArray[np.float64], chunks: list[slice], number: int
) -> None:
    rows, (_, n_features, n_columns) = chunks[number], out.shape
    frames = _frames(route, rows.stop - rows.start)
    block = on_cache_lines((n_features, frames.n_rows), np.float64)
    sums = on_cache_lines((n_features, n_columns, frames.n_rows), np.float64)
    block[:] = 0
    for start in range(rows.start, rows.stop, frames.n_rows):
        raise_if_cancelled()
        size = min(frames.n_rows, rows.stop - start)
        block[:, :size], sums[:] = dense(X[start : start + size]).T, 0
        add_shap_values(route, block.ravel(), frames, sums.ravel())
        out[start : start + size] += sums[:, :, :size].transpose(2, 0, 1)


def _frames(route: Route, n_rows: int) -> Frames:
    n_frames, n_points = int(route.steps["depth"].max()) + 1, int(np.diff(route.rule_starts).max())
    row_cells = frame_size(1, n_points, route.values.shape[1])
    widest = _BLOCK_ROWS if 8 * n_frames * row_cells * _BLOCK_ROWS < _FRAMES_BYTES else ROWS
    n_rows = min(widest, ROWS * math.ceil(n_rows / ROWS))
    cells = on_cache_lines((n_frames * row_cells * n_rows,), np.float64)
    trusts, slopes = np.empty((2, n_frames, n_points))
    return Frames(cells, trusts, slopes, np.empty(n_frames, np.int64), n_rows, row_cells * n_rows)
