"""Which rows of X a job may read, so that a worker is sent no others."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens.resampling.plan import Draw


def rows_read(item: Any, n_rows: int) -> NDArray[np.intp]:
    """The rows of X that a plan's item names; all of them for an item that names none."""
    if isinstance(item, tuple):
        item = item[-1]
    if isinstance(item, Draw):
        return item.rows if item.held_out is None else np.concatenate([item.rows, item.held_out])
    return np.arange(*item.indices(n_rows)) if isinstance(item, slice) else np.arange(n_rows)
