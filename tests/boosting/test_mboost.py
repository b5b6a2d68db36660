"""Agreement with R's mboost; mboost/README.md describes the reference fits."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import log_loss, mean_squared_error

import fastens

FITS = json.loads(gzip.decompress((Path(__file__).parent / "mboost/fits.json.gz").read_bytes()))
PREFIXES = {"glmboost": "GLMBoost", "gamboost": "GAMBoost", "blackboost": "TreeBoost"}

each_data_set = pytest.mark.parametrize("name", FITS)
each_kind = pytest.mark.parametrize("kind", ["glmboost", "gamboost"])


def rows(name, part):
    table = np.array(FITS[name][part])
    return table[:, :-1], table[:, -1]


def model_for(name, kind, **settings):
    task = "Regressor" if name == "diabetes" else "Classifier"
    return getattr(fastens, PREFIXES[kind] + task)(**settings)


def assert_matches(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    assert np.max(np.abs(actual - np.array(expected)) / np.maximum(1, np.abs(expected))) <= 1e-6


@each_data_set
@each_kind
@pytest.mark.parametrize("setting", ["default", "mstop500", "weighted"])
def test_fit_matches(name, kind, setting):
    expected = FITS[name][kind][setting]
    (X, y), (X_test, _) = rows(name, "train"), rows(name, "test")
    weights = np.array(FITS[name]["case_weights"]) if setting == "weighted" else None
    model = model_for(name, kind, n_estimators=expected["mstop"]).fit(X, y, weights)
    total_weight = len(y) if weights is None else np.count_nonzero(weights)
    link = 1 if name == "diabetes" else 0.5

    assert model.selected_.tolist() == expected["selected"]
    assert_matches(model.train_loss_ * total_weight, expected["train_risk"])
    if name == "diabetes":
        assert_matches(model.predict(X_test), expected["response"])
    else:
        assert_matches(model.predict_proba(X_test)[:, 1], expected["response"])
        assert_matches(model.decision_function(X_test) * link, expected["link"])
    if kind == "glmboost":
        assert_matches(model.coef_ * link, expected["coef"])
        assert_matches(model.intercept_ * link, expected["intercept_with_offset"])
    else:
        penalties = model.penalties_ * total_weight / len(y)
        np.testing.assert_allclose(penalties, expected["lambda"], rtol=1e-5)


@each_data_set
@each_kind
def test_cross_validation_matches_cvrisk(name, kind):
    expected = FITS[name][kind]["default"]["cvrisk"]
    X, y = rows(name, "train")
    draws = np.array(FITS[name]["cv_fold_weights"])
    folds = [
        (np.repeat(np.arange(len(y)), counts), np.flatnonzero(counts == 0)) for counts in draws
    ]
    model = model_for(name, kind, cv=folds).fit(X, y)
    assert_matches(model.cv_loss_, expected["risk"])
    assert model.n_estimators_ == expected["best_mstop"]


def test_tree_boost_averages_within_five_percent_of_blackboost():
    ratios = []
    for name in FITS:
        model = model_for(name, "blackboost").fit(*rows(name, "train"))
        X, y = rows(name, "test")
        if name == "diabetes":
            loss = mean_squared_error(y, model.predict(X))
        else:
            loss = log_loss(y, model.predict_proba(X))
        ratios.append(loss / FITS[name]["blackboost_test_loss"])
    assert np.mean(ratios) <= 1.05
