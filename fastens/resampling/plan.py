"""What one fit of a plan trains on. Bags, folds and rolling windows are all sequences of draws."""

from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

Item_co = TypeVar("Item_co", covariant=True)


class Plan(Protocol[Item_co]):
    """A sequence whose item i depends on i alone, so that any worker can produce it."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Item_co: ...


@dataclass(frozen=True, slots=True)
class Draw:
    """The rows, weights and features of one fit, all by position."""

    rows: NDArray[np.intp]
    counts: NDArray[Any] | None = None  # How often each row was drawn; None is once.
    weights: NDArray[np.float64] | None = None  # Of each row, its count included.
    features: NDArray[np.intp] | None = None  # None is all.
    held_out: NDArray[np.intp] | None = None
    seed: int | None = None  # None keeps the estimator's own random_state.

    def fit_weights(self, row_weights: NDArray[np.float64] | None) -> NDArray[np.float64] | None:
        """The draw's own weights, else its counts, else its rows' share of `row_weights`."""
        if self.weights is not None:
            return self.weights
        if self.counts is not None:
            return self.counts.astype(np.float64)
        return None if row_weights is None else row_weights[self.rows]

    def repeated_rows(self) -> NDArray[np.intp]:
        """Each row as often as it was drawn."""
        return self.rows if self.counts is None else np.repeat(self.rows, self.counts)
