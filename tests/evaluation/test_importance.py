import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fastens
from fastens import DecisionTreeClassifier, Spans, permutation_importance

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(1200, 10))
SLOPES = np.array([0, 2, 0, 0, 0, 0, 0, 0, 0, 1])
Y = X @ SLOPES + GENERATOR.normal(size=1200)
SPANS = Spans(np.arange(1200), np.arange(1200) + 20)


def test_a_line_loses_twice_each_squared_slope():
    result = permutation_importance(
        LinearRegression(), X, Y, spans=SPANS, scoring="neg_mean_squared_error", random_state=0
    )
    assert_allclose(result.importances_mean, 2 * SLOPES**2, rtol=0.1, atol=0.02)
    assert_allclose(result.std_error, stats.sem(result.importances, axis=1))
    assert list(result.table.index[:2]) == [1, 9]


def test_folds_are_purged_and_weighted_as_in_cross_validate():
    shared = {"spans": SPANS, "sample_weight": np.abs(Y)}
    expected = fastens.cross_validate(LinearRegression(), X, Y, **shared)["test_score"]
    assert_allclose(permutation_importance(LinearRegression(), X, Y, **shared).scores, expected)


@pytest.mark.parametrize(
    "container", [np.asfortranarray, pd.DataFrame, pl.DataFrame, sparse.csr_array]
)
def test_container_label_type_and_threads_change_nothing(container):
    tree, shared = DecisionTreeClassifier(max_features=5), {"cv": 2, "random_state": 0}
    expected = permutation_importance(tree, X, Y > 0, n_jobs=1, **shared)
    result = permutation_importance(tree, container(X), np.where(Y > 0, "up", "down"), **shared)
    assert_array_equal(result.importances, expected.importances)


@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
def test_steps_that_work_in_place_spoil_nothing(container):
    rows = container(3 * X + 5)
    safe, in_place = (
        permutation_importance(
            make_pipeline(StandardScaler(copy=copy), LinearRegression()), rows, Y, random_state=0
        )
        for copy in (True, False)
    )
    assert_allclose(in_place.importances, safe.importances, atol=1e-12)
    assert_array_equal(rows, 3 * X + 5)


def test_a_fold_of_no_weight_is_left_out():
    spoilt = np.where(np.arange(1200)[:, None] < 300, 1e6, X)
    result = permutation_importance(LinearRegression(), spoilt, Y, sample_weight=spoilt[:, 0] < 1e6)
    assert result.importances.shape == (10, 4)
    assert result.importances.max() < 3


def test_text_columns_keep_their_names_and_types():
    frame = pd.DataFrame({"<side>": pd.Categorical(np.where(Y > 0, "b", "s")), "noise": X[:, 0]})
    encoder = make_column_transformer((OneHotEncoder(), ["<side>"]), remainder="passthrough")
    model = make_pipeline(encoder, LinearRegression())
    result = permutation_importance(model, frame.set_axis([7] * 1200), Y, cv=2, random_state=0)
    assert result.table.importance["<side>"] > 1 > 0.01 > result.table.importance["noise"]
    assert "&lt;side&gt;" in result._repr_html_()


def test_retesting_rows_does_not_shrink_the_standard_error():
    folds = list(fastens.PurgedKFold(4).split(X, spans=SPANS))
    once, thrice = (
        permutation_importance(LinearRegression(), X, Y, cv=cv, n_repeats=20, random_state=0)
        for cv in (folds, folds * 3)
    )
    assert thrice.std_error[1] == pytest.approx(once.std_error[1], rel=0.3)
    with pytest.warns(UserWarning, match="only one test set"):
        single = permutation_importance(LinearRegression(), X, Y, cv=folds[:1])
    assert np.isnan(single.std_error).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_repeats": 0}, "n_repeats"),
        ({"X": X[:, 0]}, "one column a feature"),
        ({"y": Y[1:]}, "y has"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        permutation_importance(LinearRegression(), **{"X": X, "y": Y} | arguments)
