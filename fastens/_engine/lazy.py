"""Predicts on a Dask collection lazily, a partition at a time."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from fastens._checks.laziness import is_collection
from fastens._data.dask_collections import check_table, computed, row_blocks
from fastens._data.partitions import Partitioned
from fastens._engine.cluster.parcel import Parcel, pack, unpack
from fastens._threads.isolation import isolated, warn_once_each
from fastens._threads.pool import thread_budget

Method = TypeVar("Method", bound=Callable[..., Any])


def lazy_on_dask(method: Method) -> Method:
    """Let a row-wise prediction method turn a Dask collection into a lazy Dask array.

    The method also keeps the model that it started with, should another thread refit it.
    """

    @functools.wraps(method)
    def predict(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        self = as_it_stands(self)
        if not is_lazy(X):
            return method(self, X, *args, **kwargs)
        check_is_fitted(self)
        if any(argument is not None for argument in (*args, *kwargs.values())):
            raise TypeError(f"{method.__name__} takes no other arguments with a Dask collection")
        name = method.__name__
        return lazy_rows(getattr(self, name), self, X, _no_predictions(self, name))

    return cast(Method, predict)


def is_lazy(X: Any) -> bool:
    return is_collection(X) or isinstance(X, Partitioned)


def lazy_rows(function: Callable[[Any], Any], model: Any, X: Any, empty: NDArray[Any]) -> Any:
    """A row-wise function of a Dask collection, as a lazy array. `empty` is its result for no rows.

    The function is sent to each worker once.
    """
    if isinstance(X, Partitioned):  # fastens itself is asking, and wants the values.
        return computed(_lazy_blocks(function, empty, X.parts, X.lengths))
    check_table(X)
    if X.shape[1] != model.n_features_in_:
        raise ValueError(
            f"X has {X.shape[1]} features, but {type(model).__name__} is expecting "
            f"{model.n_features_in_} features as input"
        )
    return _lazy_blocks(function, empty, *row_blocks(X))


def as_it_stands(model: Any) -> Any:
    """A twin that shares the model's attributes. `atomic_fit` replaces those all at once."""
    twin = object.__new__(type(model))
    twin.__dict__ = model.__dict__
    return twin


def _lazy_blocks(
    function: Callable[[Any], Any], empty: NDArray[Any], parts: list[Any], lengths: list[Any]
) -> Any:
    import dask
    import dask.array

    shipped = dask.delayed(unpack, pure=False)(pack((function, sklearn.get_config())))
    predict = dask.delayed(_predict_partition, pure=False)
    blocks = [
        dask.array.from_delayed(
            predict(shipped, part, empty), (length, *empty.shape[1:]), meta=empty
        )
        for part, length in zip(parts, lengths, strict=True)
    ]
    return dask.array.concatenate(blocks)


def _no_predictions(model: Any, method: str) -> Any:
    """What the method would return for no rows."""
    classes = getattr(model, "classes_", None)
    n_outputs = getattr(model, "n_outputs_", 1)
    if method == "apply":
        return np.empty(
            (0, len(model.estimators_)) if hasattr(model, "estimators_") else 0, np.intp
        )
    if classes is None or method == "predict":
        dtype = (
            float if classes is None else np.hstack([classes] if n_outputs == 1 else classes).dtype
        )
        return np.empty((0, n_outputs) if n_outputs > 1 else 0, dtype)
    if n_outputs > 1:
        raise TypeError(f"{method} returns a list for several outputs, which cannot be lazy")
    return np.empty(0 if method == "decision_function" and len(classes) == 2 else (0, len(classes)))


def _predict_partition(shipped: Parcel, part: Any, empty: Any) -> Any:
    if not part.shape[0]:
        return empty
    function, config = shipped.value
    with isolated() as caught, thread_budget(1), sklearn.config_context(**config):
        predictions = function(part)
    warn_once_each(caught)
    return predictions
