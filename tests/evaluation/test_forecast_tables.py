import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.naive_bayes import GaussianNB

from fastens import Spans, rolling_backtest
from fastens.datasets import load_ecb_panel
from fastens.evaluation.forecast_tables import compare_forecasts, summarize_backtest
from fastens.evaluation.intervals import half_widths

rng = np.random.default_rng(0)
DAYS = np.arange(150).repeat(6)
X = rng.normal(size=(900, 1))
Y = X[:, 0] + rng.normal(size=900)
OPTIONS = {"spans": Spans(DAYS, DAYS + 3), "lead": 1, "step": 10, "horizon": 20}
MODELS = {"mean": DummyRegressor(), "line": LinearRegression()}
TABLE = rolling_backtest(MODELS, X, Y, coverage=0.8, **OPTIONS)


def overlapping(rng, n_days, horizon, width):
    """Sums of the next `horizon` steps, of unit variance."""
    walk = rng.normal(size=(n_days + horizon, width)).cumsum(axis=0)
    return (walk[horizon:] - walk[:-horizon]) / horizon**0.5


def test_summary_in_any_row_order():
    summary = summarize_backtest(TABLE.sample(frac=1, random_state=0), "r2").loc["line"]
    line = TABLE[TABLE["model"] == "line"]
    pairs = line.groupby(["origin", "target"])[["actual", "predicted"]].corr("spearman")
    assert summary["rank_ic"] == pytest.approx(pairs.xs("actual", level=2)["predicted"].mean())
    assert summary["r2"] == pytest.approx(r2_score(line["actual"], line["predicted"]))
    line = line.dropna(subset="upper")
    assert summary["width"] == pytest.approx(2 * (line["upper"] - line["predicted"]).mean())
    inside = line["error"].abs() <= line["upper"] - line["predicted"]
    assert summary["coverage"] == pytest.approx(inside.mean())


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error", "rank_ic"])
def test_forecasts_are_paired_by_what_they_forecast(scoring):
    result = compare_forecasts(TABLE, scoring)
    assert result.index.tolist() == ["line", "mean"]
    summary = summarize_backtest(TABLE).loc[result.index]
    scores = {None: -(summary["rmse"] ** 2), "rank_ic": summary["rank_ic"]}.get(
        scoring, -summary["mae"]
    )
    assert_allclose(result["score"], scores)
    assert_allclose(result["difference"], scores.max() - scores, atol=1e-12)
    assert result["p_value"]["mean"] < 0.01
    assert result.loc["line", "difference":].tolist() == [0, 0, 1]

    late = TABLE["target"] > 60
    uneven = TABLE[late | (TABLE["model"] == "mean")].sample(frac=1, random_state=0)
    assert_frame_equal(compare_forecasts(uneven, scoring), compare_forecasts(TABLE[late], scoring))


@pytest.mark.parametrize("labels", [[-1.0, 0.0, 1.0], [5, 2, 9], ["a", "b", "c"]])
def test_classifiers_are_compared_by_accuracy(labels):
    y = np.array(labels)[np.digitize(Y, [-1, 1])]
    table = rolling_backtest({"bayes": GaussianNB(), "usual": DummyClassifier()}, X, y, **OPTIONS)
    assert_allclose(compare_forecasts(table)["score"], summarize_backtest(table)["hit_rate"])


def test_names_are_not_ranked_by_the_alphabet():
    y = np.array(["low", "mid", "high"])[np.digitize(Y, [-1, 1])]
    table = rolling_backtest(GaussianNB(), X, y, **OPTIONS)
    assert "rank_ic" not in summarize_backtest(table)
    with pytest.raises(ValueError, match="order of y's classes"):
        summarize_backtest(table, scoring="rank_ic")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE[TABLE["model"] == "line"], "at least two models"),
        (pd.concat([TABLE, TABLE]), "several forecasts of 'mean'"),
        (TABLE.assign(actual=range(len(TABLE))), "other actual values for 'line'"),
        (TABLE.assign(row=range(len(TABLE))), "share no forecast"),
        (TABLE.assign(error=TABLE["error"].mask(TABLE.index == 3)), "NaN or infinite for 'mean'"),
    ],
)
def test_tables_that_cannot_be_compared(table, message):
    with pytest.raises(ValueError, match=message):
        compare_forecasts(table)


@pytest.mark.slow
@pytest.mark.parametrize(("n_models", "says_when_known"), [(2, True), (2, False), (6, True)])
def test_equally_good_models_are_rarely_told_apart(n_models, says_when_known):
    rng, days, alarms = np.random.default_rng(0), np.tile(np.arange(1000), n_models), []
    table = pd.DataFrame({"model": np.arange(n_models).repeat(1000), "target": days, "actual": 0.0})
    table = table.assign(known=days + 20) if says_when_known else table
    for _ in range(400):
        errors = (overlapping(rng, 1000, 20, n_models) + overlapping(rng, 1000, 20, 1)).T.ravel()
        result = compare_forecasts(table.assign(predicted=errors, error=errors))
        alarms.append(result["p_value"].min() < 0.05)
    assert 0.015 < np.mean(alarms) < 0.075


def test_a_band_rests_only_on_errors_known_at_its_origin():
    changed = rolling_backtest(MODELS, X, Y + 50 * (DAYS + 3 > 79), coverage=0.8, **OPTIONS)
    early = TABLE["origin"] <= 79
    assert_array_equal(changed["upper"][early], TABLE["upper"][early])
    assert_array_equal(TABLE["lower"].isna(), TABLE["origin"] == 29)
    widths = [
        (table["upper"] - table["lower"])[table["origin"] == 89] for table in (changed, TABLE)
    ]
    assert (widths[0] > 2 * widths[1]).all()
    short = {**OPTIONS, "spans": OPTIONS["spans"][:500]}
    short = rolling_backtest(MODELS["line"], X[:500], Y[:500], coverage=0.8, **short)
    assert_array_equal(short["upper"], TABLE.query("model == 'line' and row < 500")["upper"])


@pytest.mark.parametrize("coverage", [0.5, 0.9])
@pytest.mark.parametrize("jump", [4, 0.25])
def test_coverage_holds_across_a_jump_in_volatility_for_calm_and_wild_assets(jump, coverage):
    days, assets = np.arange(3000).repeat(8), np.tile(np.arange(8), 3000)
    errors = overlapping(np.random.default_rng(1), 3000, 20, 8).ravel()
    errors *= np.where(days < 1500, 1, jump) * np.where(assets < 4, 1, 100)
    inside = np.abs(errors) <= half_widths(errors, assets, days - days % 10, days + 20, coverage)
    for part in (days >= 100) & (days < 1500), days >= 1500, (days >= 100) & (assets < 4):
        assert inside[part].mean() == pytest.approx(coverage, abs=0.03)


@pytest.mark.parametrize("horizon", [20, 40])
def test_coverage_holds_on_the_currency_panel(horizon):
    panel = load_ecb_panel(horizon)
    options = {"spans": panel.spans, "assets": panel.assets, "lead": 1, "step": 90, "horizon": 90}
    table = rolling_backtest(
        DummyRegressor(), panel.X, panel.returns, window=730, coverage=0.9, **options
    )
    assert summarize_backtest(table)["coverage"].item() == pytest.approx(0.9, abs=0.03)


def test_a_perfect_model_gets_a_band_of_no_width():
    table = rolling_backtest(DummyRegressor(), X, np.ones(900), coverage=0.9, **OPTIONS)
    assert summarize_backtest(table)[["coverage", "width"]].to_numpy().tolist() == [[1, 0]]
