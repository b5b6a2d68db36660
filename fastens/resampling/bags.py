"""The plan of a bagged ensemble: each member's rows and features, from its index alone."""

import threading
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._checks.limits import MAX_DRAWS
from fastens._checks.scalars import check_int, check_real, is_int
from fastens._checks.seeds import child_seed
from fastens._kernels.jit import Kernel
from fastens._threads.forks import cached_property
from fastens.resampling.plan import Draw
from fastens.resampling.pool import Pool, choose, drawing_kernels
from fastens.resampling.rotation import N_TURNS, NothingToDraw, Rotation
from fastens.spans import Spans


@dataclass(frozen=True)
class Balance:
    """Class weights that even out the classes of a member's pool, or of its bag."""

    labels: NDArray[Any]  # Class numbers, rows x outputs.
    per_bag: bool

    def factors(self, rows: Any, weights: NDArray[Any] | None) -> NDArray[np.float64]:
        """For each of `rows`: total weight / (classes present x its class's weight)."""
        factors = np.float64(1)
        for column in self.labels[rows].T:
            totals = np.bincount(column, weights)
            factors = factors * totals.sum() / (np.count_nonzero(totals) * totals[column])
        return np.asarray(factors)


@dataclass(frozen=True)
class BagPlan:
    """Bags for the members numbered in `members`. Rows of zero weight are never drawn."""

    members: range
    seed: int
    n_rows: int
    bag_size: int
    bootstrap: bool = True
    weights: NDArray[np.float64] | None = None
    spans: Spans | None = None  # Given for sequential draws only.
    rotation: Rotation | None = None
    balance: Balance | None = None
    weighted_fit: bool = True  # Whether the learner takes weights.
    n_features: int = 1
    n_member_features: int = 1
    bootstrap_features: bool = False
    scored: bool = False  # Whether an out-of-bag score needs every row held out by some members.
    _pools: dict[int, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    _locks: dict[int, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, index: int) -> Draw:
        seed = child_seed(self.seed, self.members[index])
        pool_rows, pool = self._pool(self.turn(index))
        positions, counts, weights = pool.draw(
            self.bag_size, self.bootstrap, self.weighted_fit, child_seed(seed, 0)
        )
        rows = positions if pool_rows is None else pool_rows[positions]
        draw = Draw(rows, counts, weights, self.features(index), seed=child_seed(seed, 1))
        if self.balance is not None and self.balance.per_bag:
            factors = self.balance.factors(rows, counts)
            base = draw.fit_weights(None)
            return replace(draw, weights=factors if base is None else base * factors)
        return draw

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = vars(self) | {"_pools": {}, "_locks": {}}
        state.pop("heavy_rows", None)
        return state

    def kernels(self) -> list[Kernel]:
        """Those that its draws call, for compiling them ahead."""
        weighted = self.weights is not None or self.balance is not None
        return drawing_kernels(self.bootstrap, weighted, self.spans is not None)

    def features(self, index: int) -> NDArray[np.intp] | None:
        """The member's columns, or None for all of them."""
        if self.n_member_features == self.n_features and not self.bootstrap_features:
            return None
        seed = child_seed(child_seed(self.seed, self.members[index]), 2)
        if self.bootstrap_features:
            generator = np.random.default_rng(seed)
            return np.sort(generator.integers(self.n_features, size=self.n_member_features))
        return choose(self.n_features, self.n_member_features, seed)

    def held_out(self, index: int) -> NDArray[np.bool_]:
        """The rows that the member may score: its blocks, or else all that it did not draw."""
        if self.rotation is not None:
            return self.rotation.held_out(self.turn(index))
        unseen = np.ones(self.n_rows, bool)
        unseen[self[index].rows] = False
        return unseen

    def turn(self, index: int) -> int:
        """Members that share a turn draw from the same rows."""
        if self.rotation is not None:
            return self.members[index] % self.rotation.n_turns
        return self.members[index] % N_TURNS if self._rests_heavy_rows() else 0

    @cached_property
    def heavy_rows(self) -> NDArray[np.intp]:
        """The rows, lightest first, that their weight would put in nearly every bag.

        For an out-of-bag score, each sits out one of the turns. These are therefore the rows
        that chance would leave out of fewer bags than that.
        """
        by_weight = self.spans is None and (self.bootstrap or not self.weighted_fit)
        if not by_weight or self.rotation is not None:
            return np.empty(0, np.intp)
        present = np.arange(self.n_rows) if self.weights is None else np.flatnonzero(self.weights)
        weights = self._pool_weights(present, self.weights)
        if weights is None or weights.min() == weights.max():
            return np.empty(0, np.intp)
        shares, n_present = weights / weights.max(), len(present)
        # Without replacement, a share of the rows is chosen first and then drawn from by weight.
        chosen = 1.0 if self.bootstrap else min(1.0, self.bag_size / n_present)
        expected_draws = shares * (self.bag_size / (chosen * shares.sum()))
        heavy = np.flatnonzero(1 - chosen + chosen * np.exp(-expected_draws) < 1 / N_TURNS)
        # Ties are shuffled, or a panel's turns would each rest the same assets on every date.
        heavy = np.random.default_rng(self.seed).permutation(heavy)
        return present[heavy[np.argsort(shares[heavy], kind="stable")]]

    def _rests_heavy_rows(self) -> bool:
        return self.scored and len(self.heavy_rows) > 0

    def _pool(self, turn: int) -> tuple[NDArray[np.intp] | None, Pool]:
        # Without the lock, every thread would build tables as long as the data at the same time.
        with self._locks.setdefault(turn, threading.Lock()):
            if turn not in self._pools:
                weights = self._turn_weights(turn)
                rows = self._drawable_rows(turn, weights)
                where = slice(None) if rows is None else rows
                spans = None if self.spans is None else self.spans[where]
                size = self.n_rows if rows is None else len(rows)
                self._pools[turn] = rows, Pool(size, self._pool_weights(where, weights), spans)
        return self._pools[turn]

    def _turn_weights(self, turn: int) -> NDArray[np.float64] | None:
        """Zero for the heavy rows that sit this turn out. They make up for it in the others."""
        if not self._rests_heavy_rows():
            return self.weights
        weights = (
            np.ones(self.n_rows) if self.weights is None else self.weights / self.weights.max()
        )
        weights[self.heavy_rows] *= N_TURNS / (N_TURNS - 1)
        weights[self.heavy_rows[turn::N_TURNS]] = 0
        return weights

    def _pool_weights(
        self, rows: NDArray[np.intp] | slice, weights: NDArray[np.float64] | None
    ) -> NDArray[np.float64] | None:
        """The weights of these rows, with their classes balanced if that is done once a pool."""
        weights = None if weights is None else weights[rows]
        if self.balance is None or self.balance.per_bag:
            return weights
        factors = self.balance.factors(rows, weights)
        return factors if weights is None else weights * factors

    def _drawable_rows(
        self, turn: int, weights: NDArray[np.float64] | None
    ) -> NDArray[np.intp] | None:
        """None stands for all rows."""
        drawable = None if weights is None else weights > 0
        if self.rotation is not None:
            unpurged = self.rotation.drawable(turn)
            drawable = unpurged if drawable is None else drawable & unpurged
            if not drawable.any():
                first = int(np.argmax(self.rotation.held_out(turn)))
                raise NothingToDraw(
                    "the purge leaves nothing to train on: every row of positive weight overlaps "
                    f"the held-out blocks (from row {first}) or their embargo; use shorter "
                    "spans, a shorter embargo or oob_score=False"
                )
        return None if drawable is None or drawable.all() else np.flatnonzero(drawable)


def bag_size(
    max_samples: Any,
    n_rows: int,
    weights: NDArray[np.float64] | None,
    spans: Spans | None,
    bootstrap: bool,
) -> int:
    """How many rows a member draws. Only rows of positive weight count as present."""
    n_present = n_rows if weights is None else int(np.count_nonzero(weights))
    if max_samples is None:
        return n_present
    if isinstance(max_samples, str):
        if max_samples != "uniqueness":
            raise ValueError(
                "max_samples must be a count, a fraction, 'auto' or 'uniqueness', "
                f"got {max_samples!r}"
            )
        if spans is None:
            raise ValueError("max_samples='uniqueness' needs spans; pass them to fit")
        present = spans if weights is None else spans[np.flatnonzero(weights)]
        max_samples = min(1.0, float(present.uniqueness().mean()))
    return share_of("max_samples", max_samples, n_present, MAX_DRAWS if bootstrap else n_present)


def share_of(name: str, value: Any, total: int, most: int | None = None) -> int:
    """A count up to `most` or `total`, or a fraction of `total` rounded down to at least one."""
    most = most or total
    if is_int(value):
        return check_int(name, value, 1, most)
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a count or a fraction, got {value!r}")
    return max(1, int(check_real(name, value, 0, most / total, "(]") * total))
