import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris, make_friedman1
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeRegressor

from fastens import Spans, combination_weights, compare_ensembles, three_way_split, use_dask

X, y = make_friedman1(300, noise=1, random_state=0)
SPANS = Spans(range(300), range(5, 305))
MEMBERS = {"ridge": Ridge(), "tree": DecisionTreeRegressor(max_depth=4, random_state=0)}


def test_scores_equal_a_plain_computation():
    train, a, b = three_way_split(X, spans=SPANS)
    outputs = np.column_stack(
        [clone(m).fit(X[train], y[train]).predict(X) for m in MEMBERS.values()]
    )
    expected = dict(zip(MEMBERS, outputs.T, strict=True))
    for method in ("equal", "grid", "precision", "covariance", "simplex"):
        expected[method] = outputs @ combination_weights(outputs[a] - y[a, None], method)
    expected["linear"] = LinearRegression().fit(outputs[a], y[a]).predict(outputs)
    expected["baseline"] = np.full(300, y[train].mean())
    tops = {"linear": LinearRegression()}
    table = compare_ensembles(MEMBERS, X, y, spans=SPANS, final_estimators=tops)
    assert set(table.index) == set(expected)
    assert_allclose(table["score"], [r2_score(y[b], expected[name][b]) for name in table.index])
    assert table["score"].is_monotonic_decreasing
    assert table["rank"].tolist() == list(range(1, 10))
    kinds = table["kind"][["tree", "grid", "linear", "baseline"]]
    assert kinds.tolist() == ["member", "average", "stack", "baseline"]


def test_holdout_b_touches_no_model():
    other_X, other_y = X.copy(), y.copy()
    other_X[240:], other_y[240:] = 9, -np.arange(60)
    first = compare_ensembles(MEMBERS, X, y, spans=SPANS, return_estimator=True)
    second = compare_ensembles(MEMBERS, other_X, other_y, spans=SPANS, return_estimator=True)
    for name, model in first["estimator"].items():
        assert_array_equal(model.predict(X), second["estimator"][name].predict(X))


def test_classifiers_on_rows_sorted_by_class_with_two_metrics():
    iris = load_iris(as_frame=True)
    members = [("logit", LogisticRegression(max_iter=500)), ("bayes", GaussianNB())]
    table = compare_ensembles(
        members,
        iris.data,
        iris.target_names[iris.target],
        methods="simplex",
        scoring=["neg_log_loss", "accuracy"],
        sample_weight=np.ones(150),
        random_state=0,
    )
    assert list(table) == ["kind", "neg_log_loss", "accuracy", "rank"]
    assert table["accuracy"]["baseline"] == pytest.approx(1 / 3)
    assert table["accuracy"].drop("baseline").min() > 0.85


@pytest.mark.parametrize(
    ("members", "options", "message"),
    [
        (MEMBERS | {"third": Ridge()}, {"methods": ["grid"]}, "exactly two models"),
        (MEMBERS | {"equal": Ridge()}, {}, "also the name of a model"),
        (MEMBERS | {"stack": Ridge()}, {}, "share the name 'stack'"),
        (MEMBERS | {"bayes": GaussianNB()}, {}, "must be a classifier"),
        (MEMBERS, {"final_estimators": Ridge()}, "final_estimators must be"),
        (MEMBERS, {"spans": Spans(range(300), range(99, 399))}, "holdout A is empty"),
    ],
)
def test_bad_input_names_the_cause(members, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compare_ensembles(members, X, y, **options)


@pytest.mark.slow
def test_identical_on_a_cluster(client):
    import dask.array

    local = compare_ensembles(MEMBERS, X, y, spans=SPANS)
    with use_dask(client):
        for features in X, dask.array.from_array(X, chunks=(70, 10)):
            remote = compare_ensembles(MEMBERS, features, y, spans=SPANS)
            pd.testing.assert_frame_equal(remote, local, check_exact=True)
