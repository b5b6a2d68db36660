"""Finds a fitted model's explainer, or says why it has no exact one."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import preprocessing
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble._forest import BaseForest  # `patch` replaces the public forests' names.
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.tree import BaseDecisionTree

from fastens.bagging.base import BaseBagging
from fastens.boosting.adaboost.estimators import AdaBoostClassifier, AdaBoostRegressor
from fastens.boosting.componentwise.base import Componentwise
from fastens.boosting.gradient.base import BoostedTrees
from fastens.combining.averaging import WeightedAverageClassifier, WeightedAverageRegressor
from fastens.combining.ridge import AutoRidgeClassifier, AutoRidgeRegressor
from fastens.explaining import additive, trees
from fastens.explaining.explainer import (
    LOG_ODDS,
    LOG_PREDICTION,
    PREDICTION,
    PROBABILITY,
    Explainer,
    Floats,
    constant,
    weighted_sum,
)
from fastens.learners.tree_learner import TreeMembers
from fastens.tree.estimators import BaseTree

# Each column of their output depends on the same column of their input alone.
_COLUMNWISE = (
    *(preprocessing.StandardScaler, preprocessing.RobustScaler, preprocessing.MinMaxScaler),
    *(preprocessing.MaxAbsScaler, preprocessing.QuantileTransformer),
    *(preprocessing.PowerTransformer, SimpleImputer),
)


def unwrapped(model: Any) -> Any:
    """The model that a search or a `FrozenEstimator` predicts with."""
    if isinstance(model, FrozenEstimator):
        return unwrapped(model.estimator)
    return unwrapped(model.best_estimator_) if hasattr(model, "best_estimator_") else model


def explainer_of(model: Any, means: Floats | None = None) -> Explainer:
    """Raises a TypeError with the cause. `means` are the training features', if they are known."""
    model = unwrapped(model)
    if isinstance(model, BaseTree):
        return trees.of_ensemble(model, model.ensemble_, trees.mean_scale(model))
    if isinstance(model, BaseBagging):
        return _of_bagging(model, means)
    if isinstance(model, BoostedTrees):
        scale = LOG_PREDICTION if getattr(model, "_log_link", False) else PREDICTION
        return trees.of_ensemble(
            model, model.ensemble_, LOG_ODDS if is_classifier(model) else scale
        )
    if isinstance(model, AdaBoostClassifier | AdaBoostRegressor):
        return trees.of_adaboost(model)
    if isinstance(model, Componentwise):
        return additive.of_componentwise(model)
    if isinstance(model, AutoRidgeClassifier | AutoRidgeRegressor):
        return additive.of_auto_ridge(model)
    if isinstance(model, WeightedAverageClassifier | WeightedAverageRegressor):
        return _of_average(model)
    return _of_sklearn(model, means)


def _of_sklearn(model: Any, means: Floats | None) -> Explainer:
    if isinstance(model, BaseForest | BaseDecisionTree) and hasattr(model, "predict"):
        return trees.of_sklearn_trees(model)
    if isinstance(model, Pipeline):
        return _of_pipeline(model, means)
    if isinstance(model, additive.LINEAR_MODELS):
        return additive.of_linear(model, means)
    if isinstance(model, DummyRegressor):
        return constant(PREDICTION, model.constant_)
    if isinstance(model, DummyClassifier) and model.strategy != "stratified":
        return constant(PROBABILITY, model.predict_proba(np.zeros((1, 1))))
    raise TypeError(
        f"{type(model).__name__} is not a tree model, a linear or additive model, or an average of "
        "those, so it has no exact SHAP values; permutation_importance takes any model"
    )


def _of_bagging(model: Any, means: Floats | None) -> Explainer:
    committee = model._current_committee()
    if isinstance(committee, TreeMembers):
        return trees.of_ensemble(model, committee.ensemble, trees.mean_scale(model))
    if getattr(model, "voting", "soft") == "hard":
        raise TypeError("hard votes are explained only for fastens trees; use voting='soft'")
    features = model.estimators_features_
    classes = committee._classes if is_classifier(model) else None  # Labels, or their numbers.
    members = [
        _averaged("each member", member, classes, None if means is None else means[columns])
        for member, columns in zip(model.estimators_, features, strict=True)
    ]
    mean = weighted_sum(members, np.full(len(members), 1 / len(members)), features)
    return mean.after(model._checked_rows)


def _of_average(model: Any) -> Explainer:
    named = zip(model._names, model.estimators_, strict=True)
    classes, means = getattr(model, "classes_", None), getattr(model, "_feature_means", None)
    members = [_averaged(f"the member {name!r}", each, classes, means) for name, each in named]
    return weighted_sum(members, model.weights_).after(model._checked_features)


def _averaged(name: str, member: Any, classes: Any, means: Floats | None) -> Explainer:
    """A member's explainer, in the columns that its ensemble averages: `classes`, if it has any."""
    try:
        explainer = explainer_of(member, means)
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    scale = PREDICTION if classes is None else PROBABILITY
    if explainer.scale != scale:
        raise TypeError(
            f"it averages each member's {scale}, but {name} ({type(member).__name__}) is a sum of "
            f"effects only in its {explainer.scale}. Explain its estimators_ one at a time"
        )
    if scale == PREDICTION:
        return explainer
    # A member may have seen only some of the classes.
    columns = member.classes_[:, None] == classes
    return explainer.mapped(columns.astype(np.float64), 0.0, scale)


def _of_pipeline(pipeline: Pipeline, means: Floats | None) -> Explainer:
    steps = [step for _, step in pipeline.steps[:-1] if step not in (None, "passthrough")]
    for step in steps:
        if not isinstance(step, _COLUMNWISE) or len(step.get_feature_names_out()) != (
            step.n_features_in_
        ):
            raise TypeError(
                f"its step {type(step).__name__} may mix, add or drop features. Explain the last "
                "step on what it sees: shap_values(pipeline[-1], pipeline[:-1].transform(X))"
            )
        means = _means_after(step, means)
    return explainer_of(pipeline[-1], means).after(partial(_transformed, steps))


def _means_after(step: Any, means: Floats | None) -> Floats | None:
    """The means of a step's output, or for a step that is not linear, the image of `means`."""
    if isinstance(step, preprocessing.StandardScaler) and step.mean_ is not None:
        means = step.mean_
    if means is None:
        return None
    names = getattr(step, "feature_names_in_", None)
    row = means[None].copy() if names is None else pd.DataFrame([means], columns=names)
    return np.asarray(step.transform(row), np.float64)[0]


def _transformed(steps: list[Any], X: Any) -> Any:
    if any(not step.copy for step in steps):
        X = X.clone() if hasattr(X, "clone") else X.copy()
    for step in steps:
        X = step.transform(X)
    return X
