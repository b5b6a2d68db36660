"""Estimates the memory that one more thread adds to a run."""

import math
from typing import Any

from scipy import sparse

from fastens._data.dataset import count_rows
from fastens._engine.rows_read import rows_read
from fastens.resampling.plan import Plan

# A thread's stack, its part of the heap and BLAS's buffers.
THREAD_BYTES = 2**26
# A fit takes a copy of its rows, and a learner commonly converts, centres and factorises that.
COPIES = 4
# Row numbers, weights, targets, predictions and the like.
BYTES_A_ROW = 128


def thread_bytes(X: Any, plan: Plan[Any]) -> int:
    """For a job whose memory follows the rows that its item names."""
    if X is None:
        return THREAD_BYTES
    n_rows, row_bytes = count_rows(X), COPIES * bytes_a_row(X) + BYTES_A_ROW
    if n_rows * row_bytes > THREAD_BYTES:  # Only then is it worth looking at the plan.
        if hasattr(plan, "bag_size"):
            n_rows = plan.bag_size
        else:
            n_rows = max(len(rows_read(plan[index], n_rows)) for index in (0, len(plan) - 1))
    return THREAD_BYTES + int(n_rows * row_bytes)


def bytes_a_row(X: Any) -> float:
    """A row's size as float64 values, or as the codes that trees are grown on."""
    if sparse.issparse(X):
        return float(12 * X.nnz / max(1, X.shape[0]))
    n_columns = math.prod(getattr(X, "shape", ())[1:])
    binned = hasattr(type(X), "join_rows") and hasattr(X, "codes")
    return float(n_columns * (X.codes.itemsize if binned else 8))
