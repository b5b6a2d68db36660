"""Redraws the pictures and prints the table of boosting.md: `python docs/boosting_figures.py`."""

import matplotlib.pyplot as plt
import numpy as np
from make_images import save
from scipy.special import erf
from sklearn.datasets import load_diabetes, make_friedman1, make_moons
from what_helps import HORIZON, PERSISTENCE, simulate

import fastens
from fastens import plots

N_DATA_SETS, N_BOOTSTRAPS, N_TRAIN = 8, 15, 2500
STRENGTH = 0.1


def draw_surfaces():
    X, y = make_moons(400, noise=0.3, random_state=3)
    figure, panels = plt.subplots(1, 3, sharey=True, figsize=(9, 3), layout="constrained")
    for ax, name in zip(panels, ("GLMBoost", "GAMBoost", "TreeBoost"), strict=True):
        model = getattr(fastens, f"{name}Classifier")().fit(X, y)
        plots.plot_decision_surface(model, X, y, ax=ax).set_title(name)
        ax.label_outer()
    save("boosting-surfaces", figure)


def draw_diabetes():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
    plots.plot_coefficient_paths(fastens.GLMBoostRegressor(300).fit(X, y), ax=left)
    curves = fastens.GAMBoostRegressor(300, cv=5).fit(X, y)
    plots.plot_risk(curves, ax=right)
    save("boosting-rounds", figure)
    save("boosting-effects", plots.plot_partial_effects(curves, ["bmi", "s5", "bp"])[0].figure)


def noisy_problem(seed):
    """Overlapping 20-day returns, with their expectation given the day's features."""
    X, y, spans = simulate(N_TRAIN, 1, STRENGTH, 2 * seed)
    X_test, y_test, _ = simulate(N_TRAIN, 1, STRENGTH, 2 * seed + 1)
    decay = PERSISTENCE ** np.arange(1, HORIZON + 1)[:, None]
    a, b, c = X_test[:, :3].T
    drifts = decay * a + erf(decay * b / np.sqrt(2 - 2 * decay**2)) + decay**2 * a * c
    truth = STRENGTH * drifts.sum(axis=0) / np.sqrt(HORIZON)
    return (X, y, X_test, y_test), {"truth": truth, "spans": spans}


def clean_problem(seed):
    """Friedman's first function without noise, scaled to variance 1."""
    X, y = make_friedman1(2 * N_TRAIN, random_state=seed)
    y /= y.std()
    return (X[:N_TRAIN], y[:N_TRAIN], X[N_TRAIN:], y[N_TRAIN:]), {"truth": y[N_TRAIN:]}


def print_comparison():
    tree = fastens.DecisionTreeRegressor(max_depth=3)
    learners = {
        "one tree": tree,
        "100 bagged": fastens.BaggingRegressor(tree, max_samples=None),
        "100 boosted, `AdaBoost`": fastens.AdaBoostRegressor(tree, 100),
        "100 boosted, `TreeBoost`": fastens.TreeBoostRegressor(max_depth=3),
        "`TreeBoost` with `cv=5`": fastens.TreeBoostRegressor(max_depth=3, cv=5),
    }
    for name, learner in learners.items():
        cells = [name]
        for problem in noisy_problem, clean_problem:
            results = [
                fastens.bias_variance(
                    learner, *rows, n_rounds=N_BOOTSTRAPS, random_state=0, **known
                )
                for rows, known in map(problem, range(N_DATA_SETS))
            ]
            bias, variance = np.mean([(one.bias, one.variance) for one in results], axis=0)
            cells += [f"{value:.3f}" for value in (bias, variance, bias + variance)]
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    draw_surfaces()
    draw_diabetes()
    print_comparison()
