"""Chooses bin edges from sorted samples, and turns values into bin codes.

A value's code is the number of its feature's edges below it. Edge 0 is minus infinity, so NaN,
which is above nothing, is alone in having code 0.
"""

import numpy as np
from numba import boolean, float64, int64, uint8
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.jit import reads, writes
from fastens._kernels.tree.declare import for_each_float, routine
from fastens._kernels.tree.vectors import KEY_LANES, count_below

N_CODES = KEY_LANES**2
_BLOCK_ROWS = 128
_NOISE = 5e-13  # Of a feature's range. One tick, as differences of prices, varies by less.


@routine
def _distinct_cuts(sample: NDArray, n: int, max_bins: int, cuts: NDArray) -> int:
    """Cut wherever the value changes. Returns the number of cuts, or -1 for too many values."""
    n_cuts = 0
    for position in range(1, n):
        if sample[position] != sample[position - 1]:
            if n_cuts == max_bins - 1:
                return -1
            cuts[n_cuts] = position
            n_cuts += 1
    return n_cuts


@routine
def _ranked_cuts(sample: NDArray, n: int, ranks: NDArray, cuts: NDArray) -> int:
    """Cut at each rank, or beside the run of ties that holds it: both sides, if it holds two."""
    n_cuts = start = stop = 0
    for k in range(len(ranks)):
        rank = ranks[k]
        if rank >= stop:
            start, stop = rank, rank + 1
            while start > 0 and sample[start - 1] == sample[rank]:
                start -= 1
            while stop < n and sample[stop] == sample[rank]:
                stop += 1
        cut = stop if start == 0 or (n_cuts > 0 and cuts[n_cuts - 1] >= start) else start
        if cut < n and (n_cuts == 0 or cut > cuts[n_cuts - 1]):
            cuts[n_cuts] = cut
            n_cuts += 1
    return n_cuts


@routine
def _spread_ranks(n: int, ranks: NDArray) -> None:
    """Ranks whose steps grow geometrically from both ends, up to an even step in the middle.

    A rare event at a feature's extreme then gets bins of its own, whatever its rarity.
    """
    growth = min(29.0 / len(ranks), 1.0)
    n_growing = max(0.3 * len(ranks) - 1 / growth - 1, 0.0)  # A tail gets at most 30%.
    least_step = max(n / (len(ranks) + 1) / (1 + growth) ** n_growing, 1.0)
    low, high = 0, len(ranks) - 1
    rank = 0.0
    while low <= high:
        even_step = (n - 2 * rank) / (high - low + 2)
        rank += min(max(least_step, rank * growth), even_step)
        ranks[low], ranks[high] = int(rank), n - int(rank)
        low, high = low + 1, high - 1


def _gather(X: NDArray, rows: NDArray, samples: NDArray) -> None:
    """`samples[:] = X[rows].T`, reading each row once."""
    for start in range(0, len(rows), _BLOCK_ROWS):
        for feature in range(X.shape[1]):
            for i in range(unsigned(start), unsigned(min(start + _BLOCK_ROWS, len(rows)))):
                samples[feature, i] = X[unsigned(rows[i]), feature]


def _find_edges(
    samples: NDArray,
    fenced: bool,
    work: NDArray,
    edges: NDArray,
    medians: NDArray,
    n_codes: NDArray,
    blur: NDArray,
) -> None:
    """Fill each feature's `edges` and `medians` from its sorted sample, where NaN comes last.

    With `fenced`, values beyond the sample's range get bins of their own where there is room.
    `blur` is the share of bins that float32 cannot tell from the one before, rounding noise aside.
    """
    ranks, cuts, max_bins = work[0], work[1], work.shape[1] + 1
    for feature in range(len(samples)):
        sample = samples[feature]
        n = len(sample)
        while n > 0 and sample[n - 1] != sample[n - 1]:
            n -= 1
        n_cuts = _distinct_cuts(sample, n, max_bins, cuts)
        if n_cuts < 0:
            _spread_ranks(n, ranks)
            n_cuts = _ranked_cuts(sample, n, ranks, cuts)
        fence = int(fenced and n > 0 and n_cuts + 3 <= max_bins)
        if fence:
            medians[feature, 1] = edges[feature, 1] = np.nextafter(np.float64(sample[0]), -np.inf)
            edges[feature, n_cuts + 2] = sample[n - 1]
        previous = np.float64(sample[0])
        noise = _NOISE * sample[max(n - 1, 0)] - _NOISE * previous
        for k in range(n_cuts):
            below, above = np.float64(sample[cuts[k] - 1]), np.float64(sample[cuts[k]])
            middle = below / 2 + above / 2
            edges[feature, k + 1 + fence] = middle if below <= middle < above else below
            if np.float32(above) == np.float32(previous) and above - previous > noise:
                blur[feature] += 1 / n_cuts
            previous = above
        for k in range(n_cuts + (n > 0)):
            start, stop = cuts[k - 1] if k else 0, cuts[k] if k < n_cuts else n
            medians[feature, k + 1 + fence] = sample[(start + stop) // 2]
        n_codes[feature] = n_cuts + 2 + 2 * fence


def _encode(X: NDArray, edges: NDArray, coarse: NDArray, codes: NDArray) -> None:
    """Set `codes[feature, row]`, on blocks of rows that stay cached.

    `coarse` holds every sixteenth edge, so two vector comparisons find a code.
    """
    for start in range(0, len(X), _BLOCK_ROWS):
        stop = min(start + _BLOCK_ROWS, len(X))
        for feature in range(X.shape[1]):
            for row in range(unsigned(start), unsigned(stop)):
                value = X[row, feature]
                below = KEY_LANES * count_below(coarse, feature * KEY_LANES, value)
                codes[feature, row] = below + count_below(edges, feature * N_CODES + below, value)


gather = for_each_float(_gather, lambda real: (reads(real, 2, "A"), reads(int64), writes(real, 2)))
find_edges = for_each_float(
    _find_edges,
    lambda real: (
        *(reads(real, 2), boolean, writes(int64, 2)),
        *(writes(float64, 2), writes(float64, 2), writes(int64), writes(float64)),
    ),
)
encode = for_each_float(
    _encode, lambda real: (reads(real, 2, "A"), *[reads(float64, 2)] * 2, writes(uint8, 2, "A"))
)
