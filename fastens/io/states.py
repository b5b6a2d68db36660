"""What is saved of each object, and how the rest of it is made again."""

import copy
from dataclasses import fields
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeClassifier, RidgeClassifierCV
from sklearn.preprocessing import LabelBinarizer

from fastens.bagging.base import BaseBagging
from fastens.boosting.adaboost.estimators import AdaBoostClassifier, AdaBoostRegressor
from fastens.boosting.adaboost.weak import weak_learner
from fastens.io.archive import require
from fastens.io.checks import check_object
from fastens.io.classes import (
    NAMES,
    OTHER_ESTIMATORS,
    PARTS,
    SPLITTERS,
    parameter_defaults,
)
from fastens.learners.any_learner import AnyLearner
from fastens.learners.learner import Ballot
from fastens.learners.tree_learner import TreeLearner
from fastens.tree.ensemble import TreeEnsemble

State = dict[str, Any]

_ADABOOST = AdaBoostClassifier, AdaBoostRegressor
# Helpers that `_rebuild` makes again, and what only a fit or a search in progress reads.
_LEFT_OUT = {"_learner", "_committee", "_last_panel", "_plans", "_rows_digest", "_cuts"}
_LEFT_OUT |= {"_metadata_request"}
# The few private attributes that scikit-learn's members predict with. All are plain values.
_PRIVATE = {"_sklearn_output_config", "_fit_dtype", "_strategy", "_n_features", "_precomputed"}


def parameters_of(value: Any) -> State:
    """All of ours, whose defaults may change. Only those that were set of other libraries',
    whose later releases may drop the others.
    """
    kind: type = type(value)
    defaults = parameter_defaults(kind)
    given = {name: getattr(value, name) for name in defaults}
    if not NAMES[kind].startswith("sklearn."):
        return given
    return {name: each for name, each in given.items() if not _same(each, defaults[name])}


def state_of(value: Any) -> State:
    """The attributes to save, apart from the parameters."""
    kind: type = type(value)
    if NAMES[kind] in SPLITTERS:
        return {}
    if kind is TreeEnsemble:
        return {each.name: getattr(value, each.name) for each in fields(value)}
    state = {key: each for key, each in vars(value).items() if _may_set(kind, key)}
    if isinstance(value, RidgeClassifier | RidgeClassifierCV) and "coef_" in state:
        state["classes_"] = value.classes_
    learner: Any = getattr(value, "_learner", None) if "estimators_" in state else None
    if isinstance(value, BaseBagging) and "estimators_" in state:
        drawn = value._member_features()
        state["_features"] = None if all(each is None for each in drawn) else drawn
        state["hard_votes"] = learner._ballot.hard
    if isinstance(any_learner := getattr(learner, "_any", learner), AnyLearner):
        state["keeps_frames"] = any_learner._keeps_frames
    return state


def built(kind: type, parameters: State, state: State) -> Any:
    """The object, once its state has passed the checks."""
    name, known = NAMES[kind], parameter_defaults(kind)
    for key in parameters.keys() - known.keys():
        raise ValueError(f"its {name} has the parameter {key!r}, which the installed one lacks")
    value: Any = object.__new__(kind) if name in PARTS else kind(**parameters)
    ridge_classes = None
    if isinstance(value, RidgeClassifier | RidgeClassifierCV):
        ridge_classes = state.pop("classes_", None)
    for key in state:
        require(name not in SPLITTERS and _may_set(kind, key), f"{name}.{key}")
    hard, keeps_frames = (state.pop(key, False) is True for key in ("hard_votes", "keeps_frames"))
    vars(value).update(state)
    if ridge_classes is not None:
        _set_ridge_classes(value, ridge_classes)
    check_object(value)
    if name in OTHER_ESTIMATORS:
        _rebuild_sklearn(value)
    elif isinstance(value, BaseBagging) and "estimators_" in state:
        _rebuild_bagging(value, hard, keeps_frames)
    elif isinstance(value, _ADABOOST) and "estimators_" in state:
        value._learner = weak_learner(value.estimator_, getattr(value, "classes_", None))
        value._learner._any._keeps_frames, value._last_panel = keeps_frames, None
    return value


@cache
def _may_set(kind: type, key: str) -> bool:
    """An attribute is never a parameter, and never hides a method or a property."""
    if key in _LEFT_OUT or key in parameter_defaults(kind) or key.startswith("__"):
        return False
    own = getattr(kind, key, None)
    if callable(own) or hasattr(own, "__get__"):
        return False
    is_public = key.endswith("_") and not key.startswith("_")
    return is_public or key in _PRIVATE or NAMES[kind] not in OTHER_ESTIMATORS


def _same(value: Any, default: Any) -> bool:
    is_simple = type(value) is type(default) and type(value) in (str, int, float)
    return value is default or (is_simple and value == default)


def _set_ridge_classes(model: Any, classes: Any) -> None:
    model._label_binarizer = LabelBinarizer(pos_label=1, neg_label=-1).fit(classes)
    if not hasattr(type(model), "classes_"):  # Older releases have a property.
        model.classes_ = classes


def _rebuild_sklearn(model: Any) -> None:
    if isinstance(model, SimpleImputer) and hasattr(model, "_fit_dtype"):
        model._fill_dtype = model._fit_dtype
    if hasattr(type(model), "_get_loss") and "coef_" in vars(model):  # A generalised linear model.
        model._base_loss = model._get_loss()


def _rebuild_bagging(model: Any, hard: bool, keeps_frames: bool) -> None:
    """The bags are not saved, so the members that were can score no rows out of bag."""
    n_classes = tuple(np.atleast_1d(model.n_classes_).tolist()) if is_classifier(model) else None
    ballot = Ballot(model.n_outputs_, n_classes, hard and n_classes is not None)
    learner: Any
    if TreeLearner.suits(model.estimator_):
        learner = TreeLearner(model.estimator_, ballot)
        learner.remember_columns(model)
    else:
        as_fitted = copy.copy(model)  # `set_params` may have changed the learner since.
        as_fitted.estimator = model.estimator_
        learner = as_fitted._make_learner(ballot)
        learner._keeps_frames = keeps_frames
    model._features = vars(model).get("_features") or [None] * len(model.estimators_)
    model._learner, model._plans, model._rows_digest = learner, [], "mixed"
    model._committee = learner.committee(model.estimators_, model._features)
