import logging
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.inspection import partial_dependence

from fastens.compat import sklearn as ours
from fastens.compat.sklearn.gradient import _rounds_until_stop

RNG = np.random.default_rng(0)
# With few values and small trees, both libraries weigh the same splits, and no two of them tie.
X = RNG.integers(0, 12, (1500, 4)).astype(float)
SIGNAL = X[:, 0] - abs(X[:, 1] - 5) + RNG.normal(0, 2, len(X))
TARGETS = {
    "squared_error": SIGNAL,
    "poisson": RNG.poisson(np.exp(SIGNAL / 8)),
    "binary": np.where(SIGNAL > 2, "up", "down"),
    "classes": np.digitize(SIGNAL, [0, 4]),
}
SMALL = {"max_iter": 6, "max_leaf_nodes": 4, "random_state": 0}


@pytest.fixture(autouse=True)
def log(caplog):
    caplog.set_level(logging.INFO, "fastens.compat")
    return caplog


def pair(task, **options):
    """The patched estimator and the original."""
    regresses = task in ("squared_error", "poisson", "quantile", "absolute_error")
    name = "HistGradientBoosting" + ("Regressor" if regresses else "Classifier")
    options = SMALL | options | ({"loss": task} if regresses else {})
    return [getattr(home, name)(**options) for home in (ours, sklearn.ensemble)]


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize("weights", [None, 10.0 + np.arange(len(X)) % 7])
def test_scores_and_stopping_are_the_originals(task, weights, log):
    options = {"early_stopping": True, "n_iter_no_change": 2, "tol": 0.05, "max_iter": 90}
    models = [m.fit(X, TARGETS[task], weights) for m in pair(task, l2_regularization=50, **options)]
    assert "fell back" not in log.text
    assert models[0].n_iter_ == models[1].n_iter_ < 90
    for name in "train_score_", "validation_score_":
        assert_allclose(*(getattr(model, name) for model in models), rtol=1e-3)
    assert_allclose(*(scores(model, X) for model in models), atol=1e-3)


@pytest.mark.parametrize(("task", "quantile"), [("absolute_error", None), ("quantile", 0.8)])
def test_quantile_losses_fall_as_the_originals_do(task, quantile):
    validation = {"X_val": X[1000:], "y_val": SIGNAL[1000:]}
    models = pair(task, quantile=quantile, early_stopping=True)
    models = [model.fit(X[:1000], SIGNAL[:1000], **validation) for model in models]
    assert_allclose(*(model.validation_score_ for model in models), rtol=0.02)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=12), st.integers(1, 4))
def test_rounds_are_added_exactly_until_the_original_stops(losses, patience):
    original = sklearn.ensemble.HistGradientBoostingRegressor(n_iter_no_change=patience, tol=1)
    losses = losses + [9] * patience
    stop = next(
        n for n in range(len(losses)) if original._should_stop([-x for x in losses[: n + 1]])
    )
    n_rounds = 0
    while n_more := _rounds_until_stop(losses[: n_rounds + 1], patience, 1):
        n_rounds += n_more
    assert n_rounds == stop


@pytest.mark.parametrize("task", ["squared_error", "classes"])
def test_exported_trees_predict_alike_with_categories_gaps_and_infinity(task, log):
    frame = pd.DataFrame({"a": np.where(X[:, 2] > 9, np.nan, X[:, 0]), "b": X[:, 3]})
    frame["sector"] = pd.Categorical(np.array(list("abcdefghijkl"))[X[:, 1].astype(int)])
    frame.loc[::50, ["b", "sector"]] = np.inf, np.nan
    model = pair(task, max_leaf_nodes=12)[0].fit(frame, TARGETS[task])
    frame["sector"] = frame["sector"].cat.rename_categories({"a": "unseen"})
    expected, stages = scores(model, frame), list(model.staged_predict(frame))
    assert_array_equal(scores(pickle.loads(pickle.dumps(model)), frame), expected)
    assert "fell back" not in log.text
    assert "_predictors" not in vars(model)
    assert any(tree.nodes["is_categorical"].any() for trees in model._predictors for tree in trees)
    assert_allclose(scores(model, frame), expected, atol=1e-12)
    assert_allclose(list(model.staged_predict(frame)), stages, atol=1e-12)


def test_partial_dependence_is_the_originals():
    models = [model.fit(X, SIGNAL) for model in pair("squared_error")]
    curves = (partial_dependence(model, X, [0], method="recursion").average for model in models)
    assert_allclose(*curves, atol=1e-3)


def test_a_warm_start_continues_from_our_trees(log):
    rows = X + RNG.normal(0, 0.1, X.shape)
    rows[:, 0] = np.round(rows[:, 0])
    model = pair("squared_error")[0].fit(rows[::2], SIGNAL[::2])
    before = np.mean((model.predict(rows) - SIGNAL) ** 2) / 2
    model.set_params(warm_start=True, max_iter=7, early_stopping=True, validation_fraction=None)
    after = np.mean((model.fit(rows, SIGNAL).predict(rows) - SIGNAL) ** 2) / 2
    assert after < before
    assert -model.train_score_[-1] == pytest.approx(after, rel=0.002)


@pytest.mark.parametrize(
    "options", [{"interaction_cst": "pairwise"}, {"early_stopping": True, "scoring": "r2"}]
)
def test_what_we_lack_falls_back(options, log):
    models = pair("squared_error", **options)
    for model in models:  # The attempt by fastens must not advance the generator.
        model.set_params(random_state=np.random.RandomState(0)).fit(X, SIGNAL)
    assert_array_equal(*(model.predict(X) for model in models))
    assert "fell back" in log.text
