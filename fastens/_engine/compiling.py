"""Compiles several kernels side by side, in processes, since Numba does one at a time in each."""

import os
import pkgutil
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from importlib import import_module
from types import FunctionType

from fastens import _kernels
from fastens._kernels.compiler import DECLARED, Kernel, announce_compiling
from fastens._threads.forks import lock_that_forks_wait_for
from fastens._threads.memory import free_bytes
from fastens._threads.pool import thread_limit

MOST_PROCESSES = 8  # With more, all would wait for the largest kernel.
PROCESS_BYTES = 2**29

_lock = lock_that_forks_wait_for()
_seen: set[Kernel] = set()
_expected: set[Kernel] = set()


def expect_kernels(kernels: Iterable[Kernel]) -> None:
    """Have the next `compile_together` include these, which another part of the call needs."""
    _expected.update(set(kernels) - _seen)


def compile_together(kernels: Iterable[Kernel], n_jobs: int | None = None) -> None:
    """Put the kernels that a call is about to need in the cache, using up to `n_jobs` cores.

    This only saves time. A kernel that is left out, or fails here, compiles when first called.
    """
    kernels = _expected.union(kernels)
    if kernels <= _seen:
        return
    with _lock:
        missing = [kernel for kernel in kernels - _seen if not kernel.load()]
        n_processes = min(thread_limit(n_jobs), len(missing), MOST_PROCESSES)
        # In a frozen application, `sys.executable` is the application and not Python.
        if n_processes > 1 and missing[0].is_cacheable() and not hasattr(sys, "frozen"):
            waiting = deque(sorted(missing, key=lambda kernel: -_code_size(kernel.function)))
            _compile(waiting, min(n_processes - 1, free_bytes() // PROCESS_BYTES))
        _seen.update(kernels)


def all_kernels() -> list[Kernel]:
    """Every kernel that fastens declares."""
    for module in pkgutil.walk_packages(_kernels.__path__, f"{_kernels.__name__}."):
        import_module(module.name)
    return [k for k in DECLARED if k.function.__module__.startswith(_kernels.__name__)]


def _compile(waiting: deque[Kernel], n_helpers: int) -> None:
    """This process and its helpers each take the next kernel whenever they are free."""
    announce_compiling()
    with ExitStack() as stack:
        feeders = []
        for _ in range(n_helpers):
            with suppress(OSError, RuntimeError):  # The system refuses a process or a thread.
                helper = _start_helper()
                stack.callback(helper.wait)
                stack.callback(helper.kill)
                feeder = threading.Thread(target=_feed, args=(helper, waiting), daemon=True)
                feeder.start()
                feeders.append(feeder)
        for kernel in _taken_from(waiting):
            kernel.compile()
        for feeder in feeders:
            feeder.join()


def _start_helper() -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "fastens._kernels.compile_on_request"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )


def _feed(helper: subprocess.Popen[str], waiting: deque[Kernel]) -> None:
    assert helper.stdin is not None and helper.stdout is not None
    kernels = _taken_from(waiting)
    with suppress(OSError), helper.stdin, helper.stdout:
        while helper.stdout.readline() and (kernel := next(kernels, None)):
            print(kernel.function.__module__, kernel.name, file=helper.stdin, flush=True)


def _taken_from(waiting: deque[Kernel]) -> Iterator[Kernel]:
    with suppress(IndexError):
        while True:
            yield waiting.popleft()


def _code_size(kernel: FunctionType) -> int:
    """The bytecode of a kernel and of all that it calls, which ranks its time to compile."""
    found, unread = {kernel}, [kernel]
    while unread:
        caller = unread.pop()
        for name in caller.__code__.co_names:
            callee = getattr(caller.__globals__.get(name), "py_func", None)
            if callee is not None and callee not in found:
                found.add(callee)
                unread.append(callee)
    return sum(len(function.__code__.co_code) for function in found)
