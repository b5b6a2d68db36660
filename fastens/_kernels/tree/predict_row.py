"""Predicts a few rows. Here the trees, and not the rows, take each step together."""

import numpy as np
from numba import float64, int32, int64, uint32, uint64
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.jit import reads, writes
from fastens._kernels.tree.declare import for_each_float, signed
from fastens._kernels.tree.predict_vectors import AT, PLACE, step_lanes
from fastens._kernels.tree.step import feature_of, goes_right, left_of


def _predict_rows(
    X: NDArray,
    base: NDArray,
    divisor: int,
    n_steps: int,
    roots: NDArray,
    nodes: NDArray,
    exact: NDArray,
    lefts: NDArray,
    sets: NDArray,
    bits: int,
    entries: NDArray,
    columns: NDArray,
    amounts: NDArray,
    rows: NDArray,
    work: NDArray,
    out: NDArray,
) -> None:
    """Set `out` to `base` plus what each tree pays, over `divisor`.

    Each tree has a lane of `work`, which starts as zeros. All take the first `n_steps` in vectors.
    The fields of `Forest` and `Payouts` come singly, since named tuples are slow to pass.
    """
    ats, open_trees = work[AT], work[PLACE]
    for i in range(len(X)):
        n_open = len(roots)
        for tree in range(n_open):
            ats[tree] = roots[tree]
        for _ in range(n_steps):
            step_lanes(X[i], signed(1), nodes, exact, lefts, None, bits, work, n_open)
            for tree in range(n_open):
                ats[tree] += roots[tree]
        for tree in range(n_open):
            open_trees[tree] = tree
        while n_open:
            n_kept = 0
            for k in range(n_open):
                number = unsigned(open_trees[k])
                at = signed(ats[number])
                node = nodes[unsigned(at)]
                value = X[i, unsigned(feature_of(node, bits))]
                right = goes_right(value, np.bool_(False), node, at, exact, sets, bits)
                ats[number] = child = roots[number] + left_of(node, at, lefts, bits) + right
                open_trees[unsigned(n_kept)] = number
                n_kept += child != at
            n_open = n_kept
        for column in range(out.shape[1]):
            out[i, column] = base[column]
        for tree in range(len(roots)):
            entry = signed(entries[unsigned(ats[tree])])
            if entry < len(columns):
                out[i, columns[entry]] += amounts[entry]
            else:
                for column in range(out.shape[1]):
                    out[i, column] += rows[unsigned(entry - len(columns)), column]
        for column in range(out.shape[1]):
            out[i, column] /= divisor


predict_rows = for_each_float(
    _predict_rows,
    lambda real: (
        *(reads(real, 2), reads(float64), int64, int64),
        *(reads(int64), reads(uint64), reads(float64), reads(uint32)),
        *(reads(int32), int64, reads(uint32), reads(uint32), reads(float64), reads(float64, 2)),
        *(writes(uint32, 2), writes(float64, 2)),
    ),
)
