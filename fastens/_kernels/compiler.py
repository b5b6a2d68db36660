"""Turns a declared kernel into machine code, by way of Numba's disk cache where that works."""

import copy
import gc
import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core import event, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.errors import NumbaError

# Every kernel of the modules that have been imported so far.
DECLARED: list["Kernel"] = []

if sys.platform != "win32":
    # A child would inherit a half-finished compilation and its lock, so a fork waits for the end.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class Kernel:
    """A function that is compiled, or loaded from the disk cache, when first called."""

    def __init__(
        self, function: Any, signature: tuple[types.Type, ...], options: dict[str, Any]
    ) -> None:
        self.function: FunctionType = function
        self._signature = signature
        self._options = options
        self._compiled: Callable[..., Any] | None = None
        DECLARED.append(self)

    def __call__(self, *arguments: Any) -> Any:
        return (self._compiled or self.compile())(*arguments)

    @property
    def name(self) -> str:
        """The name of its cache files, which changes whenever its machine code would.

        Numba's cache ignores callees in other files and the bounds-checking switch, and
        processes that add different signatures to one file can corrupt it.
        """
        source = _source_digest(self.function.__module__)
        identity = repr((source, self._signature, numba.config.BOUNDSCHECK))
        return f"{self.function.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:10]}"

    def compile(self) -> Callable[..., Any]:
        """The machine code, from the cache or else compiled now."""
        return self._obtain(_Notice())

    def load(self) -> bool:
        """Whether the machine code is ready, after a look in the cache. This never compiles."""
        if self._compiled is None:
            with suppress(_NotCached):
                self._obtain(_Refusal())
        return self._compiled is not None

    def is_saved(self) -> bool:
        """Whether a new process would find the machine code in the cache."""
        twin = copy.copy(self)
        twin._compiled = None
        return twin.load()

    def is_cacheable(self) -> bool:
        """Whether the cache is switched on and has a writable folder."""
        return self._caching_dispatcher() is not None

    def _obtain(self, on_compiling: event.Listener) -> Callable[..., Any]:
        with (
            global_compiler_lock,
            _collector_paused(),
            event.install_listener("numba:compile", on_compiling),
        ):
            if self._compiled is None and numba.config.DISABLE_JIT:
                self._compiled = self.function
            if self._compiled is None:
                dispatcher = self._caching_dispatcher()
                if dispatcher is None or not _compile_with_cache(dispatcher, self._signature):
                    dispatcher = self._dispatcher(cache=False)
                    dispatcher.compile(self._signature)
                dispatcher.disable_compile()
                self._compiled = dispatcher
            return self._compiled

    def _caching_dispatcher(self) -> Dispatcher | None:
        if os.environ.get("FASTENS_CACHE") == "0":
            return None
        try:
            return self._dispatcher(cache=True)
        except RuntimeError:  # Numba found no writable cache folder.
            return None

    def _dispatcher(self, cache: bool) -> Dispatcher:
        source = self.function
        renamed = FunctionType(source.__code__, source.__globals__, closure=source.__closure__)
        renamed.__qualname__ = self.name
        return numba.njit(cache=cache, **self._options)(renamed)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Numba makes so many objects that Python's garbage collector would add a tenth to its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _compile_with_cache(dispatcher: Dispatcher, signature: tuple[types.Type, ...]) -> bool:
    """Whether the dispatcher got its code. A damaged cache entry is replaced if it can be."""
    for _ in range(2):
        try:
            dispatcher.compile(signature)
        except (NumbaError, _NotCached):
            raise
        except Exception:  # Unpickling a damaged file can raise almost anything.
            if not dispatcher.signatures:
                with suppress(OSError):
                    dispatcher.recompile()  # With nothing compiled, this only empties the entry.
        # Code that could not be saved, as on a full disk, is still good.
        if dispatcher.signatures:
            return True
    return False


@cache
def _source_digest(module: str) -> str:
    """Digest of a kernel module's source and of the kernel modules that it imports."""
    if module == __name__:  # Nothing in this file ends up in machine code.
        return ""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    imported = re.findall(rb"^from (fastens\._kernels\.[\w.]+) import", source, re.MULTILINE)
    callees = "".join(_source_digest(name.decode()) for name in imported)
    return hashlib.sha256(source + callees.encode()).hexdigest()


@cache
def announce_compiling() -> None:
    """Tell a user at a terminal, once, why the first call is slow."""
    if sys.stderr is not None and sys.stderr.isatty():
        print("fastens: compiling kernels for this CPU (first use only)", file=sys.stderr)


class _Notice(event.Listener):
    """Numba calls `on_start` when it begins to compile, which it does after a cache miss."""

    def on_start(self, _: event.Event) -> None:
        announce_compiling()

    def on_end(self, _: event.Event) -> None:
        pass


class _NotCached(Exception):
    pass


class _Refusal(_Notice):
    def on_start(self, _: event.Event) -> None:
        raise _NotCached
