"""Redraws the pictures of the manual: `python docs/make_images.py`."""

import io
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from sklearn.datasets import make_friedman1, make_moons
from sklearn.linear_model import LinearRegression

import fastens
from fastens import plots
from fastens.datasets import load_ecb_panel, load_ecb_rates

IMAGES = Path(__file__).parent / "images"


def save(name, figure):
    """Write a PNG of 256 colours, a third of the usual size."""
    buffer = io.BytesIO()
    figure.savefig(buffer, dpi=100)
    image = Image.open(buffer).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    image.save(IMAGES / f"{name}.png", optimize=True)
    plt.close(figure)


def draw_theory():
    save("bagging-std", plots.plot_bagging_std().figure)
    save("bagging-accuracy", plots.plot_bagging_accuracy().figure)


def draw_overlap():
    generator = np.random.default_rng(0)
    starts = np.sort(generator.integers(1000, size=250))
    spans = fastens.Spans(starts, starts + generator.integers(2, 40, size=250))
    figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(7, 4.2), layout="constrained")
    plots.plot_concurrency(spans, ax=top).set_xlabel("")
    plots.plot_uniqueness(spans, ax=bottom)
    save("overlap", figure)
    save("folds", plots.plot_folds(fastens.PurgedKFold(5, embargo=20), spans=spans).figure)


def draw_audit():
    data = load_ecb_panel()
    forest = fastens.RandomForestClassifier(random_state=0)
    result = fastens.audit(forest, data.X, data.y, spans=data.spans, random_state=0)
    print(result)
    save("audit", plots.plot_audit(result).figure)


def draw_search():
    data = load_ecb_panel()
    forest = fastens.RandomForestClassifier(30, max_samples="uniqueness", random_state=0)
    grid = {"max_depth": [2, 4, 8], "min_samples_leaf": [1, 20]}
    search = fastens.PurgedSearchCV(forest, grid, scoring="neg_log_loss")
    save("search", plots.plot_search(search.fit(data.X, data.y, spans=data.spans)).figure)


def draw_backtest():
    dollar = load_ecb_rates()["USD"]["2022-01-01":"2022-12-31"]
    day = (dollar.index - dollar.index[0]).days.to_numpy()[:, None]
    line = LinearRegression()
    table = fastens.rolling_backtest(line, day, dollar, times=dollar.index, coverage=0.9)
    save("backtest", plots.plot_backtest(table).figure)


def draw_shap():
    data = load_ecb_panel()
    train = slice(-20_000, -5_000)
    forest = fastens.RandomForestRegressor(50, min_samples_leaf=20, random_state=0)
    forest.fit(data.X[train], data.volatility[train], spans=data.spans[train])
    save("shap", plots.plot_shap_summary(fastens.shap_values(forest, data.X[-4_000:])).figure)


def draw_regression():
    X, truth = make_friedman1(1500, random_state=0)
    y = truth + np.random.default_rng(0).normal(size=1500)
    split = X[:500], y[:500], X[500:], y[500:]
    forest = fastens.RandomForestRegressor(200, random_state=0)
    learners = {
        "line": LinearRegression(),
        "tree": fastens.DecisionTreeRegressor(),
        "forest": forest,
    }
    results = {
        name: fastens.bias_variance(learner, *split, n_rounds=30, truth=truth[500:], random_state=0)
        for name, learner in learners.items()
    }
    save("bias-variance", plots.plot_bias_variance(results).figure)
    importances = fastens.permutation_importance(forest, X, y, random_state=0)
    save("importances", plots.plot_importances(importances).figure)
    save("members", plots.plot_score_by_members(forest.fit(*split[:2]), *split[2:]).figure)


def draw_surfaces():
    X, y = make_moons(200, noise=0.3, random_state=0)
    forest = fastens.RandomForestClassifier(200, random_state=0).fit(X, y)
    figure, panels = plt.subplots(1, 3, sharey=True, figsize=(10, 3.4), layout="constrained")
    views = {"one tree": 0, "five trees": range(5), "the average of 200": None}
    for ax, (title, members) in zip(panels, views.items(), strict=True):
        plots.plot_decision_surface(forest, X, y, members=members, ax=ax).set_title(title)
        ax.label_outer()
    save("surfaces", figure)


if __name__ == "__main__":
    studies = draw_audit, draw_search, draw_backtest, draw_shap
    for draw in draw_theory, draw_overlap, *studies, draw_regression, draw_surfaces:
        draw()
