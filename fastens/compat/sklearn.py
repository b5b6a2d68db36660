"""scikit-learn's forests, bagging and AdaBoost, fitted by fastens. `patch` installs them."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from joblib.parallel import BACKENDS, get_active_backend
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

# The private modules keep the originals while the public names are patched.
from sklearn.ensemble import _bagging, _forest, _weight_boosting
from sklearn.utils.metaestimators import available_if

from fastens.bagging import estimators as bagging
from fastens.boosting.adaboost import estimators as adaboost
from fastens.compat._accelerated import Accelerated, faster_member
from fastens.compat._seeded_bags import SeededForestClassifier, SeededForestRegressor

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]

# Any other backend is the user's way to send the fits elsewhere, such as to a cluster.
_LOCAL_BACKENDS = [
    BACKENDS[name] for name in ("sequential", "threading", "multiprocessing", "loky")
]


class _Bagged(Accelerated):
    @property
    def estimators_samples_(self) -> Any:
        """Each member's drawn rows."""
        return (super() if self._model is None else self._model).estimators_samples_  # type: ignore[union-attr]

    def _translated_parameters(self) -> dict[str, Any]:
        backend = type(get_active_backend()[0])
        if backend not in _LOCAL_BACKENDS:
            raise ValueError(f"joblib's backend is {backend.__name__}")
        return super()._translated_parameters()

    def _finish_fit(self: Any) -> None:
        if self.oob_score and self._model.oob_coverage_ < 1:
            warnings.warn(
                "Some inputs do not have OOB scores. This probably means too few estimators were "
                "used to compute any reliable oob estimates.",  # scikit-learn's text, for filters.
                stacklevel=5,
            )


class _Forest(_Bagged):
    def apply(self, X: Any) -> Any:
        """The leaf that each row reaches in each tree."""
        return self._answer("apply", X)

    @property
    def feature_importances_(self) -> Any:
        """Each feature's share of the fall in impurity."""
        return self._attribute("feature_importances_")

    def _translated_parameters(self) -> dict[str, Any]:
        parameters = super()._translated_parameters()
        if parameters["max_samples"] is not None and not parameters["bootstrap"]:
            raise ValueError("max_samples is set without bootstrap")
        return parameters

    def _finish_fit(self: Any) -> None:
        super()._finish_fit()
        self.estimator_ = clone(self.estimator)
        # With a tree's seed, these are what scikit-learn and its add-ons redraw a bag from.
        plan = self._model._plans[-1]
        self._n_samples, self._sample_weight = plan.n_rows, plan.odds
        self._n_samples_bootstrap = plan.bag_size if self.bootstrap else None

    def _export_members(self) -> list[Any]:
        trees = super()._export_members()
        seeds = [seed for plan in self._model._plans for seed in plan.tree_seeds]
        for tree, seed in zip(trees, seeds, strict=True):
            tree.random_state = seed
        return trees


class _Bagging(_Bagged):
    def _fit_counterpart(self: Any, X: Any, y: Any, sample_weight: Any) -> None:
        if sample_weight is not None and not self.bootstrap:
            raise ValueError("sample_weight sets the odds of draws without replacement")
        super()._fit_counterpart(X, y, sample_weight)

    def _translated_parameters(self: Any) -> dict[str, Any]:
        if self.oob_score and (self.warm_start or not self.bootstrap):
            raise ValueError("oob_score is set with warm_start or without bootstrap")
        member = faster_member(self._get_estimator())
        return super()._translated_parameters() | {"estimator": member}

    def _finish_fit(self: Any) -> None:
        super()._finish_fit()
        self.estimator_ = self._get_estimator()


class _AdaBoost(Accelerated):
    _refuses_nan = True

    @property
    def feature_importances_(self) -> Any:
        """The members' importances, weighted as their votes are."""
        return self._attribute("feature_importances_")

    def _translated_parameters(self: Any) -> dict[str, Any]:
        self._validate_estimator()
        # scikit-learn resamples for regression only, and stops at the first useless member.
        rules = {"resample": isinstance(self, AdaBoostRegressor), "max_rejections": 1}
        member = faster_member(self.estimator_)
        return super()._translated_parameters() | rules | {"estimator": member}

    def _finish_fit(self: Any) -> None:
        unused = 0, self.n_estimators - len(self._model.estimators_)
        self.estimator_weights_ = np.pad(self._model.estimator_weights_, unused)
        self.estimator_errors_ = np.pad(self._model.estimator_errors_, unused, constant_values=1)


class RandomForestClassifier(_Forest, _forest.RandomForestClassifier):
    """`sklearn.ensemble.RandomForestClassifier`, fitted by fastens where it can be."""

    _counterpart = SeededForestClassifier

    def predict_proba(self, X: Any) -> Any:
        """The trees' mean probabilities."""
        return self._answer("predict_proba", X)


class RandomForestRegressor(_Forest, _forest.RandomForestRegressor):
    """`sklearn.ensemble.RandomForestRegressor`, fitted by fastens where it can be."""

    _counterpart = SeededForestRegressor

    def predict(self, X: Any) -> Any:
        """The trees' mean prediction."""
        return self._answer("predict", X)


class BaggingClassifier(_Bagging, _bagging.BaggingClassifier):
    """`sklearn.ensemble.BaggingClassifier`, fitted by fastens where it can be."""

    _counterpart = bagging.BaggingClassifier

    def predict_proba(self, X: Any, **params: Any) -> Any:
        """The members' mean probabilities, or their vote shares."""
        return self._answer("predict_proba", X, **params)

    def predict_log_proba(self, X: Any, **params: Any) -> Any:
        """The logarithm of `predict_proba`."""
        return self._answer("predict_log_proba", X, **params)

    # Scorers probe for this method, and the original's probe would export every tree.
    @available_if(lambda self: hasattr(self._get_estimator(), "decision_function"))
    def decision_function(self, X: Any, **params: Any) -> Any:
        """The mean of the members' decision functions."""
        return super().decision_function(X, **params)

    def _check_members(self, model: Any) -> None:
        # scikit-learn's members see every class, if only at zero weight.
        learner = model.estimator
        needs_all = hasattr(learner, "decision_function")
        for member in model.estimators_:
            stands_in = type(member) is DummyClassifier and type(member) is not type(learner)
            if stands_in or (needs_all and len(member.classes_) < model.n_classes_):
                raise ValueError("a bag lacks a class that its member needs")


class BaggingRegressor(_Bagging, _bagging.BaggingRegressor):
    """`sklearn.ensemble.BaggingRegressor`, fitted by fastens where it can be."""

    _counterpart = bagging.BaggingRegressor

    def predict(self, X: Any, **params: Any) -> Any:
        """The members' mean prediction."""
        return self._answer("predict", X, **params)


class AdaBoostClassifier(_AdaBoost, _weight_boosting.AdaBoostClassifier):
    """`sklearn.ensemble.AdaBoostClassifier`, fitted by fastens where it can be."""

    _counterpart = adaboost.AdaBoostClassifier

    def decision_function(self, X: Any) -> Any:
        """The weighted votes."""
        return self._answer("decision_function", X)

    def staged_decision_function(self, X: Any) -> Iterator[Any]:
        """`decision_function` after each round."""
        yield from self._answer("staged_decision_function", X)


class AdaBoostRegressor(_AdaBoost, _weight_boosting.AdaBoostRegressor):
    """`sklearn.ensemble.AdaBoostRegressor`, fitted by fastens where it can be."""

    _counterpart = adaboost.AdaBoostRegressor

    def predict(self, X: Any) -> Any:
        """The weighted median of the members' predictions."""
        return self._answer("predict", X)

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """`predict` after each round."""
        yield from self._answer("staged_predict", X)
