"""What held-out blocks of time say about a forecast, and the search that trusts only that.

Overlapping labels hold little information, so the candidate with the least held-out loss is often
just the luckiest. Every decision here therefore weighs a gain against its standard error.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# A forecast is dropped below the first `certainty`, trusted above the second, and kept in part
# between them.
DOUBTED, TRUSTED = 1.4, 2.2
LEAST_SHRINKAGE = 0.05  # Something is always kept, so that predictions still rank the rows.
CLEARLY = 1.25  # Standard errors by which a bolder candidate must win.
_LARGE = 1.1  # Times the gain to beat.
_PROGRESS = 0.05  # As a share of the highest gain so far.


@dataclass(frozen=True)
class Evidence:
    """By block: a forecast that keeps a share s of its distance from the base rate has a loss
    that is lower than the base rate's by ``2 * s * agreement - s**2 * spread``.

    Under squared error, `agreement` sums the forecast's move times the label's, and `spread` the
    move's square. Each block is measured against the base rate of its own training rows.
    """

    agreement: Floats
    spread: Floats
    shrinks: bool = True  # Whether the model can be shrunk. If not, it is judged as it is.

    @classmethod
    def of_gains(cls, at_half: Floats, at_whole: Floats) -> "Evidence":
        """For any loss: the parabola through the gains of half the move and of all of it."""
        spread = 4 * at_half - 2 * at_whole
        return cls((at_whole + spread) / 2, spread)

    @property
    def slope(self) -> float:
        """The share with the least held-out loss, which may lie outside 0 to 1."""
        agreement, spread = self.agreement.sum(), self.spread.sum()
        return float(agreement / spread if spread > 0 else agreement > 0)

    def gains(self, share: float | None = None) -> Floats:
        """Each block's fall in loss at this share, or at the best that the model allows."""
        if share is None:
            share = min(max(self.slope, 0.0), 1.0) if self.shrinks else 1.0
        return 2 * share * self.agreement - share**2 * self.spread

    def certainty(self) -> float:
        """How far the slope is above zero, in units of its spread where there is no signal.

        That spread is wider than the standard error. A chance likeness of two blocks counts twice,
        since each is trained on while the other is scored; and a t score from few blocks is wild.
        """
        slope, error, n_blocks = self.slope, self._slope_error(), len(self.spread)
        if not error:
            return np.inf if slope > 0 else 0.0
        return slope / (error * math.sqrt(2 * (n_blocks - 1) / (n_blocks - 3)))

    def shrinkage(self) -> float:
        """The share to keep: the slope, as far as the blocks agree that it is above zero."""
        if not self.shrinks:
            return 1.0
        trust = min(max((self.certainty() - DOUBTED) / (TRUSTED - DOUBTED), 0.0), 1.0)
        # The final fit sees a third more rows than a fold's, so its own slope tends to be higher.
        return max(trust * min(self.slope + self._slope_error() / 2, 1.0), LEAST_SHRINKAGE)

    def _slope_error(self) -> float:
        spread = float(self.spread.sum())
        return _std_error(self.agreement - self.slope * self.spread) / spread if spread > 0 else 0.0


def lead(gains: Floats) -> float:
    """The sum of the blocks' gains, in standard errors."""
    total, error = float(gains.sum()), _std_error(gains)
    return total / error if error else float(np.sign(total) and total * np.inf)


def _std_error(by_block: Floats) -> float:
    """Of the sum over the blocks. Dividing by the peak first keeps the squares in range."""
    peak = float(np.abs(by_block).max())
    return peak * float(np.std(by_block / peak, ddof=1)) * len(by_block) ** 0.5 if peak else 0.0


class Rung(Protocol):
    """One candidate on a ladder that runs from cautious to bold."""

    @property
    def is_cheap(self) -> bool:
        """Whether trying it costs little beside a fit on all rows."""


R = TypeVar("R", bound=Rung)


def climb(
    rungs: Iterable[R], trial: Callable[[R], tuple[R, Evidence]], patience: int = 2
) -> tuple[R, Evidence]:
    """The most cautious rung that no bolder one clearly beats, as `trial` returned it.

    Steps are noisy, and a wide panel may gain nothing from the first few. So cheap rungs are
    always tried, and the climb ends only after a clear loss or `patience` rungs without progress.
    """
    rungs = iter(rungs)
    best, best_evidence = trial(next(rungs))
    highest, n_idle = best_evidence.gains().sum(), 0
    for rung in rungs:
        if n_idle >= patience and not rung.is_cheap:
            break
        tried, evidence = trial(rung)
        gains, to_beat = evidence.gains(), best_evidence.gains()
        margin = lead(gains - to_beat)
        # Once the signal itself is beyond doubt, a large gain is the greater thing to lose.
        is_large = best_evidence.certainty() > TRUSTED and gains.sum() > _LARGE * to_beat.sum()
        wins = margin > (CLEARLY / 2 if is_large else CLEARLY)
        if wins:
            best, best_evidence = tried, evidence
        if wins or gains.sum() > highest + _PROGRESS * abs(highest):
            n_idle = 0
        else:
            n_idle += patience if margin < -CLEARLY else 1
        highest = max(highest, gains.sum())
    return best, best_evidence
