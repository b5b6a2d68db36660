"""Replaying splits gives the very bits that following rows does."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fastens import GradientBoostingClassifier, GradientBoostingRegressor, RandomForestRegressor
from fastens.tree.features import check_features

RNG = np.random.default_rng(0)
X = RNG.normal(size=(5000, 4))
Y = X[:, 0] + np.sin(2 * X[:, 2]) + RNG.normal(size=5000)
HOLED = np.select([(Y[:, None] > 2) & (X > 0), X < -2, X > 2], [np.nan, -np.inf, np.inf], X)
FRAME = pd.DataFrame({"x": X[:, 0], "kind": (3 * X[:, 2]).round().astype(str), "none": 1.0})
MANY_LEVELS = pd.DataFrame({"x": X[:, 2], "kind": pd.qcut(X[:, 0], 250, labels=False).astype(str)})


@pytest.mark.parametrize(
    ("model", "X", "y"),
    [
        (GradientBoostingRegressor(30), HOLED, Y),
        (GradientBoostingRegressor(30), HOLED.astype(np.float32), Y),
        (GradientBoostingRegressor(30), sparse.csr_array(X * (X > 0)), Y),
        (GradientBoostingRegressor(30), FRAME.mask(HOLED[:, :3] > 1), Y),
        (GradientBoostingRegressor(30, min_samples_leaf=1), MANY_LEVELS, Y),
        (GradientBoostingClassifier(10), HOLED, np.digitize(Y, [-1, 1])),
        (RandomForestRegressor(20, max_depth=3, random_state=0), HOLED, Y),
    ],
)
def test_replayed_sums_equal_followed_ones(model, X, y):
    ensemble = model.fit(X[:600], y[:600]).ensemble_
    values = check_features(model, X, reset=False)
    assert ensemble._replay is not None
    followed = ensemble.sum(values, np.ones((len(ensemble.trees), len(y)), bool))
    np.testing.assert_array_equal(ensemble.sum(values), followed)


def test_too_many_thresholds_for_a_byte_are_followed():
    forest = RandomForestRegressor(60, max_depth=5, random_state=0).fit(X[:, :1], Y)
    assert forest.ensemble_._replay is None


def test_a_narrow_x_is_refused():
    with pytest.raises(ValueError, match="X has 2 features"):
        GradientBoostingRegressor(30).fit(X, Y).ensemble_.sum(X[:, :2])
