"""Peak resident memory of one call, which also counts what compiled peers allocate."""

import ctypes
import gc
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


def with_peak_bytes(call: Callable[[], Any]) -> tuple[Any, int | None]:
    """The call's result and how far it raised resident memory. Only Linux can reset the peak."""
    if sys.platform != "linux":
        return call(), None
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # Otherwise the call reuses freed pages unseen.
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_bytes()
    result = call()
    return result, peak_bytes() - before


def peak_bytes() -> int:
    """Of this process alone: `getrusage` starts from the size of its parent."""
    return 1024 * int(re.findall(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())[0])
