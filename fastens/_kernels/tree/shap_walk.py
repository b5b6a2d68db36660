"""Path-dependent SHAP values by quadrature, for a block of rows at a time.

Let each feature be known with probability t. A row then leaves a split to the left with
probability `share + trust(t) * pull`. Here `trust = t / (t + cover * (1 - t))` is the chance that
the feature is known, given the path so far. The row's `pull` is `1 - share` if it goes left,
`-share` if it goes right, and 0 if it left the path at an earlier split on that feature.

A feature's Shapley value is the integral over t of the derivative of the expected leaf value by
that feature's own t. So each split adds the integral of

    pull * trust'(t) * reach(t) * (left child's expectation - right child's).

The walk carries `reach`, the chance of arriving, down and the expectations up. All of them are
convex combinations, so depth costs no accuracy. The sum is a polynomial in t, which Gauss-Legendre
points integrate exactly. See Quadrature-TreeSHAP, arXiv 2605.04497.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float64, int32, int64
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, reads, writes
from fastens._kernels.tree.declare import inlined, named, records
from fastens._kernels.tree.row_vectors import (
    ROWS,
    load,
    multiply_add,
    repeat,
    store,
    where_at_most,
)
from fastens._kernels.tree.shap_plan import STEP
from fastens._kernels.tree.step import is_listed


class Route(NamedTuple):
    """Some trees, as the walk reads them."""

    steps: NDArray
    values: NDArray  # Leaves x columns.
    set_starts: NDArray  # Where each categorical split's levels start in `sets`.
    sets: NDArray
    rule_starts: NDArray  # By `n_distinct`: where its points start, and where they stop.
    points: NDArray
    point_weights: NDArray


class Frames(NamedTuple):
    """Scratch with a frame for each depth. Frame 0 stands for all that is above a root.

    A frame holds, for every row: whether it is on the left edge, the same for the right, its pull,
    its reach at each point, and each child's expectation at each point for each column.
    """

    cells: NDArray
    trusts: NDArray  # Depth x points.
    slopes: NDArray  # The same for the derivative, times the point's weight.
    path: NDArray  # The step at each depth.
    n_rows: int  # A multiple of `ROWS`.
    size: int  # The cells in a frame.


def frame_size(n_rows: int, n_points: int, n_columns: int) -> int:
    return n_rows * (3 + n_points * (1 + 2 * n_columns))


@inlined
def _mark_listed(route: Route, step: Any, X: NDArray, at: int, cells: NDArray, to: int) -> None:
    """For one vector of rows, write 0 for a level that goes left and 1 for others. NaN stays."""
    start = route.set_starts[step.split]
    for row in range(ROWS):
        level = X[unsigned(at + row)]
        listed = is_listed(route.sets, start, level, np.bool_(False))
        cells[unsigned(to + row)] = level if level != level else 1.0 - listed


@inlined
def _sort_rows(route: Route, step: Any, X: NDArray, frames: Frames) -> None:
    """Find which of the split's edges each row is on, and its pull."""
    cells, n_rows, own = frames.cells, frames.n_rows, step.depth * frames.size
    earlier = (step.earlier >> 1) * frames.size + (step.earlier & 1) * n_rows
    categorical = step.threshold != step.threshold
    threshold = repeat(0.5 if categorical else step.threshold)
    for row in range(0, n_rows, ROWS):
        if categorical:
            _mark_listed(route, step, X, step.feature * n_rows + row, cells, own + row)
            values = load(cells, own + row)
        else:
            values = load(X, step.feature * n_rows + row)
        on_path = load(cells, earlier + row)
        left = where_at_most(values, threshold, on_path)
        if step.missing_left:
            left = left + (on_path - where_at_most(values, values, on_path))
        store(cells, own + row, left)
        store(cells, own + n_rows + row, on_path - left)
        store(cells, own + 2 * n_rows + row, multiply_add(on_path, repeat(-step.share), left))


@inlined
def _carry_reach(step: Any, parent: Any, frames: Frames, n_points: int) -> None:
    cells, n_rows, above = frames.cells, frames.n_rows, parent.depth * frames.size
    share = repeat(1.0 - parent.share if step.is_right else parent.share)
    for row in range(0, n_rows, ROWS):
        pull = load(cells, above + 2 * n_rows + row) * repeat(-1.0 if step.is_right else 1.0)
        at = above + 3 * n_rows + row * n_points
        for point in range(n_points):
            trust = repeat(frames.trusts[unsigned(parent.depth), unsigned(point)])
            store(cells, at + frames.size, load(cells, at) * multiply_add(trust, pull, share))
            at += ROWS


@inlined
def _leave(route: Route, step: Any, frames: Frames, n_points: int, out: NDArray) -> None:
    """Add the split's term to its feature, and hand its expectation to its parent."""
    cells, n_rows, own = frames.cells, frames.n_rows, step.depth * frames.size
    n_columns, table, share = route.values.shape[1], n_rows * n_points, repeat(step.share)
    # A leaf's expectation is one vector, which is read again and again.
    left_moves, right_moves = np.int64(step.left_leaf < 0), np.int64(step.right_leaf < 0)
    for column in range(n_columns):
        left = own + 3 * n_rows + (1 + 2 * column) * table
        right, reach = left + table, own + 3 * n_rows
        to = left + step.is_right * table - frames.size
        if not left_moves:
            store(cells, left, repeat(route.values[unsigned(step.left_leaf), unsigned(column)]))
        if not right_moves:
            store(cells, right, repeat(route.values[unsigned(step.right_leaf), unsigned(column)]))
        for row in range(0, n_rows, ROWS):
            pull, term = load(cells, own + 2 * n_rows + row), repeat(0.0)
            for point in range(n_points):
                trust = repeat(frames.trusts[unsigned(step.depth), unsigned(point)])
                slope = repeat(frames.slopes[unsigned(step.depth), unsigned(point)])
                low = load(cells, right)
                gap = load(cells, left) - low
                term = multiply_add(load(cells, reach) * slope, gap, term)
                store(cells, to, multiply_add(multiply_add(trust, pull, share), gap, low))
                left, right = left + left_moves * ROWS, right + right_moves * ROWS
                reach, to = reach + ROWS, to + ROWS
            cell = (step.feature * n_columns + column) * n_rows + row
            store(out, cell, multiply_add(term, pull, load(out, cell)))


@kernel(
    named(
        Route,
        steps=records(STEP),
        values=writes(float64, 2),
        set_starts=writes(int64),
        sets=writes(int32),
        rule_starts=writes(int64, 2),
        points=writes(float64),
        point_weights=writes(float64),
    ),
    reads(float64),
    named(
        Frames,
        cells=writes(float64),
        trusts=writes(float64, 2),
        slopes=writes(float64, 2),
        path=writes(int64),
        n_rows=int64,
        size=int64,
    ),
    writes(float64),
    _nrt=False,
)
def add_shap_values(route: Route, X: NDArray, frames: Frames, out: NDArray) -> None:
    """Add to `out` (features x columns x rows) the values for X (features x rows). Both are flat.

    The time is splits x rows x points x columns.
    """
    steps, cells, n_rows = route.steps, frames.cells, frames.n_rows
    for row in range(0, n_rows, ROWS):
        store(cells, row, repeat(1.0))
    for index in range(len(steps)):
        step = steps[unsigned(index)]
        depth, first = unsigned(step.depth), route.rule_starts[unsigned(step.n_distinct), 0]
        n_points = route.rule_starts[unsigned(step.n_distinct), 1] - first
        frames.path[depth] = index
        for point in range(n_points):
            t, weight = route.points[first + point], route.point_weights[first + point]
            inverse = 1.0 / (t + step.cover * (1.0 - t))
            frames.trusts[depth, unsigned(point)] = t * inverse
            frames.slopes[depth, unsigned(point)] = weight * step.cover * inverse * inverse
        _sort_rows(route, step, X, frames)
        if step.depth > 1:
            _carry_reach(step, steps[frames.path[step.depth - 1]], frames, n_points)
        else:
            for cell in range(0, n_rows * n_points, ROWS):
                store(cells, frames.size + 3 * n_rows + cell, repeat(1.0))
        next_depth = steps[index + 1].depth if index + 1 < len(steps) else 1
        for level in range(step.depth, next_depth - 1, -1):
            _leave(route, steps[unsigned(frames.path[level])], frames, n_points, out)
