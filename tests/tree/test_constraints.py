import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble

from fastens import (
    DecisionTreeClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(1200, 3)), columns=["up", "down", "free"])
Z = (X["up"] + np.sin(4 * X["up"]) - X["down"] + X["free"] ** 2 + rng.normal(size=1200)).to_numpy()
RULES = {"up": 1, "down": -1}


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(3),
        RandomForestRegressor(3, max_leaf_nodes=50),
        ExtraTreesRegressor(3),
        RandomForestClassifier(3),
        RandomForestClassifier(3, voting="hard"),
        DecisionTreeClassifier(criterion="entropy"),
    ],
)
def test_constraints_hold_to_the_last_bit(model):
    holed, classifies = X.mask(rng.random(X.shape) < 0.1), hasattr(model, "predict_proba")
    model.set_params(monotonic_cst=RULES, random_state=0)
    model.fit(holed, Z > 1 if classifies else Z, rng.uniform(0.1, 3, len(Z)))
    grid = np.r_[-np.inf, np.linspace(-3, 3, 60), np.inf]
    for name, direction in RULES.items():
        rows = holed.iloc[np.arange(80).repeat(len(grid))].assign(**{name: np.tile(grid, 80)})
        curves = model.predict_proba(rows)[:, 1] if classifies else model.predict(rows)
        rises = direction * np.diff(curves.reshape(80, -1))
        assert rises.min() >= 0
        assert rises.max() > 0


def test_a_constrained_forest_is_as_accurate_as_scikit_learns():
    ours, theirs = (
        kind(20, monotonic_cst=[1, -1, 0], random_state=0)
        .fit(X[:600], Z[:600])
        .score(X[600:], Z[600:])
        for kind in (RandomForestRegressor, sklearn.ensemble.RandomForestRegressor)
    )
    assert ours > theirs - 0.02


@pytest.mark.parametrize("level", [-5, 5])
def test_missing_values_are_free_of_the_constraint(level):
    model = RandomForestRegressor(1, bootstrap=False, monotonic_cst=[1])
    for n_copies in 1, 50:
        x = np.array([[1], [1], [np.nan]]).repeat(n_copies, axis=0)
        y = np.repeat([0, 0, level], n_copies)
        assert model.fit(x, y).predict(x).tolist() == y.tolist()


@pytest.mark.parametrize(
    ("rules", "y", "message"),
    [
        ({"sector": 1}, Z > 0, "column 'sector', which is categorical"),
        ({"size": 1}, Z > 0, "column 'size', but X has no such column"),
        ({4: 1}, Z > 0, "column 4, but X has 4 columns"),
        ({"up": 2}, Z > 0, "2 for column 'up'"),
        ([1, 0], Z > 0, "each of X's 4 features"),
        (RULES, np.sign(Z.round()), "two classes"),
    ],
)
def test_a_bad_constraint_is_named(rules, y, message):
    with pytest.raises(ValueError, match=message):
        RandomForestClassifier(2, monotonic_cst=rules).fit(X.assign(sector="banks"), y)
