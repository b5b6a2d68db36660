"""One fit in progress. It can be taken further at any time, and followed on held-out rows."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastens._checks.seeds import child_seed
from fastens._data.dataset import Dataset
from fastens._kernels.gradient.rounds import boost
from fastens._kernels.gradient.state import BINOMIAL, MULTINOMIAL, POISSON, SQUARED, Rows, State
from fastens._kernels.gradient.team import ANNOUNCED, DISMISSED
from fastens._kernels.jit import kernel_array
from fastens._threads.pool import raise_if_cancelled, run_on_threads
from fastens.boosting.gradient.bags import RoundBags
from fastens.boosting.gradient.grown import Grown
from fastens.boosting.gradient.layout import Layout, cell_units, describe_features
from fastens.boosting.gradient.objective import Objective
from fastens.boosting.gradient.settings import Settings
from fastens.boosting.gradient.workspace import make_state, make_trees
from fastens.boosting.losses import Floats, mean_one

_CALL_WORK = 5 * 10**7  # Values and cells visited between two looks for Ctrl-C: about 0.1 s.
_CALL_LEAVES = 2**16
_CALL_DRAWS = 2**21
_FAINT = 1e-4  # A weight that narrow cells may round away, where the mean is 1.
_FAINT_SHARE = 1e-3  # Weights that spread evenly down to zero have fewer such rows.


@dataclass(frozen=True)
class Sample:
    """Rows to fit or to follow: X, y as numbers, and perhaps the scores to start from."""

    data: Dataset
    offset: Floats | None = None  # (rows, outputs)

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(self.data.take(rows), None if self.offset is None else self.offset[rows])

    def with_data(self, **parts: Any) -> "Sample":
        return Sample(replace(self.data, **parts), self.offset)


class Descent:
    """Boosts trees on a `Coded` sample. Round k depends on neither later rounds nor threads.

    `losses` holds the mean training loss before each round and after the last; with bags, that of
    the round's bag. `held_out_losses` and `held_out_scores` follow `held_out`, which must have
    been coded with the sample's own codebook.
    """

    def __init__(
        self,
        sample: Sample,
        objective: Objective,
        settings: Settings,
        seed: int,
        threads: int = 1,
        held_out: Sample | None = None,
    ) -> None:
        if sample.data.weights is not None and not sample.data.weights.all():
            sample = sample.take(np.flatnonzero(sample.data.weights))
        data, self._objective, self._settings = sample.data, objective, settings
        weights = _unless_equal(mean_one(data.weights))
        self.base = np.zeros(objective.n_outputs)
        if sample.offset is None:
            self.base = objective.best_constant(data.y, weights)
        self._bags = RoundBags(replace(data, weights=weights), settings, child_seed(seed, 0))
        self.bag_size = self._bags.size
        self._state = self._training_state(sample, weights, child_seed(seed, 1), threads)
        self._fixed_loss = objective.fixed_loss(data.y, weights)
        self._follower = None if held_out is None else self._following_state(held_out)
        self.grown = Grown(data.X.book, objective.n_outputs)
        self.diverged = False
        self.losses: list[float] = []
        self.held_out_losses: list[float] = []
        self._call(0)
        if settings.learning_rate > 1 and not self._bags.are_drawn:  # Only such steps overshoot.
            self._state.rules["max_loss"] = self.losses[0] - self._fixed_loss

    @property
    def n_rounds(self) -> int:
        return len(self.losses) - 1

    @property
    def n_threads(self) -> int:
        """How many threads the fit is worth, of those that it was given."""
        return self._layout.n_threads

    @property
    def held_out_scores(self) -> Floats:
        assert self._follower is not None
        return self._follower.rows.scores.T.copy()

    def advance(self, n_rounds: int, progress: Callable[[int], object] | None = None) -> None:
        """Add this many rounds, or stop before one that makes the loss diverge."""
        goal = self.n_rounds + n_rounds
        while self.n_rounds < goal and not self.diverged:
            raise_if_cancelled()
            n_done = self._call(
                min(goal - self.n_rounds, len(self._state.trees.n_splits) // len(self.base))
            )
            if progress is not None:
                progress(n_done)

    def _training_state(
        self, sample: Sample, weights: Floats | None, seed: int, threads: int
    ) -> State:
        settings, objective, coded = self._settings, self._objective, sample.data.X
        rows, (n_rows, n_features), book = self._rows(sample), coded.shape, coded.book
        self._directions = np.zeros(n_features, np.int64)
        if objective.directions is not None:
            self._directions[:] = objective.directions[book.features]
        categorical = book.bins.n_levels[book.features] > 0
        features = describe_features(rows.codes, categorical, self._directions)
        radices = features["n_codes"][: book.columns_for(settings.max_features_per_tree)].tolist()
        size, min_leaf = self.bag_size, min(settings.min_samples_leaf, n_rows)
        max_leaves, bagged = max(2, min(settings.max_leaf_nodes, size // min_leaf)), size < n_rows
        self._layout = layout = Layout.of(radices, n_rows, size, max_leaves, threads, bagged)
        newton = settings.newton and objective.loss in (POISSON, BINOMIAL, MULTINOMIAL)
        self._curved = weights is not None or self._bags.repeat_rows or newton
        units = cell_units(1, size, min_leaf, self._curved)
        plain = layout.by_bits and objective.loss == SQUARED and not self._curved
        same_sheet = len(radices) == n_features and units.n_planes == 1
        rules = objective.rules(rows.y, weights, rows.scores) | {
            "max_depth": settings.max_depth,
            "min_leaf": min_leaf,
            "min_level_rows": settings.min_level_rows,
            "level_toll": settings.level_toll,
            "split_features": book.columns_for(settings.max_features),
            "seed": seed,
            "rate": settings.learning_rate * settings.step_scale,
            "l2": settings.l2_regularization,
            "max_loss": sys.float_info.max,
            "newton": settings.newton,
            "random_thresholds": settings.random_thresholds,
            "monotone": self._directions.any(),
            "bagged": bagged,
            "plain": plain,
            "n_sums": 1 + self._curved if layout.by_bits and weights is None else 4,
            "carries": plain and same_sheet and layout.may_carry,
            "has_faint_rows": weights is not None and np.mean(weights < _FAINT) > _FAINT_SHARE,
        }
        trees = make_trees(self._rounds_a_call(n_rows) * objective.n_outputs, max_leaves)
        return make_state(rules, units, layout, features, rows, weights, trees)

    def _round_work(self, n_rows: int) -> int:
        """About how many values and cells a thread visits in a round."""
        layout = self._layout
        a_tree = 2 * n_rows + (self.bag_size + 100 * layout.max_leaves) * (layout.n_columns + 8)
        return a_tree * self._objective.n_outputs // layout.n_threads

    def _rounds_a_call(self, n_rows: int) -> int:
        n_leaves = self._layout.max_leaves * self._objective.n_outputs
        limits = [_CALL_WORK // self._round_work(n_rows), _CALL_LEAVES // n_leaves]
        if self._bags.are_drawn:
            limits.append(_CALL_DRAWS // self.bag_size)
        return max(1, min(*limits, self._settings.n_estimators))

    def _following_state(self, sample: Sample) -> State:
        rows, weights, state = self._rows(sample), mean_one(sample.data.weights), self._state
        rules = dict(zip(state.rules.dtype.names or (), state.rules.item(), strict=True))
        rules |= {"follows": True, "bagged": False}
        layout = Layout.of([1], len(rows.y), 1, 2, self.n_threads, bagged=True)
        self._held_out_fixed_loss = self._objective.fixed_loss(rows.y, weights)
        features = state.tables.features
        return make_state(rules, state.units, layout, features, rows, weights, state.trees)

    def _rows(self, sample: Sample) -> Rows:
        scores = np.empty((len(self.base), len(sample.data)))
        scores.T[:] = self.base if sample.offset is None else sample.offset
        codes = kernel_array(sample.data.X.codes, np.uint8).view()
        codes.flags.writeable = False  # Inside a tuple, a writable array is of another type.
        # It is only read, but may serve as `Bag.y`, whose type is writable.
        y = np.require(sample.data.y, np.float64, ["C", "A", "W"])
        return Rows(codes, y, scores, np.empty(scores.shape, np.uint16))

    def _call(self, n_rounds: int) -> int:
        """Run up to this many rounds in one call of the kernel, and return how many."""
        state, first = self._state, max(self.n_rounds, 0)
        if self._bags.are_drawn:
            bags = self._bags.of(range(first, first + n_rounds + 1))
            state = state._replace(bag=state.bag._replace(**bags))
        losses = self._boost(state, n_rounds)
        self.diverged = not losses[-1] <= state.rules["max_loss"] and len(losses) > 1
        if self.diverged:
            losses = losses[:-1]
        elif len(losses) <= n_rounds:
            self._widen_cells()
        n_done, n_known = len(losses) - 1, min(len(self.losses), 1)
        self.grown.add(state.trees, n_done)
        self.losses += (losses[n_known:] + self._fixed_loss).tolist()
        if self._follower is not None:
            losses = self._boost(self._follower, n_done) + self._held_out_fixed_loss
            self.held_out_losses += losses[n_known:].tolist()
        return n_done

    def _boost(self, state: State, n_rounds: int) -> Floats:
        losses, threads = np.empty(n_rounds + 1), int(state.rules["n_threads"])
        state.signals[:] = 0

        def take_part(_: int) -> int:
            try:
                return int(boost(state, self._directions, losses))
            except BaseException:
                state.signals[ANNOUNCED] = DISMISSED  # Or the helpers would wait for ever.
                raise

        # During a long round the caller only waits, so that it hears Ctrl-C.
        light = self._round_work(len(state.rows.y)) < 2 * _CALL_WORK
        if threads == 1 and light:
            return losses[: take_part(0) + 1]
        return losses[: max(run_on_threads(take_part, threads, threads, light)) + 1]

    def _widen_cells(self) -> None:
        state, layout = self._state, self._layout
        min_leaf, n_planes = int(state.rules["min_leaf"]), int(state.units.n_planes) + 1
        units = cell_units(n_planes, layout.bag_size, min_leaf, self._curved)
        tables = layout.with_planes(state.tables, units.n_planes)
        state.rules["carries"] = False
        self._state = state._replace(units=units, tables=tables)


def _unless_equal(weights: Floats | None) -> Floats | None:
    return None if weights is None or weights.min() == weights.max() else weights
