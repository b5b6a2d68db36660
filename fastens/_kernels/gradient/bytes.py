"""Turns values into codes of one byte: a number's bin, or a category's place among the levels."""

import numpy as np
from numba import float64, int64, uint8
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.jit import reads, writes
from fastens._kernels.tree.codes import LARGEST
from fastens._kernels.tree.declare import for_each_float, inlined

_BLOCK_ROWS = 256
_LEVELS = 8

# The edges in the order of a search tree whose node k has the children 2k and 2k + 1.
SEARCH_ORDER = np.concatenate(
    [[0], *(np.arange(step - 1, 2**_LEVELS, 2 * step) for step in 2 ** np.arange(_LEVELS)[::-1])]
)


@inlined
def _number(values: NDArray, row: int) -> float:
    value = float64(values[unsigned(row)])
    return -LARGEST if value < -LARGEST else value


@inlined
def _child(tree: NDArray, node: np.uint64, value: float) -> np.uint64:
    return node + node + unsigned(tree[node] < value)


@inlined
def _search(values: NDArray, tree: NDArray, codes: NDArray, n: int) -> None:
    """Encode n values, four at a time, since each step of a search waits for the one before."""
    for i in range(0, n, 4):
        j, k, m = min(i + 1, n - 1), min(i + 2, n - 1), min(i + 3, n - 1)
        w, x, y, z = _number(values, i), _number(values, j), _number(values, k), _number(values, m)
        a = b = c = d = unsigned(1)
        for _ in range(_LEVELS):
            a, b = _child(tree, a, w), _child(tree, b, x)
            c, d = _child(tree, c, y), _child(tree, d, z)
        codes[i], codes[unsigned(j)] = a, b  # A node's last byte lists the turns.
        codes[unsigned(k)], codes[unsigned(m)] = c, d


def _encode_bytes(
    X: NDArray,
    edges: NDArray,
    level_starts: NDArray,
    level_codes: NDArray,
    codes: NDArray,
) -> None:
    """Set `codes[feature, row]`, on blocks of rows that stay cached. NaN gets code 0.

    `edges` are in `SEARCH_ORDER`.
    """
    for start in range(0, len(X), _BLOCK_ROWS):
        rows = range(unsigned(start), unsigned(min(start + _BLOCK_ROWS, len(X))))
        for feature in range(X.shape[1]):
            own = level_codes[level_starts[feature] : level_starts[feature + 1]]
            if len(own):
                for row in rows:
                    level = X[row, feature]
                    codes[feature, row] = own[int(level)] if 0 <= level < len(own) else 0
            else:
                _search(X[start:, feature], edges[feature], codes[feature, start:], len(rows))


encode_bytes = for_each_float(
    _encode_bytes,
    lambda real: (
        *(reads(real, 2, "A"), reads(float64, 2)),
        *(reads(int64), reads(uint8), writes(uint8, 2, "A")),
    ),
)
