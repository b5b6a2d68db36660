"""How kernels are compiled: lazily, for one signature, without the GIL, and cached on disk.

Kernels are serial and threads supply the parallelism, because Numba's own thread pools abort
when two threads call them (workqueue) or after a fork (GNU OpenMP).
"""

import hashlib
import math
import os
import re
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core import event, types
from numpy.typing import ArrayLike, DTypeLike, NDArray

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


def kernel(*argument_types: types.Type, **options: Any) -> Callable[[Callable[..., Any]], "Kernel"]:
    """Declare a function that Python calls. For a second dtype, declare the function again."""
    return lambda function: Kernel(function, argument_types, options)


def subroutine(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Declare a function that only kernels call. It is cached as part of its callers."""
    return numba.njit(**(_OPTIONS | {"no_cpython_wrapper": True} | options))


# For arithmetic in loops that should vectorise: inlined, and free to fuse multiplies with adds.
fused = subroutine(forceinline=True, fastmath={"contract"})


class Kernel:
    """A function that is compiled, or loaded from the disk cache, when first called."""

    def __init__(self, function: Any, signature: tuple[Any, ...], options: dict[str, Any]) -> None:
        self._function = function
        self._signature = signature
        self._options = _OPTIONS | options
        self._compiled: Callable[..., Any] | None = None
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        return (self._compiled or self._compile())(*arguments)

    def _compile(self) -> Callable[..., Any]:
        with self._lock, event.install_listener("numba:compile", _NOTICE):
            if self._compiled is None:
                function = self._versioned_function()
                try:
                    dispatcher = numba.njit(cache=_caching(), **self._options)(function)
                except RuntimeError:  # Numba found no writable cache folder.
                    dispatcher = numba.njit(**self._options)(function)
                if not numba.config.DISABLE_JIT:
                    dispatcher.compile(self._signature)
                    dispatcher.disable_compile()
                self._compiled = dispatcher
            return self._compiled

    def _versioned_function(self) -> FunctionType:
        """A copy of the function whose name, and so whose cache file, is its own.

        Numba's cache ignores callees in other files and the bounds-checking switch, and
        processes that add different signatures to one file can corrupt it.
        """
        source = self._function
        identity = _source_digest(source.__module__), self._signature, numba.config.BOUNDSCHECK
        copy = FunctionType(source.__code__, source.__globals__, closure=source.__closure__)
        copy.__qualname__ += "_" + hashlib.sha256(repr(identity).encode()).hexdigest()[:10]
        return copy


def _caching() -> bool:
    return os.environ.get("FASTENS_CACHE") != "0"


@cache
def _source_digest(module: str) -> str:
    """Digest of a kernel module's source and of the kernel modules that it imports."""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    imported = re.findall(rb"^from (fastens\._kernels\.[\w.]+) import", source, re.MULTILINE)
    callees = "".join(_source_digest(name.decode()) for name in imported)
    return hashlib.sha256(source + callees.encode()).hexdigest()


class _CompilationNotice(event.Listener):
    """Tells a user at a terminal, once, why the first call is slow."""

    shown = False

    def on_start(self, _: event.Event) -> None:
        if not self.shown and sys.stderr is not None and sys.stderr.isatty():
            self.shown = True
            print("fastens: compiling kernels for this CPU (first use only)", file=sys.stderr)

    def on_end(self, _: event.Event) -> None:
        pass


_NOTICE = _CompilationNotice()
