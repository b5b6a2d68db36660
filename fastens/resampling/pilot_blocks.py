"""The stretches of the training data that trial fits hold out, while defaults are chosen."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens.resampling.pool import choose
from fastens.resampling.rotation import Rotation
from fastens.resampling.time_blocks import time_blocks
from fastens.spans import Spans

# The values of `bag_rule_`, which say where a fitted model's bag size came from.
GIVEN, ALL_ROWS, HELD_OUT, UNIQUENESS = "given", "all rows", "held-out blocks", "uniqueness"

N_FOLDS = 4
MOST_BLOCKS = 20
LABELS_A_BLOCK = 3  # Laid end to end, so that a block's errors say little about the next one's.
FEWEST_TRAINING_ROWS = 30
LEAST_TRAINING_SHARE = 0.25
_OVERLONG = 4  # Times the median label's length.
_SCORED_CELLS = 2**17  # Rows x outputs. More would cost time and change few choices.
_FEWEST_SCORED_ROWS = 2**12


@dataclass(frozen=True)
class Settled:
    """A `max_samples` that repeats on a fold what "auto" chose for the whole, without pilots."""

    size: int
    shrinkage: float


def is_auto(setting: object) -> bool:
    """Whether a setting was left for the data to decide."""
    return isinstance(setting, str) and setting == "auto"


class PilotBlocks(Rotation):
    """Four purged folds in order of time, cut into the blocks whose errors are compared.

    Rows of zero weight are in no fold and no block. Nothing here is random.

    Attributes
    ----------
    n_independent : float
        The labels' summed uniqueness.
    scored : list of ndarray
        For each fold, the held-out rows that are scored: all of usual length, or an even sample.
    enough_history : bool
        Whether every fold leaves enough rows to train on. If not, only `n_independent` is set.
    """

    def __init__(
        self, spans: Spans, weights: NDArray[np.float64] | None, embargo: Any = 0, width: int = 1
    ) -> None:
        present = np.arange(len(spans)) if weights is None else np.flatnonzero(weights)
        own = spans if len(present) == len(spans) else spans[present]
        self.n_independent = float(own.uniqueness().sum())
        n_starts = len(np.unique(own.first))
        self.enough_history = n_starts >= N_FOLDS
        if not self.enough_history:
            return
        wanted = min(round(self.n_independent / LABELS_A_BLOCK), MOST_BLOCKS, n_starts)
        blocks_a_fold = max(wanted // N_FOLDS, 1)
        self.n_turns, self.n_blocks = N_FOLDS, N_FOLDS * blocks_a_fold
        blocks = time_blocks(own, self.n_blocks)
        self.block_of_row = np.full(len(spans), self.n_blocks, np.uint8)
        self.block_of_row[present] = blocks
        self._turn_of_block = np.arange(self.n_blocks + 1) // blocks_a_fold
        self._purged_in_turn = np.full(len(spans), 2**N_FOLDS - 1, np.uint8)
        self._purged_in_turn[present] = 0
        fewest = max(FEWEST_TRAINING_ROWS, LEAST_TRAINING_SHARE * len(present))
        most_scored = max(_SCORED_CELLS // width, _FEWEST_SCORED_ROWS) // N_FOLDS
        usual = ~is_overlong(own)
        self.scored: list[NDArray[np.intp]] = []
        for turn in range(N_FOLDS):
            held_out = np.flatnonzero((blocks // blocks_a_fold == turn) & usual)
            purged = own.overlaps(held_out, embargo)
            self._purged_in_turn[present] |= purged.astype(np.uint8) << turn
            n_left = len(present) - np.count_nonzero(purged)
            self.enough_history &= bool(n_left >= fewest and len(held_out))
            sample = choose(len(held_out), min(len(held_out), most_scored), turn)
            self.scored.append(present[held_out[sample]])

    @property
    def first_bag_size(self) -> int:
        """Where a search for the bag size starts: two rows for each independent label.

        Fewer than the lower limit would leave a tree no room to split. Many labels need not mean a
        strong signal, so the upper limit keeps the first try cautious.
        """
        return int(2 * min(max(self.n_independent, 48), 300))

    def block_sums(
        self, turn: int, by_row: NDArray[np.float64], weights: NDArray[np.float64] | None
    ) -> NDArray[np.float64]:
        """Each block's weighted sum of a figure that is given for the rows `scored[turn]`."""
        rows = self.scored[turn]
        by_row = by_row if weights is None else by_row * weights[rows]
        return np.asarray(np.bincount(self.block_of_row[rows], by_row, self.n_blocks), np.float64)


def is_overlong(spans: Spans) -> NDArray[np.bool_]:
    """Labels that outlast a fold and most others, as one left open by a delisting does.

    Scoring just one of them would purge nearly all the later rows.
    """
    lengths, timeline = spans.last - spans.first + 1, spans.last.max() - spans.first.min() + 1
    return np.asarray(lengths > max(timeline / N_FOLDS, _OVERLONG * np.median(lengths)))
