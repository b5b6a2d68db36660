"""`max_samples="auto"`: pilot fits on held-out blocks choose the settings that were left alone."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from fastens._checks.seeds import child_seed
from fastens._kernels.gradient.state import BINOMIAL, HUBER, MULTINOMIAL, POISSON, QUANTILE, SQUARED
from fastens._threads.pool import run_on_threads
from fastens.boosting.gradient.descent import Descent
from fastens.boosting.gradient.objective import Objective
from fastens.boosting.gradient.settings import Settings
from fastens.boosting.gradient.training import Training
from fastens.boosting.losses import Floats
from fastens.resampling.evidence import Evidence, climb
from fastens.resampling.pilot_blocks import HELD_OUT, N_FOLDS, UNIQUENESS, PilotBlocks


class _Recipe(NamedTuple):
    growth: int  # Of the bag, from the first that is tried.
    leaf_rows: int
    leaves: int
    feature_share: float
    rate: float  # Of the pilots.
    random_thresholds: bool


# Each has about a third as many independent labels in a leaf as the one before.
RECIPES = (
    _Recipe(1, 12, 6, 1 / 3, 0.05, True),
    _Recipe(8, 32, 8, 1.0, 0.1, True),
    _Recipe(64, 80, 16, 1.0, 0.12, True),
    _Recipe(512, 160, 31, 1.0, 0.2, False),
)
FEWEST_LEAF_ROWS = 5
FEWEST_LEAVES = 8
L2 = 1.0  # Newton's step overshoots in a small leaf that holds one row of a rare class.
ROUNDS_TRIED = 8, 12, 17, 24, 34, 48, 68, 96, 136, 192, 272, 384
MOST_ROUNDS = 5_000  # Under a slow learning rate that the user gave.
UNTESTED_ROUNDS = 50
FINAL_STEPS = 2  # The final fit takes this many steps for each of a pilot's, which is smoother.
_EXTRA_ROUNDS = 1.2  # The final fit has more rows than a fold, so it can go further.
_ROOM_FOR_CV = 3
_FASTEST_RATE = 0.5
_ROWS_PAST_A_QUANTILE = 4  # In a leaf. With fewer, the leaf's own quantile is too near the middle.


@dataclass(frozen=True)
class _Rung:
    settings: Settings
    is_cheap: bool


def choose_recipe(training: Training, free: Collection[str], has_cv: bool) -> Settings:
    """Values for the settings named in `free`. The answer follows from the data and the seed."""
    data, given = training.coded.data, training.settings
    assert data.spans is not None
    blocks = PilotBlocks(data.spans, data.weights, width=training.objective.n_outputs)
    n_rows = len(data) if data.weights is None else int(np.count_nonzero(data.weights))
    rungs = list(_ladder(training, blocks, n_rows, data.X.shape[1], free))
    if not blocks.enough_history:
        settings = rungs[0].settings
        leaf = 1 if "min_samples_leaf" in free else given.min_samples_leaf
        size = min(max(int(blocks.n_independent), 4 * leaf), n_rows)
        rounds = UNTESTED_ROUNDS if "n_estimators" in free else given.n_estimators
        settings = replace(settings, n_estimators=rounds, min_samples_leaf=leaf, max_samples=size)
        return replace(settings, bag_rule=UNIQUENESS)
    best, evidence = climb(rungs, _Judge(training, blocks, free), patience=1)
    settings = best.settings
    if "learning_rate" in free:
        rounds, rate = FINAL_STEPS * settings.n_estimators, settings.learning_rate / FINAL_STEPS
        settings = replace(settings, n_estimators=rounds, learning_rate=rate)
    if "n_estimators" in free:
        room = _ROOM_FOR_CV if has_cv else _EXTRA_ROUNDS
        settings = replace(settings, n_estimators=round(room * settings.n_estimators))
    elif has_cv:  # The user's rounds are only the most that the folds may choose.
        settings = replace(settings, n_estimators=given.n_estimators)
    elif (
        "learning_rate" in free
    ):  # The user's rounds cover the distance that the pilots found best.
        distance = _EXTRA_ROUNDS * settings.n_estimators * settings.learning_rate
        rate = min(distance / max(given.n_estimators, 1), _FASTEST_RATE)
        settings = replace(settings, n_estimators=given.n_estimators, learning_rate=rate)
    return replace(settings, bag_rule=HELD_OUT, shrinkage=evidence.shrinkage())


def _ladder(
    training: Training, blocks: PilotBlocks, n_rows: int, n_features: int, free: Collection[str]
) -> Iterator[_Rung]:
    given, objective, earlier = training.settings, training.objective, None
    tail = min(objective.quantile, 1 - objective.quantile) if objective.loss == QUANTILE else 0.5
    stretch = max(1.0, _ROWS_PAST_A_QUANTILE / tail / RECIPES[0].leaf_rows)
    first_size = stretch * blocks.first_bag_size
    if "min_samples_leaf" not in free:
        first_size = max(first_size, FEWEST_LEAVES * given.min_samples_leaf)
    for recipe in RECIPES:
        wanted = first_size * recipe.growth
        size = int(min(wanted, n_rows))
        # A bag that cannot grow any further gets smaller leaves instead.
        leaf = int(stretch * max(recipe.leaf_rows * size / wanted, FEWEST_LEAF_ROWS))
        proposed = {
            "min_samples_leaf": max(min(leaf, size // FEWEST_LEAVES), 1),
            "max_leaf_nodes": min(recipe.leaves, 2 ** min(given.max_depth, 16)),
            "max_features": math.ceil(
                recipe.feature_share * (given.max_features_per_tree or n_features)
            ),
            "learning_rate": recipe.rate,
            "l2_regularization": L2,
            "random_thresholds": recipe.random_thresholds,
        }
        adapted = {name: value for name, value in proposed.items() if name in free}
        # Sequential draws would cost more than the rest of a round, and gain no skill.
        settings = replace(given, max_samples=size, sequential=False, **adapted)
        if settings != earlier:
            yield _Rung(settings, is_cheap=16 * size <= n_rows)
        earlier = settings


class _Judge:
    """Boosts a rung on every fold until more rounds stop helping the held-out blocks."""

    def __init__(self, training: Training, blocks: PilotBlocks, free: Collection[str]) -> None:
        self._training, self._blocks, self._free = training, blocks, free
        weights = training.coded.data.weights
        self._weights = None if weights is None else weights / weights.max()
        coded = training.coded.with_data(spans=None)
        self._pools = [coded.take(np.flatnonzero(blocks.drawable(t))) for t in range(N_FOLDS)]
        self._tests = [coded.take(rows) for rows in blocks.scored]

    def __call__(self, rung: _Rung) -> tuple[_Rung, Evidence]:
        training, stops = self._training, self._stops(rung.settings)
        settings = replace(rung.settings, n_estimators=stops[-1])
        descents = [
            Descent(
                pool, training.objective, settings, child_seed(training.seed, 2 + turn), 1, test
            )
            for turn, (pool, test) in enumerate(zip(self._pools, self._tests, strict=True))
        ]
        starts = [descent.held_out_scores for descent in descents]
        losses = [
            _RowLoss(training.objective, test.data.y, start)
            for test, start in zip(self._tests, starts, strict=True)
        ]

        def gains(scores: list[Floats], share: float) -> Floats:
            by_fold = (loss.gains(each, share) for loss, each in zip(losses, scores, strict=True))
            sums = (self._blocks.block_sums(t, g, self._weights) for t, g in enumerate(by_fold))
            return np.asarray(sum(sums))

        best, least, best_scores = 0, np.inf, starts
        for index, stop in enumerate(stops):

            def advance(turn: int, stop: int = stop) -> None:
                descents[turn].advance(stop - descents[turn].n_rounds)

            run_on_threads(advance, N_FOLDS, training.threads, light=True)
            scores = [descent.held_out_scores for descent in descents]
            if (loss := -gains(scores, 1).sum()) < least:
                best, least, best_scores = index, loss, scores
            # Early losses are uneven, and a signal that lies in interactions starts slowly.
            if index > best + (best < 4) and index >= 3:
                break
        evidence = Evidence.of_gains(gains(best_scores, 0.5), gains(best_scores, 1))
        return replace(rung, settings=replace(settings, n_estimators=stops[best])), evidence

    def _stops(self, settings: Settings) -> list[int]:
        """The numbers of rounds at which the held-out blocks are scored."""
        if "learning_rate" in self._free:
            return list(ROUNDS_TRIED)
        if "n_estimators" not in self._free:
            return [settings.n_estimators]
        slowness = RECIPES[1].rate / settings.learning_rate
        return sorted({min(math.ceil(slowness * n), MOST_ROUNDS) for n in ROUNDS_TRIED})


class _RowLoss:
    """How much each held-out row's loss has fallen since the fit began."""

    def __init__(self, objective: Objective, y: Floats, start: Floats) -> None:
        self._objective, self._y, self._start = objective, y, start
        if objective.loss == HUBER:
            self._width = objective.huber_width(y - start[:, 0], None)
        self._at_start = self._losses(start)

    def gains(self, scores: Floats, share: float) -> Floats:
        return self._at_start - self._losses(self._start + share * (scores - self._start))

    def _losses(self, scores: Floats) -> Floats:
        """Up to a factor, and to terms that no score changes."""
        loss, y, score = self._objective.loss, self._y, scores[:, 0]
        if loss == MULTINOMIAL:
            own = scores[np.arange(len(y)), y.astype(np.intp)]
            return np.asarray(logsumexp(scores, axis=1) - own)
        if loss in (BINOMIAL, POISSON):
            return (np.logaddexp(0, score) if loss == BINOMIAL else np.exp(score)) - y * score
        errors = y - score
        if loss == SQUARED:
            return errors**2
        if loss == HUBER:
            inner = np.minimum(np.abs(errors), self._width)
            return np.asarray(inner * (2 * np.abs(errors) - inner))
        return np.asarray(errors * (self._objective.quantile - (errors < 0)))
