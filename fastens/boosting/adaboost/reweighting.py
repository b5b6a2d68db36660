"""AdaBoost's loop: fit a member, keep it if it is accurate enough, and reweight the rows."""

import math
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from fastens._data.dataset import Dataset
from fastens._threads.pool import raise_if_cancelled
from fastens.boosting.adaboost.weak import WeakLearner
from fastens.boosting.losses import Floats
from fastens.resampling.plan import Draw

# Reweighting leaves the last member exactly at chance, which rounding must not turn into a pass.
_ROUNDING = 1e-12
_LEAST_WEIGHT = np.finfo(np.float64).eps
_LARGEST_EXPONENT = 700.0

# (targets, predictions, whether each row has weight) -> each row's loss, from 0 to 1.
RowLosses = Callable[[NDArray[Any], NDArray[Any], NDArray[np.bool_]], Floats]


@dataclass
class Rounds:
    """The outcome of the loop."""

    row_weights: Floats
    members: list[Any] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    n_rejected: int = 0
    stop_reason: str = "n_estimators members were kept"

    def keep(self, member: Any, weight: float, error: float) -> None:
        self.members.append(member)
        self.weights.append(weight)
        self.errors.append(error)


@dataclass(frozen=True)
class Reweighting:
    """The settings of a fit. Calling it is a job for the runner."""

    learner: WeakLearner
    row_losses: RowLosses
    n_classes: int | None  # None for regression, where chance is that of two classes.
    n_members: int
    learning_rate: float
    threshold: float | None  # None is chance.
    resample: bool
    max_rejections: int

    def __call__(self, data: Dataset, seed: int) -> Rounds:
        weights = np.ones(len(data)) if data.weights is None else data.weights
        weights = np.ldexp(weights, -np.frexp(weights.max())[1])  # Exact, and the sum is finite.
        rounds, present = Rounds(weights / weights.sum()), weights > 0
        fit = self.learner.start(data)
        # Members get the seeds that scikit-learn would give them, and so break ties alike.
        seeds, draws = np.random.RandomState(seed), np.random.default_rng(seed)
        rejected_in_a_row = 0
        while len(rounds.members) < self.n_members:
            raise_if_cancelled()
            weights = np.maximum(rounds.row_weights, _LEAST_WEIGHT * present)
            draw = self._draw(weights, draws, seed=int(seeds.randint(2**31 - 1)))
            member, predictions = fit(draw)
            losses = self.row_losses(data.y, predictions, present)
            error = float((losses * weights).sum() / weights.sum())
            if error == 0:
                rounds.keep(member, 1.0, error)
                rounds.stop_reason = "the last member made no error"
                break
            if 1 - error > self._bar + _ROUNDING:
                rounds.keep(member, self._member_weight(error), error)
                rounds.row_weights = _reweighted(weights, rounds.weights[-1] * losses)
                rejected_in_a_row = 0
                continue
            rounds.n_rejected += 1
            rejected_in_a_row += 1
            if not self.resample or rejected_in_a_row == self.max_rejections:
                self._give_up(rounds, member, error)
                break
        return rounds

    @property
    def _bar(self) -> float:
        return chance(self.n_classes) if self.threshold is None else self.threshold

    def _draw(self, weights: Floats, generator: np.random.Generator, seed: int) -> Draw:
        if not self.resample:
            return Draw(np.arange(len(weights)), weights=weights, seed=seed)
        rows = np.flatnonzero(weights)
        counts = generator.multinomial(len(rows), weights[rows] / weights.sum())
        drawn = np.flatnonzero(counts)
        return Draw(rows[drawn], counts=counts[drawn], seed=seed)

    def _member_weight(self, error: float) -> float:
        log_odds = math.log((1 - error) / error)
        weight = self.learning_rate * (log_odds + math.log((self.n_classes or 2) - 1))
        return max(weight, sys.float_info.min)  # The votes are divided by the weights' sum.

    def _give_up(self, rounds: Rounds, member: Any, error: float) -> None:
        """Say why the loop ends. With nothing kept, a member that does no harm stands alone."""
        who = f"{self.max_rejections} redrawn members in a row" if self.resample else "a member"
        rounds.stop_reason = (
            f"{who} did not beat the threshold of {self._bar:.6g} "
            f"(the last weighted accuracy was {1 - error:.6g})"
        )
        kept = len(rounds.members)
        message = f"AdaBoost kept {kept} of {self.n_members} members: {rounds.stop_reason}"
        if not kept:
            worse_than_chance = self.n_classes is not None and 1 - error < self._bar - _ROUNDING
            if self.threshold is not None or worse_than_chance:
                raise ValueError(f"{message}; use a stronger estimator or a lower threshold")
            rounds.keep(member, 1.0, error)
            message += "; that member is used alone"
        if self.resample or not kept:
            warnings.warn(message, ConvergenceWarning, stacklevel=1)


def chance(n_classes: int | None) -> float:
    """The accuracy of guessing."""
    return 1 / (n_classes or 2)


def _reweighted(weights: Floats, exponents: Floats) -> Floats:
    exponents -= max(exponents.max() - _LARGEST_EXPONENT, 0)
    with np.errstate(divide="ignore"):
        raised = np.exp(np.log(weights) + exponents)
    return raised / raised.sum()


def mistakes(y: NDArray[Any], predictions: NDArray[Any], present: NDArray[np.bool_]) -> Floats:
    """SAMME's loss: 1 for the wrong class."""
    return ((predictions != y) & present).astype(np.float64)


def scaled_errors(shape: str, y: Floats, predictions: Floats, present: NDArray[np.bool_]) -> Floats:
    """AdaBoost.R2's loss: the error as a share of the largest, squared or saturated on request."""
    errors = np.abs(predictions - y) * present
    if errors.max() > 0:
        errors /= errors.max()
    if shape == "exponential":
        return -np.expm1(-errors)
    return errors**2 if shape == "square" else errors
