import gc
import os
import socket
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge

from fastens import BaggingRegressor, cross_validate, use_dask
from fastens._engine.cluster.tasks import Tasks
from tests.clusters import loopback_client, wait_until
from tests.samples import planted
from tests.toy_learners import Recorder, Troubled

X, y = planted()


def test_every_worker_fits_members_and_nothing_stays_behind(client):
    with use_dask(client.scheduler.address):
        model = BaggingRegressor(Recorder(), 20, oob_score=True).fit(X, y)
    assert {member.process_ for member in model} == set(client.run(os.getpid).values())
    wait_until(lambda: not client.cluster.scheduler.tasks)


def test_nothing_stays_behind_after_a_failure(client):
    with use_dask(client), pytest.raises(ZeroDivisionError) as raised:
        BaggingRegressor(Troubled("raise"), 20).fit(X, y)
    wait_until(lambda: not client.cluster.scheduler.tasks)
    assert "no luck" in str(raised.value)


def test_the_client_lets_go_of_x_when_the_call_ends(client):
    features = X.copy()
    kept = weakref.ref(features)
    with use_dask(client, timeout=3600):
        BaggingRegressor(Ridge(), 2).fit(features, y)
    del features
    wait_until(lambda: gc.collect() >= 0 and kept() is None, 5)


def test_data_is_sent_once_and_members_are_batched(client, monkeypatch):
    sizes, submit = [], Tasks.submit

    def counting(self, function, *arguments, **placement):
        sizes.append(sum(len(part) for part in arguments if isinstance(part, np.ndarray)))
        return submit(self, function, *arguments, **placement)

    monkeypatch.setattr(Tasks, "submit", counting)
    wide, labels = planted(2000, 200)
    with use_dask(client):
        BaggingRegressor(Troubled(), 400, max_samples=2, oob_score=True).fit(wide, labels)
    assert sum(size >= wide.nbytes for size in sizes) == 1
    assert len(sizes) < 200


def test_nested_ensembles_equal_local_ones(client):
    model = BaggingRegressor(BaggingRegressor(Ridge(), 3), 3, random_state=0)
    with use_dask(client):
        remote = cross_validate(model, X, y)
    assert_array_equal(remote["test_score"], cross_validate(model, X, y)["test_score"])


def test_large_predictions_equal_local_ones(client):
    model, many = BaggingRegressor(Ridge(), 3).fit(X, y), np.tile(X, (120, 1))
    with use_dask(client):
        remote = model.predict(many)
    assert_array_equal(remote, model.predict(many))


@pytest.mark.parametrize(
    ("name", "value"), [("__version__", "99"), ("_version.source_digest", lambda: "99")]
)
def test_a_worker_with_another_fastens_is_named(client, monkeypatch, name, value):
    monkeypatch.setattr(f"fastens.{name}", value)
    message = r"client has fastens .*99.*worker at tcp://127\.0\.0\.1"
    with use_dask(client), pytest.raises(RuntimeError, match=message):
        BaggingRegressor(Ridge(), 3).fit(X, y)


def test_an_unreachable_scheduler_is_named():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=address), use_dask(address, timeout=0.3):
            pass


def test_a_cluster_without_workers_is_reported():
    with (
        loopback_client(0) as client,
        use_dask(client, timeout=0.3),
        pytest.raises(TimeoutError, match="no workers for"),
    ):
        BaggingRegressor(Ridge(), 3).fit(X, y)


def test_a_closed_client_is_reported():
    with loopback_client(0) as client:
        pass
    with use_dask(client), pytest.raises(ConnectionError, match="closed"):
        BaggingRegressor(Ridge(), 3).fit(X, y)


def test_only_clients_clusters_and_addresses_are_taken():
    with pytest.raises(TypeError, match="takes a Client"), use_dask(None):
        pass
