"""A forked child must be able to fit, whatever the parent's other threads were doing."""

import multiprocessing
import threading
import time
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
from numba import int64
from numba.core.compiler_lock import global_compiler_lock
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_info

from fastens import BaggingRegressor, use_dask
from fastens._data.dataset import Dataset
from fastens._engine.runner import run
from fastens._kernels.jit import kernel
from tests.samples import planted

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

X, y = planted(50)


def fit():
    model = BaggingRegressor(Ridge(), 3, n_jobs=2, random_state=0, verbose=1)
    return model.fit(X, y, 1 + np.arange(len(y))).predict(X).tolist()


def in_child(function):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe()
    child = context.Process(target=lambda: sender.send(function()))
    child.start()
    try:
        assert receiver.poll(60), "the child hung or failed"
        return receiver.recv()
    finally:
        child.kill()
        child.join()


@contextmanager
def repeating(function):
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            function()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_a_child_forked_during_other_fits_can_fit():
    expected = fit()
    with repeating(fit):
        assert [in_child(fit) for _ in range(8)] == [expected] * 8


def test_a_child_gets_back_the_blas_threads_and_warnings_that_a_fit_had_taken():
    def state():
        return [pool["num_threads"] for pool in threadpool_info()], id(warnings.showwarning)

    before, started = state(), threading.Event()
    with repeating(lambda: run(lambda *_: (started.set(), time.sleep(0.2)), Dataset(None), [0])):
        started.wait()
        assert in_child(state) == before


def test_a_child_forked_during_a_compilation_can_compile(monkeypatch):
    monkeypatch.setenv("FASTENS_CACHE", "0")
    started = threading.Event()

    def compile_slowly():
        with global_compiler_lock:
            started.set()
            time.sleep(0.2)

    threading.Thread(target=compile_slowly).start()
    started.wait()
    assert in_child(lambda: kernel(int64)(lambda n: n + 1)(1)) == 2


def test_a_child_forked_by_a_task_can_fit():
    assert run(lambda *_: in_child(fit), Dataset(None), range(2), n_jobs=2) == [fit()] * 2


def test_a_child_forked_inside_use_dask_fits_locally(client):
    expected = fit()
    with use_dask(client):
        assert in_child(fit) == expected
