"""Stacking: a learner fitted on its members' held-out predictions."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
    is_classifier,
)
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fastens._checks.scalars import check_bool, check_choice
from fastens._data.dask_collections import computed
from fastens._data.dataset import Dataset
from fastens._data.partitions import Partitioned
from fastens._engine.lazy import lazy_on_dask
from fastens._engine.scored import Classifier, Regressor
from fastens.combining.named_ensemble import NamedEnsemble, Outputs
from fastens.combining.named_members import fit_each
from fastens.learners.members import check_learner, predict_member

_METHODS = "predict_proba", "decision_function", "predict"


def _side_by_side(predictions: NDArray[np.float64], X: Any) -> Any:
    """The members' predictions, then X's columns."""
    if isinstance(X, Partitioned):
        import dask

        join, width = dask.delayed(_side_by_side, pure=False), predictions.shape[1]
        parts = list(map(join, np.split(predictions, np.cumsum(X.lengths)[:-1]), X.parts))
        return Partitioned(parts, X.lengths, width + X.n_columns, 8 * (width + X.n_columns))
    if sparse.issparse(X):
        return sparse.hstack([predictions, X], format="csr")
    if isinstance(X, pd.DataFrame) and all(map(pd.api.types.is_numeric_dtype, X.dtypes)):
        X = X.to_numpy(np.float64, na_value=np.nan)
    return np.column_stack([predictions, X])


class _Stacking(TransformerMixin, NamedEnsemble):
    def __init__(
        self,
        estimators: Any,
        final_estimator: Any = None,
        cv: Any = 5,
        *,
        passthrough: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimators = estimators
        self.final_estimator = final_estimator
        self.cv = cv
        self.passthrough = passthrough
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _top_learner(self) -> Any:
        if self.final_estimator is not None:
            return self.final_estimator
        return LogisticRegression() if isinstance(self, ClassifierMixin) else RidgeCV()

    def _check_settings(self, members: dict[str, Any]) -> list[str]:
        self._passes_features = check_bool("passthrough", self.passthrough)
        try:
            check_learner(self._top_learner(), is_classifier(self))
        except TypeError as error:
            raise TypeError(f"final_{error}") from None
        self.stack_method_ = [self._method_of(name, member) for name, member in members.items()]
        return self.stack_method_

    def _method_of(self, name: str, member: Any) -> str:
        self._check_member(name, member, classifies=False)
        return "predict"

    def _fit_combination(self, outputs: Outputs, held_out: Dataset) -> None:
        self._widths = [columns.shape[1] for columns in self._informative(outputs)]
        stacked = replace(held_out, X=self._stacked(outputs, held_out.X))
        top, rows = {"top": self._top_learner()}, np.arange(len(stacked))
        self.final_estimator_ = fit_each(top, stacked, rows, self.n_jobs)["top"]

    def _informative(self, outputs: Outputs) -> Outputs:
        """One of two probabilities says as much as both."""
        return [
            output[:, 1:] if method == "predict_proba" and output.shape[1] == 2 else output
            for output, method in zip(outputs, self.stack_method_, strict=True)
        ]

    def _stacked(self, outputs: Outputs, X: Any) -> Any:
        predictions = np.hstack(self._informative(outputs))
        return _side_by_side(predictions, X) if self._passes_features else predictions

    def _top_features(self, X: Any) -> Any:
        X = self._checked_features(X)
        return self._stacked(self._outputs(X), X)

    def transform(self, X: Any) -> Any:
        """What the top learner sees: the members' predictions, then X if `passthrough`."""
        features = self._top_features(X)
        return computed(features.joined()) if isinstance(features, Partitioned) else features

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """The top learner's prediction from the members' predictions."""
        features = self._top_features(X)
        return self.final_estimator_.predict(features)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The names of the columns of `transform`, as scikit-learn forms them."""
        check_is_fitted(self)
        prefix = type(self).__name__.lower()
        names = [
            f"{prefix}_{name}{column if width > 1 else ''}"
            for name, width in zip(self._names, self._widths, strict=True)
            for column in range(width)
        ]
        if self._passes_features or input_features is not None:
            passed = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
            names += list(passed) if self._passes_features else []
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.passthrough is True and isinstance(top := self._top_learner(), BaseEstimator):
            tags.input_tags.allow_nan &= get_tags(top).input_tags.allow_nan
            tags.input_tags.sparse &= get_tags(top).input_tags.sparse
        return tags


class StackingRegressor(Regressor, _Stacking):
    """A regressor fitted on the held-out predictions of other regressors.

    Parameters
    ----------
    estimators : list of (str, estimator)
        The members. `set_params` reaches them by name, and "drop" removes one.
    final_estimator : estimator, optional
        The top learner, `RidgeCV` by default. It gets the weights and spans of its rows.
    cv : int, splitter, iterable of (train, test) or "prefit", default=5
        The folds that give the predictions; an integer means purged folds when `fit` gets
        spans. The top learner is fitted on the rows that some fold tests, so rolling splitters
        work. With "prefit", the members are already fitted and `fit` takes a holdout that
        they never saw.
    passthrough : bool, default=False
        Give the top learner X as well.
    n_jobs : int, optional
        Threads for the fits; all cores by default.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    estimators_ : list
        The members, fitted on all rows.
    named_estimators_ : Bunch
        The same, by name.
    final_estimator_ : estimator
        The fitted top learner.
    stack_method_ : list of str
        The method called on each member.
    """


def _top_learner_has(method: str) -> Callable[[Any], bool]:
    return lambda stack: hasattr(getattr(stack, "final_estimator_", stack._top_learner()), method)


class StackingClassifier(Classifier, _Stacking):
    """A classifier fitted on the held-out predictions of other models.

    Parameters
    ----------
    estimators, cv, passthrough, n_jobs, verbose
        As for `StackingRegressor`. If any member is a regressor, all members are fitted on
        the classes' positions in `classes_`.
    final_estimator : estimator, optional
        The top learner, `LogisticRegression` by default.
    stack_method : {"auto", "predict_proba", "decision_function", "predict"}, default="auto"
        What to call on the members; "auto" takes the first of those three that each has.

    Attributes
    ----------
    classes_ : ndarray
        The classes of y, and any others that prefit members know.
    estimators_, named_estimators_, final_estimator_, stack_method_
        As for `StackingRegressor`.
    """

    def __init__(
        self,
        estimators: Any,
        final_estimator: Any = None,
        cv: Any = 5,
        *,
        stack_method: str = "auto",
        passthrough: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            estimators, final_estimator, cv, passthrough=passthrough, n_jobs=n_jobs, verbose=verbose
        )
        self.stack_method = stack_method

    @available_if(_top_learner_has("predict_proba"))
    @lazy_on_dask
    def predict_proba(self, X: Any) -> Any:
        """The top learner's probabilities, in the order of `classes_`."""
        features = self._top_features(X)
        return predict_member(self.final_estimator_, features, "predict_proba", self.classes_)

    @available_if(_top_learner_has("decision_function"))
    @lazy_on_dask
    def decision_function(self, X: Any) -> Any:
        """The top learner's decision function."""
        features = self._top_features(X)
        return predict_member(self.final_estimator_, features, "decision_function", self.classes_)

    def _method_of(self, name: str, member: Any) -> str:
        regresses = isinstance(member, BaseEstimator) and not is_classifier(member)
        self._check_member(name, member, classifies=not regresses)
        wanted = check_choice("stack_method", self.stack_method, ("auto", *_METHODS))
        for method in _METHODS if wanted == "auto" else [wanted]:
            if hasattr(member, method):
                return method
        raise ValueError(f"stack_method is {wanted!r}, but the member {name!r} has no such method")

    def _encode_votes(self, labels: NDArray[Any]) -> NDArray[Any]:
        return np.searchsorted(self._member_classes, labels)
