import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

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


@pytest.mark.parametrize(
    "container",
    [np.array, sparse.csr_array, pl.DataFrame, lambda X: pd.DataFrame(X).astype({2: "f4"})],
)
def test_a_group_moves_together_and_other_features_stay_alone(container):
    twins = container(np.c_[X[:, 0], X[:, 0] + 0.1 * X[:, 1], X[:, 2]])
    options = {"cv": 2, "scoring": "neg_mean_squared_error", "random_state": 0}
    target = X[:, 1] + X[:, 2]  # The model must subtract one twin from the other.
    alone = permutation_importance(LinearRegression(), twins, target, **options)
    joined = permutation_importance(
        LinearRegression(), twins, target, feature_groups={"twins": [0, 1]}, **options
    )
    assert_allclose(alone.importances_mean, [200, 200, 2], rtol=0.15)
    assert_allclose(joined.importances_mean, [2, 2], rtol=0.15)
    assert joined.feature_names == ["twins", alone.feature_names[2]]


def spearman_by_date(model, X, y):
    ranks = (
        pd.DataFrame({"y": np.asarray(y), "p": model.predict(X)}, X.index).groupby(level=0).rank()
    )
    return ranks["y"].corr(ranks["p"])


@pytest.mark.parametrize(
    ("options", "within"),
    [
        ({"scoring": "rank_ic"}, True),
        ({"scoring": spearman_by_date}, True),
        ({"within_time": True}, True),
        ({"scoring": lambda model, X, y: model.score(X, y)}, False),
        ({"scoring": lambda model, X, y: model.coef_[0] * model.score(X, y)}, False),
    ],
)
def test_a_market_wide_feature_counts_for_nothing_within_dates(options, within):
    days = GENERATOR.permutation(np.arange(1200) // 20)
    panel = pd.DataFrame({"stock": X[:, 0], "market": X[days, 1]}, days)
    target, spans = panel @ [1, 3] + X[:, 2], Spans(days, days + 1)
    result = permutation_importance(LinearRegression(), panel, target, spans=spans, cv=2, **options)
    assert result.within_time == within
    assert result.importances_mean[0] > 0.05
    assert (abs(result.importances_mean[1]) < 1e-12) == within


def test_a_step_that_looks_across_rows_gets_each_test_set_alone():
    def centred(rows):
        assert len(rows) == 600
        return rows - rows.mean(axis=0)

    model = make_pipeline(FunctionTransformer(centred), LinearRegression())
    assert permutation_importance(model, X, Y, cv=2).importances_mean.argmax() == 1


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
        ({"feature_groups": [[0, 1], [1]]}, "feature 1 twice"),
        ({"feature_groups": {"a": ["b"]}}, "'b', which is not a column"),
        ({"feature_groups": [[]]}, "empty group"),
        ({"within_time": True}, "needs each row's date"),
        ({"within_time": True, "spans": SPANS}, "no two rows share a date"),
        ({"y": Y[1:]}, "y has"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        permutation_importance(LinearRegression(), **{"X": X, "y": Y} | arguments)
