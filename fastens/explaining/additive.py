"""Explainers for sums of one-feature effects. A SHAP value is an effect less its training mean."""

from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from fastens.explaining.explainer import LOG_ODDS, PREDICTION, Explainer, Floats
from fastens.tree.features import check_features, dense

# Their output is `X @ coef_.T + intercept_`.
LINEAR_MODELS = tuple(
    getattr(linear_model, name)
    for name in (
        *("LinearRegression", "Ridge", "RidgeCV", "ElasticNet", "ElasticNetCV", "LassoCV", "Lars"),
        *("BayesianRidge", "ARDRegression", "HuberRegressor", "QuantileRegressor", "SGDRegressor"),
        *("TheilSenRegressor", "OrthogonalMatchingPursuit", "LogisticRegression"),
    )
)


def of_componentwise(model: Any) -> Explainer:
    base = np.array([model.intercept_ + model._mean_effects.sum()])
    return Explainer(_scale(model), base, partial(_centred_effects, model))


def of_auto_ridge(model: Any) -> Explainer:
    explainer = Explainer(_scale(model), model.intercept_, partial(_ridge_terms, model))
    if len(model.intercept_) != 2:
        return explainer
    return explainer.mapped(np.array([[-1.0], [1.0]]), 0.0, LOG_ODDS)  # Of the second class.


def of_linear(model: Any, means: Floats | None) -> Explainer:
    """`means` are those of the features that it was fitted on, if they are known."""
    if means is None:
        raise TypeError(
            f"{type(model).__name__} does not keep its features' means, which its SHAP values are "
            "measured from; put a StandardScaler before it in a Pipeline"
        )
    slopes = np.atleast_2d(dense(model.coef_)).T.astype(np.float64)
    base = means @ slopes + model.intercept_
    return Explainer(_scale(model), base, partial(_centred_terms, model, slopes, means))


def _scale(model: Any) -> str:
    return LOG_ODDS if is_classifier(model) else PREDICTION


def _centred_effects(model: Any, X: Any, _: int | None) -> Floats:
    X = model._features(X, reset=False)
    effects = X * model.coef_ if hasattr(model, "coef_") else model._path.effects(X)
    effects -= model._mean_effects
    return np.asarray(effects[:, :, None])


def _ridge_terms(model: Any, X: Any, _: int | None) -> Floats:
    return np.asarray(model.terms(dense(check_features(model, X, reset=False))))


def _centred_terms(model: Any, slopes: Floats, means: Floats, X: Any, _: int | None) -> Floats:
    X = validate_data(model, X, reset=False, accept_sparse="csr", dtype=np.float64)
    return np.asarray((dense(X) - means)[:, :, None] * slopes)
