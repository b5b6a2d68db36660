import subprocess
import sys

import pytest

pytestmark = pytest.mark.thorough

FIT = """
import sys
import fastens
from sklearn.linear_model import Ridge
fastens.BaggingRegressor(Ridge(), 2, bootstrap=False).fit([[0], [1]], [0, 1]).predict([[2]])
print(sorted({"dask", "distributed", "matplotlib"} & set(sys.modules)))
print(fastens.plots.__name__, fastens.datasets.__name__)
"""


def test_dask_and_matplotlib_load_only_when_used():
    printed = subprocess.check_output([sys.executable, "-c", FIT], text=True)
    assert printed.splitlines() == ["[]", "fastens.plots fastens.datasets"]


NAMES = """
import sys
import fastens
print(sorted({"numba", "pandas", "sklearn"} & set(sys.modules)))
print(set(fastens.__all__) <= set(dir(fastens)), hasattr(fastens, "Forest"))
print([name for name in fastens.__all__ if getattr(fastens, name).__name__ != name])
"""


def test_public_names_are_listed_at_once_and_load_when_used():
    printed = subprocess.check_output([sys.executable, "-c", NAMES], text=True)
    assert printed.splitlines() == ["[]", "True False", "[]"]
