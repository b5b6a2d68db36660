import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from fastens import GAMBoostRegressor, GLMBoostRegressor, TreeBoostClassifier
from fastens.plots import plot_coefficient_paths, plot_partial_effects, plot_risk

X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), columns=["_a", r"$\b$", "c"])
Y = X.iloc[:, 0] + 2 * X.iloc[:, 1]


def test_paths_end_at_the_coefficients_and_names_stay_text():
    model = GLMBoostRegressor(20).fit(X, Y)
    ax = plot_coefficient_paths(model, ax=Figure().subplots())
    assert [line.get_ydata()[-1] for line in ax.lines] == pytest.approx(model.coef_[[1, 0]])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [r"\$\b\$", "_a"]
    ax.figure.draw_without_rendering()


def test_partial_effects_get_a_panel_each():
    model = GAMBoostRegressor(200).fit(X, Y)
    panels = plot_partial_effects(model, ["_a", 1])
    slopes = [np.polyfit(*panel.lines[-1].get_data(), 1)[0] for panel in panels]
    assert slopes == pytest.approx([1, 2], abs=0.01)
    panels[0].figure.draw_without_rendering()
    pyplot.close(panels[0].figure)
    ax = Figure().subplots()
    assert plot_partial_effects(model, ax=ax) is ax
    assert ax.get_xlabel() == r"\$\b\$"
    with pytest.raises(ValueError, match="'d'"):
        plot_partial_effects(model, "d")


def test_risk_marks_the_chosen_round():
    model = TreeBoostClassifier(20, cv=3).fit(X, Y > 0)
    ax = plot_risk(model, ax=Figure().subplots())
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), model.train_loss_)
    assert ax.lines[-1].get_xdata()[0] == model.n_estimators_
    with pytest.raises(TypeError, match="must be a GLMBoost model"):
        plot_coefficient_paths(model)


def test_paths_say_so_when_no_feature_was_chosen():
    ax = plot_coefficient_paths(GLMBoostRegressor(cv=3).fit(X, Y * 0), ax=Figure().subplots())
    assert [text.get_text() for text in ax.texts] == ["No round chose a feature"]
    assert ax.get_xlim() == (0, 1)
