"""Predicts class labels without holding a number for every row and class at once."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from fastens._engine.runner import map_row_chunks

_FEW_CLASSES = 8  # Their numbers take less room than a usual X.
_CELLS_AT_ONCE = 2**22


def labels_in_chunks(
    predict: Callable[[Any], NDArray[Any]], X: Any, n_classes: int, n_jobs: int | None
) -> NDArray[Any]:
    """`predict(X)`, for a function that scores every class of the rows that it is given."""
    if n_classes <= _FEW_CLASSES:
        return predict(X)
    return map_row_chunks(predict, X, n_jobs, max(1, _CELLS_AT_ONCE // n_classes))
