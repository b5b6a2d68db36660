"""Fits 10,000,000 rows from Parquet on small workers, and prints what it took as JSON.

It runs in a process of its own, so that the peak is that of a fresh client. The scheduler
lives in that process too.
"""

import json
import tempfile
import time

import dask
import dask.dataframe as dd
import pandas as pd
from sklearn.linear_model import LogisticRegression

from benchmarks.cases.bagging import curved
from benchmarks.memory import peak_bytes
from fastens import BaggingClassifier, RandomForestClassifier, use_dask
from tests.clusters import loopback_client

N_FILES, FILE_ROWS = 100, 100_000  # 1.6 GB of float64.
COLUMNS = [f"x{number}" for number in range(20)]


def table(seed):
    X, y = curved(FILE_ROWS, seed)
    return pd.DataFrame(X, columns=COLUMNS).assign(y=y)


def write(folder, number):
    table(number).to_parquet(
        f"{folder}/{number:03}.parquet", compression=None, use_dictionary=False
    )


def main():
    figures = {}
    with (
        tempfile.TemporaryDirectory() as folder,
        loopback_client(2, memory_limit="1.2GB") as client,
    ):
        client.gather(client.compute([dask.delayed(write)(folder, n) for n in range(N_FILES)]))
        rows, later = dd.read_parquet(folder), table(N_FILES)[:10_000]
        workers = set(client.nthreads())
        for name, model in {
            "forest": RandomForestClassifier(20, max_samples=50_000, random_state=0),
            "logistic": BaggingClassifier(LogisticRegression(), 20, max_samples=20_000),
        }.items():
            started = time.perf_counter()
            with use_dask(client):
                model.fit(rows[COLUMNS], rows["y"])
            figures[f"{name} seconds"] = time.perf_counter() - started
            figures[f"{name} accuracy"] = model.score(later[COLUMNS], later["y"])
        figures["workers lost"] = len(workers - set(client.nthreads()))
    figures["client MB"] = peak_bytes() / 1e6
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
