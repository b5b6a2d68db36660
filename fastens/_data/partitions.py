"""X as a list of lazy row partitions, which never come together on the client."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from fastens._data.dataset import take_rows
from fastens._engine.cluster.parcel import Parcel


@dataclass(frozen=True, eq=False)
class Partitioned:
    """Delayed partitions of known, positive lengths."""

    parts: list[Any]
    lengths: list[int]
    n_columns: int
    row_bytes: float

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_columns

    def __len__(self) -> int:
        return sum(self.lengths)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise MemoryError(
            f"one fit needs {len(self):,} rows of X ({len(self) * self.row_bytes / 1e9:.2g} GB) "
            "in one place, over a quarter of a worker's memory; bag the learner with a smaller "
            "max_samples, or give the workers more memory"
        )

    def map(self, function: Callable[[Any], Any], row_bytes: float | None = None) -> "Partitioned":
        """Apply a row-wise function to each partition, lazily."""
        shared = _delayed(function)
        parts = [
            _delayed(_apply)(shared, part, start)
            for part, start in zip(self.parts, self._starts(), strict=False)
        ]
        return Partitioned(parts, self.lengths, self.n_columns, row_bytes or self.row_bytes)

    def take_rows(self, rows: NDArray[np.intp] | slice) -> "Partitioned":
        """These rows, lazily. Rows out of order come together in one partition."""
        rows = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        if (np.diff(rows) < 0).any():
            distinct, order = np.unique(rows, return_inverse=True)
            part = _delayed(take_rows)(self.take_rows(distinct).joined(), order)
            return Partitioned([part], [len(rows)], self.n_columns, self.row_bytes)
        starts = self._starts()
        parts, lengths = [], []
        for number, (low, high) in enumerate(itertools.pairwise(np.searchsorted(rows, starts))):
            if low < high:
                local = (rows[low:high] - starts[number]).astype(np.int32)
                whole = np.array_equal(local, np.arange(self.lengths[number]))
                part = self.parts[number]
                parts.append(part if whole else _delayed(take_rows)(part, local))
                lengths.append(len(local))
        return Partitioned(parts, lengths, self.n_columns, self.row_bytes)

    def joined(self) -> Any:
        """All rows as one delayed value."""
        return _delayed(join_rows)(*self.parts)

    def parcel(self, rows: NDArray[np.intp] | None) -> Any:
        """A delayed `Parcel` that stands in for X where only these sorted rows are read."""
        taken = self if rows is None else self.take_rows(rows)
        value = taken.joined()
        if rows is not None:
            value = _delayed(RowSubset)(rows.astype(np.int32), value, self.shape)
        return _delayed(Parcel)(value, int(len(taken) * self.row_bytes))

    def _starts(self) -> list[int]:
        return [0, *itertools.accumulate(self.lengths)]


class RowSubset:
    """Some rows of X, addressed by their positions in the whole."""

    def __init__(self, rows: NDArray[np.int32], values: Any, shape: tuple[int, int]) -> None:
        self._rows, self._values, self.shape = rows, values, shape

    def take_rows(self, rows: NDArray[np.intp] | slice) -> Any:
        wanted = np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
        found = np.searchsorted(self._rows, wanted.astype(np.int32))
        if not np.array_equal(self._rows.take(found, mode="clip"), wanted):
            raise IndexError("a job read rows of X that its plan did not name")
        return take_rows(self._values, found)


def join_rows(*parts: Any) -> Any:
    """Partitions of one kind, end to end."""
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], np.ma.MaskedArray):
        return np.ma.concatenate(parts)
    if isinstance(parts[0], pd.Index):
        return parts[0].append(list(parts[1:]))
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    if isinstance(parts[0], pd.DataFrame | pd.Series):
        return pd.concat(parts)
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else parts[0].join_rows(parts)


def _apply(function: Callable[[Any], Any], part: Any, start: int) -> Any:
    try:
        return function(part)
    except Exception as error:
        error.add_note(f"Raised by the partition of X that starts at row {start}.")
        raise


def _delayed(value: Any) -> Any:
    import dask

    return dask.delayed(value, pure=False, traverse=False)
