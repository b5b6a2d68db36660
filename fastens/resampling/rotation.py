"""The blocks of time that members take turns to hold out for a leak-free score."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens.resampling.shared_spans import run_lengths
from fastens.resampling.time_blocks import time_blocks
from fastens.spans import Spans

N_BLOCKS = 10
N_TURNS = 5


class NothingToDraw(ValueError):
    """Every row overlaps the blocks that a member holds out."""


class Rotation:
    """Ten blocks dealt at random into five turns. Member i takes turn i modulo five."""

    def __init__(self, spans: Spans, embargo: Any, seed: int) -> None:
        # Rows with the same times share their fate, so one stands for each run of them in a panel.
        copies = run_lengths(spans.start_ticks, spans.end_ticks)
        sample = slice(None) if copies is None else np.cumsum(copies) - 1
        sampled = spans[sample]
        n_blocks = min(N_BLOCKS, 1 + int(np.count_nonzero(np.diff(np.sort(sampled.first)))))
        if n_blocks < 2:
            raise ValueError(
                "oob_score with spans holds out blocks of time, but all labels start together"
            )
        self.n_turns = min(N_TURNS, n_blocks)
        self.block_of_row = time_blocks(spans, n_blocks).astype(np.uint8)
        self._turn_of_block = np.random.default_rng(seed).permutation(n_blocks) % self.n_turns
        turns = self._turn_of_block.take(self.block_of_row[sample])
        purges = np.zeros(len(turns), np.uint8)  # One bit a turn.
        for turn in range(self.n_turns):
            purged = sampled.overlaps(np.flatnonzero(turns == turn), embargo)
            purges |= purged.astype(np.uint8) << turn
        self._purged_in_turn = purges if copies is None else np.repeat(purges, copies)

    def folds(self) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Each turn's drawable rows and held-out rows."""
        return [
            (np.flatnonzero(self.drawable(turn)), np.flatnonzero(self.held_out(turn)))
            for turn in range(self.n_turns)
        ]

    def held_out(self, turn: int, rows: slice = slice(None)) -> NDArray[np.bool_]:
        return np.asarray((self._turn_of_block == turn).take(self.block_of_row[rows]))

    def drawable(self, turn: int) -> NDArray[np.bool_]:
        """Rows that overlap nothing held out in this turn, embargo included."""
        return np.asarray(self._purged_in_turn & (1 << turn) == 0)
