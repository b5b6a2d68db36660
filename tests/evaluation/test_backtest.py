import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.tree import DecisionTreeClassifier

from fastens import (
    BaggingRegressor,
    RollingSplit,
    Spans,
    StackingRegressor,
    WeightedAverageRegressor,
    combination_weights,
    rolling_backtest,
    use_dask,
)
from fastens.evaluation.forecast_tables import summarize_backtest

rng = np.random.default_rng(0)
DAY = pd.Timedelta(days=1)
DAYS = pd.date_range("2021-02-15", periods=70)
X = np.arange(70.0)[:, None]
y = 0.02 * X[:, 0] ** 2 + rng.normal(size=70)
MODELS = {"line": LinearRegression(), "mean": DummyRegressor()}
COLUMNS = ["origin", "target", "predicted", "actual", "error", "relative_error"]


class Echo(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return X[:, 0]


def plain_loop(present, days, window, lead):
    records = []
    for target in present[present >= window - 1 + lead]:
        origin = target - lead
        train = present[(present > origin - window) & (present <= origin)]
        predicted = np.polyval(np.polyfit(X[train, 0], y[train], 1), X[target, 0])
        error = predicted - y[target]
        change = predicted - y[train[-1]]
        records.append([days[origin], days[target], predicted, y[target], error, error / change])
    return pd.DataFrame(records, columns=COLUMNS)


@pytest.mark.parametrize(
    "days",
    [DAYS, DAYS.tz_localize("America/New_York"), pd.date_range("2001", periods=70, freq="MS")],
    ids=["naive", "summer time", "monthly"],
)
def test_equals_a_plain_loop_with_missing_periods_in_any_row_order(days):
    present = np.delete(np.arange(70), [5, 31, 32, 40, 47, 60])
    rows = rng.permutation(present)
    table = rolling_backtest(LinearRegression(), X[rows], y[rows], times=days[rows])
    assert_frame_equal(table, plain_loop(present, days, 30, 7))


def test_every_business_day_gets_a_forecast():
    present = np.flatnonzero(DAYS.day_of_week < 5)
    table = rolling_backtest(
        LinearRegression(), X[present], y[present], times=DAYS[present], lead=1
    )
    assert_frame_equal(table, plain_loop(present, DAYS, 30, 1))


@pytest.mark.parametrize("dtype", ["float64", "Float64", "object"])
def test_a_missing_y_counts_as_an_absent_row(dtype):
    gappy = pd.Series(y, dtype=dtype).mask(np.isin(np.arange(70), [33, 50]))
    table = rolling_backtest(LinearRegression(), X, gappy, times=DAYS)
    assert_frame_equal(table, plain_loop(np.delete(np.arange(70), [33, 50]), DAYS, 30, 7))


@pytest.mark.parametrize("step", [1, 7, 7 * DAY, np.timedelta64(7, "D"), "7D"])
@pytest.mark.parametrize(("column", "day"), [("origin", 3), ("target", "Thursday")])
def test_weekdays_select_rows_of_the_full_table(column, day, step):
    full = plain_loop(np.arange(70), DAYS, 30, 3)
    options = {f"{column}_weekday": day, "step": step, "lead": 3}
    table = rolling_backtest(LinearRegression(), X, y, times=DAYS, **options)
    assert_frame_equal(table, full[full[column].dt.day_of_week == 3].reset_index(drop=True))


def test_a_horizon_forecasts_several_targets_from_each_origin():
    options = {"times": DAYS, "lead": 1, "horizon": 10, "step": 10, "expanding": True}
    table = rolling_backtest(DummyRegressor(), X, y, **options)
    assert_array_equal(table["target"], DAYS[30:])
    assert_allclose(table["predicted"], np.repeat([y[:n].mean() for n in (30, 40, 50, 60)], 10))
    mondays = rolling_backtest(DummyRegressor(), X, y, target_weekday="mon", **options)
    assert_frame_equal(mondays, table[DAYS[30:].day_of_week == 0].reset_index(drop=True))


def test_the_last_partial_horizon_is_forecast_as_it_would_be_with_more_data():
    options = {"lead": 2, "horizon": 10, "step": 10}
    full = rolling_backtest(LinearRegression(), X, y, times=DAYS, **options)
    assert_array_equal(full["target"], DAYS[31:])
    short = rolling_backtest(LinearRegression(), X[:55], y[:55], times=DAYS[:55], **options)
    assert_frame_equal(short, full[:24])


def test_assets_tell_the_period_where_the_pooled_stamps_would_not():
    days = pd.date_range("2020-01-01", "2021-12-31")
    days = days[days.day <= 28]  # Each asset reports on its own day of the month.
    zeros = np.zeros(len(days))
    table = rolling_backtest(
        DummyRegressor(), zeros[:, None], zeros, times=days, assets=days.day, window=12, lead=1
    )
    assert_array_equal(table["target"], days[days.year == 2021])
    assert (table["origin"].dt.day == 28).all()


def test_no_predicted_change_gives_a_nan_relative_error():
    table = rolling_backtest(DummyRegressor(), X, y, times=range(70), window=1)
    assert table["relative_error"].isna().all()
    assert_array_equal(table["error"], y[:-7] - y[7:])
    flat = rolling_backtest(LinearRegression(), X, np.full(70, 0.1), times=DAYS)
    assert flat["relative_error"].isna().all()


def test_forward_labels_train_once_they_have_ended_and_open_ones_never():
    ends = np.where(np.arange(70) == 28, np.nan, np.arange(70) + 5)
    table = rolling_backtest(
        DummyRegressor(), X, y, spans=Spans(range(70), ends), window=10, lead=1
    )
    for row in table.itertuples():
        known = [i for i in range(row.origin - 9, row.origin - 4) if i != 28]
        assert row.predicted == pytest.approx(y[known].mean())
        assert row.relative_error == pytest.approx(row.error / (row.predicted - y[known[-1]]))


def test_panels_name_their_rows_and_compare_with_each_assets_last_value():
    panel = {"X": np.tile(X, (2, 1)), "y": np.append(y, -y), "times": DAYS.append(DAYS)}
    table = rolling_backtest(Echo(), **panel, assets=np.repeat(["a", "b"], 70))
    assert table["asset"].tolist() == ["a", "b"] * 34
    assert_array_equal(table["actual"], panel["y"][table["row"]])
    change = table["predicted"] - panel["y"][table["row"] - 7]
    assert_allclose(table["relative_error"], table["error"] / change)
    assert rolling_backtest(Echo(), **panel)["relative_error"].isna().all()


def test_a_panels_index_names_its_assets_and_guards_the_order():
    index = pd.MultiIndex.from_product([["a", "b"], DAYS])
    frame, target = pd.DataFrame(np.tile(X, (2, 1)), index), pd.Series(np.append(y, -y), index)
    assets, times = map(index.get_level_values, (0, 1))
    expected = rolling_backtest(
        Ridge(), frame.to_numpy(), target.to_numpy(), times=times, assets=assets
    )
    assert_frame_equal(rolling_backtest(Ridge(), frame, target, times=times), expected)
    inputs = {"y": target, "times": times, "assets": pd.Series(assets, index)}
    for name, value in inputs.items():
        with pytest.raises(ValueError, match="another order"):
            rolling_backtest(Ridge(), frame, **inputs | {name: value[::-1]})


def test_a_masked_y_counts_as_missing():
    table = rolling_backtest(
        LinearRegression(), X, np.ma.masked_array(y, X[:, 0] == 33), times=DAYS
    )
    assert_frame_equal(table, plain_loop(np.delete(np.arange(70), 33), DAYS, 30, 7))


def test_combinations_weigh_by_the_errors_known_at_each_origin():
    methods, weights = ["grid", "precision", "covariance", "simplex"], 1 + np.arange(70) % 3
    table = rolling_backtest(
        MODELS, X, y, times=DAYS, window=10, combine=methods, sample_weight=weights
    )
    members = table[table["model"].isin(MODELS)]
    errors = members.pivot(index="target", columns="model", values="error")
    for row in table[table["model"].isin(methods)].itertuples():
        known, expected = errors[: row.origin], [0.5, 0.5]
        if len(known):
            known_weights = weights[16 : 16 + len(known)]
            expected = combination_weights(known, row.model, sample_weight=known_weights)
        assert_allclose([row.weight_line, row.weight_mean], expected, atol=1e-9)
        assert row.error == pytest.approx(errors.loc[row.target] @ expected)


@pytest.mark.parametrize("labels", [[-1, 1], [False, True], ["down", "up"]])
def test_classifiers_with_windows_of_one_class(labels):
    codes = (np.arange(70) > 35) * rng.integers(2, size=70)
    models = {"logit": LogisticRegression(), "ridge": RidgeClassifier()}
    table = rolling_backtest(
        models, codes[:, None], np.array(labels)[codes], times=DAYS, step=3, combine="covariance"
    )
    assert_array_equal(table["error"] == 0, table["predicted"] == table["actual"])
    assert (table["predicted"][table["origin"] <= DAYS[35]] == labels[0]).all()
    assert (table["error"][table["origin"] > DAYS[55]] == 0).all()


def test_overlapping_labels_show_no_skill_on_a_random_walk():
    walk = np.random.default_rng(1).normal(size=(1520, 8)).cumsum(axis=0)
    bars = np.arange(1500).repeat(8)
    features = np.column_stack([bars, np.tile(np.arange(8), 1500) * 1e4])
    rises, tree = (walk[20:] > walk[:-20]).ravel(), DecisionTreeClassifier(random_state=0)

    def accuracy(**when):
        table = rolling_backtest(tree, features, rises, window=40, lead=1, step=20, **when)
        return summarize_backtest(table)["hit_rate"].item()

    assert accuracy(times=bars) > 0.8
    assert abs(accuracy(spans=Spans(bars, bars + 20)) - 0.5) < 0.07


@settings(max_examples=8)
@given(seed=st.integers(0, 10**6), labelled=st.booleans(), expanding=st.booleans())
def test_nothing_unknown_at_an_origin_changes_its_forecasts(seed, labelled, expanding):
    rng = np.random.default_rng(seed)
    days = DAYS.tz_localize("Europe/Paris")[rng.permutation(np.arange(150) % 60)[:130]]
    ends = (days + rng.integers(0, 4, 130) * DAY).where(rng.random(130) > 0.05)
    when = {"spans": Spans(days, ends)} if labelled else {"times": days}
    features, target = rng.normal(size=(130, 2)), rng.normal(size=130)
    members = [("bagged", BaggingRegressor(Ridge(), 2, random_state=0)), ("mean", DummyRegressor())]
    models = {
        "average": WeightedAverageRegressor(members, "covariance", cv=2),
        "stack": StackingRegressor(members, Ridge(), RollingSplit(10, horizon=5, step=20)),
    }

    def backtest(features, target):
        options = {"window": 25, "lead": 2, "step": 8, "horizon": 4, "expanding": expanding}
        return rolling_backtest(models, features, target, combine="simplex", **options, **when)

    before = backtest(features, target)
    origin, row = before.loc[rng.integers(len(before)), ["origin", "row"]]
    unknown = ~((ends if labelled else days) <= origin)
    later = (days > origin) & (np.arange(130) != row)
    after = backtest(features + 50 * later[:, None], target + 50 * unknown * rng.normal(size=130))
    same = (before["origin"] == origin) & (before["row"] == row)
    assert same.sum() == 3
    assert_array_equal(after["predicted"][same], before["predicted"][same])
    assert not after["predicted"].equals(before["predicted"])


def test_combinations_favour_the_right_weak_signal_beside_a_strong_market():
    rng, days = np.random.default_rng(0), np.arange(600).repeat(40)
    signal = rng.normal(size=(len(days), 1))
    market = np.convolve(rng.normal(size=619), np.ones(20) / 20**0.5, "valid")
    target = 0.1 * signal[:, 0] + market[days] + rng.normal(size=len(days))
    options = {"spans": Spans(days, days + 20), "window": 200, "lead": 1, "step": 50, "horizon": 50}
    table = rolling_backtest(MODELS, signal, target, combine="simplex", **options)
    assert table["weight_line"].iloc[-1] > 0.6
    assert (summarize_backtest(table)["rank_ic"].drop("mean") > 0.07).all()


def test_summary():
    table = pd.DataFrame(
        {"model": ["b", "b", "a"], "error": [3.0, -4.0, 0.0], "relative_error": [np.nan, -2, 0]}
    ).assign(target=0, predicted=0, actual=0)
    summary = summarize_backtest(table)
    assert summary.index.tolist() == ["b", "a"]
    assert_allclose(summary, [[2, -0.5, 3.5, 12.5**0.5, 0, 2], [1, 0, 0, 0, 1, 0]])
    with pytest.raises(ValueError, match="rolling_backtest returns"):
        summarize_backtest(summary)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"times": None}, "must know when each y became known"),
        ({"window": 71}, "window=71 is longer than the data"),
        ({"times": DAYS[1:]}, "times has 69 rows"),
        ({"assets": ["a"]}, "assets must have shape"),
        ({"y": np.full(70, np.nan)}, "no value that is not missing"),
        ({"y": np.where(X[:, 0] == 9, np.inf, y)}, "infinity at row 9"),
        ({"y": np.c_[y, y]}, "1d array"),
        ({"estimator": None}, "must be an estimator"),
        ({"estimator": Echo(), "X": np.where(X == 50, np.nan, X)}, "NaN or infinity at row 50"),
        ({"combine": "precision"}, "combine needs several models"),
        ({"estimator": MODELS | {"echo": Echo()}, "combine": "grid"}, "exactly two models"),
        ({"estimator": dict.fromkeys("ab", Echo()), "y": y * 1e200, "combine": "equal"}, "square"),
        ({"coverage": 1}, "coverage must be"),
        ({"estimator": RidgeClassifier(), "coverage": 0.9}, "coverage needs a regressor"),
        ({"origin_weekday": 7}, "origin_weekday must be at most 6"),
        ({"target_weekday": "someday"}, "weekday's name"),
        ({"target_weekday": 0, "times": range(70)}, "needs timestamps"),
        ({"origin_weekday": 0, "target_weekday": 1}, "no forecast meets"),
    ],
)
def test_bad_input_names_the_cause(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rolling_backtest(**{"estimator": Ridge(), "X": X, "y": y, "times": DAYS} | options)


@pytest.mark.slow
def test_identical_on_any_backend(client):
    import dask.array

    models = MODELS | {"bagged": BaggingRegressor(Ridge(), 3, random_state=0)}
    options = {"spans": Spans(DAYS, DAYS + 2 * DAY), "combine": "covariance"}
    serial = rolling_backtest(models, X, y, n_jobs=1, **options)
    assert_frame_equal(
        rolling_backtest(models, X, y, n_jobs=3, **options), serial, check_exact=True
    )
    with use_dask(client):
        for features in X, dask.array.from_array(X, chunks=(25, 1)):
            remote = rolling_backtest(models, features, y, **options)
            assert_frame_equal(remote, serial, check_exact=True)


def test_origins_with_only_zero_weights_are_skipped():
    weights = X[:, 0] >= 40
    table = rolling_backtest(DummyRegressor(), X, y, times=DAYS, sample_weight=weights)
    assert table["origin"].iloc[0] == DAYS[40]
    assert_allclose(table["predicted"][:3], np.cumsum(y[40:43]) / [1, 2, 3])
