"""Workers die here, so these tests have clusters of their own."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import dask
import dask.array as da
import pytest
from distributed import Client, get_worker
from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge

from fastens import BaggingRegressor, RandomForestClassifier, use_dask
from fastens._data.dataset import Dataset
from fastens._engine.cluster.tasks import Tasks
from fastens._engine.runner import run
from tests.clusters import loopback_client, wait_until
from tests.samples import fixed_spans, planted
from tests.toy_learners import Troubled

pytestmark = pytest.mark.slow

X, y = planted()


@pytest.fixture(scope="module")
def client():
    with loopback_client(2) as client:
        yield client


def die_once(marker):
    """End this process if it is a worker and none has left the marker."""
    try:
        get_worker()
        Path(marker).touch(exist_ok=False)
    except (ValueError, FileExistsError):
        return
    os._exit(1)


def fatal_ridge(stage, marker):
    def die_once_here(now):
        if now == stage:
            die_once(marker)

    class Fatal(Ridge):
        def __setstate__(self, state):
            die_once_here("shipping")
            super().__setstate__(state)

        def fit(self, X, y, sample_weight=None):
            die_once_here("fitting")
            return super().fit(X, y, sample_weight)

        def predict(self, X):
            die_once_here("scoring")
            return super().predict(X)

    return Fatal()


def outputs(learner, features=X, n_members=20):
    model = BaggingRegressor(learner, n_members, max_samples=None, oob_score=True, random_state=0)
    model.fit(features, y, spans=fixed_spans(len(y), 3))
    return model.predict(X), model.oob_prediction_


@pytest.mark.parametrize("stage", ["shipping", "fitting", "scoring"])
def test_a_worker_dies(client, tmp_path, stage):
    learner = fatal_ridge(stage, tmp_path / "died")
    with use_dask(client):
        remote = outputs(learner)
    assert (tmp_path / "died").exists()
    assert_array_equal(remote, outputs(learner))


def test_a_worker_dies_reading_a_partition(client, tmp_path):
    def read(block, block_id):
        if block_id[0] == 2:
            die_once(tmp_path / "died")
        return block

    with use_dask(client):
        remote = outputs(Ridge(), da.from_array(X, (100, 5)).map_blocks(read, meta=X[:0]))
    assert (tmp_path / "died").exists()
    assert_array_equal(remote, outputs(Ridge()))


def test_a_worker_dies_holding_results_that_are_being_gathered(client, monkeypatch):
    client.wait_for_workers(2, timeout=60)
    processes, killed, fetch = client.run(os.getpid), [], Tasks._fetch

    async def kill_the_holder_first(self, future):
        if not killed and "run_batch" in future.key:
            killed.append(future.key)
            await future
            [holder] = (await client.who_has([future]))[future.key]
            os.kill(processes[holder], signal.SIGKILL)
        await fetch(self, future)

    monkeypatch.setattr(Tasks, "_fetch", kill_the_holder_first)
    with use_dask(client):
        remote = outputs(Ridge())
    assert killed
    assert_array_equal(remote, outputs(Ridge()))


def test_all_workers_are_replaced_and_finished_members_are_kept(client, tmp_path):
    client.wait_for_workers(2, timeout=60)
    first_workers = set(client.run(os.getpid).values())

    def kill_all_halfway():
        wait_until(lambda: len(list(tmp_path.iterdir())) >= 60)
        for process in first_workers:
            os.kill(process, signal.SIGKILL)

    threading.Thread(target=kill_all_halfway).start()
    with use_dask(client):
        remote = outputs(Troubled(seconds=0.05, folder=str(tmp_path)), n_members=100)
    fitted_by = [int(path.name.split("-")[0]) for path in tmp_path.iterdir()]
    assert set(fitted_by) > first_workers
    assert len(fitted_by) < 140
    assert_array_equal(remote, outputs(Troubled(), n_members=100))


@pytest.mark.parametrize("victim", ["lender", "borrowed"])
def test_a_worker_dies_during_a_nested_run(client, tmp_path, victim):
    def fold(*_):
        home = os.getpid()

        def member(data, index):
            time.sleep(0.1)
            if index > 10 and (os.getpid() == home) == (victim == "lender"):
                die_once(tmp_path / "died")
            return data.X[index]

        return run(member, Dataset(y), range(40))

    client.wait_for_workers(2, timeout=60)
    with use_dask(client):
        [remote] = run(fold, Dataset(None), [0])
    assert (tmp_path / "died").exists()
    assert_array_equal(remote, y[:40])
    wait_until(lambda: not client.cluster.scheduler.tasks)


def test_a_member_that_keeps_killing_workers_is_named():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        loopback_client(1) as client,
        use_dask(client),
        pytest.raises(RuntimeError, match="2 workers died during member 0"),
    ):
        BaggingRegressor(Troubled("crash"), 1).fit(X, y)


def test_a_worker_without_fastens_is_named():
    def hide_fastens():
        sys.modules["fastens"] = None

    with loopback_client(1) as client, use_dask(client):
        client.run(hide_fastens)
        with pytest.raises(RuntimeError, match="no usable copy"):
            outputs(Ridge())


def test_command_line_workers_start_together_on_an_empty_cache(tmp_path):
    contact, cache = tmp_path / "scheduler.json", tmp_path / "cache"
    loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    forest = RandomForestClassifier(8, random_state=0)
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *loopback]
            process = subprocess.Popen(command, env=os.environ | {"NUMBA_CACHE_DIR": str(cache)})
            stack.enter_context(process)
            stack.callback(process.terminate)

        start("scheduler", "--port", "0", "--scheduler-file", str(contact))
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        for _ in range(2):
            start("worker", address, "--nthreads", "1", "--no-nanny")
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        with use_dask(address):
            remote = forest.fit(X, y).predict_proba(X)
    assert list(cache.rglob("*.nbc"))
    assert_array_equal(remote, forest.fit(X, y).predict_proba(X))
