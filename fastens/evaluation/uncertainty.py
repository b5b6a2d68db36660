"""Standard errors for labels that overlap, which count stretches of time in place of rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, stats

from fastens._checks.limits import MAX_ROWS
from fastens.resampling.time_blocks import time_blocks
from fastens.spans import Spans

Floats = NDArray[np.float64]

LABELS_A_BLOCK = 5  # Laid end to end, so that only a block's edges overlap its neighbours.
FEWEST_BLOCKS = 5
MOST_BLOCKS = 30  # For a jackknife, where each costs a call of the metric.
SIGNIFICANCE = 0.05


def independent_blocks(spans: Spans, most: int = MAX_ROWS) -> NDArray[np.intp]:
    """Each row's block of time, for blocks long enough to be nearly independent."""
    wanted = max(FEWEST_BLOCKS, int(spans.uniqueness().sum() / LABELS_A_BLOCK))
    return time_blocks(spans, min(wanted, most, len(np.unique(spans.first))))


@dataclass(frozen=True)
class FoldScore:
    """A fold's score, and its score with each block of time left out in turn.

    Unlike a score for each block, that suits any metric.
    """

    score: float
    without: Floats  # By block.
    share_left: Floats  # Of the fold's test rows, by block.

    @classmethod
    def of(cls, rescore: Callable[..., float], blocks: NDArray[Any]) -> "FoldScore":
        """`rescore()` scores all the test rows, whose `blocks` these are; `rescore(mask)` some."""
        score = rescore()
        share_left = 1 - np.bincount(blocks, minlength=MOST_BLOCKS) / len(blocks)
        without = np.full(MOST_BLOCKS, score)
        for block in np.flatnonzero((share_left > 0) & (share_left < 1)):
            without[block] = _score_or(score, rescore, blocks != block)
        return cls(score, without, share_left)


@dataclass(frozen=True)
class Estimate:
    """A mean with draws of its error, whose squares add up to its variance.

    Estimates from the same rows have matching draws, so their differences are paired.
    """

    value: float
    draws: Floats
    freedom: int  # The degrees of freedom of that variance.

    @classmethod
    def of_folds(cls, folds: Sequence[FoldScore]) -> "Estimate":
        """The folds' mean score, by the jackknife over blocks of time."""
        shares = np.array([fold.share_left for fold in folds])
        tested = (shares < 1).any(axis=0)
        value, freedom = float(np.mean([fold.score for fold in folds])), int(tested.sum()) - 1
        if not freedom:
            return cls(value, np.full(1, np.nan), 0)
        scores = np.array([fold.without for fold in folds])
        means = np.average(scores[:, tested], axis=0, weights=shares[:, tested])
        return cls(value, (means - means.mean()) * np.sqrt(freedom / (freedom + 1)), freedom)

    @classmethod
    def of_series(cls, values: Floats, overlap: float) -> "Estimate":
        """The mean of a series whose terms are related up to `overlap` steps apart.

        The draws are its slowest cosine waves, as in Lazarus, Lewis, Stock and Watson (2018).
        """
        n = len(values)
        freedom = min(max(int(min(0.4 * n ** (2 / 3), n / (3 * overlap))), 1), n - 1)
        waves = fft.dct(values, norm="ortho")[1 : freedom + 1]
        draws = waves / np.sqrt(n * freedom) if freedom else np.full(1, np.nan)
        return cls(float(values.mean()), draws, freedom)

    @property
    def std_error(self) -> float:
        return float(np.hypot.reduce(np.abs(self.draws)))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.draws - other.draws, self.freedom)

    def p_value(self, n_chances: int) -> float:
        """A bound on the chance that any of `n_chances` estimates of zero comes out this high."""
        if self.value <= 0 or not self.freedom:
            return 1.0
        with np.errstate(divide="ignore"):
            ratio = self.value / np.float64(self.std_error)
        return float(np.minimum(n_chances * stats.t.sf(ratio, self.freedom), 1.0))


def against_the_best(shortfalls: Sequence[Estimate]) -> dict[str, Floats]:
    """Columns for each model's shortfall from the best, whose own is zero.

    The best was chosen on the same data, so the p-values allow for every ordered pair of models.
    Models that scored exactly alike count once.
    """
    n_models = len(
        {(one.value, one.draws.tobytes()) for one in shortfalls if np.isfinite(one.value)}
    )
    n_pairs = max(n_models * (n_models - 1), 2)
    return {
        "difference": np.array([one.value for one in shortfalls]),
        "std_error": np.array([one.std_error for one in shortfalls]),
        "p_value": np.array([one.p_value(n_pairs) for one in shortfalls]),
    }


def _score_or(whole: float, rescore: Callable[..., float], kept: NDArray[np.bool_]) -> float:
    """The whole fold's score stands in where too little is left, such as one class for AUC."""
    try:
        score = rescore(kept)
    except ValueError:
        return whole
    return score if np.isfinite(score) else whole
