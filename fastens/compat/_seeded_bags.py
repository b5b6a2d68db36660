"""Forests that draw scikit-learn's very bags, each from its tree's `random_state`.

scikit-learn's out-of-bag code, and libraries that build on it, redraw a tree's bag from that
seed. With any other bags they would silently score trees on their own training rows.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._checks.scalars import is_int
from fastens._threads.forks import cached_property
from fastens.bagging import forest
from fastens.resampling.bags import BagPlan
from fastens.resampling.plan import Draw


@dataclass(frozen=True)
class SeededBags(BagPlan):
    """Bootstrap draws from a `numpy.random.RandomState` for each tree."""

    tree_seeds: tuple[int, ...] = ()

    @cached_property
    def odds(self) -> NDArray[np.float64] | None:
        """Each row's weight in the draws, with "balanced" class weights; None if there are none."""
        if self.balance is None or self.balance.per_bag:
            return self.weights
        odds = np.ones(self.n_rows) if self.weights is None else self.weights.copy()
        present = odds > 0
        odds[present] *= self.balance.factors(present, odds[present])
        return odds

    @cached_property
    def heavy_rows(self) -> NDArray[np.intp]:
        """None, because scikit-learn's bags make no exception for any row."""
        return np.empty(0, np.intp)

    def __getitem__(self, index: int) -> Draw:
        if not self.bootstrap:
            return super().__getitem__(index)
        seed = self.tree_seeds[index]
        generator = np.random.RandomState(seed)
        if self.odds is None:
            drawn = generator.randint(0, self.n_rows, self.bag_size)
        else:  # `generator.choice`, but sorted, which is several times as fast.
            bounds = np.cumsum(self.odds / self.odds.max())
            uniforms = np.sort(generator.random_sample(self.bag_size))
            drawn = np.searchsorted(bounds / bounds[-1], uniforms, side="right")
        counts = np.bincount(drawn)
        rows = np.flatnonzero(counts > 0)
        counts, weights = counts[rows], None
        if self.balance is not None and self.balance.per_bag:
            weights = counts * self.balance.factors(rows, counts)
        return Draw(rows, counts, weights, seed=seed)


class _SeededForest:
    def _plan(self: Any, members: range, *arguments: Any) -> SeededBags:
        plan = super()._plan(members, *arguments)  # type: ignore[misc]
        root = self.random_state if is_int(self.random_state) else plan.seed % 2**32
        seeds = np.random.RandomState(root).randint(2**31 - 1, size=members.stop)[members.start :]
        settings = {field.name: getattr(plan, field.name) for field in fields(plan) if field.init}
        return SeededBags(**settings, tree_seeds=tuple(seeds.tolist()))


class SeededForestClassifier(_SeededForest, forest.RandomForestClassifier):
    """The counterpart of scikit-learn's forest classifier."""


class SeededForestRegressor(_SeededForest, forest.RandomForestRegressor):
    """The counterpart of scikit-learn's forest regressor."""
