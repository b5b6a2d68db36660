"""With any one input in another order, a public call raises rather than pair rows wrongly."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_equal
from sklearn.linear_model import Ridge

import fastens
from fastens import Spans
from fastens._data.door import make_dataset
from fastens._data.order import check_row_order

N = 48
DAYS = pd.date_range("2021-03-01", periods=N, unit="us")
PANEL = pd.MultiIndex.from_product([DAYS[: N // 2], ["A", "B"]], names=["date", "asset"])

# X's index, and the same rows as the other inputs may label them.
LABELS = {
    "dates": (DAYS, DAYS),
    "units": (DAYS.as_unit("s"), DAYS.as_unit("ns")),
    "zones": (DAYS.tz_localize("UTC"), DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")),
    "zone and none": (DAYS.tz_localize("US/Eastern"), DAYS),
    "periods": (DAYS.to_period("D"), DAYS),
    "month ends": (
        pd.period_range("2000-01", periods=N, freq="M"),
        pd.date_range("2000", periods=N, freq="ME"),
    ),
    "text": (DAYS.strftime("%Y-%m-%d"), DAYS),
    "date objects": (pd.Index(DAYS.date), DAYS),
    "panel": (PANEL, PANEL),
    "swapped levels": (PANEL.swaplevel(), PANEL),
    "one level": (PANEL, PANEL.get_level_values("date")),
}
orders = st.integers(0, 2**32).map(lambda seed: np.random.default_rng(seed).permutation(N))


def inputs(kind):
    rng = np.random.default_rng(0)
    ours, theirs = LABELS[kind]
    X = pd.DataFrame(rng.normal(size=(N, 2)), ours, ["a", "b"])
    t1 = pd.Series(theirs.get_level_values(0) + pd.Timedelta("1D"), theirs)
    y, weights = pd.Series(X["a"].to_numpy(), theirs), pd.Series(1 + rng.random(N), theirs)
    return {"X": X, "y": y, "sample_weight": weights, "spans": t1}


def fits(estimator):
    return lambda **given: estimator.fit(**given).predict(given["X"])


CALLS = {
    "forest": fits(fastens.RandomForestRegressor(2, max_samples=1.0, random_state=0)),
    "bagging": fits(fastens.BaggingRegressor(Ridge(), 2, max_samples=1.0, random_state=0)),
    "adaboost": fits(fastens.AdaBoostRegressor(Ridge(), 2, random_state=0)),
    "glmboost": fits(fastens.GLMBoostRegressor(3)),
    "gradient": fits(fastens.GradientBoostingRegressor(3, min_samples_leaf=2)),
    "average": fits(fastens.WeightedAverageRegressor([("m", Ridge())], cv=2)),
    "stack": fits(fastens.StackingRegressor([("m", Ridge())], cv=2)),
    "cross_validate": lambda **given: fastens.cross_validate(Ridge(), cv=2, **given)["test_score"],
    "cross_val_predict": lambda **given: fastens.cross_val_predict(Ridge(), cv=2, **given),
    "cross_val_paths": lambda **given: fastens.cross_val_paths(Ridge(), **given),
    "search": fits(fastens.PurgedSearchCV(Ridge(), {}, cv=2)),
    "backtest": lambda **given: fastens.rolling_backtest(Ridge(), window=9, lead=1, **given),
    "audit": lambda **given: fastens.audit(Ridge(), cv=2, **given),
    "importance": lambda **given: fastens.permutation_importance(Ridge(), cv=2, **given),
    "compare_ensembles": lambda **given: fastens.compare_ensembles({"m": Ridge()}, **given),
    "bias_variance": lambda X, y, **rest: fastens.bias_variance(Ridge(), X, y, X, y, **rest),
}


@pytest.mark.parametrize("call", CALLS)
@given(
    st.sampled_from(list(LABELS)),
    st.sampled_from(["X", "y", "sample_weight", "spans"]),
    orders,
    st.booleans(),
)
def test_one_reordered_input_is_refused(call, kind, moved, order, as_object):
    given = inputs(kind)
    given[moved] = given[moved].iloc[order]
    if as_object:
        given["spans"] = Spans.from_t1(given["spans"])
    with pytest.raises(ValueError, match="in another order") as caught:
        CALLS[call](**given)
    assert moved in str(caught.value)


@pytest.mark.parametrize(
    "cv", [fastens.PurgedKFold(2), fastens.CombinatorialPurgedKFold(), fastens.RollingSplit(9)]
)
@given(st.sampled_from(list(LABELS)), st.sampled_from(["X", "y", "spans"]), orders)
def test_a_splitter_refuses_one_reordered_input(cv, kind, moved, order):
    given = inputs(kind)
    given[moved] = given[moved].iloc[order]
    with pytest.raises(ValueError, match="in another order"):
        next(cv.split(given["X"], given["y"], groups=given["spans"]))


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("call", ["bagging", "cross_val_predict"])
def test_inputs_reordered_together_give_what_arrays_give(call, kind):
    order = np.random.default_rng(1).permutation(N)
    given = {name: value.iloc[order] for name, value in inputs(kind).items()}
    arrays = {name: value.to_numpy() for name, value in given.items()}
    arrays["spans"] = Spans.from_t1(given["spans"])
    np.testing.assert_allclose(CALLS[call](**given), CALLS[call](**arrays), atol=1e-12)


@pytest.mark.parametrize("moved", ["y", "sample_weight"])
def test_score_checks_the_order_too(moved):
    given = inputs("panel")
    model = fastens.BaggingRegressor(Ridge(), 1, max_samples=1.0).fit(**given)
    del given["spans"]
    with pytest.raises(ValueError, match=f"{moved} has the row labels of X in another order"):
        model.score(**given | {moved: given[moved][::-1]})


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
@given(orders)
def test_a_date_column_is_held_against_the_starts(container, order):
    spans, dates = Spans(DAYS, DAYS), DAYS.to_numpy()
    make_dataset(container({"date": dates[order]}), order, spans=spans[order])
    with pytest.raises(ValueError, match="spans has the times of X in another order"):
        make_dataset(container({"date": dates[order]}), order, spans=spans)


def test_assets_swapped_within_their_dates_are_noticed():
    given = inputs("panel")
    spans = Spans.from_t1(given["spans"])
    with pytest.raises(ValueError, match="first differ at row 0"):
        check_row_order(X=given["X"].sort_index(ascending=[True, False]), spans=spans)


def test_row_numbers_are_not_mistaken_for_bars():
    table = pd.DataFrame({"bar": np.random.default_rng(0).permutation(N)})
    spans = Spans(table["bar"], table["bar"] + 2)
    order = np.argsort(table["bar"].to_numpy())
    for X in table.iloc[order], table.iloc[order].reset_index(drop=True):
        assert len(make_dataset(X, order, spans=spans[order])) == N
    with pytest.raises(ValueError, match="spans has the row labels of X in another order"):
        check_row_order(X=table.iloc[order], spans=spans)


def test_starts_and_ends_must_share_their_order():
    with pytest.raises(ValueError, match="end has the row labels of start in another order"):
        Spans(pd.Series([0, 1]), pd.Series([5, 6], [1, 0]))


TABLE = pd.DataFrame(
    {"a": np.random.default_rng(0).normal(size=400), "key": np.arange(400) * 7 % 9}
)
TABLE["y"] = TABLE["a"]
REORDERED = {
    "merge": lambda t: t.merge(dd.from_pandas(TABLE[["key"]][:9], 3), on="key", broadcast=False),
    "shuffle": lambda t: t.shuffle("key"),
    "set_index": lambda t: t.set_index("key"),
    "sort_values": lambda t: t.sort_values("key"),
    "sample": lambda t: t.sample(frac=0.5),
}


def check_pairing(step):
    table = REORDERED[step](dd.from_pandas(TABLE, 4))
    X, y = table[["a"]], table["y"]
    for model in fastens.BaggingRegressor(Ridge(1e-9), 2), fastens.GLMBoostRegressor(200):
        assert model.fit(X, y).score(X, y) > 0.9999
    with pytest.raises(ValueError, match="X comes from a Dask merge, sort, shuffle or sample"):
        model.fit(X, y.compute().to_numpy())


@pytest.mark.parametrize("step", REORDERED)
def test_one_dask_frame_keeps_its_rows_together(step):
    check_pairing(step)


@pytest.mark.slow
@pytest.mark.parametrize("step", REORDERED)
def test_one_dask_frame_keeps_its_rows_together_on_a_cluster(client, step):
    with fastens.use_dask(client), client.as_current():
        check_pairing(step)


def test_unique_labels_vouch_for_a_sorted_dask_frame():
    given = inputs("dates")
    X = dd.from_pandas(given["X"].rename_axis("day").reset_index()[::-1], 3, sort=False)
    model = fastens.BaggingRegressor(Ridge(), 2, max_samples=1.0, random_state=0)
    lazy = model.fit(**given | {"X": X.set_index("day")}).predict(given["X"])
    assert_equal(lazy, model.fit(**given).predict(given["X"]))


def test_a_dask_y_in_another_order_is_refused():
    y = dd.from_pandas(TABLE["y"][::-1], 3, sort=False)
    with pytest.raises(ValueError, match="y has the row labels of X in another order"):
        fastens.BaggingRegressor(Ridge(), 1).fit(dd.from_pandas(TABLE[["a"]], 4), y)


def test_partitions_that_change_between_reads_are_refused():
    table = dd.from_pandas(TABLE, 4).map_partitions(lambda part: part.sample(frac=1))
    with pytest.raises(ValueError, match=r"another order"):
        fastens.BaggingRegressor(Ridge(), 1).fit(table[["a"]], table["y"])
