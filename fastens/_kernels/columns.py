"""Passes over X, in any memory order, that prepare it for component-wise boosting."""

from typing import Any

from numba import float64

from fastens._kernels.jit import kernel, reads, writes

# Rows are taken in blocks that stay in cache while each column is visited.
_BLOCK = 128


@kernel(reads(float64, 2, "A"), writes(float64), writes(float64), writes(float64))
def summarize_columns(X: Any, lows: Any, highs: Any, sums: Any) -> None:
    """Fold X's columns into `lows`, `highs` and `sums`."""
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            value = X[i, j]
            lows[j] = min(lows[j], value)
            highs[j] = max(highs[j], value)
            sums[j] += value


@kernel(reads(float64, 2, "A"), reads(float64), writes(float64, 2))
def center_columns(X: Any, means: Any, columns: Any) -> None:
    """Write column j of X, less its mean, to row j of `columns`."""
    for start in range(0, X.shape[0], _BLOCK):
        block = X[start : start + _BLOCK]
        for j in range(X.shape[1]):
            out = columns[j, start:]
            for i in range(len(block)):
                out[i] = block[i, j] - means[j]
