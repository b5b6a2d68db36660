"""The rows that a member may draw, and how one bag is drawn from them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._checks.seeds import child_seed
from fastens._kernels.bags import draw_uniform, draw_weighted, tally, tally_sorted
from fastens._kernels.bootstrap import draw_labels, take_snapshot
from fastens._kernels.jit import Kernel
from fastens._threads.forks import cached_property
from fastens.resampling.sequential import SequentialSampler
from fastens.spans import Spans


class Pool:
    """Draws bags of positions below `size`. Weights are positive; spans mean sequential draws."""

    def __init__(self, size: int, weights: NDArray[np.float64] | None, spans: Spans | None) -> None:
        self.size = size
        self.weights = None if weights is None else _mean_one(weights)
        self._sequential = None if spans is None else SequentialSampler(spans)

    def draw(
        self, bag_size: int, replace: bool, weighted_fit: bool, seed: int
    ) -> tuple[NDArray[np.intp], NDArray[Any] | None, NDArray[np.float64] | None]:
        """One bag's distinct positions, sorted, with their counts and fit weights."""
        if replace and self._sequential is None:
            return *_count(self._independent_draws(bag_size, seed), self.size), None
        counts = None
        if self._sequential is not None:
            positions, counts = _count(self._sequential.draw(bag_size, seed), self.size)
        else:
            positions = choose(self.size, min(bag_size, self.size), seed)
        if self.weights is None:
            return positions, counts, None
        # Sequential draws push back against draw probabilities, so weights act on the fit.
        weights = self.weights[positions] * (1 if counts is None else counts)
        if weighted_fit:
            return positions, counts, weights
        n_draws = len(positions) if counts is None else bag_size
        bag = Pool(len(positions), weights, None)
        kept, counts, _ = bag.draw(n_draws, True, False, child_seed(seed, 0))
        return positions[kept], counts, None

    def _independent_draws(self, bag_size: int, seed: int) -> NDArray[np.int64]:
        draws = np.empty(bag_size, np.int64)
        if self.weights is None:
            draw_uniform(self.size, seed, draws)
        else:
            draw_weighted(*self._distribution, seed, draws)
        return draws

    @cached_property
    def _distribution(self) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        cumulative = np.cumsum(np.asarray(self.weights))
        cumulative /= cumulative[-1]
        cells = 2 ** self.size.bit_length()  # A power of two keeps u * cells exact.
        return cumulative, np.searchsorted(cumulative, np.arange(cells) / cells)


def drawing_kernels(replace: bool, weighted: bool, sequential: bool) -> list[Kernel]:
    """The kernels worth compiling ahead for such a pool's draws."""
    if sequential:
        return [take_snapshot, draw_labels, tally, tally_sorted]
    return [draw_weighted if weighted else draw_uniform, tally] if replace else []


def choose(n: int, size: int, seed: int) -> NDArray[np.intp]:
    """`size` distinct positions below n, sorted."""
    if size == n:
        return np.arange(n)
    return np.sort(np.random.default_rng(seed).choice(n, size, replace=False, shuffle=False))


def _mean_one(weights: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """The weights scaled to mean 1, or None if they are all equal."""
    largest = weights.max()
    if weights.min() == largest:
        return None
    scaled = weights / largest  # Their sum may overflow.
    return np.asarray(scaled / scaled.mean())


def _count(draws: NDArray[np.int64], n: int) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
    if 16 * len(draws) < n:  # A small bag should not cost a pass over all rows.
        counts = draws.astype(np.int32)  # Narrow numbers sort faster.
        counts.sort()
        n_distinct = tally_sorted(draws, counts)
    else:
        counts = np.zeros(n, np.int32)
        n_distinct = tally(draws, counts)
    return draws[:n_distinct], counts[:n_distinct]
