"""`max_samples="auto"`: pilot members on held-out blocks choose the bags, leaves and shrinkage."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._data.dataset import Dataset, take_rows
from fastens._engine.runner import run
from fastens.learners.learner import Ballot, Learner
from fastens.learners.tree_learner import TreeLearner
from fastens.resampling.bags import BagPlan, bag_size
from fastens.resampling.evidence import Evidence, climb
from fastens.resampling.pilot_blocks import GIVEN, HELD_OUT, N_FOLDS, UNIQUENESS, PilotBlocks
from fastens.resampling.plan import Draw

Floats = NDArray[np.float64]

LEAF_ROWS = 12  # In bags of about two rows for each independent label.
FINER_LEAF_ROWS = 4, 1  # Tried last, in full bags, so that the ladder ends at the classic forest.
FEWEST_LEAVES = 8
GROWTH = 4
_UNKNOWN_LEAF_ROWS = 3  # Starts a learner that is not one of our trees at the summed uniqueness.
_PILOTS_A_FOLD, _PILOTS_A_FOLD_OF_LARGE_BAGS = 6, 3
_TYPICAL_MEMBERS = 100  # The choice ignores `n_estimators`, so that a warm start repeats it.


@dataclass(frozen=True)
class BagChoice:
    """The draws in a bag, the rule that gave them, and what else that rule changed."""

    size: int
    rule: str = GIVEN
    settings: Mapping[str, int] = field(default_factory=dict)  # Of the trees.
    shrinkage: float = 1.0

    def applied_to(self, learner: Learner) -> Learner:
        if isinstance(learner, TreeLearner):
            return learner.adapted(self.settings, self.shrinkage)
        return learner


@dataclass(frozen=True)
class _Rung:
    choice: BagChoice
    share: float  # Of a full bag.

    @property
    def is_cheap(self) -> bool:
        return self.share <= 1 / 16


@dataclass(frozen=True)
class BagSearch:
    """Finds the `BagChoice` for one fit. Its answer follows from the data and the plan's seed."""

    learner: Learner
    prepared: Dataset  # As the learner reads it.
    labels: NDArray[Any]  # Targets, or class numbers.
    ballot: Ballot
    plan: BagPlan  # Of full bags.
    blocks: PilotBlocks
    free: Collection[str]  # The trees' settings that the user left alone.
    n_jobs: int | None

    def choose(self) -> BagChoice:
        if not self.blocks.enough_history:
            size = max(int(self.blocks.n_independent), 2 * _fewest_to_split(self.learner))
            return BagChoice(min(size, self.plan.bag_size), UNIQUENESS)
        judge, rungs = _Judge(self), list(self._ladder())

        def trial(rung: _Rung) -> tuple[_Rung, Evidence]:
            return rung, judge(rung)

        while True:
            try:
                best, evidence = climb(rungs, trial)
                return replace(best.choice, shrinkage=evidence.shrinkage())
            except ValueError:
                if isinstance(self.learner, TreeLearner):
                    raise
            # Another library's learner may need more rows, as neighbours and inner folds do. If
            # no fold has enough, the fit itself either works on full bags or reports the error.
            rungs = rungs[1:]
            if not rungs:
                return BagChoice(self.plan.bag_size, HELD_OUT)

    def _ladder(self) -> Iterator[_Rung]:
        """Ever larger bags, and then ever smaller leaves."""
        n_rows, leaf = self.plan.bag_size, _UNKNOWN_LEAF_ROWS
        if isinstance(self.learner, TreeLearner):
            least = LEAF_ROWS if "min_samples_leaf" in self.free else 1
            leaf = max(least, self.learner.rules.min_split // 2)
        # Small bags and large leaves both calm a tree, so one can stand in for the other.
        size = self.blocks.first_bag_size * math.sqrt(leaf / LEAF_ROWS)
        size, feature_share = max(int(size), FEWEST_LEAVES * leaf), 1 / 3
        while size < n_rows:
            yield self._rung(size, LEAF_ROWS, feature_share)
            size, feature_share = GROWTH * size, 1 / 2
            size = n_rows if 2 * size > n_rows else size
        yield self._rung(n_rows, min(LEAF_ROWS, n_rows // FEWEST_LEAVES), feature_share)
        if self.free:
            leaves = FINER_LEAF_ROWS if "min_samples_leaf" in self.free else [1]
            yield from (self._rung(n_rows, rows, None) for rows in leaves)

    def _rung(self, size: int, leaf: int, feature_share: float | None) -> _Rung:
        settings, share = {"min_samples_leaf": leaf}, size / self.plan.bag_size
        if feature_share is not None and isinstance(self.learner, TreeLearner):
            # A classifier may search more than its usual few features while its bags are small.
            affordable = int(self.learner.rules.max_features * max(1, 0.5 / share))
            wanted = math.ceil(feature_share * self.prepared.X.shape[1])
            settings["max_features"] = min(wanted, affordable)
        settings = {name: value for name, value in settings.items() if name in self.free}
        return _Rung(BagChoice(size, HELD_OUT, settings), share)


class _Judge:
    """Fits a rung's pilots, and scores their ballots against each fold's own base rate."""

    def __init__(self, search: BagSearch) -> None:
        self._search, plan, blocks = search, search.plan, search.blocks
        weights = np.ones(plan.n_rows) if plan.weights is None else plan.weights
        weights = weights / weights.max()
        if plan.balance is not None:
            present = np.flatnonzero(weights)
            weights[present] *= plan.balance.factors(present, weights[present])
        self._weights = weights
        self._pool_sizes, self._bases, surprises = [], [], []
        for turn, scored in enumerate(blocks.scored):
            pool = np.flatnonzero(blocks.drawable(turn))
            self._pool_sizes.append(len(pool))
            self._bases.append(self._base_rate(pool))
            surprises.append(self._perfect_ballots(scored) - self._bases[-1])
        # Squares of y itself may overflow.
        self._unit = max(float(np.abs(each).max()) for each in surprises) or 1.0
        self._surprises = [each / self._unit for each in surprises]

    def __call__(self, rung: _Rung) -> Evidence:
        search, blocks = self._search, self._search.blocks
        n_pilots = _PILOTS_A_FOLD if rung.share < 1 / 4 else _PILOTS_A_FOLD_OF_LARGE_BAGS
        bags = replace(
            search.plan,
            members=range(N_FOLDS * n_pilots),
            bag_size=min(rung.choice.size, max(self._pool_sizes)),
            spans=None,  # Sequential draws cost more, and change no choice.
            rotation=blocks,
            scored=False,
        )
        pilot, plan = _Pilot(rung.choice.applied_to(search.learner)), _PilotPlan(bags, blocks)
        ballots = run(pilot, search.prepared, plan, n_jobs=search.n_jobs, unit="pilot")
        agreement, spread = np.zeros((2, blocks.n_blocks))
        for turn in range(N_FOLDS):
            moves = (np.array(ballots[turn::N_FOLDS]) - self._bases[turn]) / self._unit
            mean = moves.mean(axis=0)
            # A few pilots stray further than the whole ensemble will, by this known amount.
            excess = moves.var(axis=0, ddof=1) * (1 / n_pilots - 1 / _TYPICAL_MEMBERS)
            for total, terms in (
                (agreement, mean * self._surprises[turn]),
                (spread, mean**2 - excess),
            ):
                total += blocks.block_sums(turn, terms.sum(axis=1), self._weights)
        shrinks = isinstance(search.learner, TreeLearner) and not search.ballot.hard
        return Evidence(agreement, spread, shrinks)

    def _columns(self, rows: NDArray[np.intp]) -> NDArray[Any]:
        return self._search.labels[rows].reshape(len(rows), -1)

    def _base_rate(self, rows: NDArray[np.intp]) -> Floats:
        shares, n_classes = self._weights[rows], self._search.ballot.n_classes
        shares /= shares.sum()
        if n_classes is None:
            return np.asarray((self._columns(rows) * shares[:, None]).sum(axis=0))
        outputs = zip(self._columns(rows).T, n_classes, strict=True)
        return np.concatenate([np.bincount(codes, shares, n) for codes, n in outputs], dtype=float)

    def _perfect_ballots(self, rows: NDArray[np.intp]) -> NDArray[Any]:
        n_classes = self._search.ballot.n_classes
        if n_classes is None:
            return self._columns(rows)
        outputs = zip(self._columns(rows).T, n_classes, strict=True)
        return np.hstack([codes[:, None] == np.arange(n) for codes, n in outputs])


@dataclass(frozen=True)
class _PilotPlan:
    bags: BagPlan
    blocks: PilotBlocks

    def __len__(self) -> int:
        return len(self.bags)

    def __getitem__(self, index: int) -> Draw:
        return replace(self.bags[index], held_out=self.blocks.scored[index % N_FOLDS])


@dataclass(frozen=True)
class _Pilot:
    """Fits one member, and returns only its ballots for the rows that it held out."""

    learner: Learner

    def __call__(self, data: Dataset, draw: Draw) -> Floats:
        assert draw.held_out is not None
        committee = self.learner.committee([self.learner(data, draw)], [draw.features])
        every_row = np.ones((1, len(draw.held_out)), bool)
        return committee.held_out_sums(take_rows(data.X, draw.held_out), every_row)


def _fewest_to_split(learner: Learner) -> int:
    return learner.rules.min_split if isinstance(learner, TreeLearner) else 2


def check_some_tree_can_split(
    learner: Learner, members: list[Any], plan: BagPlan, has_spans: bool
) -> None:
    """Raise if every bag had too few distinct rows for a split. The model would be a constant.

    With full bags and no spans that is allowed, as it is in scikit-learn.
    """
    size, n_rows = plan.bag_size, bag_size(None, plan.n_rows, plan.weights, None, True)
    expects_splits = n_rows > 1 and (has_spans or size < n_rows)
    if not (expects_splits and members and isinstance(learner, TreeLearner)):
        return
    rules = learner.rules
    if rules.min_split == 2 and size > 1:  # Only chance could leave a bag with one distinct row.
        return
    if all(member.structure_.n_rows.sum() < rules.min_split for member in members):
        raise ValueError(
            f"no tree can split: bags of {size:,} draws hold fewer than the {rules.min_split:,} "
            f"distinct rows that a split needs with min_samples_leaf={rules.min_leaf:,} and "
            "min_samples_split; lower those, or raise max_samples"
        )
