"""The component-wise boosting loop, and the parts that a kind of component supplies to it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fastens._data.dataset import Dataset, take_rows
from fastens._threads.pool import raise_if_cancelled
from fastens.boosting.checks import warn_of_divergence
from fastens.boosting.losses import Floats, Loss, mean_one


class Path(Protocol):
    """What a fit's rounds add to the starting scores."""

    def total(self, X: NDArray[Any]) -> Floats:
        """The sum over all rounds, for each row."""

    def increments(self, X: NDArray[Any]) -> Iterator[Floats]:
        """What each round adds, for each row."""

    def importances(self, falls: Floats, n_features: int) -> Floats:
        """The rounds' falls in loss, summed by the feature that earned them."""

    def mean_effects(self, X: NDArray[Any], weights: Floats | None) -> Floats:
        """Each feature's part of the total, averaged over the training rows."""


class Learner(Protocol):
    """Components prepared for one set of training rows."""

    def improve(self, rate: float) -> tuple[Any, float]:
        """Add `rate` times the best fit to the residuals. Returns that step and the new loss."""

    def path(self, steps: Sequence[Any]) -> Path:
        """The model made of these steps. It keeps no training data."""


class Components(Protocol):
    """The candidates of each round: lines or splines."""

    def learner(self, X: NDArray[Any], loss: Loss, scores: Floats) -> Learner:
        """A learner that starts from `scores`, at which `loss` was evaluated, and owns both."""


@dataclass(frozen=True)
class Fit:
    """A starting constant, the rounds after it, and the training loss from round 0."""

    constant: float
    path: Path
    losses: Floats


@dataclass(frozen=True)
class Booster:
    """The settings of a fit. Its methods are jobs for the runner."""

    components: Components
    loss: type[Loss]
    learning_rate: float
    offset: Floats | None

    def fit(self, data: Dataset, n_rounds: int) -> Fit:
        """Boost on all rows."""
        return self._boost(data, slice(None), data.weights, n_rounds)

    def held_out_losses(self, data: Dataset, fold: tuple[Any, Any, int]) -> Floats:
        """The loss on a fold's held-out rows after 0 to `n_rounds` rounds on its training rows."""
        train, held_out, n_rounds = fold
        fit = self._boost(data, train, _weights_of(data, train), n_rounds)
        loss = self.loss(data.y[held_out], mean_one(_weights_of(data, held_out)))
        scores = self._start(fit.constant, held_out, loss)
        losses = [loss.evaluate(scores)]
        for increment in fit.path.increments(take_rows(data.X, held_out)):
            scores += increment
            losses.append(loss.evaluate(scores))
        return np.pad(losses, (0, n_rounds + 1 - len(losses)), mode="edge")

    def _boost(self, data: Dataset, rows: Any, weights: Floats | None, n_rounds: int) -> Fit:
        loss = self.loss(data.y[rows], mean_one(weights))
        constant = loss.constant_for(loss.y, loss.weights) if self.offset is None else 0.0
        scores = self._start(constant, rows, loss)
        steps, losses = [], [loss.evaluate(scores)]
        learner = self.components.learner(take_rows(data.X, rows), loss, scores)
        for _ in range(n_rounds):
            raise_if_cancelled()
            step, new_loss = learner.improve(self.learning_rate * loss.step_scale)
            # Up to a rate of 1 every round lowers the loss. Beyond, rounds can overshoot.
            if self.learning_rate > 1 and not new_loss <= losses[0]:
                warn_of_divergence(self.learning_rate)
                break
            steps.append(step)
            losses.append(new_loss)
        return Fit(constant, learner.path(steps), np.array(losses))

    def _start(self, constant: float, rows: Any, loss: Loss) -> Floats:
        return np.full(len(loss.y), constant) if self.offset is None else self.offset[rows].copy()


def _weights_of(data: Dataset, rows: NDArray[np.intp]) -> Floats | None:
    return None if data.weights is None else data.weights[rows]
