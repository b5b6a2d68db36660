"""Groups a plan's items so that the rows each group reads fit easily on one worker."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._data.partitions import Partitioned
from fastens._engine.rows_read import rows_read

# Shares of a worker's memory. Dask spills at 60%, gathering briefly triples the rows, and a
# worker may hold two waves at once.
WAVE_SHARE = 1 / 16
ITEM_SHARE = 1 / 4


@dataclass(frozen=True)
class Wave:
    """Consecutive items and the sorted rows that they read; None is all of X."""

    indices: range
    rows: NDArray[np.intp] | None


def plan_waves(X: Partitioned, plan: Any, workers: dict[str, Any]) -> Iterator[Wave]:
    """Each wave costs one pass over the partitions that it touches."""
    most_rows = _rows_in(WAVE_SHARE, X, workers)
    whole_fits = len(X) <= _rows_in(ITEM_SHARE, X, workers)
    first, n_marked, marked = 0, 0, np.zeros(len(X), bool)
    for index in range(len(plan)):
        rows = rows_read(plan[index], len(X))
        if len(X) <= most_rows or (whole_fits and 2 * len(rows) > len(X)):
            yield Wave(range(first, len(plan)), None)
            return
        n_new = len(rows) - int(np.count_nonzero(marked[rows]))
        if n_marked and n_marked + n_new > most_rows:
            yield Wave(range(first, index), np.flatnonzero(marked))
            marked[:] = False
            first, n_marked, n_new = index, 0, len(rows)
        marked[rows] = True
        n_marked += n_new
    yield Wave(range(first, len(plan)), np.flatnonzero(marked))


def outgrows_workers(X: Partitioned, plan: Any, workers: dict[str, Any]) -> bool:
    """Whether the plan's first or last item alone reads more than a worker can take."""
    most_rows = _rows_in(ITEM_SHARE, X, workers)
    if len(X) <= most_rows:
        return False
    return any(len(rows_read(plan[index], len(X))) > most_rows for index in (0, len(plan) - 1))


def _rows_in(share: float, X: Partitioned, workers: dict[str, Any]) -> float:
    memory = min(facts["memory_limit"] or math.inf for facts in workers.values())
    return float(share * memory / X.row_bytes)
