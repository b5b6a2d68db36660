"""Names, masks and types survive the way in, whatever holds them."""

import copy
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastens
from fastens import Spans
from fastens._data.dask_collections import computed
from fastens._data.dataset import take_rows
from fastens._data.door import indexable_rows

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
Y = FRAME["a"].to_numpy()
MODELS = [
    fastens.RandomForestRegressor(2, random_state=0),
    fastens.DecisionTreeRegressor(random_state=0),
    fastens.BaggingRegressor(Ridge(), 2, random_state=0),
    fastens.AdaBoostRegressor(Ridge(), 2, random_state=0),
    fastens.GLMBoostRegressor(3),
    fastens.TreeBoostRegressor(3),
    fastens.GradientBoostingRegressor(3, min_samples_leaf=2),
    fastens.StackingRegressor([("m", Ridge())], passthrough=True),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


@every_model
@pytest.mark.parametrize("names", [[5, 20], [0, 1], pd.MultiIndex.from_product([["r"], [5, 20]])])
def test_columns_are_checked_by_names_of_any_type(model, names):
    X = FRAME.set_axis(names, axis=1)
    assert_allclose(model.fit(X, Y).predict(X), model.predict(X.to_numpy()))
    with pytest.raises(ValueError, match="fitted columns in another order: column 0"):
        model.predict(X.iloc[:, ::-1])


@every_model
@pytest.mark.parametrize("convert", [pa.Table.from_pandas, pl.from_pandas])
def test_other_libraries_frames_give_the_same_model(model, convert):
    expected = model.fit(FRAME, Y).predict(FRAME)
    assert_allclose(model.fit(convert(FRAME), Y).predict(convert(FRAME)), expected, atol=1e-12)
    with pytest.raises(ValueError, match="same order"):
        model.predict(convert(FRAME[["b", "a"]]))


@pytest.mark.parametrize("model", [m for m in MODELS if not hasattr(m, "estimator")][:-1], ids=repr)
def test_a_polars_date_column_is_not_read_as_ticks(model):
    X = pl.from_pandas(FRAME.assign(day=pd.date_range("2020", periods=60)))
    with pytest.raises(ValueError, match="column 'day'"):
        model.fit(X, Y)


@pytest.mark.parametrize("name", ["y", "sample_weight"])
def test_masked_values_are_missing(name):
    masked = np.ma.masked_array(np.ones(60, int), np.arange(60) == 7)
    with pytest.raises(ValueError, match=rf"{name} .* at row 7"):
        MODELS[2].fit(FRAME, **{"y": Y, name: masked})


@pytest.mark.parametrize("model", [MODELS[0], MODELS[6]], ids=repr)
@pytest.mark.parametrize("as_objects", [lambda X: X.astype(object), lambda X: X.to_numpy(object)])
def test_pandas_na_among_objects_is_missing(model, as_objects):
    holed = FRAME.mask(FRAME > 0.5).set_axis([0, 1], axis=1)
    given = as_objects(holed.convert_dtypes())
    expected = model.fit(holed, Y).predict(holed)
    assert_array_equal(model.fit(given, Y).predict(given), expected)
    assert any(value is pd.NA for value in np.ravel(given))


@every_model
def test_spans_in_the_place_of_weights_are_refused(model):
    days = pd.date_range("2020", periods=60)
    t1 = pd.Series(days + pd.Timedelta(days=5), days)
    with pytest.raises(TypeError, match="sample_weight must hold numbers: it holds times"):
        model.fit(FRAME, Y, t1)
    with pytest.raises(TypeError, match="pass them by name"):
        model.fit(FRAME, Y, Spans.from_t1(t1))


LARGE = 1_700_000_000_000_000_001


@pytest.mark.parametrize(
    "ends",
    [
        pl.Series([LARGE, None]),
        pa.array([LARGE, None]),
        pd.array([LARGE, None]),
        [LARGE, np.nan],
        np.ma.masked_array([LARGE, 3], [False, True]),
    ],
    ids=lambda ends: type(ends).__name__,
)
def test_a_missing_end_leaves_integer_times_exact(ends):
    spans = Spans([LARGE - 1, LARGE], ends)
    assert spans.end[0] == LARGE
    assert pd.isna(spans.end[1])


@pytest.mark.parametrize(
    "copied", [copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_the_bars_of_copied_spans_cannot_be_changed(copied):
    spans = copied(Spans([0, 1], [2, 3]))
    with pytest.raises(ValueError, match="WRITEABLE"):
        spans.last.flags.writeable = True
    with pytest.raises(AttributeError):
        spans.last = np.array([-5, 0])


def test_categories_that_differ_by_partition_are_united():
    text = pd.DataFrame({"sector": list("xxyyzz")})
    X = indexable_rows(dd.from_pandas(text, 3).astype("category"))
    assert computed(X.joined())["sector"].cat.codes.tolist() == [0, 0, 1, 1, 2, 2]


def test_parquet_frames_that_dask_repartitions_predict_and_score(tmp_path):
    dd.from_pandas(FRAME.assign(y=Y, **dict.fromkeys("uvwx", 0.0)), 6).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    table, kept = table[table["b"] > 0].astype("float32"), FRAME["b"] > 0
    model = MODELS[2].fit(FRAME, Y)
    expected = model.predict(FRAME[kept])
    assert_allclose(model.predict(table[["a", "b"]]).compute(), expected, atol=1e-6)
    assert model.score(table[["a", "b"]], table["y"]) == pytest.approx(
        model.score(FRAME[kept], Y[kept])
    )


def test_lazy_prediction_keeps_scikit_learns_configuration():
    steps = StandardScaler(), ColumnTransformer([("a", "passthrough", ["a"])]), Ridge()
    with sklearn.config_context(transform_output="pandas"):
        model = fastens.BaggingRegressor(make_pipeline(*steps), 2).fit(FRAME, Y)
        lazy, expected = model.predict(dd.from_pandas(FRAME, 2)), model.predict(FRAME)
    assert_array_equal(lazy.compute().round(12), expected.round(12))


def test_a_polars_frame_is_sliced_by_numpy_integers():
    rows = take_rows(pl.from_pandas(FRAME), slice(np.int64(5), np.int64(9)))
    assert_array_equal(rows.to_numpy(), FRAME[5:9])
