import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastens
from fastens import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor, Spans
from fastens._data import categories
from tests.naive import trees as naive

rng = np.random.default_rng(0)
LEVELS = rng.integers(8, size=400)
FRAME = pd.DataFrame({"x": rng.normal(size=400), "sector": np.array(list("hcafbgde"))[LEVELS]})
FRAME.loc[::17, "sector"] = None
Y = rng.normal(size=8)[LEVELS] + FRAME["x"].to_numpy() / 2


def forest(n_estimators=4, **parameters):
    return RandomForestRegressor(n_estimators, random_state=0, **parameters)


def test_a_split_takes_the_best_subset_of_the_levels():
    weights, column = rng.uniform(0.5, 2, len(Y)), FRAME[["sector"]]
    predictions = DecisionTreeRegressor(max_depth=1).fit(column, Y, weights).predict(column)
    gain = naive.gain(Y, weights, predictions == predictions[0], "squared_error")
    levels = pd.factorize(FRAME["sector"], use_na_sentinel=False)[0]
    assert gain == pytest.approx(naive.best_subset_gain(levels, Y, weights))


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype({"sector": object}),
        lambda X: X.astype({"sector": "string"}),
        lambda X: X.astype({"sector": pd.CategoricalDtype(list("zhgfedcba"), ordered=True)}),
        pl.from_pandas,
        lambda X: pl.from_pandas(X).cast({"sector": pl.Categorical}),
        lambda X: pl.from_pandas(X).cast({"sector": pl.Enum(list("zhgfedcba"))}),
        lambda X: pa.table(X.astype({"sector": "category"})),
        lambda X: pa.table(X.astype({"sector": "category"})).to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_levels_are_matched_by_value_in_every_container(convert):
    plain, given = forest().fit(FRAME, Y), convert(FRAME)
    assert_array_equal(forest().fit(given, Y).predict(FRAME), plain.predict(FRAME))
    assert_array_equal(plain.predict(given), plain.predict(FRAME))
    assert_array_equal(plain.predict(convert(FRAME[5:7])), plain.predict(FRAME)[5:7])
    for row in 16, 17:  # The second has a gap.
        assert plain.predict(convert(FRAME[row : row + 1])) == plain.predict(FRAME)[row]


def test_partitions_whose_levels_differ_give_the_same_forest():
    order = FRAME["sector"].fillna("z").argsort().to_numpy()
    X, y = FRAME.iloc[order].reset_index(drop=True), Y[order]
    model = forest(oob_score=True, max_samples=100).fit(dd.from_pandas(X, npartitions=3), y)
    expected = forest(oob_score=True, max_samples=100).fit(X, y)
    assert_array_equal(model.predict(dd.from_pandas(X, npartitions=2)), expected.predict(X))
    assert model.oob_score_ == expected.oob_score_


@pytest.mark.parametrize("chosen", [[1], ["sector"], [False, True]])
def test_numbers_can_be_named_as_categories(chosen):
    numbers = FRAME.assign(sector=FRAME["sector"].map(ord, na_action="ignore").astype(float))
    X = numbers if chosen == ["sector"] else numbers.to_numpy()
    before = X.copy()
    model = forest(categorical_features=chosen).fit(X, Y)
    assert_array_equal(model.predict(X), forest().fit(FRAME, Y).predict(FRAME))
    assert_array_equal(X, before)


def test_unseen_levels_count_as_missing_and_else_follow_the_heavier_side():
    def predict(values, y):
        model = DecisionTreeRegressor().fit(pd.DataFrame({"c": values}), y)
        return model.predict(pd.DataFrame({"c": ["new", None]})).tolist()

    assert predict(["a", "b", "b", None], [1, 2, 2, 3]) == [3, 3]
    assert predict(["a", "b", "b"], [1, 2, 2]) == [2, 2]
    assert predict(["a", "a", "b"], [1, 1, 2]) == [1, 1]


@pytest.mark.parametrize("n_classes", [0, 2, pytest.param(7, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "options",
    [{}, pytest.param({"splitter": "random"}, marks=pytest.mark.slow), {"max_leaf_nodes": 400}],
)
def test_thousands_of_levels_are_learned(n_classes, options):
    levels = np.arange(20_000) % 2000
    y = np.random.default_rng(0).integers(n_classes or 50, size=2000)[levels]
    kind = fastens.DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    model = kind(categorical_features=[0], random_state=0, **options).fit(levels[:, None], y)
    assert model.score(levels[:, None], y) > 0.99
    leaves = model.ensemble_.apply(levels[:, None].astype(float))[:, 0]
    assert_array_equal(np.bincount(leaves), model.structure_.n_rows)


def test_a_noise_column_of_many_levels_gains_nothing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=3000), "z": rng.normal(size=3000)})
    y, noisy = (
        X["x"] + rng.normal(size=3000) > 0,
        X.assign(id=rng.integers(800, size=3000).astype(str)),
    )
    plain, model = (
        RandomForestClassifier(20, oob_score=True, random_state=0).fit(rows, y)
        for rows in (X, noisy)
    )
    assert model.feature_importances_[2] < 0.03
    assert model.oob_score_ == pytest.approx(plain.oob_score_, abs=0.02)


def test_a_level_cannot_memorise_overlapping_labels():
    rng, days = np.random.default_rng(0), np.arange(3000)
    y = np.convolve(rng.normal(size=3029), np.ones(30), "valid")
    X = pd.DataFrame({"x": rng.normal(size=3000), "fortnight": pd.Categorical(days // 14)})
    model = forest(sampler="uniform", max_samples=None, min_samples_leaf=20)
    assert model.fit(X, y).feature_importances_[1] > 0.8
    assert model.fit(X, y, spans=Spans(days, days + 29)).feature_importances_[1] < 0.2


@pytest.mark.parametrize(
    "model",
    [
        fastens.BaggingRegressor(n_estimators=30, max_features=2, bootstrap_features=True),
        fastens.AdaBoostRegressor(DecisionTreeRegressor(max_depth=6, monotonic_cst={"x": 1}), 5),
    ],
)
def test_other_ensembles_of_our_trees_take_categories(model):
    assert model.set_params(random_state=0).fit(FRAME, Y).score(FRAME, Y) > 0.7


def test_a_warm_start_keeps_the_levels_that_its_trees_know():
    early = (FRAME["sector"] > "c").to_numpy(bool, na_value=False)
    model = forest(2, warm_start=True).fit(FRAME[early], Y[early])
    before = model.predict(FRAME[early])
    model.set_params(n_estimators=3).fit(FRAME, Y)
    assert list(model.categories_[1]) == list("defghabc")
    model.estimators_ = model.estimators_[:2]
    assert_allclose(model.predict(FRAME[early]), before)


def test_one_row_is_read_as_many_are():
    ids, days = 2**60 + LEVELS, pd.date_range("2024", periods=8, tz="UTC")[LEVELS]
    for sector in ids, days, pd.cut(LEVELS, 8), LEVELS.astype(np.float32) / 3:
        X = pd.DataFrame({"sector": pd.Categorical(sector), "flag": Y > 0, "x": FRAME["x"]})
        model = forest().fit(X.astype({"x": np.float32}), Y)
        alone = [model.predict(X[row : row + 1]).item() for row in range(20)]
        assert_array_equal(alone, model.predict(X[:20]))


@pytest.mark.parametrize("rows", [slice(None), slice(1, 2)])
def test_bad_input_names_the_column(monkeypatch, rows):
    model, numbers = forest().fit(FRAME, Y), FRAME.assign(sector=LEVELS)
    with pytest.raises(ValueError, match="column 'sector' holds numbers"):
        model.predict(numbers[rows])
    with pytest.raises(ValueError, match=r"column 'x' .* fitted as a number"):
        model.predict(FRAME[rows].astype({"x": str}))
    with pytest.raises(ValueError, match="column 'sector' is categorical"):
        model.to_sklearn()
    for X in FRAME, numbers.astype({"sector": "category"}), numbers.astype({"sector": str}):
        with pytest.raises(ValueError, match=r"column 'sector' .* fitted as a number"):
            forest().fit(numbers, Y).predict(X)
    with pytest.raises(ValueError, match="column 'industry', but X has no such column"):
        forest(categorical_features=["industry"]).fit(FRAME, Y)
    with pytest.raises(ValueError, match="column 'sector' has dtype"):
        forest(categorical_features=None).fit(FRAME, Y)
    model.estimators_ += forest().fit(FRAME.replace("a", "z"), Y).estimators_
    with pytest.raises(ValueError, match="other categories"):
        model.predict(FRAME)
    monkeypatch.setattr(categories, "MAX_LEVELS", 7)
    with pytest.raises(ValueError, match="at most 7 levels, but column 'sector' has 8"):
        forest().fit(FRAME, Y)
