"""The sequential bootstrap over a bars x labels matrix, draw for draw as other libraries do it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fastens._checks.rows import refuse_rows
from fastens._kernels.indicator_draws import BLOCK, draw_columns

_STEPS_PER_CALL = 2**28  # Ctrl-C waits for a kernel.


def as_indicators(name: str, matrix: Any) -> NDArray[np.bool_]:
    """A two-dimensional matrix of zeros and ones, as booleans."""
    values = matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)
    if values.ndim != 2:
        raise ValueError(f"{name} must be a bars x labels matrix, got shape {values.shape}")
    ones = values == 1
    if np.count_nonzero(ones) != np.count_nonzero(values):
        refuse_rows(name, (values != ones).any(axis=1), "holds something other than 0 or 1")
    return ones


class IndicatorBag:
    """One bag, growing. Columns may have gaps; an empty column is never drawn."""

    def __init__(self, ones: NDArray[np.bool_]) -> None:
        n_bars, self._n_columns = ones.shape
        # A run of ones starts and stops where a column differs from the row above.
        flips = np.zeros((n_bars + 1, self._n_columns), bool)
        flips[:-1] = ones
        flips[1:] ^= ones
        bars, columns = np.divmod(np.flatnonzero(flips), self._n_columns)
        if not len(bars):
            raise ValueError("the indicator matrix holds no 1, so there is no label to draw")
        order = columns.argsort(kind="stable")
        runs_per_column = np.bincount(columns) // 2
        self._live = runs_per_column.nonzero()[0]
        runs_per_column = runs_per_column[self._live]
        # One run a row, as (start, stop, live column): sorted by column, and then by start.
        by_column = np.empty((len(bars) // 2, 3), np.int64)
        by_column[:, :2] = bars[order].reshape(-1, 2)
        by_column[:, 2] = np.arange(len(self._live)).repeat(runs_per_column)
        by_row = by_column[by_column[:, 0].argsort(kind="stable")]
        offsets = np.concatenate([[0], runs_per_column.cumsum()])
        lengths = np.bincount(by_column[:, 2], by_column[:, 1] - by_column[:, 0])
        self._matrix = by_row, np.maximum.accumulate(by_row[:, 1]), by_column, offsets, lengths
        self._weights = np.ones(len(self._live))
        block_sums = np.add.reduceat(self._weights, np.arange(0, len(self._live), BLOCK))
        self._state = np.zeros((2, n_bars + 1)), self._weights, block_sums
        self._draws_per_call = 1 + _STEPS_PER_CALL // (n_bars + len(by_row))

    def probabilities(self) -> NDArray[np.float64]:
        """Each column's chance of being drawn next."""
        chances = np.zeros(self._n_columns)
        chances[self._live] = self._weights / self._weights.sum()
        return chances

    def add(self, columns: NDArray[np.int64]) -> None:
        """Count `columns` as drawn."""
        live = np.searchsorted(self._live, columns[np.isin(columns, self._live)])
        self._advance(np.zeros(len(live)), live)

    def draw(self, uniforms: NDArray[np.float64]) -> NDArray[np.intp]:
        """Draw one column for each number in [0, 1)."""
        drawn = np.full(len(uniforms), -1, np.int64)
        self._advance(uniforms, drawn)
        return self._live[drawn]

    def _advance(self, uniforms: NDArray[np.float64], drawn: NDArray[np.int64]) -> None:
        for begin in range(0, len(drawn), self._draws_per_call):
            chunk = slice(begin, begin + self._draws_per_call)
            draw_columns(*self._matrix, *self._state, uniforms[chunk], drawn[chunk])
