"""What a fit minimises, and the parts of each loss that are needed only once a fit."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from fastens._checks.rows import refuse_rows
from fastens._checks.scalars import check_choice, check_real
from fastens._kernels.gradient.state import (
    ABSOLUTE,
    BINOMIAL,
    HUBER,
    MULTINOMIAL,
    POISSON,
    QUANTILE,
    SQUARED,
)
from fastens.boosting.losses import Floats, LogLoss, SquaredError

REGRESSION_LOSSES = {
    "squared_error": SQUARED,
    "absolute_error": ABSOLUTE,
    "huber": HUBER,
    "quantile": QUANTILE,
    "poisson": POISSON,
}
_HUBER_QUANTILE = 0.9
_LEAST_SHARE = 1e-15  # A fold may lack a class, or any count above zero.
_MIN_CURVATURE = 1e-3  # Of a leaf, in units of the lightest row's weight.
_MAX_STEP = 20.0  # Before the learning rate. Newton's method overshoots where a class is rare.


@dataclass(frozen=True)
class Objective:
    """A loss, and whether scores must rise (1) or fall (-1) with each feature, or neither (0)."""

    loss: int
    n_outputs: int = 1
    quantile: float = 0.5
    directions: NDArray[np.int64] | None = None

    @classmethod
    def for_classes(cls, n_classes: int) -> "Objective":
        return cls(BINOMIAL) if n_classes == 2 else cls(MULTINOMIAL, n_classes)

    @classmethod
    def for_numbers(cls, name: Any, quantile: Any, y: Floats) -> "Objective":
        loss = REGRESSION_LOSSES[check_choice("loss", name, REGRESSION_LOSSES)]
        if quantile is not None:
            quantile = check_real("quantile", quantile, 0, 1, "()")
        elif loss == QUANTILE:
            raise ValueError("loss='quantile' needs quantile, a number between 0 and 1")
        if loss == POISSON:
            refuse_rows("y", y < 0, "is negative, which loss='poisson' does not allow,", y)
            if not y.any():
                raise ValueError("y is zero in every row; loss='poisson' needs a positive mean")
        wanted = loss in (HUBER, QUANTILE)
        return cls(loss, quantile=(quantile or _HUBER_QUANTILE) if wanted else 0.5)

    def best_constant(self, y: Floats, weights: Floats | None) -> Floats:
        """The scores to start from. Weights are None or have mean 1."""
        if self.loss == MULTINOMIAL:
            shares = np.bincount(y.astype(np.intp), weights, self.n_outputs) / len(y)
            logs = np.log(np.maximum(shares, _LEAST_SHARE))
            return logs - logs.mean()
        if self.loss in (SQUARED, BINOMIAL):
            constant = (SquaredError if self.loss == SQUARED else LogLoss).constant_for(y, weights)
        elif self.loss == POISSON:
            constant = math.log(SquaredError.constant_for(y, weights) or _LEAST_SHARE)
        else:
            constant = _quantile(y, weights, 0.5 if self.loss == HUBER else self.quantile)
        return np.array([constant])

    def rules(self, y: Floats, weights: Floats | None, scores: Floats) -> dict[str, float]:
        """The kernels' rules for this loss, given the training rows and their first scores."""
        rules = {"loss": self.loss, "quantile": self.quantile, "max_step": math.inf}
        if self.loss == HUBER:  # The width of the loss that is reported. Each round has its own.
            rules["huber_width"] = self.huber_width(y - scores[0], weights)
        if self.loss in (POISSON, BINOMIAL, MULTINOMIAL):
            unit = (1 if weights is None else weights.min()) * (self.loss != POISSON or y.mean())
            # The softmax has one score too many, so a step for each class alone would overshoot.
            factor = self.n_outputs / max(self.n_outputs - 1, 1)
            rules |= {"min_curvature": _MIN_CURVATURE * unit, "curvature_factor": factor}
            rules["max_step"] = _MAX_STEP
        return rules

    def huber_width(self, residuals: Floats, weights: Floats | None) -> float:
        """A quantile of the residuals' sizes, or else their mean: a width of 0 learns nothing."""
        sizes = abs(residuals)
        return _quantile(sizes, weights, self.quantile) or float(np.average(sizes, weights=weights))

    def fixed_loss(self, y: Floats, weights: Floats | None) -> float:
        """The term of the mean loss that no score changes, which the kernels leave out."""
        if self.loss != POISSON:
            return 0.0
        return 2 * float(np.average(xlogy(y, y) - y, weights=weights))


def _quantile(values: Floats, weights: Floats | None, quantile: float) -> float:
    return float(np.quantile(values, quantile, weights=weights, method="inverted_cdf"))
