"""Where an estimator's `fit` runs, and how it replaces the earlier model only on success."""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from fastens._checks.laziness import is_collection
from fastens._data.dataset import Dataset
from fastens._data.door import read_together
from fastens._data.partitions import Partitioned
from fastens._engine.runner import run
from fastens._engine.shipping import shipped_once

Fit = TypeVar("Fit", bound=Callable[..., Any])


def atomic_fit(fit: Fit) -> Fit:
    """Run `fit` on a shallow copy, so that a failure or Ctrl-C leaves the earlier model whole.

    `fit` must rebind attributes, never change their values in place. Unless the estimator is
    warm-starting, the copy starts without the earlier fit's public attributes. Given a Dask
    collection, an estimator without `_fits_partitions` is fitted as one task on a worker.
    """

    @functools.wraps(fit)
    def fit_then_commit(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        draft = copy.copy(self)
        if not getattr(self, "warm_start", False):
            for name in [name for name in vars(draft) if name.endswith("_")]:
                delattr(draft, name)
        with shipped_once():
            lazy = is_collection(X) or isinstance(X, Partitioned)
            if lazy and not getattr(self, "_fits_partitions", False):
                draft = _fit_on_a_worker(fit, draft, X, args, kwargs)
            else:
                fit(draft, X, *args, **kwargs)
        self.__dict__ = draft.__dict__
        return self

    return cast(Fit, fit_then_commit)


def _fit_on_a_worker(fit: Any, draft: Any, X: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Every argument of `fit` holds one value a row, so all are read along with X."""
    names = list(inspect.signature(fit).parameters)[2:]
    kwargs = dict(zip(names, args, strict=False)) | kwargs
    X, *values = read_together(X=X, **kwargs)
    arguments = dict(zip(kwargs, values, strict=True))

    def fit_whole(data: Dataset, _: None) -> Any:
        fit(draft, data.X, **arguments)
        return draft

    return run(fit_whole, Dataset(X), [None], unit="fit")[0]
