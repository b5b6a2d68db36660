"""Cubic splines on equally spaced knots, held as one cubic per cell between two knots.

A value is its cell and the fraction t of the way through it. Every product with the B-spline
basis is then a linear function of each cell's sums of powers of t, so the basis is never built.
"""

from typing import Any

import numpy as np
from numba import float64, int64, uint32

from fastens._kernels.jit import kernel, reads, subroutine, writes

_COLUMN = reads(float64, 1, "A")


@subroutine()
def _cell_of(position: float, n_cells: int) -> int:
    """The nearest cell to a position counted in cells."""
    return int(min(max(position, 0.0), n_cells - 1.0))


@kernel(
    _COLUMN, float64, float64, reads(float64),
    writes(uint32), writes(float64), writes(int64), writes(float64, 2),
)  # fmt: skip
def sort_by_cell(
    column: Any, low: float, spacing: float, weights: Any,
    rows: Any, fractions: Any, bounds: Any, moments: Any,
) -> None:  # fmt: skip
    """List cell c's rows and fractions from `bounds[c]`, and add w t^k to `moments[c, k]`.

    A value beyond the knots counts as the nearest one.
    """
    n_cells = len(moments)
    positions = np.empty(len(column))
    for i in range(len(column)):
        positions[i] = min(max((column[i] - low) / spacing, 0.0), n_cells)
        bounds[_cell_of(positions[i], n_cells) + 1] += 1
    for cell in range(n_cells):
        bounds[cell + 1] += bounds[cell]
    for i in range(len(column) - 1, -1, -1):  # Fills each cell from its end.
        cell = _cell_of(positions[i], n_cells)
        t, term = positions[i] - cell, weights[i]
        bounds[cell + 1] -= 1
        rows[bounds[cell + 1]], fractions[bounds[cell + 1]] = i, t
        for power in range(7):
            moments[cell, power] += term
            term *= t
    for cell in range(n_cells):
        bounds[cell] = bounds[cell + 1]
    bounds[n_cells] = len(column)


@kernel(
    reads(uint32, 2), reads(float64, 2), reads(int64, 2), reads(float64), writes(float64, 3),
    fastmath={"reassoc", "contract"},
)  # fmt: skip
def cell_moments(rows: Any, fractions: Any, bounds: Any, values: Any, moments: Any) -> None:
    """Set `moments[j, c, k]` to the sum of value * t^k over cell c of feature j, for k < 4."""
    for j in range(moments.shape[0]):
        for cell in range(moments.shape[1]):
            m0 = m1 = m2 = m3 = 0.0
            for i in range(np.uint64(bounds[j, cell]), np.uint64(bounds[j, cell + 1])):
                value, t = values[rows[j, i]], fractions[j, i]
                m0 += value
                m1 += value * t
                m2 += value * t * t
                m3 += value * t * t * t
            out = moments[j, cell]
            out[0], out[1], out[2], out[3] = m0, m1, m2, m3


@kernel(reads(uint32), reads(float64), reads(int64), reads(float64, 2), writes(float64))
def add_to_sorted(rows: Any, fractions: Any, bounds: Any, cubics: Any, scores: Any) -> None:
    """Add a spline to the scores of the rows that `sort_by_cell` listed."""
    for cell in range(len(cubics)):
        a, b, c, d = cubics[cell, 0], cubics[cell, 1], cubics[cell, 2], cubics[cell, 3]
        for i in range(np.uint64(bounds[cell]), np.uint64(bounds[cell + 1])):
            t = fractions[i]
            scores[rows[i]] += a + t * (b + t * (c + t * d))


@kernel(
    reads(float64, 2, "A"), reads(int64), *[reads(float64)] * 4, reads(float64, 3), writes(float64),
)  # fmt: skip
def add_splines(
    X: Any, features: Any, lows: Any, spacings: Any, floors: Any, ceilings: Any,
    cubics: Any, scores: Any,
) -> None:  # fmt: skip
    """Add spline k of column `features[k]` to the scores. Each continues along its tangents."""
    n_cells = cubics.shape[1]
    for i in range(len(X)):
        for k in range(len(features)):
            j = features[k]
            position = (min(max(X[i, j], floors[j]), ceilings[j]) - lows[j]) / spacings[j]
            cell = _cell_of(position, n_cells)
            t = min(max(position - cell, 0.0), 1.0)
            b, c, d = cubics[k, cell, 1], cubics[k, cell, 2], cubics[k, cell, 3]
            beyond = (position - cell - t) * (b + t * (2 * c + t * 3 * d))
            scores[i] += cubics[k, cell, 0] + t * (b + t * (c + t * d)) + beyond
