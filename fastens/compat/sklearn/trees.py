"""fastens' trees in the place of scikit-learn's, and the way back."""

import copy
import math
from typing import Any

import numpy as np
import sklearn.tree
from scipy import sparse
from sklearn.utils import check_array

from fastens.compat.sklearn.accelerated import shared_parameters
from fastens.tree.estimators import BaseTree, DecisionTreeClassifier, DecisionTreeRegressor

_COUNTERPARTS: dict[type, type[Any]] = {
    sklearn.tree.DecisionTreeClassifier: DecisionTreeClassifier,
    sklearn.tree.DecisionTreeRegressor: DecisionTreeRegressor,
    sklearn.tree.ExtraTreeClassifier: DecisionTreeClassifier,
    sklearn.tree.ExtraTreeRegressor: DecisionTreeRegressor,
}
_CELLS_PER_STORED_VALUE = 20


def is_plain_tree(estimator: Any) -> bool:
    return type(estimator) in _COUNTERPARTS


def our_tree(template: Any) -> Any:
    """fastens' tree with the parameters of scikit-learn's. It takes no column for categories."""
    kind = _COUNTERPARTS[type(template)]
    tree = kind(**shared_parameters(template, kind, withheld=["categorical_features"]))
    tree.categorical_features = None
    return tree


def their_tree(member: BaseTree, template: Any, seed: int) -> Any:
    """A fitted scikit-learn tree with the nodes of `member`, and the template's parameters."""
    tree = copy.copy(template)
    tree.__dict__ = vars(member.to_sklearn()) | vars(template) | {"random_state": seed}
    return tree


def tree_input(X: Any, template: Any, owner: Any) -> Any:
    """X as scikit-learn's trees read it: in float32, and without the values that they refuse."""
    return check_array(X, input_name="X", estimator=owner, **input_rules(X, template))


def input_rules(X: Any, template: Any) -> dict[str, Any]:
    """The options of `check_array` for this tree."""
    finite = "allow-nan" if template._support_missing_values(X) else True
    return {"dtype": np.float32, "accept_sparse": ["csr", "csc"], "ensure_all_finite": finite}


def is_too_sparse(X: Any) -> bool:
    """Our trees work on every cell, and scikit-learn's on the stored ones."""
    return sparse.issparse(X) and bool(math.prod(X.shape) > _CELLS_PER_STORED_VALUE * X.nnz)


def refuse_too_sparse(X: Any) -> None:
    if is_too_sparse(X):
        raise ValueError("X is very sparse")
