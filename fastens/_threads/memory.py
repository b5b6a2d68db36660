"""How much more memory this process may use."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


def free_bytes() -> int:
    """The least that the machine, a container or batch job, and `ulimit -v` leave."""
    free = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        # A control group's own count includes cached files, which it would give up.
        free += [limit - used.rss for limit in _cgroup_limits()]
        address_space, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_space != psutil.RLIM_INFINITY:
            free.append(address_space - used.vms)
    return max(0, int(min(free)))


def _cgroup_limits() -> Iterator[int]:
    """The limits of this process's control group and of those above it, in either version."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            own = Path(group.lstrip("/"))
            for folder in own, *own.parents:
                with suppress(OSError, ValueError):  # It is hidden from us, or it says "max".
                    yield int((CGROUPS / controllers / folder / name).read_text())
