"""By default, a run takes only as many threads as memory has room for."""

import threading

import numpy as np
import psutil
import pytest

from fastens._data.dataset import Dataset
from fastens._engine.footprint import thread_bytes
from fastens._engine.runner import run
from fastens._threads import memory
from fastens.resampling.bags import BagPlan
from fastens.resampling.plan import Draw
from tests.engine.nesting import Crowd, nest

# A gigabyte that takes no memory.
LARGE = Dataset(np.broadcast_to(0.0, (1_000_000, 125)))


@pytest.fixture(autouse=True)
def many_cores_and_little_memory(monkeypatch):
    monkeypatch.setattr("fastens._threads.pool._cores", lambda: 64)
    monkeypatch.setattr("fastens._threads.crew.free_bytes", lambda: 20 * 10**9)


@pytest.mark.parametrize("sizes", [[64], [8, 8]], ids=str)
def test_threads_are_added_only_while_their_copies_of_the_rows_fit(sizes):
    crowd = Crowd()
    nest(crowd, sizes, data=LARGE)
    assert crowd.most <= 3


def test_small_bags_of_large_data_and_a_chosen_n_jobs_get_their_threads():
    everyone = threading.Barrier(32, timeout=30)
    bags = BagPlan(range(32), 0, len(LARGE), 100)
    assert len(set(run(lambda *_: everyone.wait(), LARGE, bags))) == 32
    assert len(set(run(lambda *_: everyone.wait(), LARGE, range(32), n_jobs=32))) == 32


def test_the_estimate_follows_the_largest_of_growing_windows():
    windows = [Draw(np.arange(n)) for n in (10, 500_000)]
    assert 2e9 < thread_bytes(LARGE.X, windows) < 2.2e9


def test_a_task_that_runs_out_of_memory_beside_others_is_run_again():
    crowd = Crowd()

    def needs_all_the_memory(data, path):
        if crowd.now:
            raise MemoryError
        return crowd(data, path)

    assert (
        np.ravel(nest(needs_all_the_memory, [4, 5])).tolist()
        == np.ravel(list(np.ndindex(4, 5))).tolist()
    )


def test_a_task_that_runs_out_of_memory_alone_raises():
    with pytest.raises(MemoryError, match="member 3 of 8"):
        nest(lambda _, path: path == (3,) and np.empty(2**60, np.uint8), [8])


@pytest.mark.skipif(not psutil.LINUX, reason="control groups are Linux's")
@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/memory.limit_in_bytes")],
)
def test_a_containers_limit_counts(tmp_path, monkeypatch, line, file):
    for name, text in {"own": line, "job/step/memory.max": "max", file: "1"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    assert memory.free_bytes() > 0
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    assert memory.free_bytes() == 0
