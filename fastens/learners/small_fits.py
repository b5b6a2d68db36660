"""When threads would only slow fits down."""

import math
from collections.abc import Iterable
from typing import Any

from sklearn.base import MetaEstimatorMixin
from sklearn.pipeline import Pipeline

# Below this, a scikit-learn fit is mostly input checks in Python, which hold the GIL.
_LEAST_THREADED_CELLS = 5_000


def threads_for(
    estimators: Iterable[Any], X: Any, n_jobs: int | None, rows_a_fit: int | None = None
) -> int | None:
    """`n_jobs`, except that the default is one thread for scikit-learn's learners on tiny data."""
    n_cells = (rows_a_fit or X.shape[0]) * math.prod(X.shape[1:])
    if n_jobs is not None or n_cells >= _LEAST_THREADED_CELLS:
        return n_jobs
    return 1 if all(map(_is_one_sklearn_model, estimators)) else None


def _is_one_sklearn_model(estimator: Any) -> bool:
    """Not an ensemble or a search, nor a Pipeline that holds one or another library's model."""
    if isinstance(estimator, Pipeline):
        return all(_is_one_sklearn_model(step) for _, step in estimator.steps)
    module = type(estimator).__module__
    return module.startswith("sklearn.") and not isinstance(estimator, MetaEstimatorMixin)
