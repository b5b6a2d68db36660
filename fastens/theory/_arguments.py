"""Checks and broadcasts the arguments of the formulas, which may be scalars or arrays."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastens._checks.limits import MAX_TABLE_CELLS, MAX_VOTERS
from fastens._kernels.jit import kernel_array

Floats = NDArray[np.float64]
_PLAIN_NUMBERS = frozenset({int, float, np.int64, np.float64})
_CHUNK = 2**15  # Hides the cost of a kernel call, and stays in a core's cache.


class Domain(NamedTuple):
    """The values that an argument may take, both ends included."""

    low: float
    high: float
    whole: bool
    description: str

    def check(self, name: str, values: Any) -> Any:
        """`values` as a float, or as a float64 or int64 array that may be the caller's own."""
        low, high, whole, description = self
        if type(values) in _PLAIN_NUMBERS and low <= values <= high and not (whole and values % 1):
            return float(values)
        numbers = as_numbers(name, values)
        rule = f"{name} must be {description}"
        if numbers.size and not low <= numbers.min() <= numbers.max() <= high:
            refuse(~((numbers >= low) & (numbers <= high)), rule, **{name: numbers})
        if whole and numbers.dtype != np.int64:
            refuse(numbers != np.floor(numbers), rule, **{name: numbers})
        return numbers if numbers.ndim else float(numbers)

    def check_one(self, name: str, value: Any) -> float:
        """`value` as a float."""
        number = self.check(name, value)
        if np.ndim(number):
            raise ValueError(f"{name} must be a single number, got shape {number.shape}")
        return number

    def check_axis(self, name: str, values: Any) -> Floats:
        """`values` as one axis of a grid, ready for a kernel."""
        numbers = np.atleast_1d(self.check(name, values))
        if numbers.ndim != 1:
            raise ValueError(f"{name} must be one-dimensional, got shape {numbers.shape}")
        return kernel_array(numbers, np.float64)


SIZE = Domain(1, MAX_VOTERS, True, f"a positive whole number, at most {MAX_VOTERS:,}")
CLASSES = Domain(2, MAX_VOTERS, True, f"a whole number of at least 2 and at most {MAX_VOTERS:,}")
PROBABILITY = Domain(0, 1, False, "a probability in [0, 1]")
THRESHOLD = Domain(-1e308, 1e308, False, "a finite number")
CORRELATION = Domain(-1, 1, False, "a correlation in [-1/(N-1), 1]")
DEVIATION = Domain(0, 1e150, False, "a standard deviation in [0, 1e150]")


def as_numbers(name: str, values: Any) -> NDArray[Any]:
    """Like `as_floats`, but an int64 array is not copied."""
    integers = type(values) is np.ndarray and values.dtype == np.int64
    return values if integers else as_floats(name, values)


def as_floats(name: str, values: Any) -> Floats:
    """`values` as a float64 array. Text, dates and complex numbers are refused, not converted."""
    if isinstance(values, range):
        check_cells(name, (max(0, (values.stop - values.start) // values.step),))
    try:
        array = np.ma.filled(values.astype(float), np.nan) if np.ma.isMA(values) else values
        array = np.asarray(array)
        if array.dtype.kind in "biufO":
            return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a number or an array of numbers: {error}") from error
    raise TypeError(f"{name} must hold real numbers, got dtype {array.dtype}")


def refuse(bad: Any, rule: str, **arguments: Any) -> None:
    """Raise a ValueError that gives the rule and the first values that break it."""
    if np.any(bad):
        index = tuple(int(i) for i in np.unravel_index(np.argmax(bad), np.shape(bad)))
        got = ", ".join(
            f"{name}={np.broadcast_to(values, np.shape(bad))[index]:.16g}"
            for name, values in arguments.items()
        )
        raise ValueError(f"{rule}; got {got}" + (f" at position {list(index)}" if index else ""))


def check_cells(name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """`shape`, unless a float64 array of that shape is too large to allocate."""
    cells = math.prod(shape)
    if cells > MAX_TABLE_CELLS:
        raise ValueError(
            f"{name} is too large: shape {shape} needs {cells * 8 / 2**30:,.1f} GiB of memory, and "
            f"the limit is {MAX_TABLE_CELLS:,} cells; compute it in parts"
        )
    return shape


def result_shape(**arguments: Any) -> tuple[int, ...]:
    """The shape that checked arguments broadcast to. Call it before combining any of them."""
    if all(type(values) is float for values in arguments.values()):
        return ()
    shapes = {name: np.shape(values) for name, values in arguments.items()}
    try:
        shape = np.broadcast_shapes(*shapes.values())
    except ValueError as error:
        raise ValueError(f"shapes do not broadcast together: {shapes}") from error
    return check_cells("the result", shape)


def elementwise(fill: Callable[..., None], shape: tuple[int, ...], *arguments: Any) -> Any:
    """Call `fill(*arguments, out)` on contiguous float64 chunks, like a ufunc's inner loop."""
    out = np.empty(shape)
    access: Any = [["readonly", "contig", "aligned"]] * len(arguments) + [["writeonly", "contig"]]
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    dtypes = [np.float64] * len(access)
    with np.nditer([*arguments, out], flags, access, dtypes, buffersize=_CHUNK) as chunks:
        for chunk in chunks:
            fill(*chunk)
    return out[()]
