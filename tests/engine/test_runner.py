import _thread
import signal
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from threadpoolctl import threadpool_info

from fastens import BaggingClassifier, BaggingRegressor, GaussianMixtureClassifier, use_dask
from fastens._data.dataset import Dataset
from fastens._engine.runner import run
from fastens._threads.pool import inside_task, thread_count
from tests.samples import fixed_spans, planted
from tests.toy_learners import Troubled

X, y = planted(600, n_classes=2)
NOTHING = Dataset(None)


@pytest.fixture(params=["threads", "dask"])
def backend(request):
    if request.param == "threads":
        yield
    else:
        with use_dask(request.getfixturevalue("client")):
            yield


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "learner",
    [
        None,
        LogisticRegression(),
        LogisticRegression(solver="liblinear", dual=True),
        make_pipeline(StandardScaler(), LinearSVC(dual=True)),
        LinearSVC(),
        SVC(probability=True),
        GaussianMixtureClassifier(2),
    ],
    ids=str,
)
def test_one_thread_many_threads_and_dask_agree_to_the_bit(client, learner):
    def outputs(n_jobs):
        model = BaggingClassifier(learner, 8, max_features=4, oob_score=True, n_jobs=n_jobs)
        model.set_params(random_state=0).fit(X, y, 1 + y, fixed_spans(len(y), 5))
        slopes = [getattr(m[-1] if hasattr(m, "steps") else m, "coef_", 0) for m in model]
        return np.r_[model.predict_proba(X), model.oob_decision_function_].tolist(), str(
            np.ravel(slopes).tolist()
        )

    serial = outputs(1)
    assert outputs(4) == serial
    with use_dask(client):
        assert outputs(None) == serial


def test_results_come_in_order_under_the_callers_configuration(backend):
    with sklearn.config_context(assume_finite=True):
        results = run(lambda _, i: (i, sklearn.get_config()["assume_finite"]), NOTHING, range(200))
    assert results == [(i, True) for i in range(200)]


def test_a_failing_member_raises_its_own_error_with_its_index(backend):
    with pytest.raises(ZeroDivisionError, match="member 13 of 20"):
        run(lambda _, i: 1 / (i - 13), NOTHING, range(20))


def test_warnings_come_back_once(backend):
    with pytest.warns(UserWarning, match=r"thin ice \(raised 7 times\)") as caught:
        BaggingRegressor(Troubled("warn"), 7).fit(X, y)
    assert len(caught) == 1


@pytest.fixture
def interruptible():
    """A shell's background jobs start with Ctrl-C ignored."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


def test_ctrl_c_returns_at_once_and_starts_no_more_members(backend, interruptible, tmp_path):
    def interrupt_once_started():
        while not any(tmp_path.iterdir()):
            time.sleep(0.01)
        _thread.interrupt_main()

    model = BaggingRegressor(Troubled(seconds=0.2, folder=str(tmp_path)), 1000, n_jobs=2)
    threading.Thread(target=interrupt_once_started, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    time.sleep(1)
    started = len(list(tmp_path.iterdir()))
    time.sleep(0.5)
    assert len(list(tmp_path.iterdir())) == started < 50
    assert not hasattr(model, "estimators_")


def test_verbose_shows_progress(backend, capsys):
    BaggingRegressor(Troubled(), 7, verbose=1).fit(X, y)
    assert "7/7" in capsys.readouterr().err


@pytest.mark.parametrize(("n_tasks", "inner_threads"), [(1, 8), (2, 4), (8, 1)])
def test_nested_runs_expect_their_share_of_the_threads(n_tasks, inner_threads):
    together = threading.Barrier(n_tasks, timeout=30)

    def budget(*_):
        together.wait()
        threads = thread_count(8)
        together.wait()
        return threads

    budgets = run(budget, NOTHING, range(n_tasks), n_jobs=8)
    assert set(budgets) == {inner_threads}


def test_a_light_run_shares_its_tasks_with_the_caller_and_passes_on_errors():
    both = threading.Barrier(2, timeout=30)

    def meet(_, item):
        both.wait()
        return item, threading.current_thread()

    items, threads = zip(*run(meet, NOTHING, range(2), n_jobs=2, light=True), strict=True)
    assert items == (0, 1) and threading.current_thread() in threads
    with pytest.raises(ZeroDivisionError):
        run(lambda _, item: 1 / item, NOTHING, [1, 0, 2], n_jobs=2, light=True)
    assert not inside_task()


def test_concurrent_fits_agree_and_restore_the_process():
    def fit_and_predict(_):
        model = BaggingClassifier(LogisticRegression(), 4, random_state=0)
        return model.fit(X, y).predict_proba(X)

    expected = fit_and_predict(0)
    before = threadpool_info(), warnings.showwarning
    with ThreadPoolExecutor(4) as pool:
        for probabilities in pool.map(fit_and_predict, range(8)):
            assert_array_equal(probabilities, expected)
    assert (threadpool_info(), warnings.showwarning) == before
