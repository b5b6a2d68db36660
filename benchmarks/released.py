"""Times a benchmark's call under release 0.1 and under today's code, each in its own process."""

import os
import subprocess
import sys
import tarfile
from functools import cache
from io import BytesIO
from pathlib import Path

COMMIT = "aae617a"
ROOT = Path(__file__).parents[1]


@cache
def released_folder():
    """The release's package, from this clone's history. It is kept, with its compiled kernels."""
    folder = ROOT / ".benchmarks" / COMMIT
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", COMMIT, "fastens"], cwd=ROOT)
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


def speedup(module, *arguments):
    """The release's seconds over today's. `python -m module *arguments` must print them."""

    def seconds(package_folder):
        paths = os.pathsep.join(map(str, [package_folder, ROOT]))
        command = [sys.executable, "-P", "-m", module, *arguments]
        return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": paths}))

    return seconds(released_folder()) / seconds(ROOT)
