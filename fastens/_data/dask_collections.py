"""Takes Dask arrays and DataFrames as input."""

from typing import Any

import numpy as np

from fastens._data.partitions import Partitioned
from fastens._engine.cluster.connection import current_cluster

# Assumed for text and other objects, whose size a DataFrame's types do not give.
OBJECT_BYTES = 64


def is_collection(value: object) -> bool:
    return hasattr(type(value), "__dask_graph__")


def computed(value: Any) -> Any:
    """The value of a Dask collection, on the client. Anything else is returned as it is."""
    if not is_collection(value):
        return value
    cluster = current_cluster(for_collection=True)
    if cluster is None:
        return value.compute()
    from fastens._engine.cluster.tasks import Tasks

    with Tasks(cluster) as tasks:
        return tasks.result(tasks.start(value), "the reading of a Dask collection")


def computed_array(value: Any) -> Any:
    """Like `computed`, but a Series leaves its index behind."""
    if not is_collection(value):
        return value
    import dask

    return computed(dask.delayed(np.asarray)(value))


def partitioned(X: Any) -> Partitioned:
    """A Dask array or DataFrame as row partitions. Unknown lengths cost one pass over it."""
    import dask

    parts, lengths = row_blocks(X)
    if np.isnan(lengths).any():
        lengths = computed(dask.delayed([part.shape[0] for part in parts]))
    dtypes = X.dtypes if hasattr(X, "columns") else [X.dtype] * X.shape[1]
    row_bytes = sum(d.itemsize if d.kind in "biufmM" else OBJECT_BYTES for d in dtypes)
    kept = [number for number, length in enumerate(lengths) if length]
    return Partitioned(
        [parts[i] for i in kept], [int(lengths[i]) for i in kept], X.shape[1], max(1, row_bytes)
    )


def row_blocks(X: Any) -> tuple[list[Any], list[Any]]:
    """Delayed blocks of whole rows, with their lengths or NaN."""
    if getattr(X, "ndim", None) != 2:
        raise ValueError(f"X must be a Dask DataFrame or a two-dimensional Dask array, got {X!r}")
    if hasattr(X, "columns"):
        return list(X.to_delayed()), [np.nan] * X.npartitions
    X = X if X.numblocks[1] == 1 else X.rechunk({1: -1})
    return list(X.to_delayed()[:, 0]), list(X.chunks[0])


def first_row(X: Partitioned) -> Any:
    """One real row, from which the client learns X's columns and types."""
    return computed(X.take_rows(slice(1)).joined())
