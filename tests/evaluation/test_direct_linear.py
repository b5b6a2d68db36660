import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, Ridge

from fastens.evaluation.direct_linear import with_direct_solver

rng = np.random.default_rng(0)
X, y = rng.normal(3, 1, size=(30, 3)), rng.normal(size=30)
TREND = np.arange(30.0)[:, None]

SOLVED = {
    "floats": X,
    "integers": (10 * X).astype(np.int8),
    "frame": pd.DataFrame(X).astype({0: int}),
}
HANDED_OVER = {
    "collinear": np.c_[X, X[:, 0]] * 1e4,
    "badly scaled": np.c_[TREND + 1e4, (TREND + 1e4) ** 2],
    "wide": rng.normal(size=(30, 40)),
    "single precision": X.astype(np.float32),
    "sparse": sparse.csr_array(X),
    "nullable": pd.DataFrame(X, dtype="Float64"),
}


@pytest.mark.parametrize("name", SOLVED | HANDED_OVER)
@pytest.mark.parametrize("weights", [None, np.arange(30.0) % 4], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    "model", [LinearRegression(), LinearRegression(fit_intercept=False), Ridge(2)], ids=repr
)
def test_predicts_as_scikit_learn_does(model, weights, name):
    features = (SOLVED | HANDED_OVER)[name]
    direct = with_direct_solver(model).fit(features, y, weights)
    assert (direct.solution_ is not None) == (name in SOLVED)
    assert_allclose(
        direct.predict(features), clone(model).fit(features, y, weights).predict(features)
    )


@pytest.mark.parametrize(
    "model",
    [LinearRegression(positive=True), Ridge(-1), Ridge(np.ones(1)), Ridge(solver="sag")],
    ids=repr,
)
def test_other_settings_keep_the_estimator(model):
    assert with_direct_solver(model) is model


def test_scikit_learn_reports_bad_values():
    with pytest.raises(ValueError, match="contains NaN"):
        with_direct_solver(Ridge()).fit(np.where(X > 4, np.nan, X), y)
