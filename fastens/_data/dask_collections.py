"""Reads Dask arrays and DataFrames so that all the inputs of a call keep one row order.

Dask plans each collection on its own, and a shuffle may deliver rows in another order every time
that it runs. So the inputs are read in one pass over one graph, and shuffled partitions are kept
rather than made again.
"""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fastens._checks.laziness import is_collection
from fastens._data.frames import row_labels
from fastens._data.partitions import Partitioned, join_rows
from fastens._engine.cluster.connection import current_cluster

# Assumed for text and other objects, whose size a DataFrame's types do not give.
OBJECT_BYTES = 64
# Rows of a partition by which a later read is recognised as the same.
_WITNESS_ROWS = 256
# Dask's tasks whose output order depends on timing or on the query plan. Merges and sorts
# consist of these. "shuffle-partition" is left out, as it gets a new name at every look.
_REORDERING = re.compile(r"shuffle(?!-partition)|p2p|hash-?join|broadcastjoin|^sample")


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


def first_row(X: Partitioned) -> Any:
    """One real row, from which the client learns X's columns and types."""
    return computed(X.take_rows(slice(1)).joined())


def row_blocks(X: Any, optimize: bool = True) -> tuple[list[Any], list[Any]]:
    """A collection's delayed blocks of whole rows, with their lengths or NaN."""
    if not hasattr(X, "chunks"):
        parts = list(X.to_delayed(optimize_graph=optimize))
        return parts, [np.nan] * len(parts)  # Dask may have merged small files.
    if any(n_blocks > 1 for n_blocks in X.numblocks[1:]):
        X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
    return list(X.to_delayed(optimize_graph=optimize).ravel()), list(X.chunks[0])


def check_table(X: Any) -> None:
    if getattr(X, "ndim", None) != 2:
        raise ValueError(f"X must be a Dask DataFrame or a two-dimensional Dask array, got {X!r}")


def reorderings(value: Any) -> frozenset[str]:
    """The names of the steps that may reorder a collection's rows; none for data in memory."""
    if not is_collection(value):
        return frozenset()
    import dask.utils

    names = {key[0] if isinstance(key, tuple) else key for key in value.__dask_graph__()}
    return frozenset(n for n in names if _REORDERING.search(dask.utils.key_split(n).lower()))


def read_collections(inputs: dict[str, Any], reordered: bool) -> tuple[dict[str, Any], Any]:
    """The inputs with X as partitions and the other collections in memory, and X's row labels.

    With `reordered`, the collections are not optimised, because Dask would then give each its
    own copy of the shuffle that they share.
    """
    import dask

    lazy = {name: value for name, value in inputs.items() if is_collection(value)}
    X = lazy.pop("X", None)
    blocks = {
        name: row_blocks(value, not reordered)[0] if getattr(value, "ndim", 0) else [value]
        for name, value in lazy.items()
    }
    parts: list[Any] = []
    lengths: list[Any] = []
    if X is not None:
        check_table(X)
        parts, lengths = row_blocks(X, not reordered)
    if reordered:
        parts, blocks = _persisted(parts, blocks)
    surveyed = reordered or np.isnan(lengths).any()
    survey = dask.delayed(partial(_Survey.of, keep_labels=len(inputs) > 1), pure=False)
    surveys, read = [], {}
    if surveyed or blocks:
        surveys, read = computed(
            dask.delayed((list(map(survey, parts)) if surveyed else [], blocks))
        )
    result = inputs | {name: join_rows(*_filled(values)) for name, values in read.items()}
    if X is None:
        return result, None
    if surveys:
        parts, lengths = _held_to(surveys, parts), [survey.length for survey in surveys]
    labels = [survey.labels for survey in surveys if survey.length and survey.labels is not None]
    result["X"] = _partitioned(X, parts, lengths)
    return result, labels[0].append(labels[1:]) if labels else None


def _filled(parts: list[Any]) -> list[Any]:
    """An empty partition may have other types than the rest."""
    return parts if len(parts) == 1 else [part for part in parts if len(part)] or parts[:1]


def _persisted(*delayed: Any) -> Any:
    """Delayed values, computed together and kept for as long as the result is."""
    import dask

    cluster = current_cluster(for_collection=True)
    scheduler = {} if cluster is None else {"scheduler": cluster.client}
    return dask.persist(*delayed, optimize_graph=False, **scheduler)


def _partitioned(X: Any, parts: list[Any], lengths: list[Any]) -> Partitioned:
    dtypes = X.dtypes if hasattr(X, "columns") else [X.dtype] * X.shape[1]
    row_bytes = sum(d.itemsize if d.kind in "biufmM" else OBJECT_BYTES for d in dtypes)
    kept = [number for number, length in enumerate(lengths) if length]
    return Partitioned(
        [parts[i] for i in kept], [int(lengths[i]) for i in kept], X.shape[1], max(1, row_bytes)
    )


@dataclass(frozen=True)
class _Survey:
    """What the first pass learns of one partition of X."""

    length: int
    witness: int
    labels: pd.Index | None
    categories: dict[Any, pd.Index]

    @classmethod
    def of(cls, part: Any, keep_labels: bool) -> "_Survey":
        dtypes = part.dtypes.items() if isinstance(part, pd.DataFrame) else ()
        categories = {
            name: t.categories for name, t in dtypes if isinstance(t, pd.CategoricalDtype)
        }
        labels = row_labels(part) if keep_labels else None
        return cls(part.shape[0], _witness(part), labels, categories)


def _witness(part: Any) -> int:
    """A hash of evenly spaced rows, which changes with their order."""
    step = part.shape[0] // _WITNESS_ROWS + 1
    rows = part.iloc[::step] if isinstance(part, pd.DataFrame) else part[::step]
    table = pd.DataFrame(rows.sum(axis=1) if sparse.issparse(rows) else rows)
    hashes = pd.util.hash_pandas_object(table, index=False, categorize=False).to_numpy()
    return hash((part.shape[0], *hashes.tolist()))


def _held_to(surveys: list[_Survey], parts: list[Any]) -> list[Any]:
    """The partitions with one list of categories, each checked to be what was surveyed."""
    import dask

    filled = [survey.categories for survey in surveys if survey.length]
    shared = {
        name: first.append([each[name] for each in filled[1:]]).unique()
        for name, first in (filled[0] if filled else {}).items()
        if not all(first.equals(each[name]) for each in filled)
    }
    categories = dask.delayed(shared, pure=False, traverse=False)
    restore = dask.delayed(_as_surveyed, pure=False)
    return [restore(p, s.witness, categories) for p, s in zip(parts, surveys, strict=True)]


def _as_surveyed(part: Any, witness: int, categories: dict[Any, pd.Index]) -> Any:
    if _witness(part) != witness:
        raise ValueError(
            "X gave other rows, or another order of them, when it was read again, so it cannot be "
            "matched with y. Seed any random step, or call persist() on the frame first"
        )
    if categories:
        part = part.copy(deep=False)
        for name, levels in categories.items():
            part[name] = part[name].cat.set_categories(levels)
    return part
