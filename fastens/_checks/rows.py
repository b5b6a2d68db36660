"""Checks of arguments that hold one value a row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._kernels.jit import kernel_array


def refuse_rows(name: str, bad: NDArray[np.bool_], cause: str, values: Any = None) -> None:
    """Raise a ValueError for the first row marked in `bad`, such as "y is missing at row 3"."""
    if bad.any():
        row = int(np.argmax(bad))
        shown = "" if values is None else f" ({values[row]})"
        raise ValueError(f"{name} {cause} at row {row}{shown}")


def refuse_cells(estimator: Any, bad: Any, cause: str) -> None:
    """Raise a ValueError for the first marked cell of X, by the estimator's name for its column."""
    rows, columns = bad.nonzero()
    if len(rows):
        names = getattr(estimator, "feature_names_in_", None)
        column = columns[0] if names is None else repr(names[columns[0]])
        raise ValueError(f"X {cause} at row {rows[0]}, column {column}")


def check_length(name: str, length: int, n_rows: int, other: str = "X") -> None:
    """Raise unless the argument `name` has as many rows as `other`."""
    if length != n_rows:
        raise ValueError(f"lengths differ: {name} has {length:,} rows but {other} has {n_rows:,}")


def check_numbers(name: str, values: Any, n_rows: int) -> NDArray[np.float64]:
    """One finite float a row, ready for a kernel. It may be the caller's own array."""
    if np.ma.is_masked(values):
        refuse_rows(name, np.ma.getmaskarray(values).ravel(), "is masked")
    try:
        if np.asarray(values).dtype.kind in "mM":  # NumPy would turn them into counts of ticks.
            raise TypeError("it holds times")
        numbers = kernel_array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold numbers: {error}") from error
    if numbers.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, got shape {numbers.shape}")
    check_length(name, len(numbers), n_rows)
    refuse_rows(name, ~np.isfinite(numbers), "is NaN or infinite", numbers)
    return numbers


def check_weights(
    weights: Any, n_rows: int, name: str = "sample_weight"
) -> NDArray[np.float64] | None:
    """Finite, non-negative weights that are not all zero. None stays None."""
    if weights is None:
        return None
    if np.isscalar(weights):
        weights = np.full(n_rows, weights)
    numbers = check_numbers(name, weights, n_rows)
    refuse_rows(name, numbers < 0, "is negative", numbers)
    if not numbers.any():
        raise ValueError(f"{name} is zero for every row; at least one weight must be above zero")
    return numbers
