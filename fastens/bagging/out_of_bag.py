"""Each training row's mean ballot from the members that may score it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastens._data.dataset import Dataset, take_rows
from fastens._engine.runner import row_chunks, run
from fastens.learners.learner import Committee
from fastens.resampling.bags import BagPlan


def out_of_bag_means(
    committee: Committee,
    plans: Sequence[BagPlan],
    data: Dataset,
    n_jobs: int | None,
    blocks_only: bool,
) -> NDArray[np.float64]:
    """Rows x width, and NaN for a row that no member held out.

    Work is split by rows and each sum runs in member order, so no batching can change it.
    With `blocks_only`, members that held out no blocks of time score nothing.
    """
    scorers = [
        (plan, index) if plan.rotation is not None or not blocks_only else None
        for plan in plans
        for index in range(len(plan))
    ]
    n_rows = len(data)

    def held_out_bits(_: Dataset, scorer: tuple[BagPlan, int] | None) -> NDArray[np.uint8]:
        return np.packbits(scorer[0].held_out(scorer[1]) if scorer else np.zeros(n_rows, bool))

    bits = np.array(run(held_out_bits, Dataset(None), scorers, n_jobs=n_jobs))

    def chunk_means(data: Dataset, rows: slice) -> NDArray[np.float64]:
        packed = bits[:, rows.start // 8 : (rows.stop + 7) // 8]
        held_out = np.unpackbits(packed, axis=1, count=rows.stop - rows.start).view(bool)
        n_scorers = held_out.sum(axis=0, dtype=np.float64)
        n_scorers[n_scorers == 0] = np.nan
        return committee.held_out_sums(take_rows(data.X, rows), held_out) / n_scorers[:, None]

    chunks = row_chunks(n_rows)
    return np.concatenate(run(chunk_means, Dataset(data.X), chunks, n_jobs=n_jobs, unit="chunk"))
