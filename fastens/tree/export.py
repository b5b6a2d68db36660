"""Builds scikit-learn trees. The only file that knows scikit-learn's private node layout."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sklearn.tree
from scipy.special import entr
from sklearn.base import clone, is_classifier
from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF, TREE_UNDEFINED
from sklearn.tree._tree import Tree as SklearnTree

from fastens._checks.scalars import is_int
from fastens._data.categories import column_label, fitted_names
from fastens.tree.constraints import read_constraints
from fastens.tree.structure import Floats, Tree

_FITTED = "n_features_in_", "feature_names_in_", "n_outputs_", "classes_", "n_classes_"
# scikit-learn 1.10 added splits on categories, and with them a node field, an argument of `Tree`
# and these attributes.
_HAS_CATEGORIES = "split_kind" in NODE_DTYPE.names
_NO_CATEGORIES = "is_categorical_", "_categorical_counts", "_categorical_encoder", "_preprocessor"


def sklearn_estimator(fitted: Any, owner: Any = None) -> Any:
    """The scikit-learn counterpart of a fitted tree estimator, which may be a forest's."""
    owner = fitted if owner is None else owner
    for position in getattr(owner, "categories_", ()):
        raise ValueError(
            f"{column_label(fitted_names(owner), position)} is categorical, which the exported "
            "trees cannot express; use fastens.shap_values, or encode it as numbers and refit"
        )
    if fitted.structure_.needs_float64:
        raise ValueError(
            "scikit-learn casts X to float32, in which this model's thresholds would collapse; "
            "subtract the offset from features such as timestamps, or cast X to float32, and refit"
        )
    family = "Extra" if owner is not fitted and fitted.splitter == "random" else "Decision"
    kind = "Classifier" if is_classifier(fitted) else "Regressor"
    exported = _counterpart(fitted, owner, getattr(sklearn.tree, f"{family}Tree{kind}"))
    exported.max_features_ = fitted.max_features_
    exported.tree_ = sklearn_tree(fitted.structure_, fitted.n_features_in_)
    return exported


def sklearn_forest(fitted: Any) -> Any:
    """The scikit-learn counterpart of a fitted forest."""
    # The private module, since `patch` replaces the public names with our own forests.
    from sklearn.ensemble import _forest

    family = "ExtraTrees" if fitted.estimator_.splitter == "random" else "RandomForest"
    kind = "Classifier" if is_classifier(fitted) else "Regressor"
    members = [sklearn_estimator(member, fitted) for member in fitted.estimators_]
    exported = _counterpart(fitted, fitted, getattr(_forest, family + kind))
    exported.estimators_, exported.estimator_ = members, clone(exported.estimator)
    exported.n_estimators, exported.verbose = len(members), 0
    exported.min_samples_leaf = fitted.estimator_.min_samples_leaf  # In place of any "auto".
    exported.max_features = fitted.estimator_.max_features
    if isinstance(exported.max_samples, str):
        exported.max_samples = None
    return exported


def _counterpart(fitted: Any, owner: Any, kind: type) -> Any:
    """An estimator of this kind with the parameters, features and classes that the two share."""
    exported = kind()
    names = exported.get_params().keys() & fitted.get_params(deep=False).keys()
    for name in [*names - {"categorical_features"}, *_FITTED]:
        if hasattr(fitted, name):
            setattr(exported, name, getattr(fitted, name))
    if isinstance(fitted.monotonic_cst, Mapping):  # scikit-learn's trees take only a list.
        named = fitted_names(owner) is not None or all(map(is_int, fitted.monotonic_cst))
        exported.monotonic_cst = read_constraints(fitted.monotonic_cst, owner) if named else None
    if _HAS_CATEGORIES:
        vars(exported).update(dict.fromkeys(_NO_CATEGORIES))
    return exported


def sklearn_tree(tree: Tree, n_features: int) -> Any:
    """The same nodes under the same numbers, with the statistics that SHAP and plots read."""
    inner = tree.links >= 0
    splits = tree.links[inner].astype(np.intp)
    shares, values, gains = tree.node_values()
    nodes = np.zeros(len(inner), NODE_DTYPE)
    nodes["left_child"] = nodes["right_child"] = TREE_LEAF
    nodes["feature"] = nodes["threshold"] = TREE_UNDEFINED
    nodes["left_child"][inner], nodes["right_child"][inner] = 2 * splits + 1, 2 * splits + 2
    nodes["feature"][inner] = tree.features[splits]
    nodes["threshold"][inner] = tree.thresholds[splits]
    nodes["missing_go_to_left"][inner] = tree.missing_left[splits]
    with np.errstate(over="ignore"):  # The variance of huge targets has no float.
        nodes["impurity"] = _impurities(tree, shares, values, gains) / tree.n_outputs
    nodes["n_node_samples"] = tree.node_sums(tree.n_rows)
    nodes["weighted_n_node_samples"] = tree.node_sums(tree.weights)

    n_classes = np.array(tree.n_classes or [1] * tree.n_outputs, np.intp)
    padded = np.zeros((len(nodes), len(n_classes), n_classes.max()))
    padded[:, np.arange(n_classes.max()) < n_classes[:, None]] = values
    layout = [n_features, n_classes, len(n_classes)]
    if _HAS_CATEGORIES:
        nodes["split_kind"] = np.where(inner, 0, -1)  # A numeric split, or a leaf.
        layout.append(np.full(n_features, -1, np.intp))  # No feature has categories.
    exported = SklearnTree(*layout)
    exported.__setstate__(
        {"max_depth": tree.depth(), "node_count": len(nodes), "nodes": nodes, "values": padded}
    )
    return exported


def _impurities(tree: Tree, shares: Floats, values: Floats, gains: Floats) -> Any:
    """Summed over the outputs."""
    if tree.n_classes:
        return (entr(values) / np.log(2) if tree.entropy else values * (1 - values)).sum(axis=1)
    # A node's variance is its leaves' plus the gains of the splits from it down.
    leaves = tree.links < 0
    gains[leaves] = tree.variances[~tree.links[leaves]] * shares[leaves]
    return tree.sum_below(gains) / shares
