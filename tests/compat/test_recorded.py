"""The adapters against outputs recorded from the libraries themselves; see recorded.json."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier

from fastens.compat import afml, mlfinpy, mlxtend, risklabai

RECORDED = json.loads(Path(__file__).with_name("recorded.json").read_text())


def times(values):
    if isinstance(values[0], int):
        return pd.Index(values)
    return pd.DatetimeIndex(values).as_unit("us")  # The unit of the recordings.


def calls(inputs):
    t1 = pd.Series(times(inputs["event_end"]), times(inputs["event_start"]), name="t1")
    close = pd.Series(inputs["close"], times(inputs["bars"]))
    bars, events, X = close.index, t1.to_frame(), pd.DataFrame({"x": 0}, t1.index)
    matrix, frame = mlfinpy.get_ind_matrix(t1, close), afml.getIndMatrix(bars, t1)
    counts, half = afml.mpNumCoEvents(bars, t1, t1.index), t1.index[len(t1) // 2 :]
    uniqueness = afml.mpSampleTW(t1, counts, t1.index)

    def draw(seed, warmup=None):
        return mlfinpy.seq_bootstrap(matrix, None, warmup, random_state=np.random.RandomState(seed))

    return {
        "mlfinpy.get_ind_matrix": lambda: matrix,
        "mlfinpy.get_ind_mat_average_uniqueness": lambda: mlfinpy.get_ind_mat_average_uniqueness(
            matrix
        ),
        "mlfinpy.get_ind_mat_label_uniqueness": lambda: mlfinpy.get_ind_mat_label_uniqueness(
            matrix
        ),
        "mlfinpy.seq_bootstrap(RandomState(0))": lambda: draw(0),
        "mlfinpy.seq_bootstrap(RandomState(42))": lambda: draw(42),
        "mlfinpy.seq_bootstrap(warmup=[1],RandomState(0))": lambda: draw(0, [1]),
        "mlfinpy.num_concurrent_events": lambda: mlfinpy.num_concurrent_events(bars, t1, t1.index),
        "mlfinpy.num_concurrent_events(molecule=second_half)": lambda: (
            mlfinpy.num_concurrent_events(bars, t1, half)
        ),
        "mlfinpy.get_av_uniqueness_from_triple_barrier": lambda: (
            mlfinpy.get_av_uniqueness_from_triple_barrier(events, close, 1)
        ),
        "mlfinpy.get_weights_by_return": lambda: mlfinpy.get_weights_by_return(events, close),
        "mlfinpy.get_weights_by_time_decay(0.5)": lambda: mlfinpy.get_weights_by_time_decay(
            events, close, decay=0.5
        ),
        "mlfinpy.get_weights_by_time_decay(-0.5)": lambda: mlfinpy.get_weights_by_time_decay(
            events, close, decay=-0.5
        ),
        "mlfinpy.ml_get_train_times(test=middle_event)": lambda: mlfinpy.ml_get_train_times(
            t1, t1.iloc[[len(t1) // 2]]
        ),
        "risklabai.calculate_time_decay(0.5)": lambda: risklabai.calculate_time_decay(
            uniqueness, 0.5
        ),
        "risklabai.expand_label_for_meta_labeling": lambda: (
            risklabai.expand_label_for_meta_labeling(bars, t1, t1.index)
        ),
        "risklabai.calculate_average_uniqueness": lambda: risklabai.calculate_average_uniqueness(
            frame
        ),
        "risklabai.sample_weight_absolute_return_meta_labeling": lambda: (
            risklabai.sample_weight_absolute_return_meta_labeling(t1, close, t1.index)
        ),
        "risklabai.PurgedKFold(3,0.1)": lambda: risklabai.PurgedKFold(3, t1, 0.1).split(X),
        "book.PurgedKFold(3,0.1)": lambda: afml.PurgedKFold(3, t1, 0.1).split(X),
        "book.getIndMatrix": lambda: frame,
        "book.getAvgUniqueness": lambda: afml.getAvgUniqueness(frame),
        "book.mpNumCoEvents": lambda: counts,
        "book.mpSampleTW": lambda: uniqueness,
        "book.mpSampleW": lambda: afml.mpSampleW(t1, counts, close, t1.index),
        "oracle.avg_uniqueness": lambda: uniqueness.to_numpy(),
        "oracle.return_weights": lambda: mlfinpy.get_weights_by_return(events, close).to_numpy(),
        "oracle.purged_kfold(3)": lambda: mlfinpy.PurgedKFold(3, t1).split(X),
    }


@pytest.mark.parametrize(
    ("case", "call"),
    [(name, call) for name, case in RECORDED["cases"].items() for call in case["outputs"]],
)
def test_adapter_gives_the_recorded_output(case, call):
    expected = RECORDED["cases"][case]["outputs"][call]
    result = calls(RECORDED["cases"][case]["input"])[call]()
    if "fold" in call.lower():
        # Where a library trains on a label that overlaps the test fold, that label is purged.
        assert [(list(train), list(test)) for train, test in result] == [
            (sorted(set(fold["train"]) - set(fold.get("overlap_closed", []))), fold["test"])
            for fold in expected
        ]
    elif not isinstance(expected, dict):
        assert result == pytest.approx(expected)
    else:
        assert type(result).__name__ == expected["type"]
        assert np.asarray(result).dtype == expected["dtype"]
        if "index" in expected:
            assert_array_equal(result.index, times(expected["index"]))
        if "columns" in expected:
            assert list(result.columns) == expected["columns"]
        if expected["dtype"].startswith("datetime"):
            assert_array_equal(result, times(expected["values"]))
        else:
            assert_allclose(result, expected["values"], rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize(
    ("estimator", "target", "loss", "key"),
    [
        (LinearRegression(), "y_reg", "mse", "mse_LinearRegression"),
        (KNeighborsClassifier(1), "y_clf", "0-1_loss", "zero_one_KNeighborsClassifier_1"),
    ],
)
def test_bias_variance_is_mlxtends_seed_for_seed(estimator, target, loss, key):
    recorded = RECORDED["mlxtend"]
    X, y = np.array(recorded["X"]), np.array(recorded[target])
    # Labels of -1 and 1, and a column of test targets, both of which mlxtend gets wrong.
    y = 2 * y - 1 if loss == "0-1_loss" else y
    parts = mlxtend.bias_variance_decomp(
        estimator, X[:30], y[:30], X[30:], y[30:, None], loss, 20, 1
    )
    assert_allclose(parts, recorded[key])
