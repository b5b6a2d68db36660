"""Makes a scikit-learn ensemble fit and predict through its fastens counterpart."""

import copy
import logging
import math
from abc import abstractmethod
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import sklearn
import sklearn.tree
from scipy import sparse
from sklearn.utils.validation import validate_data

from fastens._engine.fitting import atomic_fit
from fastens.tree import DecisionTreeClassifier, DecisionTreeRegressor
from fastens.tree.estimators import BaseTree

logger = logging.getLogger("fastens.compat")

_TREES = {
    sklearn.tree.DecisionTreeClassifier: DecisionTreeClassifier,
    sklearn.tree.DecisionTreeRegressor: DecisionTreeRegressor,
}
_CELLS_PER_STORED_VALUE = 20
_SHARED_ATTRIBUTES = (
    *("classes_", "n_classes_", "n_outputs_", "estimators_features_"),
    *("oob_score_", "oob_decision_function_", "oob_prediction_"),
)


class Accelerated:
    """Comes before a scikit-learn ensemble among a class's bases.

    The original supplies the parameters, the tags and every method that is not overridden; those
    read `estimators_`, which is exported on first use. What the counterpart refuses, the original
    fits, or refuses in its own words.
    """

    _counterpart: ClassVar[type[Any]]
    _refuses_nan = False  # True where the original does, whatever its members take.
    _model: Any = None  # The fitted counterpart; None if the original did the fit.
    _exported: list[Any] | None = None

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        """Originals pass `isinstance` under the patched name, which is how SHAP finds them."""
        return (
            "_counterpart" in vars(cls) and cls.__bases__[-1] in other.__mro__
        ) or NotImplemented

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit with fastens or, for an option or input that it lacks, with scikit-learn."""
        name = type(self).__name__
        try:
            if fit_params:
                raise TypeError(f"fit was given {', '.join(fit_params)}")
            self._fit_counterpart(X, y, sample_weight)
        except (TypeError, ValueError) as error:
            logger.info("%s: fell back to scikit-learn (%s)", name, error)
        else:
            logger.info("%s: fitted by fastens", name)
            return self
        if self._continues():
            self.estimators_ = list(self.estimators_)  # The original extends the list in place.
        self._model = self._exported = None
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        super().fit(X, y, **weights, **fit_params)  # type: ignore[misc]
        return self

    @cached_property
    def estimators_(self) -> list[Any]:
        """The members, with fastens' trees turned into scikit-learn's."""
        if self._model is None:
            raise AttributeError(f"{type(self).__name__} has no estimators_ before it is fitted")
        self._exported = self._export_members()
        return list(self._exported)

    def _export_members(self) -> list[Any]:
        return [m.to_sklearn() if isinstance(m, BaseTree) else m for m in self._model.estimators_]

    def _fit_counterpart(self: Any, X: Any, y: Any, sample_weight: Any) -> None:
        if "_counterpart" not in vars(type(self)):
            raise TypeError("a subclass may rely on scikit-learn's private methods")
        self._validate_params()
        if self._continues() and not self._is_intact():
            raise ValueError("warm_start continues members that fastens did not fit")
        parameters = self._translated_parameters()
        model = copy.copy(self._model) if self._continues() else self._counterpart()
        vars(model).update(parameters)
        self._grows_trees = isinstance(parameters.get("estimator"), BaseTree | None)
        if self._is_too_sparse(X):
            raise ValueError("X is very sparse")
        self._check_members(model.fit(self._checked(X, reset=True), y, sample_weight))
        self._model, self._exported = model, None
        for name in ("estimators_", *_SHARED_ATTRIBUTES):
            vars(self).pop(name, None)
        vars(self).update({a: getattr(model, a) for a in _SHARED_ATTRIBUTES if hasattr(model, a)})
        self._finish_fit()

    def _translated_parameters(self) -> dict[str, Any]:
        return shared_parameters(self, self._counterpart)

    def _check_members(self, model: Any) -> None:
        """Raise if the original's methods could not use the fitted `model`'s members."""

    @abstractmethod
    def _finish_fit(self) -> None:
        """Set the fitted attributes that differ from the counterpart's."""

    def _continues(self) -> bool:
        fitted = self._model is not None or "estimators_" in vars(self)
        return fitted and getattr(self, "warm_start", False)

    def _is_intact(self) -> bool:
        """Whether the counterpart holds the members that the user sees. Users prune and merge."""
        return self._model is not None and vars(self).get("estimators_") == self._exported

    def _is_too_sparse(self, X: Any) -> bool:
        """Our trees work on every cell, and scikit-learn's on the stored ones."""
        if not self._grows_trees or not sparse.issparse(X):
            return False
        return bool(math.prod(X.shape) > _CELLS_PER_STORED_VALUE * X.nnz)

    def _checked(self, X: Any, reset: bool) -> Any:
        dtype = np.float32 if self._grows_trees else None
        options = {"accept_sparse": ["csr", "csc"], "ensure_all_finite": self._refuses_nan}
        return validate_data(self, X, reset=reset, dtype=dtype, **options)

    def _answer(self, method: str, X: Any, **params: Any) -> Any:
        if params or not self._is_intact() or self._is_too_sparse(X):
            return getattr(super(), method)(X, **params)
        self._model.n_jobs = getattr(self, "n_jobs", None)  # Users change it after fitting.
        return getattr(self._model, method)(self._checked(X, reset=False))

    def _attribute(self, name: str) -> Any:
        return getattr(self._model if self._is_intact() else super(), name)


def shared_parameters(estimator: Any, counterpart: type[Any]) -> dict[str, Any]:
    """The estimator's parameters. Those that `counterpart` lacks must have their defaults."""
    parameters = estimator.get_params(deep=False)
    for name in parameters.keys() - set(counterpart._get_param_names()):
        value = parameters.pop(name)
        if not np.array_equal(value, getattr(type(estimator)(), name)):
            raise ValueError(f"{name}={value!r} is not supported")
    return dict(parameters)


def faster_member(estimator: Any) -> Any:
    """Our tree in place of scikit-learn's. Any other learner is kept."""
    if sklearn.get_config()["enable_metadata_routing"]:
        raise ValueError("metadata routing is enabled")
    tree = _TREES.get(type(estimator))
    return estimator if tree is None else tree(**shared_parameters(estimator, tree))
