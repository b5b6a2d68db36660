import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from fastens import BaggingClassifier, GaussianMixtureClassifier, cross_validate, use_dask
from fastens._data.door import indexable_rows
from fastens._engine.cluster import waves
from fastens.resampling.bags import BagPlan
from tests.clusters import wait_until
from tests.samples import fixed_spans, planted

pytestmark = pytest.mark.thorough

X, y = planted(2000, n_classes=3)
FRAME = pd.DataFrame(X, columns=list("abcde"))
SPANS = fixed_spans(len(y), 5)
LEARNERS = [None, LogisticRegression()]


def bagger(learner, **options):
    return BaggingClassifier(learner, 6, **({"max_samples": 100, "random_state": 0} | options))


@pytest.fixture
def small_waves(client, monkeypatch):
    """A wave holds a few bags of binned rows, or one of floats."""
    monkeypatch.setattr(waves, "WAVE_SHARE", share_of_a_worker(client, 1500))
    return client


@pytest.fixture
def small_workers(small_waves, monkeypatch):
    """One fit may read a quarter of X."""
    monkeypatch.setattr(waves, "ITEM_SHARE", share_of_a_worker(small_waves, X.nbytes / 4))
    return small_waves


def share_of_a_worker(client, n_bytes):
    return n_bytes / min(w["memory_limit"] for w in client.scheduler_info()["workers"].values())


@pytest.mark.parametrize("learner", LEARNERS, ids=str)
@pytest.mark.parametrize("chunks", [(2000, 5), ((1, 0, 700, 1299), (2, 3))])
@pytest.mark.parametrize("where", ["client", "small_waves"])
def test_a_dask_array_gives_the_in_memory_fit(request, where, chunks, learner):
    weights = np.arange(len(y)) % 4
    expected = bagger(learner).fit(X, y, weights, SPANS)
    client = request.getfixturevalue(where)
    with use_dask(client):
        lazy = da.from_array(X, chunks), da.from_array(y, 300), da.from_array(weights, 999)
        model = bagger(learner).fit(*lazy, SPANS)
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    wait_until(lambda: not client.cluster.scheduler.tasks)


@pytest.mark.parametrize("learner", LEARNERS, ids=str)
def test_parquet_gives_the_in_memory_fit_and_lazy_predictions(client, tmp_path, learner):
    labels = np.array(["down", "flat", "up"], dtype=object)[y]
    dd.from_pandas(FRAME.assign(label=labels), npartitions=4).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    expected = bagger(learner, oob_score=True).fit(FRAME, labels)
    with use_dask(client):
        model = bagger(learner, oob_score=True).fit(table[list(FRAME)], table["label"])
    assert model.feature_names_in_.tolist() == list(FRAME)
    assert_array_equal(model.oob_decision_function_, expected.oob_decision_function_)
    lazy = model.predict(table[list(FRAME)])
    assert lazy.npartitions == table.npartitions
    assert_array_equal(lazy.compute(scheduler=client), expected.predict(FRAME))


@pytest.mark.parametrize(
    "model", [bagger(None), bagger(LogisticRegression()), GaussianMixtureClassifier()], ids=str
)
def test_partitions_are_read_on_the_workers_alone(client, model):
    home = os.getpid()

    def away_from_home(block):
        assert os.getpid() != home
        return block

    with use_dask(client):
        model.fit(da.from_array(X, (500, 5)).map_blocks(away_from_home, meta=X[:0]), y)
    assert model.score(X, y) > 0.6


def test_without_a_cluster_dask_reads_locally():
    model = bagger(LogisticRegression()).fit(da.from_array(X, (300, 5)), y)
    lazy = model.predict_proba(da.from_array(X, ((0, 1500, 500), 5)))
    assert lazy.chunks[0][-2:] == (1500, 500)
    assert_allclose(lazy.compute(), bagger(LogisticRegression()).fit(X, y).predict_proba(X))


@pytest.mark.parametrize("where", ["client", "small_workers"])
def test_cross_validation_takes_partitions_even_when_a_fold_outgrows_a_worker(request, where):
    model = bagger(LogisticRegression(), n_jobs=1).set_params(n_estimators=2)
    with use_dask(request.getfixturevalue(where)):
        lazy = cross_validate(model, da.from_array(X, (700, 5)), y, spans=SPANS, cv=2)
    assert_array_equal(
        lazy["test_score"], cross_validate(model, X, y, spans=SPANS, cv=2)["test_score"]
    )


def test_a_bag_that_outgrows_a_worker_is_refused(small_workers):
    with use_dask(small_workers), pytest.raises(MemoryError, match="smaller max_samples"):
        bagger(LogisticRegression(), max_samples=1.0).fit(da.from_array(X, (700, 5)), y)


def test_waves_cover_the_plan_and_keep_to_their_share():
    lazy = indexable_rows(da.from_array(X, (700, 5)))
    plan = BagPlan(range(30), 0, len(X), 100)
    workers = {"one": {"memory_limit": X[:250].nbytes / waves.WAVE_SHARE}}
    planned = list(waves.plan_waves(lazy, plan, workers))
    assert [index for wave in planned for index in wave.indices] == list(range(30))
    for wave in planned:
        assert set(wave.rows) == {row for index in wave.indices for row in plan[index].rows}
        assert len(wave.rows) <= 250
