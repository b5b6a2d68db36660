"""Checks that a loaded object's attributes agree with each other, before anything predicts.

They cover all that reaches a kernel, sizes an array, or names a method to call.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier

from fastens._checks.limits import (
    MAX_CLASSES,
    MAX_FEATURES,
    MAX_KNOTS,
    MAX_MEMBERS,
    MAX_TREE_CHANNELS,
)
from fastens._checks.scalars import is_int
from fastens.bagging.base import BaseBagging
from fastens.boosting.adaboost.estimators import AdaBoostClassifier, AdaBoostRegressor
from fastens.boosting.componentwise.base import Componentwise
from fastens.boosting.componentwise.lines import LinePath
from fastens.boosting.componentwise.splines import SplinePath, Splines
from fastens.boosting.gradient.base import BoostedTrees
from fastens.combining.named_ensemble import NamedEnsemble
from fastens.io.archive import require
from fastens.io.trees import are_alike, check_splits
from fastens.learners.tree_learner import TreeLearner
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.estimators import BaseTree
from fastens.tree.structure import Tree

_PREDICTING = {"predict", "predict_proba", "decision_function"}


def check_object(value: Any) -> None:
    """Its parts have already been checked."""
    state = vars(value)
    if isinstance(value, BaseEstimator):
        _check_columns(state)
        _check_targets(state)
    for kind, marker, check in _CHECKS:
        # An estimator that is only a parameter has none of its fitted attributes.
        is_fitted = marker in state or "n_features_in_" in state
        if isinstance(value, kind) and (is_fitted or not isinstance(value, BaseEstimator)):
            check(value)


def check_trees(model: Any, trees: Sequence[Tree]) -> None:
    """Raise unless these trees split the columns that `model` was fitted on."""
    categories = vars(model).get("categories_", {})
    n_levels = {position: max(len(levels), 1) for position, levels in categories.items()}
    check_splits(trees, model.n_features_in_, n_levels)


def _is_count(value: Any, least: int, most: int) -> bool:
    return is_int(value) and least <= value <= most


def _require_floats(array: Any, shape: tuple[int, ...], name: str, finite: bool = True) -> None:
    require(type(array) is np.ndarray and array.dtype == np.float64 and array.shape == shape, name)
    require(not (~np.isfinite(array) if finite else np.isnan(array)).any(), name)


def _require_positions(array: Any, least: int, stop: int, name: str) -> None:
    require(type(array) is np.ndarray and array.dtype == np.intp and array.ndim == 1, name)
    require(((array >= least) & (array < stop)).all(), name)


def _check_columns(state: dict[str, Any]) -> None:
    n_features = state.get("n_features_in_", 0)
    require(_is_count(n_features, 0, MAX_FEATURES), "n_features_in_")
    if "feature_names_in_" in state:
        names = state["feature_names_in_"]
        require(type(names) is np.ndarray and names.shape == (n_features,), "feature_names_in_")
        require(all(isinstance(name, str) for name in names.tolist()), "feature_names_in_")
    if "statistics_" in state:  # An imputer has one for each column.
        require(np.shape(state["statistics_"]) == (n_features,), "statistics_")
    labels = state.get("_column_labels")
    require(labels is None or (type(labels) is list and len(labels) == n_features), "column_labels")
    for position, levels in state.get("categories_", {}).items():
        require(_is_count(position, 0, n_features - 1), "categories_")
        require(type(levels) is pd.Index and levels.is_unique, "categories_")


def _check_targets(state: dict[str, Any]) -> None:
    require(_is_count(state.get("n_outputs_", 1), 1, MAX_TREE_CHANNELS), "n_outputs_")
    classes = state.get("classes_", state.get("_classes"))
    if classes is None:
        require("n_classes_" not in state, "n_classes_")
        return
    by_output = classes if type(classes) is list else [classes]
    require(len(by_output) == state.get("n_outputs_", len(by_output)), "classes_")
    for labels in by_output:
        require(type(labels) is np.ndarray and labels.ndim == 1, "classes_")
        require(0 < len(labels) <= MAX_CLASSES and (labels[1:] > labels[:-1]).all(), "classes_")
    counts = list(map(len, by_output))
    require(np.ravel(state.get("n_classes_", counts)).tolist() == counts, "n_classes_")


def _class_counts(classes: Any) -> tuple[int, ...]:
    return tuple(map(len, classes)) if type(classes) is list else (len(classes),)


def _check_tree(model: Any) -> None:
    tree = model.structure_
    require(type(tree) is Tree and bool(tree.n_classes) == is_classifier(model), "structure_")
    require(not tree.n_classes or _class_counts(model.classes_) == tree.n_classes, "classes_")
    check_trees(model, [tree])


def _check_members(model: Any) -> list[Any]:
    members = model.estimators_
    require(type(members) is list and 0 < len(members) <= MAX_MEMBERS, "estimators_")
    require(all(isinstance(member, BaseEstimator) for member in members), "estimators_")
    require(not is_classifier(model) or "classes_" in vars(model), "classes_")
    return list(members)


def _check_tree_members(model: Any, n_outputs: int) -> None:
    if not TreeLearner.suits(model.estimator_):
        return
    require(all(isinstance(member, BaseTree) for member in model.estimators_), "estimators_")
    trees = [member.structure_ for member in model.estimators_]
    n_classes = _class_counts(model.classes_) if is_classifier(model) else ()
    require(are_alike(trees) and trees[0].n_classes == n_classes, "values")
    require(trees[0].n_outputs == n_outputs, "values")


def _check_bagging(model: Any) -> None:
    members, drawn = _check_members(model), vars(model).get("_features")
    require(_is_count(model._seed, 0, 2**63 - 1), "seed")
    require(drawn is None or (type(drawn) is list and len(drawn) == len(members)), "features")
    for columns in drawn or ():
        if columns is not None:
            _require_positions(columns, 0, model.n_features_in_, "features")
    _check_tree_members(model, model.n_outputs_)


def _check_adaboost(model: Any) -> None:
    members = _check_members(model)
    _require_floats(model.estimator_weights_, (len(members),), "estimator_weights_")
    require((model.estimator_weights_ >= 0).all(), "estimator_weights_")
    _check_tree_members(model, 1)
    widths = {vars(member).get("n_features_in_", model.n_features_in_) for member in members}
    require(widths == {model.n_features_in_}, "n_features_in_")


def _check_named(model: Any) -> None:
    members = _check_members(model)
    require(len(model._names) == len(members), "names")
    for methods in model._methods, vars(model).get("stack_method_", model._methods):
        require(len(methods) == len(members) and set(methods) <= _PREDICTING, "methods")
    widths = vars(model).get("_widths", [])
    require(all(_is_count(width, 1, MAX_CLASSES) for width in widths), "widths")
    if "weights_" in vars(model):
        _require_floats(model.weights_, (len(members),), "weights_")


def _check_ensemble(ensemble: Any) -> None:
    """Only boosters' ensembles are saved: a tree adds its own values, or adds to one column."""
    trees, values, columns = ensemble.trees, ensemble.values, ensemble.columns
    require(set(vars(ensemble)) == set(TreeEnsemble.__dataclass_fields__), "ensemble")
    require(type(trees) is list and all(type(tree) is Tree for tree in trees), "trees")
    require(ensemble.features is None and ensemble.averages is False, "ensemble")
    _require_floats(ensemble.base, (ensemble.width,), "base")
    shapes = {(tree.n_classes, tree.values.shape[1]) for tree in trees}
    require(shapes <= {((), 1)}, "values")
    if columns is None:
        require(values is None and ensemble.width == 1, "columns")
        return
    require(type(columns) is type(values) is list and len(columns) == len(trees), "columns")
    require(all(_is_count(column, 0, ensemble.width - 1) for column in columns), "columns")
    require([own.shape for own in values] == [(tree.n_leaves,) for tree in trees], "values")
    _require_floats(joined := np.concatenate([np.empty(0), *values]), joined.shape, "values")


def _check_booster(model: Any) -> None:
    ensemble = model.ensemble_
    require(not is_classifier(model) or len(model.classes_) > 1, "classes_")
    require(type(ensemble) is TreeEnsemble and ensemble.width == model._width, "ensemble")
    require(len(ensemble.trees) == model.n_estimators_ * ensemble.width, "n_estimators_")
    if ensemble.trees:
        check_trees(model, ensemble.trees)


def _check_componentwise(model: Any) -> None:
    path, is_linear = model._path, type(model._path) is LinePath
    require(not is_classifier(model) or len(model.classes_) == 2, "classes_")
    require(type(path) in (LinePath, SplinePath) and is_linear == ("coef_" in vars(model)), "path")
    n_features = len(path.means if is_linear else path._splines.lows)
    require(n_features == model.n_features_in_, "n_features_in_")
    require(len(path.selected) == model.n_estimators_, "n_estimators_")
    require(np.isfinite(float(model._constant)), "constant")


def _check_lines(path: Any) -> None:
    _require_floats(path.means, (len(path.means),), "means")
    _require_floats(path.coef, path.means.shape, "coef")
    _require_positions(path.selected, -1, len(path.means), "selected")
    _require_floats(path.changes, path.selected.shape, "changes")


def _check_splines(splines: Any) -> None:
    shape = (len(splines.lows),)
    require(_is_count(splines.n_cells, 1, MAX_KNOTS + 1), "n_cells")
    for name in "lows", "spacings", "floors", "ceilings":
        _require_floats(getattr(splines, name), shape, name, finite=name in ("lows", "spacings"))
    require((splines.spacings > 0).all(), "spacings")


def _check_curves(path: Any) -> None:
    require(type(path._splines) is Splines, "splines")
    n_features, n_cells = len(path._splines.lows), path._splines.n_cells
    _require_positions(path.selected, 0, n_features, "selected")
    _require_positions(path._used, 0, n_features, "used")
    _require_floats(path._changes, (len(path.selected), n_cells + 3), "changes")
    _require_floats(path._cubics, (len(path._used), n_cells, 4), "cubics")


# A class, an attribute that only its fitted objects have, and their check.
_CHECKS: tuple[tuple[Any, str, Any], ...] = (
    (BaseTree, "structure_", _check_tree),
    (BaseBagging, "estimators_", _check_bagging),
    (AdaBoostClassifier | AdaBoostRegressor, "estimators_", _check_adaboost),
    (NamedEnsemble, "estimators_", _check_named),
    (BoostedTrees, "ensemble_", _check_booster),
    (Componentwise, "_path", _check_componentwise),
    (TreeEnsemble, "", _check_ensemble),
    (LinePath, "", _check_lines),
    (Splines, "", _check_splines),
    (SplinePath, "", _check_curves),
)
