import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

from fastens import cross_validate
from fastens.learners.direct_linear import fit_directly, is_least_squares, linear_output

rng = np.random.default_rng(0)
X, y = rng.normal(3, 1, size=(30, 3)), rng.normal(size=30)
TREND = np.arange(30.0)[:, None]

SOLVED = {
    "floats": X,
    "integers": (10 * X).astype(np.int8),
    "names": pd.DataFrame(X, columns=list("abc")),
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
    direct, theirs = clone(model), clone(model).fit(features, y, weights)
    # A penalty makes the ill-conditioned problems solvable.
    penalised = isinstance(model, Ridge) and name in ("collinear", "badly scaled")
    assert fit_directly(direct, features, y, weights) == (name in SOLVED or penalised)
    if name in SOLVED or penalised:
        assert vars(direct).keys() == vars(theirs).keys()
        assert_allclose(direct.predict(features), theirs.predict(features))
        assert_allclose(linear_output(direct, features, "predict"), theirs.predict(features))
    else:
        assert vars(direct) == vars(clone(model))


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_a_logistic_regression_answers_as_scikit_learn_does(method):
    model = LogisticRegression().fit(X, np.where(y > 0, 7, -1))
    assert_allclose(linear_output(model, X, method), getattr(model, method)(X))


def test_other_columns_are_left_for_the_model_to_refuse():
    frame = SOLVED["names"]
    assert linear_output(Ridge().fit(frame, y), frame.iloc[:, ::-1], "predict") is None


@pytest.mark.parametrize(
    "model",
    [LinearRegression(positive=True), Ridge(-1), Ridge(np.ones(1)), Ridge(solver="sag")],
    ids=repr,
)
def test_other_settings_keep_the_estimator(model):
    assert not is_least_squares(model)


def test_scikit_learn_reports_bad_values():
    with pytest.raises(ValueError, match="contains NaN"):
        cross_validate(Ridge(), np.where(X > 4, np.nan, X), y)
