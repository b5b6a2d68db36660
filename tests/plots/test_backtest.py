import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression

from fastens import rolling_backtest
from fastens.plots import plot_backtest

X = np.arange(45.0)[:, None]
DAYS = pd.date_range("2024-03-01", periods=45, tz="Asia/Tokyo")


def test_draws_the_actual_values_and_each_model_under_its_literal_name():
    models = {"_line": LinearRegression(), r"$\mean$": DummyRegressor()}
    table = rolling_backtest(models, X, X[:, 0] ** 2, times=DAYS)
    ax = plot_backtest(table, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    drawn = np.concatenate([line.get_ydata() for line in ax.lines])
    assert_array_equal(drawn, np.append(X[36:] ** 2, table["predicted"]))
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert names == ["actual", "_line", r"\$\mean\$"]


@pytest.mark.parametrize("show", ["predicted", "error"])
def test_the_band_is_shaded_where_it_is_known(show):
    table = rolling_backtest(
        DummyRegressor(), X, X[:, 0], times=DAYS, window=5, lead=1, coverage=0.8
    )
    [band] = plot_backtest(table, show, ax=Figure().subplots()).collections
    ends = table[["lower", "upper"]].sub(table["predicted"] * (show == "error"), axis=0).dropna()
    assert set(band.get_paths()[0].vertices[:, 1]) == set(ends.to_numpy().ravel())


def test_labels_that_are_not_numbers_show_their_errors():
    table = rolling_backtest(DummyClassifier(), X, ["a", "a", "b"] * 15, times=range(45))
    with pytest.raises(ValueError, match="show='error'"):
        plot_backtest(table)
    ax = plot_backtest(table, "error", ax=Figure().subplots())
    assert_array_equal(ax.lines[-1].get_ydata(), [0, 0, 1] * 3)
