"""The losses that gradient boosting descends, each bound to its rows' targets and weights."""

import math
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from fastens._kernels.exponential import fill_log_losses

Floats = NDArray[np.float64]


class Loss(ABC):
    """A weighted mean loss. Weights are None or have mean 1."""

    # The negative gradient that a round follows is this many times the residual.
    step_scale = 1.0

    def __init__(self, y: Floats, weights: Floats | None) -> None:
        self.y, self.weights = y, weights
        self.residuals = np.empty(len(y))

    @staticmethod
    @abstractmethod
    def constant_for(y: Floats, weights: Floats | None) -> float:
        """The score with the least loss among those that all rows share."""

    @abstractmethod
    def evaluate(self, scores: Floats) -> float:
        """The loss at `scores`. It also sets `residuals` to y less its prediction."""


class SquaredError(Loss):
    """mboost's Gaussian family."""

    @staticmethod
    def constant_for(y: Floats, weights: Floats | None) -> float:
        # The mean of a constant y must not leave rounding errors to be fitted.
        return float(np.clip(weighted(y, weights).mean(), y.min(), y.max()))

    def evaluate(self, scores: Floats) -> float:
        residuals = np.subtract(self.y, scores, out=self.residuals)
        return float(weighted(residuals, self.weights) @ residuals) / len(residuals)


class LogLoss(Loss):
    """mboost's Binomial family, for y of 0 or 1, with scores in whole log-odds."""

    # mboost differentiates a base-2 loss with respect to half the log-odds.
    step_scale = 4 / math.log(2)

    def __init__(self, y: Floats, weights: Floats | None) -> None:
        super().__init__(y, weights)
        self._signs = 2 * y - 1
        self._losses = np.empty(len(y))

    @staticmethod
    def constant_for(y: Floats, weights: Floats | None) -> float:
        share = min(max(weighted(y, weights).mean(), 1e-15), 1 - 1e-15)  # A fold may lack a class.
        return math.log(share / (1 - share))

    def evaluate(self, scores: Floats) -> float:
        fill_log_losses(scores, self._signs, self.residuals, self._losses)
        losses, weights = self._losses, self.weights
        return float(losses.sum() if weights is None else losses @ weights) / len(losses)


def weighted(values: Floats, weights: Floats | None) -> Floats:
    """`values` times `weights` along the last axis; `values` itself without weights."""
    return values if weights is None else values * weights


def mean_one(weights: Floats | None) -> Floats | None:
    """The weights scaled to mean 1, without overflow."""
    if weights is None:
        return None
    scaled = weights / weights.max()
    return scaled / scaled.mean()
