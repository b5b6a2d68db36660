"""How kernels are compiled: lazily, for one signature, without the GIL, and cached on disk.

Kernels are serial and threads supply the parallelism, because Numba's own thread pools abort
when two threads call them (workqueue) or after a fork (GNU OpenMP).
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import types
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fastens._kernels.compiler import Kernel as Kernel

CACHE_LINE = 64  # Bytes.

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def reads(dtype: types.Type, ndim: int = 1, layout: str = "C") -> types.Array:
    """Type of an array that a kernel only reads. Writable arrays match it too."""
    return types.Array(dtype, ndim, layout, readonly=True)


def writes(dtype: types.Type, ndim: int = 1, layout: str = "C") -> types.Array:
    """Type of an array that a kernel writes to."""
    return types.Array(dtype, ndim, layout)


def kernel_array(values: ArrayLike, dtype: DTypeLike) -> NDArray[Any]:
    """`values` as a C-ordered, aligned array. Numba does not notice misalignment itself."""
    array = np.asarray(values, dtype=dtype, order="C")
    return array if array.flags.aligned else array.copy()


def on_cache_lines(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An empty array that starts a cache line, so that no vector load straddles two."""
    padded = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, padded, -padded.ctypes.data % CACHE_LINE)


def kernel(*argument_types: types.Type, **options: Any) -> Callable[[Callable[..., Any]], Kernel]:
    """Declare a function that Python calls. For a second dtype, declare the function again."""
    return lambda function: Kernel(function, argument_types, _OPTIONS | options)


def subroutine(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Declare a function that only kernels call. It is cached as part of its callers."""
    return numba.njit(**(_OPTIONS | {"no_cpython_wrapper": True} | options))


# For arithmetic in loops that should vectorise: inlined, and free to fuse multiplies with adds.
fused = subroutine(forceinline=True, fastmath={"contract"})
