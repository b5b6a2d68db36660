"""Explainers for the models that predict through trees."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from fastens.explaining.explainer import DECISION, PREDICTION, PROBABILITY, Explainer
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.features import check_features
from fastens.tree.from_sklearn import tree_from_sklearn
from fastens.tree.shap import expected_value, tree_shap


def of_ensemble(model: Any, ensemble: TreeEnsemble, scale: str) -> Explainer:
    return _of_checked(ensemble, scale).after(partial(check_features, model, reset=False))


def mean_scale(model: Any) -> str:
    """What trees and their averages predict."""
    return PROBABILITY if is_classifier(model) else PREDICTION


def of_sklearn_trees(model: Any) -> Explainer:
    trees = list(map(tree_from_sklearn, getattr(model, "estimators_", [model])))
    explainer = _of_checked(TreeEnsemble(trees, averages=True), mean_scale(model))
    return explainer.after(partial(_as_sklearn_reads, model))


def of_adaboost(model: Any) -> Explainer:
    ensemble, weights = model._panel.ensemble, model.estimator_weights_
    if ensemble is None:
        raise TypeError(f"its members are {type(model.estimator_).__name__}, not fastens trees")
    if not is_classifier(model):
        if not model._uniform:
            raise TypeError(
                "it predicts its members' weighted median, which is no sum of trees; "
                "voting='uniform' predicts their mean"
            )
        return of_ensemble(model, TreeEnsemble(ensemble.trees, averages=True), PREDICTION)
    # `decision_function` is linear in the shares of the vote, so its values at a few fix it.
    n_classes = ensemble.width
    at = model._margins(np.vstack([np.zeros(n_classes), np.eye(n_classes)]))
    shift, *corners = at.reshape(n_classes + 1, -1)
    matrix = (np.array(corners) - shift) / weights.sum()
    return of_ensemble(model, ensemble, "votes").mapped(matrix, shift, DECISION)


def _of_checked(ensemble: TreeEnsemble, scale: str) -> Explainer:
    return Explainer(scale, expected_value(ensemble), partial(tree_shap, ensemble))


def _as_sklearn_reads(model: Any, X: Any) -> Any:
    options = {"accept_sparse": "csr", "dtype": np.float32, "ensure_all_finite": "allow-nan"}
    return validate_data(model, X, reset=False, **options)
