"""Cuts rows into blocks that are contiguous in time."""

import numpy as np
from numpy.typing import NDArray

from fastens.spans import Spans


def time_blocks(spans: Spans, n_blocks: int, name: str = "n_blocks") -> NDArray[np.intp]:
    """The block of each row, from 0 for the earliest. `name` is what errors call `n_blocks`.

    Rows that start on one bar stay together and no block is empty. Within that, sizes are as
    near as they can be to those of `sklearn.model_selection.KFold`.
    """
    starts = np.sort(spans.first)
    allowed = np.flatnonzero(starts[1:] != starts[:-1]) + 1  # Cuts that split no start.
    n_starts = len(allowed) + bool(len(starts))
    if n_blocks > n_starts:
        raise ValueError(
            f"{name}={n_blocks} needs that many distinct start times, but spans has {n_starts:,}"
        )
    earlier = np.arange(n_blocks - 1)
    size, larger = divmod(len(starts), n_blocks)
    ideal = (earlier + 1) * size + np.minimum(earlier + 1, larger)
    nearest = np.searchsorted(allowed[:-1] + allowed[1:], 2 * ideal)  # Among the midpoints.
    # Push apart cuts that coincide, leaving room for those still to come.
    cuts = np.minimum(np.maximum.accumulate(nearest - earlier), n_starts - n_blocks) + earlier
    return np.searchsorted(starts[allowed[cuts]], spans.first, side="right")
