"""Runs inside runs share all the threads, on this machine and on a cluster."""

import threading
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastens import BaggingRegressor, StackingRegressor, cross_val_predict, use_dask
from fastens._data.dataset import Dataset
from fastens._engine.cluster.loans import Demand, share_out
from fastens._engine.cluster.pending import Pending
from fastens._engine.runner import run
from fastens._threads.pool import thread_budget
from tests.clusters import loopback_client, wait_until
from tests.engine.nesting import NOTHING, Crowd, nest
from tests.samples import fixed_spans, planted
from tests.toy_learners import Troubled


@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), st.integers(1, 7))
def test_nested_runs_keep_their_order_and_never_exceed_n_jobs(sizes, n_jobs):
    crowd = Crowd()
    paths = np.reshape(nest(crowd, sizes, n_jobs), (-1, len(sizes)))
    assert list(map(tuple, paths)) == list(np.ndindex(*sizes))
    assert crowd.most <= n_jobs


def test_threads_that_one_task_no_longer_needs_go_to_another():
    all_eight = threading.Barrier(8, timeout=30)

    def leaf(_, path):
        return all_eight.wait() if path[0] == 2 else None

    assert sorted(nest(leaf, [5, 8], n_jobs=8)[2]) == list(range(8))


def test_an_inner_n_jobs_bounds_all_that_is_nested_in_it():
    crowd = Crowd()

    def two_threads(*_):
        return run(lambda *_: nest(crowd, [6], 8), NOTHING, range(3), n_jobs=2)

    run(two_threads, NOTHING, [0], n_jobs=8)
    assert crowd.most <= 2


@given(
    st.lists(st.sampled_from("abc"), max_size=12),
    st.lists(st.integers(0, 6), min_size=1, max_size=4),
)
def test_spare_threads_are_lent_once_each_evenly_and_stay_put(spare, wanted):
    spare, demands = Counter(spare), {str(i): Demand(n) for i, n in enumerate(wanted)}
    loans = share_out(spare, demands, {"0": ["a", "gone"]})
    lent = Counter(thread for threads in loans.values() for thread in threads)
    assert lent <= spare and lent.total() == min(spare.total(), sum(wanted))
    sizes = {name: len(loans.get(name, [])) for name in demands}
    for name, size in sizes.items():
        assert (
            size == demands[name].threads or demands[name].threads > size >= max(sizes.values()) - 1
        )
    again = share_out(spare, demands, loans)
    assert {k: sorted(v) for k, v in again.items()} == {k: sorted(v) for k, v in loans.items()}


@pytest.mark.parametrize(("n_threads", "size"), [(2, 4), (1000, 40), (10_000, 5)])
def test_batches_lengthen_with_the_cluster_but_leave_work_for_every_thread(n_threads, size):
    pending = Pending(100_000)
    assert pending.batch_size(n_threads) == 1
    pending.record(2, 0.5)
    assert pending.batch_size(n_threads) == size


@pytest.fixture(scope="module")
def eight_threads():
    with loopback_client(2, threads_per_worker=4) as client:
        yield client


def meeting(folder, n_leaves):
    """A leaf that ends only once this many have started."""

    def meet(data, path):
        Path(folder, str(path)).touch()
        wait_until(lambda: len(list(Path(folder).iterdir())) >= n_leaves, 30)
        return data.X[path[-1]]

    return meet


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [[1, 8], [2, 4], [2, 2, 2], [1, 2, 1, 4]], ids=str)
def test_nested_runs_fill_a_cluster_and_leave_nothing(eight_threads, tmp_path, sizes):
    with use_dask(eight_threads):
        results = nest(meeting(tmp_path, 8), sizes, data=Dataset(10 * np.arange(8)))
    assert np.ravel(results).tolist() == [10 * path[-1] for path in np.ndindex(*sizes)]
    scheduler = eight_threads.cluster.scheduler
    wait_until(
        lambda: not scheduler.tasks and set(scheduler.task_metadata) <= {"cluster-manager-info"}
    )


@pytest.mark.slow
def test_a_cross_validated_stack_of_bags_equals_the_local_one(eight_threads, tmp_path):
    X, y = planted(200)

    def predictions(learner):
        bag = BaggingRegressor(learner, 12, max_samples=None, oob_score=True, random_state=0)
        stack = StackingRegressor([("bag", bag)], cv=2)
        return cross_val_predict(stack, X, y, cv=2, spans=fixed_spans(200, 3))

    with use_dask(eight_threads):
        remote = predictions(Troubled(seconds=0.1, folder=str(tmp_path)))
    assert len(list(tmp_path.iterdir())) == 2 * (2 + 1) * 12  # No member was fitted twice.
    assert_array_equal(remote, predictions(Troubled()))


def napping(then):
    def leaf(_, path):
        time.sleep(0.1)
        return then(path)

    return leaf


@pytest.mark.slow
def test_borrowed_threads_pass_on_errors_and_warnings(eight_threads):
    with use_dask(eight_threads):
        with pytest.warns(UserWarning, match=r"^thin ice \(raised 40 times\)$"):
            nest(napping(lambda _: warnings.warn("thin ice", stacklevel=1)), [2, 20])
        with pytest.raises(ZeroDivisionError, match="member 13 of 20"):
            nest(napping(lambda path: 1 / (path[1] - 13)), [2, 20])
    wait_until(lambda: not eight_threads.cluster.scheduler.tasks)


@pytest.mark.slow
def test_results_that_cannot_be_pickled_are_made_at_home(eight_threads):
    def count_locks(*_):
        return len(nest(napping(lambda _: threading.Lock()), [12]))

    with use_dask(eight_threads):
        assert run(count_locks, NOTHING, [0]) == [12]


@pytest.mark.slow
@pytest.mark.parametrize(("n_failures", "borrows"), [(1, True), (1000, False)])
def test_a_failed_handshake_is_tried_again_or_leaves_the_work_at_home(
    eight_threads, n_failures, borrows
):
    def threads_used(*_):
        from unittest import mock

        from distributed import get_client

        outcomes = [AssertionError] * n_failures + [get_client()]
        with mock.patch("fastens._engine.cluster.nested.get_client", side_effect=outcomes):
            return len(set(nest(napping(lambda _: threading.get_native_id()), [20])))

    with use_dask(eight_threads):
        assert (run(threads_used, NOTHING, [0])[0] > 1) == borrows


@pytest.mark.slow
def test_a_budget_of_one_thread_borrows_none(eight_threads):
    def threads_used(*_):
        with thread_budget(1):
            return len(set(nest(napping(lambda _: threading.get_native_id()), [8])))

    with use_dask(eight_threads):
        assert run(threads_used, NOTHING, [0]) == [1]


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [[60], [1, 60]], ids=str)
def test_an_adaptive_cluster_sees_the_waiting_work(tmp_path, sizes):
    def leaf(*_):
        if not (tmp_path / "seen").exists():
            time.sleep(1)

    def watch():
        wait_until(lambda: client.sync(client.scheduler.adaptive_target) >= 6, 40)
        (tmp_path / "seen").touch()

    with loopback_client(1) as client, use_dask(client):
        threading.Thread(target=watch).start()
        nest(leaf, sizes)
        assert (tmp_path / "seen").exists()
        wait_until(lambda: not client.cluster.scheduler.tasks)
