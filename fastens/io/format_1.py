"""Reads format 1, which held one random forest."""

from typing import Any

import numpy as np
import pandas as pd

from fastens._checks.limits import MAX_TREE_FEATURES
from fastens._checks.scalars import check_int
from fastens.io.archive import Arrays, require
from fastens.io.checks import check_trees
from fastens.io.classes import CLASSES, parameter_defaults
from fastens.io.reading import check_tree_count
from fastens.io.states import built
from fastens.io.trees import split_trees

_TASKS = {"classification": "Classifier", "regression": "Regressor"}
_SCORES = "oob_score_", "oob_coverage_"
_NO_LEVELS = dict.fromkeys(("level_counts", "levels"), np.empty(0, np.uint16))


def read_forest(header: dict[str, Any], arrays: Arrays) -> Any:
    task = _TASKS[header["task"]]
    parameters = {name: _parameter(value) for name, value in header["parameters"].items()}
    n_features = check_int("n_features", header["n_features"], 1, MAX_TREE_FEATURES)
    classes = [
        arrays[f"classes_{output}"].copy() if labels is None else np.array(labels, object)
        for output, labels in enumerate(header["classes"])
    ]
    require(bool(classes) == (task == "Classifier"), "classes")
    check_tree_count(len(arrays["n_leaves"]))
    n_classes = list(map(len, classes))
    trees = split_trees(arrays | _NO_LEVELS | {"n_classes": n_classes})

    kind = CLASSES[f"DecisionTree{task}"]
    shared = parameter_defaults(kind).keys() & parameters.keys() - {"class_weight", "random_state"}
    template = kind(**{name: parameters[name] for name in shared})
    members = [template.with_tree(tree, n_features) for tree in trees]
    check_trees(members[0], trees)

    state: dict[str, Any]
    state = {name: float(header["scores"][name]) for name in header["scores"].keys() & _SCORES}
    state |= {"n_features_in_": n_features, "n_outputs_": header["n_outputs"]}
    state |= {"estimator_": template, "estimators_": members, "_seed": header["seed"]}
    state |= {"hard_votes": bool(header["hard_votes"]), "_column_labels": None}
    if header["feature_names"] is not None:
        state["feature_names_in_"] = np.array(header["feature_names"], object)
    if classes:
        state["classes_"] = classes if len(classes) > 1 else classes[0]
        state["n_classes_"] = n_classes if len(classes) > 1 else n_classes[0]
    return built(CLASSES[f"RandomForest{task}"], parameters, state)


def _parameter(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_parameter, value))
    if isinstance(value, dict):
        return dict(value["pairs"]) if "pairs" in value else pd.Timedelta(value["nanoseconds"])
    return value
