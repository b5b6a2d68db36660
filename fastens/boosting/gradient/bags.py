"""The rows of each round: sequential draws from bagging's plan, or else plain subsets."""

import sys
from typing import Any

import numpy as np

from fastens._checks.scalars import is_int
from fastens._data.dataset import Dataset
from fastens._kernels.gradient.division import WORD, WORDS_A_PASS
from fastens._kernels.gradient.subsets import draw_subsets
from fastens.boosting.gradient.settings import Settings
from fastens.resampling.bags import BagPlan, bag_size
from fastens.resampling.plan import Draw


class RoundBags:
    """A round's bag follows from the seed and its number. The data's weights are all positive."""

    def __init__(self, data: Dataset, settings: Settings, seed: int) -> None:
        self._n_rows, self._weights, self._seed = len(data), data.weights, seed
        wanted = settings.max_samples
        wanted = min(wanted, len(data)) if is_int(wanted) else wanted  # A fold has fewer rows.
        self.size = bag_size(wanted, len(data), None, data.spans, bootstrap=False)
        self.are_drawn = self.size < len(data)
        self.repeat_rows = self.are_drawn and settings.sequential and data.spans is not None
        self._plan = BagPlan(
            range(sys.maxsize), seed, len(data), self.size, weights=data.weights, spans=data.spans
        )
        self._latest: dict[int, Draw] = {}

    def of(self, rounds: range) -> dict[str, Any]:
        """The fields of the kernels' `Bag` that list these rounds' rows and weights."""
        if self.repeat_rows:
            # A call of the kernel starts with the bag that the call before ended with.
            self._latest = {n: self._latest.get(n) or self._plan[n] for n in rounds}
            draws = self._latest.values()
            return {
                "starts": np.cumsum([0, *(len(draw.rows) for draw in draws)]),
                "rows": np.concatenate([draw.rows for draw in draws], dtype=np.int64),
                "weights": np.concatenate([draw.fit_weights(None) for draw in draws]),
            }
        # The plan draws these too, but one at a time, which takes longer than a small round.
        rows = np.empty(len(rounds) * self.size + WORD, np.int64)
        room = np.empty(self._n_rows // WORD + 1, np.int64), np.empty(WORDS_A_PASS, np.int64)
        draw_subsets(self._seed, rounds.start, self._n_rows, self.size, *room, rows)
        weights = np.empty(0) if self._weights is None else self._weights[rows[:-WORD]]
        return {"starts": np.arange(len(rounds) + 1) * self.size, "rows": rows, "weights": weights}
