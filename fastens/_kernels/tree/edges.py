"""Chooses each feature's edges from a sorted sample of its values. `codes.py` then uses them.

Unless a feature needs float64, values that share a float32 count as equal and no edge parts
them. That removes most rounding noise, and a library that casts X to float32 agrees with us.
"""

from typing import NamedTuple

import numpy as np
from numba import boolean, float64, int64
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.jit import reads, writes
from fastens._kernels.tree.codes import LARGEST, N_BINS, N_STEPS, float32_boundary
from fastens._kernels.tree.declare import for_each_float, inlined, named, pasted, routine

MAX_LISTED = 2**14  # A feature with more distinct values gets even steps.
_BLOCK_ROWS = 128
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_REPEATED = 0.1  # A feature's values repeat if this share of the distinct ones occurs again.
_BLUR = 0.02  # Among many float64 values, a few neighbours share a float32 by chance.


class Request(NamedTuple):
    """What `find_edges` is asked for."""

    max_bins: int  # Not counting the bin of missing values.
    has_steps: bool  # Whether bins are divided further.
    is_sampled: bool  # Whether there are training rows that the sample lacks.
    most_unrepeated: int  # The most values that are listed for a feature whose values are all new.


class Found(NamedTuple):
    """What `find_edges` fills, a row a feature. `tree.bins.Bins` explains the fields."""

    edges: NDArray[np.float64]
    medians: NDArray[np.float64]
    n_bins: NDArray[np.int64]
    even: NDArray[np.bool_]
    needs_float64: NDArray[np.bool_]
    n_listed: NDArray[np.int64]  # How many edges are listed inside each bin.
    listed: NDArray[np.float64]


def _gather(X: NDArray, rows: NDArray, columns: NDArray, samples: NDArray) -> None:
    """`samples[:] = X[rows][:, columns].T`, reading each row once."""
    for start in range(0, len(rows), _BLOCK_ROWS):
        for place in range(len(columns)):
            column = unsigned(columns[place])
            for i in range(unsigned(start), unsigned(min(start + _BLOCK_ROWS, len(rows)))):
                samples[place, i] = X[unsigned(rows[i]), column]


@routine
def _find_runs(sample: NDArray, rounds: bool, noise: float, starts: NDArray) -> int:
    """List where each run of equal values starts, and then the end; return how many there are.

    It gives up after `MAX_LISTED` runs, and returns one more.
    """
    n_runs, before = 0, np.nan
    for position in range(len(sample)):
        value = np.float64(np.float32(sample[position]) if rounds else sample[position])
        starts[n_runs] = position
        n_runs += value != before and not value - before <= noise
        before = value
        if n_runs > MAX_LISTED:
            return n_runs
    starts[n_runs] = len(sample)
    return n_runs


@routine
def _repeats(starts: NDArray, n_runs: int) -> bool:
    """Whether these runs are all listed, and many of them hold several values."""
    n_repeated = 0
    for run in range(n_runs if n_runs <= MAX_LISTED else 0):
        n_repeated += starts[run + 1] - starts[run] > 1
    return n_repeated >= _REPEATED * n_runs


@pasted
def _judge_precision(sample: NDArray, starts: NDArray) -> tuple[float, bool]:
    """The size of a feature's rounding noise, and whether float32 would merge more than that.

    Noise is told from the tick, the usual gap between values, so only values that repeat have any.
    """
    n = len(sample)
    n_runs = _find_runs(sample, np.bool_(True), 0.0, starts)
    repeats = _repeats(starts, n_runs)
    noise = 0.0
    if repeats and n_runs > 1:
        low, high = starts[1 + (n_runs - 2) // 4], starts[n_runs - 1 - (n_runs - 2) // 4]
        tick = min(sample[low] - sample[low - 1], sample[high] - sample[high - 1])
        noise = min(1e-6 * tick, 1e-7)
    n_pairs, n_blurred = n_runs if repeats else N_BINS, 0
    for k in range(n_pairs):
        first = sample[starts[k] if repeats else k * (n - 1) // N_BINS]
        last = sample[starts[k + 1] - 1 if repeats else (k + 1) * (n - 1) // N_BINS]
        merged = np.float32(first) == np.float32(last)
        n_blurred += merged and last - first > noise + 4e-15 * abs(first)
    return noise, n_blurred > _BLUR * n_pairs


@pasted
def _simplify(sample: NDArray, needs_float64: bool) -> bool:
    """Round the values to the feature's precision, and bring infinities in to its largest number.

    Returns whether any value changed.
    """
    largest, n_changed = LARGEST if needs_float64 else _LARGEST_FLOAT32, 0
    for i in range(len(sample)):
        given = np.float64(sample[i])
        value = min(max(given, -largest), largest)
        sample[i] = value if needs_float64 else np.float32(value)
        n_changed += sample[i] != given
    return n_changed > 0


@pasted
def _overflows_float32(sample: NDArray) -> bool:
    low, high = 0, len(sample) - 1
    while low < high and sample[low] == -np.inf:
        low += 1
    while low < high and sample[high] == np.inf:
        high -= 1
    return bool(_LARGEST_FLOAT32 < max(-sample[low], sample[high]) < np.inf)


@pasted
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


@pasted
def _ranked_bins(sample: NDArray, noise: float, ranks: NDArray, firsts: NDArray) -> int:
    """Start a bin at each rank, or beside the run of ties that holds it: on both sides, if it
    holds two. Returns the number of bins.
    """
    n, n_bins = len(sample), 1
    firsts[0] = start = stop = 0
    for k in range(len(ranks)):
        rank = ranks[k]
        if rank >= stop:
            start, stop = rank, rank + 1
            while start > 0 and np.float64(sample[start]) - sample[start - 1] <= noise:
                start -= 1
            while stop < n and np.float64(sample[stop]) - sample[stop - 1] <= noise:
                stop += 1
        first = stop if firsts[n_bins - 1] >= start else start
        if firsts[n_bins - 1] < first < n:
            firsts[n_bins] = first
            n_bins += 1
    return n_bins


@inlined
def _edge_before(sample: NDArray, position: int, snaps: bool) -> float:
    """Halfway from a value to the one before. With `snaps`, it is moved to a float32 boundary."""
    below, above = np.float64(sample[position - 1]), np.float64(sample[position])
    middle = below / 2 + above / 2
    middle = middle if below <= middle < above else below
    return float32_boundary(middle) if snaps else middle


@pasted
def _list_steps(
    sample: NDArray, starts: NDArray, firsts: NDArray, snaps: bool, counts: NDArray, listed: NDArray
) -> None:
    """List the edges between the runs inside each bin, or as many as its steps allow."""
    run = n_listed = 0
    for number in range(len(firsts) - 1):
        first_run = run
        while starts[run] < firsts[number + 1]:
            run += 1
        n_runs = run - first_run
        n_steps = min(n_runs, N_STEPS)
        counts[number] = n_steps - 1
        for step in range(1, n_steps):
            position = starts[first_run + step * n_runs // n_steps]
            listed[n_listed] = _edge_before(sample, position, snaps)
            n_listed += 1


def _find_edges(samples: NDArray, request: Request, work: NDArray, found: Found) -> None:
    """Fill `found` from each feature's sorted sample, where NaN comes last. Samples are changed.

    `work` has three rows of `MAX_LISTED + 2` places.
    """
    starts, firsts, ranks = work[0], work[1], work[2][: request.max_bins - 1]
    for feature in range(len(samples)):
        n = samples.shape[1]
        while n > 0 and samples[feature, n - 1] != samples[feature, n - 1]:
            n -= 1
        if n == 0:
            continue
        sample, edges, medians = samples[feature][:n], found.edges[feature], found.medians[feature]
        noise, needs_float64 = _judge_precision(sample, starts)
        needs_float64 = needs_float64 or _overflows_float32(sample)
        snaps = (_simplify(sample, needs_float64) or request.is_sampled) and not needs_float64
        noise = 0.0 if needs_float64 else noise
        n_bins = n_runs = _find_runs(sample, np.bool_(False), noise, starts)
        if n_runs <= request.max_bins:
            for number in range(n_bins):
                firsts[number] = starts[number]
        else:
            _spread_ranks(n, ranks)
            n_bins = _ranked_bins(sample, noise, ranks, firsts)
        firsts[n_bins] = n
        # Where there is room, values beyond the sample's range get a bin at either end.
        fence = int(request.is_sampled and n_bins + 2 <= request.max_bins)
        if fence:
            least, most = np.nextafter(np.float64(sample[0]), -np.inf), np.float64(sample[n - 1])
            medians[1] = edges[1] = float32_boundary(least) if snaps else least
            medians[n_bins + 2] = edges[n_bins + 1] = float32_boundary(most) if snaps else most
        for number in range(n_bins):
            medians[number + 1 + fence] = sample[(firsts[number] + firsts[number + 1]) // 2]
            if number:
                edges[number + fence] = _edge_before(sample, firsts[number], snaps)
        found.n_bins[feature], found.needs_float64[feature] = n_bins + 1 + 2 * fence, needs_float64
        few = n_runs <= min(max(request.most_unrepeated, n_bins), MAX_LISTED)
        if not (few or _repeats(starts, n_runs)):
            found.even[feature] = request.has_steps
        elif request.has_steps:
            counts = found.n_listed[feature][1 + fence :]
            _list_steps(sample, starts, firsts[: n_bins + 1], snaps, counts, found.listed[feature])


_REQUEST = named(
    Request, max_bins=int64, has_steps=boolean, is_sampled=boolean, most_unrepeated=int64
)
_FOUND = named(
    Found,
    edges=writes(float64, 2),
    medians=writes(float64, 2),
    n_bins=writes(int64),
    even=writes(boolean),
    needs_float64=writes(boolean),
    n_listed=writes(int64, 2),
    listed=writes(float64, 2),
)
gather = for_each_float(
    _gather, lambda real: (reads(real, 2, "A"), reads(int64), reads(int64), writes(real, 2))
)
find_edges = for_each_float(
    _find_edges, lambda real: (writes(real, 2), _REQUEST, writes(int64, 2), _FOUND)
)
