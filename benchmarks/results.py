"""Keeps the latest result of each case in `results.json`."""

import json
import platform
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from benchmarks.case import OURS

PATH = Path(__file__).with_name("results.json")
VECTOR_FLAGS = {"avx512f": "AVX-512", "avx2": "AVX2"}


def read() -> dict[str, Any]:
    return json.loads(PATH.read_text()) if PATH.exists() else {"machine": {}, "cases": {}}


def write(measured: dict[str, Any], machine: dict[str, Any], known_ids: list[str]) -> None:
    """Replace the measured cases and drop those that no longer exist."""
    merged = read()["cases"] | measured
    kept = {name: merged[name] for name in known_ids if name in merged}
    PATH.write_text(json.dumps({"machine": machine, "cases": kept}, indent=1) + "\n")


def describe_machine(cpu: dict[str, Any]) -> dict[str, Any]:
    packages = [OURS, "numba", "numpy", "scipy", "scikit-learn", "pandas", "distributed"]
    # Virtual machines of several generations share one brand, and the kernels use these.
    vectors = [name for flag, name in VECTOR_FLAGS.items() if flag in cpu.get("flags", ())]
    return {
        "cpu": " with ".join([cpu["brand_raw"], *vectors[:1]]),
        "cores": cpu["count"],
        "python": platform.python_version(),
        "versions": {name: version_of(name) for name in packages},
    }


def version_of(package: str) -> str | None:
    """The version of an installed distribution, or None for a peer that is not one."""
    for name in package, f"{package}-cpu":
        try:
            return version(name)
        except PackageNotFoundError:
            continue
    return None


def fastest_peer(entries: dict[str, Any]) -> str | None:
    timed = [name for name, entry in entries.items() if name != OURS and "seconds" in entry]
    return min(timed, key=lambda name: entries[name]["seconds"], default=None)


def ratio(entries: dict[str, Any]) -> float | None:
    """How many times as fast as the fastest peer fastens was."""
    peer = fastest_peer(entries)
    if peer is None or OURS not in entries:
        return None
    return entries[peer]["seconds"] / entries[OURS]["seconds"]
