"""scikit-learn's very bags, each drawn from its member's seed.

scikit-learn's out-of-bag code, and libraries that build on it, redraw a member's bag from that
seed. With any other bags they would silently score members on their own training rows.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.random import sample_without_replacement

from fastens._threads.forks import cached_property
from fastens.resampling.bags import BagPlan
from fastens.resampling.plan import Draw

SEED_LIMIT = 2**31 - 1


@dataclass(frozen=True)
class SeededBags(BagPlan):
    """A forest's bags. `odds` steer the draws, and `weights` multiply the drawn rows' counts.

    Older releases of scikit-learn use sample weights in the second way, and newer in the first.
    """

    seeds: tuple[int, ...] = ()
    odds: NDArray[np.float64] | None = None

    def __getitem__(self, index: int) -> Draw:
        return self._weighted(self._drawn(index)[0], None, self.seeds[index])

    def held_out(self, index: int) -> NDArray[np.bool_]:
        unseen = np.ones(self.n_rows, bool)
        unseen[self._drawn(index)[0]] = False
        return unseen

    def _drawn(self, index: int) -> tuple[NDArray[np.intp], NDArray[np.intp] | None]:
        """The member's rows, with repeats, and its columns."""
        if not self.bootstrap:
            return np.arange(self.n_rows), None
        return self._bootstrap(np.random.RandomState(self.seeds[index])), None

    def _bootstrap(self, generator: np.random.RandomState) -> NDArray[np.intp]:
        if self.odds is None:
            return generator.randint(0, self.n_rows, self.bag_size)
        # These are the draws of `generator.choice`. Sorting first makes it several times as fast.
        uniforms = generator.random_sample(self.bag_size)
        uniforms = np.sort(uniforms) if self.weighted_fit else uniforms
        return np.searchsorted(self._bounds, uniforms, side="right")

    @cached_property
    def _bounds(self) -> NDArray[np.float64]:
        assert self.odds is not None
        bounds = np.cumsum(self.odds / self.odds.sum())
        return np.asarray(bounds / bounds[-1])

    def _weighted(
        self, drawn: NDArray[np.intp], features: NDArray[np.intp] | None, seed: int
    ) -> Draw:
        counts = np.bincount(drawn)
        rows = np.flatnonzero(counts > 0)
        counts, weights = counts[rows], None
        if self.balance is not None:
            weights = counts * self.balance.factors(rows, counts)
        if self.weights is not None:
            weights = self.weights[rows] * (counts if weights is None else weights)
            present = weights > 0
            if not present.any():
                raise ValueError("a bag holds only rows of weight zero")
            rows, counts, weights = rows[present], counts[present], weights[present]
        return Draw(rows, counts, weights, features, seed=seed)


@dataclass(frozen=True)
class SeededPatches(SeededBags):
    """Bagging's bags: one generator draws a member's columns, and then its rows."""

    def __getitem__(self, index: int) -> Draw:
        (rows, features), seed = self._drawn(index), member_seed(self.seeds[index])
        if self.weighted_fit:
            return self._weighted(rows, features, seed)
        return Draw(rows, features=features, seed=seed)

    def _drawn(self, index: int) -> tuple[NDArray[np.intp], NDArray[np.intp] | None]:
        generator = np.random.RandomState(self.seeds[index])
        features = None  # A member that keeps every column is given X as it is.
        if self.bootstrap_features:
            features = generator.randint(0, self.n_features, self.n_member_features)
        else:
            chosen = _choose(generator, self.n_features, self.n_member_features)
            features = chosen if len(chosen) < self.n_features else None
        if self.bootstrap:
            return self._bootstrap(generator), features
        if self.odds is None:
            return _choose(generator, self.n_rows, self.bag_size), features
        chances = self.odds / self.odds.sum()
        return generator.choice(self.n_rows, self.bag_size, replace=False, p=chances), features


def member_seed(bag_seed: int) -> int:
    """The `random_state` that scikit-learn's bagging gives a member."""
    return int(np.random.RandomState(bag_seed).randint(SEED_LIMIT))


def _choose(generator: np.random.RandomState, total: int, size: int) -> NDArray[np.intp]:
    return np.asarray(sample_without_replacement(total, size, random_state=generator), np.intp)
