"""What a new process waits for before its first fit."""

import subprocess
import sys
import timeit
from functools import partial
from pathlib import Path

from benchmarks.case import Gauge


def import_ratio(ours, theirs):
    """The best of three new processes for each statement, Python's own start included."""

    def seconds(statement):
        command, root = [sys.executable, "-c", statement], Path(__file__).parents[2]
        return min(
            timeit.repeat(partial(subprocess.check_call, command, cwd=root), number=1, repeat=3)
        )

    return seconds(ours) / seconds(theirs)


CASES = [
    Gauge(
        "import-package",
        "`import fastens` against `import sklearn.ensemble`: time. Names load on first use",
        partial(import_ratio, "import fastens", "import sklearn.ensemble"),
        "x",
        at_most=1.2,
    ),
    Gauge(
        "import-forest",
        "Importing pandas and `RandomForestClassifier`, against the same with scikit-learn's: time",
        partial(
            import_ratio,
            "import pandas; from fastens import RandomForestClassifier",
            "import pandas; from sklearn.ensemble import RandomForestClassifier",
        ),
        "x",
    ),
]
