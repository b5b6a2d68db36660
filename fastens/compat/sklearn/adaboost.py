"""scikit-learn's AdaBoost of trees."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier

# The private module keeps the originals while the public names are patched.
from sklearn.ensemble import _weight_boosting
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from fastens._checks.rows import check_weights
from fastens._checks.scalars import is_int
from fastens._threads.forks import cached_property
from fastens.boosting.adaboost import estimators as ours
from fastens.compat.sklearn.accelerated import (
    Accelerated,
    refuse_extra_arguments,
    refuse_routing,
    shared_parameters,
)
from fastens.compat.sklearn.seeded_bags import SEED_LIMIT
from fastens.compat.sklearn.trees import (
    is_plain_tree,
    is_too_sparse,
    our_tree,
    refuse_too_sparse,
    their_tree,
)

_FINITE_TABLE = {"accept_sparse": ["csr", "csc"], "dtype": np.float32}


@dataclass(frozen=True)
class _Rounds:
    """A fitted fastens AdaBoost, and the scikit-learn tree that its members stand for."""

    model: Any
    template: Any

    def __len__(self) -> int:
        return len(self.model.estimators_)

    def export(self) -> list[Any]:
        seeds = np.random.RandomState(self.model.random_state).randint(SEED_LIMIT, size=len(self))
        pairs = zip(self.model.estimators_, seeds.tolist(), strict=True)
        return [their_tree(member, self.template, seed) for member, seed in pairs]


class _AdaBoost(Accelerated):
    estimator_: Any
    estimator_weights_: NDArray[np.float64]
    n_estimators: int
    random_state: Any
    _validate_estimator: Any

    @cached_property
    def estimators_(self) -> list[Any]:
        """The members, as scikit-learn estimators."""
        return self._hand_over()

    def __len__(self) -> int:
        return len(self._ours or self.estimators_)

    @property
    def feature_importances_(self) -> Any:
        """The members' importances, weighted as their votes are."""
        return (self._current_model() or super()).feature_importances_  # type: ignore[union-attr]

    def _fit_with_fastens(self, X: Any, y: Any, sample_weight: Any = None, **extra: Any) -> None:
        refuse_extra_arguments(extra)
        refuse_routing()
        refuse_too_sparse(X)
        self._validate_estimator()
        if not is_plain_tree(self.estimator_):
            raise ValueError("its members are not plain trees, so fastens would be no faster")
        template, classifies = clone(self.estimator_), is_classifier(self)
        kind = ours.AdaBoostClassifier if classifies else ours.AdaBoostRegressor
        # scikit-learn resamples for regression only, and stops at the first useless member.
        model = kind(**shared_parameters(self, kind), resample=not classifies, max_rejections=1)
        model.estimator = our_tree(template)
        X, y = validate_data(self, X, y, y_numeric=not classifies, **_FINITE_TABLE)
        if not is_int(self.random_state):
            model.random_state = check_random_state(self.random_state).randint(SEED_LIMIT)
        model.fit(X, y, check_weights(sample_weight, len(y)))
        if isinstance(model, ours.AdaBoostClassifier):
            self.classes_, self.n_classes_ = model.classes_, model.n_classes_
        unused = 0, self.n_estimators - len(model.estimators_)
        self.estimator_weights_ = np.pad(model.estimator_weights_, unused)
        self.estimator_errors_ = np.pad(model.estimator_errors_, unused, constant_values=1)
        self._keep(_Rounds(model, template))

    def _current_model(self) -> Any:
        """The fastens model, or None if the original is to answer, as after an edit of weights."""
        rounds = self._ours
        if rounds is None:
            return None
        weights = self.estimator_weights_
        unchanged = np.array_equal(weights[: len(rounds)], rounds.model.estimator_weights_)
        return rounds.model if unchanged and not np.any(weights[len(rounds) :]) else None

    def _answer(self, method: str, X: Any) -> Any:
        model = self._current_model()
        if model is None or is_too_sparse(X):
            return getattr(super(), method)(X)
        return getattr(model, method)(validate_data(self, X, reset=False, **_FINITE_TABLE))


class AdaBoostClassifier(_AdaBoost, _weight_boosting.AdaBoostClassifier):
    """`sklearn.ensemble.AdaBoostClassifier`, fitted by fastens where it can be."""

    def decision_function(self, X: Any) -> Any:
        """The weighted votes."""
        return self._answer("decision_function", X)

    def staged_decision_function(self, X: Any) -> Iterator[Any]:
        """`decision_function` after each round."""
        yield from self._answer("staged_decision_function", X)


class AdaBoostRegressor(_AdaBoost, _weight_boosting.AdaBoostRegressor):
    """`sklearn.ensemble.AdaBoostRegressor`, fitted by fastens where it can be."""

    def predict(self, X: Any) -> Any:
        """The weighted median of the members' predictions."""
        return self._answer("predict", X)

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """`predict` after each round."""
        yield from self._answer("staged_predict", X)
