import subprocess
import sys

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
